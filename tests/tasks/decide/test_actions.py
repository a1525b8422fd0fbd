"""The action, reason and amounts of each ad, on small accounts with a known truth."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from daily_rows import MONDAY, make_account, make_ad

import adwhy

DAYS = np.arange(28)


def make_baseline_ads(count=6, days=DAYS, **options):
    """Their CPA is 10."""
    return [make_ad(f"baseline {index}", days, **options) for index in range(count)]


def decide(*ads, **options):
    return {row["ad"]: row for row in adwhy.decide(make_account(*ads), **options).ads.to_dicts()}


def compute_actions(*ads, **options):
    return {name: row["action"] for name, row in decide(*ads, **options).items() if "baseline" not in name}


def sum_periods(rows, day_count):
    start = pl.lit(MONDAY) + pl.duration(days=(pl.col("Day") - MONDAY).dt.total_days() // day_count * day_count)
    periods = {"Reporting starts": start, "Reporting ends": start + timedelta(day_count - 1)}
    return rows.group_by("Ad ID", "Campaign", **periods).agg(pl.sum("Impressions", "Clicks", "Conversions", "Spend"))


MIXED_ADS = (
    make_ad("high_cpa", DAYS, cvr=0.01),
    make_ad("no_conversions", DAYS, cvr=0, impressions=1000),
    make_ad("slightly_high_cpa", DAYS, cvr=0.045, impressions=8000),
    make_ad("low_cpa", DAYS, cvr=0.15),
    make_ad("new", DAYS[-2:], cvr=0, impressions=500),
)


def test_actions_follow_expected_cost():
    assert compute_actions(*make_baseline_ads(), *MIXED_ADS, target_cpa=10) == {
        "high_cpa": "stop",
        "no_conversions": "stop",
        "slightly_high_cpa": "reduce",
        "low_cpa": "scale",
        "new": "too_early",
    }


def test_rows_give_amounts_in_order_of_money_at_risk():
    rows = decide(*make_baseline_ads(), *MIXED_ADS, target_cpa=10)
    first = next(iter(rows.values()))
    assert (first["ad"], first["weekly_spend"], first["suggested_weekly_spend"]) == ("high_cpa", 350, 0)
    assert first["expected_cpa_low"] < first["expected_cpa"] < first["expected_cpa_high"]
    assert first["expected_cpa"] == pytest.approx(50, rel=0.25)
    assert first["money_at_risk"] == pytest.approx(350 * (1 - 10 / first["expected_cpa"]))
    assert first["reason"].endswith("Last 7 days: 350 for 7 conversions.")
    assert rows["low_cpa"]["suggested_weekly_spend"] == pytest.approx(2 * 350)
    assert rows["new"]["weekly_spend"] == rows["new"]["suggested_weekly_spend"] == 35


def test_without_target_budget_moves_between_like_ads_and_none_stops():
    rows = decide(*make_baseline_ads(), *MIXED_ADS, make_ad("other_campaign", DAYS, cvr=0.01, campaign="Brand"))
    assert [rows[name]["action"] for name in ("high_cpa", "low_cpa", "other_campaign")] == ["reduce", "scale", "keep"]
    assert all(row["suggested_weekly_spend"] >= 0.7 * row["weekly_spend"] - 1e-9 for row in rows.values())
    assert next(iter(rows)) == "high_cpa"


def test_equal_ads_under_target_keep_their_budgets():
    rows = decide(*make_baseline_ads(), target_cpa=20)
    assert {(row["action"], row["suggested_weekly_spend"]) for row in rows.values()} == {("keep", 350)}
    rows = decide(*make_baseline_ads(), target_cpa=20, budget=6 * 420)
    assert {(row["action"], round(row["suggested_weekly_spend"])) for row in rows.values()} == {("scale", 420)}


def test_budget_below_the_capped_cuts_is_still_met():
    rows = decide(*make_baseline_ads(), target_cpa=20, budget=600)
    assert {(row["action"], round(row["suggested_weekly_spend"])) for row in rows.values()} == {("reduce", 100)}


def test_targets_apply_by_campaign_and_main_result_type():
    def make_result_ad(name, result_type, **options):
        return make_ad(name, DAYS, **options, **{"Result type": result_type}).rename({"Conversions": "Results"})

    ads = (
        make_result_ad("a", "Purchases"),
        make_result_ad("b", "Purchases", campaign="Brand"),
        make_result_ad("c", "Visits", cvr=0.9),
    )
    assert compute_actions(*ads, target_cpa=["4", "Brand=20"]) == {"a": "stop", "b": "scale", "c": "keep"}
    (note,) = adwhy.decide(make_account(*ads), target_cpa=4).to_dict()["notes"]
    assert note == "The target applies to Purchases. 1 ad has none and will not be told to stop: Visits."
    with pytest.raises(adwhy.InputError) as error:
        compute_actions(*ads, target_cpa={"Brnad": 20})
    assert (error.value.message.code, error.value.message.parameters["key"]) == ("decide.unknown_campaign", "Brnad")


@pytest.mark.parametrize("dropped_columns", [[], ["Conversions"]])
def test_target_roas_uses_revenue(dropped_columns):
    ads = [
        make_ad(name, DAYS).with_columns(Revenue=pl.col("Conversions") * value).drop(dropped_columns)
        for name, value in (("a", 10), ("b", 60))
    ]
    rows = decide(*ads, target_roas=3)
    assert [(row["action"], row["expected_roas"]) for row in rows.values()] == [
        ("stop", pytest.approx(1, rel=0.5)),
        ("scale", pytest.approx(6, rel=0.15)),
    ]


def test_target_requires_its_metric():
    with pytest.raises(adwhy.InputError) as error:
        compute_actions(*make_baseline_ads(), target_roas=3)
    assert error.value.message.parameters["metric"] == "revenue"


@pytest.mark.parametrize("day_count", [7, 28])
def test_weekly_and_period_rows_give_the_daily_actions(day_count):
    rows = decide(sum_periods(make_account(*make_baseline_ads(), MIXED_ADS[0], MIXED_ADS[3]), day_count), target_cpa=10)
    assert [rows[name]["action"] for name in ("high_cpa", "low_cpa")] == ["stop", "scale"]
    assert (rows["high_cpa"]["weekly_spend"], rows["high_cpa"]["recent_spend"]) == (350, 50 * day_count)


def test_undated_rows_give_actions_without_amounts():
    totals = sum_periods(make_account(*make_baseline_ads(), MIXED_ADS[0]), 28).drop("^Reporting.*$")
    row = decide(totals, target_cpa=10)["high_cpa"]
    assert (row["action"], row["weekly_spend"], row["recent_spend"]) == ("stop", None, 1400)


def test_campaign_rows_give_a_decision_for_each_campaign():
    ads = [make_ad("", DAYS, campaign=name, cvr=cvr).drop("Ad ID") for name, cvr in (("a", 0.01), ("b", 0.15))]
    assert compute_actions(*ads, target_cpa=10) == {"a": "stop", "b": "scale"}


def test_unknown_conversions_are_not_zero():
    sales = pl.DataFrame({"Ad ID": ["known"] * 28, "Day": make_ad("known", DAYS)["Day"], "Purchases": 1})
    ads = [make_ad(name, DAYS, campaign=name).drop("Conversions") for name in ("known", "unmatched")]
    assert compute_actions(*ads, creatives=sales, target_cpa=10) == {"known": "stop", "unmatched": "keep"}


def test_inactive_and_paused_ads_get_no_action():
    ads = [make_ad("inactive", DAYS[:-2], cvr=0.01), make_ad("paused", DAYS, cvr=0.01), MIXED_ADS[0]]
    statuses = pl.DataFrame({"Ad ID": ["paused", "high_cpa"], "Ad delivery": ["inactive", "active"]})
    assert compute_actions(*make_baseline_ads(), *ads, creatives=statuses, target_cpa=10) == {"high_cpa": "stop"}


def test_ad_that_pauses_each_weekend_is_running():
    row = decide(*make_baseline_ads(), make_ad("weekdays", DAYS[DAYS % 7 < 5], cvr=0.01), target_cpa=10)["weekdays"]
    assert (row["action"], row["weekly_spend"]) == ("stop", 250)


def test_weekly_spend_follows_a_recent_collapse():
    ad = make_ad("fading", DAYS, impressions=np.where(DAYS < 25, 5000, 200))
    assert decide(*make_baseline_ads(), ad)["fading"]["weekly_spend"] == 14


@pytest.mark.parametrize("day_count", [3, 6])
def test_large_spend_without_conversions_is_stopped_within_days(day_count):
    burning_ad = make_ad("burning", DAYS[-day_count:], impressions=30_000, cvr=0)
    first = next(iter(decide(*make_baseline_ads(), burning_ad, target_cpa=10).values()))
    assert (first["ad"], first["action"]) == ("burning", "stop")
    assert first["money_at_risk"] > 0.85 * 2100


def test_main_source_of_conversions_is_not_stopped():
    row = decide(*make_baseline_ads(2), make_ad("main", DAYS, impressions=500_000, cvr=0.04), target_cpa=10)["main"]
    assert (row["action"], row["suggested_weekly_spend"]) == ("reduce", pytest.approx(0.7 * 35_000))


def test_tiny_spend_and_a_bad_last_week_are_not_scaled():
    tiny_ad = make_ad("tiny", DAYS[-2:], impressions=130, cvr=1 / 3)
    worsened_ad = make_ad("worsened", DAYS, cvr=np.where(DAYS < 21, 0.1, 0.017))
    actions = compute_actions(*make_baseline_ads(), tiny_ad, worsened_ad, MIXED_ADS[0], target_cpa=10)
    assert actions["tiny"] == "too_early"
    assert actions["worsened"] in ("reduce", "stop")


@pytest.mark.parametrize(("target", "expected"), [(11, "refresh"), (40, "keep")])
def test_fatigued_ad_is_refreshed_unless_well_under_target(target, expected):
    ad = make_ad("fatigued", DAYS, ctr=np.linspace(0.05, 0.02, 28))
    row = decide(*make_baseline_ads(), ad, target_cpa=target * (0.9 if expected == "refresh" else 1))["fatigued"]
    assert (row["action"], row["wearing_out"]) == (expected, True)
    assert "Creative fatigue" in row["reason"]


def test_tracking_outage_stops_nobody():
    rows = decide(*make_baseline_ads(cvr=np.where(DAYS < 18, 0.05, 0)), target_cpa=10)
    assert {(row["action"], row["suggested_weekly_spend"]) for row in rows.values()} == {("review", 350)}


def test_explicit_conversion_lag_is_allowed_for():
    ads = make_baseline_ads(cvr=0.05 * (1 - 0.65 ** (28 - DAYS)))
    lagged, final = (decide(*ads, conversion_lag=days)["baseline 0"]["expected_cpa"] for days in (7, 0))
    assert lagged == pytest.approx(10, rel=0.15)
    assert final > 1.1 * lagged


@pytest.mark.parametrize(
    ("rows", "expected_cause"),
    [
        (make_account(*make_baseline_ads(days=DAYS[:3])), "cover 3 days"),
        (make_account(*make_baseline_ads()).drop("Conversions"), "no conversions"),
        (make_account(*make_baseline_ads()).drop("Spend"), "no spend"),
    ],
)
def test_unjudged_account_names_the_cause(rows, expected_cause):
    (note,) = adwhy.decide(rows).to_dict()["notes"]
    assert note.startswith("No ad's cost could be judged")
    assert expected_cause in note


def test_command_writes_the_contract_columns(run_cli, tmp_path):
    make_account(*make_baseline_ads(), *MIXED_ADS).write_csv(path := tmp_path / "daily.csv")
    exit_code, stdout, _ = run_cli("decide", path, "--target-cpa", 10, "--out", tmp_path / "out.csv", "--json")
    rows = pl.read_csv(tmp_path / "out.csv")
    assert (exit_code, rows["action"].to_list()) == (0, [ad["action"] for ad in json.loads(stdout)["ads"]])
    assert {"ad", "reason", "expected_cpa_low", "weekly_spend", "suggested_weekly_spend"} <= set(rows.columns)
    assert "spreadsheet rule" in " ".join(run_cli("decide", path, "--target-cpa", 10)[1].split())


def test_forecast_takes_its_actions_from_the_decisions():
    ads = *make_baseline_ads(), *MIXED_ADS, make_ad("inactive", DAYS[:-3], cvr=0.01)
    forecast = adwhy.forecast(make_account(*ads), target_cpa=10).ads
    expected = [(name, row["action"]) for name, row in decide(*ads, target_cpa=10).items()]
    assert forecast.select("ad", "action").rows() == [*expected, ("inactive", None)]
    assert forecast["cpa"][0] == pytest.approx(50)


def test_deep_cut_of_account_on_target_is_explained():
    rows = make_account(*make_baseline_ads(cvr=0.02), make_ad("winner", DAYS, cvr=0.23))
    (note,) = adwhy.decide(rows, target_cpa=10).to_dict()["notes"]
    assert "recent CPA of 10.00" in note
    assert "the 6 ads to stop or reduce had 25.00, against 2.17 for the rest" in note
    assert adwhy.decide(rows, target_cpa=8).to_dict()["notes"] == []
