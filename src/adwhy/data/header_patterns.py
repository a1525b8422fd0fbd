"""Match headers and cell values against the entries of the vocabulary files."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Generic, TypeVar

ValueT = TypeVar("ValueT")

_REGEX_BY_WILDCARD = {"#": r"\d+", "*": ".*"}
_MAX_TEXT_LENGTH = 200
_PUNCTUATION_PATTERN = re.compile(r"[-()\[\]:']")


@lru_cache(maxsize=2**14)
def fold_name(name: str) -> str:
    """Remove differences of width, case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def strip_accents(text: str) -> str:
    """Remove Latin accents. Japanese voicing marks and Hangul are unchanged."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)))


def normalize_text(text: str) -> str:
    """Apply `fold_name`, and also remove differences of dots, accents and apostrophe style."""
    return strip_accents(fold_name(text[:_MAX_TEXT_LENGTH])).replace(".", "").replace("’", "'")


def translate_wildcards(entry: str, separator_pattern: str = "") -> str:
    """Return the regular expression of `entry`, with `separator_pattern` between its characters."""
    return separator_pattern.join(_REGEX_BY_WILDCARD.get(character) or re.escape(character) for character in entry)


class PatternIndex(Generic[ValueT]):
    """A lookup from normalized text to the values of all entries that match it."""

    def __init__(self, entries: Iterable[tuple[str, ValueT]]) -> None:
        self._values_by_literal: dict[str, list[ValueT]] = {}
        self._values_by_wildcard: dict[str, list[ValueT]] = {}
        for entry, value in entries:
            key = normalize_text(entry)
            if "#" in key or "*" in key:
                self._values_by_wildcard.setdefault(key, []).append(value)
            else:
                self._values_by_literal.setdefault(_PUNCTUATION_PATTERN.sub("", key), []).append(value)

    @cached_property
    def _wildcard_fragments(self) -> list[tuple[str, str]]:
        """Each wildcard entry with its longest literal part, so that few expressions are ever compiled."""
        return [(key, max(re.split("[#*]", key), key=len)) for key in self._values_by_wildcard]

    def find_values(self, normalized_text: str) -> list[ValueT]:
        values = list(self._values_by_literal.get(_PUNCTUATION_PATTERN.sub("", normalized_text), ()))
        for key, fragment in self._wildcard_fragments:
            if fragment in normalized_text and re.fullmatch(translate_wildcards(key), normalized_text):
                values += self._values_by_wildcard[key]
        return values
