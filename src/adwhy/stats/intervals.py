"""90% confidence intervals for means, ratios, proportions, counts and arbitrary statistics."""

from collections.abc import Callable

import numpy as np
from scipy.special import gammaincinv, stdtrit

from adwhy.core.results import CONFIDENCE_LEVEL, NORMAL_QUANTILE, Estimate
from adwhy.stats.arrays import Floats, Ints

_UPPER_QUANTILE_LEVEL = (1 + CONFIDENCE_LEVEL) / 2


def _compute_ratio_and_margin(numerators: Floats, denominators: Floats) -> tuple[float, float | None]:
    ratio = float(numerators.sum() / denominators.sum())
    unit_count = int(np.count_nonzero(denominators))
    if unit_count < 3:
        return ratio, None
    sum_of_squares = np.sum((numerators - ratio * denominators) ** 2)
    variance = sum_of_squares * unit_count / (unit_count - 1) / denominators.sum() ** 2
    return ratio, float(stdtrit(unit_count - 1, _UPPER_QUANTILE_LEVEL) * np.sqrt(variance))


def estimate_ratio(numerators: Floats, denominators: Floats) -> Estimate:
    """Estimate the ratio of two sums over independent units, by the delta method."""
    value, margin = _compute_ratio_and_margin(numerators, denominators)
    return Estimate(value) if margin is None else Estimate(value, value - margin, value + margin)


def estimate_mean(values: Floats) -> Estimate:
    return estimate_ratio(values, np.ones_like(values))


def estimate_proportion(successes: Floats, trials: Floats, *, clusters_per_trial: int = 1) -> Estimate:
    """Estimate a proportion from clusters' totals, where each trial is counted in `clusters_per_trial` clusters.

    The interval is Wilson's at the effective number of trials, so it has a positive width even if all trials succeed.
    """
    value, margin = _compute_ratio_and_margin(successes, trials)
    if margin is None:
        return Estimate(value)
    z = NORMAL_QUANTILE
    trial_count = (
        value * (1 - value) * (z / (margin * clusters_per_trial)) ** 2
        if margin
        else np.count_nonzero(trials) / clusters_per_trial
    )
    center = (value + z**2 / (2 * trial_count)) / (1 + z**2 / trial_count)
    half_width = (
        z * np.sqrt(value * (1 - value) / trial_count + (z / (2 * trial_count)) ** 2) / (1 + z**2 / trial_count)
    )
    return Estimate(value, float(np.clip(center - half_width, 0, value)), float(np.clip(center + half_width, value, 1)))


def compute_bootstrap_estimate(statistic: Callable[[Ints], float], row_count: int) -> Estimate:
    """Evaluate `statistic` on all row indices, with a bootstrap interval."""
    value = statistic(np.arange(row_count))
    if row_count < 5:
        return Estimate(value)
    rng = np.random.default_rng(0)
    # The m-out-of-n bootstrap: a smaller resample, with its deviations rescaled, gives the same interval.
    sample_size = min(row_count, 20_000)
    replicates = np.array([statistic(rng.integers(row_count, size=sample_size)) for _ in range(200)])
    quantile = stdtrit(row_count - 1, _UPPER_QUANTILE_LEVEL)
    margin = float(quantile * replicates.std(ddof=1) * np.sqrt(sample_size / (row_count - 1)))
    return Estimate(value, value - margin, value + margin)


def compute_jackknife_estimate(statistic: Callable[[Ints], float | None], cluster_ids: Ints) -> Estimate | None:
    """Evaluate `statistic` on all row indices, with a jackknife interval over 20 random blocks of clusters."""
    value = statistic(np.arange(len(cluster_ids)))
    if value is None:
        return None
    block_ids = np.random.default_rng(0).permutation(cluster_ids.max() + 1)[cluster_ids] % 20
    results = (statistic(np.flatnonzero(block_ids != block_id)) for block_id in np.unique(block_ids))
    replicates = [result for result in results if result is not None]
    if len(replicates) < 5:
        return Estimate(value)
    degrees_of_freedom = len(replicates) - 1
    quantile = stdtrit(degrees_of_freedom, _UPPER_QUANTILE_LEVEL)
    margin = float(quantile * np.std(replicates) * np.sqrt(degrees_of_freedom))
    return Estimate(value, value - margin, value + margin)


def compute_poisson_bounds(counts: Floats) -> tuple[Floats, Floats]:
    """Return the exact interval of each Poisson count's mean (Garwood 1936). Counts may be fractional."""
    lower_bounds = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-9), 1 - _UPPER_QUANTILE_LEVEL), 0)
    return lower_bounds, gammaincinv(counts + 1, _UPPER_QUANTILE_LEVEL)


def clip_interval(estimate: Estimate, min_value: float, max_value: float = np.inf) -> Estimate:
    """Clip the interval of `estimate` to the range of its statistic."""
    if estimate.low is None or estimate.high is None:
        return estimate
    return Estimate(estimate.value, max(estimate.low, min_value), min(estimate.high, max_value))
