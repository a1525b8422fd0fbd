"""Find anomalies in any numeric series, each from the earlier values only.

The level, its seasonal residual and the residual's jump are each compared with their own recent extremes, so the
thresholds adapt to heavy tails. Rises are measured on the linear scale, and drops on the logarithmic one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from adwhy.stats.arrays import Floats, Ints

MIN_HISTORY_LENGTH = 14
_LEVEL_LENGTH, _SEASON_COUNT, _JUMP_LENGTH = 28, 7, 3
_MAD_TO_STD = 1.4826
_MIN_Z, _TAIL_QUANTILE, _TAIL_MARGIN = 3.0, 0.99, 1.7
"""A deviation must exceed this many robust standard deviations, and this multiple of the earlier ones' quantile."""
_MIN_TAIL_HISTORY_LENGTH = 1000
_MAX_BLOCK_TAIL_COUNT, _PEAK_BLOCK_COUNT, _MAX_PEAK_FACTOR = 0.3, 59, 4
"""In a series so fine that the quantile is passed on many days, a deviation must also pass the recent days' peaks."""
_ESCALATION_FACTOR = 2


@dataclass(frozen=True)
class SeriesLayout:
    steps: Ints
    """Each value's time in steps of the series' usual interval, so that a gap shifts no season."""
    cycle_lengths: tuple[int, ...]
    window_lengths: tuple[int, ...]
    cooldown_length: int
    """The quiet values after which a deviation is a new anomaly."""


class SeriesAnomaly(NamedTuple):
    window: slice
    """It ends with the value at which the anomaly was found."""
    observed: float
    expected: float
    recovery_index: int | None


class _ViewScores(NamedTuple):
    """Arrays have shape (view_count, value_count)."""

    deviations: Floats
    scores: Floats
    """The deviations over their thresholds."""
    lengths: list[int]


def find_series_anomalies(values: Floats, layout: SeriesLayout) -> list[SeriesAnomaly]:
    log_values = compute_log_values(values)
    rises, drops = _score_views(values, layout, sign=1), _score_views(log_values, layout, sign=-1)
    view_scores = np.maximum(rises.scores, drops.scores)
    anomalies = []
    for first_index, last_index in _list_episodes(view_scores.max(axis=0), layout.cooldown_length):
        cell = (int(np.argmax(view_scores[:, first_index])), first_index)
        window = slice(first_index + 1 - rises.lengths[cell[0]], first_index + 1)
        observed = float(values[window].mean())
        expected = observed - float(rises.deviations[cell])
        if drops.scores[cell] > rises.scores[cell]:
            expected = float(np.sinh(log_values[window] + drops.deviations[cell]).mean()) * _compute_log_scale(values)
        recovery_index = _find_recovery(values, window, last_index, observed, expected)
        anomalies.append(SeriesAnomaly(window, observed, expected, recovery_index))
    return anomalies


def compute_log_values(values: Floats) -> Floats:
    """Return a logarithm that is linear near zero."""
    return np.asarray(np.arcsinh(values / _compute_log_scale(values)))


def _compute_log_scale(values: Floats) -> float:
    return float(np.median(np.abs(values[:MIN_HISTORY_LENGTH])) or 1.0) / 4


def compute_residuals(values: Floats, layout: SeriesLayout) -> Floats:
    """Subtract the median of the latest values or of the latest seasons, whichever erred least. NaN at first."""
    frame, value = pl.DataFrame({"value": values, "step": layout.steps}, nan_to_null=True), pl.col("value")
    forecasts = [value.shift(1).rolling_median(_LEVEL_LENGTH, min_samples=3)]
    forecasts += [
        value.shift(1).rolling_median(_SEASON_COUNT, min_samples=2).over(pl.col("step") % length)
        for length in layout.cycle_lengths
    ]
    residuals = frame.select((value - forecast).alias(str(index)) for index, forecast in enumerate(forecasts))
    error_length = max((2 * _LEVEL_LENGTH, *layout.cycle_lengths))
    errors = residuals.select(pl.all().abs().shift(1).rolling_mean(error_length, min_samples=7).fill_null(np.inf))
    return np.asarray(residuals.to_numpy()[np.arange(len(values)), np.argmin(errors.to_numpy(), axis=1)])


def _score_views(values: Floats, layout: SeriesLayout, sign: int) -> _ViewScores:
    """Score the deviations in the direction `sign`."""
    residuals = compute_residuals(values, layout)
    level, residual = (pl.Series(sign * item, nan_to_null=True) for item in (values, residuals))
    views = [(view, length) for view in (residual, level) for length in layout.window_lengths]
    views.append((residual - residual.shift(1).rolling_mean(_JUMP_LENGTH), 1))
    history_length = max((_MIN_TAIL_HISTORY_LENGTH, *(2 * length for length in layout.cycle_lengths)))
    min_deviation = 1e-9 * np.maximum.accumulate(np.abs(values)) + 1e-300
    deviations, scores = [], []
    for view, length in views:
        means = view.rolling_mean(length)
        earlier, min_count = means.shift(length), max(MIN_HISTORY_LENGTH - 4, 4 * length)
        center = earlier.rolling_median(history_length, min_samples=min_count)
        std = _MAD_TO_STD * (earlier - center).abs().rolling_median(history_length, min_samples=1)
        tail = earlier.rolling_quantile(_TAIL_QUANTILE, "linear", history_length, min_samples=min_count) - center
        z_threshold = _MIN_Z * std * (1 + 8 * length / earlier.is_not_null().cum_sum())
        thresholds = np.maximum(z_threshold.to_numpy(), _TAIL_MARGIN * tail.to_numpy()) + min_deviation
        deviations.append((means - center).to_numpy())
        if layout.cooldown_length * (1 - _TAIL_QUANTILE) > _MAX_BLOCK_TAIL_COUNT:
            peaks = _compute_earlier_peaks(np.nan_to_num(deviations[-1]), layout.cooldown_length)
            thresholds = peaks.clip(thresholds, _MAX_PEAK_FACTOR * thresholds)
        scores.append(np.nan_to_num(deviations[-1] / thresholds))
    return _ViewScores(np.array(deviations), np.array(scores), [length for _, length in views])


def _compute_earlier_peaks(deviations: Floats, block_length: int) -> Floats:
    """Return the second highest maximum of the recent blocks, without the current block and the one before it."""
    peaks = np.maximum.reduceat(deviations, np.arange(0, len(deviations), block_length))
    histories = sliding_window_view(np.pad(peaks, (_PEAK_BLOCK_COUNT + 1, 0)), _PEAK_BLOCK_COUNT)[: len(peaks)]
    return np.repeat(np.sort(histories, axis=1)[:, -2], block_length)[: len(deviations)]


def _list_episodes(scores: Floats, cooldown_length: int) -> list[tuple[int, int]]:
    """Return the first and last index of each run of scores above 1. A far higher score after a gap starts another."""
    episodes: list[tuple[int, int]] = []
    for index in np.flatnonzero(scores > 1).tolist():
        first_index, last_index = episodes[-1] if episodes else (index, -cooldown_length - 1)
        gap = index - last_index
        if gap > cooldown_length or (gap > 1 and scores[index] > _ESCALATION_FACTOR * scores[first_index:index].max()):
            episodes.append((index, index))
        else:
            episodes[-1] = (first_index, index)
    return episodes


def _find_recovery(values: Floats, window: slice, last_index: int, observed: float, expected: float) -> int | None:
    """Return the first index from which a window's mean is nearer to `expected` than to `observed`."""
    length = window.stop - window.start
    means = pl.Series(values[window.stop : last_index + 1 + _LEVEL_LENGTH + length]).rolling_mean(length).to_numpy()
    indices = np.flatnonzero(np.abs(means - expected) < np.abs(means - observed))
    return window.stop + int(indices[0]) - length + 1 if len(indices) else None
