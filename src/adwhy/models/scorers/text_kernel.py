"""A weighted sum of a text's similarities to the training texts."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import ScorerState, split_columns, split_rows
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Floats, Ints, widen_float16

_CHUNK_ROW_COUNT = 1024


@dataclass(frozen=True)
class GaussianKernel:
    """Compares float16 embeddings with fixed support embeddings."""

    support_embeddings: Floats
    """(support_count, size) in float16: the mean backbone states of training texts."""
    scale: Floats
    """(size,): equalizes the dimensions, and makes the mean squared distance of two support embeddings one."""

    @cached_property
    def _origin(self) -> Floats:
        """Centering limits cancellation error."""
        return np.asarray(widen_float16(self.support_embeddings[:100]).mean(axis=0))

    @cached_property
    def _support(self) -> tuple[Floats, Floats]:
        return self._standardize(self.support_embeddings)

    def _standardize(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """Return the standardized points and their squared norms."""
        points = (widen_float16(embeddings) - self._origin) * self.scale
        return points, np.vecdot(points, points)

    def compute_similarities(self, embeddings: Floats) -> Floats:
        """Return shape (row_count, support_count), in float32."""
        support, support_norms = self._support
        # NumPy computes only one triangle of an array's product with itself.
        points, norms = self._support if embeddings is self.support_embeddings else self._standardize(embeddings)
        exponents: Floats = points @ support.T
        exponents *= 2
        exponents -= norms[:, None]
        exponents -= support_norms
        return np.exp(exponents, out=exponents)

    def compute_gradients(self, embeddings: Floats, coefficients: Floats) -> Floats:
        """Differentiate each row's similarities, summed with `coefficients` of shape (row_count, support_count)."""
        terms = (self.compute_similarities(embeddings) * coefficients).astype(np.float32)
        points, _ = self._standardize(embeddings)
        return np.asarray(2 * self.scale * (terms @ self._support[0] - terms.sum(axis=1, keepdims=True) * points))


@dataclass(frozen=True)
class TextKernelScorer:
    kind: ClassVar[str] = "text_kernel"

    outcome_names: tuple[str, ...]
    kernel: GaussianKernel
    support_weights: Floats
    """(support_count, outcome_count)"""

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        chunks = [
            self.kernel.compute_similarities(encoded_rows.compute_mean_states(chunk)) @ self.support_weights
            for chunk in split_rows(row_indices, _CHUNK_ROW_COUNT)
        ]
        return split_columns(np.vstack(chunks), dict.fromkeys(self.outcome_names, 1))

    def export_state(self) -> ScorerState:
        arrays = {
            "support_embeddings": self.kernel.support_embeddings,
            "scale": self.kernel.scale,
            "support_weights": self.support_weights,
        }
        return ScorerState({"outcome_names": list(self.outcome_names)}, arrays)

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        kernel = GaussianKernel(state.arrays["support_embeddings"], state.arrays["scale"])
        return cls(tuple(state.parameters["outcome_names"]), kernel, state.arrays["support_weights"])
