"""Sentence and clause segmentation, with each clause's capitalization."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from adwhy.preprocessing.morphemes import Token, tag_words
from adwhy.preprocessing.sentence_boundaries import find_sentence_boundaries
from adwhy.preprocessing.tokenization import is_stop_word

CaseStyle = Literal["sentence", "title", "upper"]

_WORDS_PER_LOWERCASE_EXCEPTION = 7
"""A long title may have a word such as "iPhone" or "vs"."""
_CLAUSE_SEPARATORS = frozenset(":;|-–—")


class Clause(NamedTuple):
    """Tokens up to and including a separator or sentence terminator."""

    tokens: tuple[Token, ...]
    case_style: CaseStyle


class Sentence(NamedTuple):
    tokens: tuple[Token, ...]
    clauses: tuple[Clause, ...]

    @property
    def is_question(self) -> bool:
        return any("?" in token.normalized for token in self.tokens[-2:])


@lru_cache(maxsize=4096)
def split_sentences(text: str) -> tuple[Sentence, ...]:
    tokens = tag_words(text)
    end_indices = find_sentence_boundaries(text, tokens)
    return tuple(Sentence(sentence, _split_clauses(sentence)) for sentence in _split_at_indices(tokens, end_indices))


def _split_at_indices(tokens: Sequence[Token], indices: Sequence[int]) -> list[tuple[Token, ...]]:
    return [tuple(tokens[start:end]) for start, end in pairwise([0, *indices, len(tokens)]) if end > start]


def _split_clauses(tokens: Sequence[Token]) -> tuple[Clause, ...]:
    end_indices = [
        index
        for index, (previous, token) in enumerate(pairwise(tokens), 1)
        if previous.normalized in _CLAUSE_SEPARATORS and previous.end < token.start
    ]
    return tuple(Clause(clause, _detect_case_style(clause)) for clause in _split_at_indices(tokens, end_indices))


def is_cased(token: Token) -> bool:
    """Return whether the token starts with a letter that has an upper and a lower case."""
    return token.text[0].lower() != token.text[0].upper()


def _detect_case_style(tokens: Sequence[Token]) -> CaseStyle:
    words = list(filter(is_cased, tokens))
    if words and all(word.text.isupper() for word in words):
        return "upper"
    content_words = [word for word in words[1:] if not is_stop_word(word.normalized)]
    lowercase_count = sum(not word.text[0].isupper() for word in content_words)
    is_title = content_words and lowercase_count <= len(content_words) // _WORDS_PER_LOWERCASE_EXCEPTION
    return "title" if is_title else "sentence"


def apply_case_style(word: str, case_style: CaseStyle, *, is_initial: bool) -> str:
    """Capitalize a lower-case `word`. `is_initial` asks for a capital in sentence case too."""
    if case_style == "upper":
        return word.upper()
    if case_style == "title":
        return "-".join(map(str.capitalize, word.split("-")))
    return word.capitalize() if is_initial else word
