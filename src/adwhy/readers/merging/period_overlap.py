"""Removal from one export of the days that another covers, where their rows cannot replace each other one for one."""

from dataclasses import replace
from datetime import date

import polars as pl

from adwhy.core.messages import Message, translate
from adwhy.data.table import Table
from adwhy.data.vocabulary import METRIC_ROLES
from adwhy.readers.exports.source_metadata import exclude_rows
from adwhy.readers.merging.row_keys import PERIOD_COLUMNS, KeyedExport, get_metric_values

_FIRST_DAY, _LAST_DAY = map(pl.col, PERIOD_COLUMNS)
_PERIOD_DAY_COUNT = (_LAST_DAY - _FIRST_DAY).dt.total_days() + 1


def remove_period_overlap(preferred: KeyedExport, other: KeyedExport, is_affected: pl.Series) -> Table:
    """Return the table of `other` without the days of `preferred`, in the rows where `is_affected` is true."""
    table = other.table
    start_date, end_date = preferred.keys.select(_FIRST_DAY.min(), _LAST_DAY.max()).row(0)
    shared_days = _count_shared_days(start_date, end_date)
    shared_day_counts = other.keys.select(shared_days.fill_null(0) * is_affected).to_series()
    if not shared_day_counts.sum():
        return table
    is_contained = (shared_day_counts == other.keys.select(_PERIOD_DAY_COUNT).to_series()).fill_null(False)
    is_partial = (shared_day_counts > 0) & ~is_contained
    first_day, last_day = (
        other.keys.filter(shared_day_counts > 0)
        .select(_FIRST_DAY.min().clip(start_date), _LAST_DAY.max().clip(None, end_date))
        .row(0)
    )
    notices = [
        Message(
            "readers.periods_overlap",
            source=table.name,
            preferred=preferred.table.name,
            day_count=(last_day - first_day).days + 1,
            first_day=first_day,
            last_day=last_day,
        )
    ]
    if is_partial.any():
        shares = _compute_remaining_shares(preferred, other, is_partial, 1 - shared_days / _PERIOD_DAY_COUNT)
        table = _trim_periods(table, shares, is_partial, start_date, end_date)
        is_contained |= shares["is_empty"].fill_null(False)
        if shares["is_estimate"].any():
            notices.append(Message("readers.periods_prorated", source=table.name))
    reason = translate("readers.excluded_overlap", source=preferred.table.name)
    return exclude_rows(table, is_contained, reason).add_notices(*notices)


def _count_shared_days(start_date: date, end_date: date) -> pl.Expr:
    return ((_LAST_DAY.clip(None, end_date) - _FIRST_DAY.clip(start_date)).dt.total_days() + 1).clip(0)


def _compute_remaining_shares(
    preferred: KeyedExport, other: KeyedExport, is_partial: pl.Series, prorated_share: pl.Expr
) -> pl.DataFrame:
    """Return for each row of `other` the share of each metric that remains, `is_estimate` and `is_empty`.

    Rows of `preferred` that lie within a period are subtracted from it. Otherwise its share is `prorated_share`.
    """
    roles = [role for role in METRIC_ROLES if other.table.get_role_column(role)]
    key_columns = other.keys.columns
    name_columns = [column for column in key_columns if column not in PERIOD_COLUMNS]
    rows = other.keys.with_columns(get_metric_values(other.table, role).alias(role) for role in roles)
    periods = rows.filter(is_partial).group_by(key_columns).agg(pl.sum(*roles))
    preferred_metrics = {
        f"shared_{role}": get_metric_values(preferred.table, role)
        if preferred.table.get_role_column(role)
        else pl.lit(None, pl.Float64)
        for role in roles
    }
    preferred_rows = preferred.keys.select(*name_columns, start="first_day", end="last_day")
    is_contained = (pl.col("start") >= _FIRST_DAY) & (pl.col("end") <= _LAST_DAY)
    shared_sums = (
        periods.join(preferred_rows.with_columns(**preferred_metrics), on=name_columns)
        .filter(pl.col("start") <= _LAST_DAY, pl.col("end") >= _FIRST_DAY)
        .group_by(key_columns)
        .agg(
            pl.when(is_contained.all() & (pl.count(column) > 0)).then(pl.sum(column)).alias(column)
            for column in preferred_metrics
        )
    )
    shares = periods.join(shared_sums, on=key_columns, how="left").select(
        *key_columns,
        *(
            (1 - pl.col(f"shared_{role}") / pl.col(role)).fill_nan(1).clip(0, 1).fill_null(prorated_share).alias(role)
            for role in roles
        ),
        is_estimate=pl.any_horizontal(pl.col(column).is_null() for column in preferred_metrics),
    )
    shares = shares.with_columns(is_empty=pl.col(roles[0]) == 0)
    return other.keys.join(shares, on=key_columns, how="left", maintain_order="left")


def _trim_periods(
    table: Table, remaining_shares: pl.DataFrame, is_partial: pl.Series, start_date: date, end_date: date
) -> Table:
    """Scale the metrics by `remaining_shares`, and move the ends of partly covered periods out of the date range."""
    decimal_counts = {role: 0 if role in ("impressions", "clicks") else 6 for role in METRIC_ROLES}
    metrics = (
        (table.parse_counts(column) * remaining_shares[role].fill_null(1)).round(decimal_counts[role])
        for role in METRIC_ROLES
        if (column := table.get_role_column(role))
    )
    row_metadata = table.row_metadata.with_columns(
        first_day=pl.when(is_partial & (start_date <= _FIRST_DAY))
        .then(pl.lit(end_date).dt.offset_by("1d"))
        .otherwise(_FIRST_DAY),
        last_day=pl.when(is_partial & (end_date >= _LAST_DAY))
        .then(pl.lit(start_date).dt.offset_by("-1d"))
        .otherwise(_LAST_DAY),
    )
    return replace(table, cells=table.cells.with_columns(metrics), row_metadata=row_metadata)
