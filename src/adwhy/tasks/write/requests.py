"""Build the generator's request for a rewrite of a draft, or for the gaps in one."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import regex

from adwhy.preprocessing.morphemes import Token
from adwhy.preprocessing.tokenization import is_japanese, normalize_word
from adwhy.tasks.drafts import has_cue, is_product_noun, split_sentences
from adwhy.tasks.write.changes import list_words
from adwhy.tasks.write.generation import FixedText, GenerationRequest, Outline
from adwhy.tasks.write.invariants import InvariantFinder, list_tokens
from adwhy.tasks.write.meaning import is_factual_word
from adwhy.tasks.write.vocabulary import is_common_word
from adwhy.tasks.write.wording import FACT_WORDS, Style, get_wording, has_japanese

GAP_PATTERN = regex.compile(r"\s*[_＿]{3,}\s*")
_DEFAULT_GAP_WORD_COUNTS = (2, 8)
_OPPOSITE_STYLES: dict[Style, Style] = {"casual": "formal", "formal": "casual"}
_MAX_REMOVED_AND_ADDED_WORD_COUNTS: dict[Style, tuple[int, int]] = {
    "better": (3, 4),
    "shorter": (8, 2),
    "longer": (1, 7),
    "casual": (3, 4),
    "formal": (4, 4),
}
"""In one change."""
_MIN_REWRITE_JOIN_SCORE, _MIN_FILL_JOIN_SCORE_PER_GAP = -3.0, -14.0
"""A model that copies a draft is nearly certain of its words, and far less so of words that it has not seen."""
_MAX_FILL_SCORE_DEFICIT = 4.0
_JAPANESE_TOKENS_PER_WORD = 2
_ENGLISH_SUFFIXES = frozenset({"'s", "'re", "'ll", "'ve", "'m", "'d", *".,!?:"})
_JAPANESE_TOKEN_PATTERN = regex.compile(r"[\p{Han}\p{Hiragana}\ufffd、。!?]+")
"""U+FFFD stands for a part of a character."""


def _is_allowed_token(token: str, finder: InvariantFinder, *, is_japanese_text: bool) -> bool:
    """A ban only saves the beam for valid texts. The guarantee rests on the validation."""
    word = normalize_word(token).strip(" ")
    if not word or has_cue(word) or is_factual_word(word) or word in FACT_WORDS or is_product_noun(word):
        return False
    if is_japanese_text:
        return bool(_JAPANESE_TOKEN_PATTERN.fullmatch(token))
    starts_word = token[0] == " " or token[0].isupper()
    return word in _ENGLISH_SUFFIXES or (starts_word and is_common_word(word, finder.common_words))


def build_rewrite_request(draft: str, style: Style, finder: InvariantFinder, rules: Sequence[str]) -> GenerationRequest:
    """`draft` is in sentence case. `rules` are for a server."""
    wording, is_japanese_text = get_wording(draft), has_japanese(draft)
    phrases = [draft[phrase[0].start : phrase[-1].end] for phrase in finder.find_phrases(draft)]
    return GenerationRequest(
        system_prompt=wording.system,
        instruction=wording.instructions[style],
        text=draft,
        server_rules=[*rules, *([wording.keep_rule.format(phrases="; ".join(phrases))] if phrases else [])],
        contrast_instruction=wording.instructions[_OPPOSITE_STYLES[style]] if style in _OPPOSITE_STYLES else None,
        trunk=draft,
        outlines=list(_iterate_outlines(draft, style, finder)),
        is_allowed=partial(_is_allowed_token, finder=finder, is_japanese_text=is_japanese_text),
        tokens_per_word=_JAPANESE_TOKENS_PER_WORD if is_japanese_text else 1,
        min_join_score=_MIN_REWRITE_JOIN_SCORE,
        max_score_deficit=math.inf,
    )


def _iterate_outlines(draft: str, style: Style, finder: InvariantFinder) -> Iterator[Outline]:
    """Yield an outline for a change before each word, unless that is inside a protected phrase."""
    tokens, phrases, names = list_tokens(draft), finder.find_phrases(draft), finder.find_names(draft)
    protected_tokens = {token for phrase in phrases for token in phrase}
    inner_tokens = {token for phrase in phrases for token in phrase[1:]}
    initial_tokens = {sentence.tokens[0] for sentence in split_sentences(draft)}
    max_removed_count, max_added_count = _MAX_REMOVED_AND_ADDED_WORD_COUNTS[style]

    def list_remainders(token: Token, *, may_change_case: bool) -> list[str]:
        remainder = draft[token.start :]
        if is_japanese(token.text) or has_japanese(draft) or not token.text[0].isalnum():
            return [" " * (draft[token.start - 1 : token.start] == " ") + remainder]
        if not may_change_case or token in names or token.normalized.partition("'")[0] == "i":
            return [f" {remainder}"]
        return [
            f" {remainder[0].lower()}{remainder[1:]}",
            *(f"{space}{remainder[0].upper()}{remainder[1:]}" for space in ("", " ")),
        ]

    for index, first_token in enumerate([*tokens, None]):
        if first_token in inner_tokens:
            continue
        remainders = []
        for token in [*tokens, None][index : index + max_removed_count + 1]:
            may_change_case = not initial_tokens.isdisjoint((first_token, token))
            remainders += list_remainders(token, may_change_case=may_change_case) if token else [""]
            if token in protected_tokens:
                break
        yield Outline(tokens[index - 1].end if index else 0, [FixedText(remainders, 0, max_added_count)])


def build_fill_request(
    template: str, word_count: int | None, finder: InvariantFinder, rules: Sequence[str]
) -> GenerationRequest:
    """`template` has gaps. The fixed texts around them are the beginning, the required phrases and the ending."""
    wording, is_japanese_text = get_wording(template), has_japanese(template)
    beginning, *pieces = GAP_PATTERN.split(template)
    fixed_word_count, (min_gap, max_gap) = len(list_words(template)), _DEFAULT_GAP_WORD_COUNTS
    if word_count:
        mean_gap = max((word_count - fixed_word_count) / len(pieces), 1)
        min_gap, max_gap = max(round(0.8 * mean_gap), 1), round(1.2 * mean_gap) + 1
    fixed_texts = [
        FixedText(_list_joins(piece, finder, is_japanese_text=is_japanese_text), min_gap, max_gap) for piece in pieces
    ]
    return GenerationRequest(
        system_prompt=wording.system,
        instruction=wording.fill.format(
            word_count=word_count or fixed_word_count + len(pieces) * (min_gap + max_gap) // 2
        ),
        text=template,
        server_rules=rules,
        contrast_instruction=None,
        trunk=beginning,
        outlines=[Outline(len(beginning), fixed_texts)],
        is_allowed=partial(_is_allowed_token, finder=finder, is_japanese_text=is_japanese_text),
        tokens_per_word=_JAPANESE_TOKENS_PER_WORD if is_japanese_text else 1,
        min_join_score=_MIN_FILL_JOIN_SCORE_PER_GAP * len(pieces),
        max_score_deficit=_MAX_FILL_SCORE_DEFICIT,
    )


def _list_joins(piece: str, finder: InvariantFinder, *, is_japanese_text: bool) -> list[str]:
    """Return `piece` with each thing that can separate it from the gap. A common word's capital starts a sentence."""
    if not piece:
        return ["。" if is_japanese_text else "."]
    if is_japanese_text or piece[0] in ".,!?:;":
        return [piece]
    first_token = list_tokens(piece)[0]
    starts_sentence = (
        first_token.text.istitle() and len(first_token.text) > 1 and first_token not in finder.find_names(piece)
    )
    return [f"{separator} {piece}" for separator in (".!" if starts_sentence else [""])]
