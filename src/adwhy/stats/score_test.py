"""Score tests of held-out predictions against a baseline, with the calibration slope that shrinks them."""

from dataclasses import dataclass

import numpy as np
import scipy  # Loads `scipy.optimize` lazily.
from scipy.special import log_softmax, stdtr

from adwhy.stats.arrays import Floats, Ints, center_within_groups, compute_group_sum, factorize_values
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import add_fitted_intercepts, compute_comparable_mask, linearize_within_groups
from adwhy.stats.survival import compute_hazard_loss, compute_hazard_residuals

SIGNIFICANCE_LEVEL = 0.05
MIN_SHRINKAGE_FACTOR = 0.01
"""Positive, so that shrunk scores keep their order."""


@dataclass(frozen=True)
class ScoreTestResult:
    z: float = 0.0
    p_value: float = 1.0
    calibration_slope: float = 0.0
    """The multiple of the scores that fits the held-out outcomes best."""

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    def compute_shrinkage_factor(self, max_factor: float = 1.0) -> float:
        """Return the calibration slope, shrunk by the James-Stein rule."""
        reliability = 1 - 1 / self.z**2 if self.z > 1 else 0.0
        return float(np.clip(self.calibration_slope * reliability, MIN_SHRINKAGE_FACTOR, max_factor))


def _run_score_test(
    score_contributions: Floats,
    leverage_corrections: Floats,
    duplicate_ids: Ints,
    is_cross_fitted: bool,
    calibration_slope: float,
) -> ScoreTestResult:
    """Test that `score_contributions` have a positive sum, clustering the duplicates of a creative."""
    cluster_sums = compute_group_sum(score_contributions * leverage_corrections, factorize_values(duplicate_ids))
    # If folds are trained on each other, every coincidental similarity of two creatives is counted twice.
    variance = (2 if is_cross_fitted else 1) * float(cluster_sums @ cluster_sums)
    if len(cluster_sums) < 3 or variance < 1e-18:
        return ScoreTestResult()
    z = float(score_contributions.sum() / np.sqrt(variance))
    return ScoreTestResult(z, float(stdtr(len(cluster_sums) - 1, -z)), calibration_slope)


def run_within_group_score_test(
    observed: Observations, scores: Floats, duplicate_ids: Ints, *, is_cross_fitted: bool
) -> ScoreTestResult:
    """Test `scores` against the group means. `is_cross_fitted` says that the folds were trained on each other."""
    comparable_mask = compute_comparable_mask(observed)
    observed, scores, duplicate_ids = (
        observed.select_rows(comparable_mask),
        scores[comparable_mask],
        duplicate_ids[comparable_mask],
    )
    group_ids = observed.group_ids
    residual, precision, random_effect_std = linearize_within_groups(observed, np.zeros_like(scores))
    contrast = center_within_groups(scores, precision, group_ids)
    if precision @ contrast**2 < 1e-12:
        return ScoreTestResult()
    leverage = precision / compute_group_sum(precision, group_ids)[group_ids]
    leverage_corrections = np.maximum(1 - leverage, 1e-6) ** -0.5
    slope = _fit_calibration_slope(observed, scores, random_effect_std)
    return _run_score_test(precision * contrast * residual, leverage_corrections, duplicate_ids, is_cross_fitted, slope)


def _fit_calibration_slope(observed: Observations, scores: Floats, random_effect_std: float) -> float:
    slope = 0.0
    for _ in range(6):
        linear_predictor = add_fitted_intercepts(observed, slope * scores, random_effect_std)
        residual, precision = observed.compute_working_residuals(linear_predictor, random_effect_std)
        contrast = center_within_groups(scores, precision, observed.group_ids)
        slope = float(np.clip(slope + (precision * contrast) @ residual / (precision @ contrast**2), 0, 10))
    return slope


def run_label_score_test(
    labels: Ints, log_prior: Floats, logit_offsets: Floats, duplicate_ids: Ints, *, is_cross_fitted: bool
) -> ScoreTestResult:
    """Test `logit_offsets`, the logits minus `log_prior`, shape (rows, labels), against the label frequencies."""
    row_indices = np.arange(len(labels))
    # Center, so that a shift in the label frequencies does not count as predictive skill.
    contrast = logit_offsets - logit_offsets.mean(axis=0)
    contributions = contrast[row_indices, labels] - contrast @ (
        np.bincount(labels, minlength=len(log_prior)) / len(labels)
    )
    solution = scipy.optimize.minimize_scalar(
        lambda slope: -log_softmax(log_prior + slope * logit_offsets, axis=1)[row_indices, labels].mean(),
        bounds=(0, 10),
    )
    return _run_score_test(
        contributions, np.ones_like(contributions), duplicate_ids, is_cross_fitted, float(solution.x)
    )


def run_hazard_score_test(
    events: Floats,
    survived_fractions: Floats,
    baseline_logits: Floats,
    logit_offsets: Floats,
    duplicate_ids: Ints,
    *,
    is_cross_fitted: bool,
) -> ScoreTestResult:
    """Test `logit_offsets`, the hazard logits minus `baseline_logits`. The float arrays are (rows, intervals)."""
    at_risk = events + survived_fractions
    # Center among the rows at risk, so that a shift in the baseline hazard does not count as predictive skill.
    contrast = logit_offsets - np.sum(at_risk * logit_offsets, axis=0) / np.maximum(at_risk.sum(axis=0), 1e-9)
    contributions = np.sum(contrast * compute_hazard_residuals(baseline_logits, events, survived_fractions), axis=1)
    solution = scipy.optimize.minimize_scalar(
        lambda slope: compute_hazard_loss(baseline_logits + slope * logit_offsets, events, survived_fractions),
        bounds=(0, 10),
    )
    return _run_score_test(
        contributions, np.ones_like(contributions), duplicate_ids, is_cross_fitted, float(solution.x)
    )


def run_loss_difference_test(loss_differences: Floats, duplicate_ids: Ints) -> ScoreTestResult:
    """Test that `loss_differences`, each row's baseline loss minus its model loss, have a positive mean."""
    return _run_score_test(
        loss_differences, np.ones_like(loss_differences), duplicate_ids, is_cross_fitted=False, calibration_slope=1.0
    )
