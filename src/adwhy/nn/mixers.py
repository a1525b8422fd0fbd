"""Feature-interaction models for clicks. Each is a few parallel blocks over the field embeddings.

fields -> embeddings -> blocks, concatenated with any encoded texts and media -> heads
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, scaled_dot_product_attention

from adwhy.core.model_config import MixerName, ModelConfig
from adwhy.nn.batches import Batch
from adwhy.nn.inputs import AttentionWeights, InputEncoder, TrunkOutput
from adwhy.preprocessing.fields import FEATURES_PER_NUMERIC_FIELD
from adwhy.preprocessing.preprocessor import Preprocessor

_EMBEDDING_SIZE, _INITIAL_STD = 8, 0.05
_SHRINKAGE_ROW_COUNT = 300
_BIN_COUNT, _BIN_WIDTH = 8, 0.4
_FIELD_DROPOUT = 0.1
_MLP_HIDDEN_SIZES = (128, 64)


class FieldEmbedding(nn.Module):
    """Embeds each field. An unknown, rare or masked value, and a number at its mean, map to zero: the average."""

    field_offsets: Tensor
    shrinkage_factors: Tensor
    frequencies: Tensor
    bin_edges: Tensor

    def __init__(self, preprocessor: Preprocessor, embedding_size: int) -> None:
        super().__init__()
        encoders = preprocessor.categorical_encoders
        frequencies = torch.tensor([value for encoder in encoders for value in (0.0, *encoder.frequencies.values())])
        sizes = torch.tensor([1 + len(encoder.frequencies) for encoder in encoders], dtype=torch.long)
        counts = frequencies * torch.tensor([encoder.row_count for encoder in encoders]).repeat_interleave(sizes)
        self.register_buffer("field_offsets", sizes.cumsum(0) - sizes, persistent=False)
        # Adam updates a value seen twice nearly as much as one seen a thousand times. Shrinkage compensates.
        self.register_buffer("shrinkage_factors", (counts / (counts + _SHRINKAGE_ROW_COUNT)).sqrt(), persistent=False)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.register_buffer("bin_edges", torch.arange(_BIN_COUNT) * _BIN_WIDTH, persistent=False)
        self.category_weight = nn.Parameter(_INITIAL_STD * torch.randn(len(counts), embedding_size))
        self.numeric_weight = nn.Parameter(
            _INITIAL_STD * torch.randn(len(preprocessor.numeric_encoders), 2 * _BIN_COUNT + 2, embedding_size)
        )
        self.field_count = len(encoders) + len(preprocessor.numeric_encoders)

    def forward(self, batch: Batch) -> Tensor:
        """Return shape (row_count, field_count, embedding_size)."""
        vectors = torch.cat(
            [self._embed_categories(batch.category_ids), self._embed_numeric_features(batch.numeric_features)], dim=1
        )
        if not self.training:
            return vectors
        # Field dropout trains the model to treat zero as "unknown", which explanations rely on.
        return vectors * (torch.rand_like(vectors[:, :, :1]) > _FIELD_DROPOUT) / (1 - _FIELD_DROPOUT)

    def _embed_categories(self, category_ids: Tensor) -> Tensor:
        """Center each field, since its mean times another field would be mistaken for an interaction."""
        indices = category_ids + self.field_offsets
        all_indices = torch.arange(len(self.shrinkage_factors), device=category_ids.device)
        weights = self.frequencies * self.shrinkage_factors
        means = embedding_bag(
            all_indices, self.category_weight, self.field_offsets, mode="sum", per_sample_weights=weights
        )
        return (
            embedding(indices, self.category_weight) * self.shrinkage_factors[indices, None]
            - means * (category_ids > 0)[:, :, None]
        )

    def _embed_numeric_features(self, numeric_features: Tensor) -> Tensor:
        """Embed a number piecewise linearly, with knots evenly spaced in its rank's normal score."""
        numeric_features = numeric_features.reshape(
            len(numeric_features), len(self.numeric_weight), FEATURES_PER_NUMERIC_FIELD
        )
        bin_values = [(sign * numeric_features[:, :, 1:] - self.bin_edges).clamp(0, _BIN_WIDTH) for sign in (1, -1)]
        return torch.einsum("rfs,fsw->rfw", torch.cat([numeric_features, *bin_values], dim=2), self.numeric_weight)


class MixerBlock(nn.Module):
    """Maps (row_count, field_count, _EMBEDDING_SIZE) to (row_count, output_size)."""

    output_size = _EMBEDDING_SIZE

    def __init__(self, field_count: int) -> None:
        super().__init__()


class LinearBlock(MixerBlock):
    """A linear model. It does not share its embeddings with other blocks."""

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors.sum(dim=1)


class MLPBlock(MixerBlock):
    output_size = _MLP_HIDDEN_SIZES[-1]

    def __init__(self, field_count: int) -> None:
        super().__init__(field_count)
        self.layers = nn.Sequential(
            nn.Linear(field_count * _EMBEDDING_SIZE, _MLP_HIDDEN_SIZES[0]),
            nn.ReLU(),
            nn.Linear(*_MLP_HIDDEN_SIZES),
            nn.ReLU(),
        )

    def forward(self, vectors: Tensor) -> Tensor:
        return torch.as_tensor(self.layers(vectors.flatten(1)))


class FactorizationMachineBlock(MixerBlock):
    """A factorization machine: the sum of all pairwise embedding products, in linear time (Rendle 2010)."""

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors.sum(dim=1) ** 2 - (vectors**2).sum(dim=1)) / 2


class CrossNetworkBlock(MixerBlock):
    """Two cross layers, `x0 * (W x + b) + x`, with W of low rank (Wang et al. 2017 and 2021)."""

    def __init__(self, field_count: int) -> None:
        super().__init__(field_count)
        self.output_size = field_count * _EMBEDDING_SIZE
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(self.output_size, 32, bias=False), nn.Linear(32, self.output_size))
            for _ in range(2)
        )

    def forward(self, vectors: Tensor) -> Tensor:
        inputs = crossed = vectors.flatten(1)
        for layer in self.layers:
            crossed = inputs * layer(crossed) + crossed
        return crossed


class CompressedInteractionBlock(MixerBlock):
    """Two layers of the compressed interaction network (Lian et al. 2018)."""

    _FEATURE_MAP_COUNT = 8
    output_size = 2 * _FEATURE_MAP_COUNT

    def __init__(self, field_count: int) -> None:
        super().__init__(field_count)
        self.layers = nn.ModuleList(
            nn.Linear(input_size, self._FEATURE_MAP_COUNT * field_count, False)
            for input_size in (field_count, self._FEATURE_MAP_COUNT)
        )

    def forward(self, vectors: Tensor) -> Tensor:
        inputs = feature_maps = vectors.mT.contiguous()
        pooled = []
        for layer in self.layers:
            feature_maps = (layer(feature_maps).unflatten(2, (self._FEATURE_MAP_COUNT, -1)) * inputs[:, :, None]).sum(
                dim=3
            )
            pooled.append(feature_maps.sum(dim=1))
        return torch.cat(pooled, dim=1)


class SelfAttentionBlock(MixerBlock):
    """Two layers in which each field attends to the others, with two heads and a residual (Song et al. 2019)."""

    _HEAD_COUNT, _HIDDEN_SIZE = 2, 16

    def __init__(self, field_count: int) -> None:
        super().__init__(field_count)
        self.output_size = field_count * self._HIDDEN_SIZE
        self.layers = nn.ModuleList(
            nn.Linear(input_size, 4 * self._HIDDEN_SIZE, False) for input_size in (_EMBEDDING_SIZE, self._HIDDEN_SIZE)
        )

    def forward(self, vectors: Tensor) -> Tensor:
        for layer in self.layers:
            query, key, value, residual = layer(vectors).unflatten(2, (4, self._HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
            attended = scaled_dot_product_attention(query, key, value, scale=1.0)
            vectors = (attended + residual).relu().transpose(1, 2).flatten(2)
        return vectors.flatten(1)


BLOCK_TYPES_BY_MIXER: dict[MixerName, tuple[Callable[[int], MixerBlock], ...]] = {
    "linear": (LinearBlock,),
    "mlp": (MLPBlock,),
    "wide-deep": (LinearBlock, MLPBlock),
    "deepfm": (LinearBlock, FactorizationMachineBlock, MLPBlock),
    "dcn": (CrossNetworkBlock, MLPBlock),
    "xdeepfm": (LinearBlock, CompressedInteractionBlock, MLPBlock),
    "autoint": (SelfAttentionBlock,),
}


class FeatureInteractionTrunk(nn.Module):
    """Concatenates the blocks' outputs with any texts and media, which are encoded as in `DefaultTrunk`."""

    def __init__(self, preprocessor: Preprocessor, config: ModelConfig) -> None:
        super().__init__()
        assert config.architecture.mixer
        block_types = BLOCK_TYPES_BY_MIXER[config.architecture.mixer]
        self._embedding_indices = [
            int(block_type is LinearBlock and len(block_types) > 1) for block_type in block_types
        ]
        self.field_embedding = FieldEmbedding(preprocessor, _EMBEDDING_SIZE * (1 + max(self._embedding_indices)))
        blocks = [block_type(self.field_embedding.field_count) for block_type in block_types]
        self.blocks = nn.ModuleList(blocks)
        self.input_encoder = (
            InputEncoder(preprocessor, config) if preprocessor.text_inputs or preprocessor.media_inputs else None
        )
        self.output_size = sum(block.output_size for block in blocks) + (
            self.input_encoder.output_size if self.input_encoder else 0
        )

    def forward(self, batch: Batch) -> TrunkOutput:
        embeddings = self.field_embedding(batch).split(_EMBEDDING_SIZE, dim=2)
        outputs = [block(embeddings[index]) for block, index in zip(self.blocks, self._embedding_indices, strict=True)]
        if self.input_encoder is None:
            return TrunkOutput(torch.cat(outputs, dim=1), AttentionWeights([], [], None))
        input_vector, attention = self.input_encoder(batch)
        return TrunkOutput(torch.cat([input_vector, *outputs], dim=1), attention)
