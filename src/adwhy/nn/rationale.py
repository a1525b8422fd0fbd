"""The networks that tag rationale words, with the label as an auxiliary task (ExPred; Zhang et al., WSDM 2021)."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu

from adwhy.core.model_config import ModelConfig
from adwhy.nn.batches import TextBatch
from adwhy.nn.pooling import AttentionPooling
from adwhy.nn.recurrent import BidirectionalRNN
from adwhy.nn.text_encoders import build_word_encoder, pad_packed
from adwhy.preprocessing.preprocessor import Preprocessor

_HIDDEN_SIZE = 48
_DROPOUT, _FEATURE_DROPOUT, _STATE_DROPOUT = 0.3, 0.4, 0.2
_INSIDE_SCALE = 0.3
"""A span sums many words' inside logits, but has only one start and one end."""
_PADDING_LOGIT = -1e4


class WordTaggerNetwork(nn.Module):
    """Has one logit for each word. Only stored models use it directly."""

    def __init__(self, preprocessor: Preprocessor, config: ModelConfig, label_count: int, head_count: int = 1) -> None:
        super().__init__()
        self.encoder = build_word_encoder(preprocessor, config)
        # A rationale is a span, so each word needs its context. An encoder without a backbone is already recurrent.
        self.recurrent = (
            BidirectionalRNN(nn.LSTM, self.encoder.output_size, _HIDDEN_SIZE) if preprocessor.backbone else None
        )
        state_size = self.encoder.output_size + (self.recurrent.output_size if self.recurrent else 0)
        self.attention, self.dropout = AttentionPooling(state_size), nn.Dropout(_DROPOUT)
        self.label_head = nn.Linear(state_size, label_count)
        self.word_projection = nn.Linear(state_size, _HIDDEN_SIZE)
        self.text_projection = nn.Linear(state_size, _HIDDEN_SIZE)
        self.rationale_head = nn.Linear(_HIDDEN_SIZE, head_count)

    def encode_text(self, text: TextBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the projections of each word and of its pooled text, and the label logits of each row."""
        states = self.dropout(self.encoder(text))
        if self.recurrent:
            states = torch.cat([states, self.recurrent(states, text.cell_lengths)], dim=1)
        pooled, _ = self.attention(pad_packed(states, text.mask), text.mask, states)
        return self.word_projection(states), self.text_projection(pooled)[text.row_indices], self.label_head(pooled)

    def compute_probabilities(self, text: TextBatch) -> Tensor:
        """Return shape (word_count,)."""
        word_vectors, text_vectors, _ = self.encode_text(text)
        logits: Tensor = self.rationale_head(gelu(word_vectors + text_vectors))
        return logits[:, 0].sigmoid()


class SpanLogits(NamedTuple):
    """A distribution over each row's spans, in which a span's logit is its start's, plus its end's, plus the sum of
    its words' inside logits. Each field has shape (row_count, max_word_count). Time and memory are linear in it."""

    start: Tensor
    end: Tensor
    inside: Tensor
    mask: Tensor

    def _compute_boundary_logits(self) -> tuple[Tensor, Tensor]:
        """Fold the inside logits into the boundaries, so that a span's logit is the sum of two terms."""
        cumulative = self.inside.cumsum(dim=1)
        start, end = self.start + self.inside - cumulative, self.end + cumulative
        return start.masked_fill(~self.mask, _PADDING_LOGIT), end.masked_fill(~self.mask, _PADDING_LOGIT)

    def compute_log_normalizers(self) -> Tensor:
        """Return shape (row_count,)."""
        start, end = self._compute_boundary_logits()
        return (start.logcumsumexp(dim=1) + end).logsumexp(dim=1)

    def compute_marginals(self) -> Tensor:
        """Return the probability that the span contains each word."""
        start, end = self._compute_boundary_logits()
        logits = start.logcumsumexp(dim=1) + end.flip(1).logcumsumexp(dim=1).flip(1)
        return (logits - self.compute_log_normalizers()[:, None]).exp()


class SpanTaggerOutput(NamedTuple):
    word_logits: Tensor
    """(row_count, max_word_count), trained by cross entropy."""
    dice_logits: Tensor
    """Like `word_logits`, but trained by the Dice loss, which is a soft F1."""
    span_logits: SpanLogits
    label_logits: Tensor
    """(row_count, label_count)"""


class SpanTaggerNetwork(WordTaggerNetwork):
    """Averages three heads, which together validate better than any one of them."""

    def __init__(self, preprocessor: Preprocessor, config: ModelConfig, label_count: int) -> None:
        super().__init__(preprocessor, config, label_count, head_count=5)
        self.label_gate = nn.Linear(label_count, _HIDDEN_SIZE)

    def forward(self, text: TextBatch) -> SpanTaggerOutput:
        word_vectors, text_vectors, label_logits = self.encode_text(_drop_inputs(text) if self.training else text)
        # A word can be evidence for one label and not for another.
        gates = 1 + self.label_gate(label_logits.softmax(dim=1).detach())[text.row_indices]
        logits = pad_packed(self.rationale_head(gelu(word_vectors * gates + text_vectors)), text.mask)
        word_logits, dice_logits, start, end, inside = logits.unbind(dim=2)
        span_logits = SpanLogits(start, end, _INSIDE_SCALE * inside, text.mask)
        return SpanTaggerOutput(word_logits, dice_logits, span_logits, label_logits)

    def compute_probabilities(self, text: TextBatch) -> Tensor:
        output = self.forward(text)
        total = output.word_logits.sigmoid() + output.dice_logits.sigmoid() + output.span_logits.compute_marginals()
        return total[text.mask] / 3


def _drop_inputs(text: TextBatch) -> TextBatch:
    """Drop lexicon features, and for the whole batch, dimensions of the backbone's states."""
    feature_ids, states = text.word_feature_ids, text.word_states
    is_kept = torch.rand(feature_ids.shape, device=feature_ids.device) > _FEATURE_DROPOUT
    if states is not None:
        states = states.float() * dropout(torch.ones(states.shape[1], device=states.device), _STATE_DROPOUT)
    return replace(text, word_feature_ids=feature_ids * is_kept, word_states=states)
