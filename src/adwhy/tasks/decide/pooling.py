"""Discounted sums over days, and Gamma-Poisson shrinkage through the account's hierarchy.

Arrays have shape (ad_count, day_count), and each day's column depends on no later day.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from adwhy.stats.arrays import Floats, Ints

_DEGREES_OF_FREEDOM = 8
_MIN_WEIGHT = 1e-6
"""Smaller weights are dropped, since subnormal numbers slow a matrix product down."""


def discount_days(values: Floats, half_life_days: float) -> Floats:
    """Sum each day and all earlier ones, halving their weight every `half_life_days`. The last axis holds the days."""
    days = np.arange(values.shape[-1])
    weights = np.triu(0.5 ** (np.abs(days - days[:, None]) / half_life_days))
    return np.asarray(values @ np.where(weights < _MIN_WEIGHT, 0, weights).astype(values.dtype))


def sum_window(values: Floats, first_offset: int, last_offset: int) -> Floats:
    """Sum the days from `first_offset` to `last_offset` after each day, both included."""
    days = np.arange(values.shape[-1])
    offsets = days[:, None] - days
    return np.asarray(values @ ((offsets >= first_offset) & (offsets <= last_offset)).astype(values.dtype))


@dataclass(frozen=True)
class Grouping:
    ids: Ints
    """Each ad's group, numbered from 0, shape (ad_count,)."""

    def sum_groups(self, values: Floats) -> Floats:
        """Give each ad its group's sum."""
        order, starts = self._order_and_starts
        return np.asarray(np.add.reduceat(values[order], starts)[self.ids])

    @cached_property
    def _order_and_starts(self) -> tuple[Ints, Ints]:
        counts = np.bincount(self.ids)
        return np.argsort(self.ids, kind="stable"), np.cumsum(counts) - counts


@dataclass(frozen=True)
class Hierarchy:
    levels: Sequence[Grouping]
    """Nested groupings from the widest: ads of one currency and result type, a campaign, an ad set."""

    def split_sums(self, values: Floats) -> list[Floats]:
        """Split the sum of each ad's widest group into other campaigns, other ad sets, other ads, and the ad itself.

        The parts are disjoint, so an ad that is alone in its ad set and campaign counts once as evidence, not thrice.
        """
        sums = [*(level.sum_groups(values) for level in self.levels), values]
        return [*(np.maximum(outer - inner, 0) for outer, inner in pairwise(sums)), values]


def shrink_rate(prior_rate: Floats | float, events: Floats, exposure: Floats, prior_count: Floats | float) -> Floats:
    """Return the posterior mean of a Poisson rate, whose Gamma prior is worth `prior_count` events."""
    return np.asarray(prior_rate * (events + prior_count) / (prior_rate * exposure + prior_count))


def shrink_rate_robustly(prior_rate: Floats, events: Floats, exposure: Floats, prior_count: float) -> Floats:
    """Shrink under a heavy-tailed prior, which loses its weight where the events plainly contradict it."""
    expected = prior_rate * exposure
    squared_residuals = (events - expected) ** 2 / (expected * (1 + expected / prior_count) + 1)
    counts = prior_count * np.minimum((_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + squared_residuals), 1)
    return shrink_rate(prior_rate, events, exposure, counts)


def shrink_through_levels(
    prior_rate: Floats | float, event_parts: Sequence[Floats], exposure_parts: Sequence[Floats], prior_count: float
) -> Floats:
    """Update the rate with each part of `Hierarchy.split_sums` in turn, so that nearer ads count for more."""
    rate = prior_rate
    for events, exposure in zip(event_parts, exposure_parts, strict=True):
        rate = shrink_rate(rate, events, exposure, prior_count)
    return np.asarray(rate)
