"""How complete each recent day's conversions are, from the versions that a store holds of earlier days."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import polars as pl

from adwhy.data.table import Table
from adwhy.stats.restatements import estimate_shares_by_age
from adwhy.store.database import Transaction
from adwhy.store.snapshots import Snapshot, read_rows

_MAX_SNAPSHOT_COUNT = 30
_MAX_AGE_DAYS = 90
_MIN_CONVERSION_COUNT = 20
"""In the days that were first seen within a week."""
_SPEND_TOLERANCE = 0.1
"""Versions whose spend differs by more cover different ads, unless the earlier one is of a partial day."""


def measure_reported_shares(
    transaction: Transaction, series: Sequence[Snapshot], table: Table
) -> dict[date, float] | None:
    """Return the shares by day, or None if too little was restated. `table` has the current rows of `series`."""
    conversions_column = table.get_role_column("conversions")
    exposure_column = next(iter(table.list_role_columns("spend", "impressions", "clicks")), None)
    series = series[-_MAX_SNAPSHOT_COUNT:]
    if not conversions_column or not exposure_column or series[0].known_on == series[-1].known_on:
        return None
    versions = _sum_versions(transaction, series, table, conversions_column, exposure_column)
    if versions is None:
        return None
    latest = versions.unique("day", keep="last")
    age, exposure_ratio = pl.col("age"), pl.col("exposure") / pl.col("exposure_latest")
    pairs = versions.join(latest, on="day", suffix="_latest").filter(
        age < pl.col("age_latest"),
        age <= _MAX_AGE_DAYS,
        exposure_ratio.is_between(pl.when(age <= 1).then(0).otherwise(1 - _SPEND_TOLERANCE), 1 + _SPEND_TOLERANCE),
    )
    pairs = pairs.select(
        "age",
        "conversions",
        pl.col("age_latest").clip(0, _MAX_AGE_DAYS + 1),
        exposure_ratio * pl.col("conversions_latest"),
    )
    ages, counts, latest_ages, latest_counts = (column.to_numpy() for column in pairs)
    if latest_counts[ages <= 7].sum() < _MIN_CONVERSION_COUNT or ages.min() > latest["age"].to_numpy().min() + 1:
        return None
    shares = estimate_shares_by_age(ages, counts, latest_ages, latest_counts)
    return {day: float(shares[age]) for day, age in latest.select("day", "age").iter_rows() if age < len(shares)}


def _sum_versions(
    transaction: Transaction, series: Sequence[Snapshot], table: Table, conversions_column: str, exposure_column: str
) -> pl.DataFrame | None:
    """Return `day`, `age`, `conversions` and `exposure` for each version of a day, sorted by age."""
    cells, origins = read_rows(transaction, series, headers=(conversions_column, exposure_column))
    if cells.width < 2:
        return None
    all_rows = replace(table, cells=cells)
    conversions, exposure = (all_rows.try_parse_numbers(column)[0] for column in (conversions_column, exposure_column))
    sums = origins.select("snapshot_id", "day", conversions=conversions, exposure=exposure)
    sums = sums.group_by("snapshot_id", "day").sum()
    known_on = pl.col("snapshot_id").replace_strict({snapshot.id: snapshot.known_on for snapshot in series})
    versions = sums.with_columns(age=(known_on - pl.col("day")).dt.total_days().clip(0)).sort("age", "snapshot_id")
    return versions.unique(["day", "age"], keep="last", maintain_order=True)
