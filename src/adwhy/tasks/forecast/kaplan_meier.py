"""The backtest's baseline: the account's Kaplan-Meier curve, conditional on each ad's age."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from adwhy.data.run_days import RunDayIndex
from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.survival import SurvivalCurves, SurvivalData

_PRIOR_RUN_COUNT = 3
"""The weight of the overall hazard, so that ages which few or no ads reached shrink to it."""
_PRIOR_EXPOSURE_DAYS = 30
"""Without any history, the prior hazard is one stop in twice this many days."""


def compute_kaplan_meier_curves(
    timeline: RunDayIndex, ages: Ints, inactive_days: Ints, interval_ends: Sequence[float]
) -> SurvivalCurves:
    """Compute a curve for each ad. `ages` and `inactive_days` have shape (ad_count,)."""
    lifetimes = timeline.compute_lifetimes(timeline.run_offsets)
    lifetimes = lifetimes.select_rows(lifetimes.durations > 0)
    bounds, widths = ages[:, None] + np.array([0, *interval_ends]), np.diff([0, *interval_ends])
    survival = lifetimes.compute_kaplan_meier(bounds)
    observed_hazard = 1 - survival[:, 1:] / np.maximum(survival[:, :-1], 1e-9)
    stop_counts = np.diff(np.searchsorted(np.sort(lifetimes.durations[lifetimes.event_mask]), bounds, "right"))
    run_counts = _compute_mean_at_risk_counts(lifetimes, bounds) + stop_counts / 2
    overall_hazard = -np.expm1(
        -widths * (lifetimes.event_mask.sum() + 0.5) / (lifetimes.durations.sum() + _PRIOR_EXPOSURE_DAYS)
    )
    hazard = (run_counts * observed_hazard + _PRIOR_RUN_COUNT * overall_hazard) / (run_counts + _PRIOR_RUN_COUNT)
    hazard[:, 0] = 1 - (1 - hazard[:, 0]) * (1 - _estimate_stop_probability_by_inactivity(timeline)[inactive_days])
    return SurvivalCurves.from_logits(interval_ends, logit(hazard.clip(max=1 - 1e-9)))


def _compute_mean_at_risk_counts(lifetimes: SurvivalData, interval_bounds: Ints) -> Floats:
    """Compute the mean number of runs at risk in each interval, shape (ad_count, interval_count)."""
    durations = np.sort(lifetimes.durations)
    ended_counts = np.searchsorted(durations, interval_bounds)
    exposure_days = np.append(0, np.cumsum(durations))[ended_counts] + (len(durations) - ended_counts) * interval_bounds
    return np.asarray(np.diff(exposure_days) / np.diff(interval_bounds))


def _estimate_stop_probability_by_inactivity(timeline: RunDayIndex) -> Floats:
    """Estimate, for each number of days without delivery, the probability that the ad has been stopped."""
    stop_count, rows = timeline.stop_count, timeline.history.delivery_rows
    pause_days = np.diff(rows["day"].to_numpy())[np.diff(rows["key"].to_numpy()) == 0] - 1
    pause_days = pause_days[pause_days < INACTIVITY_THRESHOLD_DAYS]
    inactive_days = np.arange(INACTIVITY_THRESHOLD_DAYS)
    resumed_counts = np.array([np.count_nonzero(pause_days >= day_count) for day_count in inactive_days])
    # A priori, a gap no longer than a weekend is more likely a pause, and a longer one a stop.
    prior_stop_counts = np.where(inactive_days > 2, 1.5, 0.5)
    return np.asarray((inactive_days > 0) * (stop_count + prior_stop_counts) / (stop_count + resumed_counts + 2))
