"""Sparse products of basis functions, and the spline basis of the main effects."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

from adwhy.stats.product_regression import Factors, fit_product_terms
from adwhy.stats.splines import build_spline_basis

ROW_COUNT = 1500


def fit_terms(values, response, group_ids):
    factors = Factors(values.astype(np.float32), np.arange(len(values)), np.full(len(values), 2 * np.log(10)))
    return fit_product_terms(factors, factors.values.T, response, np.ones(ROW_COUNT), group_ids)


def test_planted_terms_get_their_coefficients_beside_group_intercepts():
    rng = np.random.default_rng(0)
    x, group_ids = rng.uniform(-2, 2, (8, ROW_COUNT)), np.arange(ROW_COUNT) % 30
    response = 2 * x[0] * x[3] - 0.5 * x[1] * x[4] * x[7] + 3 * x[2] + 5 * group_ids + rng.normal(0, 0.1, ROW_COUNT)
    assert fit_terms(x, response, group_ids) == pytest.approx({(0, 3): 2, (1, 4, 7): -0.5}, abs=0.01)


def test_heavy_tailed_heteroskedastic_noise_selects_almost_no_term():
    rng = np.random.default_rng(0)
    samples = (rng.normal(size=(8, ROW_COUNT)) for _ in range(10))
    fits = [fit_terms(x, np.exp(x[0]) * rng.standard_t(3, ROW_COUNT), np.zeros(ROW_COUNT, dtype=int)) for x in samples]
    assert sum(map(len, fits)) <= 2


@pytest.mark.parametrize("knot_count", [2, 3, 12])
def test_spline_basis_matches_scipy(knot_count):
    rng = np.random.default_rng(knot_count)
    knots = np.sort(rng.normal(size=knot_count))
    values = np.append(knots, rng.uniform(knots[0], knots[-1], 50))
    expected_basis = BSpline.design_matrix(values, np.pad(knots, 3, mode="edge"), 3).toarray()
    assert build_spline_basis(values, knots) == pytest.approx(expected_basis, abs=1e-6)
