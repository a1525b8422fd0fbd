"""A trunk whose attention is each word's share of the evidence for the prediction.

Softmax attention can give a large weight to a word whose value is average, so its weights say little about effects.
Here the words' vectors are summed and reach the heads linearly. Each word then adds its own term to the output, and
its weight is that term's share of their total magnitude. `training/alignment.py` makes the term equal to the effect
of deleting the word, which also changes the other words' vectors.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, pad

from adwhy.core.model_config import ModelConfig
from adwhy.nn.batches import Batch, TextBatch
from adwhy.nn.field_encoder import FieldEncoder
from adwhy.nn.heads import Head, LabelHead
from adwhy.nn.inputs import AttentionWeights, TrunkOutput
from adwhy.nn.perturbation_sites import AttentionScoreSite
from adwhy.nn.pooling import FieldGate, compute_masked_softmax
from adwhy.nn.replay import visit_site
from adwhy.nn.text_encoders import build_word_encoder, pad_packed
from adwhy.preprocessing.preprocessor import Preprocessor

_DROPOUT, _WORD_DROPOUT = 0.5, 0.15
_WORD_SCALE = 0.25
"""Gives the sum of a short text's vectors about the norm of one vector."""
_INITIAL_EMBEDDING_SCALE = 0.1
"""A rare word keeps its random initial embedding, whose term would add noise to the sum."""
_MIN_MAGNITUDE = 1e-9


class AlignedTrunk(nn.Module):
    """Its vector has the sum of each text input's word vectors, then the vector of `other_trunk`.

    `other_trunk` reads the fields and media, and has size `other_size`.
    """

    def __init__(
        self, preprocessor: Preprocessor, config: ModelConfig, other_trunk: nn.Module | None, other_size: int
    ) -> None:
        super().__init__()
        self.encoder, self.field_encoder = build_word_encoder(preprocessor, config), FieldEncoder(preprocessor)
        self.encoder.word_embedding.weight.data *= _INITIAL_EMBEDDING_SCALE
        word_size, field_size = self.encoder.output_size, self.field_encoder.output_size
        is_gated = field_size and config.architecture.pooling == "conditional"
        self.gate = FieldGate(field_size, word_size) if is_gated else None
        self.other_trunk = other_trunk
        self.text_size = word_size * len(preprocessor.text_inputs)
        self.output_size = self.text_size + other_size

    def encode_words(self, batch: Batch) -> list[Tensor]:
        """Return each text input's vectors, shape (row_count, max_word_count, word_size), with zero padding."""
        scale = _WORD_SCALE * self.gate(self.field_encoder(batch))[:, None] if self.gate else _WORD_SCALE
        return [scale * pad_packed(self.encoder(_drop_pair_features(text)), text.mask) for text in batch.texts]

    def forward(self, batch: Batch, word_vectors: Sequence[Tensor], head: Head) -> TrunkOutput:
        """`word_vectors` come from `encode_words`. The attention measures the evidence for the outcome of `head`."""
        vectors, word_weights = [], []
        for text, words, scores in zip(batch.texts, word_vectors, self._score_words(word_vectors, head), strict=True):
            weights = compute_masked_softmax(visit_site(AttentionScoreSite(scores, text.mask)), text.mask)
            # This ratio is one, unless an audit has shifted the scores.
            scales = weights / compute_masked_softmax(scores, text.mask).clamp(min=torch.finfo(scores.dtype).tiny)
            pooled = (dropout(scales, _WORD_DROPOUT, self.training)[:, None] @ words)[:, 0]
            vectors.append(dropout(pooled, _DROPOUT, self.training))
            word_weights.append(weights)
        frame_weights = []
        if self.other_trunk:
            other_vector, other_attention = self.other_trunk(
                Batch((), batch.category_ids, batch.numeric_features, batch.media)
            )
            vectors.append(other_vector)
            frame_weights = other_attention.frames
        return TrunkOutput(torch.cat(vectors, dim=1), AttentionWeights(word_weights, frame_weights, None))

    @torch.no_grad()
    def _score_words(self, word_vectors: Sequence[Tensor], head: Head) -> list[Tensor]:
        """Return the log magnitude of each word's evidence, shape (row_count, max_word_count) for each text input."""
        head_weights = head.weight[:, : self.text_size].split(self.encoder.output_size, dim=1)
        evidence = [words @ weight.T for words, weight in zip(word_vectors, head_weights, strict=True)]
        if isinstance(head, LabelHead):
            logits = torch.cat(evidence, dim=1).sum(dim=1) + head.bias + head.log_prior
            evidence = [terms @ _compute_log_odds_gradient(logits)[..., None] for terms in evidence]
        return [(terms.square().sum(dim=2).sqrt() + _MIN_MAGNITUDE).log() for terms in evidence]


def _drop_pair_features(text: TextBatch) -> TextBatch:
    """A pair is a feature of its first word, so deleting its second word would change another word's term."""
    return replace(text, word_feature_ids=pad(text.word_feature_ids[:, 1:], (1, 0)))


def _compute_log_odds_gradient(logits: Tensor) -> Tensor:
    """Differentiate the log-odds of each row's most probable label. Both shapes are (row_count, label_count)."""
    is_predicted = torch.arange(logits.shape[1], device=logits.device) == logits.argmax(dim=1, keepdim=True)
    return is_predicted.to(logits.dtype) - compute_masked_softmax(logits, ~is_predicted)
