"""Scale the exposures, so that a group gets no credit for the days on which it ran, nor a period for its ads."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.breakdown.terms import TermChunk

_DAY_FACTOR_PRIOR_COUNT = 20
_SCALING_ITERATION_COUNT = 3


def estimate_level_rates(
    chunks: Iterable[TermChunk], levels: Ints, days: Ints, day_factors: dict[str, Floats]
) -> dict[str, Floats]:
    """Return each level's outcomes over its exposures, scaled by `day_factors`, for the metrics of those factors.

    `levels` holds a code for each series, such as its ad, and `days` the day of each period.
    """
    level_count = int(levels.max()) + 1
    sums: defaultdict[str, Floats] = defaultdict(lambda: np.zeros((2, level_count)))
    for chunk in chunks:
        row_levels, row_days = levels[chunk.series], days[chunk.periods]
        for metric, factors in day_factors.items():
            terms = chunk.terms[metric]
            sums[metric][0] += np.bincount(row_levels, terms.outcomes, level_count)
            sums[metric][1] += np.bincount(row_levels, terms.exposures * factors[row_days], level_count)
    return {metric: outcomes / np.maximum(exposures, 1e-12) for metric, (outcomes, exposures) in sums.items()}


def estimate_day_factors(
    iterate_terms: Callable[[], Iterable[TermChunk]], dispersions: dict[str, float], ad_sets: Ints, days: Ints
) -> dict[str, Floats]:
    """Return how good each day was within ad sets, by metric, so that ads get no credit for a sale."""
    day_count = int(days.max()) + 1
    day_factors: dict[str, Floats] = {metric: np.ones(day_count) for metric in dispersions}
    for _ in range(_SCALING_ITERATION_COUNT):
        rates = estimate_level_rates(iterate_terms(), ad_sets, days, day_factors)
        sums = {metric: np.zeros((2, day_count)) for metric in dispersions}
        for chunk in iterate_terms():
            row_ad_sets, row_days = ad_sets[chunk.series], days[chunk.periods]
            for metric in dispersions:
                terms = chunk.terms[metric]
                sums[metric][0] += np.bincount(row_days, terms.outcomes, day_count)
                sums[metric][1] += np.bincount(
                    row_days, np.maximum(terms.exposures * rates[metric][row_ad_sets], 0), day_count
                )
        for metric, (outcomes, expected) in sums.items():
            prior, factors = _DAY_FACTOR_PRIOR_COUNT * dispersions[metric], day_factors[metric]
            day_factors[metric] = factors * (np.maximum(outcomes, 0) + prior) / (factors * expected + prior)
    return day_factors
