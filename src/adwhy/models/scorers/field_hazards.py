"""A Gaussian process over the fields, whose outputs are the coefficients of a duration's hazard logits."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.special import expit

from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.outcomes.duration import DurationOutcome
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import ScorerState, split_rows
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.survival import SurvivalData, build_hazard_basis

_INDUCING_POINT_COUNT = 300
_LENGTH_SCALE = 2.0
"""In units of the root mean squared distance of a row from the mean."""
_PRIOR_STDS = 0.7 * np.array([1, 0.2, 0.1], dtype=np.float32)
"""Of the constant, linear and quadratic components in time, each scaled to a Fisher information of one per row."""
MAX_KERNEL_CATEGORY_COUNT, _MAX_LINEAR_CATEGORY_COUNT = 24, 1000
"""For each field, the most frequent categories enter the kernel. The next ones of all fields enter linearly."""
_MAX_ITERATION_COUNT, _TOLERANCE = 50, 1e-5
_CHUNK_ROW_COUNT = 4096


@dataclass(frozen=True)
class FieldHazardScorer:
    kind: ClassVar[str] = "field_hazards"

    spec: ModelSpec
    projection: Floats
    """(feature_count, feature_count): maps field vectors to points, and so defines the kernel's metric."""
    inducing_points: Floats
    """(point_count, feature_count)"""
    kernel_weights: Floats
    """(point_count, output_size)"""
    category_weights: Floats
    """(total_category_count, output_size): zero for the categories in the kernel."""

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        def score_chunk(chunk: Ints) -> Floats:
            vectors, category_blocks = _encode_fields(self.spec.preprocessor, encoded_rows, chunk)
            similarities, _ = _compute_kernel(vectors @ self.projection, self.inducing_points)
            return np.asarray(
                similarities @ self.kernel_weights + sparse.hstack(category_blocks) @ self.category_weights
            )

        chunks = map(score_chunk, split_rows(row_indices, _CHUNK_ROW_COUNT))
        return {self.spec.outcomes[0].name: np.vstack([*chunks])}

    def export_state(self) -> ScorerState:
        return ScorerState(arrays={name: array for name, array in vars(self).items() if name != "spec"})

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        return cls(spec, **state.arrays)


def fit_field_hazards(
    spec: ModelSpec, lifetimes: SurvivalData, encoded_rows: EncodedRows, row_indices: Ints
) -> FieldHazardScorer:
    """Fit twice. The first fit has an isotropic kernel, and gives the second its metric and its categories' priors."""
    (outcome,) = spec.outcomes
    assert isinstance(outcome, DurationOutcome)
    likelihood = _HazardLikelihood(outcome, lifetimes)
    vectors, category_blocks = _encode_fields(spec.preprocessor, encoded_rows, row_indices)
    rng = np.random.default_rng(spec.config.training.seed)
    inducing_indices = rng.permutation(len(vectors))[:_INDUCING_POINT_COUNT]

    def fit_with_metric(projection: Floats, linear_features: Floats) -> _KernelFit:
        projection = projection / (np.sqrt((vectors @ projection).var(axis=0).sum()) or 1)
        points = vectors @ projection
        inducing_points = points[inducing_indices]
        similarities, slopes = _compute_kernel(points, inducing_points)
        covariance, _ = _compute_kernel(inducing_points.astype(float), inducing_points.astype(float))
        identity = np.eye(len(covariance))
        whitening = solve_triangular(np.linalg.cholesky(covariance + 1e-4 * identity), identity, lower=True).T
        features = np.hstack([similarities @ whitening.astype(np.float32), linear_features])
        coefficients, residuals = likelihood.fit_coefficients(features)
        kernel_weights, linear_weights = whitening @ coefficients[: len(identity)], coefficients[len(identity) :]
        return _KernelFit(projection, points, inducing_points, slopes, kernel_weights, linear_weights, residuals)

    initial_fit = fit_with_metric(np.eye(vectors.shape[1], dtype=np.float32), vectors[:, :0])
    scales = np.concatenate([_estimate_category_scales(block, initial_fit.residuals) for block in category_blocks])
    categories = sparse.hstack(category_blocks, format="csr")
    importances = scales**2 * categories.sum(axis=0)
    linear_ids = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)][:_MAX_LINEAR_CATEGORY_COUNT]
    fit = fit_with_metric(
        initial_fit.compute_gradient_metric(), categories[:, linear_ids].toarray() * scales[linear_ids]
    )
    category_weights = np.zeros((len(scales), len(_PRIOR_STDS)))
    category_weights[linear_ids] = scales[linear_ids, None] * fit.linear_weights
    output_weights = (weights @ likelihood.output_matrix for weights in (fit.kernel_weights, category_weights))
    return FieldHazardScorer(spec, fit.projection, fit.inducing_points, *output_weights)


class _KernelFit(NamedTuple):
    projection: Floats
    points: Floats
    inducing_points: Floats
    slopes: Floats
    kernel_weights: Floats
    linear_weights: Floats
    residuals: Floats
    """(row_count,): of the component that is constant in time, with a variance of about one."""

    def compute_gradient_metric(self) -> Floats:
        """Return a projection that stretches the directions in which the fit varies, and shrinks irrelevant ones."""
        gradients = np.vstack(
            [
                (self.slopes @ weights)[:, None] * self.points - self.slopes @ (weights[:, None] * self.inducing_points)
                for weights in (self.kernel_weights * _PRIOR_STDS).T.astype(np.float32)
            ]
        )
        eigenvalues, eigenvectors = np.linalg.eigh(gradients.T @ gradients)
        return np.asarray(eigenvectors * np.maximum(eigenvalues, 0) ** 0.25)


def _estimate_category_scales(one_hot: sparse.csr_array, residuals: Floats) -> Floats:
    """Return the standard deviation of one field's effects relative to the kernel's, by the method of moments."""
    counts, totals = one_hot.sum(axis=0), residuals @ one_hot
    excess = (totals**2 - residuals**2 @ one_hot) / np.maximum(counts, 1)
    variance = max(excess.sum(), 0) / max(counts.sum(), 1)
    return np.full(len(counts), np.sqrt(variance) / _PRIOR_STDS[0], dtype=np.float32)


def _encode_fields(
    preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints
) -> tuple[Floats, list[sparse.csr_array]]:
    """Return the kernel's inputs, and for each field its other categories one-hot. An unknown value is the average."""
    blocks = [encoded_rows.numeric_features[row_indices, 1::2]]
    category_blocks = [sparse.csr_array((len(row_indices), 0), dtype=np.float32)]
    numeric_columns = {encoder.column for encoder in preprocessor.numeric_encoders}
    for encoder, ids in zip(preprocessor.categorical_encoders, encoded_rows.category_ids[row_indices].T, strict=True):
        id_count = len(encoder.frequencies) + 1
        if encoder.column in numeric_columns and id_count <= 3:  # The number already tells two values apart.
            continue
        kernel_count = 0 if encoder.column in numeric_columns else min(id_count - 1, MAX_KERNEL_CATEGORY_COUNT)
        one_hot = np.eye(id_count, kernel_count, k=-1, dtype=np.float32)
        one_hot[0] = [*encoder.frequencies.values()][:kernel_count]
        blocks.append(one_hot[ids])
        category_blocks.append(sparse.eye_array(id_count, dtype=np.float32, format="csr")[ids][:, 1 + kernel_count :])
    return np.hstack(blocks), category_blocks


def _compute_kernel(points: Floats, inducing_points: Floats) -> tuple[Floats, Floats]:
    """Return the Matérn 3/2 kernel, and a multiple of its derivative by the squared distance."""
    distances = points @ (-2 * inducing_points.T)
    distances += np.vecdot(points, points)[:, None]
    distances += np.vecdot(inducing_points, inducing_points)
    distances = np.sqrt(np.maximum(distances, 0) * (3 / _LENGTH_SCALE**2))
    slopes = np.exp(-distances)
    return (1 + distances) * slopes, slopes


class _HazardLikelihood:
    """The discrete-time likelihood, with hazard logits of `marginal_logits + features @ coefficients @ basis`."""

    def __init__(self, outcome: DurationOutcome, lifetimes: SurvivalData) -> None:
        events, survived_fractions = lifetimes.discretize_durations(outcome.interval_edges)
        self._events, self._at_risk = events.astype(np.float32), (events + survived_fractions).astype(np.float32)
        self._marginal_logits = np.array(outcome.marginal_logits, dtype=np.float32)
        basis, hazards = build_hazard_basis(len(outcome.interval_edges)), expit(self._marginal_logits)
        information = basis * (self._at_risk.mean(axis=0) * hazards * (1 - hazards)) @ basis.T
        self.output_matrix = _PRIOR_STDS[:, None] * np.linalg.inv(np.linalg.cholesky(information + 1e-3 * np.eye(3)))
        """(3, 3): maps components with a standard normal prior to the coefficients of `build_hazard_basis`."""
        self._basis = (self.output_matrix @ basis).astype(np.float32)

    def _compute_loss(self, components: Floats, coefficients: Floats) -> tuple[float, Floats]:
        """Return the negative log posterior, and the log-likelihood's gradient by `components` (row_count, 3)."""
        logits = np.clip(self._marginal_logits + components @ self._basis, -30, 30)
        odds = np.exp(logits)
        loss = np.sum(self._at_risk * np.log1p(odds) - self._events * logits, dtype=float)
        residuals = self._events - self._at_risk * odds / (1 + odds)
        return float(loss + np.square(coefficients).sum() / 2), residuals @ self._basis.T

    def fit_coefficients(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the posterior mode, shape (feature_count, 3), and the residuals. Steps use the pooled Hessian."""
        gram = (features.T @ features).astype(float)
        inverse_hessians = np.linalg.inv(_PRIOR_STDS[:, None, None] ** 2 * gram + np.eye(len(gram))).astype(np.float32)
        coefficients: Floats = np.zeros((features.shape[1], 3), dtype=np.float32)
        step_size = 1.0
        loss, residuals = self._compute_loss(features @ coefficients, coefficients)
        for _ in range(_MAX_ITERATION_COUNT):
            gradient = features.T @ residuals - coefficients
            candidate = coefficients + step_size * (inverse_hessians @ gradient.T[..., None])[..., 0].T
            candidate_loss, candidate_residuals = self._compute_loss(features @ candidate, candidate)
            if abs(candidate_loss - loss) <= _TOLERANCE * loss:
                break
            if candidate_loss < loss:
                coefficients, loss, residuals = candidate, candidate_loss, candidate_residuals
            else:
                step_size /= 2
        return coefficients, residuals[:, 0] / _PRIOR_STDS[0]
