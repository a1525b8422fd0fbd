"""What an export must show before its ads are compared, and what a winner on clicks costs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.core.errors import InsufficientDataError
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table
from adwhy.simulate.experiments import simulate_daily_tests
from adwhy.tasks.abtest.running_tests import RunningTestsConfig, RunningTestsTask
from adwhy.tasks.base import TaskContext

HEADERS = {"date": "Day", "test": "Ad set name", "variant": "Ad name", "clicks": "Link clicks"}


def make_export(purchase_rates, test_count=1):
    """Return daily rows in which A has twice the click rate of B, at the same spend."""
    rows = simulate_daily_tests([0.02, 0.01], test_count=test_count, day_count=14, daily_impressions=10_000)
    purchases = np.random.default_rng(0).poisson(np.resize(purchase_rates, len(rows)))
    columns = {"Ad ID": 101 + 2 * pl.col("test") + (pl.col("variant") == "B"), "Amount spent (USD)": 100.0}
    return rows.with_columns(**columns, Purchases=purchases).rename(HEADERS)


def run_report_task(export):
    context = TaskContext(read_table(export, ColumnRoles()))
    return RunningTestsTask().run_task(context, RunningTestsConfig()), context


def test_click_winner_without_sales_is_flagged():
    export = make_export([0, 7])
    result = adwhy.abtest(export)
    conflict = result.tests[0].cost_conflict
    assert (conflict.rival, conflict.winner_cost, conflict.is_significant) == ("B", None, True)
    assert conflict.rival_cost == pytest.approx(1400 / export["Purchases"].sum())
    assert result.to_dict()["tests"][0]["message"].startswith("Winner on Link clicks per impressions, as delivered: A")

    running, context = run_report_task(export)
    context = replace(context, results={"decide": SimpleNamespace(ads_to_stop={"101"})})
    section = RunningTestsTask().build_report_section(running, context)
    for text in (
        "On Link clicks per impressions, “A” has won",
        "$1,400 without a conversion",
        "marked Stop",
        "expected loss",
    ):
        assert text in section.body
    assert [line.text.code for line in section.recommendations] == ["abtest.section_recommendation_costly_winner"]


def test_cost_per_click_is_checked_without_conversions():
    export = make_export([0, 0]).with_columns(pl.Series("Amount spent (USD)", [400.0, 100.0] * 14))
    conflict = adwhy.abtest(export).tests[0].cost_conflict
    assert (conflict.per, conflict.winner_cost) == ("clicks", pytest.approx(2, rel=0.1))
    assert adwhy.abtest(export, metric="cpc").tests[0].cost_conflict is None


def test_equal_costs_are_rarely_significant():
    rng = np.random.default_rng(1)
    means = np.repeat(rng.lognormal(1.5, 1, 200), 28) * rng.lognormal(0, 0.3, 5600)
    tests = adwhy.abtest(make_export(means, test_count=200)).tests
    assert all(test.winner == "A" for test in tests)
    assert np.mean([bool(test.cost_conflict and test.cost_conflict.is_significant) for test in tests]) <= 0.06


@pytest.mark.parametrize("period", [{}, {"Reporting starts": "2025-01-01", "Reporting ends": "2025-12-31"}])
def test_totals_do_not_show_that_ads_ran_together(period):
    ads = {"Ad set name": "Broad", "Ad name": ["July promo", "Black Friday promo"], "Link clicks": [900, 2000]}
    export = pl.DataFrame(ads | period | {"Impressions": 100_000, "Amount spent (USD)": 1000})
    (test,) = adwhy.abtest(export).tests
    assert (test.winner, test.choice, test.obstacle) == (None, None, "overlap_unknown")
    assert adwhy.abtest(export, concurrent=True).tests[0].winner == "Black Friday promo"
    with pytest.raises(InsufficientDataError, match="do not show that any ads ran at the same time"):
        run_report_task(export)


def test_ads_with_one_different_day_each_are_not_compared():
    assert adwhy.abtest(make_export([1, 1])[[0, 3]]).tests[0].obstacle == "no_overlap"


@pytest.mark.parametrize(
    ("column", "values"),
    [("Top vs. Other", ["Top", "Other"]), ("Time of day", ["am", "pm"]), ("Shelf", ["x", "y"]), ("Slot", [1, 2])],
)
@pytest.mark.parametrize("headers", [HEADERS, {"impressions": "visitors", "clicks": "signups"}])
def test_unused_column_that_splits_rows_is_a_segment(column, values, headers):
    segments = [
        simulate_daily_tests([rate, 1.3 * rate], day_count=14).with_columns(
            pl.lit(value).alias(column), impressions=pl.Series(sizes * 14), clicks=pl.Series(sizes * 14) * rate
        )
        for value, rate, sizes in zip(values, (0.02, 0.005), ([8000, 3000], [2000, 7000]), strict=True)
    ]
    lift = pl.when(variant="B").then(1.3).otherwise(1)
    rows = pl.concat(segments).with_columns((pl.col("clicks") * lift).round())
    (test,) = adwhy.abtest(rows.rename(headers)).tests
    assert test.variants[1].lift.value < 0
    assert (test.winner, test.choice, test.skews[0].column) == ("B", "B", column)


def test_unused_metric_is_not_a_segment():
    rows = simulate_daily_tests([0.02, 0.02], day_count=14).drop("date")
    (test,) = adwhy.abtest(rows.with_columns(shares=pl.col("clicks") // 10)).tests
    assert not test.variants[0].segments


def test_imbalanced_column_of_user_table_is_named():
    users = pl.DataFrame({"user_id": range(2000), "variant": ["A", "B"] * 1000, "bought": np.arange(2000) % 7 == 0})
    balanced, imbalanced = (np.where(np.arange(2000) % period == 0, "x", "y") for period in (3, 4))
    assert not adwhy.abtest(users.with_columns(shelf=balanced)).notices
    assert "'shelf'" in adwhy.abtest(users.with_columns(shelf=imbalanced)).notices[0]
