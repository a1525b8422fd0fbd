"""Choose how many words of each long text a backbone reads. The kernel ridge classifier reads whole texts."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from adwhy.core.messages import Message, log_warning

_MAX_TOTAL_WORD_COUNT = 600_000
"""About a minute and a half of a backbone's time on two cores, and 1 GB of its states."""
_MIN_WORD_COUNT = 64
_BYTES_PER_WORD = 5
"""In UTF-8, for English and Japanese alike."""


def compute_max_word_count(texts: Iterable[pl.Series]) -> int | None:
    """Return the word limit per text that keeps the total within `_MAX_TOTAL_WORD_COUNT`, or None if all words fit."""
    counts_by_column = (cells.unique().str.len_bytes() // _BYTES_PER_WORD for cells in texts)
    word_counts = np.sort(np.concatenate([[0], *counts_by_column]))
    truncated_totals = np.cumsum(word_counts) + word_counts * np.arange(len(word_counts))[::-1]
    max_word_count = max(_MIN_WORD_COUNT, int(np.interp(_MAX_TOTAL_WORD_COUNT, truncated_totals, word_counts)))
    if max_word_count >= word_counts[-1]:
        return None
    log_warning(Message("preprocessing.texts_truncated", word_count=max_word_count))
    return max_word_count
