"""An export's rows by ad and day, with column names that do not depend on the platform."""

from dataclasses import dataclass

import polars as pl

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.ad_identity import (
    ROLES_BY_REPORT_LEVEL,
    compute_ad_keys,
    detect_report_level,
    extract_names,
    factorize_columns,
)
from adwhy.data.connected_components import find_connected_rows
from adwhy.data.result_types import get_secondary_results, infer_result_types, list_result_types
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import ADDITIVE_AUXILIARY_ROLES, METRIC_ROLES, TIME_ROLES
from adwhy.stats.arrays import Ints

_NAME_ROLES_BY_LEVEL = {"ad": ("ad_name", "text"), "ad group": ("group",), "campaign": ("campaign",)}
UNDATED_ROW_DAY_COUNT = 7
"""Rows without dates are treated as one week that ends on day 0."""


@dataclass(frozen=True)
class AdRows:
    """An export's rows, each with its ad and days. Without ads, the ad sets or campaigns stand for them."""

    table: Table
    level: str
    """A key of `ROLES_BY_REPORT_LEVEL`."""
    ads: pl.DataFrame
    """One row per ad:

    - `ad`: its ID, else its name, else its first text.
    - `name`, `campaign`, `ad_set`, `currency`, `platform`: as of its last row.
    - `result_type`: what its conversions count, where the export states it.
    - `is_secondary`: whether that differs from what the conversions column counts.
    - `status`: running, stopped (paused or ended) or unknown. It dates from the export and not from any day, so it must
      never be a model input.
    - `until`: the last day of the files that cover its campaign.
    - `first_row`, `last_row`: the table's row index of its first and last day.
    """
    rows: pl.DataFrame
    """Aligned with `table`: `key`, an index into `ads`, or null if the row identifies no ad; `day`, the last day that
    it covers, counted from 1970-01-01; `day_count`; and the `METRIC_ROLES` as floats, where null is unknown.

    Rows that were selected from an `AdRowChunks` are not aligned with `table`. They have their auxiliary roles as
    columns too, and a `segment` if the table has a breakdown."""
    has_dates: bool

    def get_metric(self, role: str) -> pl.Series:
        """Return each row's value of a metric or an auxiliary role. Null is unknown."""
        if role in self.rows:
            return self.rows[role]
        if (column := self.table.get_role_column(role)) is None:
            return pl.repeat(None, len(self.rows), dtype=pl.Float64, eager=True)
        numbers, _ = self.table.try_parse_numbers(column, is_integer=role in ADDITIVE_AUXILIARY_ROLES)
        return numbers

    def compute_segment_ids(self) -> Ints | None:
        """Number the rows' combinations of breakdown values from 0. Return None without a breakdown."""
        if "segment" in self.rows:
            return self.rows["segment"].to_numpy()
        columns = self.table.list_role_columns("breakdown")
        return factorize_columns([self.table.cells[column] for column in columns])[1] if columns else None

    def sum_by_ad_and_day(self) -> pl.DataFrame:
        """Return `key`, `day`, `day_count` and the metrics that have values, sorted by ad and day."""
        metrics = [metric for metric in METRIC_ROLES if self.rows[metric].count()]
        rows = self.rows.select("key", "day", "day_count", *metrics).drop_nulls("key")
        min_step = (pl.col("key") * 2**32 + pl.col("day")).diff().min().fill_null(1)
        if rows.select(min_step).item() < 0:
            rows = rows.sort("key", "day")
        if rows.select(min_step).item() > 0:
            return rows
        return rows.group_by("key", "day", maintain_order=True).agg(pl.max("day_count"), *map(sum_or_null, metrics))


def index_ad_rows(table: Table, roles: ColumnRoles) -> AdRows:
    """Assign each row to its ad and days. `roles` come from `resolve_metric_roles`."""
    first_days, last_days = _get_date_ranges(table, roles)
    if has_dates := last_days.count() > 0:
        _reject_undated_rows(table, last_days)
    elif table.has_ambiguous_day_order:
        table.parse_dates(table.get_role_column("date") or "")
    if (level := detect_report_level(table)) == "account":
        raise InsufficientDataError(Message("data.ads_or_campaigns_required", source=table.name))
    column_by_metric = {role: table.get_role_column(role) for role in METRIC_ROLES} | roles.metric_columns
    secondary_results = get_secondary_results(table)
    rows = pl.DataFrame({"key": compute_ad_keys(table), "day": last_days.cast(pl.Int64).fill_null(0)}).with_columns(
        *(parse_metric_or_null(table, column).alias(role) for role, column in column_by_metric.items()),
        day_count=((last_days - first_days).dt.total_days() + 1).fill_null(UNDATED_ROW_DAY_COUNT),
    )
    rows = rows.with_columns(conversions=pl.coalesce(secondary_results, "conversions"))
    row, day = pl.col("row"), pl.col("day")
    rows_by_ad = rows.with_row_index("row").group_by("key")
    bounds = rows_by_ad.agg(first_row=row.get(day.arg_min()), last_row=row.get(day.arg_max())).sort("key")
    ads = _build_ad_metadata(table.take(bounds["last_row"]), level).with_columns(
        *bounds.select("first_row", "last_row"),
        result_type=get_result_types(table)[bounds["last_row"]],
        is_secondary=secondary_results[bounds["last_row"]].is_not_null(),
    )
    ads = ads.with_columns(until=_compute_coverage_end_dates(ads, rows.with_columns(source=table.source_indices)))
    is_identified = ads["ad"].is_not_null()
    keys = (is_identified.cum_sum().cast(pl.Int64) - 1).set(~is_identified, None)
    return AdRows(table, level, ads.filter(is_identified), rows.with_columns(key=keys[rows["key"]]), has_dates)


def _build_ad_metadata(ad_table: Table, level: str) -> pl.DataFrame:
    def coalesce_role_columns(*roles: str) -> pl.Series:
        columns = (*ad_table.list_role_columns(*roles), None)
        return pl.select(pl.coalesce(extract_names(ad_table, column) for column in columns)).to_series()

    platforms = [ad_table.sources[index].platform for index in ad_table.source_indices]
    return pl.DataFrame(
        {
            "ad": coalesce_role_columns(*ROLES_BY_REPORT_LEVEL[level]),
            "name": coalesce_role_columns(*_NAME_ROLES_BY_LEVEL[level]),
            "campaign": coalesce_role_columns("campaign", "campaign_id"),
            "ad_set": coalesce_role_columns("group", "group_id"),
            "currency": ad_table.row_metadata["currency"],
            "platform": pl.Series(platforms, dtype=pl.String),
            "status": ad_table.row_metadata["status"].cast(pl.String),
        }
    )


def _compute_coverage_end_dates(ads: pl.DataFrame, metric_rows: pl.DataFrame) -> pl.Series:
    """Return each ad's last covered day. A later file covers an ad only if it has other ads of the same campaign."""
    _, campaign_ids = factorize_columns(ads.select("platform", "currency", "campaign").get_columns())
    last_days = metric_rows.group_by("key", "source").agg(pl.max("day"))
    source_ids = -1 - last_days["source"].cast(pl.Int64)  # Negative, so that none equals a campaign ID.
    component_ids = find_connected_rows([pl.Series(campaign_ids[last_days["key"]]), source_ids])
    return last_days.with_columns(pl.max("day").over(pl.Series(component_ids))).unique("key").sort("key")["day"]


def parse_metric_or_null(table: Table, column: str | None) -> pl.Series | pl.Expr:
    return table.parse_counts(column) if column else pl.lit(None, pl.Float64)


def sum_or_null(column: str) -> pl.Expr:
    """Sum a column, giving null instead of zero if all its values are null."""
    return pl.when(pl.col(column).count() > 0).then(pl.col(column).sum()).alias(column)


def require_daily_dates(table: Table, roles: ColumnRoles) -> pl.Series:
    """Return each row's day. Raise `InputError` if a row has none, or covers several."""
    first_days, last_days = _get_date_ranges(table, roles)
    _reject_undated_rows(table, first_days)
    for row_index in (first_days != last_days).arg_true():
        location, first_day, last_day = table.locate_row(row_index), first_days[row_index], last_days[row_index]
        raise InputError(Message("data.multi_day_row", location=location, first_day=first_day, last_day=last_day))
    return first_days


def _get_date_ranges(table: Table, roles: ColumnRoles) -> tuple[pl.Series, pl.Series]:
    if not table.is_export:
        raise InputError(Message("data.metrics_required", source=table.name))
    if roles.date and roles.date not in table.list_role_columns(*TIME_ROLES):
        days = table.parse_dates(roles.date)
        return days, days
    return table.row_metadata["first_day"], table.row_metadata["last_day"]


def _reject_undated_rows(table: Table, days: pl.Series) -> None:
    for row_index in days.is_null().arg_true():
        if column := table.get_role_column("date") or table.get_role_column("period_start"):
            table.parse_dates(column)  # Raises a more specific error if the day order is ambiguous.
        raise InputError(Message("data.undated_row", location=table.locate_row(row_index)))


def get_result_types(table: Table) -> pl.Series:
    """Return the result type of each row's ad, or null where the export does not state it."""
    if "result_type" in table.row_metadata:
        return table.row_metadata["result_type"]
    return infer_result_types(table) if list_result_types(table) else extract_names(table, None)


def select_daily_files(table: Table) -> Table:
    """Return the rows of the files that have a row for each day, or all rows if no file has."""
    if not table.is_export or len(table.sources) == 1:
        return table
    is_single_day = pl.col("first_day").eq_missing(pl.col("last_day"))
    is_daily = table.row_metadata.select(is_single_day.all().over("sheet")).to_series()
    return table.take(is_daily) if is_daily.any() else table


def has_daily_rows(table: Table) -> bool:
    """Return whether some file has a row for each day."""
    if not table.is_export or table.has_ambiguous_day_order:
        return False
    first_days, last_days = select_daily_files(table).row_metadata.select("first_day", "last_day")
    return first_days.count() > 0 and bool((first_days == last_days).all())
