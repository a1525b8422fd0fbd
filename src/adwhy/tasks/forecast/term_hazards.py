"""The few words and field values whose ads are stopped more or less often than their metrics predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from adwhy.data.roles import ColumnRoles
from adwhy.preprocessing.tokenization import is_stop_word, normalize_word, split_words
from adwhy.stats.arrays import Floats

Term = tuple[str, str]
"""A field and its value, or an empty string and a normalized word."""

_MAX_TERM_COUNT = 10
_MIN_EXPECTED_STOP_COUNT = 2
_PRIOR_STOP_COUNT = 2
_DEVIANCE_MARGIN = 4
"""Added to 2 log(term_count), the largest deviance that noise is expected to give."""


@dataclass(frozen=True)
class TermExtractor:
    roles: ColumnRoles
    medians: dict[str, float]
    """By numeric field. Its only term is a value above the median."""

    @classmethod
    def fit(cls, inputs: pl.DataFrame, roles: ColumnRoles) -> "TermExtractor":
        numbers = inputs.select(roles.field).select(pl.selectors.numeric().median().fill_null(0))
        return cls(roles, numbers.row(0, named=True) if numbers.width else {})

    def extract_terms(self, inputs: pl.DataFrame) -> list[set[Term]]:
        """Return the terms of each row."""
        terms_by_row: list[set[Term]] = [set() for _ in range(len(inputs))]
        for column in self.roles.text:
            for terms, text in zip(terms_by_row, inputs[column].to_list(), strict=True):
                terms.update(*map(list_word_terms, text.split()))
        for column in self.roles.field:
            values = inputs[column] > self.medians[column] if column in self.medians else inputs[column]
            for terms, value in zip(terms_by_row, values.to_list(), strict=True):
                terms.update([(column, str(value))] if value else [])
        return terms_by_row


@lru_cache(maxsize=65_536)
def list_word_terms(text: str) -> tuple[Term, ...]:
    words = (normalize_word(word.text) for word in split_words(text))
    return tuple(("", word) for word in words if not is_stop_word(word))


@dataclass(frozen=True)
class TermHazards:
    """Proportional hazards, on the log scale."""

    intercept: float
    effects: dict[Term, float]

    @classmethod
    def fit(cls, terms_by_ad: Sequence[set[Term]], stop_counts: Floats, expected_counts: Floats) -> "TermHazards":
        """Select terms one at a time by their Poisson deviance. The counts have shape (ad_count,)."""
        terms = sorted(set().union(*terms_by_ad))
        index_by_term = {term: index for index, term in enumerate(terms)}
        term_indices = np.array([index_by_term[term] for ad_terms in terms_by_ad for term in ad_terms], dtype=int)
        ad_indices = np.repeat(np.arange(len(terms_by_ad)), list(map(len, terms_by_ad)))
        stop_count, intercept, effects = stop_counts.sum(), 0.0, dict[Term, float]()

        def split_by_term(counts: Floats) -> Floats:
            """Sum over the ads with each term and over the others, shape (2, term_count)."""
            sums = np.bincount(term_indices, counts[ad_indices], len(terms))
            return np.stack([sums, counts.sum() - sums]).clip(1e-9)

        observed = split_by_term(stop_counts)
        for _ in range(_MAX_TERM_COUNT if terms and stop_count else 0):
            expected_counts = expected_counts * stop_count / expected_counts.sum()
            expected = split_by_term(expected_counts)
            deviances = 2 * (observed * np.log(observed / expected)).sum(axis=0)
            index = int(np.argmax(deviances * (expected.min(axis=0) >= _MIN_EXPECTED_STOP_COUNT)))
            if (
                deviances[index] < 2 * np.log(len(terms)) + _DEVIANCE_MARGIN
                or expected[:, index].min() < _MIN_EXPECTED_STOP_COUNT
            ):
                break
            inside, outside = np.log((observed + _PRIOR_STOP_COUNT) / (expected + _PRIOR_STOP_COUNT))[:, index]
            effects[terms[index]] = effects.get(terms[index], 0.0) + inside - outside
            intercept += outside
            expected_counts[ad_indices[term_indices == index]] *= np.exp(inside - outside)
        return cls(intercept, effects)

    def compute_log_ratios(self, terms_by_row: Sequence[set[Term]]) -> Floats:
        """Return each row's log hazard ratio, shape (row_count,)."""
        effects = self.effects.items()
        sums = [sum(effect for term, effect in effects if term in terms) for terms in terms_by_row]
        return np.asarray(self.intercept + np.array(sums))
