"""Grammar rules for where a modifier can be added, removed or replaced.

Only the modifiers of `modifiers.toml` are recognized, and only in the contexts that it lists.
"""

import tomllib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import takewhile
from typing import NamedTuple

import regex

from adwhy.preprocessing.morphemes import Token
from adwhy.preprocessing.tokenization import is_japanese, is_stop_word, normalize_word, split_words
from adwhy.tasks.drafts.sentences import CaseStyle, Clause, apply_case_style, is_cased, split_sentences

_WORD_LISTS: dict[str, dict[str, frozenset[str]]] = {
    section: {name: frozenset(word.replace("_", " ") for word in words.split()) for name, words in lists.items()}
    for section, lists in tomllib.loads(
        files(__package__).joinpath("modifiers.toml").read_text(encoding="utf-8")
    ).items()
}
_ENGLISH_WORD_LISTS, _JAPANESE_WORD_LISTS = _WORD_LISTS["english"], _WORD_LISTS["japanese"]
CATEGORY_BY_MODIFIER = {word: category for category, words in _WORD_LISTS["modifiers"].items() for word in words}
_NON_NOUNS = frozenset(CATEGORY_BY_MODIFIER).union(
    *(_ENGLISH_WORD_LISTS[name] for name in ("determiners", "boundaries", "auxiliaries", "function_words"))
)
DETERMINERS = _ENGLISH_WORD_LISTS["determiners"]
_INTRODUCTION_PATTERN = regex.compile(r"(?:\L<introducers> )*", introducers=_ENGLISH_WORD_LISTS["introducers"])
_ARTICLE_BY_PREFIX = {
    prefix: article
    for name, article in (("takes_a", "a"), ("takes_an", "an"), ("unknown", ""))
    for prefix in _ENGLISH_WORD_LISTS[name]
}
_CONJUNCTIONS = frozenset({",", "and", "&"})
_MAX_NOUN_WORD_COUNT = 3
_MAX_MODIFIER_TOKEN_COUNT = 3
_MAX_CLAUSE_TOKEN_COUNT = 200


class ModifierSlot(NamedTuple):
    """A modifier in a text, or with `start == end` the position for one. Offsets count code points."""

    start: int
    end: int
    modifier: str
    """Normalized; empty for a position."""
    deletion_span: tuple[int, int] | None
    """The span to delete with the modifier, including a conjunction and spaces. None if the phrase needs a modifier."""
    context_span: tuple[int, int]
    """The span that the edit affects, up to the end of the word that is modified."""
    noun: str = ""
    is_product: bool = False
    """Whether the clause presents the noun as the thing advertised, so that it cannot be a competitor's."""
    case_style: CaseStyle = "sentence"
    article: Token | None = None
    """An "a" or "an" directly before the slot."""


def find_modifier_slots(text: str) -> Iterator[ModifierSlot]:
    for sentence in split_sentences(text):
        for clause in sentence.clauses:
            if len(clause.tokens) <= _MAX_CLAUSE_TOKEN_COUNT:
                has_japanese = any(token.tags for token in clause.tokens)
                yield from _find_japanese_slots(clause.tokens) if has_japanese else _find_english_slots(text, clause)


def has_modifier(text: str) -> bool:
    """Return whether `text` has a listed modifier in any position, or in Japanese its stem."""
    words = {normalize_word(word.text) for word in split_words(text)}
    return any(not words.isdisjoint({word, word.rstrip("なの")}) for word in CATEGORY_BY_MODIFIER)


def is_adjective(word: str) -> bool:
    return CATEGORY_BY_MODIFIER.get(word, "intensifier") != "intensifier"


def is_content_word(word: str) -> bool:
    """Return whether a normalized word is neither punctuation nor a function word."""
    is_function_word = is_stop_word(word) or (word.partition("'")[0] in _NON_NOUNS and word not in CATEGORY_BY_MODIFIER)
    return word[0].isalnum() and not is_function_word


def is_known_opener(word: str) -> bool:
    """Return whether ad copy often starts with the word, so that its capital suggests no name."""
    return word in CATEGORY_BY_MODIFIER or word in _ENGLISH_WORD_LISTS["introducers"] or is_known_noun(word)


def is_product_noun(word: str) -> bool:
    return word in _JAPANESE_WORD_LISTS["products"] or _is_listed_noun(word, "products")


def is_person_noun(word: str) -> bool:
    return _is_listed_noun(word, "people")


def _is_listed_noun(noun: str, list_name: str) -> bool:
    return not _ENGLISH_WORD_LISTS[list_name].isdisjoint({noun, noun.removesuffix("s"), noun.removesuffix("es")})


def _is_concrete_noun(word: str) -> bool:
    return any(_is_listed_noun(word, list_name) for list_name in ("products", "concrete_nouns", "people"))


def is_known_noun(word: str) -> bool:
    return _is_concrete_noun(word) or _is_listed_noun(word, "abstract_nouns")


def _is_plural(word: str) -> bool:
    return word.endswith("s") and not word.endswith(("ss", "'s"))


def _find_english_slots(text: str, clause: Clause) -> Iterator[ModifierSlot]:
    tokens = clause.tokens
    words = [token.normalized for token in tokens]
    for index, token in enumerate(tokens):
        previous = tokens[index - 1] if index else None
        if not is_cased(token) or (previous and text[previous.end : token.start] != " "):
            continue
        article = previous if previous and previous.normalized in {"a", "an"} else None
        if CATEGORY_BY_MODIFIER.get(token.normalized) == "intensifier":
            slots = _find_intensifier_slot(clause, index)
        else:
            slots = _find_adjective_slots(clause, words, index)
        for slot in slots:
            # A line break or a tab within the phrase is layout, which a deletion would change.
            if text[slice(*slot.context_span)].isprintable():
                slot_article = article if slot.start == token.start else None
                yield slot._replace(case_style=clause.case_style, article=slot_article)


def _find_intensifier_slot(clause: Clause, index: int) -> Iterator[ModifierSlot]:
    """Skip an intensifier that may be required ("the very idea"), repeated ("very, very soft") or part of a name."""
    tokens = clause.tokens
    token, following = tokens[index], tokens[min(index + 1, len(tokens) - 1)]
    previous = tokens[index - 1].normalized if index else ""
    if is_adjective(following.normalized):
        is_optional = previous in _ENGLISH_WORD_LISTS["determiners"] | _ENGLISH_WORD_LISTS["copulas"] or (
            not previous and clause.case_style == "sentence"
        )
    else:
        is_predicate = following.normalized.isalpha() and following.normalized not in _NON_NOUNS
        is_optional = is_predicate and previous in _ENGLISH_WORD_LISTS["copulas"] | _ENGLISH_WORD_LISTS["subjects"]
    if is_optional:
        deletion = (token.start, following.start)
        yield ModifierSlot(token.start, token.end, token.normalized, deletion, (token.start, following.end))


def _find_adjective_slots(clause: Clause, words: Sequence[str], index: int) -> Iterator[ModifierSlot]:
    """Yield the slots of a noun phrase whose adjectives, at most two, start at `index`."""
    tokens = clause.tokens
    adjective_indices = _match_adjectives(words, index)
    noun_start = adjective_indices[-1] + 1 if adjective_indices else index
    previous = words[index - 1] if index else ""
    prefix = words[:index] if any(map(is_cased, tokens[:index])) else []
    if noun_end := _match_noun(clause, words, noun_start):
        is_product = _is_presented_as_product(prefix, words[noun_end:])
    elif (
        previous in _ENGLISH_WORD_LISTS["determiners"] - {"the"}
        and noun_start < len(words)
        and _is_concrete_noun(words[noun_start])
    ):
        # The end of the phrase is unknown, but its start is certain: "This brilliant video shows".
        noun_end, is_product = noun_start + 1, previous == "our"
    else:
        return
    is_governed = previous in _ENGLISH_WORD_LISTS["determiners"] | _ENGLISH_WORD_LISTS["governors"]
    noun, context_span = words[noun_end - 1], (tokens[index].start, tokens[noun_end - 1].end)
    if (prefix and not is_product and not is_governed) or (previous in {"a", "an"} and _is_plural(noun)):
        return  # In "A classic returns", the modifier is the noun.
    # Without a determiner, a singular may be a verb ("Dress for less"), and the first of two words a brand.
    if not adjective_indices and noun_end == index + 1 and (is_governed or _is_plural(noun)) and previous != "new":
        yield ModifierSlot(context_span[0], context_span[0], "", None, context_span, noun, is_product)
    deletions: list[tuple[int, int] | None] = [None] * len(adjective_indices)
    if len(adjective_indices) == 2:
        first, second = (tokens[adjective_index] for adjective_index in adjective_indices)
        deletions = [(first.start, second.start), (first.end, second.end)]
    elif adjective_indices and _is_complete_phrase(previous, noun, words[noun_end:], is_product=is_product):
        deletions = [(context_span[0], tokens[noun_start].start)]
    for adjective_index, deletion in zip(adjective_indices, deletions, strict=True):
        token = tokens[adjective_index]
        yield ModifierSlot(token.start, token.end, token.normalized, deletion, context_span, noun, is_product)


def _is_complete_phrase(previous: str, noun: str, suffix: Sequence[str], *, is_product: bool) -> bool:
    """Return whether the noun is meaningful without an adjective, unlike "a choice", "feet" or "find the boots"."""
    if previous == "the" and (not is_product or _ENGLISH_WORD_LISTS["boundaries"].isdisjoint(suffix[:1])):
        return False
    if is_known_noun(noun):
        return previous == "our" or _is_concrete_noun(noun)
    return is_product and (previous == "our" or _is_plural(noun))


def _match_adjectives(words: Sequence[str], index: int) -> list[int]:
    """Return the indices of up to two adjectives that start at `index`."""
    if not is_adjective(words[index]):
        return []
    second_index = index + 1 + (index + 1 < len(words) and words[index + 1] in _CONJUNCTIONS)
    has_second_adjective = second_index < len(words) and is_adjective(words[second_index])
    return [index, second_index] if has_second_adjective else [index]


def _match_noun(clause: Clause, words: Sequence[str], start_index: int) -> int | None:
    """Return the end index of the noun or compound noun at `start_index`, or None unless it clearly is one."""
    candidates = words[start_index : start_index + _MAX_NOUN_WORD_COUNT]
    nouns = list(takewhile(lambda word: word.replace("-", "").isalpha() and word not in _NON_NOUNS, candidates))
    if not nouns or not _ENGLISH_WORD_LISTS["compound_heads"].isdisjoint(nouns):
        return None
    end = start_index + len(nouns)
    if end < len(words) and words[end][0].isalnum():
        if words[end] not in _ENGLISH_WORD_LISTS["boundaries"] | _ENGLISH_WORD_LISTS["auxiliaries"]:
            return None
    elif end + 1 < len(words) and words[end] in {".", "/", "@"} and words[end + 1].isalnum():
        return None  # Part of an address.
    if clause.case_style != "sentence":
        # An unknown word may complete a name: "Standard Chartered Cards".
        is_noun = all(map(is_known_noun, nouns))
    else:
        # An unknown last word may be a verb ("Standard boots leak") or an adverb.
        is_noun = is_known_noun(nouns[-1]) or (len(nouns) == 1 and not nouns[0].endswith(("ly", "ed", "ing")))
    return end if is_noun and not any(map(_is_plural, nouns[:-1])) else None


def _is_presented_as_product(prefix: Sequence[str], suffix: Sequence[str]) -> bool:
    """Return whether the words before and after a noun phrase present it as the product."""
    if prefix and prefix[-1] == "our":
        return True
    if not _INTRODUCTION_PATTERN.fullmatch("".join(f"{word} " for word in prefix)):
        return False
    if not _ENGLISH_WORD_LISTS["determiners"].issuperset(prefix) or "our" in prefix:
        return True
    # A bare subject or question may be about any such product: "Plain boots are a waste", "Plain boots?"
    main_clause = takewhile(lambda word: word not in {"that", "which", "you", "we"}, suffix)
    return _ENGLISH_WORD_LISTS["auxiliaries"].isdisjoint(main_clause) and not any("?" in word for word in suffix)


def _find_japanese_slots(tokens: Sequence[Token]) -> Iterator[ModifierSlot]:
    for index, token in enumerate(tokens):
        modifier, noun_start = _match_japanese_modifier(tokens, index)
        end = tokens[noun_start - 1].end if modifier else token.start
        is_independent = _is_japanese_phrase_start(tokens, index)
        follows_location = (
            CATEGORY_BY_MODIFIER.get(modifier) == "reputation" and index and tokens[index - 1].text == "で"
        )
        if noun_start == len(tokens) or tokens[noun_start].start > end or not (is_independent or follows_location):
            continue
        span = (token.start, end)
        if CATEGORY_BY_MODIFIER.get(modifier) == "intensifier":
            if tokens[noun_start].tags[:1] in {("形状詞",), ("形容詞",), ("動詞",), ("接頭辞",), ("名詞",)}:
                yield ModifierSlot(*span, modifier, span, (token.start, tokens[noun_start].end))
            continue
        nouns = list(takewhile(_is_japanese_noun, tokens[noun_start:]))
        if (
            not nouns
            or any(noun.text in _JAPANESE_WORD_LISTS["dependent_nouns"] for noun in nouns)
            or "接尾辞" in nouns[0].tags
        ):
            continue
        suffix = "".join(following.normalized for following in tokens[noun_start + len(nouns) :])
        # In 普通のブーツ処分, the last noun is a predicate.
        has_predicate = len(nouns) > 1 and "サ変可能" in nouns[-1].tags
        is_final = not any(character.isalnum() or character == "?" for character in suffix)
        is_presented = suffix.lstrip("、").startswith(
            tuple(_JAPANESE_WORD_LISTS["presenters"])
        ) and not suffix.startswith("ですか")
        is_product = not has_predicate and (is_final or is_presented)
        is_unmodified = index == 0 or not tokens[index - 1].text.isalnum() or "動詞" in tokens[index - 1].tags
        # おすすめの美容室は？ asks about the modifier.
        is_deletable = is_independent and not suffix.startswith("は?")
        if modifier or (is_unmodified and len(nouns) == 1 and not has_modifier("".join(word.text for word in tokens))):
            context_span, deletion = (token.start, nouns[-1].end), span if modifier and is_deletable else None
            yield ModifierSlot(
                *span, modifier, deletion, context_span, nouns[-1].normalized, is_product and is_independent
            )


def _match_japanese_modifier(tokens: Sequence[Token], index: int) -> tuple[str, int]:
    """Return the listed modifier at `index`, or an empty string, and the index after it."""
    for end in range(min(index + _MAX_MODIFIER_TOKEN_COUNT, len(tokens)), index, -1):
        candidate = "".join(token.normalized for token in tokens[index:end])
        if candidate in CATEGORY_BY_MODIFIER and is_japanese(candidate):
            return candidate, end
    return "", index


def _is_japanese_noun(token: Token) -> bool:
    return token.tags[:1] in {("名詞",), ("接頭辞",)} or token.tags[:2] == ("接尾辞", "名詞的")


def _is_japanese_phrase_start(tokens: Sequence[Token], index: int) -> bool:
    """Return False if an earlier word depends on the one at `index`: 神戸で人気の, 色がおしゃれな, 軽くて丈夫な."""
    earlier_words = [token for token in tokens[:index] if any(map(str.isalnum, token.text))]
    if not earlier_words:
        return True
    previous = earlier_words[-1]
    if previous.end < tokens[index].start:
        is_after_label = tokens[index - 1].normalized in {"】", "]", ">", "》", "/", "|"}
        return previous.text == "は" or (is_after_label and "助詞" not in previous.tags)
    if previous.text == "の":
        # の can mark the subject of an adjective in -い: 音の美しいピアノ.
        return "形容詞" not in tokens[index].tags
    return previous.inflection == "連体形" or previous.text == "は"


def rewrite_slot(text: str, slot: ModifierSlot, modifier: str) -> str | None:
    """Put the lower-case `modifier` in the slot, or delete the slot's modifier if it is empty.

    Capitals and "a" or "an" are adjusted. Return None if the slot cannot be empty or the article is unknown.
    """
    span = (slot.start, slot.end) if modifier else slot.deletion_span
    if span is None:
        return None
    start, end = span
    before, after = text[:start], text[end:]
    if is_japanese(text[slot.start]):
        return before + modifier + after
    is_initial = start == slot.start and text[start].isupper()
    if not modifier:
        after = after[0].upper() + after[1:] if is_initial else after
    elif slot.modifier:
        after = apply_case_style(modifier, slot.case_style, is_initial=is_initial) + after
    else:
        noun, after = text[slice(*slot.context_span)], text[slot.context_span[1] :]
        noun = noun.lower() if slot.case_style == "sentence" else noun
        after = f"{apply_case_style(modifier, slot.case_style, is_initial=is_initial)} {noun}{after}"
    if not slot.article:
        return before + after
    article = _select_article(normalize_word(after[:10]))
    cased_article = article.upper() if slot.case_style == "upper" else slot.article.text[0] + article[1:]
    return before[: slot.article.start] + cased_article + before[slot.article.end :] + after if article else None


def _select_article(word: str) -> str:
    """Return "a" or "an", or an empty string if the spelling does not tell."""
    prefixes = (word[:length] for length in range(len(word), 0, -1))
    default = "a" if word[0].isascii() else ""
    return next((_ARTICLE_BY_PREFIX[prefix] for prefix in prefixes if prefix in _ARTICLE_BY_PREFIX), default)
