"""The published architecture for video ads (Ikeda, Seshime, Wang and Yamasaki, ICPR 2020), and two ablations.

frames -> linear, batch norm -> attention --+
texts, summed -> linear, batch norm --------+-> unit length -> attention -> linear, batch norm, dropout
categories -> 16 | numbers -> 240 ----------+
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, normalize

from adwhy.core.model_config import ModelConfig
from adwhy.nn.batches import Batch
from adwhy.nn.field_encoder import FieldEncoder
from adwhy.nn.inputs import AttentionWeights, TrunkOutput, compute_input_mask
from adwhy.nn.pooling import AttentionPooling, MeanPooling
from adwhy.nn.text_encoders import build_word_encoder, pad_packed
from adwhy.preprocessing.preprocessor import Preprocessor

_HIDDEN_SIZE, _CATEGORY_HIDDEN_SIZE = 256, 16
_DROPOUT = 0.5


class MaskedDenseBlock(nn.Module):
    """Linear, batch norm and ReLU over the unmasked items only, so that padding does not bias the statistics."""

    running_mean: Tensor
    running_variance: Tensor

    def __init__(self, input_size: int, output_size: int, *, use_batch_norm: bool) -> None:
        super().__init__()
        self.linear, self.use_batch_norm = nn.Linear(input_size, output_size), use_batch_norm
        self.norm_weight, self.norm_bias = nn.Parameter(torch.ones(output_size)), nn.Parameter(torch.zeros(output_size))
        self.register_buffer("running_mean", torch.zeros(output_size))
        self.register_buffer("running_variance", torch.ones(output_size))

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Map (row_count, position_count, input_size) to `output_size`, with zeros where `mask` is false."""
        packed = self.linear(inputs[mask])
        if self.use_batch_norm:
            updates_statistics = self.training and len(packed) > 1
            packed = batch_norm(
                packed, self.running_mean, self.running_variance, self.norm_weight, self.norm_bias, updates_statistics
            )
        return pad_packed(packed.relu(), mask)


class Ikeda2020Trunk(nn.Module):
    """`ikeda2020-joint` normalizes categories and numbers together; `ikeda2020-bare` has no batch norm or dropout."""

    output_size = _HIDDEN_SIZE

    def __init__(self, preprocessor: Preprocessor, config: ModelConfig) -> None:
        super().__init__()
        is_regularized = config.architecture.wiring != "ikeda2020-bare"
        self.field_encoder = FieldEncoder(preprocessor)
        field_sizes = (
            self.field_encoder.output_size - preprocessor.numeric_feature_count,
            preprocessor.numeric_feature_count,
        )
        is_split = all(field_sizes) and config.architecture.wiring != "ikeda2020-joint"
        self._field_sizes = field_sizes if is_split else (self.field_encoder.output_size,)
        output_sizes = (_CATEGORY_HIDDEN_SIZE, _HIDDEN_SIZE - _CATEGORY_HIDDEN_SIZE) if is_split else (_HIDDEN_SIZE,)
        self.field_layers = nn.ModuleList(
            MaskedDenseBlock(*sizes, use_batch_norm=is_regularized)
            for sizes in zip(self._field_sizes, output_sizes, strict=True)
            if sizes[0]
        )
        if preprocessor.text_inputs:
            self.encoder = build_word_encoder(preprocessor, config)
            self.text_layer = MaskedDenseBlock(self.encoder.output_size, _HIDDEN_SIZE, use_batch_norm=is_regularized)
        # The paper uses only the backbone's last stage.
        self._last_stage_slice = slice(
            sum(preprocessor.feature_group_sizes[:1]), sum(preprocessor.feature_group_sizes[:2])
        )
        self.frame_layers = nn.ModuleList(
            MaskedDenseBlock(preprocessor.feature_group_sizes[1], _HIDDEN_SIZE, use_batch_norm=is_regularized)
            for _ in preprocessor.media_inputs
        )
        self.frame_poolings = nn.ModuleList(AttentionPooling(_HIDDEN_SIZE) for _ in preprocessor.media_inputs)
        self.word_pooling, self.input_pooling = MeanPooling(), AttentionPooling(_HIDDEN_SIZE)
        self.output_layer = MaskedDenseBlock(_HIDDEN_SIZE, _HIDDEN_SIZE, use_batch_norm=is_regularized)
        self.dropout = nn.Dropout(_DROPOUT * is_regularized)

    def forward(self, batch: Batch) -> TrunkOutput:
        field_vectors, input_mask, text_count = self.field_encoder(batch), compute_input_mask(batch), len(batch.texts)
        branches, word_weights, frame_weights = [], [], []
        if text_count:
            pooled = [
                self.word_pooling(pad_packed(self.encoder(text), text.mask), text.mask, field_vectors)
                for text in batch.texts
            ]
            word_weights = [weights for _, weights in pooled]
            summed = torch.stack([vector for vector, _ in pooled], dim=1).sum(dim=1, keepdim=True)
            text_mask = input_mask[:, :text_count]
            input_mask = torch.cat([text_mask.any(dim=1, keepdim=True), input_mask[:, text_count:]], dim=1)
            branches.append(self.text_layer(summed, input_mask[:, :1]))
        for media, layer, pooling in zip(batch.media, self.frame_layers, self.frame_poolings, strict=True):
            vector, weights = pooling(
                layer(media.features[..., self._last_stage_slice], media.frame_mask), media.frame_mask, field_vectors
            )
            branches.append(vector[:, None])
            frame_weights.append(weights)
        if self.field_layers:
            layer_inputs = zip(self.field_layers, field_vectors[:, None].split(self._field_sizes, dim=2), strict=True)
            branches.append(torch.cat([layer(vectors, input_mask[:, -1:]) for layer, vectors in layer_inputs], dim=2))
        fused, input_weights = self.input_pooling(
            normalize(torch.cat(branches, dim=1), dim=2), input_mask, field_vectors
        )
        if text_count:  # The texts share one branch, so they divide its weight.
            text_fractions = text_mask / text_mask.sum(dim=1, keepdim=True).clamp(min=1)
            input_weights = torch.cat([input_weights[:, :1] * text_fractions, input_weights[:, 1:]], dim=1)
        hidden = self.output_layer(fused[:, None], torch.ones_like(input_mask[:, :1]))[:, 0]
        return TrunkOutput(self.dropout(hidden), AttentionWeights(word_weights, frame_weights, input_weights))
