"""Measure the reporting lag from the successive versions of each day's conversions."""

from itertools import product

import numpy as np

from adwhy.stats.arrays import Floats, Ints

_ITERATION_COUNT = 8
_GEOMETRIC_CURVES = np.array(list(product(np.linspace(0, 0.98, 50), np.linspace(0.05, 0.95, 19))))
"""A curve's unreported share at an age in days is unreported_share x daily_factor ** age."""
_PRIOR_CONVERSION_COUNT = 20.0
"""The weight of the best geometric curve at each age, which keeps a small account's shares smooth."""


def estimate_shares_by_age(ages: Ints, counts: Floats, latest_ages: Ints, latest_counts: Floats) -> Floats:
    """Return the share of a day's final conversions that is reported at each age, shape (max(latest_ages) + 1,).

    Arguments have one element for each earlier version of a day, beside that day's latest version. This is the chain
    ladder of claims reserving: a latest version may be incomplete too, and only ages past `ages` count as final.
    """
    age_count = int(latest_ages.max()) + 1
    all_ages, is_open = np.arange(age_count), np.arange(age_count) <= ages.max()
    curves = 1 - _GEOMETRIC_CURVES[:, :1] * _GEOMETRIC_CURVES[:, 1:] ** np.maximum(all_ages - ages.min(), 0)
    observed = np.bincount(ages, counts, age_count)
    shares: Floats = np.ones(age_count)
    for _ in range(_ITERATION_COUNT):
        final = np.bincount(ages, latest_counts / shares[latest_ages], age_count)
        prior = curves[((curves * final - observed) ** 2 / (final + 1)).sum(axis=1).argmin()]
        weights = final + _PRIOR_CONVERSION_COUNT
        shares = _fit_increasing((observed + _PRIOR_CONVERSION_COUNT * prior) / weights, weights)
        shares = np.where(is_open, shares.clip(0.02, 1), 1)
    return shares


def _fit_increasing(values: Floats, weights: Floats) -> Floats:
    """Isotonic regression by its max-min formula, since importing scipy would take longer than `decide`."""
    sums, weight_sums = (np.concatenate([[0], np.cumsum(terms)]) for terms in (values * weights, weights))
    is_range = np.triu(np.ones((len(values), len(values)), dtype=bool))
    means = (sums[1:] - sums[:-1, None]) / np.where(is_range, weight_sums[1:] - weight_sums[:-1, None], 1)
    lowest_means = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(np.where(is_range, lowest_means, -np.inf).max(axis=0))
