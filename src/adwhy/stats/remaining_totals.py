"""Forecast the total of a daily series over the coming days, with an error that its own replay measures."""

from typing import NamedTuple

import numpy as np

from adwhy.core.results import NORMAL_QUANTILE
from adwhy.stats.arrays import Floats, divide_or_default
from adwhy.stats.incidents.seasonality import compute_running_sums, estimate_seasonal_factors

_HALF_LIVES = np.array([0.7, 1.5, 3, 6, 12, 24])
_HISTORY_DAYS, _REPLAY_HALF_LIFE, _MAX_REPLAY_HORIZON = 112, 28, 14
_PRIOR_LOG_STD, _PRIOR_REPLAY_COUNT = 0.2, 1.5
_MAX_LOG_ERROR, _MAX_PEAK_FACTOR = 1.5, 1.3


class RemainingTotal(NamedTuple):
    median: float
    lower_log_std: float
    upper_log_std: float
    """It is smaller where past drops would otherwise suggest totals far above any that the series has reached."""


def forecast_remaining_total(
    values: Floats, fractions: Floats, horizon: int, unreported_fractions: Floats
) -> RemainingTotal:
    """Forecast the next `horizon` days by exponential smoothing with weekday factors, averaged over half-lives.

    `values` hold the share `fractions` of each day's total. `unreported_fractions`, one for each of the last days,
    are added to the forecast.
    """
    values, fractions = values[-_HISTORY_DAYS:], fractions[-_HISTORY_DAYS:]
    day_count = len(values)
    padded_values, padded_fractions = (np.append(item, np.zeros(7))[:, None] for item in (values, fractions))
    factors = estimate_seasonal_factors(padded_values, padded_fractions, 7)
    exposure, future_factors = fractions * factors[:day_count, 0], np.resize(factors[day_count:, 0], horizon)
    ages = np.subtract.outer(np.arange(day_count), np.arange(day_count))
    kernels = 0.5 ** (ages.clip(0) / _HALF_LIVES[:, None, None]) * (ages >= 0)
    levels = divide_or_default(kernels @ values, kernels @ exposure)

    replay_horizon = min(horizon, _MAX_REPLAY_HORIZON, max(day_count // 4, 1))
    totals, exposures = (
        sums[1 + replay_horizon :] - sums[1:-replay_horizon] for sums in map(compute_running_sums, (values, exposure))
    )
    offset = 0.05 * replay_horizon * values.mean() + 1e-9
    errors = np.log((totals + offset) / (levels[:, : len(totals)] * exposures + offset))
    weights = 0.5 ** (np.arange(len(totals))[::-1] / _REPLAY_HALF_LIFE) / replay_horizon
    replay_count = weights.sum() + _PRIOR_REPLAY_COUNT
    squared_errors = np.minimum(errors**2, _MAX_LOG_ERROR**2) @ weights
    variances = (squared_errors + _PRIOR_REPLAY_COUNT * _PRIOR_LOG_STD**2) / replay_count
    posteriors = (variances.min() / variances) ** (replay_count + 2)
    posteriors /= posteriors.sum()

    late_exposure = unreported_fractions @ factors[day_count - len(unreported_fractions) : day_count, 0]
    variance = posteriors @ variances * np.sqrt(horizon / replay_horizon) * (1 + 1 / replay_count)
    level = np.prod(levels[:, -1] ** posteriors)  # A past burst lifts a geometric mean least.
    median = float(level * (future_factors.sum() + late_exposure))
    peak_total = _MAX_PEAK_FACTOR * values[-_REPLAY_HALF_LIFE:].max() * horizon
    max_upper_std = max(np.log((peak_total + 1e-9) / (median + 1e-9)) / NORMAL_QUANTILE, _PRIOR_LOG_STD)
    return RemainingTotal(median, float(variance**0.5), float(min(variance**0.5, max_upper_std)))
