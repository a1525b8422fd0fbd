"""The entry point through which every command and function reads its tables.

The pipeline: source -> grid (`formats`) -> rows, metrics and dates (`exports`) -> one joined table (`merging`).
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from adwhy.core.errors import InputError
from adwhy.core.memory import check_memory
from adwhy.core.messages import Message, log_warning
from adwhy.core.option_types import parse_sequence
from adwhy.data.ad_identity import normalize_id_columns
from adwhy.data.result_types import annotate_secondary_results
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName, Table
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers.config import ReaderConfig
from adwhy.readers.exports.column_roles import has_metrics
from adwhy.readers.exports.repeated_rows import drop_duplicate_rows
from adwhy.readers.exports.row_cleaning import clean_rows
from adwhy.readers.formats.grid import NoRowsError
from adwhy.readers.formats.sources import Source, read_grid
from adwhy.readers.formats.streams import estimate_memory
from adwhy.readers.mapping import apply_mapping, build_vocabulary
from adwhy.readers.merging.combine import combine_exports
from adwhy.readers.merging.concatenate import combine_source_names, concatenate_tables, drop_duplicate_tables
from adwhy.readers.merging.day_order import parse_exports, parse_joined_export
from adwhy.readers.merging.join import join_tables
from adwhy.readers.pairs import stack_pair_table
from adwhy.readers.stores.reading import add_stored_headers, read_store
from adwhy.store import is_store

Sources: TypeAlias = "Source | Sequence[Source]"


def read_table(
    sources: Sources, explicit_roles: ColumnRoles | None = None, *, keep_all_rows: bool = False, **options: Any
) -> Table:
    """Read files or data frames as one table, and log its notices.

    `explicit_roles` come from the user or from a model, and `options` are those of `ReaderConfig`. Exports are
    combined so that nothing counts twice. With `keep_all_rows`, as for drafts, every row stays in order and as typed;
    only an export's titles and totals are removed.
    """
    reader_config = ReaderConfig.from_options(**options)
    return log_notices(
        read_table_without_logging(sources, explicit_roles or ColumnRoles(), reader_config, keep_all_rows=keep_all_rows)
    )


def log_notices(table: Table) -> Table:
    for notice in table.notices:
        log_warning(notice)
    return table


def read_table_without_logging(
    sources: Sources, explicit_roles: ColumnRoles, reader_config: ReaderConfig, *, keep_all_rows: bool = False
) -> Table:
    reader_config, saved_headers_by_role = apply_mapping(reader_config)
    vocabulary = build_vocabulary(reader_config, explicit_roles, saved_headers_by_role)
    vocabulary = add_stored_headers(vocabulary, parse_sequence(sources), reader_config.as_of)
    source_name = combine_source_names(name for _, name in name_sources(sources))
    check_memory(source_name, estimate_total_memory(sources), "readers.memory_exceeded")
    tables, empty_source_names = read_sources(sources, reader_config, vocabulary, keep_all_rows=keep_all_rows)
    tables = tables if keep_all_rows else drop_duplicate_tables(tables)
    if keep_all_rows or explicit_roles.target_columns:
        table = concatenate_tables(tables, vocabulary)
    else:
        table = _combine_counts_and_pairs(tables, explicit_roles, vocabulary)
    joined_tables = [
        read_sources([source], reader_config.replace(sheet=None), vocabulary, keep_all_rows=False)[0][0]
        for source in reader_config.creatives
    ]
    input_tables = [table, *tables, *joined_tables]
    if joined_tables:
        table = _parse_and_join_tables(table, joined_tables)
    for _, header in reader_config.column:
        if not any(input_table.find_column(header) for input_table in input_tables):
            table.require_column(header)
    table = replace(table, naming=reader_config.naming)
    return table.add_notices(*(Message("readers.empty_source_skipped", source=name) for name in empty_source_names))


def read_sources(
    sources: Sources, reader_config: ReaderConfig, vocabulary: HeaderVocabulary, *, keep_all_rows: bool
) -> tuple[list[Table], list[SourceName]]:
    """Return a table for each source that has rows, and the names of the other sources."""
    named_sources = name_sources(sources)
    tables, empty_source_names = [], []
    for source, name in named_sources:
        if isinstance(name, Path) and is_store(name):
            tables += read_store(name, vocabulary, reader_config)
            continue
        try:
            grid = read_grid(source, name, reader_config, vocabulary)
            tables.append(clean_rows(grid, name, reader_config, vocabulary, keep_all_rows=keep_all_rows))
        except NoRowsError:
            empty_source_names.append(name)
    if not tables:
        raise NoRowsError(combine_source_names(empty_source_names) if named_sources else Message("readers.table_list"))
    return tables, empty_source_names


def name_sources(sources: Sources) -> list[tuple[Source, SourceName]]:
    source_list = list(sources) if isinstance(sources, list | tuple) else [sources]
    return [
        (source, _build_source_name(source, number, len(source_list))) for number, source in enumerate(source_list, 1)
    ]


def estimate_total_memory(sources: Sources) -> float:
    """Return the approximate peak bytes of reading `sources` whole."""
    return sum(estimate_memory(source) for source, _ in name_sources(sources))


def _build_source_name(source: object, number: int, source_count: int) -> SourceName:
    if isinstance(source, str | os.PathLike):
        return Path(source)
    return Message("readers.unnamed_table") if source_count == 1 else Message("readers.numbered_table", number=number)


def _combine_counts_and_pairs(tables: list[Table], explicit_roles: ColumnRoles, vocabulary: HeaderVocabulary) -> Table:
    tables = [stack_pair_table(table, explicit_roles, vocabulary) for table in tables]
    pair_tables = [table for table in tables if table.has_pair_rows]
    other_tables = [table for table in tables if not table.has_pair_rows]
    if not pair_tables:
        return _combine_tables(tables, vocabulary)
    pairs = concatenate_tables(pair_tables, vocabulary)
    if not other_tables:
        return pairs
    return replace(_combine_tables(other_tables, vocabulary), pairs=pairs).add_notices(*pairs.notices)


def _combine_tables(tables: list[Table], vocabulary: HeaderVocabulary) -> Table:
    """Combine the tables as exports if they have metrics, and otherwise concatenate them."""
    is_export = list(map(has_metrics, tables))
    if not any(is_export):
        return concatenate_tables(tables, vocabulary)
    if not all(is_export):
        export, other_table = tables[is_export.index(True)], tables[is_export.index(False)]
        raise InputError(Message("readers.source_without_metrics", source=other_table.name, export=export.name))
    exports = parse_exports(list(map(drop_duplicate_rows, tables)))
    return annotate_secondary_results(combine_exports(exports, vocabulary), vocabulary)


def _parse_and_join_tables(table: Table, joined_tables: list[Table]) -> Table:
    return join_tables(
        table if table.is_export else normalize_id_columns(table),
        [
            parse_joined_export(joined_table, table)
            if has_metrics(joined_table)
            else normalize_id_columns(joined_table)
            for joined_table in joined_tables
        ],
    )
