"""The mean effects of words and phrases across a table, by audience."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from adwhy.core.results import Part, TermEffect
from adwhy.explain.game import Game
from adwhy.preprocessing.tokenization import is_japanese, is_stop_word, normalize_word, split_words
from adwhy.stats.arrays import Floats

MIN_TERM_AD_COUNT = 3
_CRITICAL_Z = 2.5
_MAX_AUDIENCE_COUNT = 12

Term = tuple[str, ...]


@dataclass(frozen=True)
class TermSupport:
    """The evidence on terms in the model's training data."""

    count_training_ads: Callable[[Term], int]
    noise_std: float
    """The residual standard deviation of one ad's outcome, in units of the score."""

    def compute_min_detectable_effect(self, ad_count: float) -> float:
        """Return the smallest effect that `ad_count` training ads can distinguish from zero."""
        return _CRITICAL_Z * self.noise_std / sqrt(ad_count)


def compute_term_effects(
    game: Game, effects: Sequence[Floats], support: TermSupport, labels: Sequence[str] | None
) -> list[TermEffect]:
    """Aggregate the `effects` of the game's parts by term, strongest first. `labels` name each row's scored label."""
    occurrences: dict[tuple[Term, str | None], dict[int, float]] = defaultdict(dict)
    for row_index, parts in enumerate(game.parts):
        for part, effect in zip(parts, effects[row_index].tolist(), strict=True):
            if part.is_word and not is_stop_word(normalize_word(part.text)):
                term = tuple(normalize_word(word.text) for word in split_words(part.text))
                occurrences[term, labels[row_index] if labels else None].setdefault(row_index, effect)
    audience_fields = find_audience_fields(game.parts)
    term_effects = (
        replace(term_effect, label=label)
        for (term, label), effect_by_row in occurrences.items()
        if len(effect_by_row) >= MIN_TERM_AD_COUNT and support.count_training_ads(term) >= MIN_TERM_AD_COUNT
        for term_effect in estimate_term_effect(term, effect_by_row, audience_fields, support)
    )
    return sorted(term_effects, key=lambda term_effect: -abs(term_effect.effect))


def find_audience_fields(parts_by_row: Sequence[Sequence[Part]]) -> dict[str, list[str]]:
    """Return every row's value of each field that has few enough distinct values to define audiences."""
    values_by_field = defaultdict(list)
    for part in (part for parts in parts_by_row for part in parts if part.is_field):
        values_by_field[part.column].append(part.text)
    return {field: values for field, values in values_by_field.items() if 1 < len(set(values)) <= _MAX_AUDIENCE_COUNT}


def estimate_term_effect(
    term: Term, effect_by_row: dict[int, float], audience_fields: dict[str, list[str]], support: TermSupport
) -> list[TermEffect]:
    """Return the term's detectable effects: by audience of the field with the clearest difference, or else overall."""
    training_ad_count, effects = support.count_training_ads(term), np.array(list(effect_by_row.values()))
    overall = TermEffect(_format_term(term), float(effects.mean()), len(effects), training_ad_count)
    candidates, max_gap = [overall], 1.0
    for field, values in audience_fields.items():
        audiences = np.array([values[row_index] for row_index in effect_by_row])
        audience_effects = [
            replace(
                overall, effect=float(effects[audiences == value].mean()), ads=count, audience=str(value), field=field
            )
            for value, count in Counter(audiences).items()
            if value and count >= MIN_TERM_AD_COUNT
        ]
        if len(audience_effects) > 1:
            lowest, *_, highest = sorted(audience_effects, key=lambda term_effect: term_effect.effect)
            effective_fraction = 1 / (len(effects) / lowest.ads + len(effects) / highest.ads)
            min_difference = support.compute_min_detectable_effect(training_ad_count * effective_fraction)
            if (gap := (highest.effect - lowest.effect) / min_difference) > max_gap:
                candidates, max_gap = audience_effects, gap

    def is_detectable(term_effect: TermEffect) -> bool:
        min_effect = support.compute_min_detectable_effect(training_ad_count * term_effect.ads / len(effects))
        return abs(term_effect.effect) > min_effect

    return [candidate for candidate in candidates if candidate.ads >= MIN_TERM_AD_COUNT and is_detectable(candidate)]


def _format_term(term: Term) -> str:
    return ("" if any(map(is_japanese, term)) else " ").join(term)
