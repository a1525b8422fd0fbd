"""Split English and Japanese text into words, with their character spans in the original text."""

import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple

import regex

_JAPANESE_CHARACTERS = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰﾞﾟ\u3099\u309a"
_ALPHANUMERIC_PATTERN = (
    rf"[[\p{{L}}\p{{N}}]--[{_JAPANESE_CHARACTERS}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_JAPANESE_CHARACTERS}]]*"
)
_TOKEN_PATTERN = regex.compile(
    rf"""
      (?P<japanese>[{_JAPANESE_CHARACTERS}][{_JAPANESE_CHARACTERS}\p{{Variation_Selector}}]{{0,999}})
    | \p{{Sc}}? {_ALPHANUMERIC_PATTERN}
      (?: (?: ['’`&-] | (?<=\d)[.,:．，](?=\d) ) {_ALPHANUMERIC_PATTERN} )* (?:(?<=\d)[%％])?
    | (?P<mark>[.!?！？…])(?P=mark)*
    | (?![\s\p{{Cf}}\p{{Cc}}])\X
    """,
    regex.VERBOSE | regex.VERSION1,
)
_JAPANESE_PATTERN = regex.compile(f"[{_JAPANESE_CHARACTERS}]")
_CLOSING_PUNCTUATION = frozenset(".,!?;:)]、。」』】")
_OPENING_PUNCTUATION = frozenset("([「『【")
_STOP_WORD_PATTERN = regex.compile(
    r"a|an|the|of|on|in|at|to|by|for|from|with|and|or|as|is|are|be|[\p{Hiragana}.,、。]|から|まで|なら|です|ます"
)
_INFLECTING_PARTS_OF_SPEECH = {"動詞", "形容詞", "助動詞"}


class Word(NamedTuple):
    """A word, number, punctuation mark or emoji. `text` is `cell[start:end]`."""

    text: str
    start: int
    end: int


def split_words(text: str, max_word_count: int | None = None) -> list[Word]:
    words = []
    for match in islice(_TOKEN_PATTERN.finditer(text), max_word_count):
        if match["japanese"]:
            offset = match.start()
            words += [
                Word(match[0][start:end], offset + start, offset + end) for start, end in _segment_japanese(match[0])
            ]
        else:
            words.append(Word(match[0], *match.span()))
    return words[:max_word_count]


@cache
def load_japanese_dictionary() -> Any:
    from sudachipy import Dictionary

    return Dictionary(dict="core")


@lru_cache(maxsize=65_536)
def _segment_japanese(text: str) -> tuple[tuple[int, int], ...]:
    """Return morpheme spans, with honorific prefixes and inflections attached to their word: お届け, 見つけよう."""
    spans: list[tuple[int, int]] = []
    previous, after_honorific = "", False
    for morpheme in load_japanese_dictionary().tokenizer().tokenize(text):
        part_of_speech = morpheme.part_of_speech()[0]
        if after_honorific or (part_of_speech == "助動詞" and previous in _INFLECTING_PARTS_OF_SPEECH):
            spans[-1] = (spans[-1][0], morpheme.end())
        elif morpheme.end() > morpheme.begin():
            spans.append((morpheme.begin(), morpheme.end()))
        previous, after_honorific = part_of_speech, part_of_speech == "接頭辞" and morpheme.surface() in {"お", "ご"}
    return tuple(spans)


def is_japanese(word: str) -> bool:
    return _JAPANESE_PATTERN.match(word) is not None


def is_stop_word(word: str) -> bool:
    """Return whether a normalized word is an article, a preposition, a particle or a comma."""
    return _STOP_WORD_PATTERN.fullmatch(word) is not None


@lru_cache(maxsize=262_144)
def normalize_word(word: str) -> str:
    """Normalize character width and case. Voicing marks and accents are kept."""
    return unicodedata.normalize("NFKC", word).lower().replace("’", "'")


def normalize_words_with_spacing(words: list[Word]) -> list[str]:
    """Return the normalized words with their leading spaces. Their concatenation is the backbone's input.

    Spacing is normalized, so that the gap left by a deleted word is not a signal.
    """
    spaced_words, end, previous = [], None, ""
    for word in words:
        text = normalize_word(word.text)
        has_space = (
            end is not None
            and word.start > end
            and text[0] not in _CLOSING_PUNCTUATION
            and previous not in _OPENING_PUNCTUATION
        )
        spaced_words.append(" " + text if has_space else text)
        end, previous = word.end, text
    return spaced_words


def delete_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Return `text` without `spans`, inserting a space where two Latin words would otherwise merge."""
    for start, end in sorted(spans, reverse=True):
        neighbors = text[max(start - 1, 0) : start] + text[end : end + 1]
        needs_space = len(neighbors) == 2 and neighbors.isalnum() and not _JAPANESE_PATTERN.search(neighbors)
        text = text[:start] + " " * needs_space + text[end:]
    return text
