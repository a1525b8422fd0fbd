from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency
from sklearn.metrics import f1_score, log_loss, ndcg_score

from adwhy.stats import intervals
from adwhy.stats.families import FAMILIES, BinomialFamily, Observations
from adwhy.stats.metrics import compute_label_metrics, compute_rate_metrics, compute_value_metrics
from adwhy.stats.ranking import compute_ndcg, estimate_pair_accuracy, estimate_top_pick_lift, select_ndcg_subsets

SEEDS = st.integers(0, 10_000)


def simulate_scored_clicks(seed, group_count=6, row_count=30):
    rng = np.random.default_rng(seed)
    impressions = rng.integers(2000, 5000, row_count).astype(float)
    clicks = rng.binomial(impressions.astype(int), rng.uniform(0.01, 0.05, row_count)).astype(float)
    group_ids = rng.permutation(np.arange(row_count) % group_count)
    return Observations(BinomialFamily(), clicks, impressions, group_ids), rng.integers(4, size=row_count).astype(float)


@given(SEEDS, st.sampled_from([2, 12]))
def test_pair_accuracy_matches_brute_force(seed, group_count):
    observed, scores = simulate_scored_clicks(seed, group_count, row_count=24)
    credits = []
    for i, j in combinations(range(len(scores)), 2):
        if observed.group_ids[i] == observed.group_ids[j]:
            cells = [[observed.total[k], observed.exposure[k] - observed.total[k]] for k in (i, j)]
            if chi2_contingency(cells, correction=False).statistic > 1.96**2:
                agrees = (scores[i] > scores[j]) == (observed.rate[i] > observed.rate[j])
                credits.append(0.5 if scores[i] == scores[j] else agrees)
    assert estimate_pair_accuracy(observed, scores).value == pytest.approx(np.mean(credits))


@given(SEEDS)
def test_top_pick_lift_matches_brute_force(seed):
    observed, scores = simulate_scored_clicks(seed)
    group_masks = [observed.group_ids == group_id for group_id in range(6)]
    top_pick_total = sum(observed.rate[mask & (scores == scores[mask].max())].mean() for mask in group_masks)
    assert estimate_top_pick_lift(observed, scores).value == pytest.approx(
        top_pick_total / sum(observed.rate[mask].mean() for mask in group_masks) - 1
    )


@given(SEEDS)
def test_ndcg_matches_scikit_learn(seed):
    observed, scores = simulate_scored_clicks(seed)
    assert compute_ndcg(observed.total, scores) == pytest.approx(ndcg_score([observed.total], [scores]))


def test_ndcg_subsets_are_all_nonzero_and_top_percent():
    gains = np.concatenate([np.zeros(290), np.arange(1.0, 11)])
    subsets = select_ndcg_subsets(gains)
    assert [len(indices) for indices in subsets.values()] == [300, 10, 3]
    assert gains[subsets["ndcg_top_1pct"]].tolist() == [10, 9, 8]


def test_label_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities, labels = rng.dirichlet(np.ones(4), 200), rng.integers(4, size=200)
    metrics = compute_label_metrics(labels, np.log(probabilities), np.log(np.full(4, 0.25)))
    assert metrics["macro_f1"].value == pytest.approx(f1_score(labels, probabilities.argmax(1), average="macro"))
    assert metrics["log_loss"].value == pytest.approx(log_loss(labels, probabilities))
    assert metrics["log_loss"].baseline == pytest.approx(np.log(4))


@pytest.mark.parametrize("group_count", [1, 20])
def test_pair_accuracy_interval_has_nominal_coverage_for_random_scores(group_count):
    estimates = [
        estimate_pair_accuracy(*simulate_scored_clicks(seed, group_count, row_count=80)) for seed in range(300)
    ]
    assert 0.85 <= np.mean([estimate.low <= 0.5 <= estimate.high for estimate in estimates]) <= 0.96


@pytest.mark.parametrize(
    "estimate_mean",
    [
        intervals.estimate_mean,
        lambda values: intervals.compute_bootstrap_estimate(lambda indices: values[indices].mean(), len(values)),
    ],
)
def test_mean_interval_has_nominal_coverage(estimate_mean):
    estimates = [estimate_mean(sample) for sample in np.random.default_rng(0).normal(3, 1, (300, 60))]
    assert 0.85 <= np.mean([estimate.low <= 3 <= estimate.high for estimate in estimates]) <= 0.95


def test_proportion_interval_has_positive_width_when_all_trials_succeed():
    assert intervals.estimate_proportion(np.ones(5), np.ones(5)).low == pytest.approx(5 / (5 + 1.6449**2), abs=1e-4)


def test_metric_intervals_are_clipped_to_valid_range():
    group_ids, scores = np.repeat(np.arange(3), 2), np.tile([1.0, 0.0], 3)
    clicks = Observations(BinomialFamily(), np.array([0.0, 9, 0, 9, 5, 5]), np.full(6, 100.0), group_ids)
    assert compute_rate_metrics(clicks, scores, scores, scores)["lift"].low == -1
    values = Observations(FAMILIES["normal"], np.array([9.0, 0, 0, 0, 0, 0]), np.ones(6), group_ids)
    metrics = compute_value_metrics(values, scores, np.zeros(6), np.zeros(6))
    assert (metrics["mae"].low, metrics["rmse"].low) == (0, 0)
    log_probabilities = np.log([[0.001, 0.999]] * 6)
    assert (
        compute_label_metrics(np.array([0, 1, 1, 1, 1, 1]), log_probabilities, np.log([0.5, 0.5]))["log_loss"].low == 0
    )


def test_lift_ignores_a_top_pick_with_too_few_impressions():
    clicks, impressions = np.array([0.0, 30, 10]), np.array([2.0, 1000, 1000])
    observed = Observations(FAMILIES["binomial"], clicks, impressions, np.zeros(3, dtype=int))
    assert estimate_top_pick_lift(observed, np.array([3.0, 2, 1])).value == pytest.approx(0.5)


def test_pair_accuracy_interval_stays_wide_when_one_group_holds_most_pairs():
    rng = np.random.default_rng(0)
    group_ids = np.r_[np.zeros(100, dtype=int), 1 + np.arange(40) // 2]
    observed = Observations(FAMILIES["normal"], rng.normal(size=140), np.ones(140), group_ids)
    estimate = estimate_pair_accuracy(observed, rng.normal(size=140))
    assert estimate.high - estimate.low == pytest.approx(2 * 1.645 / (3 * 100**0.5), rel=0.3)  # Kendall's variance.
