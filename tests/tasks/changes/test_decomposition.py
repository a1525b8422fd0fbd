"""The splits are exact, and attribute a planted change to its cause."""

import numpy as np
import pytest
from scipy import stats

from adwhy.tasks.changes.contributions import split_change
from adwhy.tasks.changes.decomposition import list_funnel_steps, split_efficiency_change, split_product_change
from adwhy.tasks.changes.noise import ChangeStatistics, compute_critical_t
from adwhy.tasks.changes.scope import OUTCOME_BY_METRIC, STAGES


def draw_sparse_sums(rng):
    """Any stage can be zero for an ad or a whole period, whatever the other stages are. Both periods have spend."""
    shape = (2, len(STAGES), rng.integers(1, 7))
    sums = rng.lognormal(3, 2, shape) * (rng.random(shape) < 0.7) * (rng.random((2, len(STAGES), 1)) < 0.8)
    sums[:, 0, 0] += 1
    return sums


@pytest.mark.parametrize("metric", ["cpa", "roas"])
def test_splits_sum_to_the_change_for_sparse_sums(metric):
    rng, outcome_index, defined_count = np.random.default_rng(0), STAGES.index(OUTCOME_BY_METRIC[metric]), 0
    for _ in range(400):
        sums = draw_sparse_sums(rng)
        totals = sums.sum(axis=2)
        statistics = ChangeStatistics(list_funnel_steps(totals, outcome_index, STAGES), np.zeros(sums.shape[2], int))

        (change, *factors), ad_contributions = split_change(metric, statistics, sums)

        efficiencies = totals[:, outcome_index] / totals[:, 0]
        if metric == "cpa" and not efficiencies.all():
            assert np.isnan([change, *factors, *ad_contributions.ravel()]).all()
            continue
        before, after = 1 / efficiencies if metric == "cpa" else efficiencies
        expected = pytest.approx(after - before, abs=1e-7 * max(before, after))
        assert [change, sum(factors), ad_contributions.sum()] == [expected] * 3
        defined_count += 1
    assert defined_count > 150


def test_two_factor_split_equals_closed_form():
    assert split_product_change(np.array([[2.0, 10], [3, 16]])) == pytest.approx([1 * 13, 6 * 2.5])


def test_constant_ad_efficiency_gives_only_mix():
    spend = np.array([[50.0, 50], [160, 40]])
    own, mix, new, stopped = split_efficiency_change(spend, spend * [0.1, 0.3])

    assert np.concatenate([own, new, stopped]) == pytest.approx(0)
    assert mix == pytest.approx([0.3 * (0.1 - 0.2), -0.3 * (0.3 - 0.2)])


def test_constant_spend_shares_give_only_the_changed_ads_own_contribution():
    spend = np.array([[75.0, 25], [150, 50]])
    contributions = split_efficiency_change(spend, spend * [[0.1, 0.3], [0.1, 0.1]])

    assert contributions.ravel() == pytest.approx([0, 0.25 * -0.2, 0, 0, 0, 0, 0, 0])


def test_one_conversion_on_negligible_spend_gives_no_large_offsetting_parts():
    spend, conversions = np.array([[1000, 0.01], [1000, 1000]]), np.array([[50.0, 1], [50, 50]])
    assert np.abs(split_efficiency_change(spend, conversions)).max() < 0.003


@pytest.mark.parametrize("degrees_of_freedom", [2, 4, 12, 32])
def test_critical_t_matches_scipy(degrees_of_freedom):
    alpha = np.array([0.1, 0.05, 1e-3, 1e-5])
    expected = stats.t.isf(alpha / 2, degrees_of_freedom)
    assert compute_critical_t(alpha, degrees_of_freedom) == pytest.approx(expected, rel=1e-3)
