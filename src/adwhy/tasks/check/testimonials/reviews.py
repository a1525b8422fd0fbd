"""Search the user's reviews for a quotation."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from adwhy.data.table import Table
from adwhy.tasks.check.columns import AUTHOR_HEADERS, read_optional_cells, read_side_texts

_OMISSION_PATTERN = re.compile(r"\.{3,}|…+|\[[^\]]*\]|[(（]中略[)）]")
_NEGATION_PATTERN = (
    r" (?:not|never|hardly|isnt|arent|wasnt|werent|cant|cannot|wouldnt|dont|didnt)(?: (?:the|a|an|say|call it))*"
)
_JAPANESE_NEGATION_PATTERN = "と?は(?:言え|思え|思い?)(?:ない|ません)|では(?:ない|ありません)"
_MIN_SHARED_FRACTION = 0.5


class Review(NamedTuple):
    row: int
    """The row number in its file."""
    text: str
    author: str


class Reviews:
    """Case, width, punctuation and spacing are ignored."""

    def __init__(self, table: Table) -> None:
        self._texts = read_side_texts(table)
        self._authors = read_optional_cells(table, (*AUTHOR_HEADERS, "customer", "name", "名前"))
        self._row_numbers = table.row_metadata["row"]
        self._normalized = _normalize_texts(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def find_quoting_reviews(self, quotation: str) -> list[Review]:
        """Return the reviews that have the quotation's parts in order, and do not negate it.

        An ellipsis or square brackets separate the parts.
        """
        parts = [part for part in _normalize_texts(_OMISSION_PATTERN.split(quotation)) if part.strip()]
        if not parts:
            return []
        # Normalized text has only letters, digits and spaces, so it is its own pattern.
        pattern = ".*".join(rf"\b{part.strip()}\b" if part.isascii() else part.strip() for part in parts)
        indices = self._normalized.str.contains(max(parts, key=len).strip(), literal=True).arg_true()
        candidates = self._normalized[indices]
        is_negated = candidates.str.contains(
            rf"{_NEGATION_PATTERN} {pattern}|{pattern}(?:{_JAPANESE_NEGATION_PATTERN})"
        )
        return list(map(self._get_review, indices.filter(candidates.str.contains(pattern) & ~is_negated)))

    def find_closest_review(self, quotation: str) -> Review | None:
        """Return the review with the most of the quotation's word pairs or character triples, if it has half."""
        normalized = _normalize_texts([quotation])[0].strip()
        units, size, separator = (normalized.split(), 2, " ") if normalized.isascii() else (list(normalized), 3, "")
        ngrams = {separator.join(units[index : index + size]) for index in range(len(units) - size + 1)}
        if not ngrams:
            return None
        counts = self._normalized.str.extract_many(sorted(ngrams), overlapping=True).list.n_unique()
        index = counts.arg_max() or 0
        return self._get_review(index) if counts[index] >= _MIN_SHARED_FRACTION * len(ngrams) else None

    def _get_review(self, index: int) -> Review:
        return Review(self._row_numbers[index], self._texts[index], self._authors[index])


def _normalize_texts(texts: Sequence[str]) -> pl.Series:
    """Keep letters and digits, with one space between words and none beside a Japanese character."""
    folded = pl.Series(texts, dtype=pl.String).str.normalize("NFKC").str.to_lowercase().str.replace_all("['’]", "")
    spaced = (" " + folded.str.replace_all("&", " and ", literal=True)).str.replace_all(r"[^\p{L}\p{N}]+", " ")
    return spaced.str.replace_all(r" ?([\p{Han}\p{Hiragana}\p{Katakana}ー]+) ?", "$1")
