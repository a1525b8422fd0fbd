"""The forecast, the budget moves and the replay, against closed forms, brute force and simulated accounts."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from decision_scores import replay_export, score_replay, score_simulated_accounts
from hypothesis import given
from hypothesis import strategies as st

import adwhy
from adwhy.data.panel import build_panel
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table
from adwhy.simulate.spend_response import simulate_spend_response
from adwhy.tasks.decide.allocation import allocate_budget, estimate_gain
from adwhy.tasks.decide.evidence import collect_evidence
from adwhy.tasks.decide.pooling import discount_days, sum_window
from adwhy.tasks.decide.rate_forecast import forecast_rates
from adwhy.tasks.monitor import diagnose_account


def forecast_final_rows(rows):
    panel = build_panel(read_table(rows), ColumnRoles())
    return forecast_rates(collect_evidence(panel, diagnose_account(panel, 0), np.zeros(panel.shape[0], dtype=bool)))


def allocate(spend, returns, budget_ratio=1.0):
    ones = np.ones(len(spend))
    options = {"can_increase": ones > 0, "can_decrease": ones > 0, "pool_ids": np.zeros(len(spend), dtype=int)}
    return allocate_budget(spend, ones, returns, 0 * ones, **options, min_returns=0 * ones, budget_ratio=budget_ratio)


def test_day_sums_match_their_definitions():
    values = np.array([[8.0, 0, 4, 1]])
    assert discount_days(values, 1).tolist() == [[8, 4, 6, 4]]
    assert sum_window(values, 1, 2).tolist() == [[4, 5, 1, 0]]


def test_past_forecast_uses_no_later_day():
    rows = simulate_spend_response(24, 40, mean_lag_days=0).daily
    rows = rows.filter(pl.min("Day").over("Ad ID") < pl.min("Day") + timedelta(30))
    full, truncated = map(forecast_final_rows, (rows, rows.filter(pl.col("Day") < pl.min("Day") + timedelta(30))))
    assert full.rate[:, 29] == pytest.approx(truncated.rate[:, -1], rel=1e-3)
    assert full.log_variance[:, 29] == pytest.approx(truncated.log_variance[:, -1], rel=1e-3)


def test_replay_learns_the_discount_and_the_pooling():
    def learn_hyperparameters(**options):
        return forecast_final_rows(
            simulate_spend_response(mean_lag_days=0, **options).daily.drop("Link clicks")
        ).hyperparameters

    steady = learn_hyperparameters(quality_spread=0, daily_drift=0)
    assert steady.half_life_days > 3 * learn_hyperparameters(daily_drift=0.3, median_daily_spend=300).half_life_days
    assert steady.prior_conversions > 3 * learn_hyperparameters(quality_spread=1.5, daily_drift=0).prior_conversions


def test_funnel_steps_are_early_evidence():
    account = simulate_spend_response(120, median_daily_spend=10, quality_spread=0.8, mean_lag_days=0)
    true_rates = account.weekly_conversions / account.weekly_spend
    cart_counts = np.random.default_rng(0).poisson(
        10 * true_rates[account.daily["Ad ID"]] * account.daily["Amount spent (USD)"]
    )

    def compute_error(rows):
        ads = adwhy.decide(rows.drop("Link clicks")).ads.sort(pl.col("ad").cast(int))
        return np.mean(np.log(ads["expected_cpa"].to_numpy() * true_rates) ** 2)

    assert compute_error(account.daily.with_columns(pl.Series("Adds to cart", cart_counts))) < 0.8 * compute_error(
        account.daily
    )


def test_creative_model_is_the_prior_of_new_ads(account, model):
    drafts = account.drafts[:20].drop("Ad ID", "Ad name", strict=False).with_row_index("Ad ID", 900_000)
    last_row = account.daily[-1].with_columns(pl.lit(0).alias("Purchases"), pl.lit(1.0).alias("Amount spent (USD)"))
    copy = drafts.select(pl.col("Ad ID").cast(last_row["Ad ID"].dtype), "Headline")
    new_rows = copy.join(last_row.drop(copy.columns), how="cross").with_columns(Day=account.daily["Day"].max())
    rows = pl.concat([account.daily, new_rows], how="diagonal_relaxed")

    def forecast_cpas(**options):
        ads = adwhy.decide(rows, **options).ads.with_columns(pl.col("ad").cast(int))
        return ads.filter(pl.col("ad").is_between(900_000, 900_019)).sort("ad")["expected_cpa"].to_numpy()

    assert np.ptp(forecast_cpas()) < 1e-3
    assert np.corrcoef(np.log(forecast_cpas(model=model)), model.predict(new_rows)["score"])[0, 1] < -0.6


def test_allocation_matches_brute_force():
    spend, returns = np.array([100.0, 300.0]), np.array([1.06, 1.0])
    first_factors = np.linspace(0.7, 1.5, 8001)
    values = 106 * first_factors**0.8 + 300 * ((400 - 100 * first_factors) / 300) ** 0.8
    factors = allocate(spend, returns)
    assert factors[0] == pytest.approx(first_factors[values.argmax()], abs=1e-3)
    gain = estimate_gain(spend, factors, returns, np.full(2, 0.1))
    assert gain.value == pytest.approx(values.max() - 406, abs=1e-3)
    assert gain.low < gain.value < gain.high


@given(st.lists(st.tuples(st.floats(1, 1e4), st.floats(0.2, 5)), min_size=1, max_size=8), st.floats(0.1, 2))
def test_allocation_respects_the_budget_and_the_caps(ads, budget_ratio):
    spend, returns = np.array(ads).T
    factors = allocate(spend, returns, budget_ratio)
    assert spend @ factors <= budget_ratio * spend.sum() * (1 + 1e-6)
    assert min(0.7, budget_ratio) - 1e-6 <= factors.min() <= factors.max() <= 2


def test_record_equals_deciding_on_each_past_day(monkeypatch):
    rows = simulate_spend_response(24, 22, mean_lag_days=0).daily.rename({"Purchases": "Conversions"})
    decide = adwhy.decide
    monkeypatch.setattr(adwhy, "decide", lambda *data, **options: decide(*data, conversion_lag=0, **options), False)
    expected, record = score_replay(replay_export(rows, "Ad ID", "Amount spent (USD)")), adwhy.decide(rows).record
    assert record.rule_avoided_share == pytest.approx(expected["rule_avoided"], abs=1e-4)
    assert record.avoided_share == pytest.approx(expected["avoided"], abs=0.01)
    assert record.deviance_ratio == pytest.approx(expected["deviance"], abs=1e-3)


def test_simulated_accounts_are_covered_spared_and_improved():
    scores = score_simulated_accounts(simulate_spend_response(seed=seed) for seed in range(200, 216))
    assert 0.85 <= scores["coverage"] <= 0.95
    assert scores["wrongly_stopped"] < 0.02
    assert scores["gain"] > 1.3 * scores["rule_gain"]


def test_equal_ads_under_target_are_not_stopped_in_noise():
    for seed in range(5):
        ads = adwhy.decide(simulate_spend_response(quality_spread=0, daily_drift=0, seed=seed).daily, target_cpa=38).ads
        assert "stop" not in ads["action"]


def test_real_account_beats_the_spreadsheet_rule(public_data):
    export = pl.read_csv(public_data / "ad_panels" / "tiktok_daily.csv", try_parse_dates=True)
    scores = score_replay(replay_export(export, "Ad ID", "Amount spent (USD)"))
    assert scores["rule_avoided"] == pytest.approx(0.118, abs=0.001)
    assert scores["avoided"] >= 1.5 * scores["rule_avoided"]
    assert scores["deviance"] <= 0.75
