"""Compare counts with their expected values under a negative binomial model, without scipy."""

from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np

from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.stats.arrays import Floats, Ints

FALSE_DISCOVERY_RATE = 0.05
_MIN_DISPERSION, _DEFAULT_DISPERSION, _MAX_DISPERSION = 0.01, 0.04, 4.0
_MIN_DISPERSION_ROW_COUNT, _MAX_DISPERSION_ROW_COUNT = 20, 10_000
_MAX_LOG_RATIO, _BISECTION_STEP_COUNT = 16.0, 24


@dataclass(frozen=True)
class RateComparison:
    """Arrays of shape (unit_count,)."""

    ratios: list[Estimate]
    """Observed over expected, with the likelihood-ratio interval."""
    p_values: Floats
    """Two-sided."""


def estimate_dispersion(counts: Floats, exposures: Floats, unit_ids: Ints) -> float:
    """Estimate c in `variance = mean + c * mean**2` from the variation among each unit's rows (Breslow 1984).

    Arrays have shape (row_count,). Day effects count as dispersion. With too few repeated rows, return a default.
    """
    shares = exposures / np.maximum(np.bincount(unit_ids, exposures), 1e-12)[unit_ids]
    means = shares * np.bincount(unit_ids, counts)[unit_ids]
    indices = np.flatnonzero((means >= 1) & (shares < 0.9))
    if len(indices) < _MIN_DISPERSION_ROW_COUNT:
        return _DEFAULT_DISPERSION
    indices = indices[:: len(indices) // _MAX_DISPERSION_ROW_COUNT + 1]
    # A residual from the unit's own rate has less variance than the count.
    linear_terms = (means * (1 - shares))[indices]
    quadratic_terms = (means**2 * (1 - 2 * shares + np.bincount(unit_ids, shares**2)[unit_ids]))[indices]
    squared_residuals = ((counts - means) ** 2)[indices]
    low, high = _MIN_DISPERSION, _MAX_DISPERSION
    for _ in range(12):
        middle = sqrt(low * high)
        is_too_small = np.mean(squared_residuals / (linear_terms + middle * quadratic_terms)) > 1
        low, high = (middle, high) if is_too_small else (low, middle)
    return high


def compare_counts(observed: Floats, expected: Floats, relative_variances: Floats) -> RateComparison:
    """Test each count against its positive `expected` value. The variance is `mean + relative_variance * mean**2`."""
    shapes = 1 / np.maximum(relative_variances, 1e-9)

    def compute_deviances(means: Floats) -> Floats:
        count_terms = observed * np.log(np.maximum(observed, 1e-12) / means)
        return np.maximum(2 * (count_terms - (observed + shapes) * np.log((observed + shapes) / (means + shapes))), 0)

    def find_bounds(direction: int) -> Floats:
        log_means, step = np.log(np.maximum(observed, 1e-3)), direction * _MAX_LOG_RATIO / 2
        for _ in range(_BISECTION_STEP_COUNT):
            log_means = log_means + step * (compute_deviances(np.exp(log_means + step)) < NORMAL_QUANTILE**2)
            step /= 2
        return np.exp(log_means)

    means = np.array([observed, np.minimum(find_bounds(-1), observed), find_bounds(1)])
    p_values = np.array([erfc(sqrt(deviance / 2)) for deviance in compute_deviances(expected).tolist()])
    return RateComparison([Estimate(*values) for values in (means / expected).T.tolist()], p_values)


def find_significance_threshold(p_values: Floats, false_discovery_rate: float = FALSE_DISCOVERY_RATE) -> float:
    """Return the largest p-value that Benjamini and Hochberg's procedure rejects, or -1 if it rejects none."""
    sorted_values = np.sort(p_values)
    is_rejected = sorted_values * len(p_values) <= false_discovery_rate * np.arange(1, len(p_values) + 1)
    return float(sorted_values[is_rejected].max(initial=-1))
