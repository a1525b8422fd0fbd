"""The reported share of recent conversions."""

import numpy as np
import polars as pl
import pytest
from diagnosed_accounts import (
    ADS,
    DAYS,
    diagnose_rows,
    get_fatigue_mask,
    simulate_rows,
    sum_by_week,
)


@pytest.mark.parametrize("mean_delay", [0.5, 1, 2, 4])
def test_estimated_fractions_match_planted_lag(mean_delay):
    fractions = 1 - (mean_delay / (1 + mean_delay)) ** (84 - DAYS)
    diagnostics = diagnose_rows(simulate_rows(conversion_factors=fractions, impressions=20_000))
    assert diagnostics.reported_fractions == pytest.approx(fractions, abs=0.08)
    assert diagnostics.conversion_lag_days == pytest.approx((fractions < 0.9).sum(), abs=1)
    assert diagnostics.events == ()
    assert not get_fatigue_mask(diagnostics, "conversions").any()


def test_dip_beside_ad_without_conversions_is_no_lag():
    factors = np.where(DAYS < 78, 1, 0.79) * (ADS[:3] > 0)
    impressions = np.where(ADS[:3] > 0, 170_000, 50_000 * (DAYS >= 78))
    diagnostics = diagnose_rows(
        simulate_rows(conversion_factors=factors, impressions=impressions, campaign_ids=[0] * 3)
    )
    assert diagnostics.reported_fractions[-7:].mean() > 0.98
    assert not diagnostics.is_outage_day.any()


def test_weekend_at_end_is_no_lag():
    diagnostics = diagnose_rows(simulate_rows(conversion_factors=np.where(DAYS % 7 < 5, 1, 0.5)))
    assert diagnostics.reported_fractions[-7:].mean() > 0.98


def test_explicit_lag_sets_fractions():
    rows = simulate_rows()
    assert (diagnose_rows(rows, 0).reported_fractions == 1).all()
    diagnostics = diagnose_rows(rows, 3)
    assert diagnostics.conversion_lag_days == 3
    assert diagnostics.reported_fractions[-4:] == pytest.approx([1, 1 - 0.03**0.75, 1 - 0.03**0.5, 1 - 0.03**0.25])
    last_week_fraction = diagnose_rows(sum_by_week(rows), 3).reported_fractions[-1]
    assert last_week_fraction == pytest.approx(diagnostics.reported_fractions[-7:].mean())


def test_real_account_has_no_lag_and_few_outages(public_data):
    rows = pl.read_csv(public_data / "ad_panels" / "tiktok_daily.csv")
    for last_day in rows["Day"].unique().sort()[6::6]:
        diagnostics = diagnose_rows(rows.filter(pl.col("Day") <= last_day))
        assert diagnostics.reported_fractions[-7:].mean() > 0.98
        assert len(diagnostics.events) <= 2
