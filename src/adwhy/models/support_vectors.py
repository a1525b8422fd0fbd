"""Use a model of format 1 as a prior: its support vectors replace distilled weights and text hashes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from adwhy.models.distillation import DistilledText, distill_scores
from adwhy.models.ensemble import Ensemble
from adwhy.models.scorers.text_kernel import TextKernelScorer
from adwhy.stats.arrays import Bools, Floats, widen_float16

_MAX_DUPLICATE_DISTANCE = 0.05
"""As a fraction of the mean squared distance of two texts' states."""
_CHUNK_ROW_COUNT = 1024


@dataclass(frozen=True)
class SupportVectors:
    states: Floats
    """(support_count, text_input_count, state_size)"""
    scale: Floats
    """(text_input_count, state_size)"""
    weights: Floats
    """(support_count, outcome_count)"""

    @classmethod
    def from_ensemble(cls, ensemble: Ensemble) -> "SupportVectors | None":
        for scorer in ensemble.scorers:
            if isinstance(scorer, TextKernelScorer):
                arrays = scorer.export_state().arrays
                scale = arrays["scale"].reshape(len(ensemble.preprocessor.text_inputs), -1)
                states = widen_float16(arrays["support_embeddings"]).reshape(-1, *scale.shape)
                return cls(states, scale, arrays["support_weights"])
        return None

    def distill_text(self) -> DistilledText:
        points = (self.states * self.scale).reshape(len(self.states), -1)
        scores = [np.exp(-distances) @ self.weights for distances in _iterate_squared_distances(points, points)]
        return distill_scores(self.states, np.vstack(scores))

    def find_duplicates(self, states: Floats, input_index: int) -> Bools:
        """Return whether each row of `states` is empty, or nearly equal to a support vector's input `input_index`."""
        scale = self.scale[input_index] * np.float32(len(self.scale) ** 0.5)
        chunks = _iterate_squared_distances(states * scale, self.states[:, input_index] * scale)
        distances = np.concatenate([chunk.min(axis=1) for chunk in chunks])
        return np.asarray((distances < _MAX_DUPLICATE_DISTANCE) | ~states.any(axis=1))


def _iterate_squared_distances(points: Floats, support: Floats) -> Iterator[Floats]:
    """Yield shape (chunk_row_count, support_count) for consecutive chunks of `points`."""
    origin = support.mean(axis=0)  # Centering limits cancellation error.
    support = support - origin
    for chunk in np.array_split(points - origin, len(points) // _CHUNK_ROW_COUNT + 1):
        yield np.vecdot(chunk, chunk)[:, None] + np.vecdot(support, support) - 2 * chunk @ support.T
