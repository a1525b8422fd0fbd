"""Uplift modeling: treatment effect models, their sensitivity checks, and the Qini curve that evaluates them.

The outcome is regressed on (x, A) with inverse-propensity weights, as f(x, A) = m(x) + (A - 1/2) effect(x). With m
fitted first, that is a regression of 4 (A - 1/2) (y - m) on x, so any learner serves. Everything is cross-fitted.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.stats import intervals
from adwhy.stats.agreement import compute_spearman_correlation
from adwhy.stats.arrays import Bools, Floats, Ints, center_within_groups, compute_ranks, factorize_values
from adwhy.stats.learners import (
    CROSS_FIT_FOLD_COUNT,
    Regressor,
    build_boosting_regressor,
    build_ridge_regressor,
    cross_fit_regressors,
    predict_out_of_fold_blend,
)
from adwhy.stats.score_test import ScoreTestResult

EFFECT_MODELS: dict[str, Callable[[int], Regressor]] = {
    "linear": lambda row_count: build_ridge_regressor(),
    "trees": lambda row_count: build_boosting_regressor(
        iteration_count=25, max_leaf_count=4, learning_rate=0.12, min_leaf_size=max(20, row_count // 50)
    ),
}
MIN_PROPENSITY = 0.02
"""Users with a lower probability of being in either arm are trimmed, since they have no counterparts in it."""
_CONFOUNDER_STRENGTH = 0.3
_MAX_PLACEBO_RATIO, _MIN_RANK_CORRELATION = 0.75, 0.8
_CURVE_POINT_COUNT = 20


@dataclass(frozen=True)
class ResidualizedData:
    """Every array has an entry for each row."""

    features: Floats
    centered_treatment: Floats
    """1/2 for treated rows and -1/2 for control rows."""
    residuals: Floats
    """The outcome minus m(x)."""
    inverse_propensity_weights: Floats
    """The inverse probability of the row's own arm, or 0 for a trimmed row."""
    fold_ids: Ints

    def cross_fit_effects(self, model_name: str) -> tuple[Floats, list[Regressor]]:
        """Return each row's out-of-fold effect minus the average effect, and the regressors.

        Each fold's predictions are centered: their mean comes from the other folds, so it is negatively correlated with
        the fold's own.
        """
        build_regressor = partial(EFFECT_MODELS[model_name], len(self.features))
        targets = 4 * self.centered_treatment * self.residuals
        predictions, regressors = cross_fit_regressors(
            build_regressor, self.features, targets, self.fold_ids, self.inverse_propensity_weights
        )
        return center_within_groups(predictions, np.ones_like(predictions), self.fold_ids).round(12), regressors

    def compute_placebo_std(self, model_name: str, rng: np.random.Generator) -> float:
        """Return the standard deviation of the effects estimated for a random treatment: the maximum over the folds."""
        stds = []
        for train_mask in self.fold_ids != np.arange(CROSS_FIT_FOLD_COUNT)[:, None]:
            targets = rng.choice([-2, 2], train_mask.sum()) * self.residuals[train_mask]
            regressor = EFFECT_MODELS[model_name](len(self.features)).fit(
                self.features[train_mask], targets, sample_weight=self.inverse_propensity_weights[train_mask]
            )
            stds.append(float(regressor.predict(self.features[~train_mask]).std()))
        return max(stds)

    def compute_doubly_robust_scores(self, predicted_effects: Floats) -> Floats:
        """Return each row's doubly robust score, whose mean in any subgroup defined by x is that subgroup's effect."""
        errors = self.residuals - self.centered_treatment * predicted_effects
        return predicted_effects + 2 * self.centered_treatment * self.inverse_propensity_weights * errors


def estimate_propensities(features: Floats, treated_mask: Bools, fold_ids: Ints) -> Floats:
    """Estimate each row's probability of treatment, out of fold."""
    return predict_out_of_fold_blend(features, treated_mask.astype(float), fold_ids, np.ones(len(features)))


def compute_trimmed_inverse_propensities(propensities: Floats, treated_mask: Bools) -> Floats:
    arm_probabilities = np.where(treated_mask, propensities, 1 - propensities)
    overlap_mask = np.minimum(propensities, 1 - propensities) >= MIN_PROPENSITY
    return np.asarray(overlap_mask / np.maximum(arm_probabilities, MIN_PROPENSITY))


def residualize_outcomes(
    features: Floats, treated_mask: Bools, outcomes: Floats, row_weights: Floats, fold_ids: Ints
) -> ResidualizedData:
    residuals = outcomes - predict_out_of_fold_blend(features, outcomes, fold_ids, row_weights)
    return ResidualizedData(features, treated_mask - 0.5, residuals, row_weights, fold_ids)


@dataclass(frozen=True)
class SensitivityResult:
    """The sensitivity checks of one effect model."""

    model: str
    placebo: float
    """The standard deviation of its effects for a placebo, over that for the real treatment."""
    agreement: float
    """The rank correlation of its effects with those estimated after adjusting for a synthetic confounder."""
    survived: bool


def run_sensitivity_checks(
    data: ResidualizedData, outcomes: Floats, effects_by_model: dict[str, Floats], rng: np.random.Generator
) -> list[SensitivityResult]:
    """Run Split-Treatment's two checks (Xu et al. 2021). The confounder explains 8% of both treatment and residual."""
    treated_mask = data.centered_treatment > 0
    common_signal = sum(
        (values - values.mean()) / (values.std() or 1) for values in (data.centered_treatment, data.residuals)
    )
    confounder = _CONFOUNDER_STRENGTH * common_signal + rng.normal(size=len(outcomes))
    augmented_features = np.column_stack([data.features, confounder])
    propensities = estimate_propensities(augmented_features, treated_mask, data.fold_ids)
    weights = compute_trimmed_inverse_propensities(propensities, treated_mask)
    confounded = residualize_outcomes(augmented_features, treated_mask, outcomes, weights, data.fold_ids)
    confounded = replace(confounded, features=data.features)
    checks = []
    for model, effects in effects_by_model.items():
        placebo = data.compute_placebo_std(model, rng) / max(float(effects.std()), 1e-12)
        agreement = compute_spearman_correlation(effects, confounded.cross_fit_effects(model)[0])
        has_passed = placebo < _MAX_PLACEBO_RATIO and agreement > _MIN_RANK_CORRELATION
        checks.append(SensitivityResult(model, placebo, agreement, has_passed))
    return checks


def estimate_qini_coefficient(
    scores: Floats, doubly_robust_scores: Floats, *, is_cross_fitted: bool
) -> tuple[Estimate, ScoreTestResult]:
    """Estimate the Qini curve's mean height above random targeting, in outcome per user, and test that it is positive.

    `is_cross_fitted` says that `scores` come from folds trained on each other's rows, which can double the variance.
    """
    terms = (doubly_robust_scores - doubly_robust_scores.mean()) * ((compute_ranks(scores) - 0.5) / len(scores) - 0.5)
    area, standard_error = float(terms.mean()), float(terms.std() * np.sqrt((1 + is_cross_fitted) / len(terms)))
    margin, z = NORMAL_QUANTILE * standard_error, area / standard_error if standard_error else 0.0
    slope = float(np.cov(scores, doubly_robust_scores, ddof=0)[0, 1] / scores.var()) if np.ptp(scores) else 0.0
    return Estimate(area, area - margin, area + margin), ScoreTestResult(z, float(ndtr(-z)), slope)


def compute_qini_curve(scores: Floats, doubly_robust_scores: Floats) -> dict[float, Estimate]:
    """Return the gain per user of the population, by the top share that is treated. Ties are treated fractionally."""
    tie_ids = factorize_values(-scores)
    tie_sizes = np.bincount(tie_ids)
    curve = {0.0: Estimate(0, 0, 0)}
    tie_starts = tie_sizes.cumsum() - tie_sizes
    for point in range(1, _CURVE_POINT_COUNT + 1):
        share = point / _CURVE_POINT_COUNT
        treated_fractions = np.clip((share * len(scores) - tie_starts) / tie_sizes, 0, 1)
        curve[share] = intervals.estimate_mean(doubly_robust_scores * treated_fractions[tie_ids])
    return curve
