"""Estimate the share of each day's conversions that has been reported so far."""

from itertools import product

import numpy as np

from adwhy.stats.arrays import Floats

_WINDOW_DAYS = 42
_NO_LAG_PRIOR = 0.5
_LAG_CURVES = np.array(
    [
        (unreported_share, daily_factor)
        for unreported_share in (0.15, 0.25, 0.33, 0.41, 0.5, 0.58, 0.66, 0.73, 0.8, 0.88)
        for daily_factor in (0.15, 0.33, 0.5, 0.6, 0.68, 0.75, 0.81)
        if unreported_share >= daily_factor - 0.2
    ]
)
"""A curve's unreported share at an age in days is unreported_share x daily_factor ** age."""
_NOISE_MODELS = np.array(list(product((0.03, 0.1, 0.25), (0.01, 0.04, 0.1), (0.01, 0.15, 0.5))))
"""Standard deviations of the log rate: daily noise, a random walk's daily step, and weekday effects."""
_STEP_PRIOR, _STEP_STD = 0.005, 0.4
"""The probability that the true log rate steps on a given day, and the standard deviation of such a step."""
_UNREPORTED_SHARE_AT_LAG = 0.03


def compute_reported_fractions(lag_days: int, day_count: int) -> Floats:
    """Return the fractions for a geometric delay that is nearly over after `lag_days`, shape (day_count,)."""
    ages = np.arange(day_count)[::-1]
    return np.where(ages < lag_days, 1 - _UNREPORTED_SHARE_AT_LAG ** ((ages + 1) / (lag_days + 1)), 1.0)


def estimate_reported_fractions(observed: Floats, expected: Floats) -> Floats:
    """Return the posterior mean of the delay curves, one of which is no lag. Arrays have shape (day_count,).

    The log of `observed` over `expected` is a Gaussian process plus the log of the curve. `expected` has any scale.
    """
    ages = np.arange(len(observed))[::-1]
    curves = np.vstack([np.ones(len(ages)), 1 - _LAG_CURVES[:, :1] * _LAG_CURVES[:, 1:] ** ages])
    is_used = (ages < _WINDOW_DAYS) & (expected > 0)
    if is_used.sum() < 4 or not observed[is_used].any():
        return np.ones(len(ages))
    observed, expected, used_curves = observed[is_used], expected[is_used], curves[:, is_used]
    means = expected * used_curves * (observed.sum() / (used_curves @ expected))[:, None]
    residuals = np.log((observed + 0.5) / (means + 0.5))
    sampling_variances = ((observed + 0.5) * (means[0] + 0.5)) ** -0.5
    log_likelihoods = _compute_log_likelihoods(residuals, sampling_variances, ages[is_used].astype(float))
    priors = np.append(_NO_LAG_PRIOR, np.full(len(_LAG_CURVES), (1 - _NO_LAG_PRIOR) / len(_LAG_CURVES)))
    posteriors = priors * np.exp(log_likelihoods - log_likelihoods.max())
    return np.asarray(1 - posteriors @ (1 - curves) / posteriors.sum())


def _compute_log_likelihoods(residuals: Floats, sampling_variances: Floats, ages: Floats) -> Floats:
    """Marginalize over the noise models and one optional step. `residuals` has shape (curve_count, day_count)."""
    kernels = np.array([np.eye(len(ages)), np.minimum.outer(ages, ages), np.subtract.outer(ages, ages) % 7 == 0])
    covariances = np.tensordot(_NOISE_MODELS**2, kernels, 1) + np.diag(sampling_variances) + 1
    precisions = np.linalg.inv(covariances)
    whitened = residuals @ precisions
    log_likelihoods = -0.5 * ((whitened * residuals).sum(axis=2) + np.linalg.slogdet(covariances)[1][:, None])

    # A step is a rank-one update of the covariance. One in the last two days is indistinguishable from a short lag.
    steps = (ages[:, None] < np.arange(3, 15)).astype(float)
    step_precisions = 1 + _STEP_STD**2 * (steps * (precisions @ steps)).sum(axis=1, keepdims=True)
    log_gains = 0.5 * (_STEP_STD**2 * (whitened @ steps) ** 2 / step_precisions - np.log(step_precisions))
    log_likelihoods += np.logaddexp(0, np.logaddexp.reduce(log_gains, axis=2) + np.log(_STEP_PRIOR))
    return np.asarray(np.logaddexp.reduce(log_likelihoods, axis=0))
