"""Pooling layers, which reduce a row's sequence of vectors to one vector.

Each takes `vectors` (row_count, position_count, input_size), `mask` (row_count, position_count) and `condition`
(row_count, condition_size). It returns the pooled vectors, zero for a fully masked row, and each position's weight.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from adwhy.core.model_config import PoolingName
from adwhy.nn.perturbation_sites import AttentionScoreSite
from adwhy.nn.replay import compute_once, visit_site

_ATTENTION_SIZE = 32
_GATE_SCALE = 4.0
"""Lets audience-specific effects be learned before the effects common to all audiences overfit."""


def compute_masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Both have shape (row_count, position_count). A fully masked row is zero."""
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(dim=1) * mask


def _compute_weighted_mean(vectors: Tensor, mask: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    weights = compute_masked_softmax(scores, mask)
    return (weights[:, None] @ vectors)[:, 0], weights


class FieldGate(nn.Linear):
    """Maps a condition to a factor for each dimension of a vector. The factors of the average row are one."""

    def __init__(self, condition_size: int, vector_size: int) -> None:
        super().__init__(condition_size, vector_size, bias=False)

    def forward(self, condition: Tensor) -> Tensor:
        return 1 + _GATE_SCALE * super().forward(condition)


class AttentionPooling(nn.Module):
    """Additive attention: s = v' tanh(W h), then a softmax over the positions."""

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.keys = nn.Linear(input_size, _ATTENTION_SIZE)
        self.query = nn.Linear(_ATTENTION_SIZE, 1, bias=False)

    def compute_scores(self, vectors: Tensor, condition: Tensor) -> Tensor:
        """Return the scores before the softmax, shape (row_count, position_count)."""
        scores: Tensor = self.query(torch.tanh(self.keys(vectors)))
        return scores[..., 0]

    def forward(self, vectors: Tensor, mask: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        scores = compute_once(self.compute_scores, vectors, condition)
        return _compute_weighted_mean(vectors, mask, visit_site(AttentionScoreSite(scores, mask)))


class ConditionalAttentionPooling(AttentionPooling):
    """s = v' tanh(W h + U f), so that the attention depends on the audience or the question.

    Attention weights are positive, so a gate on the pooled vector lets the condition reverse a word's effect.
    """

    def __init__(self, input_size: int, condition_size: int) -> None:
        super().__init__(input_size)
        self.condition_projection = nn.Linear(condition_size, _ATTENTION_SIZE, bias=False)
        self.gate = FieldGate(condition_size, input_size)

    def compute_scores(self, vectors: Tensor, condition: Tensor) -> Tensor:
        scores: Tensor = self.query(
            torch.tanh(compute_once(self.keys, vectors) + self.condition_projection(condition)[:, None])
        )
        return scores[..., 0]

    def forward(self, vectors: Tensor, mask: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        pooled, weights = super().forward(vectors, mask, condition)
        return pooled * self.gate(condition), weights


class MeanPooling(nn.Module):
    def forward(self, vectors: Tensor, mask: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        return _compute_weighted_mean(vectors, mask, vectors.new_zeros(mask.shape))


class MaxPooling(nn.Module):
    """A position's weight is the fraction of dimensions in which it is the maximum."""

    def forward(self, vectors: Tensor, mask: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        pooled, argmax_indices = vectors.masked_fill(~mask[..., None], torch.finfo(vectors.dtype).min).max(dim=1)
        weights = vectors.new_zeros(mask.shape).scatter_add(
            1, argmax_indices, torch.ones_like(pooled) / vectors.shape[2]
        )
        return pooled.masked_fill(~mask.any(dim=1, keepdim=True), 0), weights * mask


def _build_conditional_pooling(input_size: int, condition_size: int) -> AttentionPooling:
    return ConditionalAttentionPooling(input_size, condition_size) if condition_size else AttentionPooling(input_size)


POOLING_FACTORIES: dict[PoolingName, Callable[[int, int], nn.Module]] = {
    "conditional": _build_conditional_pooling,
    "paired": _build_conditional_pooling,
    "plain": lambda input_size, _: AttentionPooling(input_size),
    "mean": lambda *_: MeanPooling(),
    "max": lambda *_: MaxPooling(),
}
"""Each factory takes `input_size` and `condition_size`."""
