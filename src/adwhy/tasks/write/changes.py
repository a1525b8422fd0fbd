"""A rewrite as replacements in its draft, so that each can be scored alone and the best ones combined."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple

from adwhy.preprocessing.tokenization import normalize_word, split_words

_MIN_COMMON_WORD_COUNT = 2
"""Replacements with fewer unchanged words between them depend on each other, and are one change."""


class Change(NamedTuple):
    """Replace `draft[start:end]` with `text`."""

    start: int
    end: int
    text: str

    @property
    def growth(self) -> int:
        return len(self.text) - (self.end - self.start)


def list_words(text: str) -> list[str]:
    """Return the normalized words without punctuation."""
    return [normalize_word(word.text) for word in split_words(text) if any(map(str.isalnum, word.text))]


def find_changes(draft: str, text: str) -> list[Change]:
    """Return the changes that turn `draft` into `text`, without those of only punctuation, spaces or case."""
    old_words, new_words = split_words(draft), split_words(text)
    matcher = SequenceMatcher(None, [word.text for word in old_words], [word.text for word in new_words], False)
    changes, old_start, new_start = [], 0, 0
    for old_index, new_index, size in matcher.get_matching_blocks():
        is_at_edge = old_index == new_index == 0 or (old_index + size, new_index + size) == (
            len(old_words),
            len(new_words),
        )
        if size < _MIN_COMMON_WORD_COUNT and not is_at_edge:
            continue
        old_end, new_end = (old_words[old_index].start, new_words[new_index].start) if size else (len(draft), len(text))
        if list_words(draft[old_start:old_end]) != list_words(text[new_start:new_end]):
            changes.append(Change(old_start, old_end, text[new_start:new_end]))
        if not size:
            break
        old_start, new_start = old_words[old_index + size - 1].end, new_words[new_index + size - 1].end
    return changes


def apply_changes(draft: str, changes: Iterable[Change]) -> str:
    """`changes` must not overlap."""
    for start, end, text in sorted(changes, reverse=True):
        draft = draft[:start] + text + draft[end:]
    return draft
