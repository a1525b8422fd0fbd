"""Critical values for tests with any number of interim analyses, with or without a planned end."""

import numpy as np
from scipy.special import ndtri

from adwhy.stats.arrays import Floats

_MIXTURE_PRIOR_STDS = np.array([0.05, 0.2, 0.8])
"""The standard deviations of the log lifts that the test is tuned to. They affect its power, not its validity."""
_FINAL_ALPHA_SHARE = 0.9
"""The nominal level of a plan's final analysis, as a share of alpha."""
_MAX_CRITICAL_Z = 7.0
"""Beyond this, one minus the tail probability loses its precision."""


def compute_critical_z(variance: Floats, alpha: Floats) -> Floats:
    """Compute always-valid critical z-scores by Robbins' normal mixture.

    `variance` is that of each log rate ratio, and `alpha` its one-sided type I error rate over all interim analyses.
    The mixture likelihood ratio is a martingale of mean 1, so it ever reaches 1 / alpha with probability at most alpha.
    Each side takes half of the mixture.
    """
    information = _MIXTURE_PRIOR_STDS**2 / np.clip(variance, 1e-14, 1)[:, None]
    slope, penalty = information / (1 + information) / 2, np.log1p(information) / 2
    log_threshold = np.log(len(_MIXTURE_PRIOR_STDS) / (2 * alpha))
    z_squared = ((log_threshold[:, None] + penalty) / slope).min(axis=1)
    for _ in range(4):  # Newton steps on a convex function stay conservative.
        terms = np.exp(slope * z_squared[:, None] - penalty)
        total = terms.sum(axis=1)
        z_squared -= (np.log(total) - log_threshold) * total / (terms * slope).sum(axis=1)
    return np.asarray(np.sqrt(z_squared))


def compute_planned_critical_z(completed_fraction: Floats, alpha: Floats) -> Floats:
    """Compute critical z-scores that spend the one-sided `alpha` over a plan, for any number of interim analyses.

    Before the end, the boundary is O'Brien and Fleming's, `c / sqrt(completed_fraction)`. At the end it is `z < c`.
    By the reflection principle, a Brownian motion crosses either with probability `Phi(-z) + Phi(z - 2c)`.
    """
    final_z = -ndtri(_FINAL_ALPHA_SHARE * alpha)
    boundary = (final_z - ndtri((1 - _FINAL_ALPHA_SHARE) * alpha)) / 2
    interim_z = np.minimum(boundary / np.sqrt(np.maximum(completed_fraction, 1e-9)), _MAX_CRITICAL_Z)
    return np.asarray(np.where(completed_fraction >= 1, final_z, interim_z))


def compute_required_variance(margin: Floats, alpha: Floats) -> Floats:
    """Return the variance at which an always-valid interval has the half-width `margin`."""
    variance = (margin / 3) ** 2
    for _ in range(5):
        variance = (margin / compute_critical_z(variance, alpha)) ** 2
    return variance
