"""Vertical concatenation of tables, with their columns aligned by role and by name."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import SourceName, Table
from adwhy.data.vocabulary import MULTI_COLUMN_ROLES, ROLES, HeaderVocabulary, fold_name
from adwhy.readers.exports.column_roles import select_custom_headers


def concatenate_tables(tables: list[Table], vocabulary: HeaderVocabulary) -> Table:
    """Keep every row, in order. Columns with one role, or one name however spelled, become one column."""
    if len(tables) == 1:
        return tables[0]
    columns_by_role: dict[str, tuple[str, ...]] = {}
    header_by_folded_name: dict[str, str] = {}
    for role in ROLES:
        headers = [header for table in tables for header in table.list_role_columns(role)]
        if headers and role not in MULTI_COLUMN_ROLES:
            header = (select_custom_headers(headers, role, vocabulary) or headers)[0]
            columns_by_role[role] = (header_by_folded_name.setdefault(fold_name(header), header),)
    frames = []
    for table in tables:
        new_headers = _align_headers(table, columns_by_role, header_by_folded_name)
        frames.append(table.cells.rename(new_headers))
        for role in MULTI_COLUMN_ROLES:
            if headers := [
                *columns_by_role.get(role, ()),
                *map(new_headers.__getitem__, table.list_role_columns(role)),
            ]:
                columns_by_role[role] = tuple(dict.fromkeys(headers))
    name = combine_source_names(table.name for table in tables)
    try:
        cells = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(Message("readers.incompatible_column_types", sources=name)) from error
    row_metadata = pl.concat(
        table.row_metadata.with_columns(sheet=pl.lit(index, pl.UInt16)) for index, table in enumerate(tables)
    )
    sources = tuple(table.sources[0] for table in tables)
    notices = tuple(dict.fromkeys(notice for table in tables for notice in table.notices))
    return Table(name, cells, row_metadata, sources, columns_by_role, notices=notices)


def _align_headers(
    table: Table, columns_by_role: dict[str, tuple[str, ...]], header_by_folded_name: dict[str, str]
) -> dict[str, str]:
    """Map each header of `table` to its name after concatenation. New names are added to `header_by_folded_name`."""
    new_headers = {
        table.columns_by_role[role][0]: headers[0]
        for role, headers in columns_by_role.items()
        if role in table.columns_by_role
    }
    role_headers = {headers[0] for headers in columns_by_role.values()}
    for header in table.cells.columns:
        if header in new_headers:
            continue
        shared_header = header_by_folded_name.setdefault(fold_name(header), header)
        if shared_header in role_headers:
            new_headers[header] = f"{header} (unused)"
        else:
            new_headers[header] = header if shared_header in new_headers.values() else shared_header
    return new_headers


def combine_source_names(names: Iterable[SourceName]) -> SourceName:
    distinct_names = list(dict.fromkeys(names))
    return distinct_names[0] if len(distinct_names) == 1 else Message("readers.source_list", sources=distinct_names)


def drop_duplicate_tables(tables: list[Table]) -> list[Table]:
    """Keep the first of the tables that have equal titles and cells, with a notice."""
    unique_tables: list[Table] = []
    for table in tables:
        for index, original in enumerate(unique_tables):
            if original.sources[0].title_lines == table.sources[0].title_lines and original.cells.equals(table.cells):
                notice = Message("readers.duplicate_source", source=table.name, original=original.name)
                unique_tables[index] = original.add_notices(notice)
                break
        else:
            unique_tables.append(table)
    return unique_tables


def get_modification_time(table: Table) -> float:
    """Return the modification time of the table's file, in seconds since the epoch; 0 for a data frame."""
    return table.name.stat().st_mtime if isinstance(table.name, Path) and table.name.is_file() else 0.0
