"""Suggested edits to a draft: remove a modifier that hurts, or add one from the winning ads of the same audience.

`modifiers.py` finds where the grammar allows an edit, and `protected_spans.py` the spans that no edit may touch.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product

from adwhy.core.results import RowExplanation, TermEffect
from adwhy.preprocessing.morphemes import tag_words
from adwhy.preprocessing.tokenization import is_japanese, normalize_word, split_words
from adwhy.tasks.drafts.modifiers import (
    CATEGORY_BY_MODIFIER,
    ModifierSlot,
    find_modifier_slots,
    has_modifier,
    is_adjective,
    is_person_noun,
    is_product_noun,
    rewrite_slot,
)
from adwhy.tasks.drafts.protected_spans import NAME_HEADERS, ProperName, extract_proper_names, find_protected_spans
from adwhy.tasks.drafts.results import Edit, ReferenceAd, ReferenceAds, RowCells
from adwhy.tasks.drafts.sentences import apply_case_style, split_sentences

_MAX_PHRASE_COUNT, _MIN_NEGATIVE_EFFECT_SIZE = 8, 0.02
_OPINION_CATEGORIES = frozenset({"praise", "reaction"})
_MAX_LABELED_TEXT_LENGTH = 50
"""In a longer text, a noun is often incidental and the label would describe something else."""
_LABEL_DELIMITERS = frozenset(":[]【】<>〈〉《》≪≫")


@dataclass
class _CandidatePhrase:
    """A modifier with a positive effect, and its uses in the account's ads."""

    term_effect: TermEffect
    modifier: str
    """The attributive form: 丈夫な for the term 丈夫."""
    nouns: set[str] = field(default_factory=set)
    """The nouns that it has modified."""
    sources: list[tuple[ReferenceAd, str]] = field(default_factory=list)
    """Ads that beat the average, each with the text that has the modifier."""

    def can_modify_noun(self, noun: str) -> bool:
        return is_japanese(noun) == is_japanese(self.modifier) and (noun in self.nouns or is_product_noun(noun))

    def can_label_noun(self, noun: str) -> bool:
        """A quality labels goods. An opinion labels only what it has modified before."""
        category = CATEGORY_BY_MODIFIER[self.modifier]
        if category in {"attribute", "value"}:
            return is_product_noun(noun) and self.can_modify_noun(noun)
        return category in {"reaction", "reputation"} and noun in self.nouns

    def can_fill_slot(self, slot: ModifierSlot) -> bool:
        if slot.is_product and self.can_modify_noun(slot.noun):
            return True
        categories = {CATEGORY_BY_MODIFIER[self.modifier], CATEGORY_BY_MODIFIER.get(slot.modifier)}
        return (categories <= _OPINION_CATEGORIES or categories == {"reputation"}) and slot.noun in self.nouns


class EditSuggester:
    def __init__(self, reference_ads: ReferenceAds, text_columns: Sequence[str]) -> None:
        self._audience_columns = reference_ads.audience_columns
        ads_by_text = defaultdict(list)
        for ad, column in product(reference_ads.ads, text_columns):
            ads_by_text[str(ad.cells[column] or "")].append(ad)
        self.protected_names: set[ProperName] = set().union(
            *map(extract_proper_names, ads_by_text), *(extract_field_names(ad.cells) for ad in reference_ads.ads)
        )
        self._phrases = [
            _CandidatePhrase(term_effect, modifier)
            for term_effect in reference_ads.term_effects
            for modifier in (term_effect.term, f"{term_effect.term}な", f"{term_effect.term}の")
            if term_effect.effect > 0 and is_adjective(modifier)
        ]
        for text, ads in ads_by_text.items():
            self._index_text(text, ads)

    def _index_text(self, text: str, ads: Sequence[ReferenceAd]) -> None:
        normalized = normalize_word(text)
        phrases = [phrase for phrase in self._phrases if phrase.modifier in normalized]
        if not phrases:
            return
        # An offer beside a modifier does not change what the modifier says of the product.
        spans = [span for span in find_protected_spans(text, self.protected_names) if span.kind in {"negation", "name"}]
        for slot, phrase in product(find_modifier_slots(text), phrases):
            if slot.modifier == phrase.modifier and not any(span.overlaps(slot.start, slot.end) for span in spans):
                if not is_person_noun(slot.noun):
                    phrase.nouns.add(slot.noun)
                phrase.sources += [(ad, text) for ad in ads if ad.posterior_effect > 0]

    def generate_edits(self, draft: RowCells, explanation: RowExplanation) -> Iterator[Edit]:
        """Yield unscored edits. `explanation` is that of `draft`."""
        names = self.protected_names | extract_field_names(draft)
        slots = [
            (column, slot) for column, text in explanation.texts.items() for slot in _find_editable_slots(text, names)
        ]
        for column, slot in slots:
            if _is_removable(slot) and _has_negative_effect(explanation, column, slot):
                yield from _build_edit(column, explanation.texts[column], slot, "", None)
        for phrase, source in islice(self._select_phrases(draft, explanation), _MAX_PHRASE_COUNT):
            yield from _add_phrase(phrase, source, explanation.texts, slots, names)

    def generate_all_edits(
        self, draft: RowCells, column: str, text: str, nouns_by_term: Mapping[TermEffect, set[str]]
    ) -> Iterator[Edit]:
        """Yield every removal from `text`, then each addition of the terms, which need no reference ad.

        A term is a modifier's attributive form, and maps to the nouns that it has modified.
        """
        names = self.protected_names | extract_field_names(draft)
        slots = [(column, slot) for slot in _find_editable_slots(text, names)]
        for _, slot in slots:
            if slot.modifier and _is_removable(slot):
                yield from _build_edit(column, text, slot, "", None)
        for term_effect, nouns in nouns_by_term.items():
            stem = term_effect.term.rstrip("なの")
            if stem not in normalize_word(text):
                phrase = _CandidatePhrase(replace(term_effect, term=stem), term_effect.term, nouns)
                yield from _add_phrase(phrase, None, {column: text}, slots, names)

    def _select_phrases(self, draft: RowCells, explanation: RowExplanation) -> Iterator[tuple[_CandidatePhrase, str]]:
        """Yield each phrase that `draft` lacks, with the text of a winning ad of the same audience."""
        draft_text = normalize_word(" ".join(explanation.texts.values()))
        # Lemmas match other spellings of a Japanese word: オススメ and おすすめ.
        lemmas = {token.lemmas for token in tag_words(draft_text) if token.lemmas}
        for phrase in self._phrases:
            term_effect = phrase.term_effect
            is_present = term_effect.term in draft_text or tag_words(phrase.modifier)[0].lemmas in lemmas
            if not is_present and (not term_effect.field or draft.get(term_effect.field) == term_effect.audience):
                sources = (
                    text
                    for ad, text in phrase.sources
                    if all(draft.get(column) in (None, ad.cells[column]) for column in self._audience_columns)
                )
                if source := next(sources, None):
                    yield phrase, source


def extract_field_names(cells: RowCells) -> set[ProperName]:
    return {
        tuple(normalize_word(word.text) for word in split_words(str(value)))
        for column, value in cells.items()
        if value and normalize_word(column) in NAME_HEADERS
    }


def _find_editable_slots(text: str, names: Collection[ProperName]) -> Iterator[ModifierSlot]:
    spans = find_protected_spans(text, names)
    for slot in find_modifier_slots(text):
        is_protected = any(span.overlaps(*slot.context_span) for span in spans)
        if not is_protected and CATEGORY_BY_MODIFIER.get(slot.modifier) != "value":
            yield slot


def _is_removable(slot: ModifierSlot) -> bool:
    """An opinion is optional anywhere. Another modifier may restrict its noun, unless that is the product."""
    category = CATEGORY_BY_MODIFIER.get(slot.modifier)
    return slot.is_product or category in {*_OPINION_CATEGORIES, "reputation", "intensifier"}


def _has_negative_effect(explanation: RowExplanation, column: str, slot: ModifierSlot) -> bool:
    return bool(slot.modifier) and any(
        part.column == column
        and part.effect < -_MIN_NEGATIVE_EFFECT_SIZE
        and (part.start or 0) <= slot.start < (part.end or 0)
        for part in explanation.parts
    )


def _add_phrase(
    phrase: _CandidatePhrase,
    source: str | None,
    texts: dict[str, str],
    slots: Sequence[tuple[str, ModifierSlot]],
    names: Collection[ProperName],
) -> Iterator[Edit]:
    edits = [
        edit
        for column, slot in slots
        if phrase.can_fill_slot(slot)
        for edit in _build_edit(column, texts[column], slot, phrase.modifier, source)
    ]
    yield from edits or _build_label_edit(phrase, source, texts, names)


def _build_edit(column: str, text: str, slot: ModifierSlot, modifier: str, source: str | None) -> Iterator[Edit]:
    if edited_text := rewrite_slot(text, slot, modifier):
        yield Edit(column, edited_text, text[slot.start : slot.end], modifier, source)


def _build_label_edit(
    phrase: _CandidatePhrase, source: str | None, texts: dict[str, str], names: Collection[ProperName]
) -> Iterator[Edit]:
    """Prepend the term as a label to the first non-blank text. A label needs no modifier slot."""
    column = next(filter(texts.get, texts), None)
    if column is None or not _can_prepend_label(texts[column], phrase, names):
        return
    text, term = texts[column], phrase.term_effect.term
    case_style = split_sentences(text)[0].clauses[0].case_style
    label = f"【{term}】" if is_japanese(term) else f"{apply_case_style(term, case_style, is_initial=True)}: "
    yield Edit(column, label + text.lstrip(), "", term, source)


def _can_prepend_label(text: str, phrase: _CandidatePhrase, names: Collection[ProperName]) -> bool:
    """Return whether the first sentence has a noun that `phrase` can describe, and no label or modifier yet."""
    sentences = split_sentences(text)
    if not sentences or len(text) > _MAX_LABELED_TEXT_LENGTH or _LABEL_DELIMITERS.intersection(normalize_word(text)):
        return False
    tokens, spans = sentences[0].tokens, find_protected_spans(text, names)
    first_character = tokens[0].text[0]
    if len(sentences[0].clauses) > 1 or not first_character.isalnum() or first_character.islower():
        return False
    words = [token.normalized for token in tokens if not any(span.overlaps(token.start, token.end) for span in spans)]
    return any(map(phrase.can_label_noun, words)) and not has_modifier(text[: tokens[-1].end])
