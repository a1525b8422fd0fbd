"""A ridge regression on image and video features, by temporal window.

It is fitted before the networks, which learn its residuals. It needs no validation rows for early stopping, which
matters when there are only a few hundred files.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from adwhy.core.frozen_model import FrozenModel
from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import ScorerState, split_columns, split_rows
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints, widen_float16
from adwhy.stats.families import Observations
from adwhy.stats.ridge import fit_ridge_effects

_MAX_DESIGN_MATRIX_SIZE = 40_000_000
"""In elements. A larger account is sampled, and has enough rows for the networks."""
_CHUNK_ROW_COUNT = 1024
_REFERENCE_DURATION_SECONDS = 15


class MediaCoefficients(FrozenModel):
    effects: tuple[float, ...]
    """On the link scale, for the columns of the concatenated design blocks."""


@dataclass(frozen=True)
class MediaRidgeScorer:
    kind: ClassVar[str] = "media_ridge"

    preprocessor: Preprocessor
    coefficients: dict[str, MediaCoefficients]
    """By outcome name."""

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        effects = np.array([coefficients.effects for coefficients in self.coefficients.values()])
        chunks = [
            np.hstack(blocks) @ effects.T
            for blocks in _iterate_design_chunks(self.preprocessor, encoded_rows, row_indices)
        ]
        return split_columns(np.vstack(chunks), dict.fromkeys(self.coefficients, 1))

    def export_state(self) -> ScorerState:
        return ScorerState({name: coefficients.model_dump() for name, coefficients in self.coefficients.items()})

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        coefficients = {name: MediaCoefficients.model_validate(value) for name, value in state.parameters.items()}
        return cls(spec.preprocessor, coefficients)


def _iterate_design_blocks(
    preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints
) -> Iterator[Floats]:
    """Yield for each media input its presence, its log duration, and each feature group in each temporal window."""
    for media_input, (files, file_indices) in zip(preprocessor.media_inputs, encoded_rows.media, strict=True):
        media = files.take_rows(file_indices[row_indices])
        presence = np.asarray(media.frame_mask.any(axis=1, keepdims=True), dtype=np.float32)
        yield presence
        weights = media.compute_temporal_weights() if media_input.frame_count > 1 else presence[..., None]
        if media_input.is_video:
            yield presence * np.log((1 + media.durations[:, None]) / _REFERENCE_DURATION_SECONDS)
        weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
        for features in (weights.swapaxes(1, 2) @ widen_float16(media.features)).swapaxes(0, 1):
            yield from np.split(features, np.cumsum(preprocessor.feature_group_sizes)[:-1], axis=1)


def _iterate_design_chunks(
    preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints
) -> Iterator[list[Floats]]:
    return (
        list(_iterate_design_blocks(preprocessor, encoded_rows, chunk))
        for chunk in split_rows(row_indices, _CHUNK_ROW_COUNT)
    )


def fit_media_coefficients(
    preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints, observed: Observations, offset: Floats
) -> MediaCoefficients:
    """`observed` and `offset`, the earlier scorers' sum, are aligned with `row_indices`."""
    column_count = sum(
        block.shape[1] for block in _iterate_design_blocks(preprocessor, encoded_rows, np.zeros(1, dtype=int))
    )
    if not len(row_indices):
        return MediaCoefficients(effects=(0.0,) * column_count)
    shuffled_group_ids = np.random.default_rng(0).permutation(observed.group_ids.max() + 1)[observed.group_ids]
    sample_indices = np.argsort(shuffled_group_ids, kind="stable")[-(_MAX_DESIGN_MATRIX_SIZE // column_count) :]
    blocks = [
        np.vstack(chunks)
        for chunks in zip(*_iterate_design_chunks(preprocessor, encoded_rows, row_indices[sample_indices]), strict=True)
    ]
    effects = fit_ridge_effects(observed.select_rows(sample_indices), offset[sample_indices], blocks)
    return MediaCoefficients(effects=tuple(np.concatenate(effects).round(9)))
