"""Which ads are running, and at what pace they spend."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Bools, Floats, Ints, divide_or_default
from adwhy.tasks.decide.results import HORIZON_DAYS

_MAX_SCHEDULED_PAUSE_DAYS = 3
_PACE_DAYS, _MAX_PACE_RATIO = 2, 2.0
"""The last two days set the pace if they differ from their week by more than this factor."""


@dataclass(frozen=True)
class Delivery:
    """Arrays have shape (ad_count,)."""

    is_running: Bools
    has_recent_delivery: Bools
    weekly_spend: Floats
    last_days: Ints
    """The last complete day that the ad's files cover."""
    recent_day_counts: Ints
    """The length of the period that ends on `last_days`, and that `sum_recent_days` covers."""
    recent_mask: Bools
    """Shape (ad_count, day_count)."""

    def sum_recent_days(self, values: Floats) -> Floats:
        return np.asarray((values * self.recent_mask).sum(axis=1))


def measure_delivery(panel: AccountPanel) -> Delivery:
    history = panel.history
    last_days = history.last_observed_days
    days_before_end = last_days[:, None] - panel.days
    is_delivered = panel.get_metric(history.find_available_metric("spend")) > 0
    inactive_days = np.where(is_delivered, days_before_end, np.iinfo(np.int32).max).min(axis=1)
    is_current = history.last_complete_day - last_days < HORIZON_DAYS
    has_recent_delivery = is_current & (inactive_days < HORIZON_DAYS)
    spend = np.maximum(panel.get_metric("spend"), 0)
    if history.is_daily:
        day_counts = np.full(len(last_days), min(HORIZON_DAYS, history.last_complete_day - panel.days[0] + 1))
        recent_mask = (days_before_end >= 0) & (days_before_end < HORIZON_DAYS)
        is_active = (inactive_days <= 0) | _is_scheduled_pause(is_delivered, days_before_end, inactive_days)
        weekly_spend = _compute_weekly_pace(spend, days_before_end)
    else:
        last_rows = history.daily_metrics.filter(pl.col("key").is_last_distinct())
        day_counts, recent_mask = last_rows["day_count"].to_numpy(), days_before_end == 0
        is_active = inactive_days <= 0
        weekly_spend = (spend * recent_mask).sum(axis=1) * HORIZON_DAYS / day_counts
    is_running = has_recent_delivery & is_active & ~history.ads["halted"].to_numpy()
    return Delivery(is_running, has_recent_delivery, weekly_spend, last_days, day_counts, recent_mask)


def _is_scheduled_pause(is_delivered: Bools, days_before_end: Ints, inactive_days: Ints) -> Bools:
    """Return whether the ad was off on the same weekdays a week earlier, and on before and after them."""
    week_before = days_before_end - HORIZON_DAYS
    was_on = (is_delivered & (week_before >= 0) & (week_before < inactive_days[:, None])).any(axis=1)
    had_started = (is_delivered & (week_before >= inactive_days[:, None])).any(axis=1)
    return np.asarray((inactive_days <= _MAX_SCHEDULED_PAUSE_DAYS) & had_started & ~was_on)


def _compute_weekly_pace(spend: Floats, days_before_end: Ints) -> Floats:
    """Return the last seven days' spend; for a new ad, or after a shift in spend, a week at the latest rate."""

    def sum_days(first_index: int, day_count: int) -> Floats:
        return np.asarray(
            (spend * ((days_before_end >= first_index) & (days_before_end < first_index + day_count))).sum(1)
        )

    age_days = np.where(spend > 0, days_before_end + 1, 1).max(axis=1)
    week_pace = sum_days(0, HORIZON_DAYS) * HORIZON_DAYS / np.clip(age_days, 1, HORIZON_DAYS)
    latest_pace = sum_days(0, _PACE_DAYS) * HORIZON_DAYS / np.clip(age_days, 1, _PACE_DAYS)
    ratio = divide_or_default(latest_pace, week_pace, 1)
    # A weekend can differ as much, and then did so a week earlier too.
    usual_ratio = divide_or_default(
        sum_days(HORIZON_DAYS, _PACE_DAYS) * HORIZON_DAYS / _PACE_DAYS,
        sum_days(HORIZON_DAYS, HORIZON_DAYS) * (age_days >= 2 * HORIZON_DAYS),
        1,
    )
    has_shifted = np.ones(len(spend), dtype=bool)
    for reference in (1, usual_ratio):
        has_shifted &= (ratio > _MAX_PACE_RATIO * reference) | (ratio * _MAX_PACE_RATIO < reference)
    pace = np.where(has_shifted & (latest_pace > 0), latest_pace, week_pace)
    # An ad that began on a partial last day has no complete one.
    return np.where(pace > 0, pace, sum_days(-1, 1) * HORIZON_DAYS)
