"""Learn weights for a self-selected log from a small randomized sample (Wang et al. 2021).

A predictor is fitted to the weighted log, and the weights minimize its loss on the sample. The predictor is a ridge
regression, so its fit and its derivative by each weight are exact.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import softmax

from adwhy.stats.arrays import Floats, Ints, compute_group_sum

_PENALTY_GRID = (1.0, 3.0, 10.0, 30.0, 100.0)
_WEIGHT_VARIANCE_PENALTY, _COEFFICIENT_PENALTY = 0.02, 5.0
_MAX_ITERATION_COUNT = 40
_PRIOR_ROW_COUNT = 5


def solve_ridge_system(
    design: sparse.csr_array, row_weights: Floats, penalty: float, right_hand_side: Floats
) -> Floats:
    """Solve (X'WX + penalty I) b = `right_hand_side`. The first column is the intercept, which is not penalized."""
    penalties, transposed = np.where(np.arange(design.shape[1]) > 0, penalty, 1e-9), design.T
    shape, diagonal = (design.shape[1],) * 2, (transposed * transposed) @ row_weights + penalties
    operator = LinearOperator(
        shape, lambda vector: transposed @ (row_weights * (design @ vector)) + penalties * vector, dtype=float
    )
    preconditioner = LinearOperator(shape, lambda vector: vector / diagonal, dtype=float)
    return np.asarray(cg(operator, right_hand_side, rtol=1e-7, M=preconditioner)[0])


def fit_sparse_ridge(design: sparse.csr_array, response: Floats, row_weights: Floats, penalty: float) -> Floats:
    return solve_ridge_system(design, row_weights, penalty, design.T @ (row_weights * response))


def select_ridge_penalty(design: sparse.csr_array, response: Floats, row_weights: Floats) -> float:
    """Select the penalty by weighted five-fold cross-validation."""
    validation_masks = np.random.default_rng(0).permutation(len(response)) % 5 == np.arange(5)[:, None]

    def compute_validation_error(penalty: float) -> float:
        error = 0.0
        for mask in validation_masks:
            coefficients = fit_sparse_ridge(design, response, row_weights * ~mask, penalty)
            error += float((row_weights * mask) @ (response - design @ coefficients) ** 2)
        return error

    return min(_PENALTY_GRID, key=compute_validation_error)


def compute_outcome_level_weights(level_ids: Ints, sample_level_ids: Ints) -> Floats:
    """Weight each row by its outcome's frequency in the sample over its frequency in the log (Bayes' rule)."""
    counts = np.bincount(level_ids, minlength=sample_level_ids.max() + 1)
    ratio = (np.bincount(sample_level_ids, minlength=len(counts)) + 0.5)[level_ids] / counts[level_ids]
    return np.asarray(ratio / ratio.mean())


def compute_leave_one_out_features(outcomes: Floats, group_ids: Ints) -> Floats:
    """Return shape (rows, 2): the standardized leave-one-out group mean, and its product with the row's outcome.

    People log what surprises them, so a row's propensity depends on both.
    """
    outcomes = (outcomes - outcomes.mean()) / (outcomes.std() or 1)
    other_sums = compute_group_sum(outcomes, group_ids)[group_ids] - outcomes
    means = other_sums / (np.bincount(group_ids)[group_ids] - 1 + _PRIOR_ROW_COUNT)
    means = (means - means.mean()) / (means.std() or 1)
    return np.column_stack([means, means * outcomes])


def fit_selection_weights(
    design: sparse.csr_array,
    outcomes: Floats,
    sample_design: sparse.csr_array,
    sample_outcomes: Floats,
    selection_features: sparse.csr_array,
    initial_weights: Floats,
) -> Floats:
    """Fit weights of mean 1, whose logs are those of `initial_weights` plus a linear function of `selection_features`.

    The loss is the sample's mean squared error over its variance, plus `_WEIGHT_VARIANCE_PENALTY` times the weights'
    variance, plus a ridge penalty that decreases with the sample size.
    """
    row_count, penalty = len(outcomes), select_ridge_penalty(design, outcomes, initial_weights)
    scale = float(sample_outcomes.var() or 1) * len(sample_outcomes)
    l2_penalty = _COEFFICIENT_PENALTY / len(sample_outcomes)

    def compute_weights(coefficients: Floats) -> Floats:
        return np.asarray(row_count * softmax(np.log(initial_weights) + selection_features @ coefficients))

    def compute_loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        weights = compute_weights(coefficients)
        ridge_coefficients = fit_sparse_ridge(design, outcomes, weights, penalty)
        errors = sample_design @ ridge_coefficients - sample_outcomes
        loss = (
            errors @ errors / scale
            + _WEIGHT_VARIANCE_PENALTY * weights.var()
            + l2_penalty * coefficients @ coefficients
        )
        adjoint = solve_ridge_system(design, weights, penalty, 2 * sample_design.T @ errors / scale)
        residuals = outcomes - design @ ridge_coefficients
        weight_gradient = (design @ adjoint) * residuals + 2 * _WEIGHT_VARIANCE_PENALTY * weights / row_count
        log_weight_gradient = weights * (weight_gradient - weights @ weight_gradient / row_count)
        return loss, selection_features.T @ log_weight_gradient + 2 * l2_penalty * coefficients

    solution = minimize(
        compute_loss_and_gradient,
        np.zeros(selection_features.shape[1]),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATION_COUNT},
    )
    return compute_weights(solution.x)
