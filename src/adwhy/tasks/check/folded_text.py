"""Text without differences of width, case and accents, and its tokens, with offsets into the text as typed."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import regex

from adwhy.data.header_patterns import strip_accents
from adwhy.preprocessing.tokenization import load_japanese_dictionary

Span = tuple[int, int]

_GRAPHEME_PATTERN = regex.compile(r"(?s).[\p{M}ﾞﾟ]*")
_REPLACEMENTS = {"™": "", "®": "", "©": "", "℠": "", "’": "'", "〜": "~", "−": "-", "–": "-", "—": "-", "\u200b": ""}
_JAPANESE_CHARACTERS = r"\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fff"
_TOKEN_PATTERN = re.compile(
    rf"""
      (?P<japanese>[{_JAPANESE_CHARACTERS}]{{1,999}})
    | (?P<year>\d{{4}})-(?P<month>0[1-9]|1[0-2])-(?P<day>\d\d)(?!\d)
    | (?P<number>\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)?)(?:(?:st|nd|rd|th)\b)?
    | (?P<initials>(?:[a-z]\.)+[a-z]\b\.?|(?:[a-z]\.\ )+[a-z]\.)
    | (?P<word>[^\W\d_{_JAPANESE_CHARACTERS}]+)(?:'(?:s|re|ll|ve|d|m|t)\b)?
    """,
    re.VERBOSE,
)
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_BY_ABBREVIATION = {name[:3]: name for name in _MONTH_NAMES} | {"sept": "september"}
_SENTENCE_END_PATTERN = re.compile(
    r"[!?。\n|]+|(?<!\b[a-z])(?<!\b(?:st|dr|mr|ms|jr|vs|no|ex))(?<!\b(?:mrs|reg))\.+(?=\s|$)"
)
_PLURAL_SUFFIX_PATTERN = re.compile(r"(?:(?<=ss)|(?<=[cs]h)|(?<=x))es$|(?<=[a-z]{2}[^su])s$")


class Token(NamedTuple):
    key: str
    """A word in the singular, or a number without grouping and trailing zeros."""
    start: int
    end: int

    @property
    def is_number(self) -> bool:
        return self.key[0].isdigit()


class FoldedText:
    """All offsets refer to `text`. `map_span` converts them to offsets into `original`."""

    def __init__(self, original: str) -> None:
        self.original = original
        self._source_spans: list[Span] | None = None
        if original.isascii():
            self.text = original.lower()
            return
        graphemes = [(_fold_grapheme(match[0]), match.span()) for match in _GRAPHEME_PATTERN.finditer(original)]
        self.text = "".join(folded for folded, _ in graphemes)
        self._source_spans = [span for folded, span in graphemes for _ in folded]

    def map_span(self, start: int, end: int) -> Span:
        if self._source_spans is None:
            return start, end
        return self._source_spans[start][0], self._source_spans[end - 1][1]

    def get_original(self, start: int, end: int) -> str:
        return self.original[slice(*self.map_span(start, end))]

    def is_capitalized(self, token: Token) -> bool:
        return self.get_original(token.start, token.end)[0].isupper()

    @cached_property
    def tokens(self) -> list[Token]:
        return list(_iterate_tokens(self.text))

    def list_tokens(self, start: int, end: int) -> list[Token]:
        """Return the tokens that start in `text[start:end]`."""
        first_index, end_index = (
            bisect_right(self.tokens, offset - 1, key=lambda token: token.start) for offset in (start, end)
        )
        return self.tokens[first_index:end_index]

    @cached_property
    def _sentence_starts(self) -> list[int]:
        return [0, *(match.end() for match in _SENTENCE_END_PATTERN.finditer(self.text)), len(self.text) + 1]

    def get_sentence_span(self, offset: int) -> Span:
        index = bisect_right(self._sentence_starts, offset)
        return self._sentence_starts[index - 1], min(self._sentence_starts[index], len(self.text))


def fold_text(text: str) -> str:
    if text.isascii():
        return text.lower()
    return "".join(map(_fold_grapheme, _GRAPHEME_PATTERN.findall(text)))


@lru_cache(maxsize=65_536)
def list_token_keys(text: str) -> tuple[str, ...]:
    return tuple(token.key for token in _iterate_tokens(fold_text(text)))


def _iterate_tokens(folded: str) -> Iterator[Token]:
    """An ISO date yields the tokens of the same date in words, each with the whole date's span."""
    for match in _TOKEN_PATTERN.finditer(folded):
        start, end = match.span()
        if word := match["word"]:
            yield Token(_stem_word(word), start, end)
        elif number := match["number"]:
            digits = number.replace(",", "")
            yield Token(digits.rstrip("0").rstrip(".") if "." in digits else digits, start, end)
        elif run := match["japanese"]:
            yield from (Token(run[first:last], start + first, start + last) for first, last in _segment_japanese(run))
        elif initials := match["initials"]:
            yield Token(re.sub("[. ]", "", initials), start, end)
        else:
            keys = match["year"], _MONTH_NAMES[int(match["month"]) - 1], str(int(match["day"]))
            yield from (Token(key, start, end) for key in keys)


@lru_cache(maxsize=65_536)
def _fold_grapheme(grapheme: str) -> str:
    if grapheme[0] in _REPLACEMENTS:
        return _REPLACEMENTS[grapheme[0]]
    return strip_accents(unicodedata.normalize("NFKC", grapheme).lower())


@lru_cache(maxsize=65_536)
def _stem_word(word: str) -> str:
    stem = _MONTH_BY_ABBREVIATION.get(word) or _PLURAL_SUFFIX_PATTERN.sub("", word)
    return stem[:-2] + "y" if len(stem) > 4 and stem.endswith("ie") else stem


@lru_cache(maxsize=65_536)
def _segment_japanese(run: str) -> tuple[Span, ...]:
    """Split into the shortest units, so that a compound has the same tokens with and without spaces."""
    spans = ((morpheme.begin(), morpheme.end()) for morpheme in load_japanese_dictionary().tokenizer("A").tokenize(run))
    return tuple((start, end) for start, end in spans if start < end)
