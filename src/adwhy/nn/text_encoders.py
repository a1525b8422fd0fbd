"""Word encoders, which map a `TextBatch` to packed vectors of shape (word_count, output_size)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag

from adwhy.core.model_config import ModelConfig
from adwhy.nn.batches import TextBatch
from adwhy.nn.devices import resolve_backbone_dtype
from adwhy.nn.perturbation_sites import WordEmbeddingSite
from adwhy.nn.recurrent import BidirectionalRNN
from adwhy.nn.replay import visit_site
from adwhy.nn.tuned_backbone import FineTunedBackbone
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.preprocessing.word_vectors import QUANTIZED_STD

_RECURRENT_LAYER_TYPES: dict[str, type[nn.LSTM | nn.GRU]] = {"bilstm": nn.LSTM, "gru": nn.GRU}
"""Keyed by `SCRATCH_ENCODER_NAMES`."""
_WORD_PADDING_MULTIPLE = 256
_WORD_EMBEDDING_SCALE = 3.0
"""A word occurs in few batches, so its embedding needs a higher effective learning rate than dense weights."""
_PRETRAINED_VECTOR_STD = 0.5


class WordEncoder(nn.Module):
    output_size: int
    word_embedding: "WordEmbedding"


class WordEmbedding(nn.Module):
    """Embeds a word as the sum of the embeddings of its lexicon features, and of its frozen pretrained vector."""

    frequent_word_ids: Tensor
    pretrained_vectors: Tensor | None
    """(lexicon_size, embedding_size) in int8."""

    def __init__(self, preprocessor: Preprocessor, embedding_size: int, initial_std: float) -> None:
        super().__init__()
        feature_count, pretrained_vectors = preprocessor.lexicon.size, None
        if table := preprocessor.word_vectors:
            pretrained_vectors = torch.from_numpy(table.build_matrix(feature_count, embedding_size))
            feature_count, initial_std = table.trained_feature_count, 0.0
        self.weight = nn.Parameter(initial_std * torch.randn(feature_count, embedding_size))
        self.register_buffer("pretrained_vectors", pretrained_vectors)
        self.register_buffer(
            "frequent_word_ids", torch.tensor([0, *preprocessor.common_word_ids.values()]), persistent=False
        )

    def forward(self, text: TextBatch) -> Tensor:
        site = WordEmbeddingSite(
            text.scale_vectors(self._embed_words(text.word_feature_ids, text.word_ids)),
            text.row_indices,
            text.word_ids,
            self._embed_word_ids,
            self.frequent_word_ids,
        )
        return visit_site(site)

    def _embed_words(self, feature_ids: Tensor, word_ids: Tensor) -> Tensor:
        if self.pretrained_vectors is None:
            return self._sum_feature_embeddings(feature_ids)
        trained_vectors = self._sum_feature_embeddings(feature_ids * (feature_ids < len(self.weight)))
        return trained_vectors + _PRETRAINED_VECTOR_STD / QUANTIZED_STD * self.pretrained_vectors[word_ids]

    def _sum_feature_embeddings(self, feature_ids: Tensor) -> Tensor:
        # ONNX has no operator for `embedding_bag`, which trains faster.
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return _WORD_EMBEDDING_SCALE * (embedding(feature_ids, self.weight) * (feature_ids > 0)[..., None]).sum(1)
        return _WORD_EMBEDDING_SCALE * embedding_bag(feature_ids, self.weight, mode="sum", padding_idx=0)

    def _embed_word_ids(self, word_ids: Tensor) -> Tensor:
        return self._embed_words(word_ids[:, None], word_ids)


class BackboneEncoder(WordEncoder):
    """Concatenates a projection of the backbone's state with the word's embedding."""

    def __init__(self, preprocessor: Preprocessor, projection_size: int = 96, embedding_size: int = 32) -> None:
        super().__init__()
        self.output_size = projection_size + embedding_size
        self.projection = nn.Sequential(nn.Linear(preprocessor.state_size, projection_size), nn.GELU())
        # Initialized to zero, so that a word unseen in training contributes nothing.
        self.word_embedding = WordEmbedding(preprocessor, embedding_size, initial_std=0.0)
        self.tuned_backbone = FineTunedBackbone(preprocessor) if preprocessor.is_fine_tuned else None

    def forward(self, text: TextBatch) -> Tensor:
        states = self.tuned_backbone(text) if self.tuned_backbone else text.word_states
        assert states is not None
        projected = self._project_states(states if self.tuned_backbone else text.scale_vectors(states))
        if text.state_indices is not None:
            projected = projected.index_select(0, text.state_indices)
        return torch.cat([projected, self.word_embedding(text)], dim=1)

    def _project_states(self, states: Tensor) -> Tensor:
        """Train in bfloat16 where the device supports it: in float32, this is half of a step's time."""
        if not self.training or resolve_backbone_dtype(states.device) != torch.bfloat16:
            return torch.as_tensor(self.projection(states.float()))
        # The CPU backend compiles a kernel for each shape, so padding limits the number of shapes.
        padded = nn.functional.pad(states.bfloat16(), (0, 0, 0, -len(states) % _WORD_PADDING_MULTIPLE))
        with torch.autocast(states.device.type, torch.bfloat16):
            return torch.as_tensor(self.projection(padded)[: len(states)].float())


class RecurrentEncoder(WordEncoder):
    """Concatenates the states of a bidirectional layer over each cell with the word's embedding."""

    def __init__(self, preprocessor: Preprocessor, config: ModelConfig) -> None:
        super().__init__()
        embedding_size, hidden_size = config.architecture.embedding_size, config.architecture.hidden_size
        self.output_size = 2 * hidden_size + embedding_size
        self.word_embedding = WordEmbedding(preprocessor, embedding_size, initial_std=0.05)
        self.recurrent = BidirectionalRNN(_RECURRENT_LAYER_TYPES[config.encoders.encoder], embedding_size, hidden_size)

    def forward(self, text: TextBatch) -> Tensor:
        vectors: Tensor = self.word_embedding(text)
        return torch.cat([self.recurrent(vectors, text.cell_lengths), vectors], dim=1)


def pad_packed(packed: Tensor, mask: Tensor) -> Tensor:
    """Scatter (item_count, size) to the true positions of `mask`, shape (*mask.shape, size), with zero padding."""
    indices = mask.flatten().nonzero()[:, 0]
    padded = packed.new_zeros(mask.numel(), packed.shape[1]).index_copy(0, indices, packed)
    return padded.view(*mask.shape, packed.shape[1])


def build_word_encoder(preprocessor: Preprocessor, config: ModelConfig) -> WordEncoder:
    if config.encoders.encoder in _RECURRENT_LAYER_TYPES:
        return RecurrentEncoder(preprocessor, config)
    return BackboneEncoder(preprocessor)
