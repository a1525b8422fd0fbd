"""Creative fatigue, and the shared drops that are not fatigue."""

import numpy as np
import polars as pl
import pytest
from diagnosed_accounts import (
    ADS,
    DAYS,
    IS_SECOND_CAMPAIGN,
    diagnose_rows,
    get_fatigue_mask,
    list_events,
    simulate_noisy_rows,
    simulate_rows,
    sum_by_week,
)

from adwhy.tasks.monitor import describe_account_event, describe_fatigue

HALVING_FACTORS = 0.5 ** (DAYS / 60)


def test_steady_account_has_no_finding():
    diagnostics = diagnose_rows(simulate_rows())
    assert (diagnostics.events, diagnostics.conversion_lag_days) == ((), 0)
    assert not any(result.fatigued_metric for result in diagnostics.fatigue_results)


@pytest.mark.parametrize("metric", ["clicks", "conversions"])
def test_decline_of_one_ad_is_fatigue(metric):
    factors = np.where((ADS == 0) & (DAYS >= 74), 0.5, 1)
    argument = "click_factors" if metric == "clicks" else "conversion_factors"
    diagnostics = diagnose_rows(simulate_rows(impressions=50_000, **{argument: factors}))
    assert np.flatnonzero(get_fatigue_mask(diagnostics, metric)).tolist() == [0]
    assert diagnostics.fatigue_results[0].decline == pytest.approx(0.5, abs=0.07)
    assert diagnostics.events == ()


@pytest.mark.parametrize(("is_affected", "campaign"), [(True, None), (IS_SECOND_CAMPAIGN, "campaign 1")])
def test_shared_step_is_one_event_without_fatigue(is_affected, campaign):
    diagnostics = diagnose_rows(simulate_rows(click_factors=np.where(is_affected & (DAYS >= 70), 0.65, 1)))
    assert list_events(diagnostics) == [("clicks", campaign, 70, None)]
    assert diagnostics.events[0].change == pytest.approx(-0.35, abs=0.04)
    assert f"across {'“campaign 1”' if campaign else 'the whole account'}." in str(
        describe_account_event(diagnostics.events[0])
    )
    assert not get_fatigue_mask(diagnostics).any()


@pytest.mark.parametrize(
    "factors",
    [
        np.where(DAYS % 7 < 5, 1, 0.3),
        np.where(DAYS < 42, 1, 0.5),
        np.where(IS_SECOND_CAMPAIGN & (DAYS >= 42), 0.6, 1),
        np.where(IS_SECOND_CAMPAIGN & (DAYS >= 70), 3, 1),
    ],
    ids=["weekends", "old_account_step", "old_campaign_step", "other_campaign_rises"],
)
def test_shared_pattern_is_neither_event_nor_fatigue(factors):
    diagnostics = diagnose_rows(simulate_rows(click_factors=factors))
    assert diagnostics.events == ()
    assert not get_fatigue_mask(diagnostics).any()


def test_shift_between_placements_is_no_fatigue():
    feed_shares = np.where((ADS % 6 < 2) & (DAYS >= 70), 0.4, 0.9)
    fatigue_factors = np.where(ADS == 5, HALVING_FACTORS, 1)
    rows = pl.concat(
        simulate_rows(click_factors=rate * fatigue_factors, impressions=4000 * shares, seed=seed).with_columns(
            Placement=pl.lit(placement)
        )
        for seed, (placement, shares, rate) in enumerate([("Feed", feed_shares, 1.3), ("Reels", 1 - feed_shares, 0.26)])
    )
    assert np.flatnonzero(get_fatigue_mask(diagnose_rows(rows))).tolist() == [5]
    totals = rows.drop("Placement").group_by("Day", "Campaign", "Ad ID").sum()
    assert get_fatigue_mask(diagnose_rows(totals)).sum() == 7


@pytest.mark.parametrize("is_affected", [True, IS_SECOND_CAMPAIGN])
def test_gradual_decline_of_all_ads_is_fatigue(is_affected):
    diagnostics = diagnose_rows(simulate_rows(click_factors=np.where(is_affected, HALVING_FACTORS, 1)))
    assert (get_fatigue_mask(diagnostics) == np.ravel(is_affected)).all()
    assert diagnostics.events == ()


@pytest.mark.parametrize("column", ["Frequency", "Reach"])
def test_shared_decline_needs_rising_frequency_where_exported(column):
    rows = simulate_rows(click_factors=HALVING_FACTORS)

    def diagnose_with_frequency(frequencies):
        frequencies = np.tile(frequencies, len(ADS))
        values = frequencies if column == "Frequency" else (rows["Impressions"].to_numpy() / frequencies).round()
        return diagnose_rows(rows.with_columns(pl.Series(column, values)))

    assert not get_fatigue_mask(diagnose_with_frequency(np.full(len(DAYS), 1.2))).any()
    diagnostics = diagnose_with_frequency(np.interp(DAYS, [28, 76], [1.2, 2.4]))
    assert get_fatigue_mask(diagnostics).all()
    assert describe_fatigue(diagnostics.fatigue_results[0]).parameters["rise"] == pytest.approx(1, abs=0.01)


def test_relaunched_ad_is_judged_on_current_run():
    is_delivered = (ADS > 0) | (DAYS < 30) | (DAYS >= 50)
    rows = simulate_rows(click_factors=np.where((ADS == 0) & (DAYS < 30), 2, 1), impressions=4000 * is_delivered)
    assert not get_fatigue_mask(diagnose_rows(rows)).any()


def test_weekly_rows_show_fatigue_and_totals_show_nothing():
    weeks = sum_by_week(simulate_rows(click_factors=np.where(ADS == 0, HALVING_FACTORS, 1)))
    assert np.flatnonzero(get_fatigue_mask(diagnose_rows(weeks))).tolist() == [0]
    totals = weeks.drop("Reporting starts", "Reporting ends").group_by("Campaign", "Ad ID").sum()
    assert {result.click_change for result in diagnose_rows(totals).fatigue_results} == {None}


@pytest.mark.parametrize("seed", range(3))
def test_noise_has_low_false_positive_rate(seed):
    results = diagnose_rows(simulate_noisy_rows(seed)).fatigue_results
    assert np.mean([result.fatigued_metric is not None for result in results]) <= 0.03


def test_halved_rate_is_detected_in_noise():
    is_planted = np.arange(200) % 4 == 0
    rows = simulate_noisy_rows(1, lambda ages: 0.5 ** (ages / ages[:, -1:] * is_planted[:, None]))
    is_flagged = get_fatigue_mask(diagnose_rows(rows))
    assert is_flagged[is_planted].mean() >= 0.8
    assert is_flagged[~is_planted].mean() <= 0.03


def test_fatigue_of_all_ads_is_identified_by_staggered_launches():
    rows = simulate_noisy_rows(2, lambda ages: 0.5 ** (ages / 40))
    day_counts = rows.group_by("Ad ID", maintain_order=True).agg((pl.col("Impressions") > 0).sum())["Impressions"]
    diagnostics = diagnose_rows(rows)
    assert get_fatigue_mask(diagnostics)[day_counts.to_numpy() >= 40].mean() >= 0.8
    assert diagnostics.events == ()
