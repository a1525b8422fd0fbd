"""A simulated account whose ad names carry tags, with an optional planted effect of the format."""

from datetime import date, timedelta

import numpy as np
import polars as pl


def simulate_tagged_account(
    seed: int,
    *,
    creative_count: int = 40,
    copy_count: int = 1,
    ad_set_count: int = 4,
    day_count: int = 28,
    creative_sd: float = 0.2,
    click_lift: float = 0,
    conversion_lift: float = 0,
) -> pl.DataFrame:
    """Return daily rows. Half of the creatives are videos, whose rates are higher by the lifts; no other tag matters.

    Ad sizes are heavy-tailed, ads start on different days, and ad sets, days and each ad's days have random effects.
    `creative_sd` is the standard deviation of a creative's log click and conversion rates, which its copies share.
    """
    rng = np.random.default_rng(seed)
    is_video = rng.permutation(creative_count) % 2 == 0
    hooks = rng.choice(["question", "story", "offer", "review"], creative_count, p=[0.45, 0.3, 0.15, 0.1])
    sizes = rng.choice(["9x16", "1x1", "4x5"], creative_count)
    names = np.array(
        [
            f"{'Video' if is_video[index] else 'Image'}_{hooks[index]}_{sizes[index]}_n{index}"
            for index in range(creative_count)
        ]
    )
    ad_count = creative_count * copy_count
    creatives, ad_sets = np.arange(ad_count) % creative_count, rng.integers(ad_set_count, size=ad_count)
    ads, days = np.nonzero(np.arange(day_count) >= rng.integers(day_count // 2 + 1, size=(ad_count, 1)))

    def draw_factors(lift: float) -> np.ndarray:
        creative_factors = rng.lognormal(0, creative_sd, creative_count) * (1 + lift * is_video)
        ad_factors = creative_factors[creatives] * rng.lognormal(0, 0.3, ad_set_count)[ad_sets]
        day_factors = rng.lognormal(0, 0.15, day_count)
        return np.asarray(ad_factors[ads] * day_factors[days] * rng.lognormal(0, 0.2, len(ads)))

    impressions = np.ceil(rng.lognormal(np.log(4000), 1.2, ad_count)[ads] * rng.lognormal(0, 0.4, len(ads))).astype(int)
    clicks = rng.poisson(impressions * 0.015 * draw_factors(click_lift))
    conversions = rng.poisson(clicks * 0.04 * draw_factors(conversion_lift))
    return pl.DataFrame(
        {
            "Day": pl.Series([date(2026, 3, 2) + timedelta(day) for day in range(day_count)]).gather(days),
            "Ad set name": np.char.add("Set ", ad_sets[ads].astype(str)),
            "Ad ID": (1000 + ads).astype(str),
            "Ad name": names[creatives[ads]],
            "Impressions": impressions,
            "Link clicks": clicks,
            "Purchases": conversions,
            "Purchases conversion value": np.round(rng.gamma(2 * conversions, 30), 2),
            "Amount spent (USD)": np.round(impressions * 0.012, 2),
        }
    )
