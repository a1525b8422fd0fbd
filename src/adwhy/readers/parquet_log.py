"""Parquet files that are too large for memory, read in chunks."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName, Table
from adwhy.readers.chunked.spill import detach_frame
from adwhy.readers.config import ReaderConfig
from adwhy.readers.formats.nested_records import flatten_struct_columns
from adwhy.readers.formats.parquet import read_shape, scan_file
from adwhy.readers.formats.sources import convert_read_errors
from adwhy.readers.reader import Sources, read_table_without_logging

MAX_IN_MEMORY_CELL_COUNT = 30_000_000
CHUNK_CELL_COUNT = 4_000_000


@dataclass(frozen=True)
class ParquetLog:
    shape_by_path: dict[Path, tuple[int, ...]]
    """Each file's (row_count, column_count)."""
    explicit_roles: ColumnRoles
    reader_config: ReaderConfig

    @classmethod
    def from_sources(
        cls, sources: Sources, explicit_roles: ColumnRoles, reader_config: ReaderConfig
    ) -> "ParquetLog | None":
        """Return None unless the sources are labeled Parquet files that together are too large for memory."""
        source_list = sources if isinstance(sources, list | tuple) else [sources]
        paths = [Path(source) for source in source_list if isinstance(source, str | os.PathLike)]
        if not explicit_roles.label or reader_config.creatives or len(paths) < len(source_list):
            return None
        shape_by_path = {path: _read_parquet_shape(path) for path in paths}
        shapes = shape_by_path.values()
        is_large = all(shapes) and sum(map(math.prod, shapes)) > MAX_IN_MEMORY_CELL_COUNT
        return cls(shape_by_path, explicit_roles, reader_config) if is_large else None

    @property
    def row_count(self) -> int:
        return sum(row_count for row_count, _ in self.shape_by_path.values())

    @property
    def fingerprint(self) -> object:
        """A value that changes when any file is rewritten."""
        file_states = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in self.shape_by_path]
        return file_states, self.reader_config

    def iterate_chunks(self) -> Iterator[Table]:
        return (self._build_table(cells, row_metadata) for cells, row_metadata in self._iterate_frames())

    def sample_rows(self, sample_size: int, rng: np.random.Generator) -> Table:
        """Draw a Bernoulli sample of about `sample_size` rows, in file order."""
        sampled_cells, sampled_metadata = [], []
        for cells, row_metadata in self._iterate_frames():
            is_sampled = rng.random(len(cells)) < sample_size / self.row_count
            sampled_cells.append(detach_frame(cells.filter(is_sampled)))
            sampled_metadata.append(row_metadata.filter(is_sampled))
        return self._build_table(pl.concat(sampled_cells, how="diagonal_relaxed"), pl.concat(sampled_metadata))

    def _iterate_frames(self) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Yield each chunk's cells and row metadata."""
        for source_index, (path, (row_count, column_count)) in enumerate(self.shape_by_path.items()):
            chunk_row_count = CHUNK_CELL_COUNT // column_count
            for start in range(0, row_count, chunk_row_count):
                with convert_read_errors(path):
                    cells = flatten_struct_columns(scan_file(path).slice(start, chunk_row_count).collect())
                yield cells, pl.select(row=start + 1 + pl.int_range(len(cells), dtype=pl.Int64), sheet=source_index)

    def _build_table(self, cells: pl.DataFrame, row_metadata: pl.DataFrame) -> Table:
        """Build a table whose messages name the log's files and row numbers."""
        paths = list(self.shape_by_path)
        first_path, *other_paths = (paths[index] for index in row_metadata["sheet"].unique(maintain_order=True))
        name: SourceName = first_path
        if other_paths:
            name = Message("readers.source_range", first=first_path, last=other_paths[-1])
        try:
            table = read_table_without_logging(cells, self.explicit_roles, self.reader_config, keep_all_rows=True)
        except InputError as error:
            raise InputError(Message("readers.error_in_source", source=name, cause=error.message)) from error
        sources = tuple(replace(table.sources[0], name=path) for path in paths)
        return replace(table, name=name, row_metadata=row_metadata[table.row_metadata["row"] - 1], sources=sources)


def _read_parquet_shape(path: Path) -> tuple[int, ...]:
    with convert_read_errors(path):
        return read_shape(path) or ()
