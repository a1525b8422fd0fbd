"""A store measures the reporting lag from its restatements."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from daily_rows import MONDAY, make_account, make_ad
from sklearn.isotonic import IsotonicRegression

import adwhy
from adwhy.readers.reader import read_table
from adwhy.stats import restatements

DAY_COUNT = 42


def add_weekly_exports(store, daily_factor, conversion_rates=0.1):
    """Each export restates 21 days. A conversion is still unreported after n days with probability daily_factor**n."""
    rng = np.random.default_rng(0)
    final = make_account(*(make_ad(f"A{seed}", range(DAY_COUNT), cvr=conversion_rates, seed=seed) for seed in range(4)))
    delays = [rng.geometric(1 - daily_factor, int(count)) for count in final["Conversions"]]
    for known_index in range(21, DAY_COUNT + 1, 7):
        ages = [known_index - (day - MONDAY).days for day in final["Day"]]
        counts = pl.Series([(delay <= age).sum() for delay, age in zip(delays, ages, strict=True)])
        rows = final.with_columns(Conversions=counts).filter(pl.Series(ages).is_between(1, 21))
        adwhy.add(rows, store=store)


def test_decide_uses_the_planted_lag(tmp_path):
    add_weekly_exports(tmp_path, daily_factor=0.7)
    shares = read_table(tmp_path).sources[0].reported_shares
    ages = np.arange(1, 15)

    measured = [shares[MONDAY + timedelta(DAY_COUNT - int(age))] for age in ages]
    assert measured == pytest.approx((1 - 0.7**ages).tolist(), abs=0.09)  # Two standard errors of 120 conversions.
    decisions = adwhy.decide(tmp_path)
    assert decisions.to_dict()["conversion_lag"] in (6, 7)  # 0.7**6 is 0.118.
    assert decisions.ads["expected_cpa"].mean() == pytest.approx(5, rel=0.06)
    assert read_table(tmp_path, as_of=MONDAY + timedelta(21)).sources[0].reported_shares is None


def test_real_decline_that_looks_like_a_lag_is_no_lag(tmp_path):
    rates = 0.1 * (1 - 0.7 ** np.arange(DAY_COUNT, 0, -1))
    add_weekly_exports(tmp_path, daily_factor=0, conversion_rates=rates)

    assert adwhy.decide(read_table(tmp_path).cells).to_dict()["conversion_lag"] > 0
    assert adwhy.decide(tmp_path).to_dict()["conversion_lag"] == 0


def test_increasing_fit_equals_scikit_learn():
    values, weights = np.random.default_rng(0).random((2, 40))
    expected = IsotonicRegression().fit_transform(np.arange(40), values + np.arange(40) / 40, sample_weight=weights)
    assert restatements._fit_increasing(values + np.arange(40) / 40, weights) == pytest.approx(expected)
