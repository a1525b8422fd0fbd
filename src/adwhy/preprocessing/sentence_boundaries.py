"""Find where the sentences of an English or Japanese text start."""

from collections.abc import Sequence

import regex

from adwhy.preprocessing.morphemes import Token
from adwhy.preprocessing.tokenization import Word, normalize_word

_TERMINATOR_PATTERN = regex.compile(r"[.!?。]+")
_ABBREVIATIONS = frozenset({"vs", "mr", "mrs", "ms", "dr", "st", "no", "approx", "incl", "excl", "min", "max", "etc"})


def find_sentence_boundaries(text: str, words: Sequence[Word | Token]) -> list[int]:
    """Return the index in `words` of the first word of each sentence but the first."""
    return [index for index in range(1, len(words)) if _is_sentence_start(text, words, index)]


def _is_sentence_start(text: str, words: Sequence[Word | Token], index: int) -> bool:
    """A single line break or an ellipsis ends no sentence: a negation can continue across either."""
    previous, word = words[index - 1 : index + 1]
    gap, terminator = text[previous.end : word.start], normalize_word(previous.text)
    if not _TERMINATOR_PATTERN.fullmatch(terminator) or _TERMINATOR_PATTERN.fullmatch(normalize_word(word.text)):
        return gap.count("\n") > 1
    if "." not in terminator:
        return True
    last_word = normalize_word(words[max(index - 2, 0)].text)
    return bool(gap) and previous.text == "." and len(last_word) > 1 and last_word not in _ABBREVIATIONS
