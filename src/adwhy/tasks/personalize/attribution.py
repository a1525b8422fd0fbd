"""Shapley values of the columns behind each subject's predicted response."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adwhy.core.results import Part
from adwhy.explain.game import Query
from adwhy.explain.shapley import compute_shapley_values
from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.personalize.response_data import ResponseData
from adwhy.tasks.personalize.response_model import ResponseModel

HISTORY_PART, SCREENED_PART = "(history)", "(screened)"
_BACKGROUND_ROW_COUNT, _QUERIES_PER_PART = 10, 8


@dataclass(frozen=True)
class ResponseGame:
    """Row `i` is subject `i` with one variant. A masked column takes the values of the background rows, in turn.

    Without its history a subject has no personal effects, and without its screened columns it has another subject's.
    """

    model: ResponseModel
    data: ResponseData
    variants: Floats
    """Each explained subject's variant, shape (subjects, variant_features)."""
    columns: Sequence[str]
    background_indices: Ints

    @property
    def parts(self) -> Sequence[Sequence[Part]]:
        return [[Part(column, "") for column in self.columns]] * len(self.variants)

    def score_masked(self, queries: Sequence[Query]) -> Floats:
        """All queries must be of one row."""
        subject_id, data, population = queries[0].row_index, self.data, self.model.population
        background, fold_id = data.rows.take(self.background_indices), population.fold_by_subject[subject_id]
        screened = population.screened_features[fold_id]
        own_features = np.hstack([self.variants[subject_id], data.subject_fields[subject_id], screened[subject_id]])
        other_features = np.hstack([background.variants, background.fields, screened[background.subject_ids]])
        names = [*data.variant_names, *data.field_names, *[SCREENED_PART] * screened.shape[1], HISTORY_PART]
        is_masked = np.zeros((len(queries), len(self.columns)), dtype=bool)
        for mask, query in zip(is_masked, queries, strict=True):
            mask[list(query.masked_indices)] = True
        is_masked = is_masked[:, [self.columns.index(name) for name in names]]
        features = np.where(is_masked[:, None, :-1], other_features, own_features).reshape(-1, len(own_features))
        variants, fields = np.hsplit(features, [len(data.variant_names)])
        coefficients = np.outer(~is_masked[:, -1], self.model.effects.subject_coefficients[subject_id])
        scores = self.model.add_personal_effects(
            variants, population.models[fold_id].predict(variants, fields), coefficients.repeat(len(other_features), 0)
        )
        return np.asarray(scores.reshape(len(queries), -1).mean(axis=1))


def explain_responses(model: ResponseModel, data: ResponseData, variants: Floats, seed: int) -> dict[str, Floats]:
    """Return each column's Shapley values, shape (len(variants),), for the first subjects with these `variants`."""
    rng = np.random.default_rng(seed)
    has_screened = any(features.size for features in model.population.screened_features)
    columns = [*dict.fromkeys([*data.variant_names, *data.field_names]), *[SCREENED_PART] * has_screened, HISTORY_PART]
    game = ResponseGame(
        model, data, variants, columns, rng.permutation(len(data.rows.outcomes))[:_BACKGROUND_ROW_COUNT]
    )
    query_count = max(64, _QUERIES_PER_PART * len(columns))
    values = np.array([compute_shapley_values(game, index, query_count, rng) for index in range(len(variants))])
    return dict(zip(columns, values.reshape(len(variants), len(columns)).T, strict=True))
