"""Edits from the account's own ads: modifiers that the model favors, and short sentences of ads that won."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np

from adwhy.core.results import TermEffect
from adwhy.models.fitted_model import FittedModel
from adwhy.tasks import drafts
from adwhy.tasks.drafts import CATEGORY_BY_MODIFIER, Edit, EditSuggester, ReferenceAd, ReferenceAds, RowCells
from adwhy.tasks.write.casing import convert_to_sentence_case
from adwhy.tasks.write.changes import list_words
from adwhy.tasks.write.invariants import InvariantFinder
from adwhy.tasks.write.rule_edits import append_sentence, find_call_to_action
from adwhy.tasks.write.wording import has_japanese

_MIN_AD_COUNT = 3
_MAX_PROBE_COUNT, _MAX_MODIFIER_COUNT, _MAX_SENTENCE_COUNT = 40, 4, 3
_CACHED_AUDIENCE_COUNT = 64


class WinningPhrases:
    def __init__(self, model: FittedModel, reference_ads: ReferenceAds, finder: InvariantFinder) -> None:
        self._model, self._reference_ads, self._finder = model, reference_ads, finder
        self._suggester = EditSuggester(reference_ads, model.metadata.roles.text)
        self.names = self._suggester.protected_names
        self._rank_modifiers_cached = lru_cache(_CACHED_AUDIENCE_COUNT)(self._rank_modifiers)

    @cached_property
    def _nouns_by_modifier(self) -> dict[str, set[str]]:
        """The account's most frequent adjectives, and the words that follow them. None may imply a price."""
        lexicon = self._model.metadata.lexicon
        ad_counts = {
            modifier: lexicon.get_document_frequency((modifier.rstrip("なの"),))
            for modifier, category in CATEGORY_BY_MODIFIER.items()
            if category not in ("value", "intensifier", "neutral")
        }
        modifiers = sorted(ad_counts, key=lambda modifier: -ad_counts[modifier])[:_MAX_PROBE_COUNT]
        nouns: dict[str, set[str]] = {modifier: set() for modifier in modifiers if ad_counts[modifier] >= _MIN_AD_COUNT}
        for kind, *words in (feature.split(" ") for feature in lexicon.document_frequencies):
            if kind == "pair" and words[0] in nouns and not drafts.is_person_noun(words[-1]):
                nouns[words[0]].add(words[-1])
        return nouns

    def _rank_modifiers(self, column: str, fields: tuple[tuple[str, str | float | None], ...]) -> list[TermEffect]:
        """Score each modifier alone as the text, for one audience. An edit's own effect is measured later."""
        if not (modifiers := list(self._nouns_by_modifier)):
            return []
        cells = dict.fromkeys(self._model.metadata.roles.inputs) | dict(fields)
        scores = drafts.score_ads(self._model, [cells | {column: modifier} for modifier in modifiers])
        effects = (scores - np.median(scores)).tolist()
        term_effects = [TermEffect(modifier, effect, 0, 0) for modifier, effect in zip(modifiers, effects, strict=True)]
        return sorted((item for item in term_effects if item.effect > 0), key=lambda item: -item.effect)

    def iterate_modifier_edits(self, cells: RowCells, column: str, draft: str) -> Iterator[Edit]:
        """Yield the removals of optional modifiers, and if the model has skill, the additions of its favorites."""
        metadata = self._model.metadata
        fields = tuple((name, cells[name]) for name in metadata.roles.field)
        term_effects = self._rank_modifiers_cached(column, fields) if metadata.backtest.beats_baseline else []
        nouns_by_term = {item: self._nouns_by_modifier[item.term] for item in term_effects}
        added_modifiers = set()
        for edit in self._suggester.generate_all_edits(cells, column, draft, nouns_by_term):
            added_modifiers.add(edit.added)
            if len(added_modifiers - {""}) > _MAX_MODIFIER_COUNT:
                return
            yield edit

    @cached_property
    def _ads_by_sentence(self) -> dict[tuple[str, str], list[ReferenceAd]]:
        """By column and sentence: the calls to action that recur in better than average ads, the best first."""
        ads_by_sentence = defaultdict(list)
        for ad in self._reference_ads.ads:
            for column in self._model.metadata.roles.text:
                text = str(ad.cells[column] or "")
                if ending := find_call_to_action(text):
                    ads_by_sentence[column, convert_to_sentence_case(ending.strip(), self._finder)].append(ad)
        winning_items = [
            (key, ads)
            for key, ads in ads_by_sentence.items()
            if len({ad.title for ad in ads}) >= _MIN_AD_COUNT and _sum_effects(ads) > 0
        ]
        return dict(sorted(winning_items, key=lambda item: -_sum_effects(item[1]) / len(item[1]) ** 0.5))

    def iterate_sentence_edits(self, column: str, draft: str) -> Iterator[Edit]:
        """Yield the draft with a winning call to action, in place of its own if it has one."""
        if not self._model.metadata.backtest.beats_baseline:
            return
        body = draft.removesuffix(find_call_to_action(draft)).rstrip()
        sentences = [
            (sentence, ads)
            for (sentence_column, sentence), ads in self._ads_by_sentence.items()
            if sentence_column == column and has_japanese(sentence) == has_japanese(draft)
        ]
        for sentence, ads in sentences[:_MAX_SENTENCE_COUNT]:
            yield Edit(column, append_sentence(body, sentence), "", sentence, str(ads[0].cells[column]))

    def has_used_phrase(self, text: str) -> bool:
        """Return whether the training ads had every word pair of `text`, so that the model can judge it."""
        return self._model.metadata.lexicon.get_document_frequency(tuple(list_words(text))) >= _MIN_AD_COUNT


def _sum_effects(ads: Sequence[ReferenceAd]) -> float:
    return sum(ad.posterior_effect for ad in ads)
