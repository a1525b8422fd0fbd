"""Rendering of the Explore page and of its download."""

from datetime import timedelta
from functools import partial
from math import ceil
from typing import Any
from urllib.parse import urlencode

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import translate
from adwhy.data.period_totals import UNIT_COLUMNS
from adwhy.interfaces.web.explorer import ExploreQuery, Explorer
from adwhy.interfaces.web.views import render_page
from adwhy.rendering import formatters
from adwhy.tasks.breakdown.dimensions import WEEKDAYS
from adwhy.tasks.breakdown.wording import format_dimensions

PAGE_SIZE = 50
_PRESET_DAY_COUNTS = (7, 14, 28)
_MAX_FILTER_VALUE_COUNT = 2000


def render_explore_page(explorer: Explorer, query: ExploreQuery) -> str:
    """A query that the table cannot answer keeps the controls, so that it can be corrected."""
    variables: dict[str, Any]
    try:
        variables = _build_result_variables(explorer, query)
    except InputError as error:
        variables = {"query_error": error.message, "filter_values": []}
    return render_page(
        "explore",
        explorer=explorer,
        query=query,
        dimension_labels={name: _format_dimension(explorer, name) for name in explorer.dimensions},
        first_day_by_preset={
            day_count: explorer.last_day - timedelta(day_count - 1)
            for day_count in _PRESET_DAY_COUNTS
            if explorer.last_day and (explorer.last_day - explorer.first_day).days >= day_count
        },
        encode_query=partial(_encode_query, query),
        format_metric=_format_metric,
        format_value=_format_value,
        **variables,
    )


def _build_result_variables(explorer: Explorer, query: ExploreQuery) -> dict[str, Any]:
    result = explorer.run_query(query)
    page_count = max(1, ceil(len(result.groups) / PAGE_SIZE))
    page_number = min(query.page, page_count)
    filter_values = []
    if query.filter_by:
        values = explorer.get_values(query.filter_by).unique().drop_nulls().cast(pl.String)
        filter_values = values.sort().head(_MAX_FILTER_VALUE_COUNT).to_list()
    return {
        "result": result,
        "rows": result.groups.slice((page_number - 1) * PAGE_SIZE, PAGE_SIZE).to_dicts(),
        "unit_columns": [column for column in UNIT_COLUMNS if result.totals[column].n_unique() > 1],
        "page_number": page_number,
        "page_count": page_count,
        "filter_values": filter_values,
    }


def build_download_frame(explorer: Explorer, query: ExploreQuery) -> pl.DataFrame:
    """Return the groups of all pages, with translated headers."""
    groups = explorer.run_query(query).groups
    units = [column for column in UNIT_COLUMNS if groups[column].count()]
    columns = ["first_day", "last_day", *units, "ads", *explorer.metrics]
    # Rounding removes the floating-point error of a sum.
    frame = groups.select(columns).with_columns(pl.col(pl.Float64).round(6))
    frame = frame.rename({column: translate(f"web.explore_column_{column}") for column in columns})
    header = _format_dimension(explorer, query.group_by)
    labels = [_format_value(query.group_by, value) for value in groups["label"]]
    return frame.insert_column(0, pl.Series(f"{header} (1)" if header in frame else header, labels, pl.String))


def _encode_query(query: ExploreQuery, **changes: object) -> str:
    """Return the query string of `query` with `changes`, which starts at the first page by default."""
    changed_query = query.model_copy(update={"page": 1, **changes})
    return urlencode(changed_query.model_dump(mode="json", exclude_defaults=True))


def _format_dimension(explorer: Explorer, name: str) -> str:
    level = explorer.ad_rows.level.replace("ad group", "ad_set")
    return format_dimensions((level if name == "ad" else name,))


def _format_value(dimension: str, value: str | None) -> str:
    if dimension == "weekday" and value in WEEKDAYS:
        return translate(f"breakdown.weekday_{value.lower()}")
    return value or translate("breakdown.no_value")


def _format_metric(row: dict[str, Any], metric: str) -> str:
    if (value := row[metric]) is None:
        return "–"
    if metric in ("spend", "revenue", "cpa", "cpc"):
        return formatters.format_money(value, row["currency"], exact=True)
    if metric == "roas":
        return f"{value:,.2f}"
    return formatters.format_rate(value) if metric == "ctr" else formatters.format_exact_number(value)
