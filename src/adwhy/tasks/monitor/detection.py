"""Run the incident detector on an account's metrics. Alerts and decisions both rest on its incidents."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from adwhy.stats.arrays import Floats
from adwhy.stats.incidents import MAX_OUTAGE_RATIO, DetectorSettings, Incident, MonitoredRate, detect_incidents
from adwhy.stats.rate_series import RateSeries
from adwhy.stats.reporting_lag import compute_reported_fractions
from adwhy.tasks.monitor.grid import PeriodGrid
from adwhy.tasks.monitor.lag import MAX_LAG_DAYS, estimate_series_fractions
from adwhy.tasks.monitor.untracked import find_untracked_periods

RateName = Literal["spend", "cpm", "ctr", "cvr"]
MIN_HISTORY_DAYS, SETTLING_DAYS = 3, 14
_IMPRESSIONS_PER_EVENT = 20
"""A CPM is monitored as impressions per spend. Prices vary within a day, so one impression is less than one event."""
SPEND_SCALE = 1000
"""Makes the sampling noise of spend negligible in any currency."""
_LAG_HISTORY_DAYS = 42


class _RateDefinition(NamedTuple):
    baseline_days: int
    window_days: tuple[int, ...]
    shared_std: float
    row_std: float
    max_ratio: float


_DEFINITIONS: dict[RateName, _RateDefinition] = {
    "spend": _RateDefinition(7, (1, 2, 4), 0.15, 0.35, 0.6),
    "cpm": _RateDefinition(7, (1, 2, 4, 7), 0.07, 0.08, 0.77),
    "ctr": _RateDefinition(14, (1, 2, 4, 7, 14), 0.08, 0.1, 0.75),
    "cvr": _RateDefinition(21, (1, 2, 4, 7, 14, 28), 0.1, 0.17, 0.7),
}


@dataclass(frozen=True)
class AccountDetector:
    grid: PeriodGrid
    known_fractions: Floats | None
    """The share of each day's conversions that is reported, if the user or a store gave it, shape (day_count,)."""
    _incident_cache: dict[RateName, list[Incident]] = field(default_factory=dict)

    def find_incidents(self, name: RateName) -> list[Incident]:
        """Return the rate's drops and rises. There are none if the files lack its metrics."""
        if name not in self._incident_cache:
            rate = self.get_rate(name)
            incidents = detect_incidents(rate, self.grid.hierarchy, self._build_settings(name)) if rate else []
            if rate and name == "cvr":
                incidents += find_untracked_periods(rate, self.grid, incidents)
            self._incident_cache[name] = incidents
        return self._incident_cache[name]

    def find_reversed_outages(self) -> list[Incident]:
        """Return the outages of a replay from the last period to the first, whose indices count from the last.

        It finds those that have no earlier baseline, such as a campaign that started without tracking.
        """
        if (rate := self.get_rate("cvr")) is None:
            return []
        spend = None if rate.other_exposure is None else rate.other_exposure[::-1]
        hierarchy = replace(self.grid.hierarchy, sizes=self.grid.hierarchy.sizes[::-1])
        reversed_rate = MonitoredRate(rate.events[::-1], rate.exposure[::-1], spend)
        settings = replace(self._build_settings("cvr"), max_ratio=MAX_OUTAGE_RATIO)
        incidents = detect_incidents(reversed_rate, hierarchy, settings)
        return [incident for incident in incidents if incident.is_outage]

    def get_rate(self, name: RateName) -> MonitoredRate | None:
        if name == "ctr":
            return self._click_rate
        return self._conversion_rate if name == "cvr" else self._cost_rates.get(name)

    def compute_slowest_fractions(self, period_count: int) -> Floats:
        """Return the least share of each period's conversions that can be taken as reported by the last period."""
        day_count = -(-period_count * self.grid.period_hours // 24)
        if self.known_fractions is None:
            return self._convert_daily_fractions(compute_reported_fractions(MAX_LAG_DAYS, day_count), period_count)
        return self._convert_daily_fractions(self.known_fractions, period_count)

    @cached_property
    def _click_rate(self) -> MonitoredRate | None:
        exposure_role = self.grid.rates.panel.history.find_available_metric()
        return self._convert_series(self.grid.rates.click_rate, "clicks", exposure_role)

    @cached_property
    def _conversion_rate(self) -> MonitoredRate | None:
        history = self.grid.rates.panel.history
        exposure_role = history.find_available_metric("clicks")
        if rate := self._convert_series(self.grid.rates.conversion_rate, "conversions", exposure_role):
            spend = self.grid.hierarchy.sizes * self.grid.compute_known_mask("conversions", exposure_role)
            return replace(rate, other_exposure=spend, estimate_fractions=self._estimate_fractions)
        return None

    @cached_property
    def _cost_rates(self) -> dict[RateName, MonitoredRate]:
        grid, rates = self.grid, dict[RateName, MonitoredRate]()
        if not grid.rates.panel.has_metric("spend"):
            return rates
        spend, is_covered = grid.get_metric("spend"), grid.compute_coverage_mask() & grid.compute_known_mask("spend")
        rates["spend"] = MonitoredRate(SPEND_SCALE * spend, is_covered * 1.0, estimate_fractions=_exclude_last_period)
        if grid.rates.panel.has_metric("impressions"):
            is_known = grid.compute_known_mask("spend", "impressions")
            rates["cpm"] = MonitoredRate(
                is_known * grid.get_metric("impressions") / _IMPRESSIONS_PER_EVENT, is_known * spend
            )
        return rates

    def _convert_series(self, series: RateSeries | None, event_role: str, exposure_role: str) -> MonitoredRate | None:
        grid = self.grid
        if series is None:
            return None
        if grid.row_hours is None:
            events, exposure = (grid.convert_periods(values).clip(0) for values in (series.events, series.exposure))
            return MonitoredRate(events, exposure)
        is_known = grid.compute_known_mask(event_role, exposure_role)
        return MonitoredRate(is_known * grid.get_metric(event_role), is_known * grid.get_metric(exposure_role))

    def _estimate_fractions(self, events: Floats, exposure: Floats) -> Floats:
        """Estimate the lag as of the arrays' last period, from their latest 24-hour periods."""
        grid, period_count = self.grid, len(events)
        if grid.rates.period_days > 1 or self.known_fractions is not None:
            return self.compute_slowest_fractions(period_count)
        starts = np.arange(period_count, -1, -grid.count_periods(1))[1 : _LAG_HISTORY_DAYS + 1][::-1]
        series = RateSeries(*(np.add.reduceat(values, starts).T for values in (events, exposure)))
        fractions = self._convert_daily_fractions(estimate_series_fractions(series), period_count)
        return np.maximum(fractions, self.compute_slowest_fractions(period_count))

    def _convert_daily_fractions(self, fractions: Floats, period_count: int) -> Floats:
        """Align the last day of `fractions` with the last period. Earlier periods than they cover are complete."""
        period_hours = self.grid.period_hours
        hourly_fractions = np.append(np.ones(period_count * period_hours), np.repeat(fractions, 24))
        return np.asarray(hourly_fractions[-period_count * period_hours :].reshape(period_count, -1).mean(axis=1))

    def _build_settings(self, name: RateName) -> DetectorSettings:
        grid, definition = self.grid, _DEFINITIONS[name]
        is_hourly = grid.period_hours == 1
        window_lengths = {*map(grid.count_periods, definition.window_days), *((1, 2, 4, 10) if is_hourly else ())}
        return DetectorSettings(
            window_lengths=tuple(sorted(window_lengths)),
            baseline_length=max(grid.count_periods(definition.baseline_days), 4),
            min_history_length=max(grid.count_periods(MIN_HISTORY_DAYS), MIN_HISTORY_DAYS),
            noise_history_length=max(grid.count_periods(28), 12),
            settling_length=max(grid.count_periods(SETTLING_DAYS), 4),
            day_length=grid.count_periods(1),
            has_weekdays=grid.period_hours <= 24,
            shared_std=definition.shared_std,
            row_std=definition.row_std,
            max_ratio=definition.max_ratio,
            min_score=9.0 if is_hourly else 6.0,
            recovery_score=6.0 if is_hourly else 3.0,
            is_amount=name == "spend",
        )


def _exclude_last_period(events: Floats, _: Floats) -> Floats:
    """An export's last period may be unfinished, so low spend in it shows nothing until another follows."""
    return np.append(np.ones(len(events) - 1), 0.0)
