"""Sums of an export's rows, each with the period and units that are needed to check it against the platform."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.data.ad_days import AdRows, index_ad_rows, sum_or_null
from adwhy.data.role_resolution import resolve_metric_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import METRIC_ROLES

UNIT_COLUMNS = ("currency", "result_type")
"""Rows that differ in these must not be summed."""


@dataclass(frozen=True)
class PeriodTotals:
    """Plain sums over a period. None is unknown."""

    first_day: date | None
    last_day: date | None
    currency: str | None
    result_type: str | None
    impressions: float | None
    clicks: float | None
    conversions: float | None
    spend: float | None
    revenue: float | None
    cpa: float | None
    """It excludes spend whose conversions are unknown."""


def index_optional_ad_rows(table: Table, roles: ColumnRoles) -> AdRows:
    """Index the rows. Rows that cannot be dated raise `InsufficientDataError`, on which a report skips a section."""
    metric_roles = resolve_metric_roles(table, roles)
    try:
        return index_ad_rows(table, metric_roles)
    except InputError as error:
        raise InsufficientDataError(error.message) from error


def build_period_rows(ad_rows: AdRows) -> pl.DataFrame:
    """Return `ad_rows.rows` with `UNIT_COLUMNS`, and `first_day` and `last_day` as dates, which are null if unknown."""
    last_day = pl.when(ad_rows.has_dates).then("day")
    return ad_rows.rows.with_columns(
        *(ad_rows.ads[column].gather(ad_rows.rows["key"]) for column in UNIT_COLUMNS),
        first_day=(last_day - pl.col("day_count") + 1).cast(pl.Date),
        last_day=last_day.cast(pl.Date),
    )


def sum_period_rows(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Group by `keys` and `UNIT_COLUMNS` into the fields of `PeriodTotals`, in order of appearance."""
    spend, conversions = pl.col("spend"), pl.col("conversions")
    is_measured = spend.is_not_null() & conversions.is_not_null()
    measured_spend, measured_conversions = pl.col("measured_spend"), pl.col("measured_conversions")
    return (
        rows.with_columns(measured_spend=spend * is_measured, measured_conversions=conversions * is_measured)
        .group_by(*keys, *UNIT_COLUMNS, maintain_order=True)
        .agg(pl.min("first_day"), pl.max("last_day"), *map(sum_or_null, METRIC_ROLES), pl.sum("^measured_.*$"))
        .with_columns(cpa=pl.when(measured_conversions > 0).then(measured_spend / measured_conversions))
        .drop("^measured_.*$")
    )


def list_period_totals(sums: pl.DataFrame) -> list[PeriodTotals]:
    """Convert each row of `sum_period_rows`."""
    return [PeriodTotals(*values) for values in sums.select(*PeriodTotals.__annotations__).iter_rows()]


def detect_delivery() -> pl.Expr:
    """Return whether a row has impressions, clicks or spend."""
    return pl.any_horizontal(pl.col("impressions", "clicks", "spend").fill_null(0) > 0)
