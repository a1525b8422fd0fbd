"""Predict a late outcome from early signals, and estimate the error of an arm's mean prediction."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from adwhy.stats.arrays import Floats, Ints, center_within_groups, compute_group_sum, factorize_values
from adwhy.stats.learners import (
    Regressor,
    assign_random_folds,
    average_predictions,
    build_boosting_regressor,
    cross_fit_regressors,
)


@dataclass(frozen=True)
class SurrogateModel:
    regressors: list[Regressor]
    held_out_predictions: Floats
    """The out-of-fold prediction for each training row."""
    row_variance: float
    """The variance of one row's outcome around its prediction."""
    arm_variance: float
    """The variance of an arm's true mean around its mean prediction, beyond what its test's arms share."""
    p_value: float
    comparison_count: int

    def predict(self, signals: Floats) -> Floats:
        return average_predictions(self.regressors, signals)


def fit_surrogate_model(signals: Floats, outcomes: Floats, arm_ids: Ints, test_ids: Ints) -> SurrogateModel:
    """Fit the surrogate to arrays with an entry for each row. At least one test must have two arms.

    A valid surrogate leaves the outcome independent of the arm given the signals (Prentice's criterion), so the mean
    residuals must agree within each test. `arm_variance` is their excess variance plus one standard error, because a
    few small past tests cannot show that a surrogate is exact.
    """
    fold_ids = assign_random_folds(len(outcomes), np.random.default_rng(0))
    predictions, regressors = cross_fit_regressors(build_boosting_regressor, signals, outcomes, fold_ids)
    residuals, arm_ids = outcomes - predictions, factorize_values(arm_ids)
    arm_test_ids = factorize_values(test_ids[np.unique(arm_ids, return_index=True)[1]])
    row_counts = np.bincount(arm_ids).astype(float)
    row_variance = max(float(np.mean(residuals**2)), 1e-12)
    comparison_count = len(row_counts) - int(arm_test_ids.max()) - 1
    mean_residuals = compute_group_sum(residuals, arm_ids) / row_counts
    sum_of_squares = row_counts @ center_within_groups(mean_residuals, row_counts, arm_test_ids) ** 2
    # DerSimonian-Laird: E[sum_of_squares] = comparison_count x row_variance + effective_size x arm_variance.
    effective_size = np.sum(row_counts * (1 - row_counts / compute_group_sum(row_counts, arm_test_ids)[arm_test_ids]))
    null_expectation = comparison_count * row_variance
    standard_error = max(sum_of_squares, null_expectation) * np.sqrt(2 / comparison_count)
    arm_variance = (max(sum_of_squares - null_expectation, 0) + standard_error) / effective_size
    p_value = float(chdtrc(comparison_count, sum_of_squares / row_variance))
    return SurrogateModel(regressors, predictions, row_variance, float(arm_variance), p_value, comparison_count)
