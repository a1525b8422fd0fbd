"""Combination of several exports into one table, in which nothing is counted twice."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from itertools import combinations

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, translate
from adwhy.data.ad_identity import ROLES_BY_REPORT_LEVEL, compute_ad_keys, detect_report_level, extract_names
from adwhy.data.table import Table
from adwhy.data.vocabulary import IDENTITY_ROLES, METRIC_ROLES, HeaderVocabulary, fold_name
from adwhy.readers.exports.metric_checks import describe_metric
from adwhy.readers.exports.source_metadata import exclude_rows, update_source_metadata
from adwhy.readers.merging.concatenate import concatenate_tables, get_modification_time
from adwhy.readers.merging.period_overlap import remove_period_overlap
from adwhy.readers.merging.row_keys import (
    PERIOD_COLUMNS,
    KeyedExport,
    find_shared_key_columns,
    find_split_columns,
    get_metric_values,
    has_different_delivery,
    has_same_breakdown,
    list_shared_roles,
)

_MIN_COMPARED_DAY_COUNT = 3
"""Of fewer shared days, half may be the older file's partial last day."""


def combine_exports(exports: list[Table], vocabulary: HeaderVocabulary) -> Table:
    """Concatenate the exports. Where several have the same ad and day, the one that ends later counts."""
    if len(exports) == 1:
        return exports[0]
    tables = list(exports)
    ranked_indices = sorted(range(len(tables)), key=lambda index: _compute_precedence_key(tables[index]), reverse=True)
    for newer_index, older_index in combinations(ranked_indices, 2):
        if len(tables[newer_index].cells) and len(tables[older_index].cells):
            tables[newer_index], tables[older_index] = _reconcile_exports(tables[newer_index], tables[older_index])
    table = concatenate_tables(tables, vocabulary)
    return _fill_missing_ad_attributes(table).add_notices(*_describe_metric_inconsistencies(table))


def _compute_precedence_key(table: Table) -> tuple[object, ...]:
    """Rank finer exports higher, then newer ones."""
    return (
        -list(ROLES_BY_REPORT_LEVEL).index(detect_report_level(table)),
        is_daily(table),
        table.row_metadata["last_day"].max() or date.min,
        len(table.cells),
        get_modification_time(table),
    )


def is_daily(table: Table) -> bool:
    first_days, last_days = table.row_metadata.select(PERIOD_COLUMNS)
    return bool(first_days.count() and (first_days == last_days).all())


def _reconcile_exports(newer_table: Table, older_table: Table) -> tuple[Table, Table]:
    """Return both tables, with whatever they share left in only one."""
    if not is_possibly_same_account(newer_table, older_table) or _has_disjoint_date_ranges(newer_table, older_table):
        return _propagate_platform(newer_table, older_table)
    column_pairs = find_shared_key_columns(newer_table, older_table)
    newer = KeyedExport.from_columns(newer_table, [column for column, _ in column_pairs])
    older = KeyedExport.from_columns(older_table, [column for _, column in column_pairs])
    if not older.find_shared_ads(newer).any():
        return newer_table, older_table
    newer_table, older_table = _propagate_platform(newer_table, older_table)
    split_columns = find_split_columns(newer, older)
    newer = replace(newer, table=newer_table).add_split_keys(split_columns)
    older = replace(older, table=older_table).add_split_keys(list(map(older_table.require_column, split_columns)))
    if not (is_shared_ad := older.find_shared_ads(newer)).any():
        return newer_table, older_table
    if not (newer.keys["first_day"].count() and older.keys["first_day"].count()):
        _check_undated_overlap(newer_table, older_table)
        return newer_table, older_table
    level = detect_report_level(newer_table)
    if level != detect_report_level(older_table) or (not column_pairs and level != "account"):
        return newer_table, remove_period_overlap(newer, older, pl.repeat(True, len(older.keys), eager=True))
    if _has_misaligned_periods(newer, older):
        return newer_table, remove_period_overlap(newer, older, is_shared_ad)
    return _replace_shared_rows(newer, older)


def is_possibly_same_account(first_table: Table, second_table: Table) -> bool:
    platforms = {table.sources[0].platform for table in (first_table, second_table)} - {None}
    currencies = [set(table.row_metadata["currency"].drop_nulls().unique()) for table in (first_table, second_table)]
    return len(platforms) < 2 and (not all(currencies) or bool(currencies[0] & currencies[1]))


def _has_disjoint_date_ranges(first_table: Table, second_table: Table) -> bool:
    (first_start, first_end), (second_start, second_end) = (
        table.row_metadata.select(pl.min("first_day"), pl.max("last_day")).row(0)
        for table in (first_table, second_table)
    )
    has_dates = None not in (first_start, first_end, second_start, second_end)
    return has_dates and (first_end < second_start or second_end < first_start)


def _propagate_platform(first_table: Table, second_table: Table) -> tuple[Table, Table]:
    """Give a table whose headers show no platform the platform of the other, if they share an ad."""
    platforms = [table.sources[0].platform for table in (first_table, second_table)]
    if platforms.count(None) != 1 or not is_possibly_same_account(first_table, second_table):
        return first_table, second_table
    if not (column_pairs := find_shared_key_columns(first_table, second_table)):
        return first_table, second_table
    first_names, second_names = map(extract_names, (first_table, second_table), column_pairs[-1])
    if not first_names.is_in(second_names.unique().implode()).any():
        return first_table, second_table
    platform = platforms[0] or platforms[1]
    return (
        update_source_metadata(first_table, platform=platform),
        update_source_metadata(second_table, platform=platform),
    )


def _check_undated_overlap(newer: Table, older: Table) -> None:
    """Reject two tables that share ads, of which at least one has no dates."""
    undated_tables = [table for table in (newer, older) if not table.row_metadata["first_day"].count()]
    if len(undated_tables) == 2 and not any(table.list_role_columns(*IDENTITY_ROLES) for table in undated_tables):
        return  # Tables of creatives and counts, which no platform wrote.
    has_date_column = undated_tables[0].list_role_columns("date", "period_start")
    code = "readers.overlap_with_ambiguous_dates" if has_date_column else "readers.overlap_with_unknown_dates"
    raise InputError(Message(code, newer=newer.name, older=older.name, undated=undated_tables[0].name))


def _has_misaligned_periods(newer: KeyedExport, older: KeyedExport) -> bool:
    """Return whether some periods overlap without being equal, so that rows cannot replace one another."""
    if is_daily(newer.table) and is_daily(older.table):
        return False
    periods = pl.concat(export.keys.select(PERIOD_COLUMNS) for export in (newer, older)).unique().sort(PERIOD_COLUMNS)
    return bool((periods["first_day"] <= periods["last_day"].cum_max().shift()).any())


def _replace_shared_rows(newer: KeyedExport, older: KeyedExport) -> tuple[Table, Table]:
    """Keep one export's rows of each ad and period that both have."""
    newer_mask, older_mask = newer.find_shared_rows(older), older.find_shared_rows(newer)
    shared_day_count = older.keys.filter(older_mask)["first_day"].n_unique()
    is_comparable = shared_day_count >= _MIN_COMPARED_DAY_COUNT and has_same_breakdown(newer.table, older.table)
    if is_comparable and has_different_delivery(newer, older):
        notice = Message("readers.different_delivery", newer=newer.table.name, older=older.table.name)
        older = replace(older, table=older.table.add_notices(notice))
    # Of two exports that end on one day, the later has more of that day, and more late conversions.
    has_same_end = newer.keys["last_day"].max() == older.keys["last_day"].max()
    if has_same_end and _has_larger_totals(older.table.take(older_mask), newer.table.take(newer_mask)):
        return _replace_older_rows(older, newer, newer_mask)[::-1]
    return _replace_older_rows(newer, older, older_mask)


def _has_larger_totals(first_table: Table, second_table: Table) -> bool:
    """Compare the tables' totals lexicographically, conversions first."""
    roles = list_shared_roles(first_table, second_table, ("conversions", "impressions", "clicks", "spend"))
    first_totals, second_totals = (
        [get_metric_values(table, role).sum() for role in roles] for table in (first_table, second_table)
    )
    return first_totals > second_totals


def _replace_older_rows(newer: KeyedExport, older: KeyedExport, is_replaced: pl.Series) -> tuple[Table, Table]:
    if not is_replaced.any():
        return newer.table, older.table
    notice = Message("readers.rows_replaced", newer=newer.table.name, older=older.table.name, count=is_replaced.sum())
    reason = translate("readers.excluded_replaced", source=newer.table.name)
    return _fill_missing_metrics(newer, older), exclude_rows(older.table, is_replaced, reason).add_notices(notice)


def _fill_missing_metrics(newer: KeyedExport, older: KeyedExport) -> Table:
    """Return the newer table with its unknown metrics taken from the older, so that no known value is lost."""
    table, key_columns = newer.table, newer.keys.columns
    for role in METRIC_ROLES:
        newer_column, older_column = table.get_role_column(role), older.table.get_role_column(role)
        if older_column is None or (newer_column and not table.cells[newer_column].has_nulls()):
            continue
        older_sums = (
            older.keys.with_columns(value=older.table.parse_counts(older_column))
            .drop_nulls("value")
            .group_by(key_columns)
            .agg(pl.sum("value"))
        )
        matched_rows = newer.keys.join(older_sums, on=key_columns, how="left", maintain_order="left")
        older_values = matched_rows.select(pl.col("value") / pl.len().over(key_columns)).to_series()
        values = table.cells[newer_column].fill_null(older_values) if newer_column else older_values.alias(older_column)
        columns_by_role = {**table.columns_by_role, role: (values.name,)}
        table = replace(table, cells=table.cells.with_columns(values), columns_by_role=columns_by_role)
    return table


def _fill_missing_ad_attributes(table: Table) -> Table:
    """Give the rows of a file without name or copy columns the values that the newest file has for their ads."""
    roles = [
        role
        for role in (*IDENTITY_ROLES, "text", "field")
        if any(role not in source.columns_by_role for source in table.sources)
    ]
    columns = table.list_role_columns(*roles)
    if not columns or not table.list_role_columns("ad_id", "ad_name"):
        return table
    sorted_indices = table.row_metadata["last_day"].arg_sort()
    ad_keys, attributes = compute_ad_keys(table)[sorted_indices], table.cells.select(columns)[sorted_indices]
    attributes = attributes.select(pl.all().fill_null(pl.all().drop_nulls().last().over(ad_keys)))
    return replace(table, cells=table.cells.with_columns(attributes[sorted_indices.arg_sort()]))


def _describe_metric_inconsistencies(table: Table) -> Iterator[Message]:
    for role in METRIC_ROLES:
        metric = describe_metric(role)
        platform_by_header = {
            source.columns_by_role[role][0]: source.platform
            for source in table.sources
            if role in source.columns_by_role
        }
        header_count = len(set(map(fold_name, platform_by_header)))
        if role in ("clicks", "conversions") and header_count > len(set(platform_by_header.values())):
            yield Message("readers.inconsistent_metric_columns", metric=metric, columns=list(platform_by_header))
        if (column := table.get_role_column(role)) and (unknown_count := table.cells[column].null_count()):
            yield Message("readers.partly_unknown_metric", metric=metric, count=unknown_count)
