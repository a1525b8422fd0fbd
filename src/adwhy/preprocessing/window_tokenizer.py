"""Convert windows of words to a backbone's tokens, and map the tokens back to the words."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.hub import PINNED_COMMITS
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.subword_tokenizers import SubwordTokenizer, Tokens, load_subword_tokenizer
from adwhy.preprocessing.windows import MAX_WORD_LENGTH, Window
from adwhy.stats.arrays import Bools, Floats, Ints

_MAX_TOKEN_COUNT = 512


class TokenBatch(NamedTuple):
    ids: Ints
    """(window_count, max_token_count), padded with zeros."""
    mask: Bools
    pooling_weights: Floats
    """(window_count, max_word_count, max_token_count): each word's uniform weights over its tokens."""


class WindowTokenizer:
    """Loads its vocabulary on first use."""

    def __init__(self, source: PretrainedSource) -> None:
        self._source = source

    @cached_property
    def max_token_count(self) -> int:
        config = self._source.read_json("config.json", TEXT_ERROR_HINT)
        if "num_channels" in config:
            raise InputError(Message("preprocessing.not_text_model", backbone=self._source.name))
        position_count = config.get("max_position_embeddings") or config.get("n_positions") or _MAX_TOKEN_COUNT
        return min(_MAX_TOKEN_COUNT, int(position_count))

    @cached_property
    def _tokenizer(self) -> SubwordTokenizer:
        return load_subword_tokenizer(self._source, self.max_token_count)

    def tokenize_windows(self, windows: Sequence[Window]) -> list[Tokens]:
        return self._tokenizer.tokenize_texts(["".join(window) for window in windows])

    def build_token_batch(self, windows: Sequence[Window]) -> TokenBatch:
        return build_token_batch(windows, self.tokenize_windows(windows))

    def split_long_windows(self, windows: Sequence[Window]) -> Iterator[Window]:
        """Halve, recursively, each window that has too many tokens, so that no word is truncated."""
        for window, encoding in zip(windows, self.tokenize_windows(windows), strict=True):
            split_index = len(window) // 2 if len(encoding.ids) == self.max_token_count else 0
            yield from (
                self.split_long_windows([window[:split_index], window[split_index:]]) if split_index else [window]
            )

    def find_unknown_words(self, words: Iterable[str]) -> set[str]:
        """Return the normalized `words` that the tokenizer drops or encodes with its unknown token."""
        # The default tokenizers cover ASCII, so they need not be loaded for English texts that are all cached.
        candidates = [word for word in words if not (word.isascii() and self._source.name in PINNED_COMMITS)]
        if not candidates:
            return set()
        encodings = self._tokenizer.tokenize_texts(
            [word[:MAX_WORD_LENGTH] for word in candidates], add_special_tokens=False
        )
        return {
            word
            for word, encoding in zip(candidates, encodings, strict=True)
            if not encoding.ids or not self._tokenizer.unknown_ids.isdisjoint(encoding.ids)
        }


def build_token_batch(windows: Sequence[Window], encodings: Sequence[Tokens]) -> TokenBatch:
    token_counts = np.array([len(encoding.ids) for encoding in encodings])
    mask = np.arange(token_counts.max()) < token_counts[:, None]
    ids, offsets = np.zeros(mask.shape, dtype=np.int64), np.zeros((*mask.shape, 2), dtype=np.int64)
    ids[mask] = [token_id for encoding in encodings for token_id in encoding.ids]
    offsets[mask] = np.reshape([offset for encoding in encodings for offset in encoding.offsets], (-1, 2))
    return TokenBatch(ids, mask, _compute_pooling_weights(windows, offsets))


def _compute_pooling_weights(windows: Sequence[Window], offsets: Ints) -> Floats:
    """See `TokenBatch.pooling_weights`."""
    bounds = np.zeros((len(windows), max(map(len, windows)), 2), dtype=int)
    for row, window in zip(bounds, windows, strict=True):
        ends = accumulate(map(len, window))
        row[: len(window)] = [(end - len(word.lstrip()), end) for word, end in zip(window, ends, strict=True)]
    overlap = (offsets[:, None, :, 0] < bounds[:, :, 1:]) & (offsets[:, None, :, 1] > bounds[:, :, :1])
    return np.asarray(overlap / np.maximum(overlap.sum(axis=2, keepdims=True), 1), dtype=np.float32)


@lru_cache(maxsize=4)
def get_shared_tokenizer(source: PretrainedSource) -> WindowTokenizer:
    return WindowTokenizer(source)
