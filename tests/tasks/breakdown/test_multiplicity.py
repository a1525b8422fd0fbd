"""The correction for correlated metrics and weighted dimensions."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import adwhy
from adwhy.simulate.tagged_accounts import simulate_tagged_account
from adwhy.tasks.breakdown.multiplicity import correlate_metrics, count_effective_tests


def get_cvr_p_value(result):
    return (
        next(finding.group for finding in result.findings if finding.group.label == "Video").get_effect("cvr").p_value
    )


@pytest.mark.parametrize("correlations", [[0, 0, 0], [0.93, 0.75, 0.55], [0.99], [1, 1]])
def test_effective_test_count_bounds_simulated_maximum(correlations):
    p_value, loadings = 0.0125, np.array([1, *correlations])
    noise = np.random.default_rng(0).standard_normal((400_000, len(loadings)))
    statistics = loadings * noise[:, :1] + np.sqrt(1 - loadings**2) * noise
    expected = np.mean(np.abs(statistics).max(axis=1) > stats.norm.isf(p_value / 2)) / p_value
    assert 0.96 * expected < count_effective_tests(p_value, correlations) < 1.2 * expected


@pytest.mark.parametrize("p_value", [0, 1e-300, 0.01, 1])
def test_effective_test_count_is_bonferroni_without_correlation(p_value):
    assert count_effective_tests(p_value, [0, 0, 0]) == 4


def test_metrics_pair_with_most_correlated_earlier_metric():
    scores = [np.array([1.0, 0]), np.array([0.0, 3, 4]), None, np.array([0.0, -2]), np.zeros(3)]
    assert correlate_metrics(scores) == pytest.approx([0, 0, 0.6, 0])


@pytest.mark.parametrize(("creative_count", "expected_factor"), [(40, 1), (20, 2)])
def test_duplicate_metric_is_counted_once_given_enough_creatives(creative_count, expected_factor):
    export = simulate_tagged_account(0, creative_count=creative_count, conversion_lift=1.5)
    export = export.select("Ad set name", "Ad name", "Day", "Link clicks", "Purchases")
    duplicated = export.with_columns(Cost=pl.col("Link clicks") * 2)  # At a constant CPC, CPA is the inverse of CVR.
    single, double = (get_cvr_p_value(adwhy.breakdown(rows, by="Format")) for rows in (export, duplicated))
    assert double / single == pytest.approx(expected_factor, rel=1e-4)


def test_format_gets_three_shares_of_error_rate():
    export = simulate_tagged_account(0, conversion_lift=0.8)
    named, automatic = (adwhy.breakdown(export, by=by) for by in ("Format", None))
    ratio = get_cvr_p_value(automatic) / get_cvr_p_value(named)
    assert ratio == pytest.approx((3 + len(["Hook", "Size", "weekday"])) / 3)
