"""Read a file of any supported format, or a data frame, as a grid."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import fastexcel
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import SourceName
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers import limits
from adwhy.readers.config import ReaderConfig
from adwhy.readers.formats import delimited, documents, json_records, parquet, workbook
from adwhy.readers.formats.archives import decompress_content
from adwhy.readers.formats.grid import Grid, find_columns
from adwhy.readers.formats.meta_actions import expand_action_lists
from adwhy.readers.formats.pivot import fill_pivot_labels
from adwhy.readers.formats.source_file import Reader, SourceFile
from adwhy.readers.formats.spreadsheet_cells import clear_error_cells

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pl.DataFrame | pd.DataFrame"

READERS: tuple[Reader, ...] = (
    parquet,
    workbook,
    documents,
    json_records,
    delimited,
)
"""The first match reads the file. Binary formats come before text formats, and `delimited` matches any text."""

_READ_ERROR_TYPES = (
    OSError,
    EOFError,
    zlib.error,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
    fastexcel.FastExcelError,
)


@contextmanager
def convert_read_errors(path: SourceName) -> Iterator[None]:
    """Raise a failure to read or parse `path` as an `InputError`."""
    try:
        yield
    except _READ_ERROR_TYPES as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(Message("readers.unreadable_file", source=path, cause=cause)) from error


def read_grid(
    source: Source, source_name: SourceName, reader_config: ReaderConfig, vocabulary: HeaderVocabulary
) -> Grid:
    if isinstance(source, pl.DataFrame):
        grid = Grid(source, first_row_number=1)
    elif isinstance(source, str | os.PathLike):
        grid = _read_file_grid(Path(source), reader_config, vocabulary)
    elif hasattr(source, "reset_index"):
        grid = Grid(_convert_pandas_frame(source), first_row_number=1)
    else:
        raise InputError(Message("readers.unsupported_source_type", type_name=type(source).__name__))
    return prepare_grid(source_name, grid, vocabulary)


def prepare_grid(source_name: SourceName, grid: Grid, vocabulary: HeaderVocabulary) -> Grid:
    """Check the limits, and resolve action lists, pivot labels and spreadsheet errors."""
    limits.check_shape_limits(source_name, *grid.cells.shape)
    _check_cell_lengths(source_name, grid)
    grid = expand_action_lists(source_name, grid)
    return clear_error_cells(source_name, fill_pivot_labels(grid, vocabulary), vocabulary)


def _read_file_grid(path: Path, reader_config: ReaderConfig, vocabulary: HeaderVocabulary) -> Grid:
    with convert_read_errors(path):
        limits.check_size_limit(path, path.stat().st_size, limits.MAX_BYTE_COUNT, "bytes")
        source = SourceFile(path, decompress_content(path, path.read_bytes()), reader_config, vocabulary)
        return next(reader for reader in READERS if reader.matches_source(source)).read_grid(source)


def _convert_pandas_frame(frame: "pd.DataFrame") -> pl.DataFrame:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = {
        str(name): cells.to_numpy()
        if str(cells.dtype).startswith(("int", "float")) and "[" not in str(cells.dtype)
        else cells.astype(object).where(cells.notna(), None).tolist()
        for name, cells in frame.items()
    }
    return pl.DataFrame(columns, strict=False, nan_to_null=True)


def _check_cell_lengths(source_name: SourceName, grid: Grid) -> None:
    max_length = limits.MAX_CELL_LENGTH
    # Counting bytes is cheaper than counting characters, and gives an upper bound.
    for header in find_columns(grid.cells, pl.col(pl.String).str.len_bytes() > max_length):
        for row_index in (grid.cells[header].str.len_chars() > max_length).arg_true():
            location = grid.locate_row(source_name, row_index)
            raise InputError(Message("readers.cell_too_long", location=location, column=header, max_length=max_length))
