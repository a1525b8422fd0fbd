"""Estimate each comparison group's intercept, and the standard deviation of creatives' random effects."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from adwhy.stats.arrays import Bools, Floats, Ints, center_within_groups, compute_group_mean, compute_group_sum
from adwhy.stats.families import Observations

_RANDOM_EFFECT_STD_GRID = np.geomspace(0.01, 2.5, 40)
_LOG_PRIOR = np.log(_RANDOM_EFFECT_STD_GRID) - 0.5 * (_RANDOM_EFFECT_STD_GRID / 0.5) ** 2
"""Half-normal, on a logarithmic grid. It stops a few conversions from driving the standard deviation to 0."""
_FIELD_EFFECT_PRIOR_STDS = (0.05, 0.5)
"""Priors for negligible and for large field effects. The marginal likelihood selects one."""
_MAX_ITERATION_COUNT = 25
_BISECTION_COUNT = 12
_MAX_BATCH_ROW_COUNT = 8000
"""Grid values are evaluated together up to this many rows, beyond which NumPy's overhead per call is negligible."""


def compute_comparable_mask(observed: Observations) -> Bools:
    """Return a mask of the creatives whose group has several members and, for counts, a nonzero variance."""
    group_ids = observed.group_ids
    is_informative = np.bincount(group_ids) > 1
    if observed.family.is_count:
        pooled_rate = compute_group_mean(observed.rate, observed.exposure, group_ids)
        is_informative &= observed.family.compute_unit_variance(pooled_rate) > 0
    return is_informative[group_ids]


def _compute_fisher_step(
    observed: Observations, linear_predictor: Floats, random_effect_std: Floats | float
) -> tuple[Floats, Floats]:
    """Return a Fisher scoring step for each group's intercept, and the intercept's precision; shape (groups,) each."""
    residual, precision = observed.compute_working_residuals(linear_predictor, random_effect_std)
    step = compute_group_mean(residual, precision, observed.group_ids)
    return np.clip(step, -2, 2) if observed.family.is_count else step, compute_group_sum(precision, observed.group_ids)


def _compute_initial_intercepts(observed: Observations, offset: Floats) -> Floats:
    total = compute_group_sum(observed.total, observed.group_ids)
    exposure = compute_group_sum(observed.exposure, observed.group_ids)
    mean_offset = compute_group_mean(offset, observed.exposure, observed.group_ids)
    return observed.family.compute_initial_predictor(total, exposure) - mean_offset


def add_fitted_intercepts(
    observed: Observations, offset: Floats, random_effect_std: Floats | float, copy_count: int = 1
) -> Floats:
    """Add each group's fitted intercept to `offset`. Every creative must be in `compute_comparable_mask`.

    If `observed` comes from `tile_rows(copy_count)`, each copy stops at its own convergence.
    """
    linear_predictor = offset + _compute_initial_intercepts(observed, offset)[observed.group_ids]
    is_converged = np.zeros((copy_count, 1), dtype=bool)
    for _ in range(_MAX_ITERATION_COUNT):
        step, _ = _compute_fisher_step(observed, linear_predictor, random_effect_std)
        steps = np.where(is_converged, 0, step.reshape(copy_count, -1))
        linear_predictor = linear_predictor + steps.ravel()[observed.group_ids]
        is_converged = np.abs(steps).max(axis=1, keepdims=True, initial=0) < 1e-4
        if is_converged.all():
            break
    return linear_predictor


def find_step_size(observed: Observations, offset: Floats, effect: Floats, random_effect_std: float) -> float:
    """Return the multiple of `effect`, at most 1, that fits best when added to `offset`; both are (creatives,).

    A regression on linearized residuals is one Fisher scoring step, and needs this line search. A rate 20 times its
    mean has a residual of 19 where the link differs by 3, so the full step overshoots, and further steps diverge.
    Every creative must be in `compute_comparable_mask`.
    """

    def is_overshooting(step_size: float) -> bool:
        linear_predictor = add_fitted_intercepts(observed, offset + step_size * effect, random_effect_std)
        residual, precision = observed.compute_working_residuals(linear_predictor, random_effect_std)
        return bool((precision * residual) @ center_within_groups(effect, precision, observed.group_ids) < 0)

    if not (observed.family.is_count and effect.any() and is_overshooting(1.0)):
        return 1.0
    lower_bound, upper_bound = 0.0, 1.0
    for _ in range(_BISECTION_COUNT):
        midpoint = (lower_bound + upper_bound) / 2
        lower_bound, upper_bound = (lower_bound, midpoint) if is_overshooting(midpoint) else (midpoint, upper_bound)
    return lower_bound


def _compute_posterior_random_effect_std(log_likelihoods: Floats) -> float:
    return float(np.sqrt(softmax(log_likelihoods + _LOG_PRIOR) @ _RANDOM_EFFECT_STD_GRID**2))


def estimate_random_effect_std(observed: Observations, offset: Floats) -> float:
    """Estimate the within-group standard deviation of true means around `offset`, net of sampling noise."""
    comparable_mask = compute_comparable_mask(observed)
    observed, offset = observed.select_rows(comparable_mask), offset[comparable_mask]
    batch_size = max(1, _MAX_BATCH_ROW_COUNT // max(1, len(offset)))
    log_likelihoods = [
        _compute_profile_log_likelihoods(observed, offset, _RANDOM_EFFECT_STD_GRID[start : start + batch_size])
        for start in range(0, len(_RANDOM_EFFECT_STD_GRID), batch_size)
    ]
    return _compute_posterior_random_effect_std(np.concatenate(log_likelihoods))


def _compute_profile_log_likelihoods(observed: Observations, offset: Floats, stds: Floats) -> Floats:
    """Return the log-likelihood of each random-effect standard deviation in `stds`, with the intercepts fitted."""
    copy_count = len(stds)
    tiled = observed.tile_rows(copy_count)
    row_stds = np.repeat(stds, len(offset)) if copy_count > 1 else stds  # A single value broadcasts, which is faster.
    linear_predictor = add_fitted_intercepts(tiled, np.tile(offset, copy_count), row_stds, copy_count)
    mean = tiled.family.apply_inverse_link(linear_predictor)
    row_log_likelihoods = tiled.family.compute_log_likelihood(tiled.total, tiled.exposure, mean, row_stds)
    # The Cox-Reid adjustment for the fitted intercepts. Without it, groups of two would halve the variance.
    _, intercept_precision = _compute_fisher_step(tiled, linear_predictor, row_stds)
    adjustments = 0.5 * np.log(intercept_precision).reshape(copy_count, -1).sum(axis=1)
    return np.asarray(np.vecdot(row_log_likelihoods.reshape(copy_count, -1), observed.weights) - adjustments)


@dataclass(frozen=True)
class PooledIntercepts:
    """Partially pooled intercepts: the global intercept, plus a group's field effects, plus its residual."""

    global_intercept: float
    field_effects: Floats
    """Shape (features,)."""
    group_residuals: Floats
    """Shape (groups,)."""
    variances: Floats
    """Shape (groups,): the posterior variance of each intercept."""
    unseen_group_variance: float
    """The predictive variance of a new group's intercept."""


def fit_pooled_intercepts(
    observed: Observations, offset: Floats, random_effect_std: float, features: Floats, recency_weights: Floats
) -> PooledIntercepts:
    """Fit intercepts that are shrunk toward the global one where a group has little data.

    `features` is centered, shape (groups, features). `recency_weights`, shape (groups,), weights each group in the
    estimate of the account's current intercept.
    """
    design = np.column_stack([np.ones(len(features)), features])
    priors = [np.diag([1e-4] + [std**-2] * features.shape[1]) for std in _FIELD_EFFECT_PRIOR_STDS]
    intercepts = _compute_initial_intercepts(observed, offset)
    for _ in range(4):
        step, precision = _compute_fisher_step(observed, offset + intercepts[observed.group_ids], random_effect_std)
        unpooled = intercepts + step
        grid_variances = _RANDOM_EFFECT_STD_GRID[:, None] ** 2 + 1 / precision
        log_evidence = np.array(
            [_fit_bayesian_regression(design, prior, unpooled, grid_variances, recency_weights)[2] for prior in priors]
        )
        prior_index = int(logsumexp(log_evidence + _LOG_PRIOR, axis=1).argmax())
        between_std = _compute_posterior_random_effect_std(log_evidence[prior_index])
        effects, information, _ = _fit_bayesian_regression(
            design, priors[prior_index], unpooled, between_std**2 + 1 / precision, recency_weights
        )
        reliability = between_std**2 / (between_std**2 + 1 / precision)
        residuals = reliability * (unpooled - design @ effects)
        intercepts = design @ effects + residuals
    expected_variance = float(np.trace(np.linalg.solve(information, design.T @ design)) / len(design))
    return PooledIntercepts(
        global_intercept=float(effects[0]),
        field_effects=effects[1:],
        group_residuals=residuals,
        variances=reliability / precision + (1 - reliability) ** 2 * expected_variance,
        unseen_group_variance=between_std**2 + expected_variance,
    )


def _fit_bayesian_regression(
    design: Floats, prior_precision: Floats, response: Floats, variance: Floats, recency_weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the posterior mean coefficients, their information matrix, and the log evidence.

    `variance` has shape (groups,), or (batch, groups) to fit one regression for each of its rows.
    """
    weights = recency_weights / variance
    gram_matrices = [(design.T * row_weights) @ design for row_weights in np.atleast_2d(weights)]
    information = np.reshape(gram_matrices, weights.shape[:-1] + prior_precision.shape) + prior_precision
    coefficients = np.linalg.solve(information, ((weights * response) @ design)[..., None])[..., 0]
    squared_error = np.vecdot(weights, (response - coefficients @ design.T) ** 2)
    penalty = np.vecdot(coefficients @ prior_precision, coefficients)
    complexity = np.linalg.slogdet(information)[1] - np.log(prior_precision.diagonal()).sum()
    return coefficients, information, -0.5 * (squared_error + penalty + np.log(variance) @ recency_weights + complexity)


def whiten_within_groups(columns: Floats, precision: Floats, group_ids: Ints) -> Floats:
    """Center `columns`, shape (rows, columns), within groups, and scale the rows to equal noise variance."""
    shares = (precision / compute_group_sum(precision, group_ids)[group_ids]).astype(columns.dtype)
    if group_ids.any():
        means = (sparse.csr_array((shares, (group_ids, np.arange(len(group_ids))))) @ columns)[group_ids]
    else:
        means = shares @ columns
    centered = np.asarray(columns - means)
    centered *= np.sqrt(precision).astype(columns.dtype)[:, None]
    return centered


def linearize_within_groups(observed: Observations, offset: Floats) -> tuple[Floats, Floats, float]:
    """Fit group intercepts beside `offset`; return the working residuals, their precision and the random-effect std."""
    random_effect_std = estimate_random_effect_std(observed, offset)
    linear_predictor = add_fitted_intercepts(observed, offset, random_effect_std)
    return *observed.compute_working_residuals(linear_predictor, random_effect_std), random_effect_std
