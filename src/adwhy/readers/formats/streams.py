"""Read a source as a sequence of grids, and estimate the memory that reading it whole would take."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.memory import check_memory
from adwhy.data.table import SourceName
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers import limits
from adwhy.readers.config import ReaderConfig
from adwhy.readers.formats import delimited, parquet
from adwhy.readers.formats.archives import estimate_decompressed_size, iterate_decompressed_blocks
from adwhy.readers.formats.encoding import transcode_blocks
from adwhy.readers.formats.grid import Grid
from adwhy.readers.formats.nested_records import flatten_struct_columns
from adwhy.readers.formats.source_file import SourceFile
from adwhy.readers.formats.sources import READERS, Source, convert_read_errors, prepare_grid, read_grid

_HEAD_BYTE_COUNT = 2**18
_TEXT_BYTES_PER_BYTE, _TEXT_BYTES_PER_CELL = 1.5, 24
"""The measured peak memory of reading delimited text."""
_BYTES_PER_NUMBER, _BYTES_PER_STRING = 20, 52
"""The same for each cell of a Parquet file or a data frame."""


def estimate_memory(source: Source) -> float:
    """Return the approximate peak bytes of reading a file or a polars frame whole; 0 for any other source."""
    if isinstance(source, pl.DataFrame):
        return _estimate_frame_memory(source.height, source.schema)
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
        return 0  # A pipe can be read only once.
    with suppress(InputError), convert_read_errors(path := Path(source)):  # The reader reports any error in full.
        if shape := parquet.read_shape(path):
            return _estimate_frame_memory(shape[0], parquet.scan_file(path).collect_schema())
        head = _read_head(path)
        cell_density = (head.count(b"\n") + max(map(head.count, delimited.SEPARATORS.encode()))) / max(len(head), 1)
        return estimate_decompressed_size(path) * (_TEXT_BYTES_PER_BYTE + _TEXT_BYTES_PER_CELL * cell_density)
    return 0


def iterate_grids(
    source: Source,
    source_name: SourceName,
    reader_config: ReaderConfig,
    vocabulary: HeaderVocabulary,
    advance: Callable[[float], None] = lambda _: None,
) -> Iterator[Grid]:
    """Yield consecutive rows. `advance` receives the memory that each grid takes.

    Only delimited text, Parquet and polars frames are split. Any other source is one grid.
    """
    if isinstance(source, pl.DataFrame):
        grids: Iterator[Grid] | None = _iterate_slices(source.lazy(), source.shape)
    elif isinstance(source_name, Path) and source_name.is_file():
        with convert_read_errors(source_name):
            grids = _open_file_grids(source_name, reader_config, vocabulary)
    else:
        grids = None
    if grids is None:
        check_memory(source_name, estimate_memory(source), "readers.memory_exceeded")
        yield read_grid(source, source_name, reader_config, vocabulary)
        return
    with convert_read_errors(source_name):
        for grid in grids:
            yield prepare_grid(source_name, grid, vocabulary)
            advance(limits.BYTES_PER_CELL * grid.cells.height * grid.cells.width)


def _open_file_grids(path: Path, reader_config: ReaderConfig, vocabulary: HeaderVocabulary) -> Iterator[Grid] | None:
    if shape := parquet.read_shape(path):
        return _iterate_slices(parquet.scan_file(path), shape)
    head = SourceFile(path, _read_head(path), reader_config, vocabulary, is_truncated=True)
    if next(reader for reader in READERS if reader.matches_source(head)) is not delimited:
        return None
    blocks = transcode_blocks(path, iterate_decompressed_blocks(path, limits.CHUNK_BYTE_COUNT), reader_config)
    return delimited.iterate_grids(path, blocks, vocabulary)


def _read_head(path: Path) -> bytes:
    return next(iterate_decompressed_blocks(path, _HEAD_BYTE_COUNT), b"")


def _estimate_frame_memory(row_count: int, schema: pl.Schema) -> float:
    return row_count * sum(_BYTES_PER_NUMBER if dtype.is_numeric() else _BYTES_PER_STRING for dtype in schema.dtypes())


def _iterate_slices(scan: pl.LazyFrame, shape: tuple[int, int]) -> Iterator[Grid]:
    """The last slice includes the remainder, so that closing totals and notes stand beside data rows."""
    row_count, column_count = shape
    slice_length = max(limits.CHUNK_CELL_COUNT // max(column_count, 1), 1)
    for start, stop in pairwise([*range(0, max(row_count - slice_length, 0) + 1, slice_length), row_count]):
        yield Grid(flatten_struct_columns(scan.slice(start, stop - start).collect()), first_row_number=start + 1)
