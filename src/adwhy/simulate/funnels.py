"""Simulated exports with equal true rates, apart from a planted effect, and noise as uneven as real accounts'."""

from datetime import date

import numpy as np
import polars as pl

_RATE_BY_STEP = {"hook": 0.25, "hold": 0.3, "click": 0.012, "landing": 0.7, "cart": 0.15, "purchase": 0.3}
_FIRST_DAY = np.datetime64(date(2026, 3, 2))


def simulate_funnel_export(
    seed: int, ad_count: int = 30, day_count: int = 14, weak_step: str | None = None, factor: float = 0.6
) -> pl.DataFrame:
    """Return daily rows of video ads. Ad 0 has 5,000 impressions a day, and `factor` times the rate at `weak_step`."""
    rng = np.random.default_rng(seed)
    sizes = np.r_[5000, rng.lognormal(7, 1.5, ad_count - 1)]
    ad_indices, day_indices = np.indices((ad_count, day_count)).reshape(2, -1)
    counts = {"impressions": rng.poisson(sizes[ad_indices] * rng.lognormal(0, 0.5, len(ad_indices)))}
    base_names = ("impressions", "hook", "impressions", "click", "landing", "cart")
    for (step, rate), base_name in zip(_RATE_BY_STEP.items(), base_names, strict=True):
        noise = rng.lognormal(0, 0.1, day_count)[day_indices] * rng.lognormal(0, 0.15, len(ad_indices))
        effects = np.where((ad_indices == 0) & (step == weak_step), factor, 1)
        counts[step] = rng.binomial(counts[base_name], np.minimum(rate * noise * effects, 1))
    headers = ("Impressions", "3-second video plays", "ThruPlays", "Link clicks", "Landing page views", "Adds to cart")
    return pl.DataFrame(
        {
            "Day": _FIRST_DAY + day_indices,
            "Ad name": [f"Video {index}" for index in ad_indices],
            "Amount spent (USD)": counts["impressions"] / 100,
            **dict(zip((*headers, "Purchases"), counts.values(), strict=True)),
        }
    ).filter(day_indices >= np.r_[0, rng.integers(day_count, size=ad_count - 1)][ad_indices] - day_count // 2)


def simulate_asset_report(seed: int, group_count: int = 4, factor: float = 1.0) -> pl.DataFrame:
    """Return ten headlines for each ad group, of which each impression shows three.

    An impression that shows `Headline 0` of `Group 0` has `factor` times the click rate.
    """
    rng = np.random.default_rng(seed)
    records = []
    for group_index in range(group_count):
        # The impressions of one batch show the same headlines, and share a day's effect on the click rate.
        weights = np.r_[1, rng.lognormal(0, 1, 9)]
        is_shown = (rng.exponential(size=(200, 10)) / weights).argsort().argsort() < 3
        impressions = rng.poisson((200 if group_index == 0 else rng.lognormal(3.5, 1.5)) * rng.lognormal(0, 0.7, 200))
        rates = rng.lognormal(-3, 0.4) * rng.lognormal(0, 0.15, 20).repeat(10) * rng.lognormal(0, 0.2, 200)
        clicks = rng.binomial(impressions, rates * np.where(is_shown[:, 0] & (group_index == 0), factor, 1))
        for index, mask in enumerate(is_shown.T):
            counts = int(impressions[mask].sum()), int(clicks[mask].sum())
            records.append((f"Headline {index}", "Headline", f"Group {group_index}", *counts, counts[1] // 10))
    return pl.DataFrame(records, ["Asset", "Asset type", "Ad group", "Impr.", "Clicks", "Conversions"], orient="row")
