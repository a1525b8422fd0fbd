"""Builders of small daily exports."""

from datetime import date, timedelta

import numpy as np
import polars as pl

MONDAY = date(2026, 3, 2)


def make_ad(name, days, *, campaign="Spring", impressions=5000, ctr=0.02, cvr=0.05, seed=None, **columns):
    """Return one ad's rows, where `days` are offsets from `MONDAY` and each rate is a scalar or one value per day.

    The CPM is 10, so the default CPA is 10. Counts equal their expected values unless `seed` is given.
    """
    days = list(days)
    impressions = np.broadcast_to(impressions, len(days)).astype(int)
    rng = np.random.default_rng(seed)
    clicks = np.round(impressions * ctr) if seed is None else rng.binomial(impressions, ctr)
    conversions = clicks * cvr if seed is None else rng.poisson(clicks * cvr)
    rows = pl.DataFrame(
        {
            "Day": [MONDAY + timedelta(int(day)) for day in days],
            "Impressions": impressions,
            "Clicks": clicks * 1.0,
            "Conversions": conversions * 1.0,
            "Spend": impressions / 100,
        }
    )
    attributes = {"Ad ID": name, "Campaign": campaign} | columns
    return rows.with_columns(
        pl.Series(header, np.broadcast_to(value, len(days)).tolist()) for header, value in attributes.items()
    )


def make_account(*ads):
    return pl.concat(ads, how="diagonal_relaxed")
