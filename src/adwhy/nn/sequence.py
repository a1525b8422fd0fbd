"""The architecture for a sequence of texts (after Sawhney et al., WSDM 2021).

each text -> encoder -> pooling -> a BiLSTM over the texts -> attention over them
"""

import torch
from torch import nn

from adwhy.core.model_config import ModelConfig
from adwhy.nn.batches import Batch
from adwhy.nn.field_encoder import FieldEncoder
from adwhy.nn.inputs import AttentionWeights, TrunkOutput
from adwhy.nn.pooling import POOLING_FACTORIES, AttentionPooling
from adwhy.nn.recurrent import BidirectionalRNN
from adwhy.nn.text_encoders import build_word_encoder, pad_packed
from adwhy.preprocessing.preprocessor import Preprocessor

_HIDDEN_SIZE = 48
_DROPOUT = 0.3


class SequenceTrunk(nn.Module):
    def __init__(self, preprocessor: Preprocessor, config: ModelConfig) -> None:
        super().__init__()
        self.field_encoder = FieldEncoder(preprocessor)
        self.encoder = build_word_encoder(preprocessor, config)
        self.word_pooling = POOLING_FACTORIES[config.architecture.pooling](
            self.encoder.output_size, self.field_encoder.output_size
        )
        self.recurrent = BidirectionalRNN(nn.LSTM, self.encoder.output_size + 1, _HIDDEN_SIZE)
        self.text_pooling = AttentionPooling(self.recurrent.output_size + self.encoder.output_size + 1)
        self.dropout = nn.Dropout(_DROPOUT)
        self.output_size = self.recurrent.output_size + self.encoder.output_size + 1 + self.field_encoder.output_size

    def forward(self, batch: Batch) -> TrunkOutput:
        """A word's attention weight is its weight within its text, times that text's weight."""
        (text,), field_vectors = batch.texts, self.field_encoder(batch)
        lengths = text.cell_lengths.view(len(field_vectors), -1).to(field_vectors.device)
        text_mask = lengths > 0
        row_indices, positions = text_mask.nonzero().T
        word_mask = torch.arange(max(1, int(lengths.max())), device=field_vectors.device) < lengths[text_mask][:, None]
        text_vectors, word_weights = self.word_pooling(
            pad_packed(self.encoder(text), word_mask), word_mask, field_vectors[row_indices]
        )
        # A recurrent layer is slow to learn which text is the latest, so recency is an input.
        recency = 2.0 / (1 + positions[:, None])
        text_vectors = torch.cat([self.dropout(text_vectors), recency], dim=1)
        states = torch.cat([self.recurrent(text_vectors, text_mask.sum(dim=1).cpu()), text_vectors], dim=1)
        pooled, text_weights = self.text_pooling(pad_packed(states, text_mask), text_mask, field_vectors)
        weights = pad_packed((word_weights * text_weights[text_mask][:, None])[word_mask][:, None], text.mask)[..., 0]
        return TrunkOutput(torch.cat([field_vectors, pooled], dim=1), AttentionWeights([weights], [], None))
