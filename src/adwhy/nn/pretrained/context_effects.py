"""Estimate, for every word at once, how deleting it changes a score through the other words' states.

A deleted token is no longer a key in any attention head. The resulting change of each head's output has a closed
form, since the softmax renormalizes the remaining keys. One backward pass carries those changes to the score, to
first order. The backward pass is written out, because the ONNX tracer cannot record autograd.
"""

from collections.abc import Callable, Iterable, Iterator
from math import pi, sqrt
from typing import Any

import torch
from torch import Tensor, nn

from adwhy.explain.gradients import ContextBatch
from adwhy.nn.pretrained.text_network import resolve_layer_groups
from adwhy.preprocessing.encoders import LayerGroups
from adwhy.stats.arrays import Floats

_POOLING_EPSILON = 1e-5
"""The default of torch's `layer_norm`, which `pool_word_states` uses."""
_MIN_KEPT_WEIGHT = 1e-20
_BATCH_TOKEN_COUNTS = {"cpu": 512, "cuda": 8192, "mps": 2048}

Backward = Callable[[Tensor], Tensor]
"""Maps the gradient of an output to the gradient of its input."""


class ContextEffectNetwork(nn.Module):
    """Implements `ContextEffectRuntime` for a transformer with BERT's layers."""

    def __init__(self, transformer: Any, layer_groups: LayerGroups | None) -> None:
        super().__init__()
        self._layer_groups = resolve_layer_groups(layer_groups, len(transformer.encoder.layer))
        self.embeddings = transformer.embeddings
        self.layers = transformer.encoder.layer[: max(map(max, self._layer_groups))]
        self._hidden_size = transformer.config.hidden_size
        self.state_size = self._hidden_size * len(self._layer_groups)
        self._head_count = transformer.config.num_attention_heads
        self._parameter = next(transformer.parameters()).detach()
        self.batch_token_count = _BATCH_TOKEN_COUNTS[self._parameter.device.type]
        self.eval()

    def forward(self, ids: Tensor, pooling_weights: Tensor, state_gradients: Tensor, kept_masks: Tensor) -> Tensor:
        """Return shape (window_count, max_removal_count). See `ContextBatch`."""
        hidden_states, backward_passes = [self.embeddings(input_ids=ids)], []
        for layer in self.layers:
            attended, attention_backward = self._attend(
                layer.attention, hidden_states[-1], kept_masks[:, None].transpose(-1, -2)
            )
            output, feed_forward_backward = _apply_feed_forward(layer, attended)
            hidden_states.append(output)
            backward_passes.append((feed_forward_backward, attention_backward))

        pooling_gradients: dict[int, Tensor] = {}
        for group_index, group in enumerate(self._layer_groups):
            state_gradient = state_gradients.narrow(2, group_index * self._hidden_size, self._hidden_size)
            first, *others = (hidden_states[index] for index in group)
            _, backward = _normalize(pooling_weights @ sum(others, first) / len(group), _POOLING_EPSILON)
            token_gradient = pooling_weights.transpose(-1, -2) @ backward(state_gradient) / len(group)
            for index in group:
                pooling_gradients[index] = pooling_gradients.get(index, 0) + token_gradient

        gradient, layer_effects = torch.zeros_like(hidden_states[0]), []
        for index, (feed_forward_backward, attention_backward) in reversed(list(enumerate(backward_passes, 1))):
            gradient = gradient + pooling_gradients[index] if index in pooling_gradients else gradient
            gradient, effects = attention_backward(feed_forward_backward(gradient))
            layer_effects.append(effects)
        return torch.stack(layer_effects).sum(dim=0)

    def _attend(
        self, attention: Any, inputs: Tensor, kept_masks: Tensor
    ) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
        """Return the output, and a backward pass that also returns each removal's effect through this layer.

        `kept_masks` has shape (window_count, 1, token_count, max_removal_count).
        """
        projections = (attention.self.query, attention.self.key, attention.self.value)
        head_size = self._hidden_size // self._head_count

        def split_heads(vectors: Tensor) -> Tensor:
            return vectors.reshape(vectors.shape[0], -1, self._head_count, head_size).transpose(1, 2)

        queries, keys, values = (split_heads(projection(inputs)) for projection in projections)
        weights = (queries @ keys.transpose(-1, -2) / sqrt(head_size)).softmax(dim=3)
        residual = inputs + attention.output.dense(_merge_heads(weights @ values))
        output, normalization_backward = _apply_layer_norm(attention.output.LayerNorm, residual)

        def backward(output_gradient: Tensor) -> tuple[Tensor, Tensor]:
            gradient = normalization_backward(output_gradient)
            head_gradients = split_heads(gradient @ attention.output.dense.weight)
            weighted = weights * (head_gradients @ values.transpose(-1, -2))
            score_gradients = weighted - weights * weighted.sum(dim=3, keepdim=True)
            # For each query token, the mean of gradient x value over all keys, minus that over the kept keys.
            changes = -(score_gradients @ kept_masks) / (weights @ kept_masks + _MIN_KEPT_WEIGHT)
            effects = (changes.sum(dim=1) * kept_masks[:, 0]).sum(dim=1)
            scaled = score_gradients / sqrt(head_size)
            projected_gradients = (
                scaled @ keys,
                scaled.transpose(-1, -2) @ queries,
                weights.transpose(-1, -2) @ head_gradients,
            )
            for projection, projected_gradient in zip(projections, projected_gradients, strict=True):
                gradient = gradient + _merge_heads(projected_gradient) @ projection.weight
            return gradient, effects

        return output, backward

    @torch.no_grad()
    def estimate_effects(self, batches: Iterable[ContextBatch]) -> Iterator[Floats]:
        for ids, *arrays in batches:
            inputs = (torch.from_numpy(array).to(self._parameter) for array in arrays)
            yield self(torch.from_numpy(ids).to(self._parameter.device), *inputs).float().cpu().numpy()


def _merge_heads(vectors: Tensor) -> Tensor:
    return vectors.transpose(1, 2).flatten(2)


def _apply_feed_forward(layer: Any, inputs: Tensor) -> tuple[Tensor, Backward]:
    preactivations = layer.intermediate.dense(inputs)
    normal_cdf = 0.5 * torch.erf(preactivations * sqrt(0.5)) + 0.5
    residual = inputs + layer.output.dense(preactivations * normal_cdf)
    output, normalization_backward = _apply_layer_norm(layer.output.LayerNorm, residual)

    def backward(output_gradient: Tensor) -> Tensor:
        gradient = normalization_backward(output_gradient)
        gelu_slopes = normal_cdf + preactivations * torch.exp(-0.5 * preactivations * preactivations) / sqrt(2 * pi)
        hidden_gradient: Tensor = gelu_slopes * (gradient @ layer.output.dense.weight)
        return torch.add(gradient, hidden_gradient @ layer.intermediate.dense.weight)

    return output, backward


def _apply_layer_norm(layer_norm: nn.LayerNorm, inputs: Tensor) -> tuple[Tensor, Backward]:
    normalized, backward = _normalize(inputs, layer_norm.eps)
    return normalized * layer_norm.weight + layer_norm.bias, lambda gradient: backward(gradient * layer_norm.weight)


def _normalize(inputs: Tensor, epsilon: float) -> tuple[Tensor, Backward]:
    centered = inputs - inputs.mean(dim=-1, keepdim=True)
    std = ((centered * centered).mean(dim=-1, keepdim=True) + epsilon).sqrt()
    normalized = centered / std

    def backward(gradient: Tensor) -> Tensor:
        projection = normalized * (gradient * normalized).mean(dim=-1, keepdim=True)
        return (gradient - gradient.mean(dim=-1, keepdim=True) - projection) / std

    return normalized, backward
