"""The published architectures for a label with a parent label (Okuda 2019).

single, simple   words -> BiLSTM -> pooling -> the label's head, and the parent's
stack            words -> BiLSTM -> BiLSTM -> pooling -> the label's head; the parent's reads the first BiLSTM
stack-concat     as stack, but the second BiLSTM reads the words too

With `word_skip`, which is not in the paper, each head also reads the sum of the word vectors.
"""

import torch
from torch import Tensor, nn

from adwhy.core.model_config import ModelConfig
from adwhy.nn.batches import Batch, TextBatch
from adwhy.nn.field_encoder import FieldEncoder
from adwhy.nn.inputs import AttentionWeights, TrunkOutput
from adwhy.nn.pooling import POOLING_FACTORIES
from adwhy.nn.recurrent import BidirectionalRNN
from adwhy.nn.text_encoders import WordEmbedding, pad_packed
from adwhy.preprocessing.preprocessor import Preprocessor

_DROPOUT = 0.3
MAX_WORD_DROPOUT = 0.6
"""Max pooling fits a long text by its few most distinctive words, and would learn nothing from the others."""
_HALF_DROPOUT_WORD_COUNT = 15
"""A text of this length gets half of `MAX_WORD_DROPOUT`, since a short text has no words to spare."""


class HierarchicalTrunk(nn.Module):
    def __init__(self, preprocessor: Preprocessor, config: ModelConfig) -> None:
        super().__init__()
        embedding_size, hidden_size = config.architecture.embedding_size, config.architecture.hidden_size
        self.field_encoder = FieldEncoder(preprocessor)
        self.word_embedding = WordEmbedding(preprocessor, embedding_size, initial_std=0.05)
        self.has_skip_connection = config.architecture.hierarchy == "stack-concat"
        input_sizes = [embedding_size]
        if "stack" in (config.architecture.hierarchy or ""):
            input_sizes.append(2 * hidden_size + embedding_size * self.has_skip_connection)
        self.layers = nn.ModuleList(BidirectionalRNN(nn.LSTM, size, hidden_size) for size in input_sizes)
        self.poolings = nn.ModuleList(
            POOLING_FACTORIES[config.architecture.pooling](2 * hidden_size, self.field_encoder.output_size)
            for _ in self.layers
        )
        self.dropout = nn.Dropout(_DROPOUT)
        self.has_word_skip = bool(config.architecture.word_skip)
        self.output_size = self.field_encoder.output_size + 2 * hidden_size + embedding_size * self.has_word_skip

    def forward(self, batch: Batch) -> TrunkOutput:
        """Return a vector of shape (layer_count, row_count, output_size), top layer first to match the heads."""
        (text,), field_vectors = batch.texts, self.field_encoder(batch)
        word_vectors = self._drop_words(self.word_embedding(text), text)
        word_sums = [self.dropout(_sum_word_vectors(word_vectors, text))] if self.has_word_skip else []
        inputs = word_vectors = self.dropout(word_vectors)
        vectors = []
        for layer, pooling in zip(self.layers, self.poolings, strict=True):
            states = layer(inputs, text.cell_lengths)
            pooled, word_weights = pooling(pad_packed(states, text.mask), text.mask, field_vectors)
            vectors.append(torch.cat([field_vectors, self.dropout(pooled), *word_sums], dim=1))
            inputs = torch.cat([states, word_vectors], dim=1) if self.has_skip_connection else states
        return TrunkOutput(torch.stack(vectors[::-1]), AttentionWeights([word_weights], [], None))

    def _drop_words(self, word_vectors: Tensor, text: TextBatch) -> Tensor:
        if not self.training:
            return word_vectors
        word_counts = text.mask.sum(dim=1)[text.row_indices, None]
        rates = MAX_WORD_DROPOUT * word_counts / (word_counts + _HALF_DROPOUT_WORD_COUNT)
        return word_vectors * (torch.rand_like(rates) >= rates)


def _sum_word_vectors(word_vectors: Tensor, text: TextBatch) -> Tensor:
    """Return each row's sum over the square root of its word count, shape (row_count, embedding_size)."""
    return pad_packed(word_vectors, text.mask).sum(dim=1) / text.mask.sum(dim=1, keepdim=True).clamp(min=1).sqrt()
