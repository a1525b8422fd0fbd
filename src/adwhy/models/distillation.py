"""Distill a model's text effects into weights over backbone states, the only form in which they reach another model."""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # Loads `scipy.sparse.linalg` lazily.

from adwhy.data.creatives import Creatives
from adwhy.models.ensemble import Ensemble
from adwhy.models.outcomes.within_group import WithinGroupOutcome
from adwhy.models.scorers.linear_features import center_states, compute_centroids, compute_input_states
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Floats

_MAX_TEXT_COUNT = 20_000
_DAMPING, _MAX_ITERATION_COUNT = 0.5, 40
"""The damping is relative to rows of unit norm. It suppresses the nonlinear part of the scores."""


@dataclass(frozen=True)
class DistilledText:
    weights: Floats
    """(text_input_count, state_size, outcome_count)"""
    centroids: Floats
    """(text_input_count, state_size): with `stds`, the kind of copy that the model knows."""
    stds: Floats


def distill_ensemble(ensemble: Ensemble, creatives: Creatives, encoded_rows: EncodedRows) -> DistilledText | None:
    """Return None unless `ensemble` predicts rates or values from frozen states. `creatives` are `encoded_rows`."""
    if encoded_rows.word_states is None or not isinstance(ensemble.outcomes[0], WithinGroupOutcome):
        return None
    latest_indices = creatives.find_latest_indices(len(creatives))[::-1]
    first_indices = np.unique(creatives.duplicate_group_ids[latest_indices], return_index=True)[1]
    row_indices = latest_indices[np.sort(first_indices)[:_MAX_TEXT_COUNT]]
    # With every other input constant, scores differ by the text alone.
    text_rows = replace(
        encoded_rows,
        category_ids=np.zeros_like(encoded_rows.category_ids),
        numeric_features=np.zeros_like(encoded_rows.numeric_features),
        media=tuple((files, np.zeros_like(file_indices)) for files, file_indices in encoded_rows.media),
    )
    scores = np.hstack([*ensemble.predict_outputs(text_rows, row_indices).outputs.values()])
    return distill_scores(compute_input_states(encoded_rows, row_indices), scores)


def distill_scores(states: Floats, scores: Floats) -> DistilledText:
    """Regress `scores`, shape (row_count, outcome_count), on `states`, shape (row_count, input_count, state_size)."""
    centroids = compute_centroids(states)
    design = center_states(states, centroids).reshape(len(states), -1)
    stds = np.maximum(np.sqrt(np.einsum("ij,ij->j", design, design) / len(design)), 1e-2)
    scale = 1 / (stds * len(stds) ** 0.5)
    design *= scale
    operator = scipy.sparse.linalg.LinearOperator(  # The casts keep `design` in float32.
        design.shape,
        lambda weights: design @ weights.astype(np.float32),
        lambda residuals: residuals.astype(np.float32) @ design,
        dtype=float,
    )
    weights = np.column_stack(
        [
            scale
            * scipy.sparse.linalg.lsqr(operator, column - column.mean(), _DAMPING, iter_lim=_MAX_ITERATION_COUNT)[0]
            for column in scores.T
        ]
    )
    return DistilledText(
        weights.astype(np.float32).reshape(*centroids.shape, -1), centroids, stds.reshape(centroids.shape)
    )
