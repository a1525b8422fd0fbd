"""Gather the arrays that a network takes from encoded rows. `nn/batches.py` documents their shapes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adwhy.preprocessing.encoded_rows import EncodedMedia, EncodedRows
from adwhy.preprocessing.windows import Window
from adwhy.stats.arrays import Bools, Floats, Ints


class TextArrays(NamedTuple):
    word_feature_ids: Ints
    word_states: Floats | None
    cell_lengths: Ints
    mask: Bools
    windows: Sequence[Window] = ()
    state_indices: Ints | None = None

    def expand_states(self) -> "TextArrays":
        """Return the arrays with one state for each word."""
        if self.word_states is None or self.state_indices is None:
            return self
        return self._replace(word_states=self.word_states[self.state_indices], state_indices=None)


class MediaArrays(NamedTuple):
    features: Floats
    frame_mask: Bools
    temporal_weights: Floats


class BatchArrays(NamedTuple):
    texts: list[TextArrays]
    category_ids: Ints
    numeric_features: Floats
    media: list[MediaArrays]

    def flatten_inputs(self) -> list[NDArray[Any]]:
        """Return the inputs of an exported network, whose texts all have `word_states`."""
        text_arrays = (np.asarray(array) for text in self.texts for array in text.expand_states()[:4])
        media_arrays = (np.asarray(array) for media in self.media for array in media)
        return [self.category_ids, self.numeric_features, *text_arrays, *media_arrays]


def gather_batch_arrays(encoded_rows: EncodedRows, row_indices: Ints) -> BatchArrays:
    return BatchArrays(
        [_gather_text_arrays(encoded_rows, cells[row_indices]) for cells in encoded_rows.text_indices],
        encoded_rows.category_ids[row_indices],
        encoded_rows.numeric_features[row_indices],
        [build_media_arrays(files.take_rows(file_indices[row_indices])) for files, file_indices in encoded_rows.media],
    )


def _gather_text_arrays(encoded_rows: EncodedRows, text_indices: Ints) -> TextArrays:
    lengths, word_indices = encoded_rows.text_lengths[text_indices], encoded_rows.get_word_indices(text_indices)
    windowed_indices = text_indices.ravel().tolist() if encoded_rows.windows else []
    states, state_indices = encoded_rows.word_states, None
    distinct_indices = word_indices
    if encoded_rows.state_indices is not None:
        distinct_indices, state_indices = np.unique(encoded_rows.state_indices[word_indices], return_inverse=True)
    return TextArrays(
        word_feature_ids=encoded_rows.word_feature_ids.take(word_indices, axis=0),
        word_states=None if states is None else states.take(distinct_indices, axis=0),
        cell_lengths=lengths.ravel(),
        mask=build_word_mask(lengths),
        windows=[window for text_index in windowed_indices for window in encoded_rows.windows[text_index]],
        state_indices=state_indices,
    )


def build_word_mask(cell_lengths: Ints) -> Bools:
    """Map shape (row_count, column_count) to (row_count, max_word_count), with at least one position."""
    word_counts = cell_lengths.sum(axis=1, keepdims=True)
    return np.asarray(np.arange(max(1, word_counts.max())) < word_counts)


def build_media_arrays(media: EncodedMedia) -> MediaArrays:
    return MediaArrays(media.features, media.frame_mask, media.compute_temporal_weights())
