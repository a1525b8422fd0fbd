import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.models.outcomes import resolve_outcomes
from adwhy.readers.reader import read_table
from adwhy.stats.experiments import planning
from adwhy.stats.families import FAMILIES
from adwhy.tasks.drafts.draft_similarity import compute_relative_covariance, weigh_draft_features


def simulate_tests(test_count, arm_count, impressions, day_count, lift, noise_std):
    """Return daily rows of tests at a 2% click rate, in which variant 0 has `lift`."""
    rng = np.random.default_rng(0)
    test, variant, day = np.indices((test_count, arm_count, day_count)).reshape(3, -1)
    rates = expit(logit(0.02 * (1 + lift * (variant == 0))) + rng.normal(0, noise_std, len(test)))
    daily_impressions = -(-impressions // day_count)
    columns = {"test": test, "variant": variant, "impressions": daily_impressions}
    columns |= {"clicks": rng.binomial(daily_impressions, rates), "day": np.datetime64("2026-03-02") + day}
    return pl.DataFrame(columns)


def test_two_arm_variance_matches_the_textbook_formula():
    expected = 0.2**2 / (2 * (norm.isf(0.9 * 0.025) + norm.ppf(0.8)) ** 2)
    assert planning.compute_allowed_variance(0.2, 2) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(("arm_count", "noise_std"), [(2, 0), (4, 0), (3, 0.15)])
def test_abtest_has_the_planned_power_at_the_planned_size(arm_count, noise_std):
    size = planning.compute_experiment_size(FAMILIES["binomial"], 0.02, 0.25, arm_count, noise_std)
    impressions = round(size.exposure_per_arm)
    rows = simulate_tests(300, arm_count, impressions, size.day_count or 1, 0.25, noise_std)
    experiments = adwhy.abtest(
        rows if noise_std else rows.drop("day"), within="test", variant="variant", planned_size=arm_count * impressions
    )
    assert np.mean([test.winner == "0" for test in experiments.tests]) == pytest.approx(planning.POWER, abs=0.06)


@pytest.mark.parametrize(("day_count", "noise_std", "expected"), [(10, 0.2, 0.2), (10, 0, 0), (1, 0.2, 0)])
def test_fit_estimates_daily_noise(day_count, noise_std, expected):
    rows = simulate_tests(10, 3, 20_000 * day_count, day_count, 0.3, noise_std)
    table = read_table(rows.rename({"variant": "headline"}))
    creatives = aggregate_creatives(table, resolve_roles(table, ColumnRoles()), set())
    assert resolve_outcomes(creatives, ModelConfig(), "rows")[0].daily_noise_std == pytest.approx(expected, abs=0.025)


def test_value_of_one_arm_matches_the_closed_form():
    _, value = planning.select_informative_arms(np.array([0, -0.1]), np.diag([1e-12, 0.09]), 0.01, 1)
    std = 0.09 / np.sqrt(0.09 + 0.01)
    assert value == pytest.approx(std * norm.pdf(0.1 / std) - 0.1 * norm.cdf(-0.1 / std), rel=0.01)


def test_selection_prefers_a_different_arm_to_a_slightly_better_copy():
    covariance = 0.09 * np.eye(5)
    covariance[1, 2] = covariance[2, 1] = 0.085
    indices, _ = planning.select_informative_arms(np.array([0, 0.2, 0.19, 0.12, -1]), covariance, 0.005, 2)
    assert indices == [1, 3]


def test_unfamiliar_words_add_variance_and_shared_words_add_correlation(model, account):
    draft = account.drafts.to_dicts()[0] | {"Description": ""}
    headlines = [draft["Headline"], f"{draft['Headline']} today", "Zebra quartz jukebox"]
    features = [
        weigh_draft_features(model.fitted_model.metadata, draft | {"Headline": headline}, model.roles.field)
        for headline in headlines
    ]
    covariance = compute_relative_covariance(features)
    assert covariance[2, 2] > covariance[0, 0] > covariance[0, 1] > covariance[0, 2] == 0


def test_plan_picks_strong_distinct_drafts_of_one_audience(model, account):
    drafts = pl.concat([account.drafts, account.drafts]).with_columns(truth=pl.concat([account.draft_truth["ctr"]] * 2))
    drafts = drafts.with_columns(
        (pl.col("truth").log() - pl.col("truth").log().mean().over("Ad set name")).alias("truth")
    )
    plan = model.plan_tests(drafts, count=4, lift=0.2)

    assert len(plan.tests) == drafts.n_unique(["Audience", "Genre"])
    for test in plan.tests:
        selected = drafts[[draft.row_number - 1 for draft in test.drafts]]
        assert (len(selected), selected.n_unique(["Audience", "Genre"])) == (4, 1)
        assert not selected.is_duplicated().any()
        assert selected["truth"].mean() > 0.1
        assert test.days % 7 == 0


def test_plan_command_names_the_control_and_writes_every_test(run_cli, model_directory, account, tmp_path):
    account.drafts[:20].write_csv(tmp_path / "drafts.csv")
    account.daily.write_csv(tmp_path / "past.csv")
    arguments = ("plan", model_directory, tmp_path / "drafts.csv", "--past", tmp_path / "past.csv")
    exit_code, output, _ = run_cli(*arguments, "--json", "--out", tmp_path / "plan.csv")

    tests = json.loads(output)["tests"]
    assert exit_code == 0
    assert {test["control"] for test in tests} <= set(account.daily["Headline"])
    assert len(pl.read_csv(tmp_path / "plan.csv")) == sum(len(test["drafts"]) for test in tests)


@pytest.mark.parametrize(
    ("headline", "options", "expected_code"),
    [("", {}, "plan.no_new_drafts"), ("Sale", {"base_rate": 0.8, "lift": 0.5}, "drafts.lift_unreachable")],
)
def test_impossible_plans_are_rejected(model, account, headline, options, expected_code):
    drafts = account.drafts[:1].with_columns(Headline=pl.lit(headline), Description=pl.lit(""))
    with pytest.raises(adwhy.InputError) as error:
        model.plan_tests(drafts, **options)
    assert error.value.message.code == expected_code
