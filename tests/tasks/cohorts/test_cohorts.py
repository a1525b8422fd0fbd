"""Repeat purchases from an order log."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

import adwhy
from adwhy.simulate.repeat_orders import simulate_repeat_orders
from adwhy.stats.event_times import GapModel, solve_bin

LAST_DAY = date(2026, 1, 15)


@pytest.fixture(scope="module")
def orders():
    return simulate_repeat_orders(0, customer_count=3000, day_count=560)


@pytest.fixture(scope="module")
def forecast(orders):
    return adwhy.cohorts(orders, until=LAST_DAY)


def test_forecast_matches_later_purchases(orders, forecast):
    later = orders.filter(pl.col("Order date").is_between(LAST_DAY + timedelta(1), LAST_DAY + timedelta(180)))
    counts = later.group_by(user="Customer ID").agg(actual=pl.n_unique("Order date"))
    customers = forecast.customers.join(counts, on="user", how="left").fill_null(0)
    assert forecast.total.purchases.value == pytest.approx(counts["actual"].sum(), rel=0.12)
    assert forecast.total.revenue.low < later["Total"].sum() < forecast.total.revenue.high
    assert customers.select(pl.corr("expected_purchases", "actual")).item() > 0.6
    assert forecast.backtest.predicted == pytest.approx(forecast.backtest.actual, rel=0.15)


def test_periods_customers_and_event_times_agree(forecast):
    for cohort in forecast.cohorts:
        periods = forecast.periods.filter(cohort=cohort.cohort)
        days = forecast.events.filter(cohort=cohort.cohort)["predicted_time"].dt.date()
        assert periods["expected_purchases"].sum() == pytest.approx(cohort.purchases.value)
        event_counts = [(days <= day).sum() for day in periods["last_day"]]
        assert event_counts == pytest.approx(periods["expected_purchases"].cum_sum().to_list(), abs=3, rel=0.1)
        assert days.is_sorted()
        assert days.min() > LAST_DAY


def test_later_and_same_day_orders_change_nothing(orders, forecast):
    known = orders.filter(pl.col("Order date") <= LAST_DAY).with_columns(pl.col("Total") / 2)
    purchases, revenue = (
        getattr(adwhy.cohorts(pl.concat([known, known])).total, name) for name in ("purchases", "revenue")
    )
    assert (purchases.value, revenue.value) == pytest.approx(
        (forecast.total.purchases.value, forecast.total.revenue.value)
    )


@pytest.mark.parametrize("count_mean", [1, 9])
def test_bin_solution_solves_quadratic_program(count_mean):
    count, gap = solve_bin(GapModel(2.0, 4.0), count_mean, 0.5, 10.0)
    constraints = [{"type": "ineq", "fun": lambda gaps: [10 - gaps[:-1].sum(), gaps.sum() - 10]}]
    solution = minimize(lambda gaps: ((gaps - 2) ** 2).sum(), np.ones(count + 1), constraints=constraints)
    assert count == count_mean
    assert gap == pytest.approx(solution.x[0], abs=1e-3)


@pytest.mark.parametrize("until", [None, "2020-01-01"])
def test_log_without_repeats_is_rejected(orders, until):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.cohorts(orders.unique("Customer ID"), until=until)
    assert error.value.message.code == "cohorts.too_few_purchases"


def test_cdnow_total_is_within_five_percent(public_data):
    orders = pl.read_csv(public_data / "cdnow" / "transactions.csv.gz").filter(in_sample=1)
    assert adwhy.cohorts(orders, until="1997-09-30", days=273).total.purchases.value == pytest.approx(1882, rel=0.05)
