"""Simulated accounts for the tests of `diagnose_account`."""

from datetime import timedelta

import numpy as np
import polars as pl
from daily_rows import MONDAY

from adwhy.data.panel import build_panel
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table
from adwhy.tasks.monitor import diagnose_account

DAYS = np.arange(84)
ADS = np.arange(18)[:, None]
IS_SECOND_CAMPAIGN = ADS // 6 == 1


def simulate_rows(*, click_factors=1, conversion_factors=1, impressions=4000, campaign_ids=ADS // 6, seed=0):
    """Return daily rows with a CTR of 1.5% and a CVR of 4%. The arguments broadcast to shape (ad_count, 84)."""
    rng = np.random.default_rng(seed)
    shape = (len(campaign_ids), len(DAYS))
    impressions = (impressions * rng.lognormal(0, 0.15, shape)).astype(int)
    clicks = rng.poisson(impressions * 0.015 * click_factors)
    ad_indices, days = np.indices(shape).reshape(2, -1)
    return pl.DataFrame(
        {
            "Day": np.datetime64(MONDAY) + days,
            "Campaign": np.char.add("campaign ", np.ravel(campaign_ids).astype(str))[ad_indices],
            "Ad ID": ad_indices + 1000,
            "Impressions": impressions.ravel(),
            "Clicks": clicks.ravel(),
            "Conversions": rng.poisson(clicks * 0.04 * conversion_factors).ravel(),
            "Spend": impressions.ravel() * 0.012,
        }
    )


def simulate_noisy_rows(seed, get_click_factors=lambda ages: 1):
    """Return 200 ads of heavy-tailed sizes and varied ages in 40 campaigns, with day effects and overdispersion."""
    rng = np.random.default_rng(seed)
    ages = DAYS - rng.integers(70, size=(200, 1))

    def draw_factors():
        day_effects = np.exp(np.cumsum(rng.normal(0, 0.02, len(DAYS))) + rng.normal(0, 0.15, len(DAYS)))
        return rng.lognormal(0, 0.4, (200, 1)) * day_effects * rng.lognormal(0, 0.15, ages.shape)

    return simulate_rows(
        click_factors=draw_factors() * get_click_factors(ages.clip(0)),
        conversion_factors=draw_factors(),
        impressions=rng.lognormal(8.3, 1, (200, 1)) * (ages >= 0),
        campaign_ids=rng.integers(40, size=200),
        seed=seed,
    )


def sum_by_week(rows):
    weeks = rows.group_by(pl.col("Day").dt.truncate("1w"), "Campaign", "Ad ID", maintain_order=True).sum()
    return weeks.with_columns((pl.col("Day") + timedelta(6)).alias("Reporting ends")).rename(
        {"Day": "Reporting starts"}
    )


def diagnose_rows(rows, explicit_lag_days=None):
    return diagnose_account(build_panel(read_table(rows), ColumnRoles()), explicit_lag_days)


def list_events(diagnostics):
    """Return each event's kind, campaign, and first and last day as offsets from `MONDAY`."""
    return [
        (event.kind, event.campaign, (event.since - MONDAY).days, event.until and (event.until - MONDAY).days)
        for event in diagnostics.events
    ]


def get_fatigue_mask(diagnostics, metric="clicks"):
    return np.array([result.fatigued_metric == metric for result in diagnostics.fatigue_results])
