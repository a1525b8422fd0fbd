"""The entry point of chunked reading, and its third pass, which parses and combines each partition."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from adwhy.core.messages import Message
from adwhy.core.progress import ProgressCallback, track_progress
from adwhy.data.chunked_table import ChunkedTable
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceMetadata, Table
from adwhy.data.vocabulary import METRIC_ROLES, HeaderVocabulary
from adwhy.readers import limits
from adwhy.readers.chunked.aggregation import PartitionAggregator
from adwhy.readers.chunked.notices import merge_excluded_rows, merge_notices
from adwhy.readers.chunked.partitioning import (
    PartitionedSource,
    iterate_clean_chunks,
    list_partition_roles,
    partition_source,
)
from adwhy.readers.chunked.screening import ScreenedSource, screen_source
from adwhy.readers.chunked.spill import SpillFile
from adwhy.readers.config import ReaderConfig
from adwhy.readers.exports.column_roles import has_metrics
from adwhy.readers.exports.parsing import check_totals, parse_rows
from adwhy.readers.exports.source_metadata import update_source_metadata
from adwhy.readers.formats.streams import iterate_grids
from adwhy.readers.mapping import apply_mapping, build_vocabulary
from adwhy.readers.merging.combine import combine_exports
from adwhy.readers.merging.concatenate import concatenate_tables, drop_duplicate_tables
from adwhy.readers.merging.day_order import parse_exports
from adwhy.readers.reader import Sources, estimate_total_memory, name_sources


def read_chunked_table(
    sources: Sources, explicit_roles: ColumnRoles, reader_config: ReaderConfig, grouping_columns: Sequence[str] = ()
) -> ChunkedTable | None:
    """Read exports in bounded memory, keeping apart the values of `grouping_columns` besides those with roles.

    Return None for sources that must be read whole: joined tables, pipes, stores, files without metrics, and
    files that identify their ads by different columns.
    """
    has_only_files = all(name.is_file() for _, name in name_sources(sources) if isinstance(name, Path))
    if reader_config.creatives or reader_config.as_of or not has_only_files:
        return None
    reader_config, saved_headers_by_role = apply_mapping(reader_config)
    vocabulary = build_vocabulary(reader_config, explicit_roles, saved_headers_by_role)
    partition_count = math.ceil(estimate_total_memory(sources) / limits.PARTITION_BYTE_COUNT)
    with track_progress(Message("readers.reading_chunks"), 3 * partition_count) as advance:
        partitioned = _partition_sources(sources, partition_count, reader_config, vocabulary, grouping_columns, advance)
        if partitioned is None:
            return None
        (partitioned_sources, notices), screened_sources = partitioned, []
        for source in partitioned_sources:
            screened_sources.append(screen_source(source, partition_count, reader_config, vocabulary))
            advance(partition_count / len(partitioned_sources))
        table = _combine_partitions(screened_sources, partition_count, vocabulary, grouping_columns, advance)
    for _, header in reader_config.column:
        if not any(source.template.find_column(header) for source in screened_sources):
            table.series.require_column(header)
    return replace(table, series=replace(table.series, naming=reader_config.naming).add_notices(*notices))


def _partition_sources(
    sources: Sources,
    partition_count: int,
    reader_config: ReaderConfig,
    vocabulary: HeaderVocabulary,
    grouping_columns: Sequence[str],
    advance: ProgressCallback,
) -> tuple[list[PartitionedSource], list[Message]] | None:
    """Return the distinct sources that have rows, and a notice for each empty one; None if they must be read whole."""
    streams, notices, partition_roles = [], [], set()
    for source, name in name_sources(sources):
        grids = iterate_grids(source, name, reader_config, vocabulary)
        if (chunk := next(iterate_clean_chunks(grids, name, reader_config, vocabulary), None)) is None:
            notices.append(Message("readers.empty_source_skipped", source=name))
            continue
        table = chunk[0]
        groups_by_metric = set(table.list_role_columns(*METRIC_ROLES)) & set(map(table.find_column, grouping_columns))
        partition_roles.add(list_partition_roles(table) if has_metrics(table) and not groups_by_metric else ())
        streams.append((source, name))
    if len(partition_roles) != 1 or not (roles := partition_roles.pop()):
        return None
    partitioned_sources, spill_file, is_only_source = [], SpillFile(), len(streams) == 1
    for source, name in streams:
        grids = iterate_grids(
            source, name, reader_config, vocabulary, lambda size: advance(size / limits.PARTITION_BYTE_COUNT)
        )
        chunks = iterate_clean_chunks(grids, name, reader_config, vocabulary)
        partitioned_sources.append(
            partition_source(
                chunks, spill_file, roles, partition_count, reader_config, vocabulary, is_only_source=is_only_source
            )
        )
    return _drop_duplicate_sources(partitioned_sources), notices


def _drop_duplicate_sources(sources: list[PartitionedSource]) -> list[PartitionedSource]:
    checksum_tables = [
        replace(source.sample, cells=pl.DataFrame({"sum": [str(source.checksum)]})) for source in sources
    ]
    return [
        replace(source, sample=replace(source.sample, notices=table.notices))
        for table in drop_duplicate_tables(checksum_tables)
        for source in sources
        if source.sample.sources is table.sources
    ]


def _combine_partitions(
    sources: list[ScreenedSource],
    partition_count: int,
    vocabulary: HeaderVocabulary,
    grouping_columns: Sequence[str],
    advance: ProgressCallback,
) -> ChunkedTable:
    samples = parse_exports([source.template for source in sources])
    samples = [replace(sample, row_metadata=sample.row_metadata.drop("cell_count")) for sample in samples]
    template = concatenate_tables(samples, vocabulary)
    aggregator = PartitionAggregator(template, vocabulary, grouping_columns)
    metadata_lists, notices, row_counts = (
        [],
        list(chain(*(source.template.notices for source in sources))),
        Counter[int](),
    )
    for partition_index in range(partition_count):
        exports = [
            _parse_partition(source.read_partition(partition_index), sample)
            for source, sample in zip(sources, samples, strict=True)
        ]
        row_counts.update({index: len(export.cells) for index, export in enumerate(exports)})
        table = combine_exports(exports, vocabulary) if any(len(export.cells) for export in exports) else None
        if table:
            aggregator.add_partition(table)
        metadata_lists.append(table.sources if table else [export.sources[0] for export in exports])
        notices += table.notices if table else ()
        advance(1)
    metadata = list(map(_merge_source_metadata, sources, samples, zip(*metadata_lists, strict=True)))
    chunked_table = aggregator.build_table(replace(template, sources=tuple(metadata), notices=merge_notices(notices)))
    series = chunked_table.series
    for index, source_metadata in enumerate(metadata):
        rows = replace(
            series.take(series.source_indices == index), name=source_metadata.name, sources=(source_metadata,)
        )
        series = series.add_notices(*check_totals(rows, row_counts[index]))
    return replace(chunked_table, series=series)


def _parse_partition(table: Table, parsed_sample: Table) -> Table:
    """Parse a source's rows in one partition with the day order and units of its sample."""
    metadata = parsed_sample.sources[0]
    table = update_source_metadata(table, day_orders=metadata.day_orders, metric_divisors=metadata.metric_divisors)
    if len(table.cells):
        return parse_rows(table)
    empty_rows = parsed_sample.take(pl.Series(dtype=pl.UInt32))
    return replace(empty_rows, sources=table.sources, notices=())


def _merge_source_metadata(
    source: ScreenedSource, parsed_sample: Table, parts: Sequence[SourceMetadata]
) -> SourceMetadata:
    computed_totals: dict[str, float] = {}
    for role, total in chain(*(part.computed_totals.items() for part in parts)):
        computed_totals[role] = computed_totals.get(role, 0) + total
    excluded_rows = chain(source.template.sources[0].excluded_rows, *(part.excluded_rows for part in parts))
    return replace(
        parsed_sample.sources[0],
        platform=next(filter(None, (part.platform for part in parts)), None),
        excluded_rows=merge_excluded_rows(excluded_rows),
        computed_totals=computed_totals,
    )
