import numpy as np
import pytest
from scipy import sparse
from scipy.special import logit

from adwhy.stats.families import FAMILIES, Observations
from adwhy.stats.gaussian_process import fit_dual_coefficients
from adwhy.stats.group_intercepts import estimate_random_effect_std, fit_pooled_intercepts
from adwhy.stats.score_test import run_label_score_test, run_within_group_score_test
from adwhy.stats.sparse_regression import fit_sparse_effects

INTERCEPTS = {"binomial": logit(0.01), "poisson": np.log(0.02), "normal": 0.0}
EXPOSURES = {"binomial": 20_000, "poisson": 200, "normal": 1}
parametrize_family = pytest.mark.parametrize("family", FAMILIES)


def simulate_observations(family, signal, rng, *, group_size=6, random_effect_std=0.25, intercept_std=0.5):
    group_ids = np.arange(len(signal)) // group_size
    intercepts = INTERCEPTS[family] + rng.normal(0, intercept_std, group_ids.max() + 1)
    mean = FAMILIES[family].apply_inverse_link(
        intercepts[group_ids] + signal + rng.normal(0, random_effect_std, len(signal))
    )
    exposure = np.full(len(signal), EXPOSURES[family])
    samplers = {"binomial": lambda: rng.binomial(exposure, mean), "poisson": lambda: rng.poisson(exposure * mean)}
    total = samplers.get(family, lambda: mean)()
    return Observations(FAMILIES[family], total.astype(float), exposure.astype(float), group_ids), intercepts


@parametrize_family
@pytest.mark.parametrize("group_size", [2, 30])
def test_random_effect_std_is_recovered_net_of_sampling_noise_and_intercepts(family, group_size):
    observed, _ = simulate_observations(
        family, np.zeros(3000), np.random.default_rng(0), group_size=group_size, random_effect_std=0.3
    )
    assert estimate_random_effect_std(observed, np.zeros(3000)) == pytest.approx(0.3, abs=0.04)


@parametrize_family
def test_pooled_intercept_variances_are_calibrated(family):
    observed, true_intercepts = simulate_observations(family, np.zeros(1200), np.random.default_rng(0), group_size=3)
    pooled = fit_pooled_intercepts(observed, np.zeros(1200), 0.25, np.zeros((400, 0)), np.ones(400))
    z_scores = (pooled.global_intercept + pooled.group_residuals - true_intercepts) / np.sqrt(pooled.variances)
    assert np.sqrt(np.mean(z_scores**2)) == pytest.approx(1, abs=0.15)
    assert pooled.unseen_group_variance == pytest.approx(0.25, abs=0.06)


@parametrize_family
def test_score_test_controls_type_one_error(family):
    rng = np.random.default_rng(0)
    results = [
        run_within_group_score_test(
            simulate_observations(family, np.zeros(48), rng)[0],
            rng.normal(size=48),
            np.arange(48),
            is_cross_fitted=False,
        )
        for _ in range(150)
    ]
    assert np.mean([result.is_significant for result in results]) <= 0.08
    assert np.median([result.compute_shrinkage_factor() for result in results]) == 0.01


def test_score_test_clusters_duplicates():
    rng = np.random.default_rng(0)
    duplicate_ids = np.tile(np.arange(12), 20)
    results = [
        run_within_group_score_test(
            simulate_observations(
                "binomial", rng.normal(0, 0.3, 12)[duplicate_ids], rng, group_size=12, random_effect_std=0.02
            )[0],
            rng.normal(size=12)[duplicate_ids],
            duplicate_ids,
            is_cross_fitted=False,
        )
        for _ in range(100)
    ]
    assert np.mean([result.is_significant for result in results]) <= 0.08


@parametrize_family
def test_shrinkage_factor_corrects_overconfident_scores(family):
    rng = np.random.default_rng(0)
    signal = rng.normal(0, 0.3, 1200)
    result = run_within_group_score_test(
        simulate_observations(family, signal, rng)[0], 2 * signal, np.arange(1200), is_cross_fitted=False
    )
    assert result.is_significant
    assert result.compute_shrinkage_factor() == pytest.approx(0.5, abs=0.05)


def test_label_score_test_recovers_temperature_and_controls_type_one_error():
    rng, log_prior, duplicate_ids = np.random.default_rng(0), np.log([0.5, 0.3, 0.2]), np.arange(3000)
    logit_offsets = rng.normal(size=(3000, 3))
    labels = (log_prior + logit_offsets + rng.gumbel(size=(3000, 3))).argmax(axis=1)
    result = run_label_score_test(labels, log_prior, 2 * logit_offsets, duplicate_ids, is_cross_fitted=False)
    assert result.compute_shrinkage_factor() == pytest.approx(0.5, abs=0.05)
    shuffled_results = [
        run_label_score_test(
            rng.permutation(labels), log_prior, logit_offsets + 1, duplicate_ids, is_cross_fitted=False
        )
        for _ in range(100)
    ]
    assert np.mean([result.is_significant for result in shuffled_results]) <= 0.09


@parametrize_family
def test_sparse_effects_are_recovered_and_split_between_identical_columns(family):
    rng = np.random.default_rng(0)
    design = (rng.random((900, 300)) < 0.2).astype(float)
    design[:, 2] = design[:, 1]
    observed, _ = simulate_observations(family, 0.6 * design[:, 0] - 0.6 * design[:, 1], rng, random_effect_std=0.15)
    effects = fit_sparse_effects(observed, sparse.csr_array(design), np.full(300, 1 / 300))
    assert effects[:3] == pytest.approx([0.6, -0.3, -0.3], abs=0.09)
    assert np.abs(effects[3:]).max() < 0.05


def test_sparse_effects_ignore_noise_and_group_intercepts():
    rng = np.random.default_rng(0)
    is_all_zero = []
    for _ in range(30):
        observed, intercepts = simulate_observations("binomial", np.zeros(150), rng)
        design = np.column_stack([(intercepts > intercepts.mean())[observed.group_ids], rng.random((150, 99)) < 0.2])
        effects = fit_sparse_effects(observed, sparse.csr_array(design.astype(float)), np.full(100, 0.01))
        assert effects[0] == 0
        is_all_zero.append(not effects.any())
    assert np.mean(is_all_zero) >= 0.85


def test_dual_coefficients_match_ridge_regression_with_group_intercepts():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(120, 300))
    observed, _ = simulate_observations("normal", design @ rng.normal(0, 0.02, 300), rng)
    (weights,) = fit_dual_coefficients(observed, np.zeros(120), [lambda values: design @ (design.T @ values)], [0.5])
    # Half of the variance, over 300 columns of unit variance, against noise of the whole variance.
    full_design, penalty = np.hstack([design, np.eye(20)[observed.group_ids]]), np.diag([300 / 0.5] * 300 + [0] * 20)
    expected = np.linalg.solve(full_design.T @ full_design + penalty, full_design.T @ observed.total)[:300]
    assert design.T @ weights == pytest.approx(expected, abs=0.04 * np.abs(expected).max())
