"""Each ad's creative fatigue in its current run."""

import numpy as np

from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.stats.arrays import Bools, Floats
from adwhy.stats.fatigue import MIN_FREQUENCY_RISE, FatigueEstimates, RunWindows, estimate_fatigue
from adwhy.stats.rate_series import RateSeries
from adwhy.tasks.monitor.rates import AccountRates
from adwhy.tasks.monitor.results import FatigueResult

_MIN_CLICK_DECLINE, _MIN_CONVERSION_DECLINE = 0.2, 0.3


def diagnose_fatigue(
    rates: AccountRates, click_rate: RateSeries | None, conversion_rate: RateSeries | None
) -> list[FatigueResult]:
    is_current_run = _compute_current_run_mask(rates)
    latest_period_count = 7 if rates.period_days == 1 else 2
    unknown_changes = np.full(len(is_current_run), np.nan)
    frequency_changes: Floats = unknown_changes
    if frequency := rates.build_frequency():
        frequency = frequency.select_cells(is_current_run)
        frequency_changes = RunWindows(frequency.exposure > 0, latest_period_count).compute_relative_change(frequency)
    known_changes = frequency_changes[~np.isnan(frequency_changes)]
    is_frequency_flat = len(known_changes) > 0 and np.median(known_changes) < MIN_FREQUENCY_RISE

    def estimate_rate_fatigue(
        series: RateSeries | None, min_decline: float, trend_is_fatigue: bool
    ) -> FatigueEstimates:
        if series is None:
            return FatigueEstimates(unknown_changes, np.zeros(len(unknown_changes), dtype=bool))
        windows = RunWindows(is_current_run & (series.exposure > 0), latest_period_count)
        return estimate_fatigue(
            series.select_cells(windows.is_active),
            windows,
            frequency_changes,
            min_decline=min_decline,
            trend_is_fatigue=trend_is_fatigue,
        )

    clicks = estimate_rate_fatigue(click_rate, _MIN_CLICK_DECLINE, not is_frequency_flat)
    # Conversion rates follow seasons and prices, so their shared trend needs the evidence of a rising frequency.
    is_frequency_rising = len(known_changes) > 0 and not is_frequency_flat
    conversions = estimate_rate_fatigue(conversion_rate, _MIN_CONVERSION_DECLINE, is_frequency_rising)
    metrics = np.select([clicks.is_fatigued, conversions.is_fatigued], ["clicks", "conversions"], "")
    return [
        FatigueResult(click_change, conversion_change, metric or None, frequency_change)
        for click_change, conversion_change, metric, frequency_change in zip(
            _replace_nan_with_none(clicks.relative_change),
            _replace_nan_with_none(conversions.relative_change),
            metrics.tolist(),
            _replace_nan_with_none(frequency_changes),
            strict=True,
        )
    ]


def _replace_nan_with_none(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]


def _compute_current_run_mask(rates: AccountRates) -> Bools:
    """Return the complete periods since each ad's last inactive week, shape (ad_count, period_count)."""
    history = rates.panel.history
    is_active = rates.get_metric(history.find_available_metric()) > 0
    days = (rates.panel.days[rates.columns] - history.last_day).astype(np.int16)
    last_active_days = np.maximum.accumulate(np.where(is_active, days, days[0]), axis=1)
    starts_run = np.diff(last_active_days, axis=1) > INACTIVITY_THRESHOLD_DAYS
    first_days = np.where(starts_run, days[1:], days[0]).max(axis=1, initial=days[0])
    return np.asarray((days >= first_days[:, None]) & (days <= history.last_complete_day - history.last_day))
