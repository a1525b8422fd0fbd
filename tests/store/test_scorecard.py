"""A store remembers advice, and the scorecard says which was followed and how it turned out."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from daily_rows import MONDAY, make_account, make_ad

import adwhy
from adwhy.core.messages import use_language
from adwhy.stats.predictive_counts import compute_tail_probability
from adwhy.store import AccountStore
from adwhy.store.advice import read_advice
from adwhy.tasks.scorecard.scoring import _detect_stops, _select_periods

CVR_BY_AD = {"stopped": 0.01, "ignored": 0.01, "raised": 0.2, "steady": 0.05}
"""The CPAs are 50, 50, 2.5 and 10."""


def make_week(week_index, impressions_by_ad=None):
    days, impressions = range(7 * week_index, 7 * week_index + 7), dict.fromkeys(CVR_BY_AD, 5000)
    impressions |= impressions_by_ad or {}
    return make_account(*(make_ad(ad, days, cvr=cvr, impressions=impressions[ad]) for ad, cvr in CVR_BY_AD.items()))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    adwhy.add(pl.concat(map(make_week, range(3))), store=store)
    adwhy.decide(store, target_cpa=1000)
    adwhy.decide(store, target_cpa=10)  # This replaces the advice of the same day.
    with pytest.raises(adwhy.InputError, match="no advice"):
        adwhy.scorecard(store)
    later_week = make_week(3, {"stopped": [5000, 0, 0, 0, 0, 0, 0], "raised": 10_300})
    adwhy.add(later_week.with_columns(Campaign=pl.lit("Renamed")), store=store)
    return store


def test_scorecard_reports_what_was_followed_and_observed(store, run_cli):
    (week,) = adwhy.scorecard(store).weeks
    outcomes = {outcome.ad: outcome for outcome in week.outcomes}

    assert (week.first_day, week.last_day) == (MONDAY + timedelta(21), MONDAY + timedelta(27))
    assert {ad: (outcome.action, outcome.is_followed) for ad, outcome in outcomes.items()} == {
        "stopped": ("stop", True),
        "ignored": ("stop", False),
        "raised": ("scale", True),
        "steady": ("keep", None),
    }
    ignored = outcomes["ignored"]
    assert (ignored.spend, ignored.observed, ignored.excess_spend) == pytest.approx((350, 50, 350 - 7 * 10), rel=0.02)
    assert outcomes["raised"].predicted_results == pytest.approx(outcomes["raised"].results, rel=0.1)
    assert outcomes["raised"].is_within_range
    assert len(json.loads(run_cli("scorecard", store, "--json")[1])["weeks"][0]["outcomes"]) == 4


def test_report_shows_the_scorecard_and_a_replay_saves_nothing(store):
    adwhy.decide(store, target_cpa=1000, as_of=MONDAY + timedelta(21))
    report = adwhy.report(store, target_cpa=10)

    assert "Of 3 advised changes in spend, 2 were followed" in repr(report)
    assert 'id="scorecard"' in report.html()
    assert "no saving is claimed" in report.html()
    with use_language("ja"):
        assert "3件のうち、2件が実行されました" in repr(adwhy.scorecard(store))
    assert read_advice(AccountStore(store), MONDAY)["last_day"].n_unique() == 2


def test_each_store_keeps_only_its_own_advice(tmp_path):
    stores = [adwhy.add(make_ad(ad, range(7)), store=tmp_path / ad).store for ad in "AB"]
    adwhy.decide(stores)
    assert [read_advice(AccountStore(store), MONDAY)["ad"].to_list() for store in stores] == [["A"], ["B"]]


@pytest.mark.parametrize(
    ("advice_indices", "expected_periods"),
    [(range(22), [(14, 7), (7, 7), (0, 7)]), ([2, 15, 19], [(15, 6), (2, 7)]), ([17], [])],
)
def test_periods_are_about_a_week_and_never_overlap(advice_indices, expected_periods):
    periods = _select_periods([MONDAY + timedelta(index) for index in advice_indices], MONDAY, MONDAY + timedelta(21))
    assert [((day - MONDAY).days, day_count) for day, day_count in periods] == expected_periods


def test_stop_needs_an_inactive_week_that_starts_within_seven_days():
    spend = np.array([[1] * 6 + [0] * 8, [1] * 7 + [0] * 7, [0] * 6 + [1] * 8])
    assert _detect_stops(spend).tolist() == [True, False, False]
    assert _detect_stops(spend[:, :13]) is None


@pytest.mark.parametrize(
    ("count", "mean", "log_std"), [(0, 2, 0.3), (30, 20, 0.2), (800, 1000, 0.2), (4000, 3000, 0.2)]
)
def test_tail_probability_equals_a_simulation(count, mean, log_std):
    rng = np.random.default_rng(0)
    samples = rng.poisson(mean * rng.lognormal(-(log_std**2) / 2, log_std, 100_000))
    lower_tail = (samples < count).mean() + (samples == count).mean() / 2
    assert compute_tail_probability(count, mean, log_std) == pytest.approx(min(lower_tail, 1 - lower_tail), abs=0.005)
