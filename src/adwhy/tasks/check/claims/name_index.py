"""An inverted index that finds the spans of a text whose tokens all belong to one name, in any order."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from adwhy.tasks.check.claims.lexicon import FUNCTION_WORDS
from adwhy.tasks.check.folded_text import FoldedText, Token

_MAX_SPAN_TOKEN_COUNT = 16
_MAX_GAP_LENGTH = 3
_BREAK_PATTERN = re.compile(r"[!?。、\n|;]")


class NameSpan(NamedTuple):
    start: int
    end: int
    keys: frozenset[str]
    name_indices: set[int]
    """The names that have all of `keys`."""

    def overlaps(self, other: "NameSpan") -> bool:
        return self.start < other.end and other.start < self.end


class NameIndex:
    def __init__(self, names: Sequence[Collection[str]]) -> None:
        """Each name is a collection of token keys."""
        self._name_count = len(names)
        self._indices_by_key: dict[str, set[int]] = defaultdict(set)
        for index, keys in enumerate(names):
            for key in keys:
                self._indices_by_key[key].add(index)

    def __contains__(self, key: str) -> bool:
        return key in self._indices_by_key

    def compute_weight(self, keys: Iterable[str]) -> float:
        """Sum the inverse document frequencies of `keys`, which must be in the index."""
        return math.fsum(math.log1p(self._name_count / len(self._indices_by_key[key])) for key in keys)

    def iterate_spans(self, text: FoldedText, tokens: Sequence[Token]) -> Iterator[NameSpan]:
        """Yield every span of adjacent `tokens`, nested ones included. Function words may be inside a span."""
        for first_index, first_token in enumerate(tokens):
            keys: frozenset[str] = frozenset()
            name_indices: set[int] = set()
            previous_end, sentence_end = first_token.start, text.get_sentence_span(first_token.start)[1]
            for token in tokens[first_index : first_index + _MAX_SPAN_TOKEN_COUNT]:
                gap, previous_end = text.text[previous_end : token.start], token.end
                if len(gap) > _MAX_GAP_LENGTH or token.start >= sentence_end or _BREAK_PATTERN.search(gap):
                    break
                if token.key in FUNCTION_WORDS:
                    if keys:
                        continue
                    break
                token_indices = self._indices_by_key.get(token.key, set())
                name_indices = name_indices & token_indices if keys else token_indices
                if not name_indices or token.key in keys:
                    break
                keys |= {token.key}
                yield NameSpan(first_token.start, token.end, keys, name_indices)
