"""Summarize a table: its period, column roles, totals and files."""

from collections.abc import Iterator

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.ad_identity import ROLES_BY_REPORT_LEVEL, compute_ad_keys, detect_report_level, extract_names
from adwhy.data.chunked_table import get_row_counts
from adwhy.data.metric_totals import build_metric_aggregations, build_metric_rows
from adwhy.data.naming_summary import summarize_naming
from adwhy.data.result_types import list_result_types
from adwhy.data.role_resolution import infer_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.summaries import FileSummary, InspectionSummary, MetricTotals, Subtotal
from adwhy.data.table import Table
from adwhy.data.vocabulary import MONETARY_ROLES, MULTI_COLUMN_ROLES, ROLES
from adwhy.readers.exports.parsing import compare_reported_totals
from adwhy.tasks.inspect.readiness import assess_model_free_readiness, assess_readiness

_DISPLAYED_METRICS = ("impressions", "clicks", "spend", "conversions")
_MAX_LISTED_RESULT_TYPE_COUNT = 5


def run_inspection(table: Table, explicit_roles: ColumnRoles, periods: Table | None = None) -> InspectionSummary:
    """For a `ChunkedTable`, `table` is its series and `periods` its periods."""
    periods = periods or table
    roles = infer_roles(table, explicit_roles)
    report_level = detect_report_level(table) if table.is_export else None
    ad_keys = _compute_nullable_ad_keys(table) if report_level == "ad" else None
    first_days, last_days = (
        periods.row_metadata[name] if table.is_export else pl.Series(dtype=pl.Date)
        for name in ("first_day", "last_day")
    )
    has_dates = first_days.count() > 0 and not table.has_ambiguous_day_order
    totals, revenue = _compute_totals_and_revenue(table)
    columns_by_role = _collect_role_columns(table, roles)
    used_columns = {column for columns in columns_by_role.values() for column in columns}
    return InspectionSummary(
        ads=None if ad_keys is None else ad_keys.drop_nulls().n_unique(),
        first_day=pl.select(pl.lit(first_days).min()).item() if has_dates else None,
        last_day=pl.select(pl.lit(last_days).max()).item() if has_dates else None,
        currency=_get_unique_value(table.row_metadata["currency"].unique().to_list()) if table.is_export else None,
        totals=totals,
        revenue=revenue,
        platform=_get_unique_value([source.platform for source in table.sources]),
        level=report_level,
        daily=has_dates and bool((first_days == last_days).all()),
        rows=int(get_row_counts(table).sum()),
        roles=columns_by_role,
        unused_columns=tuple(column for column in table.cells.columns if column not in used_columns),
        subtotals=tuple(_compute_subtotals(table, ad_keys)),
        files=tuple(_summarize_files(table)),
        joins=table.joins,
        uses=assess_readiness(table, periods, roles, ad_keys, totals["conversions"]),
        notices=(*table.notices, *_generate_notices(table)),
        cost_per_conversion=_compute_cost_per_conversion(table, totals),
        naming=summarize_naming(table),
        model_free_uses=assess_model_free_readiness(periods, report_level),
    )


def _collect_role_columns(table: Table, roles: ColumnRoles) -> dict[str, tuple[str, ...]]:
    """Return the reader's roles, except for inputs and groups, which are as a fit would resolve them."""
    reader_roles = [role for role in ROLES if role == "status" or role not in MULTI_COLUMN_ROLES]
    return {role: table.columns_by_role[role] for role in reader_roles if role in table.columns_by_role} | {
        role: columns for role in ("text", "image", "video", "field", "within") if (columns := getattr(roles, role))
    }


def _get_unique_value(values: list[str | None]) -> str | None:
    distinct_values = set(values) - {None}
    return distinct_values.pop() if len(distinct_values) == 1 else None


def _compute_nullable_ad_keys(table: Table) -> pl.Series:
    """Return each row's ad key, or null for a row that identifies no ad."""
    ad_keys = compute_ad_keys(table)
    ad_table = table.take(ad_keys.is_first_distinct())
    identity_columns = table.list_role_columns(*ROLES_BY_REPORT_LEVEL["ad"])
    has_identity = pl.any_horizontal(extract_names(ad_table, column).is_not_null() for column in identity_columns)
    return ad_keys.set(~pl.select(has_identity).to_series()[ad_keys], None)


def _compute_totals_and_revenue(table: Table) -> tuple[MetricTotals, float | None]:
    """Sum each metric. A sum over several result types or currencies is None."""
    totals: MetricTotals = dict.fromkeys((*_DISPLAYED_METRICS, "revenue"))
    if table.is_export:
        mixed_metrics = {"conversions"} if len(list_result_types(table)) > 1 else set()
        mixed_metrics.update(MONETARY_ROLES if table.has_multiple_currencies else ())
        for role in totals.keys() - mixed_metrics:
            if (column := table.get_role_column(role)) and table.cells[column].count():
                total = round(float(table.cells[column].sum()), 6)
                totals[role] = int(total) if total.is_integer() else total
    revenue = totals.pop("revenue")
    return totals, revenue


def _compute_cost_per_conversion(table: Table, totals: MetricTotals) -> float | None:
    if totals["spend"] is None or totals["conversions"] is None:
        return None
    cpa: float | None = build_metric_rows(table).select(build_metric_aggregations())["cpa"].item()
    return cpa


def _compute_subtotals(table: Table, ad_keys: pl.Series | None) -> Iterator[Subtotal]:
    if not table.is_export:
        return
    currencies = table.row_metadata["currency"]
    for platform in dict.fromkeys(source.platform for source in table.sources):
        source_indices = [index for index, source in enumerate(table.sources) if source.platform == platform]
        platform_mask = table.source_indices.is_in(source_indices)
        for currency in currencies.filter(platform_mask).unique().sort():
            row_mask = platform_mask & currencies.eq_missing(currency)
            ad_count = None if ad_keys is None else ad_keys.filter(row_mask).drop_nulls().n_unique()
            subset = table.take(row_mask)
            totals, revenue = _compute_totals_and_revenue(subset)
            yield Subtotal(platform, currency, ad_count, totals, revenue, _compute_cost_per_conversion(subset, totals))


def _summarize_files(table: Table) -> Iterator[FileSummary]:
    for source_index, source in enumerate(table.sources):
        row_count = int(get_row_counts(table).filter(table.source_indices == source_index).sum())
        excluded_row_count = sum(excluded.count for excluded in source.excluded_rows)
        platform_totals = dict(source.platform_totals)
        totals = {role: round(total, 6) for role, total in source.computed_totals.items()}
        matches = compare_reported_totals(platform_totals, totals, row_count + excluded_row_count)
        yield FileSummary(
            name=source.name,
            platform=source.platform,
            columns=dict(source.columns_by_role),
            rows=row_count,
            left_out=source.excluded_rows,
            totals=totals,
            platform_totals=platform_totals,
            matches_platform=all(matches.values()) if matches else None,
        )


def _generate_notices(table: Table) -> Iterator[Message]:
    if not table.is_export:
        yield Message("inspect.no_metric_columns")
    elif table.has_multiple_currencies:
        yield Message("inspect.multiple_currencies")
    if len(result_types := list_result_types(table)) > 1:
        yield Message("inspect.multiple_result_types", result_types=result_types[:_MAX_LISTED_RESULT_TYPE_COUNT])
    elif result_types:
        yield Message("inspect.single_result_type", result_type=result_types[0])
