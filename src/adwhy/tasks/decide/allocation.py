"""Move budget between like ads until their marginal returns are equal, within a cap on each step."""

from collections.abc import Callable

import numpy as np

from adwhy.core.results import CONFIDENCE_LEVEL, Estimate
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.decide.policy import SPEND_ELASTICITY

_MAX_INCREASE, _MAX_FUNDING_REDUCTION = 1.0, 0.3
_FUNDING_Z_SCORE = 2.0
_MIN_STEP = 0.05
"""A smaller relative change is not worth an edit."""
_ELASTICITY_RANGE = (0.65, 0.95)
_DRAW_COUNT, _BISECTION_STEP_COUNT = 200, 30
_MAX_BATCH_SIZE = 1_000_000
"""The number of draws times ads that is in memory at once."""


def allocate_budget(
    spend: Floats,
    kept_shares: Floats,
    returns: Floats,
    log_deviations: Floats,
    *,
    can_increase: Bools,
    can_decrease: Bools,
    min_returns: Floats,
    pool_ids: Ints,
    budget_ratio: float,
) -> Floats:
    """Return the factor on each ad's spend. Arrays have shape (ad_count,).

    Each pool gets `budget_ratio` times its spend. No ad is raised beyond the spend at which its return
    falls to `min_returns`. Money that no ad can use is left unspent.
    """
    exponent = 1 / (1 - SPEND_ELASTICITY)

    def sum_spend(factors: Floats) -> Floats:
        return np.bincount(pool_ids, spend * factors).astype(float)

    def compute_increases(thresholds: Floats) -> Floats:
        factors = (returns / np.maximum(thresholds[pool_ids], min_returns)) ** exponent
        return np.where(can_increase, np.clip(factors - 1, 0, _MAX_INCREASE), 0)

    def compute_cuts(thresholds: Floats) -> Floats:
        # The upper bound of the return, so that noise alone moves no money.
        factors = (returns * np.exp(_FUNDING_Z_SCORE * log_deviations) / thresholds[pool_ids]) ** exponent
        return np.where(
            can_decrease, np.minimum(kept_shares, np.maximum(factors, 1 - _MAX_FUNDING_REDUCTION)), kept_shares
        )

    budgets = budget_ratio * sum_spend(np.ones_like(spend)) * (1 + 1e-9)
    thresholds = _find_thresholds(lambda values: sum_spend(compute_cuts(values) + compute_increases(values)), budgets)
    cuts = compute_cuts(thresholds)
    large_cuts = np.where(kept_shares - cuts < _MIN_STEP, kept_shares, cuts)
    cuts = np.where((sum_spend(large_cuts) <= budgets)[pool_ids], large_cuts, cuts)
    thresholds = _find_thresholds(lambda values: sum_spend(cuts + (cuts == 1) * compute_increases(values)), budgets)
    increases = (cuts == 1) * compute_increases(thresholds)
    factors = cuts + np.where(increases < _MIN_STEP, 0, increases)
    # A budget that capped cuts cannot meet overrides the caps.
    excess_ratios = sum_spend(factors) / np.maximum(budgets, 1e-12)
    return np.asarray(factors / np.maximum(excess_ratios, 1)[pool_ids])


def _find_thresholds(compute_spend: Callable[[Floats], Floats], budgets: Floats) -> Floats:
    """Find by bisection each pool's lowest threshold whose spend fits its budget, shape (pool_count,)."""
    low, high = np.full(len(budgets), -8.0), np.full(len(budgets), 8.0)
    for _ in range(_BISECTION_STEP_COUNT):
        midpoint = (low + high) / 2
        fits = compute_spend(np.exp(midpoint)) <= budgets
        low, high = np.where(fits, low, midpoint), np.where(fits, midpoint, high)
    return np.asarray(np.exp(high))


def estimate_gain(spend: Floats, factors: Floats, returns: Floats, log_deviations: Floats) -> Estimate:
    """Estimate the change in the results' value less that in spend, over uncertain returns and elasticity."""
    is_moved = factors != 1
    spend, factors, returns, log_deviations = (values[is_moved] for values in (spend, factors, returns, log_deviations))
    rng = np.random.default_rng(0)

    def compute_gain(ad_returns: Floats, elasticity: Floats | float) -> Floats:
        return np.asarray((ad_returns * (factors**elasticity - 1) - (factors - 1)) @ spend)

    def draw_gains(draw_count: int) -> Floats:
        # A fifth of the variance is shared, since a week is good or bad for all ads.
        noise = np.sqrt(0.8) * rng.standard_normal((draw_count, len(spend)))
        noise += np.sqrt(0.2) * rng.standard_normal((draw_count, 1))
        drawn_returns = returns * np.exp(log_deviations * noise - log_deviations**2 / 2)
        return compute_gain(drawn_returns, rng.uniform(*_ELASTICITY_RANGE, (draw_count, 1)))

    batch_count = _DRAW_COUNT * len(spend) // _MAX_BATCH_SIZE + 1
    gains = np.concatenate([draw_gains(len(batch)) for batch in np.array_split(np.arange(_DRAW_COUNT), batch_count)])
    low, high = np.quantile(gains, [(1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2])
    return Estimate(float(compute_gain(returns, SPEND_ELASTICITY)), float(low), float(high))
