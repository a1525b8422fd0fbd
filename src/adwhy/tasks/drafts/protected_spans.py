"""The spans of a text that a rewrite must preserve: numbers, offers, conditions, negations and names.

This module proposes no edit. Its cues are in `claims.toml`.
"""

import tomllib
from collections.abc import Collection, Iterator, Sequence
from importlib.resources import files
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

import regex

from adwhy.preprocessing.morphemes import Token
from adwhy.preprocessing.tokenization import normalize_word
from adwhy.tasks.drafts.sentences import Clause, Sentence, is_cased, split_sentences

SpanKind = Literal["negation", "condition", "offer", "claim", "number", "name", "quotation"]
ProperName = tuple[str, ...]
"""Normalized words."""

_SENTENCE_KINDS: tuple[SpanKind, ...] = ("negation", "condition", "offer")
"""These protect a whole sentence: "50% off boots" is another offer than "50% off standard boots"."""
_WORD_KINDS: tuple[SpanKind, ...] = ("claim", "number")
_CONTEXT_WORD_COUNT = 2
_MAX_REPLY_TOKEN_COUNT = 5
_MAX_NAME_WORD_COUNT = 6

_CUES = tomllib.loads(files(__package__).joinpath("claims.toml").read_text(encoding="utf-8"))
_NEGATIVE_LEMMAS = frozenset(_CUES["negation"]["lemmas"].split())
_NAME_SUFFIXES = frozenset(_CUES["name"]["suffixes"].split())
_COMMON_NOUNS = frozenset(_CUES["name"]["common_nouns"].split())
NAME_HEADERS = frozenset(_CUES["name"]["headers"])
_QUOTATION_PATTERN = regex.compile(
    r"""
      "[^"]{1,500}" | “[^“”]{1,500}” | 「[^「」]{1,500}」 | 『[^『』]{1,500}』 | \{[^{}]{1,500}\}
    | (?<!\w) ['‘] (?: [^'‘’] | (?<=\w)['’](?=\w) ){1,500} ['’] (?!\w)
    """,
    regex.VERBOSE,
)


def _compile_cues(cues: dict[str, str]) -> regex.Pattern[str]:
    english = "|".join(cues["english"].split()).replace("_", r"[\s-]")
    other_patterns = [*cues["japanese"].split(), *cues.get("symbols", "").split()]
    return regex.compile("|".join([rf"(?<![a-z])(?:{english})(?![a-z])", *other_patterns]))


_CUE_PATTERNS = {kind: _compile_cues(_CUES[kind]) for kind in (*_SENTENCE_KINDS, *_WORD_KINDS)}


class ProtectedSpan(NamedTuple):
    """`text[start:end]`, in code points."""

    start: int
    end: int
    kind: SpanKind

    def overlaps(self, start: int, end: int) -> bool:
        return start < self.end and self.start < end


def find_protected_spans(text: str, names: Collection[ProperName] = ()) -> list[ProtectedSpan]:
    """Return the spans in order of their start. They may overlap.

    Capitals mark no name in title case or upper case, so there a name is found only by a trademark sign, a company
    suffix or its presence in `names`.
    """
    sentences = split_sentences(text)
    spans = [ProtectedSpan(*match.span(), "quotation") for match in _QUOTATION_PATTERN.finditer(text)]
    for previous, sentence in pairwise((None, *sentences)):
        if sentence:
            spans += _find_sentence_spans(text, sentence, previous)
            spans += _find_word_spans(sentence.tokens)
            spans += (_build_token_span(name, "name") for name in _match_names(sentence.tokens, names))
            spans += (_build_token_span(name, "name") for clause in sentence.clauses for name in _detect_names(clause))
    return sorted(spans)


def find_cue_spans(text: str, names: Collection[ProperName] = ()) -> list[ProtectedSpan]:
    """Return the cues of `find_protected_spans` alone, without the words around them."""
    spans = [span for span in find_protected_spans(text, names) if span.kind in ("name", "quotation")]
    for sentence in split_sentences(text):
        tokens = sentence.tokens
        # Cues of several words match the normalized text, whose offsets differ from those of `text`.
        pieces = [" " * (token.start > previous.end) + token.normalized for previous, token in pairwise(tokens)]
        pieces.insert(0, tokens[0].normalized)
        token_by_offset = [token for token, piece in zip(tokens, pieces, strict=True) for _ in piece]
        for kind in _SENTENCE_KINDS:
            matches = _CUE_PATTERNS[kind].finditer("".join(pieces))
            spans += (_build_token_span(token_by_offset[slice(*match.span())], kind) for match in matches)
        spans += (_build_token_span([token], kind) for token in tokens for kind in _list_token_kinds(token))
    return sorted(set(spans))


def has_cue(word: str) -> bool:
    """Return whether a normalized word or subword is a cue by itself."""
    return any(pattern.search(word) for pattern in _CUE_PATTERNS.values())


def _list_token_kinds(token: Token) -> list[SpanKind]:
    """Return the kinds that the token marks by its grammar, or as a word."""
    is_cue: dict[SpanKind, object] = {
        "negation": _NEGATIVE_LEMMAS.intersection(token.lemmas),
        "condition": token.inflection == "仮定形",
        "claim": _CUE_PATTERNS["claim"].search(token.normalized),
        "number": _CUE_PATTERNS["number"].search(token.normalized) or "数詞" in token.tags,
    }
    return [kind for kind, flag in is_cue.items() if flag]


def extract_proper_names(text: str) -> set[ProperName]:
    """Return the names that `text` marks as such, so that they can be protected in texts that do not mark them."""
    clauses = (clause for sentence in split_sentences(text) for clause in sentence.clauses)
    names = set()
    for clause in clauses:
        for tokens in _detect_names(clause):
            names.add(tuple(token.normalized for token in tokens))
            # The first word of a clause has a capital in any case: "Try Classic boots".
            if tokens[0] is clause.tokens[0] and len(tokens) > 1:
                names.add(tuple(token.normalized for token in tokens[1:]))
    return names


def _build_token_span(tokens: Sequence[Token], kind: SpanKind) -> ProtectedSpan:
    return ProtectedSpan(tokens[0].start, tokens[-1].end, kind)


def _find_sentence_spans(text: str, sentence: Sentence, previous_sentence: Sentence | None) -> Iterator[ProtectedSpan]:
    tokens = sentence.tokens
    normalized = normalize_word(text[tokens[0].start : tokens[-1].end])
    token_kinds = {kind for token in tokens for kind in _list_token_kinds(token)}
    for kind in _SENTENCE_KINDS:
        if kind in token_kinds or _CUE_PATTERNS[kind].search(normalized):
            # A reply applies to the sentence before it: "Standard boots? No thanks."
            is_short_denial = kind == "negation" and len(tokens) <= _MAX_REPLY_TOKEN_COUNT
            antecedent = (
                previous_sentence.tokens
                if previous_sentence and (previous_sentence.is_question or is_short_denial)
                else ()
            )
            yield _build_token_span(antecedent + tokens, kind)


def _find_word_spans(tokens: Sequence[Token]) -> Iterator[ProtectedSpan]:
    """Yield each cue with its neighboring words, which hold a number's unit or a claim's subject."""
    for index, token in enumerate(tokens):
        for kind in _list_token_kinds(token):
            if kind in _WORD_KINDS:
                yield _build_token_span(
                    tokens[max(index - _CONTEXT_WORD_COUNT, 0) : index + _CONTEXT_WORD_COUNT + 1], kind
                )


def _match_names(tokens: Sequence[Token], names: Collection[ProperName]) -> Iterator[Sequence[Token]]:
    """A single word in lower case is the common word, not the name."""
    words = tuple(token.normalized for token in tokens)
    for start, token in enumerate(tokens):
        for end in range(start + 1 + token.text.islower(), min(start + _MAX_NAME_WORD_COUNT, len(words)) + 1):
            if words[start:end] in names:
                yield tokens[start:end]


def _detect_names(clause: Clause) -> Iterator[Sequence[Token]]:
    tokens = clause.tokens
    is_name = [_is_proper_noun(token, clause) for token in tokens]
    for index in reversed(range(len(tokens) - 1)):
        token, following = tokens[index : index + 2]
        # A capital extends a name leftward: "Standard Chartered offers", "Modern Home Ltd".
        continues_name = is_name[index + 1] and token.text[0].isupper() and token.normalized not in {"a", "an", "the"}
        has_suffix = following.normalized in _NAME_SUFFIXES and token.text.isalnum()
        is_name[index] |= has_suffix or continues_name
    for is_run_of_names, run in groupby(zip(tokens, is_name, strict=True), key=lambda pair: pair[1]):
        if is_run_of_names:
            yield [token for token, _ in run]


def _is_proper_noun(token: Token, clause: Clause) -> bool:
    if not is_cased(token):
        return "固有名詞" in token.tags and token.text not in _COMMON_NOUNS
    if clause.case_style == "upper" or token.normalized.partition("'")[0] == "i":
        return False
    if any(part[1:] != part[1:].lower() for part in token.text.split("-")):
        return True
    is_initial = token is next(filter(is_cased, clause.tokens)) and not clause.tokens[0].tags
    return clause.case_style == "sentence" and token.text[0].isupper() and not is_initial
