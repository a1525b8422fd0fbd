"""Hierarchical shrinkage of segments' lifts toward their arm's lift."""

import numpy as np
from scipy.special import softmax

from adwhy.stats.arrays import Floats, Ints, compute_group_sum, factorize_values

_RANDOM_EFFECT_STD_GRID = np.geomspace(0.005, 1.5, 24)
_LOG_PRIOR = np.log(_RANDOM_EFFECT_STD_GRID) - np.log1p((_RANDOM_EFFECT_STD_GRID / 0.1) ** 2)
"""Half-Cauchy, on a logarithmic grid: segments' log lifts usually differ little, and occasionally a lot."""


def shrink_segment_lifts(observed_lifts: Floats, variance: Floats, group_ids: Ints) -> tuple[Floats, Floats]:
    """Return each lift's posterior mean and standard deviation, with normal random effects around a group mean."""
    group_ids = factorize_values(group_ids)
    log_evidence, means, variances = [], [], []
    for std in _RANDOM_EFFECT_STD_GRID:
        weight = 1 / (variance + std**2)
        precision = compute_group_sum(weight, group_ids)
        residual = observed_lifts - (compute_group_sum(weight * observed_lifts, group_ids) / precision)[group_ids]
        log_likelihood = compute_group_sum(np.log(weight) - weight * residual**2, group_ids)
        log_evidence.append((log_likelihood - np.log(precision)) / 2)
        shrinkage = variance * weight
        means.append(observed_lifts - shrinkage * residual)
        variances.append(shrinkage * std**2 + shrinkage**2 / precision[group_ids])
    posterior = softmax(np.array(log_evidence) + _LOG_PRIOR[:, None], axis=0)[:, group_ids]
    mean = np.sum(posterior * means, axis=0)
    return mean, np.sqrt(np.sum(posterior * (variances + (means - mean) ** 2), axis=0))
