"""The tensors that a network takes, built from encoded rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from adwhy.preprocessing.batch_arrays import BatchArrays, gather_batch_arrays
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.windows import Window
from adwhy.stats.arrays import Ints


@dataclass(frozen=True)
class TextBatch:
    """One text input. Words are packed in row order, and within a row in column order."""

    word_feature_ids: Tensor
    """(word_count, FEATURES_PER_WORD): lexicon feature IDs."""
    word_states: Tensor | None
    """(word_count, state_size) in float16. None without a frozen backbone."""
    cell_lengths: Tensor
    """(cell_count,) on the CPU: words per cell. A row has one cell for each column of the input."""
    mask: Tensor
    """(row_count, max_word_count): the positions that the packed words fill."""
    windows: Sequence[Window] = ()
    """The backbone's input windows. Empty unless it is fine-tuned."""
    input_scales: Tensor | None = None
    """(word_count,): a factor on each word's input. Gradient attributions differentiate with respect to it."""
    state_indices: Tensor | None = None
    """(word_count,): each word's index in `word_states`, if that holds only the distinct states."""

    @property
    def row_indices(self) -> Tensor:
        """(word_count,): the row index of each word."""
        return self.mask.nonzero()[:, 0]

    @property
    def word_ids(self) -> Tensor:
        """(word_count,): the lexicon ID of each word, which is the feature after its bigram."""
        return self.word_feature_ids[:, 1].long()

    def add_shared_word_feature(self, other_texts: Sequence["TextBatch"], feature_id: int) -> "TextBatch":
        """Append the feature `feature_id` to each known word that also occurs in the same row of `other_texts`."""
        keys, *other_keys = (text.row_indices << 32 | text.word_ids for text in (self, *other_texts))
        is_shared = torch.isin(keys, torch.cat(other_keys)) & (self.word_ids > 0)
        return replace(
            self, word_feature_ids=torch.cat([self.word_feature_ids, feature_id * is_shared.int()[:, None]], dim=1)
        )

    def scale_vectors(self, vectors: Tensor) -> Tensor:
        """Multiply `vectors`, shape (word_count, size), by `input_scales`."""
        return vectors if self.input_scales is None else vectors * self.input_scales[:, None]


@dataclass(frozen=True)
class MediaBatch:
    """One image or video input. See `EncodedMedia`."""

    features: Tensor
    """(row_count, frame_count, feature_count) in float32."""
    frame_mask: Tensor
    """(row_count, frame_count)"""
    temporal_weights: Tensor
    """(row_count, frame_count, TEMPORAL_WINDOW_COUNT)"""


@dataclass(frozen=True)
class Batch:
    texts: tuple[TextBatch, ...]
    category_ids: Tensor
    """(row_count, categorical_field_count), 0 where unknown."""
    numeric_features: Tensor
    """(row_count, numeric_feature_count), 0 where unknown."""
    media: tuple[MediaBatch, ...] = ()


def build_batch(encoded_rows: EncodedRows, row_indices: Ints, device: torch.device) -> Batch:
    return convert_batch_arrays(gather_batch_arrays(encoded_rows, row_indices), device)


def convert_batch_arrays(arrays: BatchArrays, device: torch.device) -> Batch:
    def to_tensor(array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(device)

    texts = (
        TextBatch(
            to_tensor(text.word_feature_ids),
            None if text.word_states is None else to_tensor(text.word_states),
            torch.from_numpy(text.cell_lengths),
            to_tensor(text.mask),
            text.windows,
            state_indices=None if text.state_indices is None else to_tensor(text.state_indices),
        )
        for text in arrays.texts
    )
    media = (
        MediaBatch(to_tensor(features).float(), to_tensor(frame_mask), to_tensor(temporal_weights))
        for features, frame_mask, temporal_weights in arrays.media
    )
    return Batch(tuple(texts), to_tensor(arrays.category_ids), to_tensor(arrays.numeric_features), tuple(media))
