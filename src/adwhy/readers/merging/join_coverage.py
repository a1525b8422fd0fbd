"""The ads and days of an export that a table of back-end conversions covers. Days count from the Unix epoch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
import polars as pl

from adwhy.data.row_groups import compute_campaign_keys
from adwhy.data.table import Table
from adwhy.readers.merging.join_keys import JoinSource, match_keys
from adwhy.readers.merging.row_keys import get_metric_values
from adwhy.stats.arrays import Bools, Ints

_PERIOD_TOLERANCE = 0.1
"""The share of a period that may lie outside the other table's days."""
_MIN_CONTRADICTING_CONVERSION_COUNT = 15
"""With this many expected orders and none listed, an ad is missing from the table, as when its link has no tag."""


@dataclass(frozen=True)
class JoinCoverage:
    source: JoinSource
    rows: pl.DataFrame
    """For each row of the source: `key`, `first` and `last` day, and `weight`, the share of it that counts."""
    has_dates: bool
    first_day: int
    last_day: int
    export_keys: pl.Series
    is_matched: pl.Series
    """(export_row_count,): whether the source has a row of that ad."""
    is_covered: pl.Series
    """(export_row_count,): whether the source has all orders of that ad, which may be none."""


def get_day_ranges(table: Table) -> pl.DataFrame | None:
    """Return each row's `first` and `last` day; None if a row has no day."""
    days = table.row_metadata.select(first=pl.col("first_day").cast(pl.Int64), last=pl.col("last_day").cast(pl.Int64))
    return None if days["first"].has_nulls() or days["last"].has_nulls() else days


def count_shared_days(first_day: int, last_day: int) -> pl.Expr:
    """Count the days from the columns `first` to `last` that lie between `first_day` and `last_day`."""
    return (pl.min_horizontal("last", last_day) - pl.max_horizontal("first", first_day) + 1).clip(0)


def compute_coverages(table: Table, sources: Sequence[JoinSource]) -> list[JoinCoverage]:
    coverages = [_build_coverage(table, source) for source in sources]
    return [replace(coverage, is_covered=_find_covered_ads(table, coverage, coverages)) for coverage in coverages]


def _build_coverage(table: Table, source: JoinSource) -> JoinCoverage:
    export_days, export_keys = get_day_ranges(table), source.compute_keys(table)
    export_range = (0, 0) if export_days is None else export_days.select(pl.min("first"), pl.max("last")).row(0)
    rows = source.table.row_metadata.select(
        key=source.compute_keys(source.table),
        first=pl.col("first_day").cast(pl.Int64),
        last=pl.col("last_day").cast(pl.Int64),
        weight=pl.col("first_day").is_not_null().cast(pl.Float64),
    )
    if not (has_dates := rows["first"].count() > 0):
        rows = rows.with_columns(first=pl.lit(export_range[0], pl.Int64), last=pl.lit(export_range[1], pl.Int64))
        rows = rows.with_columns(weight=1.0)
    elif export_days is not None:
        # The export lacks part of the spend behind a period that it only partly contains.
        shared_days = count_shared_days(*export_range)
        is_partial = (shared_days > 0) & (
            shared_days < (1 - _PERIOD_TOLERANCE) * (pl.col("last") - pl.col("first") + 1)
        )
        rows = rows.with_columns(pl.col("weight") * ~is_partial.fill_null(False))
    first_day, last_day = rows.filter(pl.col("weight") > 0).select(pl.min("first"), pl.max("last")).row(0)
    if first_day is None:
        first_day, last_day = 0, -1
    is_matched = match_keys(export_keys, rows["key"])
    return JoinCoverage(source, rows, has_dates, first_day, last_day, export_keys, is_matched, is_matched)


def _find_covered_ads(table: Table, coverage: JoinCoverage, coverages: Sequence[JoinCoverage]) -> pl.Series:
    """Return the rows of the matched ads, and of the other ads that evidently sold nothing."""
    joined_table = coverage.source.table
    # A table with zeros or with copy lists every ad that it covers. A list of orders omits ads without any.
    has_zeros = (get_metric_values(joined_table, coverage.source.metric_roles[0]) == 0).any()
    lists_all_ads = has_zeros or bool(joined_table.list_role_columns("text"))
    is_matched = pl.col("is_matched")
    rows = pl.DataFrame(
        {"key": coverage.export_keys, "is_matched": coverage.is_matched, "group": compute_campaign_keys(table)}
    )
    is_unsold = is_matched.any().over("group") & (not lists_all_ads)
    if (expected_orders := _estimate_orders(table, coverage)) is not None:
        rows = rows.with_columns(expected=expected_orders)
        ad_total, is_reported = pl.sum("expected").over("key"), pl.col("expected").is_not_null()
        is_unsold = (is_unsold & (ad_total < _MIN_CONTRADICTING_CONVERSION_COUNT)) | (is_reported & (ad_total == 0))
    for other in coverages:
        shares_days = other.first_day <= coverage.last_day and coverage.first_day <= other.last_day
        if shares_days and not (other.is_matched & coverage.is_matched).any():
            is_unsold &= ~other.is_matched  # The two tables divide the ads between them.
    return rows.select(is_matched | (is_unsold & pl.col("key").is_not_null())).to_series()


def _estimate_orders(table: Table, coverage: JoinCoverage) -> pl.Series | None:
    """Return the orders that the platform's conversions imply for each export row; None if it reports none."""
    if (column := table.get_role_column("conversions")) is None:
        return None
    conversions, joined_table = table.parse_counts(column), coverage.source.table
    if (days := get_day_ranges(table)) is not None:
        conversions *= days.select(count_shared_days(coverage.first_day, coverage.last_day) > 0).to_series()
    if not (matched_total := conversions.filter(coverage.is_matched).sum()):
        return None
    order_column = joined_table.get_role_column("conversions")
    order_total = joined_table.parse_counts(order_column).sum() if order_column else 0
    return conversions * min(float(order_total or matched_total) / float(matched_total), 1.0)


def find_known_rows(table: Table, coverages: Sequence[JoinCoverage]) -> Bools:
    """Return whether the tables together cover the ad and all days of each export row."""
    if (days := get_day_ranges(table)) is None:
        return np.asarray(np.any([coverage.is_covered.to_numpy() for coverage in coverages], axis=0))
    first_days, last_days = days["first"].to_numpy(), days["last"].to_numpy()
    first_uncovered_days = first_days.copy()
    for coverage in sorted(coverages, key=attrgetter("first_day")):
        margin = _compute_margin_days(coverage, last_days - first_days + 1)
        is_contiguous = coverage.is_covered.to_numpy() & (coverage.first_day - margin <= first_uncovered_days)
        first_uncovered_days = np.where(
            is_contiguous, np.maximum(first_uncovered_days, coverage.last_day + margin + 1), first_uncovered_days
        )
    return np.asarray(first_uncovered_days > last_days)


def _compute_margin_days(coverage: JoinCoverage, period_lengths: Ints) -> Ints:
    """Return by how many days a period may exceed the table's range, whose outer days may have no order."""
    longest_gap = coverage.rows.select(pl.col("first").unique().sort().diff().max() - 1).item() or 0
    is_daily = (coverage.rows["first"] == coverage.rows["last"]).all()
    margin = np.maximum(2 * longest_gap * is_daily, (_PERIOD_TOLERANCE * period_lengths).astype(np.int64))
    return np.asarray(margin * (period_lengths > 1))
