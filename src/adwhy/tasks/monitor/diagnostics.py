"""Detect creative fatigue, shared drops, tracking outages and the conversion lag."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Bools, Floats
from adwhy.stats.reporting_lag import compute_reported_fractions
from adwhy.tasks.monitor.detection import AccountDetector
from adwhy.tasks.monitor.events import diagnose_tracking, remove_shared_drops
from adwhy.tasks.monitor.fatigue import diagnose_fatigue
from adwhy.tasks.monitor.grid import PeriodGrid
from adwhy.tasks.monitor.lag import estimate_series_fractions, get_known_fractions
from adwhy.tasks.monitor.rates import build_account_rates
from adwhy.tasks.monitor.results import AccountEvent, FatigueResult

_MIN_COMPLETE_FRACTION = 0.9


@dataclass(frozen=True)
class AccountDiagnostics:
    events: tuple[AccountEvent, ...]
    conversion_lag_days: int
    """The number of most recent days whose conversions are noticeably incomplete, or the explicit lag."""
    reported_fractions: Floats
    """Shape (day_count,): the estimated share of each day's conversions that has been reported so far."""
    is_outage_day: Bools
    """Shape (ad_count, day_count): whether the ad's conversions were not tracked."""
    has_tracking_outage: Bools
    """Shape (ad_count,): whether the ad has an outage that lasts until the last day."""
    fatigue_results: Sequence[FatigueResult]
    """One for each ad, about its current run."""
    detector: AccountDetector | None
    """It holds the incidents behind `events`. None unless the rows are daily or weekly."""

    @property
    def lagging_fractions(self) -> Floats:
        """The `reported_fractions` of the last `conversion_lag_days`."""
        return self.reported_fractions[::-1][: self.conversion_lag_days][::-1]


def diagnose_account(panel: AccountPanel, explicit_lag_days: int | None) -> AccountDiagnostics:
    """Rows that are neither daily nor weekly support no finding, so only `explicit_lag_days` applies to them."""
    known_fractions = get_known_fractions(panel, explicit_lag_days)
    fractions = np.ones(panel.shape[1]) if known_fractions is None else known_fractions.copy()
    if explicit_lag_days is not None:
        fractions = _compute_explicit_fractions(panel, explicit_lag_days)
    is_outage_day, has_outage = np.zeros(panel.shape, dtype=bool), np.zeros(panel.shape[0], dtype=bool)
    events: list[AccountEvent] = []
    fatigue_results, detector = [FatigueResult(None, None, None)] * panel.shape[0], None
    if rates := build_account_rates(panel):
        detector = AccountDetector(PeriodGrid(rates), known_fractions)
        if click_rate := rates.click_rate:
            is_complete = panel.days[rates.columns] <= panel.history.last_complete_day
            click_rate, events = remove_shared_drops(detector, click_rate.select_cells(is_complete), "clicks")
        if conversion_rate := rates.conversion_rate:
            tracking = diagnose_tracking(detector, conversion_rate)
            is_outage_day[:, rates.columns], has_outage = tracking.is_outage_period, tracking.has_current_outage
            conversion_rate = conversion_rate.select_cells(~tracking.is_outage_period)
            if known_fractions is None and rates.period_days == 1:
                fractions = estimate_series_fractions(conversion_rate)
            period_fractions = fractions[rates.columns]
            conversion_rate = conversion_rate.scale_exposure(period_fractions)
            conversion_rate, drops = remove_shared_drops(detector, conversion_rate, "conversions", period_fractions)
            events += tracking.events + drops
        fatigue_results = diagnose_fatigue(rates, click_rate, conversion_rate)
    lag_days = int((fractions < _MIN_COMPLETE_FRACTION).sum()) if explicit_lag_days is None else explicit_lag_days
    return AccountDiagnostics(tuple(events), lag_days, fractions, is_outage_day, has_outage, fatigue_results, detector)


def _compute_explicit_fractions(panel: AccountPanel, lag_days: int) -> Floats:
    """A row of several days stands on its last, so that day gets the mean fraction of a typical row's days."""
    row_day_count = 1 if panel.history.is_daily else int(np.median(panel.history.daily_metrics["day_count"].to_numpy()))
    fractions = compute_reported_fractions(lag_days, panel.shape[1] + row_day_count - 1)
    return np.asarray(np.lib.stride_tricks.sliding_window_view(fractions, row_day_count).mean(axis=1))
