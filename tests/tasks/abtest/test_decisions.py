"""Daily noise, plans, and the choice among variants."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy import stats

import adwhy
from adwhy.simulate.experiments import simulate_daily_tests


def list_daily_winners(rows, days, **options):
    results = (adwhy.abtest(rows.filter(pl.col("date").dt.day() <= day), **options) for day in days)
    return np.array([[test.winner or "" for test in result.tests] for result in results])


@pytest.mark.parametrize(("impressions", "noise"), [(5000, 0.2), (50_000, 0.1)])
def test_daily_noise_gives_few_false_winners(impressions, noise):
    rows = simulate_daily_tests(
        [0.015] * 2, test_count=200, day_count=21, daily_impressions=impressions, daily_noise=noise
    )
    assert (list_daily_winners(rows, [1, 2, 3, 5, 8, 13, 21]) != "").any(axis=0).mean() <= 0.05


def test_single_test_has_few_false_winners_on_first_days():
    rows = simulate_daily_tests([0.015] * 2, test_count=10, day_count=2, daily_impressions=50_000, daily_noise=0.2)
    assert sum((list_daily_winners(test, [1, 2]) != "").any() for test in rows.partition_by("test")) == 0


def test_noise_prior_is_learned_from_other_tests():
    new_test = simulate_daily_tests([0.02, 0.026], day_count=1, daily_impressions=50_000).with_columns(test=-1)
    winners = []
    for noise in (0, 0.2):
        others = simulate_daily_tests([0.02] * 2, test_count=30, daily_impressions=50_000, daily_noise=noise)
        winners.append(adwhy.abtest(pl.concat([new_test, others], how="vertical_relaxed")).tests[0].winner)
    assert winners == ["B", None]


def test_plan_raises_power():
    rows = simulate_daily_tests([0.02] * 4 + [0.024], test_count=500, seed=5)
    assert (list_daily_winners(rows, [28], planned_end="2026-03-28") == "E").mean() >= 0.65


@pytest.mark.parametrize("plan", [{"planned_end": date(2026, 3, 10)}, {"planned_size": 20_000}])
def test_plan_reports_progress_and_ignores_later_rows(plan):
    rows = simulate_daily_tests([0.02, 0.02]).with_columns(impressions=1000)
    midway, final, late = (adwhy.abtest(rows.head(2 * day_count), **plan) for day_count in (4, 10, 28))
    (test,) = midway.tests
    assert (test.plan_fraction, test.more_days, test.more_traffic) == (pytest.approx(0.4), 6, 12_000)
    assert (final.tests[0].plan_fraction, final.tests[0].obstacle) == (1, "plan_ended")
    assert late.tests == final.tests
    assert "36 rows are after the end of the plan" in late.notices[0]


def test_choice_matches_closed_form_in_every_output(run_cli, tmp_path):
    arms = pl.DataFrame({"variant": ["A", "B"], "impressions": 100_000, "clicks": [2000, 2060]})
    arms.write_csv(input_path := tmp_path / "arms.csv")
    std = np.sqrt(2 * 2030 * (1 - 0.0203))
    probability, loss = stats.norm.cdf(60 / std), (std * stats.norm.pdf(60 / std) - 60 * stats.norm.sf(60 / std)) / 2060
    _, stdout, _ = run_cli("abtest", input_path, "--json", "--out", tmp_path / "out.csv", "--planned-size", "400000")
    (test,) = json.loads(stdout)["tests"]
    for record in (test, test["variants"][1], pl.read_csv(tmp_path / "out.csv").row(1, named=True)):
        assert (record["probability_best"], record["expected_loss"]) == pytest.approx((probability, loss), rel=0.02)
    assert "that B is best is 83%" in " ".join(repr(adwhy.abtest(arms)).split())
    assert adwhy.abtest(arms, lower_is_better=True).tests[0].choice == "A"


def test_variant_with_few_impressions_is_not_likely_best():
    arms = pl.DataFrame({"variant": list("ABC"), "impressions": [50_000, 50_000, 3], "clicks": [500, 750, 1]})
    (test,) = adwhy.abtest(arms, randomised=False).tests
    assert test.variants[2].probability_best < 0.5 < test.variants[1].probability_best
