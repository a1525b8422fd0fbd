"""The forecast of the month's end, and the pace against a budget."""

from datetime import date

import numpy as np
import pytest
from daily_rows import make_account, make_ad

import adwhy
from adwhy.stats.remaining_totals import forecast_remaining_total

DAYS = np.arange(40)
"""To 10 April 2026."""


def make_rows(**options):
    """Each campaign spends 50 a day for 5 conversions."""
    return make_account(*(make_ad(name, DAYS, campaign=name, **options) for name in ("Spring", "Brand")))


@pytest.mark.parametrize(
    ("budget", "pace", "daily_spend"), [(2000, "over", 50), (3050, "on_track", 102.5), (5000, "under", 200)]
)
def test_steady_account_is_paced_against_budget(budget, pace, daily_spend):
    account, campaign = adwhy.monitor(make_rows(), monthly_budget={"": budget, "Brand": 400}).pacing
    assert (account.first_day, account.last_day, account.spend_to_date) == (date(2026, 4, 1), date(2026, 4, 30), 1000)
    assert (account.spend.value, account.conversions.value) == pytest.approx((3000, 300), rel=0.02)
    assert account.spend.low < 3000 < account.spend.high
    assert (account.pace, account.daily_spend_for_budget) == (pace, daily_spend)
    assert (account.overspend_probability > 0.5) == (pace == "over")
    assert (campaign.campaign, campaign.overspend_probability, campaign.daily_spend_for_budget) == ("Brand", 1, 0)


def test_forecast_follows_weekdays_and_new_level():
    def get_spend(days):
        return np.where(days % 7 < 5, 100, 20) * np.where(days < 21, 1, 2)

    (forecast,) = adwhy.monitor(make_rows(impressions=50 * get_spend(DAYS))).pacing
    assert forecast.spend.value == pytest.approx(get_spend(np.arange(30, 60)).sum(), rel=0.05)


def test_late_conversions_are_added():
    fractions = np.where(DAYS > 36, 1 - 0.03 ** ((40 - DAYS) / 4), 1)
    (forecast,) = adwhy.monitor(make_rows(cvr=0.05 * fractions), conversion_lag=3).pacing
    assert forecast.conversions_to_date < 94
    assert forecast.conversions.value == pytest.approx(300, rel=0.005)


def test_interval_covers_drifting_totals():
    rng, is_covered = np.random.default_rng(0), []
    for values in 100 * np.exp(rng.normal(0, 0.2, (60, 70)) + rng.normal(0, 0.05, (60, 70)).cumsum(axis=1)):
        median, lower_std, upper_std = forecast_remaining_total(values[:56], np.ones(56), 14, np.zeros(0))
        is_covered.append(-1.645 * lower_std < np.log(values[56:].sum() / median) < 1.645 * upper_std)
    assert 0.8 <= np.mean(is_covered) < 1


def test_budget_of_unknown_campaign_is_rejected():
    with pytest.raises(adwhy.InputError, match="no campaign 'Sprng'"):
        adwhy.monitor(make_rows(), monthly_budget="Sprng=100")
