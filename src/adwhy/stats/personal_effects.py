"""A random-slopes model of residuals, filtered in time order, so that no row informs its own prediction."""

from typing import NamedTuple

import numpy as np
import scipy  # Loads `scipy.optimize` lazily.

from adwhy.stats.arrays import Floats, Ints

_MAX_FITTED_ROW_COUNT, _MAX_FITTED_POSITION = 10_000, 40


class FilteredEffects(NamedTuple):
    row_coefficients: Floats
    """Each row's posterior mean from its subject's earlier rows, shape (rows, basis_size)."""
    subject_coefficients: Floats
    """The posterior mean from all rows, shape (subjects, basis_size)."""
    deviance: float
    """Twice the negative log-likelihood per row, up to a constant, with the noise variance profiled out."""


def compute_row_positions(subject_ids: Ints) -> Ints:
    """Return the number of earlier rows that have each row's subject."""
    order = np.argsort(subject_ids, kind="stable")
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order)) - np.searchsorted(subject_ids[order], subject_ids[order])
    return positions


def filter_personal_effects(
    basis: Floats, residuals: Floats, weights: Floats, subject_ids: Ints, prior_variances: Floats
) -> FilteredEffects:
    """Run a Kalman filter for all subjects at once, on `basis` of shape (rows, basis_size).

    `prior_variances`, shape (basis_size,), are multiples of the noise variance of a row of weight 1.
    """
    subject_count, positions = int(subject_ids.max()) + 1, compute_row_positions(subject_ids)
    means = np.zeros((subject_count, basis.shape[1]))
    covariances = np.tile(np.diag(prior_variances), (subject_count, 1, 1))
    row_coefficients, errors, variances = np.empty_like(basis), np.empty(len(basis)), np.empty(len(basis))
    for rows in np.split(np.argsort(positions, kind="stable"), np.bincount(positions).cumsum()[:-1]):
        subjects, row_basis = subject_ids[rows], basis[rows]
        row_coefficients[rows] = means[subjects]
        projections = np.einsum("sij,sj->si", covariances[subjects], row_basis)
        errors[rows] = residuals[rows] - np.sum(row_basis * means[subjects], axis=1)
        variances[rows] = np.sum(row_basis * projections, axis=1) + 1 / weights[rows]
        gains = projections / variances[rows, None]
        means[subjects] += gains * errors[rows, None]
        covariances[subjects] -= gains[:, :, None] * projections[:, None, :]
    deviance = np.log(np.mean(errors**2 / variances) + 1e-12) + np.log(variances).mean()
    return FilteredEffects(row_coefficients, means, float(deviance))


def fit_prior_variances(
    basis: Floats, residuals: Floats, weights: Floats, subject_ids: Ints, component_ids: Ints
) -> Floats:
    """Maximize the marginal likelihood. Basis columns with equal `component_ids` share a variance."""
    rows = np.flatnonzero(compute_row_positions(subject_ids) < _MAX_FITTED_POSITION)
    rows = rows[np.argsort(subject_ids[rows], kind="stable")[:_MAX_FITTED_ROW_COUNT]]
    sample = basis[rows], residuals[rows], weights[rows], subject_ids[rows]
    component_count = int(component_ids.max()) + 1
    solution = scipy.optimize.minimize(
        lambda log_variances: filter_personal_effects(*sample, np.exp(log_variances)[component_ids]).deviance,
        np.full(component_count, -3.0),
        method="L-BFGS-B",
        bounds=[(-9, 5)] * component_count,
        options={"maxiter": 12, "eps": 1e-4, "ftol": 1e-5},
    )
    return np.asarray(np.exp(solution.x)[component_ids])
