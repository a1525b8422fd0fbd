"""Split a text into windows that fit a backbone's input length."""

from collections.abc import Iterator
from itertools import pairwise

from adwhy.preprocessing.tokenization import Word, normalize_words_with_spacing

MAX_WORD_LENGTH = 40
WINDOW_WORD_COUNT = 96

Window = tuple[str, ...]


def split_windows(words: list[Word]) -> Iterator[Window]:
    """Split all of `words` into windows of nearly equal length."""
    spaced_words = [word[:MAX_WORD_LENGTH] for word in normalize_words_with_spacing(words)]
    return (tuple(spaced_words[start:stop]) for start, stop in pairwise(compute_window_bounds(len(spaced_words))))


def compute_window_bounds(word_count: int) -> list[int]:
    """Return the index of each window's first word, then `word_count`."""
    window_count = -(-word_count // WINDOW_WORD_COUNT)
    return [*(index * word_count // window_count for index in range(window_count)), word_count]
