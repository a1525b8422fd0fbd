"""The dated rows that every analysis of `trends` reads: an ad export, a search-term report, or any dated table."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.ad_days import AdRows, get_result_types
from adwhy.data.ad_identity import detect_report_level, factorize_columns
from adwhy.data.appeals import APPEAL_TAGS
from adwhy.data.role_resolution import resolve_metric_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.text_columns import find_search_term_column, join_text_columns, list_text_columns
from adwhy.data.vocabulary import TIME_ROLES
from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.base import TaskContext
from adwhy.tasks.breakdown import Dimensions
from adwhy.tasks.trends.config import TrendsConfig
from adwhy.tasks.trends.periods import Periods, build_periods

EPOCH = date(1970, 1, 1)
_COUNT_ROLES = ("impressions", "clicks", "conversions")
_SERIAL_TAGS = ("Concept", "Version", "Marker", "Launch", "Code ")
"""Prefixes of the tags that number ads. Their values always give way to newer ones."""
_OTHER_DIMENSIONS = ("weekday", "week", "month", "ad_set", "campaign")


@dataclass(frozen=True)
class Observations:
    """Every array and series is aligned with the rows."""

    periods: Periods
    days: Ints
    """The middle of the days that the row covers."""
    units: Ints
    """Rows of one unit are not independent evidence: they share a text, else an ad."""
    counts: Mapping[str, Floats]
    """Those of impressions, clicks and conversions that the table has. NaN is unknown."""
    texts: pl.Series | None
    has_search_terms: bool
    """Whether `texts` are what people searched for, and not what the advertiser wrote."""
    tags: Mapping[str, pl.Series]
    """By name, the tags and fields that describe the rows. Null is unknown, and "" a name without the tag."""
    campaigns: pl.Series | None
    groups: pl.Series | None
    """The test or ad set, whose texts are variants of each other."""
    events: pl.DataFrame | None
    """`source`, `relation` and `target`, for a table of events."""

    @property
    def volume_name(self) -> str:
        return next(iter(self.counts), "rows")

    @property
    def weighs_texts_by_volume(self) -> bool:
        """False for ad copy, whose impressions only mirror the budget."""
        return self.has_search_terms or not self.counts

    @cached_property
    def volumes(self) -> Floats:
        return np.nan_to_num(self.counts[self.volume_name]) if self.counts else np.ones(len(self.days))

    @cached_property
    def windows(self) -> Ints:
        return self.periods.assign_windows(self.days)


def build_observations(context: TaskContext, config: TrendsConfig) -> Observations:
    table = context.table
    roles = resolve_metric_roles(table, config.roles)
    date_ranges = _parse_date_ranges(table, roles)
    search_column = config.search_term or find_search_term_column(table)
    has_search_terms = bool(search_column) and (bool(config.search_term) or roles.text in ((), (search_column,)))
    text_columns = (
        [search_column] if search_column and has_search_terms else list(roles.text) or list_text_columns(table)
    )
    texts = join_text_columns(table, text_columns) if text_columns else None
    has_ads = table.is_export and detect_report_level(table) != "account"
    ad_rows = context.get_ad_rows(config.roles) if has_ads else None
    tags = _extract_tags(table, ad_rows, config.roles.field)
    events = _extract_events(table, config)
    campaigns = ad_rows.ads["campaign"].gather(ad_rows.rows["key"]) if ad_rows else None
    if texts is None and events is None and not tags:
        if campaigns is None or campaigns.drop_nulls().n_unique() < 2:
            raise InsufficientDataError(Message("trends.nothing_to_follow", source=table.name))
        tags = {"campaign": campaigns}

    first_days, last_days = (days.cast(pl.Int64).to_numpy() for days in date_ranges)
    end_day = int(last_days.max()) if config.until is None else min((config.until - EPOCH).days, int(last_days.max()))
    if not len(indices := np.flatnonzero(last_days <= end_day)):
        first_day = date_ranges["last_day"].min()
        raise InputError(Message("trends.until_too_early", source=table.name, day=config.until, first_day=first_day))
    first_days, last_days = first_days[indices], last_days[indices]
    end_day = int(last_days.max()) if (first_days < last_days).any() else end_day
    group_column = table.get_role_column("group")
    observations = Observations(
        build_periods(first_days, last_days, end_day, config.days, table.name),
        (first_days + last_days) // 2,
        _assign_units(texts, ad_rows, len(table.cells))[indices],
        {role: values[indices] for role, values in _parse_counts(table, roles).items()},
        None if texts is None else texts[indices],
        has_search_terms,
        {name: values[indices] for name, values in tags.items()},
        None if campaigns is None else campaigns[indices],
        table.get_categories(group_column)[indices] if group_column else None,
        None if events is None else events[indices],
    )
    for window in (0, 1):
        if not observations.volumes[observations.windows == window].any():
            start, stop = observations.periods.bounds[window - 3 :][:2].astype("datetime64[D]")
            raise InsufficientDataError(Message("trends.empty_period", source=table.name, first=start, last=stop - 1))
    return observations


def _parse_date_ranges(table: Table, roles: ColumnRoles) -> pl.DataFrame:
    if table.is_export and roles.date in (None, *table.list_role_columns(*TIME_ROLES)):
        date_ranges = table.row_metadata.select("first_day", "last_day")
    elif not (column := roles.date or next(iter(table.list_role_columns(*TIME_ROLES)), None)):
        raise InsufficientDataError(Message("trends.dates_required", source=table.name))
    elif table.is_numeric(column):
        from adwhy.data.timestamps import parse_timestamps

        days = parse_timestamps(table, column).dt.date()
        date_ranges = pl.DataFrame({"first_day": days, "last_day": days})
    else:
        date_ranges = table.parse_date_ranges(column)
    if not date_ranges["last_day"].count():
        if roles.date:
            table.parse_dates(roles.date)  # Raises a more specific error if the day order is ambiguous.
        raise InsufficientDataError(Message("trends.dates_required", source=table.name))
    for row_index in date_ranges.select(pl.any_horizontal(pl.all().is_null())).to_series().arg_true():
        raise InputError(Message("data.undated_row", location=table.locate_row(row_index)))
    return date_ranges


def _parse_counts(table: Table, roles: ColumnRoles) -> dict[str, Floats]:
    """Conversions are unknown in rows that count another result than most converting rows do."""
    counts = {role: table.parse_counts(column) for role, column in roles.metric_columns.items() if role in _COUNT_ROLES}
    counts = {role: values.cast(pl.Float64) for role, values in counts.items() if values.sum() > 0}
    if "conversions" in counts and table.is_export:
        result_types = get_result_types(table)
        main_type = result_types.filter(counts["conversions"] > 0).drop_nulls().mode().min()
        if main_type is not None:
            counts["conversions"] = counts["conversions"].set((result_types != main_type).fill_null(False), None)
    return {role: values.to_numpy() for role, values in counts.items()}


def _assign_units(texts: pl.Series | None, ad_rows: AdRows | None, row_count: int) -> Ints:
    fallback_ids = ad_rows.rows["key"] if ad_rows else pl.int_range(row_count, eager=True)
    if texts is None and ad_rows:
        texts = ad_rows.ads["name"].gather(fallback_ids)
    if texts is None:
        return np.arange(row_count)
    return factorize_columns([texts, fallback_ids.set(texts.is_not_null(), None)])[1]


def _extract_tags(table: Table, ad_rows: AdRows | None, fields: tuple[str, ...]) -> dict[str, pl.Series]:
    if ad_rows is None:
        columns = list(map(table.require_column, fields)) or table.list_role_columns("field", "breakdown")
        return {column: table.get_categories(column) for column in columns if table.has_values(column)}
    dimensions = Dimensions(ad_rows, ad_rows)
    names = list(map(dimensions.resolve_name, fields)) or [
        name
        for name in dimensions.list_names()
        if name not in _OTHER_DIMENSIONS
        and not (dimensions.is_tag(name) and name.startswith(_SERIAL_TAGS))
        and not (name in APPEAL_TAGS and name in dimensions.appeal_names)
    ]
    values = {name: dimensions.extract_values(name) for name in names}
    return {name: column.fill_null("") if dimensions.is_tag(name) else column for name, column in values.items()}


def _extract_events(table: Table, config: TrendsConfig) -> pl.DataFrame | None:
    if not (config.source and config.target):
        return None
    return pl.select(
        source=table.get_categories(config.source),
        relation=table.get_categories(config.relation).fill_null("") if config.relation else pl.lit(""),
        target=table.get_categories(config.target),
    )
