"""Stop probabilities in accounts that are too short or small for the network, and when none is given."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from daily_rows import make_account, make_ad

import adwhy
from adwhy.stats.survival import SurvivalCurves, SurvivalData
from adwhy.tasks.forecast.backtest import evaluate_curves

DAY_COUNT = 28


def make_random_stop_account(daily_stop_rate, *, seed=0):
    """Return ads of heavy-tailed sizes whose stops are independent of every metric."""
    rng = np.random.default_rng(seed)
    day_effects = rng.lognormal(0, 0.05, DAY_COUNT)
    ads = []
    for index, launch_day in enumerate(rng.integers(-6, DAY_COUNT, 300).clip(0)):
        days = np.arange(launch_day, min(DAY_COUNT, launch_day + rng.geometric(daily_stop_rate)))
        impressions = 100 + rng.lognormal(8, 1.2) * day_effects[days] * rng.gamma(20, 1 / 20, len(days))
        ads.append(make_ad(str(index), days, impressions=impressions, seed=index))
    return make_account(*ads)


@pytest.fixture(scope="module")
def random_stop_forecast():
    drafts = pl.DataFrame({"Campaign": ["Spring"]})
    return adwhy.forecast(make_random_stop_account(0.08), drafts=drafts)


def test_random_stops_give_the_geometric_probability(random_stop_forecast):
    probabilities = random_stop_forecast.ads.filter(silent_days=0)["stop_7d"]
    assert random_stop_forecast.details.method == "regression"
    assert probabilities.mean() == pytest.approx(1 - 0.92**7, abs=0.06)
    assert probabilities.std() < 0.1
    assert random_stop_forecast.ads.filter(pl.col("silent_days") > 0)["stop_7d"].min() > 0.85


def test_horizon_beyond_the_files_is_null(random_stop_forecast):
    for frame in (random_stop_forecast.ads, random_stop_forecast.drafts):
        assert frame.select("stop_10d", "stop_30d", "expected_days").null_count().row(0) == (0, len(frame), len(frame))
    text = " ".join(repr(random_stop_forecast).split())
    assert "needs 37 complete days" in text
    assert "in 30 days" not in text.lower()


def test_falling_spend_raises_stop_probability():
    def make_fading_ad(name, first_day, day_count):
        impressions = 5000 * np.minimum(1, np.arange(12, 0, -1) / 6)[:day_count]
        return make_ad(name, range(first_day, first_day + day_count), impressions=impressions)

    stopped_ads = [make_fading_ad(f"old {index}", index, 12) for index in range(12)]
    steady_ads = [make_ad(f"steady {index}", range(3 * index, DAY_COUNT)) for index in range(7)]
    forecast = adwhy.forecast(make_account(*stopped_ads, *steady_ads, make_fading_ad("fading", DAY_COUNT - 10, 10)))
    fading_ad = forecast.ads.row(by_predicate=pl.col("ad") == "fading", named=True)
    assert fading_ad["stop_7d"] > 0.4 + forecast.ads.filter(ad="steady 6")["stop_7d"].item()
    assert fading_ad["why_short"].startswith("spend +")


def test_weekly_pause_is_not_a_stop():
    stopped_ads = [make_ad(f"old {index}", range(index, 5 + 2 * index)) for index in range(8)]
    weekday_ad = make_ad("weekdays", [day for day in range(DAY_COUNT) if day % 7 < 5])
    other_ads = make_ad("steady", range(DAY_COUNT)), make_ad("inactive", range(DAY_COUNT - 2))
    ads = adwhy.forecast(make_account(*stopped_ads, weekday_ad, *other_ads)).ads
    probabilities = dict(ads.select("ad", "stop_3d").iter_rows())
    assert probabilities["weekdays"] < 0.3 < 0.6 < probabilities["inactive"]


@pytest.mark.parametrize(
    ("day_count", "stop_count", "expected_reason"), [(13, 5, "short_period"), (60, 0, "no_stops"), (60, 4, "few_stops")]
)
def test_unsupported_probabilities_are_null(run_cli, tmp_path, day_count, stop_count, expected_reason):
    stopped_ads = [make_ad(f"old {index}", range(1 + index)) for index in range(stop_count)]
    make_account(make_ad("steady", range(day_count)), *stopped_ads).write_csv(path := tmp_path / "daily.csv")
    summary = json.loads(run_cli("forecast", path, "--json")[1])
    assert summary["unavailable_reason"] == expected_reason
    assert [(ad["stop_7d"], ad["stop_30d"], ad["expected_days"]) for ad in summary["ads"]] == [(None, None, None)]


def test_probabilities_are_null_after_failed_backtest():
    """Ads run for 25 days at first, and those launched from day 40 on for four."""
    early_ads = [make_ad(f"early {index}", range(1 + index, 26 + index)) for index in range(8)]
    late_ads = [make_ad(f"late {index}", range(40 + index // 3, 44 + index // 3)) for index in range(21)]
    forecast = adwhy.forecast(make_account(*early_ads, *late_ads, make_ad("steady", range(62))))
    assert forecast.details.unavailable_reason == "failed_backtest"
    assert forecast.ads["stop_7d"].is_null().all()


@pytest.mark.parametrize(("probability", "expected_failure"), [(0.2, True), (0.45, False), (0.8, True)])
def test_backtest_fails_beyond_ten_points(probability, expected_failure):
    event_mask = np.arange(200) % 2 == 0
    curves = SurvivalCurves.from_logits([7], np.full((200, 1), np.log(probability / (1 - probability))))
    backtest = evaluate_curves(
        0, SurvivalData(np.where(event_mask, 3.0, 9.0), event_mask), curves, curves, np.arange(200)
    )
    assert backtest.has_failed == expected_failure


def test_replay_of_real_month_is_calibrated_and_ranks_stops(public_data):
    rows = pl.read_csv(public_data / "ad_panels" / "tiktok_daily.csv", try_parse_dates=True)
    runs, frames = adwhy.forecast(rows).lifetimes, []
    for day in (15, 18, 21, 24):
        cutoff_date = date(2025, 9, day)
        last_days = runs.filter(pl.col("first_day") <= cutoff_date).group_by("ad").agg(pl.max("last_day"))
        ads = adwhy.forecast(rows.filter(pl.col("Day") <= cutoff_date)).ads.join(last_days, on="ad")
        frames.append(ads.select("stop_7d", is_stopped=(pl.col("last_day") - cutoff_date).dt.total_days() < 7))
    probabilities, is_stopped = (column.to_numpy() for column in pl.concat(frames))
    assert probabilities.mean() == pytest.approx(is_stopped.mean(), abs=0.1)
    assert (probabilities[is_stopped, None] > probabilities[~is_stopped]).mean() > 0.85
