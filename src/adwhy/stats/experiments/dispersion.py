"""Estimate day-to-day noise in arms' rates, under a prior that is learned across all tests.

An arm's count on one day has variance `v + (noise * v) ** 2`, where `v` is its sampling variance. So `noise` is the
standard deviation of the daily log rate (log odds, for a binomial), after the day effect that a test's arms share.
Each test's noise is log-normal, with a median and a spread that are inferred from all tests together.
"""

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from adwhy.stats.arrays import Floats, compute_group_sum, divide_or_default, fit_two_way_rates
from adwhy.stats.experiments.strata import StratifiedCounts

_NOISE_GRID = np.geomspace(0.003, 1.2, 32)
_MEDIAN_PRIOR_SCALE = 0.15
"""The scale of the half-normal prior on the median noise. It governs a table that has only a first day."""
_LOG_SPREADS = np.array([0.2, 0.5, 0.9])
_MATCHED_Z = 3.0
"""A typical critical value, at which one dispersion reproduces the tail of the posterior predictive distribution."""
_BISECTION_STEP_COUNT = 20


def estimate_daily_dispersion(
    cells: StratifiedCounts, day_counts: Floats, *, is_binomial: bool, noise_probability: float = 1.0
) -> Floats:
    """Return the variance of each arm's total over its sampling variance, shape (arms,).

    The strata of `cells` are periods of `day_counts` days, shape (cells,). `noise_probability` is the prior
    probability that the table has any noise.
    """
    log_likelihoods, variance = _fit_daily_rates(cells, day_counts, is_binomial)
    posterior = _compute_noise_posterior(log_likelihoods, noise_probability)

    noise_multipliers = divide_or_default(
        compute_group_sum(variance**2 / day_counts, cells.arm_ids), compute_group_sum(variance, cells.arm_ids)
    )
    test_ids = cells.test_ids[np.unique(cells.arm_ids, return_index=True)[1]]
    return _match_predictive_tail(1 + np.outer(noise_multipliers, _NOISE_GRID**2), posterior[test_ids])


def estimate_typical_daily_noise(cells: StratifiedCounts, *, is_binomial: bool) -> float:
    """Return the root mean square `noise` of the tests, weighted by their events. The strata of `cells` are days."""
    log_likelihoods, variance = _fit_daily_rates(cells, np.ones(len(cells.total)), is_binomial)
    squared_noise = _compute_noise_posterior(log_likelihoods, 1.0) @ _NOISE_GRID**2
    return float(np.sqrt(np.average(squared_noise, weights=compute_group_sum(variance, cells.test_ids) + 1e-9)))


def _fit_daily_rates(cells: StratifiedCounts, day_counts: Floats, is_binomial: bool) -> tuple[Floats, Floats]:
    """Return the log likelihoods, shape (tests, noise levels), and each cell's sampling variance."""
    arm_factors, day_factors = fit_two_way_rates(cells.total, cells.exposure, cells.arm_ids, cells.stratum_ids)
    rate = arm_factors[cells.arm_ids] * day_factors[cells.stratum_ids]
    variance = np.maximum(cells.exposure * rate * (1 - rate * is_binomial), 0)
    return _compute_log_likelihoods(cells, cells.total - cells.exposure * rate, variance, day_counts), variance


def _compute_log_likelihoods(
    cells: StratifiedCounts, residuals: Floats, variance: Floats, day_counts: Floats
) -> Floats:
    """Return the Gaussian log likelihood of the residuals, corrected for leverage, shape (tests, noise levels)."""
    day_share = divide_or_default(variance, compute_group_sum(variance, cells.stratum_ids)[cells.stratum_ids])
    information = variance * (1 - day_share)
    arm_share = divide_or_default(information, compute_group_sum(information, cells.arm_ids)[cells.arm_ids], 1.0)
    degrees_of_freedom = (1 - day_share) * (1 - arm_share)
    squared_residuals = divide_or_default(residuals**2, variance) * (degrees_of_freedom > 1e-9)
    # A residual also holds the other arms' noise, through the fitted day effect.
    squared_weights = 1 - 2 * day_share + compute_group_sum(day_share**2, cells.stratum_ids)[cells.stratum_ids]
    noise_multipliers = variance / day_counts * divide_or_default(np.maximum(squared_weights, 0), 1 - day_share)
    dispersions = (1 + noise**2 * noise_multipliers for noise in _NOISE_GRID)
    deviances = (degrees_of_freedom * np.log(dispersion) + squared_residuals / dispersion for dispersion in dispersions)
    return np.column_stack([-compute_group_sum(deviance, cells.test_ids) / 2 for deviance in deviances])


def _compute_noise_posterior(log_likelihoods: Floats, noise_probability: float) -> Floats:
    """Return each test's posterior over the noise levels, averaged over the priors that all tests support."""
    log_noise = np.log(_NOISE_GRID)
    distances = (log_noise - log_noise[:, None]) / _LOG_SPREADS[:, None, None]
    priors = softmax(-(distances**2) / 2, axis=-1).reshape(-1, len(log_noise))
    median_weights = softmax(log_noise - (_NOISE_GRID / _MEDIAN_PRIOR_SCALE) ** 2 / 2)
    prior_weights = np.tile(median_weights, len(_LOG_SPREADS)) * noise_probability / len(_LOG_SPREADS)
    # The last prior has no noise.
    priors, prior_weights = np.vstack([priors, log_noise == log_noise[0]]), np.r_[prior_weights, 1 - noise_probability]

    likelihoods = np.exp(np.maximum(log_likelihoods - logsumexp(log_likelihoods, axis=1, keepdims=True), -500))
    evidence = likelihoods @ priors.T
    prior_posterior = softmax(np.log(np.maximum(prior_weights, 1e-300)) + np.log(evidence).sum(axis=0))
    return np.asarray(likelihoods * ((prior_posterior / evidence) @ priors))


def _match_predictive_tail(dispersions: Floats, weights: Floats) -> Floats:
    """Reduce each row's mixture of dispersions to one. Like a t quantile, it grows with the uncertainty."""
    low, high = dispersions[:, 0], dispersions[:, -1]
    for _ in range(_BISECTION_STEP_COUNT):
        middle = np.sqrt(low * high)
        tail = np.sum(weights * ndtr(-_MATCHED_Z * np.sqrt(middle[:, None] / dispersions)), axis=1)
        is_too_low = tail > ndtr(-_MATCHED_Z)
        low, high = np.where(is_too_low, middle, low), np.where(is_too_low, high, middle)
    return high
