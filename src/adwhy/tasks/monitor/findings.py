"""An incident in the units that an advertiser reads, and the money that it puts at stake."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adwhy.stats.arrays import Floats
from adwhy.stats.incidents import Incident
from adwhy.tasks.monitor.detection import SETTLING_DAYS, SPEND_SCALE, RateName
from adwhy.tasks.monitor.grid import PeriodGrid

_MIN_STAKE_SHARES = {"tracking": 0.0, "spend": 0.15, "cpm": 0.03, "ctr": 0.03, "cvr": 0.03}
"""Of the account's spend in the same periods. Budgets move all the time, so a change in spend needs more."""
_MAX_RATIO = 0.8
_PRICE_JUMP_RATIO = 0.6
"""A jump in the ads' own prices beyond this is an alert even if a shift to cheap ads hides it in their total."""
_POOLED_BASELINE_DAYS = 7


@dataclass(frozen=True)
class Finding:
    rate_name: RateName
    incident: Incident
    grid: PeriodGrid

    @property
    def metric(self) -> str:
        is_tracking = self.rate_name == "cvr" and self.incident.is_outage and self.incident.scope.depth < 2
        return "tracking" if is_tracking else self.rate_name

    @property
    def day_count(self) -> float:
        return int(self.incident.window.stop - self.incident.window.start) * self.grid.period_hours / 24

    @property
    def is_material(self) -> bool:
        if self.metric != "spend" and (self.incident.ratio > 1 or self._ratio > _MAX_RATIO):
            return False
        hierarchy, window = self.grid.hierarchy, self.incident.window
        account_size = hierarchy.sizes[window, hierarchy.get_scope(0, self.incident.scope.start).rows].sum()
        return bool(self.stake > _MIN_STAKE_SHARES[self.metric] * account_size)

    @cached_property
    def stake(self) -> float:
        """The money at stake in the window or, in files without spend, the same share of delivery."""
        if self.metric == "spend":
            return abs(self.observed - self.expected) * self.day_count
        return float(self.grid.hierarchy.sizes[self.incident.window, self.incident.scope.rows].sum()) * (
            1 - self._ratio
        )

    def compute_total_stake(self) -> float:
        """Add the stake from the window to the recovery. A shift that is no outage counts until it has settled."""
        incident, window = self.incident, self.incident.window
        max_stop = window.start + self.grid.count_periods(SETTLING_DAYS)
        stop = incident.periods.stop if self.metric == "tracking" else min(incident.periods.stop, max_stop)
        later = slice(window.stop - window.start, stop - window.start)
        observed, expected = float(incident.observed[later].sum()), float(incident.expected[later].sum())
        if self.metric == "spend":
            return self.stake + abs(observed - expected) / SPEND_SCALE
        size = float(self.grid.hierarchy.sizes[window.stop : stop, incident.scope.rows].sum())
        return self.stake + size * (1 - (min(observed / expected, 1) if expected else self._ratio))

    @cached_property
    def observed(self) -> float:
        if self.metric == "tracking":
            return float(self.metric_terms[0][self.incident.window].sum())
        return self._compute_pooled_metric(self.incident.window)

    @cached_property
    def expected(self) -> float:
        window = self.incident.window
        expected_events = float(self.incident.expected[: window.stop - window.start].sum())
        if self.metric == "spend":
            # The earlier spend bounds it, so that an advertiser can check the figure against the last week.
            levels = (expected_events / SPEND_SCALE / self.day_count, self._earlier_metric)
            return min(levels) if self.incident.ratio < 1 else max(levels)
        if self.metric == "cpm":
            return self.observed * self._ratio or self._earlier_metric
        if self._ratio:
            return self.observed / self._ratio
        return expected_events if self.metric == "tracking" else self._earlier_metric

    @cached_property
    def metric_terms(self) -> tuple[Floats, Floats]:
        """The numerator and denominator of the scope's metric in each period. Spend and conversions are by day."""
        history, day_counts = (
            self.grid.rates.panel.history,
            np.full(self.grid.period_count, self.grid.period_hours / 24),
        )
        if self.metric in ("spend", "tracking"):
            return self._sum_metric("spend" if self.metric == "spend" else "conversions"), day_counts
        if self.metric == "cpm":
            return self._sum_metric("spend"), self._sum_metric("impressions") / 1000
        if self.metric == "ctr":
            return self._sum_metric("clicks"), self._sum_metric(history.find_available_metric())
        return self._sum_metric("conversions"), self._sum_metric(history.find_available_metric("clicks"))

    @cached_property
    def _ratio(self) -> float:
        """The milder of the ads' own drop and that of the scope's total, which is what the platform shows."""
        if self.metric == "tracking" or (self.metric == "cpm" and self.incident.ratio < _PRICE_JUMP_RATIO):
            return self.incident.ratio
        rates = (self._earlier_metric, self.observed) if self.metric == "cpm" else (self.observed, self._earlier_metric)
        return max(self.incident.ratio, rates[0] / rates[1] if rates[1] else 0.0)

    @cached_property
    def _earlier_metric(self) -> float:
        start = self.incident.window.start
        period_count = max(self.grid.count_periods(_POOLED_BASELINE_DAYS), self.incident.window.stop - start, 3)
        return self._compute_pooled_metric(slice(max(start - period_count, 0), start))

    def _compute_pooled_metric(self, periods: slice) -> float:
        numerator, denominator = (float(terms[periods].sum()) for terms in self.metric_terms)
        return numerator / denominator if denominator else 0.0

    def _sum_metric(self, role: str) -> Floats:
        return np.asarray(self.grid.get_metric(role)[:, self.incident.scope.rows].sum(axis=1))
