"""Population models that are cross-fitted by subject, plus each subject's own departure from them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.stats.arrays import Bools, Floats, Ints, factorize_values
from adwhy.stats.learners import CROSS_FIT_FOLD_COUNT, assign_random_folds
from adwhy.stats.personal_effects import FilteredEffects, filter_personal_effects, fit_prior_variances
from adwhy.stats.screening import screen_columns
from adwhy.tasks.personalize.population_model import PopulationModel
from adwhy.tasks.personalize.response_data import ResponseData, ResponseRows

_MAX_COMPONENT_COUNT = 12
_MAX_SCREENED_COUNT = 100


class Occasions(NamedTuple):
    """Who responds and when. Each array has a row for each occasion."""

    fields: Floats
    subject_ids: Ints
    coefficients: Floats
    """The subject's personal effects, as known on that occasion."""

    def take(self, selector: Bools | Ints) -> "Occasions":
        return Occasions(self.fields[selector], self.subject_ids[selector], self.coefficients[selector])


@dataclass(frozen=True)
class PersonalBasis:
    """What a subject can differ in: a level, a multiple of the population's prediction, and a taste for variants."""

    prediction_mean: float
    prediction_std: float
    lower_bounds: Floats
    upper_bounds: Floats
    variant_means: Floats
    projection: Floats
    """The principal axes of the clipped variant features, shape (variant_features, components)."""

    @classmethod
    def fit(cls, variants: Floats, predictions: Floats) -> Self:
        lower_bounds, upper_bounds = np.quantile(variants, [0.01, 0.99], axis=0)
        clipped = np.clip(variants, lower_bounds, upper_bounds)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(clipped.T)))
        projection = axes[:, ::-1][:, :_MAX_COMPONENT_COUNT] / np.sqrt(max(variances.sum(), 1e-12))
        std = float(predictions.std()) or 1.0
        return cls(float(predictions.mean()), std, lower_bounds, upper_bounds, clipped.mean(axis=0), projection)

    @property
    def component_ids(self) -> Ints:
        return np.array([0, 1] + [2] * self.projection.shape[1])

    def transform(self, variants: Floats, predictions: Floats) -> Floats:
        components = (np.clip(variants, self.lower_bounds, self.upper_bounds) - self.variant_means) @ self.projection
        standardized = (predictions - self.prediction_mean) / self.prediction_std
        return np.column_stack([np.ones(len(variants)), standardized, components])


@dataclass(frozen=True)
class CrossFittedPopulation:
    """A model for each fold, which saw none of that fold's subjects, in screening either."""

    fold_by_subject: Ints
    models: tuple[PopulationModel, ...]
    screened_features: tuple[Floats, ...]
    """For each fold, the wide features that passed, shape (subjects, count)."""

    def predict(self, variants: Floats, fields: Floats, subject_ids: Ints) -> Floats:
        predictions, fold_ids = np.empty(len(variants)), self.fold_by_subject[subject_ids]
        for fold_id in np.unique(fold_ids):
            mask = fold_ids == fold_id
            all_fields = np.hstack([fields[mask], self.screened_features[fold_id][subject_ids[mask]]])
            predictions[mask] = self.models[fold_id].predict(variants[mask], all_fields)
        return predictions


@dataclass(frozen=True)
class ResponseModel:
    population: CrossFittedPopulation
    basis: PersonalBasis
    effects: FilteredEffects
    population_predictions: Floats
    """Each row's prediction without any row of its subject."""

    def predict(self, variants: Floats, occasions: Occasions) -> Floats:
        predictions = self.population.predict(variants, occasions.fields, occasions.subject_ids)
        return self.add_personal_effects(variants, predictions, occasions.coefficients)

    def add_personal_effects(self, variants: Floats, predictions: Floats, coefficients: Floats) -> Floats:
        return np.asarray(predictions + np.sum(self.basis.transform(variants, predictions) * coefficients, axis=1))


def fit_response_model(data: ResponseData, seed: int, fold_by_subject: Ints | None = None) -> ResponseModel:
    rows, subject_count = data.rows, len(data.subject_keys)
    if fold_by_subject is None:
        # Subjects without rows are assigned apart, so that every fold leaves others to train on.
        rng, observed_count = np.random.default_rng(seed), int(rows.subject_ids.max()) + 1
        other_folds = np.arange(subject_count - observed_count) % CROSS_FIT_FOLD_COUNT
        fold_by_subject = np.append(assign_random_folds(observed_count, rng), other_folds)
    models, screened_features, fold_count = [], [], int(fold_by_subject.max()) + 1
    with progress.track_progress(Message("personalize.progress"), fold_count) as advance:
        for fold_id in range(fold_count):
            training_rows = rows.take(fold_by_subject[rows.subject_ids] != fold_id)
            features = data.wide_features[:, screen_wide_features(training_rows, data.wide_features)]
            all_fields = np.hstack([training_rows.fields, features[training_rows.subject_ids]])
            models.append(PopulationModel.fit(replace(training_rows, fields=all_fields)))
            screened_features.append(features)
            advance(1)
    population = CrossFittedPopulation(fold_by_subject, tuple(models), tuple(screened_features))
    predictions = population.predict(rows.variants, rows.fields, rows.subject_ids)
    basis, effects = _fit_personal_effects(rows, predictions)
    coefficients = np.zeros((subject_count, len(basis.component_ids)))
    coefficients[: len(effects.subject_coefficients)] = effects.subject_coefficients
    return ResponseModel(population, basis, effects._replace(subject_coefficients=coefficients), predictions)


def _fit_personal_effects(rows: ResponseRows, predictions: Floats) -> tuple[PersonalBasis, FilteredEffects]:
    basis = PersonalBasis.fit(rows.variants, predictions)
    arguments = basis.transform(rows.variants, predictions), rows.outcomes - predictions, rows.weights, rows.subject_ids
    return basis, filter_personal_effects(*arguments, fit_prior_variances(*arguments, basis.component_ids))


def screen_wide_features(rows: ResponseRows, wide_features: Floats) -> Ints:
    """Return the indices of features that go with the subjects' levels, or with their main difference in taste.

    Both are measured on the residuals of a linear regression. Each subject counts once, however many rows it has.
    """
    if not wide_features.shape[1]:
        return np.zeros(0, dtype=np.int64)
    design = np.column_stack([np.ones(len(rows.outcomes)), rows.variants, rows.fields])
    predictions = design @ np.linalg.lstsq(design, rows.outcomes)[0]
    _, effects = _fit_personal_effects(replace(rows, subject_ids=factorize_values(rows.subject_ids)), predictions)
    levels, tastes = effects.subject_coefficients[:, 0], effects.subject_coefficients[:, 2:]
    main_tastes = np.linalg.svd(tastes - tastes.mean(axis=0), full_matrices=False)[0][:, 0]
    is_selected = screen_columns(wide_features[np.unique(rows.subject_ids)], np.column_stack([levels, main_tastes]))
    return np.flatnonzero(is_selected)[:_MAX_SCREENED_COUNT]
