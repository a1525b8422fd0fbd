"""Exact splits of a change in CPA or ROAS. Every array of sums has the earlier period first."""

from collections.abc import Sequence
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np

from adwhy.stats.arrays import Floats, divide_or_default
from adwhy.tasks.changes.scope import STAGES

SOURCES = ("own", "mix", "new", "stopped")
"""Continuing ads' own change, spend moving between them, and ads that spent in only the later or earlier period."""


class FunnelStep(NamedTuple):
    """The rate of one stage per unit of an earlier stage. Both are indices into `STAGES`."""

    upstream: int
    downstream: int

    @property
    def factor(self) -> str:
        """The factor that the step is reported under. A step that skips a stage replaces two factors."""
        return "cpm" if self.upstream == 0 else ("ctr", "cvr", "order_value")[self.downstream - 2]


def list_funnel_steps(totals: Floats, outcome_index: int, known_stages: Sequence[str]) -> list[FunnelStep]:
    """Chain the stages from spend to the outcome. `totals` has shape (2, len(STAGES)).

    A stage is skipped if it is unknown, or zero in a period where a later one is not, as with view-through conversions.
    """

    def is_usable(index: int) -> bool:
        has_later_events = totals[:, index + 1 : outcome_index + 1].any(axis=1)
        is_zero = totals[:, index] == 0
        return STAGES[index] in known_stages and not is_zero.all() and not (is_zero & has_later_events).any()

    return [FunnelStep(*pair) for pair in pairwise([0, *filter(is_usable, range(1, outcome_index)), outcome_index])]


def compute_step_rates(totals: Floats, steps: Sequence[FunnelStep]) -> Floats:
    """Return shape (2, step_count). A rate of 0/0 takes the other period's value, so that it explains nothing."""
    upstream_indices, downstream_indices = map(list, zip(*steps, strict=True))
    rates = divide_or_default(totals[:, downstream_indices], totals[:, upstream_indices])
    return np.where(totals[:, upstream_indices] > 0, rates, rates[::-1])


def split_product_change(factors: Floats) -> Floats:
    """Split the change in the product of `factors`, shape (2, factor_count), into their Shapley values."""
    orders = list(permutations(range(factors.shape[1])))
    contributions = np.zeros(factors.shape[1])
    for order in orders:
        current = factors[0].copy()
        for index in order:
            previous_product = current.prod()
            current[index] = factors[1, index]
            contributions[index] += current.prod() - previous_product
    return contributions / len(orders)


def compute_source_weights(spend: Floats) -> Floats:
    """Return the weight of each ad's excess outcome in each source, shape (len(SOURCES), 2, ad_count).

    `spend` has shape (2, ad_count). Over the sources, the weights sum to -1 in the earlier period and 1 in the later.
    An ad's own change is weighted by the harmonic mean of its two spend shares, so that a rate measured on almost no
    spend has almost no weight.
    """
    shares = divide_or_default(spend, np.broadcast_to(spend.sum(axis=1, keepdims=True), spend.shape))
    is_continuing, is_new = (spend > 0).all(axis=0), (spend[0] == 0) & (spend[1] > 0)
    own_weights = is_continuing * divide_or_default(2 * shares[::-1], np.broadcast_to(shares.sum(axis=0), shares.shape))
    weights = np.broadcast_arrays(own_weights, is_continuing - own_weights, is_new, ~is_continuing & ~is_new)
    return np.asarray(np.stack(weights) * np.array([[-1], [1]]))


def split_efficiency_change(spend: Floats, outcomes: Floats) -> Floats:
    """Split the change in outcome per unit of spend into shape (len(SOURCES), ad_count).

    An ad's excess is its outcome minus what its spend would have bought at the earlier period's overall efficiency.
    Both arguments have shape (2, ad_count), and both periods must have spend.
    """
    total_spend = spend.sum(axis=1, keepdims=True)
    excess = (outcomes - spend * outcomes[0].sum() / total_spend[0]) / total_spend
    return np.asarray((compute_source_weights(spend) * excess).sum(axis=1))
