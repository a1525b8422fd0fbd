"""A simulated account whose true rates never change, with noise as lumpy as a real account's."""

from datetime import date

import numpy as np
import polars as pl

from adwhy.stats.arrays import Floats

_FIRST_DAY = np.datetime64(date(2026, 3, 2))
_CAMPAIGN_COUNT = 4


def simulate_stationary_account(
    seed: int, *, ad_count: int = 40, day_count: int = 56, daily_spend: float = 2000, autocorrelation: float = 0.0
) -> pl.DataFrame:
    """Return a daily export with a CPA near 20.

    Ads' sizes are heavy-tailed. Spend and every rate vary by weekday, by day across all ads, and by ad and day.
    `autocorrelation` is that of the account-wide noise on consecutive days.
    """
    rng, shape = np.random.default_rng(seed), (ad_count, day_count)

    def draw_multipliers(ad_sigma: float, day_sigma: float, cell_sigma: float) -> Floats:
        day_effects = rng.normal(0, day_sigma, day_count)
        for day in range(1, day_count):
            day_effects[day] = autocorrelation * day_effects[day - 1] + day_effects[day] * np.sqrt(
                1 - autocorrelation**2
            )
        day_effects += np.resize(rng.normal(0, day_sigma / 2, 7), day_count)
        multipliers = np.exp(rng.normal(0, ad_sigma, (ad_count, 1)) + day_effects + rng.normal(0, cell_sigma, shape))
        return np.asarray(multipliers / multipliers.mean())

    spend = (daily_spend / ad_count * draw_multipliers(1.5, 0.15, 0.4)).round(2)
    impressions = rng.poisson(100 * spend * draw_multipliers(0.3, 0.08, 0.15))
    clicks = rng.poisson(0.01 * impressions * draw_multipliers(0.3, 0.05, 0.15))
    conversions = rng.poisson(0.05 * clicks * draw_multipliers(0.4, 0.1, 0.3))
    ad_indices, day_indices = np.indices(shape).reshape(2, -1)
    return pl.DataFrame(
        {
            "Day": _FIRST_DAY + day_indices,
            "Campaign": np.char.add("Campaign ", (ad_indices % _CAMPAIGN_COUNT).astype(str)),
            "Ad name": np.char.add("Ad ", ad_indices.astype(str)),
            "Spend": spend.ravel(),
            "Impressions": impressions.ravel(),
            "Clicks": clicks.ravel(),
            "Conversions": conversions.ravel(),
            "Conversion value": (rng.gamma(conversions, 50) * draw_multipliers(0.2, 0.05, 0.2)).round(2).ravel(),
        }
    )
