"""Replacement of an export's conversions and revenue with those of joined tables. No order is counted twice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.result_types import clear_secondary_results
from adwhy.data.row_groups import count_ads
from adwhy.data.table import SourceName, Table
from adwhy.data.vocabulary import METRIC_ROLES
from adwhy.readers.merging.concatenate import combine_source_names
from adwhy.readers.merging.join_attributes import add_joined_column
from adwhy.readers.merging.join_coverage import (
    JoinCoverage,
    compute_coverages,
    count_shared_days,
    find_known_rows,
    get_day_ranges,
)
from adwhy.readers.merging.join_keys import JoinSource, match_keys
from adwhy.readers.merging.row_keys import get_metric_values


@dataclass(frozen=True)
class MetricMatch:
    """How one joined table matches the export."""

    is_covered: pl.Series
    """(export_row_count,): whether the table covers that row's ad."""
    unmatched_row_count: int
    """The number of the joined table's rows that match no export row."""


def join_metrics(table: Table, sources: Sequence[JoinSource]) -> tuple[Table, list[MetricMatch]]:
    """Return the table and a match for each of `sources`, which are ordered newest first."""
    for source in sources:
        table = _add_order_day_rows(table, source)
    coverages = compute_coverages(table, sources)
    used_masks = [pl.repeat(False, len(coverage.rows), eager=True) for coverage in coverages]
    for role in dict.fromkeys(role for source in sources for role in source.metric_roles):
        indices = [index for index, source in enumerate(sources) if role in source.metric_roles]
        table, role_used_masks = _join_metric(table, [coverages[index] for index in indices], role)
        for index, is_used in zip(indices, role_used_masks, strict=True):
            used_masks[index] |= is_used
    has_joined_conversions = table.get_role_column("conversions") in table.source_by_joined_column
    for coverage in coverages:
        if has_joined_conversions and "conversions" in coverage.source.metric_roles:
            table = clear_secondary_results(table, coverage.is_matched, coverage.is_covered)
    return table, [
        MetricMatch(coverage.is_covered, int((~is_used).sum()))
        for coverage, is_used in zip(coverages, used_masks, strict=True)
    ]


def _add_order_day_rows(table: Table, source: JoinSource) -> Table:
    """Add a row of zeros for each day on which an ad has an order but no delivery. Both tables must be daily."""
    day_ranges = map(get_day_ranges, (table, source.table))
    if any(days is None or not (days["first"] == days["last"]).all() for days in day_ranges):
        return table
    existing_rows = pl.DataFrame([source.compute_keys(table), table.row_metadata["first_day"]]).with_row_index("row")
    missing_rows = (
        pl.DataFrame([source.compute_keys(source.table), source.table.row_metadata["first_day"]])
        .unique(maintain_order=True)
        .filter(pl.col("first_day").is_between(existing_rows["first_day"].min(), existing_rows["first_day"].max()))
        .join(existing_rows, on=["key", "first_day"], how="anti")
        .join(existing_rows.group_by("key").agg(pl.last("row")), on="key", maintain_order="left")
    )
    if missing_rows.is_empty():
        return table
    added_rows, day = table.take(missing_rows["row"]), missing_rows["first_day"]
    cells = added_rows.cells.with_columns(pl.col(table.list_role_columns(*METRIC_ROLES)) * 0)
    row_metadata = added_rows.row_metadata.with_columns(pl.col("^secondary_results$") * 0, first_day=day, last_day=day)
    return replace(
        table, cells=pl.concat([table.cells, cells]), row_metadata=pl.concat([table.row_metadata, row_metadata])
    )


def _join_metric(table: Table, coverages: list[JoinCoverage], role: str) -> tuple[Table, list[pl.Series]]:
    """Return the table with the metric `role`, and for each coverage the mask of its rows that match an export row."""
    is_known = pl.Series(find_known_rows(table, coverages))
    totals, used_masks, notices = pl.repeat(0.0, len(table.cells), eager=True), [], []
    for index, coverage in enumerate(coverages):
        joined_table, rows = coverage.source.table, coverage.rows
        for newer in coverages[:index]:
            weights = _discount_overlap(coverage, newer, rows)
            if replaced_count := (weights < rows["weight"]).sum():
                newer_name = newer.source.table.name
                notices.append(
                    Message("readers.rows_replaced", newer=newer_name, older=joined_table.name, count=replaced_count)
                )
            rows = rows.with_columns(weight=weights)
        rows = rows.with_columns(value=get_metric_values(joined_table, role) * pl.col("weight"))
        values, is_used = _allocate_metric_values(table, coverage, rows, is_known)
        totals += values
        used_masks.append(is_used & (coverage.rows["weight"] > 0))
    source_name = combine_source_names(sorted((coverage.source.table.name for coverage in coverages), key=str))
    if not is_known.any():
        return _add_new_notices(table, [Message("readers.joined_days_outside_export", source=source_name)]), used_masks
    newest_table = coverages[0].source.table
    totals = totals.set(~is_known, None).alias(newest_table.columns_by_role[role][0])
    notices += _describe_replacement(table, totals, role, source_name)
    notices += _describe_coverage(table, coverages, is_known, source_name)
    return _add_new_notices(add_joined_column(table, newest_table, totals, [role]), notices), used_masks


def _add_new_notices(table: Table, notices: list[Message]) -> Table:
    """Add the notices that the table lacks, since conversions and revenue give the same ones."""
    return table.add_notices(*(notice for notice in notices if notice not in table.notices))


def _discount_overlap(older: JoinCoverage, newer: JoinCoverage, rows: pl.DataFrame) -> pl.Series:
    """Return the weights of `rows` without the share of their days for which `newer` has the same ad."""
    is_same_ad = match_keys(rows["key"], older.export_keys.filter(newer.is_matched))
    share = count_shared_days(newer.first_day, newer.last_day) / (pl.col("last") - pl.col("first") + 1)
    if not older.has_dates and older.last_day == 0:  # Neither it nor the export has days.
        share = pl.lit(1.0)
    return rows.select(pl.col("weight") * (1 - share.fill_null(0) * is_same_ad)).to_series()


def _allocate_metric_values(
    table: Table, coverage: JoinCoverage, rows: pl.DataFrame, is_known: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """Divide each ad's value of a period among its export rows of that period, in proportion to their clicks.

    Return the value of each export row, and whether each of `rows` matches an export row.
    """
    exposure_column = table.get_role_column("clicks") or table.get_role_column("impressions")
    export = pl.DataFrame({"key": coverage.export_keys, "is_known": is_known}).with_columns(
        exposure=table.parse_counts(exposure_column).fill_null(0) if exposure_column else 1.0
    )
    if (days := get_day_ranges(table)) is None:
        export, rows = export.with_columns(period=0), rows.with_columns(period=0)
    else:
        export = export.hstack(days)
        export_length, row_length = ((frame["last"] - frame["first"]).max() or 0 for frame in (export, rows))
        periods = export if export_length >= row_length else rows  # type: ignore[operator]
        export, rows = (_assign_periods(frame, periods) for frame in (export, rows))
    group_keys = ["key", "period"]
    exposure = pl.col("exposure") * pl.col("is_known")
    total_exposure = exposure.sum().over(group_keys)
    share = pl.when(total_exposure > 0).then(exposure / total_exposure).otherwise(1 / pl.len().over(group_keys))
    sums = rows.group_by(group_keys).agg(pl.sum("value"))
    values = export.join(sums, on=group_keys, how="left", maintain_order="left").select(
        pl.col("value").fill_null(0) * share
    )
    targets = export.filter("is_known").select(*group_keys, "is_known").unique()
    is_used = rows.join(targets, on=group_keys, how="left", maintain_order="left")["is_known"].fill_null(False)
    return values.to_series(), is_used


def _assign_periods(rows: pl.DataFrame, periods: pl.DataFrame) -> pl.DataFrame:
    """Add `period`: the first day of the ad's period that contains the midpoint of the row; null if none does."""
    if rows is periods or (periods["first"] == periods["last"]).all():
        return rows.with_columns(period="first")
    starts = periods.select("key", period="first", end="last").drop_nulls().unique().sort("period", "end")
    midpoints = (
        rows.with_row_index("index").with_columns(midpoint=(pl.col("first") + pl.col("last")) // 2).sort("midpoint")
    )
    matched = midpoints.join_asof(starts, left_on="midpoint", right_on="period", by="key", check_sortedness=False)
    return matched.sort("index").select(*rows.columns, pl.when(pl.col("midpoint") <= pl.col("end")).then("period"))


def _describe_replacement(
    table: Table, joined_values: pl.Series, role: str, source_name: SourceName
) -> Iterator[Message]:
    if (column := table.get_role_column(role)) and table.cells[column].count():
        yield Message(
            f"readers.joined_replacement_{role}",
            source=source_name,
            joined_total=round(joined_values.sum(), 2),
            platform_total=round(table.parse_counts(column).sum(), 2),
        )


def _describe_coverage(
    table: Table, coverages: list[JoinCoverage], is_known: pl.Series, source_name: SourceName
) -> Iterator[Message]:
    is_covered = pl.select(pl.any_horizontal(coverage.is_covered for coverage in coverages)).to_series()
    is_matched = pl.select(pl.any_horizontal(coverage.is_matched for coverage in coverages)).to_series()
    if (is_unknown := is_covered & ~is_known).any():
        unknown_rows = table.row_metadata.filter(is_unknown)
        yield Message(
            "readers.rows_outside_joined_days",
            source=source_name,
            count=len(unknown_rows),
            first_day=unknown_rows["first_day"].min(),
            last_day=unknown_rows["last_day"].max(),
        )
    if ad_count := count_ads(table, is_known & ~is_matched):
        yield Message("readers.ads_without_orders", source=source_name, ad_count=ad_count)
