"""The removal effects of terms and tags in a sample of ads.

Each removal of a term encodes a text again. So a regression of the ads' scores first selects the terms that may have a
detectable effect, and each is removed from only some of its ads.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from adwhy.core.results import Part, TermEffect
from adwhy.data.input_rows import InputRows
from adwhy.explain.cells import build_field_parts, build_word_parts, mask_cells
from adwhy.explain.phrase_units import iterate_phrase_ranges
from adwhy.explain.term_effects import MIN_TERM_AD_COUNT, Term, TermSupport, estimate_term_effect, find_audience_fields
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes.within_group import RateOutcome
from adwhy.preprocessing.tokenization import is_stop_word, normalize_word
from adwhy.stats.arrays import Floats

_AudienceFields = dict[str, list[str]]
"""By field, each row's value."""

_MAX_SCREENED_TERM_COUNT, _MAX_TERM_COUNT = 600, 40
_SCREENING_PENALTY = 1.0
_MIN_EFFECT_RATIO, _MIN_DEVIATION_RATIO = 0.5, 0.4
"""Of the smallest detectable effect. The regression splits an effect among terms that occur together."""
_MIN_REMOVAL_COUNT, _MAX_REMOVAL_COUNT, _REMOVAL_COUNT_PER_AUDIENCE = 6, 12, 4
"""For each term. The last is added for an audience that the others miss."""
_ENCODED_WORD_BUDGET = 20_000


@dataclass(frozen=True)
class SampledAds:
    model: FittedModel
    outcome: RateOutcome
    rows: InputRows
    """A term is removed from its first rows, so their order must be random."""

    def estimate_tag_effects(
        self, column: str, ad_counts: Mapping[object, int], audience_columns: Sequence[str]
    ) -> tuple[TermEffect, ...]:
        """Estimate the effect of each value of a field. `ad_counts` are by value, over the whole account."""
        support = TermSupport(lambda term: ad_counts.get(term[0], 0), self.outcome.compute_noise_std())
        audiences = {name: [str(cells[name] or "") for cells in self._cells] for name in audience_columns}
        removals = [(index, [Part(column, cells[column])]) for index, cells in enumerate(self._cells) if cells[column]]
        effects_by_value: dict[str, dict[int, float]] = defaultdict(dict)
        for (row_index, (part,)), effect in zip(removals, self._compute_removal_effects(removals), strict=True):
            effects_by_value[part.text][row_index] = effect
        tag_effects = (
            tag_effect
            for value, effect_by_row in effects_by_value.items()
            for tag_effect in estimate_term_effect((value,), effect_by_row, audiences, support)
        )
        return tuple(sorted(tag_effects, key=lambda tag_effect: -tag_effect.effect))

    def estimate_term_effects(self) -> list[TermEffect]:
        """Return the detectable effects of words and phrases, strongest first."""
        support = TermSupport(self.model.metadata.lexicon.get_document_frequency, self.outcome.compute_noise_std())
        fields_by_term = self._screen_terms(support)
        word_counts = [len(cells[column].split()) for cells in self._cells for column in self.model.metadata.roles.text]
        affordable_count = _ENCODED_WORD_BUDGET / (1 + len(fields_by_term) * np.mean(word_counts or [0]))
        count = int(np.clip(affordable_count, _MIN_REMOVAL_COUNT, _MAX_REMOVAL_COUNT))
        rows_by_term = {term: list(self._sample_rows(term, count, fields)) for term, fields in fields_by_term.items()}
        removals = [
            (index, self._occurrences[term][index]) for term, indices in rows_by_term.items() for index in indices
        ]
        effects = iter(self._compute_removal_effects(removals))
        term_effects = [
            replace(term_effect, ads=self._count_ads(term, term_effect))
            for term, row_indices in rows_by_term.items()
            for term_effect in estimate_term_effect(
                term, dict(zip(row_indices, effects, strict=False)), fields_by_term[term], support
            )
        ]
        return sorted(term_effects, key=lambda term_effect: -abs(term_effect.effect))

    @cached_property
    def _cells(self) -> list[dict[str, Any]]:
        return self.rows.inputs.to_dicts()

    @cached_property
    def _audience_fields(self) -> _AudienceFields:
        return find_audience_fields([build_field_parts(cells, self.model.metadata.roles) for cells in self._cells])

    @cached_property
    def _occurrences(self) -> dict[Term, dict[int, list[Part]]]:
        """The words of each term's first occurrence, by row index."""
        metadata = self.model.metadata
        occurrences: dict[Term, dict[int, list[Part]]] = defaultdict(dict)
        for row_index, cells in enumerate(self._cells):
            words = build_word_parts(cells, metadata.roles)
            for indices in iterate_phrase_ranges(words, cells, metadata.lexicon.phrases):
                term = tuple(normalize_word(words[index].text) for index in indices)
                if len(term) > 1 or not is_stop_word(term[0]):
                    occurrences[term].setdefault(row_index, words[indices.start : indices.stop])
        return occurrences

    @cached_property
    def _output(self) -> Floats:
        return self._predict_output(self.rows)

    def _predict_output(self, rows: InputRows) -> Floats:
        distinct_rows, inverse_indices = rows.deduplicate_rows()
        return self.model.predict_outputs(distinct_rows).outputs[self.outcome.name][inverse_indices]

    def _compute_removal_effects(self, removals: Sequence[tuple[int, list[Part]]]) -> list[float]:
        """Each removal is a row index and its masked parts. The masked texts are cached for the next report."""
        if not removals:
            return []
        row_indices = np.array([row_index for row_index, _ in removals])
        rows, output = self.rows.take(row_indices), self._output[row_indices]
        masked_cells = [mask_cells(self._cells[row_index], parts) for row_index, parts in removals]
        masked_rows = replace(rows, inputs=pl.DataFrame(masked_cells, schema=rows.inputs.schema))
        masked_scores = self.outcome.compute_scores(masked_rows, self._predict_output(masked_rows), output)
        return list((self.outcome.compute_scores(rows, output, output) - masked_scores).tolist())

    def _screen_terms(self, support: TermSupport) -> dict[Term, _AudienceFields]:
        """Select terms by their ridge coefficient over the smallest detectable effect, in the best audience.

        Return for each the fields between whose audiences its effect may differ.
        """
        terms = [
            term
            for term, rows in sorted(self._occurrences.items(), key=lambda item: -len(item[1]))
            if len(rows) >= MIN_TERM_AD_COUNT and support.count_training_ads(term) >= MIN_TERM_AD_COUNT
        ][:_MAX_SCREENED_TERM_COUNT]
        if not terms:
            return {}
        presence = np.zeros((len(self.rows), len(terms)))
        for term_index, term in enumerate(terms):
            presence[list(self._occurrences[term]), term_index] = 1
        one_hots = [np.array(values)[:, None] == np.unique(values) for values in self._audience_fields.values()]
        column_fields = np.repeat(["", *self._audience_fields], [1, *(one_hot.shape[1] for one_hot in one_hots)])
        audiences = np.column_stack([np.ones(len(presence)), *one_hots])
        design = np.hstack([presence, audiences])
        scores = self.outcome.compute_scores(self.rows, self._output, self._output)
        scores = scores - self.outcome.intercepts.predict_intercepts(self.rows)[0]
        penalty = _SCREENING_PENALTY * np.eye(design.shape[1])
        coefficients = np.linalg.solve(design.T @ design + penalty, (scores - scores.mean()) @ design)
        residuals = scores - scores.mean() - design @ coefficients
        counts = presence.T @ audiences
        deviations = (presence.T * residuals) @ audiences / counts.clip(1)
        training_counts = np.array(list(map(support.count_training_ads, terms)))[:, None] * counts / counts[:, :1]
        scales = np.sqrt(training_counts) / support.compute_min_detectable_effect(1)
        ratios = (scales * np.abs(coefficients[: len(terms), None] + deviations)).max(axis=1)
        is_deviant = scales * np.abs(deviations) > _MIN_DEVIATION_RATIO
        return {
            terms[index]: {
                field: values
                for field, values in self._audience_fields.items()
                if field in column_fields[is_deviant[index]]
            }
            for index in np.argsort(-ratios)[:_MAX_TERM_COUNT]
            if ratios[index] > _MIN_EFFECT_RATIO
        }

    def _sample_rows(self, term: Term, min_count: int, fields: _AudienceFields) -> Iterator[int]:
        counts: Counter[tuple[str, str]] = Counter()
        for rank, row_index in enumerate(self._occurrences[term]):
            audiences = [(field, values[row_index]) for field, values in fields.items()]
            if rank < min_count or any(counts[audience] < _REMOVAL_COUNT_PER_AUDIENCE for audience in audiences):
                counts.update(audiences)
                yield row_index

    def _count_ads(self, term: Term, term_effect: TermEffect) -> int:
        """Count the sample's ads that have the term and the effect's audience."""
        if term_effect.field is None:
            return len(self._occurrences[term])
        values = self._audience_fields[term_effect.field]
        return sum(values[row_index] == term_effect.audience for row_index in self._occurrences[term])
