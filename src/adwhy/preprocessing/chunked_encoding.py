"""Encode texts in chunks, and keep the arrays on disk when there are several chunks."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import pairwise

import numpy as np

from adwhy.core import cache, distributed, progress
from adwhy.core.distributed import NamedArrays
from adwhy.core.messages import Message

_CHUNK_CHARACTER_COUNT = 1_500_000
"""About 300,000 words, whose backbone states take 0.5 GB."""


def encode_in_chunks(encode: Callable[[Sequence[str]], NamedArrays], texts: Sequence[str]) -> NamedArrays:
    """Return `encode(texts)`, whose arrays have a row for each text or word."""
    offsets, world_size = np.cumsum([0, *map(len, texts)]), distributed.get_world_size()
    character_count = offsets[-1]
    chunk_count = max(-(-character_count // _CHUNK_CHARACTER_COUNT), 1)
    if chunk_count == world_size == 1 or not character_count:
        return encode(texts)
    chunk_count += -chunk_count % world_size
    boundaries = [0, *np.searchsorted(offsets, character_count * np.arange(1, chunk_count) / chunk_count), len(texts)]
    chunks = [texts[start:end] for start, end in pairwise(boundaries) if end > start]
    with progress.track_progress(Message("preprocessing.progress_texts"), len(chunks)) as advance:
        return _concatenate_on_disk(distributed.map_distributed(encode, chunks), advance)


def _concatenate_on_disk(chunks: Iterable[NamedArrays], advance: progress.ProgressCallback) -> NamedArrays:
    """Return memory maps of anonymous files, which are deleted when the process exits."""
    cache_directory, files, empty_arrays = cache.get_cache_directory(), {}, {}
    with ExitStack() as stack, cache.report_cache_errors(cache_directory):
        for chunk in chunks:
            for name, array in chunk.items():
                if name not in files:
                    files[name] = stack.enter_context(tempfile.TemporaryFile(dir=cache_directory))
                    empty_arrays[name] = array[:0].copy()
                files[name].write(array.data)
                files[name].flush()
            advance(1)
        return {
            name: np.memmap(file, empty.dtype, "c").reshape(-1, *empty.shape[1:]) if file.tell() else empty
            for (name, file), empty in zip(files.items(), empty_arrays.values(), strict=True)
        }
