"""The additive null model for interaction tests: on the link scale, the outcome is a sum of effects plus noise.

A candidate is tested only on its component orthogonal to the null model. So a product of two correlated inputs gets no
credit for resembling the square of one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from adwhy.stats.arrays import Floats, Ints, compute_group_sum, factorize_values
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import (
    add_fitted_intercepts,
    estimate_random_effect_std,
    find_step_size,
    whiten_within_groups,
)

_ITERATION_COUNT = 6
_MIN_DEGREES_OF_FREEDOM = 8
_COLLINEARITY_TOLERANCE = 1e-5
"""A column that keeps less than this share of its squared norm after projection is collinear with the null model."""


@dataclass(frozen=True)
class CandidateTestResult:
    p_value: float = 1.0
    effect_size: float = 0.0
    """The root mean square of what the columns explain, net of noise, on the link scale."""
    coefficient: float = 0.0
    """Set only for a candidate of one column, as are the following fields."""
    standard_error: float = 0.0
    """The standard error of `coefficient`."""
    orthogonal_rms: float = 0.0
    """The root mean square of the column's component orthogonal to the null model."""


def compute_working_response(observed: Observations, basis: Floats) -> tuple[Floats, Floats]:
    """Return the working response and its precision, shape (rows,) each, at a within-group ridge fit of `basis`."""
    if not observed.family.is_count:
        return observed.rate, np.ones(len(basis))
    offset, random_effect_std = np.zeros(len(basis)), 0.0
    for iteration in range(_ITERATION_COUNT):
        if observed.exposure.max() > 1 and iteration % 2 == 0:  # A Bernoulli trial cannot show overdispersion.
            random_effect_std = estimate_random_effect_std(observed, offset)
        linear_predictor = add_fitted_intercepts(observed, offset, random_effect_std)
        residual, precision = observed.compute_working_residuals(linear_predictor, random_effect_std)
        design = whiten_within_groups(basis, precision, observed.group_ids)
        response = whiten_within_groups((linear_predictor + residual)[:, None], precision, observed.group_ids)
        response = response[:, 0].astype(design.dtype)
        offset = basis @ np.linalg.solve(design.T @ design + np.eye(basis.shape[1]), design.T @ response)
        offset = offset * find_step_size(observed, np.zeros(len(basis)), offset, random_effect_std)
    return linear_predictor + residual, precision


def orthonormalize_columns(columns: Floats, norms: Floats) -> Floats:
    """Return an orthonormal basis of the span of `columns`. `norms` are theirs before any projection."""
    eigenvalues, eigenvectors = np.linalg.eigh((columns.T @ columns) / np.outer(norms, norms.astype(float)))
    tolerance = _COLLINEARITY_TOLERANCE if columns.dtype == np.float32 else _COLLINEARITY_TOLERANCE**2
    is_independent = eigenvalues > tolerance
    transform = eigenvectors[:, is_independent] / np.sqrt(eigenvalues[is_independent]) / norms[:, None]
    return np.asarray((transform.T.astype(columns.dtype) @ columns.T).T)  # Contiguous columns are faster to scale.


class AdditiveNullModel:
    """Weighted least squares of a linearized outcome on an extensible basis, with an intercept for each group."""

    def __init__(
        self, observed: Observations, basis: Floats, linearization_columns: Floats, duplicate_ids: Ints
    ) -> None:
        """Fit `basis`, shape (rows, columns). Rows with equal `duplicate_ids` form one cluster.

        `linearization_columns` join the basis only to choose the point of linearization.
        """
        response, self.precision = compute_working_response(
            observed, np.hstack([basis, linearization_columns], dtype=np.float32)
        )
        self._group_ids = observed.group_ids
        self._is_bernoulli = observed.family.is_count and observed.exposure.max() <= 1
        self._cluster_indicator = sparse.csr_array(
            (np.ones(len(duplicate_ids)), (factorize_values(duplicate_ids), np.arange(len(duplicate_ids))))
        )
        self._residual = whiten_within_groups(response[:, None], self.precision, self._group_ids)[:, 0]
        self._leverage = self.precision / compute_group_sum(self.precision, self._group_ids)[self._group_ids]
        self._degrees_of_freedom = len(response) - self._group_ids.max() - 1
        self._basis_blocks: list[Floats] = []
        total_sum_of_squares = self._residual @ self._residual
        self.add_columns(basis.astype(float))
        self.total_effect_rms = float(
            np.sqrt(max(total_sum_of_squares - self._residual @ self._residual, 0) / self.precision.sum())
        )
        """The root mean square of the summed effects."""

    def _project_columns(self, columns: Floats) -> tuple[Floats, Floats]:
        """Return the whitened residuals of `columns` from the null model, and the columns' norms."""
        orthogonal = whiten_within_groups(columns, self.precision, self._group_ids)
        for block in self._basis_blocks:
            orthogonal -= block @ (block.T @ orthogonal)
        return orthogonal, np.sqrt(np.maximum(self.precision.astype(columns.dtype) @ columns**2, 1e-30))

    def add_columns(self, columns: Floats) -> None:
        basis = orthonormalize_columns(*self._project_columns(columns))
        self._residual = self._residual - basis @ (basis.T @ self._residual)
        self._leverage = self._leverage + np.einsum("ij,ij->i", basis, basis)
        self._degrees_of_freedom -= basis.shape[1]
        self._basis_blocks = [*self._basis_blocks, basis.astype(np.float32)]  # A shallow copy keeps its own.

    @property
    def residual(self) -> Floats:
        """Shape (rows,), on the link scale."""
        return np.asarray(self._residual / np.sqrt(self.precision))

    @property
    def residual_variance(self) -> float:
        """The residual's variance at a precision of one."""
        return float(self._residual @ self._residual / max(self._degrees_of_freedom, 1)) + 1e-30

    def test_candidates(
        self, candidates: list[Floats], covariates: Floats, variance_inflation: list[float]
    ) -> list[CandidateTestResult]:
        """Test whether each block of columns in `candidates` improves on the null model plus `covariates`.

        `variance_inflation` multiplies each candidate's variance.
        """
        # One projection serves all blocks, since reading the null model's basis takes most of its time.
        bounds = np.cumsum([block.shape[1] for block in (covariates, *candidates[:-1])])
        all_columns, all_norms = self._project_columns(np.vstack([block.T for block in (covariates, *candidates)]).T)
        covariate_block, *blocks = zip(np.split(all_columns, bounds, axis=1), np.split(all_norms, bounds), strict=True)
        covariate_basis = orthonormalize_columns(*covariate_block)
        residual = self._residual - covariate_basis @ (covariate_basis.T @ self._residual)
        leverage = self._leverage + np.einsum("ij,ij->i", covariate_basis, covariate_basis)
        degrees_of_freedom, results = self._degrees_of_freedom - covariate_basis.shape[1], []
        for (columns, norms), factor in zip(blocks, variance_inflation, strict=True):
            if covariate_basis.size:
                columns = columns - covariate_basis @ (covariate_basis.T @ columns)
            basis = orthonormalize_columns(columns, norms)
            results.append(self._test_candidate(columns, basis, residual, leverage, degrees_of_freedom, factor))
        return results

    def _test_candidate(
        self,
        orthogonal_columns: Floats,
        orthonormal_basis: Floats,
        residual: Floats,
        leverage: Floats,
        degrees_of_freedom: int,
        variance_inflation: float,
    ) -> CandidateTestResult:
        """Use the smaller of the model-based and the cluster-robust test statistic."""
        orthonormal_basis, rank = orthonormal_basis.astype(float), orthonormal_basis.shape[1]
        degrees_of_freedom -= rank
        if not rank or degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
            return CandidateTestResult()
        score = orthonormal_basis.T @ residual
        full_residual = residual - orthonormal_basis @ score
        noise_variance = full_residual @ full_residual / degrees_of_freedom + 1e-30
        if self._is_bernoulli:
            # A few equal outcomes would appear noise-free after fitting, so use the null model's residuals.
            adjusted_residual = residual / np.sqrt(np.maximum(1 - leverage, 0.05))
            noise_variance = max(noise_variance, 1.0)
        else:
            candidate_leverage = np.einsum("ij,ij->i", orthonormal_basis, orthonormal_basis)
            adjusted_residual = full_residual / np.maximum(1 - leverage - candidate_leverage, 0.05) ** 0.75
        cluster_scores = self._cluster_indicator @ (orthonormal_basis * adjusted_residual[:, None])
        robust_statistic = score @ np.linalg.solve(
            cluster_scores.T @ cluster_scores + 1e-6 * noise_variance * np.eye(rank), score
        )
        statistic = min(score @ score / noise_variance, robust_statistic) / variance_inflation
        p_value = float(fdtrc(rank, min(degrees_of_freedom, len(cluster_scores) - 1), statistic / rank))
        effect_size = float(np.sqrt(max(score @ score - rank * noise_variance, 0) / self.precision.sum()))
        if orthogonal_columns.shape[1] > 1:
            return CandidateTestResult(p_value, effect_size)
        norm = float(orthogonal_columns[:, 0] @ orthonormal_basis[:, 0])
        coefficient = float(score[0]) / norm
        standard_error = abs(coefficient) / max(float(np.sqrt(statistic)), 1e-9)
        orthogonal_rms = abs(norm) / float(np.sqrt(self.precision.sum()))
        return CandidateTestResult(p_value, effect_size, coefficient, standard_error, orthogonal_rms)
