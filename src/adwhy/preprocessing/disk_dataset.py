"""Encoded fields and their targets, kept on disk and read back in shuffled batches."""

from collections.abc import Iterator, Mapping
from math import ceil
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

StructuredArray = NDArray[np.void]

_SHUFFLE_BUFFER_BLOCK_COUNT = 256


def to_structured_array(columns: Mapping[str, NDArray[Any]]) -> StructuredArray:
    """Combine arrays of shape (row_count, column_count) into one record for each row."""
    row_count = len(next(iter(columns.values())))
    records = np.empty(row_count, [(name, column.dtype, column.shape[1:]) for name, column in columns.items()])
    for name, column in columns.items():
        records[name] = column
    return records


class DiskDataset:
    """One iteration is one epoch. A batch mixes blocks from the whole file, so the log's order does not bias it."""

    def __init__(self, file: IO[bytes], batch_size: int, rng: np.random.Generator) -> None:
        self._file, self._batch_size, self._rng = file, batch_size, rng
        self.row_count = 0

    def append(self, records: StructuredArray) -> None:
        self._dtype = records.dtype
        self._file.write(records.take(self._rng.permutation(len(records))).tobytes())
        self.row_count += len(records)

    def __len__(self) -> int:
        """Return the number of batches, which is also the number of blocks on disk."""
        return ceil(self.row_count / self._batch_size)

    def _read_block(self, block_index: int) -> StructuredArray:
        block_size = self._batch_size * self._dtype.itemsize
        self._file.seek(block_index * block_size)
        return np.frombuffer(self._file.read(block_size), self._dtype)

    def __iter__(self) -> Iterator[StructuredArray]:
        buffer_count = ceil(len(self) / _SHUFFLE_BUFFER_BLOCK_COUNT)
        for block_indices in np.array_split(self._rng.permutation(len(self)), buffer_count):
            records = np.concatenate(list(map(self._read_block, block_indices.tolist())))
            yield from map(records.take, np.array_split(self._rng.permutation(len(records)), len(block_indices)))
