"""Candidate forecasts of each ad's conversions per unit of spend, which differ in how far they pool and discount."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from adwhy.stats.arrays import Floats
from adwhy.tasks.decide.evidence import Evidence
from adwhy.tasks.decide.pooling import (
    Hierarchy,
    discount_days,
    shrink_rate,
    shrink_rate_robustly,
    shrink_through_levels,
)

_PRIOR_COUNTS = (2.0, 20.0)
"""What the level above is worth, in conversions: weak and strong pooling."""
_FULL_POOLING_PRIOR_COUNT = 200.0
"""For an account whose ads hardly differ."""
_LONG_HALF_LIFE_DAYS, _SHORT_HALF_LIVES_DAYS = 14.0, (3.0, 0.4)
_SIGNAL_HALF_LIFE_DAYS, _SIGNAL_PRIOR_COUNT = 1.0, 50.0
_MIN_EXPOSURE = 1e-6


@dataclass(frozen=True)
class Candidate:
    """Arrays have shape (ad_count, day_count): the forecast made at the end of each day."""

    half_life_days: float
    prior_count: float
    signal: str | None
    """The role of the early events that it uses."""
    rate: Floats
    log_variance: Floats
    """The approximate posterior variance of the rate's log."""


class PooledRatio:
    """A ratio of two counts, discounted over days and shrunk from account to campaign, ad set and ad."""

    def __init__(self, events: Floats, exposure: Floats, hierarchy: Hierarchy, half_life_days: float) -> None:
        self._event_parts, self._exposure_parts = (
            hierarchy.split_sums(discount_days(values, half_life_days)) for values in (events, exposure)
        )
        # Undiscounted, so that a short half-life cannot leave it without data.
        total_events, total_exposure = (
            hierarchy.levels[0].sum_groups(values).cumsum(1) for values in (events, exposure)
        )
        self._account_rate = shrink_rate(
            (total_events + 0.5) / np.maximum(total_exposure, _MIN_EXPOSURE),
            sum(self._event_parts[1:], self._event_parts[0]),
            sum(self._exposure_parts[1:], self._exposure_parts[0]),
            max(_PRIOR_COUNTS),
        )

    def estimate_ratio(self, prior_count: float, prior_factors: Floats | None = None) -> Floats:
        """`prior_factors`, shape (ad_count,), scale each ad's prior on the last day."""
        prior = shrink_through_levels(
            self._account_rate, self._event_parts[1:-1], self._exposure_parts[1:-1], prior_count
        )
        if prior_factors is not None:
            prior[:, -1] *= prior_factors
        return shrink_rate_robustly(prior, self._event_parts[-1], self._exposure_parts[-1], prior_count)

    def compute_log_variance(self, prior_count: float) -> Floats:
        return 1 / (self._event_parts[-1] + prior_count)


def generate_candidates(evidence: Evidence, prior_factors: Floats | None) -> Iterator[Candidate]:
    """Yield the long-run level, the level updated by recent days, and the level implied by recent early events."""
    hierarchy, exposure, conversions = evidence.hierarchy, evidence.exposure, evidence.conversions
    level = PooledRatio(conversions, exposure, hierarchy, _LONG_HALF_LIFE_DAYS)
    levels = [
        Candidate(
            _LONG_HALF_LIFE_DAYS,
            count,
            None,
            level.estimate_ratio(count, prior_factors),
            level.compute_log_variance(count),
        )
        for count in (*_PRIOR_COUNTS, _FULL_POOLING_PRIOR_COUNT)
    ]
    yield from levels
    levels = levels[: len(_PRIOR_COUNTS)]
    yield from _generate_recent_candidates(evidence, levels)
    for role, signal in evidence.signals.items():
        signal_level = PooledRatio(signal, evidence.spend, hierarchy, _LONG_HALF_LIFE_DAYS).estimate_ratio(
            min(_PRIOR_COUNTS)
        )
        recent_signal, recent_spend = (
            discount_days(values, _SIGNAL_HALF_LIFE_DAYS) for values in (signal, evidence.spend)
        )
        signal_per_spend = shrink_rate(signal_level, recent_signal, recent_spend, _SIGNAL_PRIOR_COUNT)
        # An image has no video plays, and its conversions must not be credited to the videos' plays.
        has_signal = signal.cumsum(axis=1) > 0
        per_signal = PooledRatio(
            conversions * has_signal, signal * evidence.reported_fractions, hierarchy, _LONG_HALF_LIFE_DAYS
        )
        for fallback in levels:
            rate = signal_per_spend * per_signal.estimate_ratio(fallback.prior_count)
            rate = np.where(has_signal, rate, fallback.rate)
            yield Candidate(_LONG_HALF_LIFE_DAYS, fallback.prior_count, role, rate, fallback.log_variance)


def _generate_recent_candidates(evidence: Evidence, levels: list[Candidate]) -> Iterator[Candidate]:
    """Update each level by ever more recent days, so that an ad with little recent spend keeps its longer history."""
    sum_account = evidence.hierarchy.levels[0].sum_groups
    parents = [(level, count) for level in levels for count in _PRIOR_COUNTS]
    for half_life_days in _SHORT_HALF_LIVES_DAYS:
        events, exposure = (
            discount_days(values, half_life_days) for values in (evidence.conversions, evidence.exposure)
        )
        account_events = sum_account(events)
        for index, (parent, count) in enumerate(parents):
            account_deviation = shrink_rate(
                1.0, account_events, sum_account(exposure * parent.rate), max(_PRIOR_COUNTS)
            )
            rate = shrink_rate(parent.rate * account_deviation, events, exposure, count)
            log_variance = 1 / (events + 1 / (1 / count + parent.log_variance))
            candidate = Candidate(half_life_days, parent.prior_count, None, rate, log_variance)
            parents[index] = candidate, count
            yield candidate
