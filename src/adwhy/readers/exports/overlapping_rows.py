"""Removal of double counting across rows that count the same impressions or people."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from adwhy.core.messages import Message, translate
from adwhy.data.ad_identity import extract_names, factorize_columns
from adwhy.data.definitions import load_platforms
from adwhy.data.result_types import find_reach_rows
from adwhy.data.table import Table
from adwhy.data.vocabulary import (
    ADDITIVE_AUXILIARY_ROLES,
    AUXILIARY_ROLES,
    IDENTITY_ROLES,
    METRIC_ROLES,
    TIME_ROLES,
    find_matching_headers,
    is_keyword,
)
from adwhy.readers.exports.source_metadata import exclude_rows

_KEY_ROLES = (*IDENTITY_ROLES, *TIME_ROLES, "breakdown", "within", "text", "field", "image", "video")


def remove_double_counting(table: Table) -> Table:
    """Keep only the additive metrics of one source's table, whose metrics are already floats."""
    for platform in load_platforms().values():
        for segment in platform.segments:
            for column in _find_nonempty_columns(table, segment.headers):
                table = _merge_segment_rows(table, column, segment.repeated)
        if table.sources[0].platform == platform.name:
            table = _mask_overlapping_metrics(table, _find_nonempty_columns(table, platform.overlapping))
    return _mask_reach_results(table)


def _find_nonempty_columns(table: Table, header_patterns: Sequence[str]) -> list[str]:
    return list(filter(table.has_values, find_matching_headers(header_patterns, table.cells.columns)))


def _merge_segment_rows(table: Table, segment_column: str, repeated_roles: Sequence[str]) -> Table:
    """Merge the rows that differ only by segment: the maximum of `repeated_roles`, and the sum of other metrics."""
    repeated_columns = table.list_role_columns(*repeated_roles)
    if not repeated_columns:
        return table
    key_columns = [column for column in _list_key_columns(table) if column != segment_column]
    constant = pl.repeat(0, len(table.cells), eager=True)
    first_indices, group_ids = factorize_columns([constant, *table.cells.select(key_columns)])
    is_merged = pl.repeat(True, len(table.cells), eager=True).scatter(first_indices, False)
    if not is_merged.any():
        return table
    metric_columns = table.list_role_columns(*METRIC_ROLES)
    rows = table.cells.select(metric_columns).with_columns(
        _group=pl.Series(group_ids), _segment=extract_names(table, segment_column)
    )
    # A row without a segment is the unsegmented total, which already includes the others.
    is_total = pl.col("_segment").is_null()
    sums = {
        column: pl.when(pl.col(column).filter(is_total).sum() != 0)
        .then(pl.col(column).filter(is_total).sum())
        .otherwise(pl.col(column).sum())
        for column in metric_columns
    }
    merged = (
        rows.group_by("_group", "_segment")  # Rows of one segment differ by a hidden dimension, so they add up.
        .agg(pl.col(metric_columns).sum())
        .group_by("_group")
        .agg(pl.col(column).max() if column in repeated_columns else sums[column] for column in metric_columns)
        .sort("_group")
    )
    known_columns = [column for column in metric_columns if table.cells[column].count()]
    # The first row's values no longer describe the merged row.
    stale_columns = [segment_column, *table.list_role_columns(*ADDITIVE_AUXILIARY_ROLES)]
    table = exclude_rows(table, is_merged, translate("readers.excluded_merged", column=segment_column))
    cells = table.cells.with_columns(*merged.select(known_columns)).with_columns(
        table.cells[column].clear(len(merged)) for column in stale_columns
    )
    return replace(table, cells=cells).add_notices(
        Message(
            "readers.segment_rows_merged", source=table.name, repeated_columns=repeated_columns, column=segment_column
        )
    )


def _list_key_columns(table: Table) -> list[str]:
    """Return the columns that identify a row, including unrecognized ones such as a keyword."""
    key_columns = set(table.list_role_columns(*_KEY_ROLES))
    metric_columns = set(table.list_role_columns(*METRIC_ROLES, *AUXILIARY_ROLES))
    return [
        column
        for column in table.cells.columns
        if column not in metric_columns
        and table.has_values(column)
        and (
            column in key_columns
            or (not is_keyword("derived", column) and not table.try_parse_numbers(column)[0].count())
        )
    ]


def _mask_overlapping_metrics(table: Table, asset_columns: list[str]) -> Table:
    """Set the metrics of an asset report to null, unless an asset column has a role, so that assets can be compared."""
    if not asset_columns or len(table.cells) < 2:
        return table
    if role_columns := [column for column in asset_columns if column in table.list_role_columns(*_KEY_ROLES)]:
        return table.add_notices(Message("readers.asset_rows_overlap", source=table.name, column=role_columns[0]))
    cells = table.cells.with_columns(
        pl.lit(None, pl.Float64).alias(column) for column in table.list_role_columns(*METRIC_ROLES)
    )
    notice = Message("readers.asset_rows_have_no_total", source=table.name, column=asset_columns[0])
    return replace(table, cells=cells).add_notices(notice)


def _mask_reach_results(table: Table) -> Table:
    column = table.get_role_column("conversions")
    if not column or not is_keyword("results", column) or not (is_reach := find_reach_rows(table)).any():
        return table
    table = table.add_notices(
        Message("readers.reach_results_ignored", source=table.name, count=is_reach.sum(), column=column)
    )
    conversions = table.cells[column].set(is_reach, None)
    if not conversions.sum():
        columns_by_role = {role: headers for role, headers in table.columns_by_role.items() if role != "conversions"}
        return replace(table, columns_by_role=columns_by_role)
    return replace(table, cells=table.cells.with_columns(conversions))
