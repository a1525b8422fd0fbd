"""Choose each running ad's reason and next week's spend from its outlook."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum, divide_or_default
from adwhy.tasks.decide.allocation import allocate_budget
from adwhy.tasks.decide.policy import SPEND_ELASTICITY, Outlook, compute_kept_shares
from adwhy.tasks.decide.results import ReasonCode

MAX_SHORT_PERIOD_DAYS = 3
"""Files this short cannot show how many conversions are still to come."""
_MAX_SHORT_PERIOD_RETURN = 0.25
_MIN_SCALE_Z_SCORE, _MIN_SCALE_CONVERSIONS = 0.84, 5.0
"""An ad is scaled only with an 80% probability of beating its reference."""
_HIGH_COST_RATIO, _HIGH_COST_Z_SCORE = 1.25, 1.645
_MAX_REFRESH_RETURN = 1.25
"""A fatigued ad that beats its target by more keeps running as it is."""


@dataclass(frozen=True)
class RunningAds:
    """Arrays have shape (running_ad_count,)."""

    outlook: Outlook
    weekly_spend: Floats
    recent_return: Floats
    """The last week's observed counterpart of `outlook.expected_return`."""
    has_target: Bools
    pool_ids: Ints
    """Budget moves only within a pool."""
    is_measured: Bools
    has_outage: Bools
    is_fatigued: Bools
    is_short_period: bool


@dataclass(frozen=True)
class Plan:
    """Arrays have shape (running_ad_count,)."""

    reason_codes: NDArray[Any]
    spend_factors: Floats
    returns: Floats
    """Relative to the target or, without one, to the pool's. 1 for an ad that is not judged."""
    references: Floats
    """The `Outlook.expected_return` that `returns` are relative to."""
    has_peers: Bools
    """Whether an ad without a target is compared with its pool."""


def plan_spend(ads: RunningAds, budget_ratio: float) -> Plan:
    outlook, spend = ads.outlook, ads.weekly_spend
    is_known = ads.is_measured & ~ads.has_outage
    known_spend = spend * is_known
    pool_values = compute_group_sum(known_spend * outlook.expected_return, ads.pool_ids)
    pool_returns = divide_or_default(pool_values, compute_group_sum(known_spend, ads.pool_ids), 1)
    has_peers = ~ads.has_target & (compute_group_sum(known_spend > 0, ads.pool_ids) > 1)[ads.pool_ids]
    references = np.where(ads.has_target, 1, pool_returns[ads.pool_ids])
    returns, log_deviations = outlook.expected_return / references, np.sqrt(outlook.log_variance)
    is_premature = ads.is_short_period & (returns > _MAX_SHORT_PERIOD_RETURN)
    is_judged = is_known & (ads.has_target | has_peers) & outlook.has_enough_evidence & ~is_premature

    kept_shares = np.where(is_judged & ads.has_target, compute_kept_shares(outlook), 1)
    needs_refresh = (
        ads.is_fatigued & (kept_shares == 1) & ~(is_judged & ads.has_target & (returns > _MAX_REFRESH_RETURN))
    )
    is_winner = is_judged & ~needs_refresh & (np.log(returns) > _MIN_SCALE_Z_SCORE * log_deviations)
    is_winner &= (outlook.conversion_count >= _MIN_SCALE_CONVERSIONS) & (outlook.spend_in_conversions >= 1)
    is_winner &= ads.recent_return >= references
    # Against a target, added spend must meet it too.
    min_returns = np.where(ads.has_target, 1 / SPEND_ELASTICITY, 1)
    factors = allocate_budget(
        spend,
        kept_shares,
        returns,
        log_deviations,
        can_increase=is_winner,
        can_decrease=is_judged & ~needs_refresh,
        min_returns=min_returns,
        pool_ids=ads.pool_ids,
        budget_ratio=budget_ratio,
    )
    is_high_cost = is_judged & has_peers & (np.log(returns * _HIGH_COST_RATIO) < -_HIGH_COST_Z_SCORE * log_deviations)
    conditions: dict[ReasonCode, Bools | bool] = {
        "misses_target": kept_shares == 0,
        "main_source": (kept_shares < 1) & outlook.is_protected,
        "may_miss_target": kept_shares < 1,
        "tracking_outage": ads.has_outage,
        "over_budget": (factors < 1) & (budget_ratio < 1),
        "funds_better_ads": factors < 1,
        "fatigued": needs_refresh,
        "high_cost": is_high_cost,
        "beats_reference": factors > 1,
        "unmeasured": ~ads.is_measured,
        "short_period": is_premature,
        "insufficient_spend": ~outlook.has_enough_evidence,
        "budget_exhausted": is_winner & ads.has_target & (returns > 1.01 * min_returns),
        "no_reference": ~is_judged,
    }
    reason_codes = np.select(
        [np.broadcast_to(mask, spend.shape) for mask in conditions.values()], list(conditions), "near_reference"
    )
    return Plan(reason_codes, factors, np.where(is_judged, returns, 1), references, has_peers)
