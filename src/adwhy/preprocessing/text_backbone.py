"""Contextual word states from a frozen language model, with a disk cache. A backend runs the model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from threading import Lock
from typing import Protocol

import numpy as np

from adwhy.core import progress
from adwhy.core.cache import FeatureCache, hash_text
from adwhy.core.messages import Message
from adwhy.preprocessing.backbone_errors import check_finite_features
from adwhy.preprocessing.encoders import LayerGroups
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import Word
from adwhy.preprocessing.window_tokenizer import TokenBatch, build_token_batch, get_shared_tokenizer
from adwhy.preprocessing.windows import Window, split_windows
from adwhy.stats.arrays import Floats

_CACHE_VERSION = 3
"""Increment this when a window's states change, to invalidate older cache entries."""
_WINDOWS_PER_WRITE = 512
_RECENT_WINDOW_COUNT = 400

_recent_states: dict[tuple[str, Window], Floats] = {}
"""States that are not worth storing on disk. The editor scores the variants of an unchanged field again and again."""
_recent_states_lock = Lock()


class WordStateRuntime(Protocol):
    @property
    def batch_token_count(self) -> int:
        """The number of tokens in a batch that runs fastest."""

    def encode_batches(self, batches: Iterable[TokenBatch]) -> Iterator[Floats]:
        """For each unpadded batch, in order, yield float16 states of shape (window_count, max_word_count, size)."""


@dataclass(frozen=True)
class TextBackbone:
    """Implements `TextEncoder`. It loads the tokenizer and the runtime only when a text is missing from the cache."""

    source: PretrainedSource
    layer_groups: LayerGroups | None
    precision_name: str
    """Part of the cache key, since states depend on the arithmetic."""
    load_runtime: Callable[[int], WordStateRuntime]
    """Takes the number of windows to encode."""

    @property
    def name(self) -> str:
        return self.source.name

    def find_unknown_words(self, words: Iterable[str]) -> set[str]:
        return get_shared_tokenizer(self.source).find_unknown_words(words)

    def get_state_size(self) -> int:
        ((_, states),) = self._iterate_window_states([("a",)], write_cache=True)
        return len(states[0])

    def compute_word_states(self, texts: list[list[Word]], state_size: int, *, write_cache: bool) -> Floats:
        """Return shape (word_count, state_size) in float16. With `write_cache`, new states are cached."""
        windows = [window for words in texts for window in split_windows(words)]
        starts = [0, *accumulate(map(len, windows))]
        starts_by_window = defaultdict(list)
        for window, start in zip(windows, starts, strict=False):
            starts_by_window[window].append(start)
        states = np.empty((starts[-1], state_size), dtype=np.float16)
        for window, window_states in self._iterate_window_states(list(starts_by_window), write_cache=write_cache):
            for start in starts_by_window[window]:
                states[start : start + len(window)] = window_states
        return states

    def compute_window_states(self, windows: list[Window]) -> list[Floats]:
        states_by_window = dict(self._iterate_window_states(list(dict.fromkeys(windows)), write_cache=False))
        return [states_by_window[window] for window in windows]

    def _iterate_window_states(self, windows: list[Window], *, write_cache: bool) -> Iterator[tuple[Window, Floats]]:
        cache_name = f"{self.source.weights_key} {self.layer_groups} {self.precision_name} {_CACHE_VERSION}"
        if write_cache or len(windows) > _RECENT_WINDOW_COUNT:
            yield from self._read_or_encode_windows(windows, FeatureCache(cache_name), write_cache=write_cache)
            return
        recent_states = {window: _recent_states.get((cache_name, window)) for window in windows}
        yield from ((window, states) for window, states in recent_states.items() if states is not None)
        new_windows = [window for window, states in recent_states.items() if states is None]
        for window, states in self._read_or_encode_windows(new_windows, FeatureCache(cache_name), write_cache=False):
            with _recent_states_lock:
                _recent_states[cache_name, window] = states.copy()
                if len(_recent_states) > _RECENT_WINDOW_COUNT:
                    del _recent_states[next(iter(_recent_states))]
            yield window, states

    def _read_or_encode_windows(
        self, windows: list[Window], cache: FeatureCache, *, write_cache: bool
    ) -> Iterator[tuple[Window, Floats]]:
        keys = {window: hash_text("\n".join(window)) for window in windows}
        for index, payload in cache.read_entries(list(keys.values())):
            del keys[windows[index]]
            yield windows[index], np.frombuffer(payload, dtype=np.float16).reshape(len(windows[index]), -1)
        pending_entries = {}
        for encoded_count, (window, states) in enumerate(self._encode_windows(list(keys)), 1):
            if write_cache:
                pending_entries[keys[window]] = states.tobytes()
                if len(pending_entries) == _WINDOWS_PER_WRITE or encoded_count == len(keys):
                    cache.write_entries(pending_entries)
                    pending_entries = {}
            yield window, states

    def _encode_windows(self, windows: list[Window]) -> Iterator[tuple[Window, Floats]]:
        """Batch by token count, so that there is no padding and a text's states do not depend on its batch."""
        if not windows:
            return
        tokenizer = get_shared_tokenizer(self.source)
        encodings = dict(zip(windows, tokenizer.tokenize_windows(windows), strict=True))
        windows_by_length = defaultdict(list)
        for window, encoding in encodings.items():
            if len(encoding.ids) == tokenizer.max_token_count and len(window) > 1:
                pieces = list(tokenizer.split_long_windows([window]))
                yield window, np.vstack(list(map(dict(self._encode_windows(pieces)).__getitem__, pieces)))
            else:
                windows_by_length[len(encoding.ids)].append(window)
        runtime = self.load_runtime(len(windows))
        batches = list(_iterate_batches(windows_by_length, runtime.batch_token_count))
        token_batches = (build_token_batch(batch, [encodings[window] for window in batch]) for batch in batches)
        with progress.track_progress(Message("preprocessing.encoding_texts"), len(windows)) as advance:
            for batch, states in zip(batches, runtime.encode_batches(token_batches), strict=True):
                check_finite_features(self.name, states[..., 0])  # Layer normalization spreads a NaN over the state.
                yield from ((window, padded[: len(window)]) for window, padded in zip(batch, states, strict=True))
                advance(len(batch))


def _iterate_batches(windows_by_length: dict[int, list[Window]], batch_token_count: int) -> Iterator[list[Window]]:
    """Yield batches of windows with one token count, longest first, so that parallel workers finish together."""
    for length, windows in sorted(windows_by_length.items(), reverse=True):
        batch_count = min(max(1, -(-len(windows) * length // batch_token_count)), len(windows))
        yield from (windows[start::batch_count] for start in range(batch_count))
