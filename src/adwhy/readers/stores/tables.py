"""Conversion between a store's snapshots and the tables that `clean_rows` returns."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

import polars as pl

from adwhy.core.files import resolve_path
from adwhy.data.summaries import ExcludedRows
from adwhy.data.table import SourceMetadata, SourceName, Table
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers.exports.column_roles import recognize_columns
from adwhy.readers.exports.source_metadata import update_source_metadata
from adwhy.store.snapshots import Dialect, Snapshot, StoredRows


def describe_dialect(source: SourceMetadata, vocabulary: HeaderVocabulary, store_path: Path) -> Dialect:
    base_directory = str(resolve_path(source.base_directory))
    with suppress(ValueError):  # Windows has no relative path between drives.
        base_directory = Path(os.path.relpath(base_directory, resolve_path(store_path))).as_posix()
    return Dialect(
        headers_by_role=dict(vocabulary.custom_headers),
        base_directory=base_directory,
        title_lines=source.title_lines,
        decimal_mark=source.decimal_mark,
        is_decimal_mark_explicit=source.is_decimal_mark_explicit,
        day_orders=source.day_orders,
        excluded_rows=tuple(map(astuple, source.excluded_rows)),
        platform_totals=dict(source.platform_totals),
    )


def extend_vocabulary(vocabulary: HeaderVocabulary, headers_by_role: Mapping[str, tuple[str, ...]]) -> HeaderVocabulary:
    """Add custom headers at a lower precedence. A role that `vocabulary` disables stays disabled."""
    custom_headers = dict(vocabulary.custom_headers)
    for role, headers in headers_by_role.items():
        if custom_headers.get(role) != ():
            custom_headers[role] = tuple(dict.fromkeys((*custom_headers.get(role, ()), *headers)))
    return HeaderVocabulary(custom_headers)


def build_stored_table(
    name: SourceName, store_path: Path, snapshots: Sequence[Snapshot], rows: StoredRows, vocabulary: HeaderVocabulary
) -> Table:
    """Return the rows of one series' `snapshots` as one file, in the dialect of the last."""
    dialect = snapshots[-1].dialect
    source = SourceMetadata(
        name,
        Path(os.path.normpath(resolve_path(store_path) / dialect.base_directory)),
        dialect.title_lines,
        dialect.decimal_mark,
        dialect.is_decimal_mark_explicit,
        dialect.day_orders,
        snapshots[-1].platform,
        store_path=store_path,
    )
    row_metadata = rows.origins.select("row", sheet=pl.lit(0, pl.UInt16))
    table = Table(name, rows.cells, row_metadata, (source,))
    table = replace(table, columns_by_role=recognize_columns(table, vocabulary))
    return update_source_metadata(table, columns_by_role=table.columns_by_role)


def restore_totals(table: Table, snapshot: Snapshot) -> Table:
    """Restore the total row and the excluded rows of an export that `table` holds completely."""
    excluded_rows = tuple(ExcludedRows(*fields) for fields in snapshot.dialect.excluded_rows)
    return update_source_metadata(table, excluded_rows=excluded_rows, platform_totals=snapshot.dialect.platform_totals)
