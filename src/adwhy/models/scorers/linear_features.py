"""The features that priors and account departures are linear in: mean text states and one-hot categories."""

from collections.abc import Sequence

import numpy as np

from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Floats, Ints, widen_float16


def compute_input_states(encoded_rows: EncodedRows, row_indices: Ints) -> Floats:
    """Return the mean states, shape (row_count, text_input_count, state_size), in float32. An empty text is zero."""
    input_count = len(encoded_rows.text_indices)
    if encoded_rows.word_states is None:
        return np.zeros((len(row_indices), input_count, 0), dtype=np.float32)
    states = widen_float16(encoded_rows.compute_mean_states(row_indices))
    return states.reshape(len(row_indices), input_count, states.shape[1] // input_count)


def compute_centroids(states: Floats) -> Floats:
    """Return the mean of each input's nonempty `states`, shape (text_input_count, state_size)."""
    text_counts = np.maximum(states.any(axis=2).sum(axis=0), 1).astype(np.float32)
    return np.asarray(states.sum(axis=0) / text_counts[:, None])


def center_states(states: Floats, centroids: Floats) -> Floats:
    """Subtract `centroids`. An empty text stays zero, so it scores as the average text."""
    return np.asarray((states - centroids) * states.any(axis=2, keepdims=True))


def build_linear_features(
    states: Floats, centroids: Floats, category_ids: Ints, category_counts: Sequence[int]
) -> Floats:
    """Return shape (row_count, feature_count): centered states, then `category_counts[i]` indicators of field i."""
    indicators = (
        ids[:, None] == np.arange(1, count + 1) for ids, count in zip(category_ids.T, category_counts, strict=True)
    )
    return np.hstack(
        [center_states(states, centroids).reshape(len(states), centroids.size), *indicators], dtype=np.float32
    )
