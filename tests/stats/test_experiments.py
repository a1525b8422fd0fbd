import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from adwhy.stats.experiments.best_arm import integrate_maximum
from adwhy.stats.experiments.dispersion import estimate_daily_dispersion
from adwhy.stats.experiments.rates import ArmRates, compare_rates
from adwhy.stats.experiments.segments import shrink_segment_lifts
from adwhy.stats.experiments.sequential import compute_critical_z, compute_planned_critical_z, compute_required_variance
from adwhy.stats.experiments.strata import StratifiedCounts, compute_sample_ratio_p_values


def make_rates(events, trials, family="binomial"):
    events, trials = np.atleast_1d(events).astype(float), np.atleast_1d(trials).astype(float)
    return ArmRates(family, events / trials, trials, *np.ones((2, len(events))), np.zeros(len(events)))


@pytest.mark.parametrize("variance", [1e-4, 0.003, 0.2])
def test_critical_z_sets_mixture_likelihood_ratio_to_inverse_alpha(variance):
    std = variance**0.5
    observed = compute_critical_z(np.array([variance]), np.array([0.01]))[0] * std

    def compute_weighted_likelihood_ratio(lift):
        prior = np.mean([stats.norm.pdf(lift, 0, scale) for scale in (0.05, 0.2, 0.8)])
        return prior * np.exp((2 * observed - lift) * lift / (2 * variance))

    mixture = integrate.quad(compute_weighted_likelihood_ratio, -10 * std, 15 * std, points=[0, observed])[0]
    assert 2 * mixture == pytest.approx(100, rel=1e-3)


def test_critical_z_bounds_crossing_probability_of_random_walk():
    steps = np.arange(1, 2001)
    z = np.random.default_rng(0).normal(size=(1000, len(steps))).cumsum(axis=1) / np.sqrt(steps)
    assert 0.01 < (z > compute_critical_z(0.5 / steps, np.full(len(steps), 0.05))).any(axis=1).mean() <= 0.05
    assert (z > stats.norm.isf(0.05)).any(axis=1).mean() > 0.3


@given(st.floats(0.01, 1), st.floats(1e-4, 0.025))
def test_required_variance_inverts_margin(margin, alpha):
    variance = compute_required_variance(np.array([margin]), np.array([alpha]))
    assert compute_critical_z(variance, np.array([alpha])) * np.sqrt(variance) == pytest.approx(margin, rel=0.01)


def test_planned_critical_z_spends_alpha_on_random_walk():
    steps = np.arange(1, 101)
    z = np.random.default_rng(0).normal(size=(40_000, len(steps))).cumsum(axis=1) / np.sqrt(steps)
    has_crossed = (z > compute_planned_critical_z(steps / 100, np.full(len(steps), 0.025))).any(axis=1)
    assert has_crossed.mean() == pytest.approx(0.025, abs=0.002)


def test_maximum_integral_matches_monte_carlo():
    mean, std = np.array([1.0, 1.002, 0.7, 0.1, 5, 6]), np.array([0.002, 0.004, 0.5, 0.1, 1, 1])
    probabilities, losses = integrate_maximum(mean, std, np.array([0, 0, 0, 0, 3, 3]))
    draws = np.random.default_rng(0).normal(mean[:4], std[:4], (400_000, 4))
    shortfalls = draws.max(axis=1, keepdims=True) - draws
    assert probabilities[:4] == pytest.approx((shortfalls == 0).mean(axis=0), abs=0.003)
    assert losses[:4] == pytest.approx(shortfalls.mean(axis=0), rel=0.01)
    assert probabilities[5] == pytest.approx(stats.norm.cdf(2**-0.5), abs=0.001)


@pytest.mark.parametrize("noise", [0, 0.15])
def test_daily_dispersion_recovers_noise_under_day_effects_and_uneven_arms(noise):
    rng = np.random.default_rng(0)
    test, variant, day = np.indices((200, 3, 14)).reshape(3, -1)
    arm, stratum = 3 * test + variant, 14 * test + day
    exposure = rng.lognormal(8.5, 1.2, 600)[arm]
    mean = 0.02 * exposure * rng.lognormal(0, 0.3, 2800)[stratum]
    total = rng.poisson(mean * rng.lognormal(0, noise, len(arm))).astype(float)
    cells = StratifiedCounts(test, arm, stratum, total, exposure, exposure)
    dispersion = estimate_daily_dispersion(cells, np.ones(len(arm)), is_binomial=False)
    expected = 1 + noise**2 * np.bincount(arm, mean**2) / np.bincount(arm, mean)
    assert 0.95 < np.median(dispersion / expected) < 1.25


def test_lift_interval_matches_scipy():
    comparison = compare_rates(make_rates(620, 20_000), make_rates(1000, 40_000), np.array([stats.norm.isf(0.005)]))
    reference = stats.contingency.relative_risk(620, 20_000, 1000, 40_000)
    expected = (reference.relative_risk, *reference.confidence_interval(0.99))
    assert np.concatenate([comparison.lift, comparison.low, comparison.high]) + 1 == pytest.approx(expected, rel=2e-3)


@given(st.lists(st.integers(0, 60), min_size=4, max_size=4), st.sampled_from(["binomial", "poisson"]))
def test_rate_comparison_is_antisymmetric(counts, family):
    first_rates, second_rates = (
        make_rates(events, events + failures + 1, family) for events, failures in (counts[:2], counts[2:])
    )
    forward, backward = (
        compare_rates(first_rates, second_rates, np.array([3.0])),
        compare_rates(second_rates, first_rates, np.array([3.0])),
    )
    assert not (forward.is_worse & backward.is_worse)
    if counts[2]:
        assert -1 <= forward.low[0] <= forward.lift[0] <= forward.high[0]
        assert forward.is_worse == (forward.high < 0)
        assert backward.is_worse == (forward.low > 0)


def test_imbalance_and_sample_ratio_p_values_match_scipy():
    assigned = np.array([[510.0, 300, 40], [450, 340, 55]])
    arm, stratum = np.indices(assigned.shape).reshape(2, -1)
    cells = StratifiedCounts(np.zeros(6, int), arm, stratum, np.zeros(6), assigned.ravel(), assigned.ravel())
    assert cells.compute_imbalance_p_values()[0] == pytest.approx(stats.chi2_contingency(assigned).pvalue)
    p_values = compute_sample_ratio_p_values(assigned.ravel(), np.array([6.0, 3, 1] * 2), arm)
    assert p_values == pytest.approx(
        [stats.chisquare(row, row.sum() * np.array([0.6, 0.3, 0.1])).pvalue for row in assigned]
    )


def test_segment_shrinkage_reduces_error_and_keeps_coverage():
    rng = np.random.default_rng(0)
    group_ids = np.repeat(np.arange(400), 8)
    true_lifts = rng.normal(0, 0.3, 400)[group_ids] + rng.normal(0, 0.1, len(group_ids))
    variance = rng.uniform(0.05, 0.3, len(group_ids)) ** 2
    observed = rng.normal(true_lifts, np.sqrt(variance))
    mean, std = shrink_segment_lifts(observed, variance, group_ids)
    assert np.mean((mean - true_lifts) ** 2) < 0.4 * np.mean((observed - true_lifts) ** 2)
    assert np.mean(np.abs(mean - true_lifts) < 1.645 * std) == pytest.approx(0.9, abs=0.04)
