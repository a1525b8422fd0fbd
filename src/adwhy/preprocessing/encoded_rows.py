"""Encoded rows as NumPy arrays: the input of every scorer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from adwhy.preprocessing.copy_features import compute_copy_features
from adwhy.preprocessing.windows import Window
from adwhy.stats.arrays import Bools, Floats, Ints, concatenate_ranges, widen_float16

_MAX_CHUNK_ROW_COUNT, _MAX_CHUNK_WORD_COUNT = 1024, 32_768
_MEAN_CHUNK_WORD_COUNT = 2048
TEMPORAL_WINDOW_COUNT = 6
_OPENING_SECONDS = 2.0


@dataclass(frozen=True)
class EncodedMedia:
    """One image or video input. An image has one frame, and a video one for each equal interval of its duration."""

    features: Floats
    """(row_count, frame_count, feature_count) in float16, standardized. A masked frame is zero: the mean image."""
    frame_mask: Bools
    """(row_count, frame_count): false for a masked frame, and throughout a row without a file."""
    durations: Floats
    """(row_count,) in seconds."""

    def take_rows(self, row_indices: Ints) -> "EncodedMedia":
        return EncodedMedia(self.features[row_indices], self.frame_mask[row_indices], self.durations[row_indices])

    def compute_temporal_weights(self) -> Floats:
        """Return each frame's weight in the whole video, its opening and each quarter.

        The shape is (row_count, frame_count, TEMPORAL_WINDOW_COUNT).
        """
        frame_count = self.frame_mask.shape[1]
        positions = np.broadcast_to(
            (np.arange(frame_count, dtype=np.float32) + 0.5) / frame_count, self.frame_mask.shape
        )
        opening = positions * self.durations[:, None] / _OPENING_SECONDS
        quarters = (5 * positions - 5 * (quarter + 0.5) / 4 for quarter in range(4))
        log_weights = -(np.stack([0 * positions, opening, *quarters], axis=2) ** 2)
        return np.asarray(np.exp(log_weights - log_weights.max(axis=1, keepdims=True)))


@dataclass(frozen=True)
class EncodedRows:
    """Each distinct text or file is stored once, and the cells index it."""

    text_indices: tuple[Ints, ...]
    """For each text input, (row_count, column_count): the index of the text in each cell."""
    text_lengths: Ints
    """(text_count,) in words."""
    text_offsets: Ints
    """(text_count,): the index of each text's first word in `word_feature_ids` and `word_states`."""
    word_feature_ids: Ints
    word_states: Floats | None
    """In float16, and memory-mapped for a large table."""
    category_ids: Ints
    numeric_features: Floats
    media: tuple[tuple[EncodedMedia, Ints], ...] = ()
    """For each media input, its distinct files, and each row's index among them."""
    windows: Sequence[Sequence[Window]] = ()
    """For each text, if the backbone is fine-tuned."""
    texts: Sequence[str] = ()
    """Neither normalized nor truncated."""
    averages_pools: bool = False
    state_indices: Ints | None = None
    """(word_count,): each word's index in `word_states`, if words share states, as the variants of one text do."""

    def __len__(self) -> int:
        return len(self.category_ids)

    @property
    def word_counts(self) -> Ints:
        """(row_count,)"""
        counts_by_input = (self.text_lengths[text_indices].sum(axis=1) for text_indices in self.text_indices)
        return sum(counts_by_input, np.zeros(len(self), dtype=int))

    def get_text_indices(self, row_indices: Ints) -> Ints:
        """Return the text indices of all text inputs, shape (row_count, total_column_count)."""
        no_columns = np.zeros((len(row_indices), 0), dtype=int)
        return np.hstack([no_columns, *(text_indices[row_indices] for text_indices in self.text_indices)])

    def get_word_indices(self, text_indices: Ints) -> Ints:
        """Return the indices in `word_feature_ids` and `word_states` of these texts' words, packed row by row."""
        return concatenate_ranges(self.text_offsets[text_indices].ravel(), self.text_lengths[text_indices].ravel())

    def iterate_chunks(self, row_indices: Ints) -> Iterator[Ints]:
        """Yield indices into `row_indices`, longest rows first, in chunks that are small enough to score at once."""
        word_counts = self.word_counts[row_indices]
        remaining = np.argsort(-word_counts, kind="stable")
        while len(remaining):
            size = int(np.clip(_MAX_CHUNK_WORD_COUNT // max(1, word_counts[remaining[0]]), 1, _MAX_CHUNK_ROW_COUNT))
            yield remaining[:size]
            remaining = remaining[size:]

    def compute_mean_states(self, row_indices: Ints) -> Floats:
        """Return the mean backbone state of each text input's words, or zero for an empty text.

        The shape is (row_count, text_input_count * state_size), in float16.
        """
        assert self.word_states is not None
        means = np.zeros((len(row_indices), len(self.text_indices), self.word_states.shape[1]), dtype=np.float16)
        for input_index, text_indices in enumerate(indices[row_indices] for indices in self.text_indices):
            word_counts = self.text_lengths[text_indices].sum(axis=1)
            if self.state_indices is not None:
                state_indices = self.state_indices[self.get_word_indices(text_indices)]
                means[:, input_index] = compute_segment_means(self._shared_states, word_counts, state_indices)
                continue
            chunk_starts = np.flatnonzero(np.diff(np.cumsum(word_counts) // _MEAN_CHUNK_WORD_COUNT)) + 1
            for chunk in np.split(np.arange(len(row_indices)), chunk_starts):
                states = widen_float16(self.word_states.take(self.get_word_indices(text_indices[chunk]), axis=0))
                means[chunk, input_index] = compute_segment_means(states, word_counts[chunk])
        return means.reshape(len(row_indices), means.shape[1] * means.shape[2])

    @cached_property
    def _shared_states(self) -> Floats:
        assert self.word_states is not None
        return widen_float16(self.word_states)

    @cached_property
    def _copy_features_by_text(self) -> Floats:
        return compute_copy_features(self.texts)

    def compute_copy_features(self, row_indices: Ints) -> Floats:
        """Return each text input's mean over its nonempty cells, shape (row_count, text_input_count * size)."""
        means = []
        for text_indices in (indices[row_indices] for indices in self.text_indices):
            has_words = (self.text_lengths[text_indices] > 0).astype(np.float32)
            weights = has_words / np.maximum(has_words.sum(axis=1, keepdims=True), 1)
            means.append(np.einsum("rc,rcf->rf", weights, self._copy_features_by_text[text_indices]))
        return np.hstack(means)

    def build_presence_matrix(self, row_indices: Ints, lexicon_size: int) -> sparse.csr_array:
        """Return which lexicon features each row has, shape (row_count, lexicon_size). Feature 0 is in every row.

        With `averages_pools`, a pool has a feature in the share of its texts that do, since they are shown in turn.
        """
        if not self.averages_pools:
            return self._build_binary_presence(self.get_text_indices(row_indices), lexicon_size)
        presence = self._build_binary_presence(np.zeros((len(row_indices), 0), dtype=int), lexicon_size)
        for text_indices in (indices[row_indices] for indices in self.text_indices):
            has_words = self.text_lengths[text_indices] > 0
            shares = has_words / np.maximum(has_words.sum(axis=1, keepdims=True), 1)
            cell_presence = self._build_binary_presence(text_indices.reshape(-1, 1), lexicon_size)
            row_starts = np.arange(len(row_indices) + 1) * text_indices.shape[1]
            averaging = sparse.csr_array(
                (shares.ravel(), np.arange(shares.size), row_starts), (len(shares), shares.size)
            )
            presence = presence.maximum(averaging @ cell_presence)
        return presence

    def _build_binary_presence(self, text_indices: Ints, lexicon_size: int) -> sparse.csr_array:
        """Return whether any of a row's texts, shape (row_count, column_count), has each feature."""
        all_rows = np.arange(len(text_indices))
        feature_ids = self.word_feature_ids[self.get_word_indices(text_indices)]
        word_indices, feature_indices = np.nonzero(feature_ids)
        row_by_word = np.repeat(all_rows, self.text_lengths[text_indices].sum(axis=1))
        rows = np.concatenate([all_rows, row_by_word[word_indices]])
        columns = np.concatenate([np.zeros_like(all_rows), feature_ids[word_indices, feature_indices]])
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(all_rows), lexicon_size)).sign()


def compute_segment_means(values: Floats, lengths: Ints, indices: Ints | None = None) -> Floats:
    """Average consecutive rows of `values[indices]`. A sparse product is ten times as fast as `np.add.reduceat`."""
    indices = np.arange(len(values)) if indices is None else indices
    entries = (np.ones(len(indices), dtype=np.float32), indices, np.append(0, np.cumsum(lengths)))
    sums = sparse.csr_array(entries, shape=(len(lengths), len(values))) @ values
    # Saved support vectors were averaged from float16 sums, and a text must match its own support vector.
    return np.asarray(_round_to_float16_precision(sums) / np.maximum(lengths, 1).astype(np.float32)[:, None])


def _round_to_float16_precision(values: Floats) -> Floats:
    """Round float32 `values` to 11 significant bits, ties to even. Unlike a cast, this is fast and cannot overflow."""
    bits = values.view(np.uint32)
    return np.asarray((bits + 0x0FFF + (bits >> 13 & 1)) & 0xFFFFE000).view(np.float32)
