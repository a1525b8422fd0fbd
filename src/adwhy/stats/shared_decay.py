"""Separate the fatigue that all ads share from a decline of the whole market."""

import numpy as np

from adwhy.stats.arrays import Floats
from adwhy.stats.rate_series import RateSeries

_MIN_LAUNCH_DAY_COUNT = 8
_MIN_TREND_DAY_COUNT = 14
_MIN_TREND_Z_SCORE = 3
_MIN_RANDOM_WALK_STD = 0.015


def estimate_shared_decay_rate(
    series: RateSeries, row_weights: Floats, row_rates: Floats, day_effects: Floats, trend_is_fatigue: bool
) -> float:
    """Estimate the daily decline in the log rate that is due to age but was attributed to `day_effects`.

    If all ads fatigue alike, the day effects seem to fall and later ads seem better. New ads separate the two: if they
    start as well as the old ones did, the market did not fall. Where too few ads are new, and `trend_is_fatigue`, a
    steady decline counts as fatigue.
    """
    day_weights = (row_weights * row_rates) @ series.exposure
    days = np.flatnonzero(day_weights > 1)
    if len(days) < 3:
        return 0.0
    log_effects = np.log(day_effects[days])
    day_decline = max(0.0, -float(np.polyfit(days, log_effects, 1)[0]))
    launch_days = np.argmax(series.exposure > 0, axis=1)
    # An ad that delivers on the first days may be older than the data.
    is_usable = (launch_days > days[0] + 2) & (series.events.sum(axis=1) >= 10)
    if len(np.unique(launch_days[is_usable])) >= _MIN_LAUNCH_DAY_COUNT:
        (slope, _), covariance = np.polyfit(launch_days[is_usable], np.log(row_rates[is_usable]), 1, cov=True)
        if slope > 2 * np.sqrt(covariance[0, 0]):
            return float(min(slope - 4 * covariance[0, 0] / slope, day_decline))
        if slope + 2 * np.sqrt(covariance[0, 0]) < day_decline:
            return 0.0
    return day_decline if trend_is_fatigue and _is_steady_decline(log_effects) else 0.0


def _is_steady_decline(log_effects: Floats) -> bool:
    """Test the changes from week to week, which are free of weekday effects, against a random walk without drift."""
    if len(log_effects) < _MIN_TREND_DAY_COUNT:
        return False
    changes = log_effects[7:] - log_effects[:-7]
    # For a random walk with daily step s and daily noise n, these have variance 7 s^2 + 2 n^2, and their differences
    # 2 s^2 + 4 n^2.
    total_variance, difference_variance = changes.var(), np.diff(changes).var()
    step_variance = max((total_variance - difference_variance / 2) / 6, _MIN_RANDOM_WALK_STD**2)
    mean_variance = 49 * step_variance / len(changes) + 3.5 * difference_variance / len(changes) ** 2
    # The median is zero after a single step.
    return bool(max(changes.mean(), 1.5 * np.median(changes)) < -_MIN_TREND_Z_SCORE * np.sqrt(mean_variance))
