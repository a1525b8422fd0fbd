"""Test a response model on subjects that it was not fitted to, each row predicted from earlier rows only."""

from dataclasses import dataclass, replace

import numpy as np

from adwhy.core.results import Estimate
from adwhy.stats.agreement import compute_pearson_correlation
from adwhy.stats.arrays import Floats, Ints, center_within_groups, factorize_values
from adwhy.stats.families import FAMILIES, Observations
from adwhy.stats.intervals import clip_interval, compute_jackknife_estimate
from adwhy.stats.personal_effects import compute_row_positions
from adwhy.stats.score_test import ScoreTestResult, run_within_group_score_test
from adwhy.tasks.personalize.response_data import ResponseRows
from adwhy.tasks.personalize.response_model import Occasions, ResponseModel

FIRST_ROW_COUNT = 5
_MAX_TESTED_ROW_COUNT, _PARTNER_COUNT = 20_000, 4
_MIN_LATER_ROW_COUNT, _MIN_CLUSTER_COUNT = 20, 30


@dataclass(frozen=True)
class ResponseBacktest:
    """Correlations of predictions with outcomes. Intervals are over subjects."""

    new_subjects: Estimate
    """Without any row of the subject."""
    within_subjects: Estimate
    """The same after subtracting each subject's means, so that differences between subjects do not count."""
    later_rows_without_history: Estimate | None
    later_rows_after_first_rows: Estimate | None
    later_rows_after_all_rows: Estimate | None
    """These three are on the rows after a subject's first five, given none, those five, or all earlier rows."""
    variant_test: ScoreTestResult
    """Whether variants differ on average."""
    interaction_test: ScoreTestResult
    """Whether subjects differ in which variant they respond to."""


def run_backtest(model: ResponseModel, rows: ResponseRows, seed: int) -> ResponseBacktest:
    predictions, coefficients = model.population_predictions, model.effects.row_coefficients
    positions, subject_ids = compute_row_positions(rows.subject_ids), rows.subject_ids
    first_coefficients = np.zeros_like(model.effects.subject_coefficients)
    first_coefficients[subject_ids[positions == FIRST_ROW_COUNT]] = coefficients[positions == FIRST_ROW_COUNT]
    is_later = positions >= FIRST_ROW_COUNT
    later_estimates = [
        _estimate_correlation(values[is_later], rows.outcomes[is_later], subject_ids[is_later])
        if is_later.sum() >= _MIN_LATER_ROW_COUNT
        else None
        for values in (
            predictions,
            model.add_personal_effects(rows.variants, predictions, first_coefficients[subject_ids]),
            model.add_personal_effects(rows.variants, predictions, coefficients),
        )
    ]
    centered_predictions = center_within_groups(predictions, rows.weights, subject_ids)
    centered_outcomes = center_within_groups(rows.outcomes, rows.weights, subject_ids)
    variant_test, interaction_test = _test_components(model, rows, np.random.default_rng(seed))
    return ResponseBacktest(
        new_subjects=_estimate_correlation(predictions, rows.outcomes, subject_ids),
        within_subjects=_estimate_correlation(centered_predictions, centered_outcomes, subject_ids),
        later_rows_without_history=later_estimates[0],
        later_rows_after_first_rows=later_estimates[1],
        later_rows_after_all_rows=later_estimates[2],
        variant_test=variant_test,
        interaction_test=interaction_test,
    )


def _estimate_correlation(predictions: Floats, outcomes: Floats, subject_ids: Ints) -> Estimate:
    estimate = compute_jackknife_estimate(
        lambda indices: compute_pearson_correlation(predictions[indices], outcomes[indices]), subject_ids
    )
    return clip_interval(estimate or Estimate(0), -1, 1)


def _test_components(
    model: ResponseModel, rows: ResponseRows, rng: np.random.Generator
) -> tuple[ScoreTestResult, ScoreTestResult]:
    """Test the variant's and the interaction's part of each prediction, which swaps with other rows isolate."""
    indices = np.sort(rng.permutation(len(rows.outcomes))[:_MAX_TESTED_ROW_COUNT])
    occasions = Occasions(rows.fields, rows.subject_ids, model.effects.row_coefficients).take(indices)
    rows, population_predictions = rows.take(indices), model.population_predictions[indices]
    predictions = model.add_personal_effects(rows.variants, population_predictions, occasions.coefficients)
    fold_ids = model.population.fold_by_subject[rows.subject_ids]
    partners = np.array([_pair_rows(fold_ids, rng) for _ in range(2 * _PARTNER_COUNT)])
    variants = rows.variants[partners.ravel()]
    fields, subject_ids, coefficients = occasions.take(np.tile(np.arange(len(indices)), len(partners)))
    population_swaps = model.population.predict(variants, fields, subject_ids)
    swaps = model.add_personal_effects(variants, population_swaps, coefficients).reshape(partners.shape)
    interactions = predictions - swaps - np.take_along_axis(swaps, partners, axis=1) + predictions[partners]
    # Personal effects make up for a wrong average effect, which would then seem right, so its test leaves them out.
    variant_effects = np.take_along_axis(population_swaps.reshape(partners.shape), partners, axis=1)
    return (
        _test_component(variant_effects - population_predictions[partners], population_predictions, rows),
        _test_component(interactions, predictions, rows),
    )


def _pair_rows(fold_ids: Ints, rng: np.random.Generator) -> Ints:
    """Return each row's random partner, in its own fold, so that no model predicts a subject that it was fitted to."""
    keys, partners = rng.random(len(fold_ids)), np.empty_like(fold_ids)
    partners[np.lexsort((keys, fold_ids))] = np.lexsort((-keys, fold_ids))
    return partners


def _test_component(draws: Floats, predictions: Floats, rows: ResponseRows) -> ScoreTestResult:
    """Test a component of `predictions` against the outcome less the other components, within each subject.

    `draws`, shape (draws, rows), are noisy estimates of it. Each side takes half, so that their noise is independent.
    """
    subject_ids, scale = factorize_values(rows.subject_ids), float(rows.outcomes.std()) or 1.0
    first, second = (
        center_within_groups(half.mean(axis=0) / scale, rows.weights, subject_ids) for half in np.split(draws, 2)
    )
    covariance = np.cov(first, second, aweights=rows.weights)
    if covariance[0, 1] <= 1e-12:
        return ScoreTestResult()
    targets = (rows.outcomes - predictions) / scale + first
    observed = Observations(FAMILIES["normal"], targets, np.ones(len(first)), subject_ids, rows.weights)
    result = run_within_group_score_test(observed, second, _assign_clusters(rows), is_cross_fitted=True)
    return replace(result, calibration_slope=float(result.calibration_slope * covariance[1, 1] / covariance[0, 1]))


def _assign_clusters(rows: ResponseRows) -> Ints:
    """Cluster by subject, or by subject and variant where so few subjects could never reach significance."""
    if len(np.unique(rows.subject_ids)) >= _MIN_CLUSTER_COUNT:
        return rows.subject_ids
    return np.unique(np.column_stack([rows.subject_ids, rows.variants]), axis=0, return_inverse=True)[1].ravel()
