"""Tracking outages."""

import numpy as np
import pytest
from diagnosed_accounts import (
    ADS,
    DAYS,
    IS_SECOND_CAMPAIGN,
    diagnose_rows,
    list_events,
    simulate_noisy_rows,
    simulate_rows,
    sum_by_week,
)

from adwhy.tasks.monitor import describe_account_event


@pytest.mark.parametrize(
    ("ad_count", "first_day", "last_day"), [(2, 63, None), (1, 63, None), (6, 35, None), (6, 81, None), (6, 56, 69)]
)
def test_campaign_outage_is_named_and_masked(ad_count, first_day, last_day):
    is_affected = ad_count > ADS
    is_outage = is_affected & (first_day <= DAYS) & ((last_day or 83) >= DAYS)
    diagnostics = diagnose_rows(simulate_rows(conversion_factors=~is_outage, campaign_ids=1 - is_affected))
    assert list_events(diagnostics) == [("tracking", "campaign 0", first_day, last_day)]
    assert np.array_equal(diagnostics.is_outage_day, is_outage)
    assert np.array_equal(diagnostics.has_tracking_outage, is_outage[:, -1])
    assert diagnostics.reported_fractions[-7:].mean() > 0.98
    code = describe_account_event(diagnostics.events[0]).code
    assert code == ("monitor.past_outage" if last_day else "monitor.tracking_outage")


@pytest.mark.parametrize("day_count", [3, 6, 20, 45, 80, 84])
def test_account_outage_is_one_event(day_count):
    diagnostics = diagnose_rows(simulate_rows(conversion_factors=84 - day_count > DAYS))
    assert list_events(diagnostics) == [("tracking", None, 84 - day_count, None)]
    assert diagnostics.has_tracking_outage.all()


def test_past_outages_are_masked_and_recent_ones_named():
    diagnostics = diagnose_rows(simulate_rows(conversion_factors=~np.isin(DAYS, [10, 30, 50, 51, 52])))
    assert list_events(diagnostics) == [("tracking", None, 30, 30), ("tracking", None, 50, 52)]
    assert np.flatnonzero(diagnostics.is_outage_day[0]).tolist() == [10, 30, 50, 51, 52]


def test_outage_of_largest_campaign_is_not_account_wide():
    factors = ~IS_SECOND_CAMPAIGN | (DAYS < 74)
    rows = simulate_rows(conversion_factors=factors, impressions=np.where(IS_SECOND_CAMPAIGN, 50_000, 2000))
    assert list_events(diagnose_rows(rows)) == [("tracking", "campaign 1", 74, None)]


@pytest.mark.parametrize(
    "factors",
    [ADS != 0, (ADS != 0) | (DAYS < 70), ~IS_SECOND_CAMPAIGN, np.where(DAYS % 7 < 5, 1, 0.1)],
    ids=["ad_never_converts", "ad_stops_converting", "campaign_never_converts", "weekends"],
)
def test_low_conversion_rate_is_no_outage(factors):
    diagnostics = diagnose_rows(simulate_rows(conversion_factors=factors, impressions=np.where(ADS, 4000, 200_000)))
    assert diagnostics.events == ()
    assert not diagnostics.is_outage_day.any()


def test_surge_of_clicks_without_more_spend_is_no_outage():
    click_factors = np.where(DAYS < 77, 1, 20)
    rows = simulate_rows(click_factors=click_factors, conversion_factors=1 / click_factors)
    assert not diagnose_rows(rows).is_outage_day.any()


def test_lasting_drop_with_conversions_is_new_level():
    diagnostics = diagnose_rows(simulate_rows(conversion_factors=np.where(DAYS < 60, 1, 0.05)))
    assert list_events(diagnostics) == [("conversions", None, 60, None)]
    assert not diagnostics.is_outage_day.any()


def test_outage_is_found_in_campaign_rows_and_weekly_rows():
    rows = simulate_rows(conversion_factors=~IS_SECOND_CAMPAIGN | (DAYS < 63))
    campaign_rows = rows.drop("Ad ID").group_by("Day", "Campaign", maintain_order=True).sum()
    for export in (campaign_rows, sum_by_week(rows)):
        assert list_events(diagnose_rows(export)) == [("tracking", "campaign 1", 63, None)]


@pytest.mark.parametrize("seed", range(4))
def test_noise_has_no_outage(seed):
    assert not diagnose_rows(simulate_noisy_rows(seed)).is_outage_day.any()
