"""The guarantee: a rewrite has its draft's numbers, offers, conditions, negations and names, and no others.

Each cue of `drafts.protected_spans` is extended to the words that it governs. Two texts agree if these phrases are the
same and in the same order, so that one rule rejects an addition, an omission and a change.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple, Self

import regex

from adwhy.preprocessing.morphemes import Token
from adwhy.preprocessing.tokenization import is_japanese
from adwhy.tasks import drafts
from adwhy.tasks.drafts import Clause, ProperName, SpanKind, is_content_word, split_sentences
from adwhy.tasks.write.vocabulary import is_common_word
from adwhy.tasks.write.wording import FACT_WORDS, WORDS_AFTER_NAMES, WORDS_BEFORE_NAMES

PHRASE_SEPARATORS = frozenset(",;:|.!?—–()[]、。【】")
_VERBATIM_PATTERN = regex.compile(
    r"(?a:[\w.+-]*[@#]\w+(?:\.\w+)*|[\w:/.-]+\.[a-z]{2,}(?:/\S*)?)|\{[^{}]*\}+|[\p{So}\p{Sm}*&]"
)
"""A handle, a hashtag, a web or mail address, a placeholder, an emoji or a symbol."""
_JAPANESE_NOUN_TAGS = frozenset({"名詞", "接頭辞", "接尾辞"})
_EDITABLE_JAPANESE_NOUNS = frozenset({"チェック", "ご紹介", "ご覧", "ご確認", "今", "今すぐ", "お任せ", "こと", "ため"})
_KATAKANA_PATTERN = regex.compile(r"\p{Katakana}")
_SCOPE_WORD_COUNTS = {"negation": 2, "number": 1, "claim": 1}
"""The content words after a cue that it governs."""
_find_cue_spans = lru_cache(256)(drafts.find_cue_spans)


class Signature(NamedTuple):
    phrases: list[tuple[str, ...]]
    cues: list[tuple[SpanKind, bool]]
    """The kind of each cue but a name, and whether its sentence is a question."""


@dataclass(frozen=True)
class InvariantFinder:
    common_words: Container[str]
    names: frozenset[ProperName]
    """Names that a text may not mark as such."""
    kept_phrases: tuple[str, ...] = ()
    """The user's own. They match in any case."""

    def add_names(self, names: Iterable[ProperName]) -> Self:
        return replace(self, names=self.names.union(names))

    def add_ambiguous_names(self, draft: str) -> Self:
        """Protect the common words whose capital may be a name's, in the draft and in any rewrite of it."""
        clauses = (clause for sentence in split_sentences(draft) for clause in sentence.clauses)
        return self.add_names((token.normalized,) for clause in clauses for token in self._guess_names(clause))

    def _guess_names(self, clause: Clause) -> Iterator[Token]:
        """Yield a first word, and in title case a word that stands where names do, or beside a rare word."""
        tokens = clause.tokens
        words = ["", *(token.normalized for token in tokens), ""]
        is_rare = [self._is_rare_word(token) and not token.normalized.endswith(("ly", "ing", "ed")) for token in tokens]
        continues_name = False
        for index, token in enumerate(tokens):
            previous, word, following = words[index : index + 3]
            is_known = not is_content_word(word) or drafts.is_known_opener(word) or drafts.has_cue(word)
            is_marked = (
                previous in WORDS_BEFORE_NAMES or following in WORDS_AFTER_NAMES or drafts.is_product_noun(following)
            )
            is_beside_rare_word = clause.case_style != "sentence" and any(is_rare[index - 1 : index + 2])
            is_name = (
                token.text[0].isupper()
                and not is_known
                and (not index or is_marked or is_beside_rare_word or continues_name)
            )
            continues_name = is_name and previous in WORDS_BEFORE_NAMES
            if is_name:
                yield token

    def _is_rare_word(self, token: Token) -> bool:
        is_latin_word = token.text[0].isalpha() and not is_japanese(token.text)
        return is_latin_word and not is_common_word(token.normalized, self.common_words)

    def find_names(self, text: str) -> set[Token]:
        """Return the words that may belong to names. A wrong guess only keeps a word unchanged."""
        spans = [span for span in _find_cue_spans(text, self.names) if span.kind == "name"]
        return {
            token
            for token in list_tokens(text)
            if self._is_rare_word(token) or any(span.overlaps(token.start, token.end) for span in spans)
        }

    def _find_spans(self, text: str, *, includes_scopes: bool) -> Iterator[tuple[int, int]]:
        yield from (match.span() for match in _VERBATIM_PATTERN.finditer(text))
        for phrase in self.kept_phrases:
            yield from (match.span() for match in regex.finditer(regex.escape(phrase), text, regex.IGNORECASE))
        yield from ((token.start, token.end) for token in self.find_names(text))
        for token in list_tokens(text):
            if _is_fact_word(token, text[token.end : token.end + 1], includes_nouns=includes_scopes):
                yield token.start, token.end
        for cue in _find_cue_spans(text, self.names):
            yield cue.start, cue.end
            if includes_scopes and cue.kind not in ("name", "quotation"):
                sentence_tokens = _find_sentence(text, cue.start).tokens
                indices = [index for index, token in enumerate(sentence_tokens) if cue.overlaps(token.start, token.end)]
                first, last = _extend_cue(sentence_tokens, indices[0], indices[-1], cue.kind)
                yield sentence_tokens[first].start, sentence_tokens[last].end

    def find_phrases(self, text: str, *, includes_scopes: bool = True) -> list[tuple[Token, ...]]:
        """Return the runs of tokens that must not change, in order.

        Without `includes_scopes`, only the cues and names themselves are returned.
        """
        spans = list(self._find_spans(text, includes_scopes=includes_scopes))
        runs = groupby(list_tokens(text), lambda token: any(a < token.end and token.start < b for a, b in spans))
        return [tuple(run) for is_invariant, run in runs if is_invariant]

    def compute_signature(self, text: str) -> Signature:
        """A rewrite is valid only if it has its draft's signature."""
        phrases = (
            tuple(token.normalized for token in phrase if token.normalized not in PHRASE_SEPARATORS)
            for phrase in self.find_phrases(text)
        )
        cues = [cue for cue in _find_cue_spans(text, self.names) if cue.kind != "name"]
        return Signature(list(phrases), [(cue.kind, _find_sentence(text, cue.start).is_question) for cue in cues])


def list_tokens(text: str) -> list[Token]:
    return [token for sentence in split_sentences(text) for token in sentence.tokens]


def _find_sentence(text: str, offset: int) -> drafts.Sentence:
    return next(sentence for sentence in split_sentences(text) if sentence.tokens[-1].end > offset)


def _is_fact_word(token: Token, following_text: str, *, includes_nouns: bool) -> bool:
    """Any Japanese noun may be a name, since no capital marks one. A listed modifier is none."""
    if token.normalized in FACT_WORDS:
        return True
    if not token.tags:
        return includes_nouns and drafts.is_product_noun(token.normalized)
    is_modifier = not drafts.CATEGORY_BY_MODIFIER.keys().isdisjoint([token.text, token.text + following_text])
    if is_modifier or token.text in _EDITABLE_JAPANESE_NOUNS:
        return False
    return bool(_KATAKANA_PATTERN.search(token.text)) or (includes_nouns and token.tags[0] in _JAPANESE_NOUN_TAGS)


def _extend_cue(tokens: Sequence[Token], first: int, last: int, kind: SpanKind) -> tuple[int, int]:
    """Return the first and last index of the sentence's `tokens` that the cue from `first` to `last` governs."""
    if kind == "offer":
        indices = [index for index, token in enumerate(tokens) if token.normalized not in PHRASE_SEPARATORS]
        return min(indices[0], first), max(indices[-1], last)
    separators = [index for index, token in enumerate(tokens) if token.normalized in PHRASE_SEPARATORS]
    start = max((index + 1 for index in separators if index < first), default=0)
    end = min((index - 1 for index in separators if index > last), default=len(tokens) - 1)
    if any(token.tags for token in tokens):  # In Japanese, a negation or a condition follows what it governs.
        return (start, last) if kind in ("negation", "condition") else (first, last)
    if first > start and tokens[first - 1].normalized not in drafts.DETERMINERS:
        first -= 1
    if kind == "condition":
        return first, end
    content_indices = [index for index in range(last + 1, end + 1) if is_content_word(tokens[index].normalized)]
    return first, content_indices[: _SCOPE_WORD_COUNTS[kind]][-1] if content_indices else end
