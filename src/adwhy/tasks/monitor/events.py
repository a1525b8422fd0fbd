"""What the detector's incidents mean for decisions, with hindsight: days to leave out, and drops that ads share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.stats.arrays import Bools, Floats
from adwhy.stats.incidents import MAX_OUTAGE_RATIO, Incident, Scope
from adwhy.stats.rate_series import RateSeries
from adwhy.tasks.monitor.detection import SETTLING_DAYS, AccountDetector
from adwhy.tasks.monitor.grid import PeriodGrid
from adwhy.tasks.monitor.results import AccountEvent

_MAX_DROP_AGE_DAYS, _MAX_OUTAGE_AGE_DAYS = 28, 56
"""An older drop or outage is still allowed for, but is not reported."""
_MAX_DROP_RATIO = 0.75
_MAX_REVERSED_RATIO = 0.1
"""Lower than for other outages, since a rate that merely improves also drops in a reversed replay."""
_FIRST_CYCLE_DAYS = 7


@dataclass(frozen=True)
class TrackingStatus:
    events: list[AccountEvent]
    is_outage_period: Bools
    """Shape (ad_count, period_count)."""
    has_current_outage: Bools


def diagnose_tracking(detector: AccountDetector, series: RateSeries) -> TrackingStatus:
    """Mark the outages of accounts and campaigns. One ad without conversions is that ad's own failure."""
    grid = detector.grid
    status = TrackingStatus([], np.zeros(series.events.shape, dtype=bool), np.zeros(len(series.events), dtype=bool))
    for scope, periods, ratio in _list_outages(detector):
        ad_indices = grid.ad_indices[scope.rows]
        has_delivery = series.exposure[ad_indices, periods] > 0
        is_new = has_delivery & ~status.is_outage_period[ad_indices, periods]
        if scope.depth > 1 or 2 * is_new.sum() <= has_delivery.sum():
            continue
        status.is_outage_period[ad_indices, periods] = True
        first_index, last_index = periods.start + np.flatnonzero(has_delivery.any(axis=0))[[0, -1]]
        age_days = (grid.period_count - 1 - last_index) * grid.rates.period_days
        is_current = periods.stop == grid.period_count and age_days < INACTIVITY_THRESHOLD_DAYS
        status.has_current_outage[ad_indices] |= is_current
        if age_days <= _MAX_OUTAGE_AGE_DAYS:
            since, until = grid.get_start_time(first_index), None if is_current else grid.get_end_time(last_index)
            names = {"campaign": grid.get_campaign_name(scope), "account": grid.get_account_name(scope)}
            status.events.append(AccountEvent("tracking", since, ratio - 1, until=until, **names))
    status.events.sort(key=lambda event: event.since)
    return status


def _list_outages(detector: AccountDetector) -> Iterator[tuple[Scope, slice, float]]:
    """Yield the scope, periods and ratio of the forward replay's outages, and then of the reversed one's."""
    grid, period_count = detector.grid, detector.grid.period_count
    first_cycle_length = grid.count_periods(_FIRST_CYCLE_DAYS)
    for incident in detector.find_incidents("cvr"):
        # An account's first weekend has no earlier one to compare with. The reversed replay judges it.
        is_first_cycle = incident.recovery_index and incident.recovery_index <= first_cycle_length < period_count / 2
        if not is_first_cycle and is_lasting_outage(incident, detector):
            yield incident.scope, incident.periods, _compute_ratio(incident, incident.periods.stop)
    for incident in detector.find_reversed_outages():
        ratio = _compute_ratio(incident, incident.periods.stop)
        is_first_cycle = incident.window.start < first_cycle_length < period_count / 2
        if ratio < _MAX_REVERSED_RATIO and not is_first_cycle and not _is_new_level(incident, grid):
            periods = slice(period_count - incident.periods.stop, period_count - incident.periods.start)
            yield incident.scope, periods, ratio


def is_lasting_outage(incident: Incident, detector: AccountDetector) -> bool:
    """Return whether all the periods of a conversion rate's incident show an outage."""
    fractions = None if incident.is_outage else detector.compute_slowest_fractions(detector.grid.period_count)
    ratio = _compute_ratio(incident, incident.periods.stop, fractions)
    return incident.ratio < 1 and ratio < MAX_OUTAGE_RATIO and not _is_new_level(incident, detector.grid)


def _compute_ratio(incident: Incident, stop: int, fractions: Floats | None = None) -> float:
    """Return observed over expected events from the incident's start to before the period `stop`."""
    length = stop - incident.window.start
    expected = incident.expected if fractions is None else incident.expected * fractions[incident.window.start :]
    return float(incident.observed[:length].sum() / (expected[:length].sum() + 1e-9))


def _is_new_level(incident: Incident, grid: PeriodGrid) -> bool:
    """Conversions that keep arriving for weeks show a change in what is counted, and no failure of tracking."""
    observed = incident.observed[: incident.periods.stop - incident.window.start]
    event_indices = np.flatnonzero(observed)
    is_long = len(observed) > grid.count_periods(SETTLING_DAYS)
    return is_long and len(event_indices) >= 3 and int(np.ptp(event_indices)) >= grid.count_periods(7)


def remove_shared_drops(
    detector: AccountDetector,
    series: RateSeries,
    kind: Literal["clicks", "conversions"],
    fractions: Floats | None = None,
) -> tuple[RateSeries, list[AccountEvent]]:
    """Return `series` with its exposure lowered in each drop that ads share, and an event for each recent one."""
    grid, exposure, events = detector.grid, series.exposure.copy(), []
    is_campaign_level = grid.rates.panel.ad_rows.level == "campaign"
    for incident in detector.find_incidents("ctr" if kind == "clicks" else "cvr"):
        scope, periods = incident.scope, incident.periods
        is_shared = scope.depth < 2 and (incident.active_row_count > 1 or is_campaign_level)
        stop = min(periods.stop, periods.start + grid.count_periods(SETTLING_DAYS))
        ratio = _compute_ratio(incident, stop, fractions)
        if not is_shared or max(incident.ratio, ratio) > _MAX_DROP_RATIO:
            continue
        if kind == "conversions" and is_lasting_outage(incident, detector):
            continue
        exposure[grid.ad_indices[scope.rows], periods] *= max(ratio, 0.01)
        if incident.recovery_index is None and grid.period_count - periods.start <= grid.count_periods(
            _MAX_DROP_AGE_DAYS
        ):
            names = {"campaign": grid.get_campaign_name(scope), "account": grid.get_account_name(scope)}
            events.append(AccountEvent(kind, grid.get_start_time(periods.start), ratio - 1, until=None, **names))
    return RateSeries(series.events, exposure), events
