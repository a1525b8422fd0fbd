"""Encode a batch's texts, media and fields as one concatenated vector.

fields ---------------------+------------+
                            v            v
each text  -> encoder -> pooling -> attention over the inputs -> concatenation
each image or video -> frames -> pooling ^
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from adwhy.core.model_config import ModelConfig
from adwhy.nn.batches import Batch, TextBatch
from adwhy.nn.field_encoder import FieldEncoder
from adwhy.nn.media_encoder import MediaEncoder
from adwhy.nn.pooling import POOLING_FACTORIES, AttentionPooling
from adwhy.nn.replay import compute_once
from adwhy.nn.text_encoders import build_word_encoder, pad_packed
from adwhy.preprocessing.preprocessor import Preprocessor

_TYPICAL_WORD_COUNT = 10
_DROPOUT, _WORD_DROPOUT = 0.5, 0.15
_KEY_SIZE = 16


class AttentionWeights(NamedTuple):
    words: list[Tensor]
    """For each text input, (row_count, max_word_count)."""
    frames: list[Tensor]
    """For each media input, (row_count, frame_count)."""
    inputs: Tensor | None
    """(row_count, input_count), ordered as `Preprocessor.input_columns`. None without attention over the inputs."""


class TrunkOutput(NamedTuple):
    vector: Tensor
    """(row_count, output_size)"""
    attention: AttentionWeights


def compute_input_mask(batch: Batch) -> Tensor:
    """Return which inputs each row has, shape (row_count, input_count), ordered as `Preprocessor.input_columns`."""
    masks = [*(text.mask for text in batch.texts), *(media.frame_mask for media in batch.media)]
    field_mask = torch.cat([batch.category_ids != 0, batch.numeric_features.abs() > 1e-6], dim=1)
    return torch.stack([mask.any(dim=1) for mask in (*masks, field_mask) if mask.shape[1]], dim=1)


class InputAttention(nn.Module):
    """Rescales each input's vector. Uniform attention is the identity, however many inputs a row lacks."""

    def __init__(self, input_sizes: Sequence[int]) -> None:
        super().__init__()
        self.keys = nn.ModuleList(nn.Linear(size, _KEY_SIZE) for size in input_sizes)
        self.attention = AttentionPooling(_KEY_SIZE)
        nn.init.zeros_(self.attention.query.weight)

    def forward(self, vectors: Sequence[Tensor], input_mask: Tensor) -> tuple[list[Tensor], Tensor]:
        keys = torch.stack([key(vector) for key, vector in zip(self.keys, vectors, strict=True)], dim=1)
        _, weights = self.attention(keys, input_mask, keys)
        scales = weights * input_mask.sum(dim=1, keepdim=True)
        return [vector * scale[:, None] for vector, scale in zip(vectors, scales.T, strict=True)], weights


class InputEncoder(nn.Module):
    """Concatenates the encoded inputs, with attention over them only if there are media.

    With paired pooling, the last text's vector conditions the attention over the other texts, as the fields do.
    Words on both sides get an extra feature, since attention alone needs far more rows to learn to match them.
    """

    def __init__(self, preprocessor: Preprocessor, config: ModelConfig) -> None:
        super().__init__()
        self.field_encoder = FieldEncoder(preprocessor)
        self.poolings = nn.ModuleList()
        is_paired = config.architecture.pooling == "paired"
        self._shared_feature_id = preprocessor.shared_word_feature_id if is_paired else 0
        field_size = self.field_encoder.output_size
        input_sizes = []
        if preprocessor.text_inputs:
            self.encoder = build_word_encoder(preprocessor, config)
            word_size, build_pooling = self.encoder.output_size, POOLING_FACTORIES[config.architecture.pooling]
            for is_last in [False] * (len(preprocessor.text_inputs) - 1) + [True]:
                self.poolings.append(build_pooling(word_size, field_size + word_size * (is_paired and not is_last)))
                input_sizes.append(word_size + 1)
        self.media_encoders = nn.ModuleList(MediaEncoder(media, field_size) for media in preprocessor.media_inputs)
        input_sizes += [MediaEncoder.output_size] * len(preprocessor.media_inputs)
        if field_size:
            input_sizes.append(field_size)
        self.input_attention = InputAttention(input_sizes) if preprocessor.media_inputs else None
        self.dropout = nn.Dropout(_DROPOUT)
        self.output_size = sum(input_sizes)

    def forward(self, batch: Batch) -> TrunkOutput:
        field_vectors = compute_once(self.field_encoder, batch)
        vectors, word_weights, frame_weights = [], [], []
        for text, (pooled, weights) in zip(batch.texts, self._pool_texts(batch, field_vectors), strict=True):
            word_counts = text.mask.sum(dim=1, keepdim=True)
            vectors.append(torch.cat([self.dropout(pooled), torch.log((1 + word_counts) / _TYPICAL_WORD_COUNT)], dim=1))
            word_weights.append(weights)
        for media, encoder in zip(batch.media, self.media_encoders, strict=True):
            pooled, weights = encoder(media, field_vectors)
            vectors.append(self.dropout(pooled))
            frame_weights.append(weights)
        input_weights = None
        if self.input_attention is not None:
            vectors, input_weights = self.input_attention(
                vectors + [field_vectors] * bool(self.field_encoder.output_size), compute_input_mask(batch)
            )
            field_vectors = vectors.pop() if self.field_encoder.output_size else field_vectors
        return TrunkOutput(
            torch.cat([field_vectors, *vectors], dim=1), AttentionWeights(word_weights, frame_weights, input_weights)
        )

    def _pool_texts(self, batch: Batch, field_vectors: Tensor) -> list[tuple[Tensor, Tensor]]:
        texts = compute_once(self._add_shared_word_features, batch) if self._shared_feature_id else batch.texts
        encoded_texts = [compute_once(self._encode_words, text) for text in texts]
        last_pooled, condition = [], field_vectors
        if self._shared_feature_id:
            last_pooled = [self.poolings[-1](*encoded_texts.pop(), field_vectors)]
            condition = torch.cat([field_vectors, last_pooled[0][0]], dim=1)
        return [
            pooling(*encoded_text, condition)
            for pooling, encoded_text in zip(self.poolings, encoded_texts, strict=False)
        ] + last_pooled

    def _add_shared_word_features(self, batch: Batch) -> tuple[TextBatch, ...]:
        *other_texts, last_text = batch.texts
        marked_texts = [text.add_shared_word_feature([last_text], self._shared_feature_id) for text in other_texts]
        return *marked_texts, last_text.add_shared_word_feature(other_texts, self._shared_feature_id)

    def _encode_words(self, text: TextBatch) -> tuple[Tensor, Tensor]:
        """Return the word vectors, shape (row_count, max_word_count, size), and the mask for pooling."""
        # Word dropout keeps the model from memorizing entire texts.
        visible_mask = dropout(text.mask.float(), _WORD_DROPOUT, self.training) > 0
        return pad_packed(self.encoder(text), text.mask), visible_mask
