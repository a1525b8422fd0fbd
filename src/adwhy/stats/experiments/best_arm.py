"""Compute each arm's posterior probability of being the best of its test, and the expected loss of choosing it."""

import numpy as np
from scipy.special import log_ndtr

from adwhy.stats.arrays import Floats, Ints, compute_group_sum, divide_or_default
from adwhy.stats.experiments.rates import ArmRates

_PRIOR_RELATIVE_STD = 0.3
"""The prior spread of arms around their test's pooled rate. Without it, 1 click in 3 impressions would be the best."""
_GRID_SIZE, _TAIL_Z = 192, 5


def estimate_best_arms(
    rates: ArmRates, arm_rates: ArmRates, leader_rates: ArmRates, test_ids: Ints, leader_indices: Ints
) -> tuple[Floats, Floats]:
    """Return the probabilities, and the losses as shares of the best rate, shape (arms,). NaN if not comparable.

    `rates` are unadjusted. `arm_rates` and `leader_rates` are over the strata that each arm shares with its leader.
    """
    overall_leader_rates = rates.select_arms(leader_indices[test_ids])
    scale = divide_or_default(overall_leader_rates.rate, leader_rates.rate, 1.0) if rates.min_rate == 0 else 1.0
    shift = overall_leader_rates.rate - scale * leader_rates.rate
    rate, exposure = scale * arm_rates.rate + shift, arm_rates.exposure
    pooled_rate = divide_or_default(compute_group_sum(rate * exposure, test_ids), compute_group_sum(exposure, test_ids))
    pooled_rate = pooled_rate[test_ids]

    # Add the leader's error over the shared strata, less the part that its own posterior holds.
    with np.errstate(invalid="ignore"):
        variance = (
            arm_rates.compute_sampling_variance(pooled_rate)
            + np.maximum(
                leader_rates.compute_sampling_variance(pooled_rate)
                - overall_leader_rates.compute_sampling_variance(pooled_rate),
                0,
            )
            + rates.irreducible_variance
        )
    if rates.family == "normal":
        variance *= 1 + divide_or_default(np.full(len(rate), 2.0), rates.degrees_of_freedom, np.nan)
    is_comparable = np.isfinite(variance) & (variance > 0)
    is_comparable &= compute_group_sum(is_comparable, test_ids)[test_ids] > 1
    probabilities, losses = np.full((2, len(test_ids)), np.nan)
    if is_comparable.any():
        rate, pooled_rate, variance = rate[is_comparable], pooled_rate[is_comparable], variance[is_comparable]
        # A prior on relative differences has no meaning for values that can be negative.
        prior_variance = (_PRIOR_RELATIVE_STD * pooled_rate) ** 2 if rates.min_rate == 0 else np.inf
        weight = divide_or_default(np.ones_like(variance), 1 + variance / np.maximum(prior_variance, 1e-100))
        mean = (pooled_rate + weight * (rate - pooled_rate)) * (-1 if rates.lower_is_better else 1)
        probabilities[is_comparable], loss = integrate_maximum(
            mean, np.sqrt(weight * variance), test_ids[is_comparable]
        )
        losses[is_comparable] = divide_or_default(loss, np.abs(mean + loss), np.nan)
    return probabilities, losses


def integrate_maximum(mean: Floats, std: Floats, group_ids: Ints) -> tuple[Floats, Floats]:
    """Return P(X is its group's maximum) and E[maximum - X] for independent normals. `group_ids` are sorted."""
    _, starts, group_ids = np.unique(group_ids, return_index=True, return_inverse=True)
    low, high = (np.maximum.reduceat(mean + sign * _TAIL_Z * std, starts) for sign in (-1, 1))
    # A narrow distribution can matter only just above `low`, so a geometric grid resolves every scale.
    scale = 2 * _TAIL_Z * np.minimum.reduceat(std, starts)
    offsets = scale[:, None] * np.expm1(np.outer(np.log1p((high - low) / scale), np.linspace(0, 1, _GRID_SIZE)))
    grid = (low[:, None] + offsets)[group_ids]
    log_cdf = log_ndtr((grid - mean[:, None]) / std[:, None])
    maximum_log_cdf = np.add.reduceat(log_cdf, starts)
    maximum_cdf = np.exp(maximum_log_cdf)
    density_ratio = divide_or_default(np.diff(maximum_cdf), np.diff(maximum_log_cdf))
    probabilities = np.sum(np.diff(log_cdf) * density_ratio[group_ids], axis=1)

    # E[maximum - X] is the area between the two CDFs. Below `low`, the maximum's is 0, and X's has a closed form.
    z = (grid[:, 0] - mean) / std
    lower_area = std * (z * np.exp(log_cdf[:, 0]) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
    gaps = np.exp(log_cdf) - maximum_cdf[group_ids]
    losses = lower_area + np.sum((gaps[:, 1:] + gaps[:, :-1]) / 2 * np.diff(grid), axis=1)
    return probabilities / compute_group_sum(probabilities, group_ids)[group_ids], losses
