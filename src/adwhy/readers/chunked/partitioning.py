"""The first pass: spill each source's rows to partitions by ad, and keep a sample that represents its columns."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from adwhy.core.memory import check_memory
from adwhy.core.messages import Message
from adwhy.data.ad_identity import extract_names, normalize_id_columns, normalize_names
from adwhy.data.summaries import ExcludedRows
from adwhy.data.table import SourceName, Table
from adwhy.data.vocabulary import TIME_ROLES, HeaderVocabulary
from adwhy.readers import limits
from adwhy.readers.chunked.notices import merge_excluded_rows, merge_notices
from adwhy.readers.chunked.spill import SpillFile, detach_frame
from adwhy.readers.config import ReaderConfig
from adwhy.readers.exports.row_cleaning import SAMPLE_ROW_COUNT, drop_text_rows, recognize_layout
from adwhy.readers.exports.source_metadata import update_source_metadata
from adwhy.readers.formats.grid import Grid, NoRowsError

_MAX_SAMPLED_VALUE_COUNT, _MAX_SAMPLED_DATE_COUNT = 20, 2000
_METADATA_COLUMN = "\0row_metadata"
"""A name that no header has."""
_NAME_ROLE_PREFERENCES = (("campaign_id", "campaign"), ("group_id", "group"), ("ad_name",))


@dataclass(frozen=True)
class PartitionedSource:
    sample: Table
    """Its first and last rows, and rows that show each column's first distinct values. The notices, column roles and
    source metadata are those of the whole source."""
    notes: list[str]
    checksum: int
    spill_file: SpillFile
    spill_key: object
    """It keeps this source's frames apart, since all sources share one file: macOS lets a process open only 256."""

    def read_partition(self, partition_index: int, template: Table) -> Table:
        """Return the partition's rows in file order, with the columns, roles and sources of `template`."""
        key = self.spill_key, partition_index
        check_memory(template.name, limits.BYTES_PER_CELL * self.spill_file.count_cells(key))
        frame = self.spill_file.read_frame(key)
        if frame.is_empty():
            return replace(template, cells=self.sample.cells.clear(), row_metadata=self.sample.row_metadata.clear())
        cells, row_metadata = _split_frame(frame)
        if cells.schema != self.sample.cells.schema:
            cells = pl.concat([self.sample.cells.clear(), cells], how="diagonal_relaxed")[self.sample.cells.columns]
        return replace(template, cells=cells, row_metadata=row_metadata)


def list_partition_roles(table: Table) -> tuple[str, ...]:
    """Return the roles by which the rows of one ad, or of one ad set or campaign, are recognized in any file."""
    if table.get_role_column("ad_id"):
        return ("ad_id",)
    return tuple(filter(None, (next(filter(table.get_role_column, roles), None) for roles in _NAME_ROLE_PREFERENCES)))


def iterate_clean_chunks(
    grids: Iterable[Grid], source_name: SourceName, reader_config: ReaderConfig, vocabulary: HeaderVocabulary
) -> Iterator[tuple[Table, list[str], str | None]]:
    """Yield each grid's data rows and totals, its notes, and its separator."""
    for grid in grids:
        with suppress(NoRowsError):
            yield *drop_text_rows(grid, source_name, reader_config, vocabulary, keep_all_rows=False), grid.separator


def partition_source(
    chunks: Iterable[tuple[Table, list[str], str | None]],
    spill_file: SpillFile,
    partition_roles: tuple[str, ...],
    partition_count: int,
    reader_config: ReaderConfig,
    vocabulary: HeaderVocabulary,
    *,
    is_only_source: bool,
) -> PartitionedSource:
    """Spill `chunks`, of which there is at least one."""
    spill_key, checksum = object(), 0
    sample_frames, excluded_rows = list[pl.DataFrame](), list[ExcludedRows]()
    notes, notices = [], list[Message]()
    sampled_values: dict[str, set[object]] = {}
    for table, chunk_notes, separator in chunks:  # noqa: B007
        frame = table.cells.with_columns(table.row_metadata.to_struct(_METADATA_COLUMN))
        keys = _hash_ad_identities(table, partition_roles, normalizes_names=not is_only_source)
        for (partition_index,), rows in frame.group_by(keys % partition_count):
            spill_file.append_frame((spill_key, partition_index), rows)
        if not is_only_source:
            checksum += int((table.cells.hash_rows() // 2**32).sum())
        if not sample_frames:
            sample_frames.append(detach_frame(frame.head(SAMPLE_ROW_COUNT)))
        sample_frames.append(detach_frame(frame[_find_new_value_rows(table, sampled_values)]))
        notes += chunk_notes
        notices += table.notices
        excluded_rows += table.sources[0].excluded_rows
    sample_frame = pl.concat([*sample_frames, detach_frame(frame.tail(SAMPLE_ROW_COUNT))], how="diagonal_relaxed")
    cells, row_metadata = _split_frame(sample_frame.unique(_METADATA_COLUMN).sort(_METADATA_COLUMN))
    sample = Table(table.name, cells, row_metadata, table.sources, notices=merge_notices(notices))
    sample = update_source_metadata(sample, excluded_rows=merge_excluded_rows(excluded_rows))
    return PartitionedSource(
        recognize_layout(sample, separator, reader_config, vocabulary), notes, checksum, spill_file, spill_key
    )


def _split_frame(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the cells and the row metadata."""
    return frame.drop(_METADATA_COLUMN), frame[_METADATA_COLUMN].struct.unnest()


def _hash_ad_identities(table: Table, roles: tuple[str, ...], *, normalizes_names: bool) -> pl.Series:
    """Hash the cells of `roles`. Files may spell a name or an ID differently, but one file's duplicates do not."""
    table = normalize_id_columns(table) if normalizes_names else table
    get_names = normalize_names if normalizes_names else extract_names
    names = pl.DataFrame({role: get_names(table, table.get_role_column(role)) for role in roles})
    if roles == ("ad_id",) and names["ad_id"].has_nulls():
        names = names.with_columns(pl.col("ad_id").fill_null(get_names(table, table.get_role_column("ad_name"))))
    return names.hash_rows().alias(_METADATA_COLUMN + " key")


def _find_new_value_rows(table: Table, sampled_values: dict[str, set[object]]) -> list[int]:
    """Return the first rows of the values that are not yet in `sampled_values`, and add those values to it."""
    row_indices, time_columns = [], table.list_role_columns(*TIME_ROLES)
    for column in table.cells:
        values = sampled_values.setdefault(column.name, set())
        max_count = _MAX_SAMPLED_DATE_COUNT if column.name in time_columns else _MAX_SAMPLED_VALUE_COUNT
        if len(values) < max_count and not column.dtype.is_nested():
            first_indices = column.arg_unique().head(max_count)
            for row_index, value in zip(first_indices, column[first_indices], strict=True):
                if value not in values and len(values) < max_count:
                    values.add(value)
                    row_indices.append(row_index)
    return row_indices
