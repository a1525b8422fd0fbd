"""Detect creative fatigue: a decline in an ad's rate, net of each day's effect on the other ads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adwhy.stats.arrays import Bools, Floats, Ints, divide_or_default
from adwhy.stats.rate_series import RateSeries, compare_periods, compute_prefix_sums, estimate_overdispersion
from adwhy.stats.shared_decay import estimate_shared_decay_rate

_DRIFT_VARIANCE = 2 * 0.06**2
"""The variance of an unfatigued ad's log rate between two periods, beyond its daily overdispersion."""
_MIN_DAY_COUNT = 6
_MIN_Z_SCORE, _MIN_Z_SCORE_WITH_RISING_FREQUENCY = 2.5, 2.0
MIN_FREQUENCY_RISE = 0.1
_MAX_DISPERSION_SAMPLE_SIZE = 200


@dataclass(frozen=True)
class RunWindows:
    """The periods that are compared in each ad's run."""

    is_active: Bools
    """Shape (ad_count, day_count)."""
    latest_day_count: int
    """The length of the latest period, unless a third of the run is shorter."""

    @cached_property
    def day_counts(self) -> Ints:
        return np.asarray(np.count_nonzero(self.is_active, axis=1))

    @cached_property
    def _bounds(self) -> Ints:
        thirds = np.maximum(self.day_counts // 3, _MIN_DAY_COUNT // 2)
        ages = np.cumsum(self.is_active, axis=1, dtype=np.int16)
        lengths = thirds, self.day_counts - thirds, self.day_counts - np.minimum(thirds, self.latest_day_count)
        return np.column_stack([np.count_nonzero(ages <= length[:, None], axis=1) for length in lengths])

    def sum_periods(self, values: Floats) -> Floats:
        """Sum the latest period, the first third, the last third and the days before it, shape (4, ad_count)."""
        sums = compute_prefix_sums(values)
        first_third, before_last_third, before_latest = np.take_along_axis(sums, self._bounds, axis=1).T
        return np.array([sums[:, -1] - before_latest, first_third, sums[:, -1] - before_last_third, before_last_third])

    def compute_relative_change(self, series: RateSeries) -> Floats:
        """Return the rate's unadjusted change from the first third to the latest period, or NaN, shape (ad_count,)."""
        rates = divide_or_default(self.sum_periods(series.events), self.sum_periods(series.exposure), np.nan)
        return np.where(self.day_counts >= _MIN_DAY_COUNT, divide_or_default(rates[0], rates[1], np.nan) - 1, np.nan)


@dataclass(frozen=True)
class FatigueEstimates:
    relative_change: Floats
    """Shape (ad_count,): the latest rate over the initial rate, minus 1. NaN for an ad with too little data."""
    is_fatigued: Bools


def estimate_fatigue(
    series: RateSeries, windows: RunWindows, frequency_changes: Floats, *, min_decline: float, trend_is_fatigue: bool
) -> FatigueEstimates:
    """Flag the ads whose rate fell significantly, and by over `min_decline`.

    `frequency_changes` has shape (ad_count,), and is NaN where unknown. For `trend_is_fatigue`, see
    `estimate_shared_decay_rate`.
    """
    min_z_scores = np.where(frequency_changes > MIN_FREQUENCY_RISE, _MIN_Z_SCORE_WITH_RISING_FREQUENCY, _MIN_Z_SCORE)
    # An ad that only failed to rise with the others is not fatigued.
    has_declined = windows.compute_relative_change(series) < -min_decline / 2
    is_fatigued, overdispersion = np.zeros(len(series.events), dtype=bool), 0.01
    # Fatigued ads lower the day effects, which masks their decline, so a second pass downweights them.
    for _ in range(2):
        row_weights = np.where(is_fatigued, 0.1, 1.0) * series.compute_row_weights(overdispersion)
        expected = _predict_unfatigued_events(series, row_weights, trend_is_fatigue)
        sample = slice(None, None, len(expected) // _MAX_DISPERSION_SAMPLE_SIZE + 1)
        pooled_rows = (values[sample].reshape(1, -1) for values in (series.events, expected))
        overdispersion = max(float(estimate_overdispersion(*pooled_rows)[0]), 0.05**2)
        changes, z_scores = _compare_run_periods(series.events, expected, windows, overdispersion, min_decline)
        is_fatigued = (changes < -min_decline) & (z_scores < -min_z_scores) & has_declined
        if not is_fatigued.any():
            break
    return FatigueEstimates(changes, is_fatigued)


def _predict_unfatigued_events(series: RateSeries, row_weights: Floats, trend_is_fatigue: bool) -> Floats:
    """Predict each ad's events from its mean rate and from day effects that are estimated on the other ads."""
    row_rates, day_effects = series.fit_row_and_day_effects(row_weights)
    decay_rate = estimate_shared_decay_rate(series, row_weights, row_rates, day_effects, trend_is_fatigue)
    days = np.arange(len(day_effects))
    baseline = series.exposure * row_rates[:, None]
    other_events, other_expected = (
        row_weights @ values - row_weights[:, None] * values for values in (series.events, baseline)
    )
    other_expected *= np.exp(-decay_rate * (days - days.mean()))
    expected = baseline * (other_events + 1) / (other_expected + 1)
    return np.asarray(expected * divide_or_default(series.events.sum(axis=1) + 0.1, expected.sum(axis=1))[:, None])


def _compare_run_periods(
    events: Floats, expected: Floats, windows: RunWindows, overdispersion: float, min_decline: float
) -> tuple[Floats, Floats]:
    """Return each ad's relative change and its z-score."""
    weights = 1 / (1 + overdispersion * expected)
    counts, means = windows.sum_periods(weights * events), windows.sum_periods(weights * expected)
    (ratio, wide_ratio), (z_score, wide_z_score) = compare_periods(
        (counts[::2], means[::2]), (counts[1::2], means[1::2]), _DRIFT_VARIANCE
    )
    # The last third has more power for a small ad, but must not override a week in which the ad has recovered.
    use_wide_window = (wide_z_score < z_score) & (np.maximum(wide_ratio, ratio) < 1 - min_decline)
    has_enough_data = (windows.day_counts >= _MIN_DAY_COUNT) & (counts[1] >= 3)
    changes = np.where(has_enough_data, np.where(use_wide_window, wide_ratio, ratio) - 1, np.nan)
    return changes, np.where(use_wide_window, wide_z_score, z_score)
