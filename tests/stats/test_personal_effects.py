import numpy as np
from scipy.stats import false_discovery_control

from adwhy.stats.personal_effects import filter_personal_effects, fit_prior_variances
from adwhy.stats.rate_comparison import find_significance_threshold
from adwhy.stats.screening import screen_columns


def test_filter_equals_ridge_regression_on_each_subjects_earlier_rows():
    rng = np.random.default_rng(0)
    basis, residuals, weights = rng.normal(size=(40, 3)), rng.normal(size=40), rng.uniform(0.5, 2, 40)
    subject_ids, prior_variances = rng.integers(4, size=40), np.array([0.5, 2, 0.1])

    effects = filter_personal_effects(basis, residuals, weights, subject_ids, prior_variances)

    def solve_ridge(mask):
        weighted = basis[mask].T * weights[mask]
        return np.linalg.solve(weighted @ basis[mask] + np.diag(1 / prior_variances), weighted @ residuals[mask])

    earlier_masks = (subject_ids == subject_ids[:, None]) & np.tri(40, k=-1, dtype=bool)
    np.testing.assert_allclose(effects.row_coefficients, list(map(solve_ridge, earlier_masks)), atol=1e-9)
    np.testing.assert_allclose(effects.subject_coefficients[2], solve_ridge(subject_ids == 2))


def test_prior_variances_recover_planted_ones():
    rng = np.random.default_rng(1)
    subject_ids, basis = np.arange(4000) % 400, rng.normal(size=(4000, 2))
    residuals = 2 * rng.normal(size=400)[subject_ids] * basis[:, 0] + 2 * rng.normal(size=4000)

    variances = fit_prior_variances(basis, residuals, np.ones(4000), subject_ids, np.arange(2))

    assert 0.8 < variances[0] < 1.25
    assert variances[1] < 0.02


def test_discoveries_equal_scipys():
    for p_values in np.random.default_rng(2).random((20, 50)) ** 3:
        is_rejected = p_values <= find_significance_threshold(p_values, 0.1)
        assert is_rejected.tolist() == (false_discovery_control(p_values) <= 0.1).tolist()


def test_screening_finds_planted_columns_and_bounds_false_discoveries_among_rare_correlated_ones():
    rng, false_shares, found_counts, null_discoveries = np.random.default_rng(3), [], [], []
    for _ in range(40):
        latent = rng.normal(size=(150, 500))
        latent[:, 3:] += rng.normal(size=(150, 1))
        columns = (latent > np.append([0, 0, 0], rng.uniform(0, 2.5, 497))).astype(float)
        noise = rng.lognormal(size=(150, 1))
        is_selected = screen_columns(columns, noise + 2 * columns[:, :3].sum(axis=1, keepdims=True))
        false_shares.append(is_selected[3:].sum() / max(is_selected.sum(), 1))
        found_counts.append(is_selected[:3].sum())
        null_discoveries.append(screen_columns(columns, noise).any())

    assert np.mean(found_counts) > 2.5
    assert np.mean(false_shares) < 0.15
    assert np.mean(null_discoveries) <= 0.15
