"""A simulated account with late conversions and diminishing returns, whose response to any spend is known."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from adwhy.stats.arrays import Floats

TYPICAL_CPA = 30.0
_FIRST_DAY = date(2026, 3, 2)
_ADS_PER_AD_SET, _AD_SETS_PER_CAMPAIGN = 4, 3


@dataclass(frozen=True)
class SpendResponse:
    """Arrays have shape (ad_count,), in the order of the IDs 0, 1, ..."""

    daily: pl.DataFrame
    """The export at the end of the last day, without the conversions that are still to come."""
    weekly_spend: Floats
    """Each ad's usual spend."""
    weekly_conversions: Floats
    """Next week's expected conversions at `weekly_spend`."""
    elasticity: float

    def compute_conversions(self, weekly_spend: Floats) -> Floats:
        """Return next week's expected conversions at another spend."""
        return np.asarray(self.weekly_conversions * (weekly_spend / self.weekly_spend) ** self.elasticity)


def simulate_spend_response(
    ad_count: int = 60,
    day_count: int = 56,
    *,
    median_daily_spend: float = 40.0,
    mean_lag_days: float = 1.5,
    elasticity: float = 0.7,
    quality_spread: float = 0.4,
    daily_drift: float = 0.03,
    seed: int = 0,
) -> SpendResponse:
    """`quality_spread` and `daily_drift` are standard deviations of log conversions per unit of spend."""
    rng = np.random.default_rng(seed)
    ads = np.arange(ad_count)
    ad_sets = ads // _ADS_PER_AD_SET
    campaigns = ad_sets // _AD_SETS_PER_CAMPAIGN
    shape = (ad_count, day_count + 7)

    def draw_log_factors() -> Floats:
        """Draw half of the variance of quality: a level for each campaign, ad set and ad, and a random walk."""
        levels = sum(
            rng.normal(0, scale, ad_count)[ids] for ids, scale in ((campaigns, 0.5), (ad_sets, 0.5), (ads, 0.7))
        )
        walks = rng.normal(0, daily_drift, shape).cumsum(axis=1)
        return np.asarray((quality_spread * np.asarray(levels)[:, None] + walks) / np.sqrt(2))

    clicks_per_spend = np.exp(draw_log_factors())
    rates = clicks_per_spend * np.exp(draw_log_factors()) / TYPICAL_CPA
    usual_spend = median_daily_spend * rng.lognormal(0, 1, (ad_count, 1))
    launch_days = np.where(rng.random(ad_count) < 0.5, 0, rng.integers(0, day_count - 2, ad_count))
    spend_ratios = (rng.lognormal(-0.02, 0.2, shape) * (np.arange(shape[1]) >= launch_days[:, None]))[:, :day_count]
    effective_spend = usual_spend * spend_ratios**elasticity
    day_noise = rng.lognormal(-0.005, 0.1, day_count) * rng.lognormal(-0.02, 0.2, spend_ratios.shape)
    conversions = rng.poisson(effective_spend * rates[:, :day_count] * day_noise)
    reported_shares = 1 - (mean_lag_days / (1 + mean_lag_days)) ** np.arange(day_count, 0, -1)

    ad_indices, day_indices = np.nonzero(spend_ratios)
    spend = (usual_spend * spend_ratios)[ad_indices, day_indices]
    daily = pl.DataFrame(
        {
            "Day": pl.Series(day_indices + (_FIRST_DAY - date(1970, 1, 1)).days).cast(pl.Date),
            "Campaign name": np.char.add("Campaign ", campaigns.astype(str))[ad_indices],
            "Ad set name": np.char.add("Ad set ", ad_sets.astype(str))[ad_indices],
            "Ad ID": ad_indices,
            "Impressions": rng.poisson(100 * spend) + 10,
            "Link clicks": rng.poisson(effective_spend * clicks_per_spend[:, :day_count])[ad_indices, day_indices],
            "Amount spent (USD)": spend.round(2),
            "Purchases": rng.binomial(conversions, reported_shares)[ad_indices, day_indices],
        }
    )
    return SpendResponse(daily, 7 * usual_spend[:, 0], (usual_spend * rates[:, day_count:]).sum(axis=1), elasticity)
