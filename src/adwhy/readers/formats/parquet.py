"""The reader for Parquet files."""

from pathlib import Path

import polars as pl

from adwhy.readers import limits
from adwhy.readers.formats.grid import Grid
from adwhy.readers.formats.nested_records import flatten_struct_columns
from adwhy.readers.formats.source_file import SourceFile

PARQUET_SIGNATURE = b"PAR1"


def matches_source(source: SourceFile) -> bool:
    return source.content.startswith(PARQUET_SIGNATURE)


def read_grid(source: SourceFile) -> Grid:
    scan = pl.scan_parquet(source.content)
    limits.check_shape_limits(source.path, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
    return Grid(flatten_struct_columns(scan.collect()), first_row_number=1)


def scan_file(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.absolute(), glob=False)


def read_shape(path: Path) -> tuple[int, int] | None:
    """Return (row_count, column_count), or None if `path` is not a Parquet file. A pipe is left unread."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if file.read(len(PARQUET_SIGNATURE)) != PARQUET_SIGNATURE:
            return None
    column_count = len(scan_file(path).collect_schema())
    limits.check_size_limit(path, column_count, limits.MAX_COLUMN_COUNT, "columns")
    return scan_file(path).select(pl.len()).collect().item(), column_count
