"""Input size limits. Each is checked before the work that it guards against."""

from typing import Literal

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import SourceName

SizeUnit = Literal["bytes", "decompressed_bytes", "rows", "columns", "cells", "sheet_cells"]

MAX_BYTE_COUNT = 4 * 2**30
MAX_ROW_COUNT = 20_000_000
MAX_COLUMN_COUNT = 5_000
MAX_CELL_COUNT = 500_000_000
MAX_CELL_LENGTH = 1_000_000
"""In characters."""
BYTES_PER_CELL = 36
"""The measured peak memory of reading a table, for each of its cells."""
MAX_WHOLE_BYTE_COUNT = 800_000_000
"""Above this memory, a command that can read in chunks does so."""
PARTITION_BYTE_COUNT = 350_000_000
"""The memory that each partition of a chunked table takes to read."""
CHUNK_BYTE_COUNT, CHUNK_CELL_COUNT = 2**25, 3_000_000
"""The size of a chunk of text, and of a chunk of a Parquet file or a data frame."""
_MIN_DECOMPRESSED_SIZE_LIMIT = 128 * 2**20
_MAX_COMPRESSION_RATIO = 100
"""Exports compress about tenfold, so this rejects a decompression bomb long before it fills the memory."""


def compute_max_decompressed_size(compressed_size: int) -> int:
    return max(_MIN_DECOMPRESSED_SIZE_LIMIT, _MAX_COMPRESSION_RATIO * compressed_size)


def check_size_limit(source_name: SourceName, size: int, max_size: int, unit: SizeUnit) -> None:
    if size > max_size:
        unit_name = Message(f"readers.unit_{unit}")
        raise InputError(
            Message("readers.limit_exceeded", source=source_name, size=size, max_size=max_size, unit=unit_name)
        )


def check_shape_limits(source_name: SourceName, row_count: int, column_count: int) -> None:
    check_size_limit(source_name, row_count, MAX_ROW_COUNT, "rows")
    check_size_limit(source_name, column_count, MAX_COLUMN_COUNT, "columns")
    check_size_limit(source_name, row_count * column_count, MAX_CELL_COUNT, "cells")
