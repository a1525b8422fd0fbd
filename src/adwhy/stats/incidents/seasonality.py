"""Factors for the weekday and the hour of the day, each estimated from earlier cycles only."""

import numpy as np

from adwhy.stats.arrays import Floats, divide_or_default
from adwhy.stats.incidents.hierarchy import ScopeHierarchy
from adwhy.stats.incidents.inputs import DetectorSettings, MonitoredRate

_MAX_CYCLE_COUNT = 8
_FIRST_CYCLE_STD = 0.15
"""One cycle shows no spread, so a factor from it gets this relative error."""
_MIN_FACTOR = 0.02


def adjust_for_seasons(rate: MonitoredRate, hierarchy: ScopeHierarchy, settings: DetectorSettings) -> Floats:
    """Return the exposure times the factors of the first level's groups, refined by those of the second's."""
    exposure, day_length = rate.exposure.copy(), settings.day_length
    day_starts = np.arange(0, len(exposure), day_length)
    for depth, starts in enumerate(hierarchy.starts_by_depth[:2] if settings.has_weekdays else ()):
        sums = [np.add.reduceat(values, starts, axis=1) for values in (rate.events, exposure)]
        events_by_day, exposure_by_day = (np.add.reduceat(values, day_starts) for values in sums)
        factors = np.repeat(estimate_seasonal_factors(events_by_day, exposure_by_day, 7), day_length, axis=0)
        factors = factors[: len(exposure)]
        if day_length > 1:
            factors *= estimate_seasonal_factors(sums[0], sums[1], day_length)
        exposure *= hierarchy.repeat_for_rows(factors, depth)
    return exposure


def estimate_seasonal_factors(events: Floats, exposure: Floats, cycle_length: int) -> Floats:
    """Return each period's rate relative to its cycle's. All arrays have shape (period_count, group_count).

    A factor shrinks to 1 unless the cycles agree on it, so that one outage is not taken for a weekday.
    """
    period_count = len(events)
    if period_count <= cycle_length:
        return np.ones(events.shape)
    starts = (np.arange(period_count) - cycle_length // 2).clip(0, period_count - cycle_length)
    event_sums, exposure_sums = map(compute_running_sums, (events, exposure))
    means = exposure * divide_or_default(
        event_sums[starts + cycle_length] - event_sums[starts],
        exposure_sums[starts + cycle_length] - exposure_sums[starts],
    )
    terms = np.array([events, means, events**2, events * means, means**2, means > 0])
    sums = np.zeros(terms.shape)
    for lag in range(cycle_length, min(period_count, _MAX_CYCLE_COUNT * cycle_length + 1), cycle_length):
        sums[:, lag:] += terms[:, :-lag]
    observed, expected, observed_squares, products, expected_squares, cycle_counts = sums
    factors = ((observed + 0.5) / (expected + 0.5)).clip(_MIN_FACTOR)
    squared_errors = observed_squares - 2 * factors * products + factors**2 * expected_squares
    spreads = squared_errors * cycle_counts / (cycle_counts - 1).clip(1) * (cycle_counts > 1)
    variances = np.maximum(spreads / (factors * expected + 0.5) ** 2, 1 / (np.sqrt(factors) * expected + 0.5))
    variances += (_FIRST_CYCLE_STD / cycle_counts.clip(1)) ** 2
    log_factors = np.log(factors)
    return np.asarray(np.exp(log_factors * (1 - 1.5 * variances / (log_factors**2 + 1e-12)).clip(0)))


def compute_running_sums(values: Floats) -> Floats:
    """Return the sums of the first 0 to period_count periods."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=sums[1:])
    return sums
