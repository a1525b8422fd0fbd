"""Data frames in a temporary file."""

import os
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Hashable

import polars as pl

from adwhy.core.cache import get_cache_directory, report_cache_errors


class SpillFile:
    """Lists of frames by key. The operating system deletes the file, even if the process is killed."""

    def __init__(self) -> None:
        self._directory = get_cache_directory()  # The system's temporary directory may be in memory.
        with report_cache_errors(self._directory):
            self._file = tempfile.TemporaryFile(dir=self._directory, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._extents: defaultdict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        self._cell_counts: defaultdict[Hashable, int] = defaultdict(int)

    def append_frame(self, key: Hashable, frame: pl.DataFrame) -> None:
        content = frame.write_ipc_stream(None, compression="lz4").getbuffer()
        with report_cache_errors(self._directory):
            self._extents[key].append((self._file.seek(0, os.SEEK_END), len(content)))
            while content:
                content = content[self._file.write(content) :]
        self._cell_counts[key] += frame.height * frame.width

    def count_cells(self, key: Hashable) -> int:
        return self._cell_counts[key]

    def read_frame(self, key: Hashable) -> pl.DataFrame:
        """Return the frames of `key` concatenated, with null where one lacks a column; empty if there are none."""
        frames = []
        for offset, size in self._extents[key]:
            self._file.seek(offset)
            frames.append(pl.read_ipc_stream(self._file.read(size)))
        return pl.concat(frames, how="diagonal_relaxed", rechunk=True) if frames else pl.DataFrame()


def detach_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Copy a frame's strings, which would otherwise keep the buffers of the frame that they came from in memory."""
    return pl.read_ipc(frame.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue())
