"""A frozen language model as a torch module: the definition that GPUs run and that ONNX graphs are exported from."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.nn.devices import resolve_backbone_dtype
from adwhy.nn.pretrained.adapters import merge_updates
from adwhy.nn.pretrained.loading import load_pretrained_network
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT, LayerGroups
from adwhy.preprocessing.pretrained import AdaptedSource, PretrainedSource
from adwhy.preprocessing.window_tokenizer import TokenBatch
from adwhy.stats.arrays import Floats

_BATCH_TOKEN_COUNTS = {"cpu": 1024, "cuda": 32_768, "mps": 8192}
_PROBE_TOKEN_COUNT = 8


class WordStateNetwork(nn.Module):
    """Implements `WordStateRuntime`."""

    def __init__(self, transformer: Any, layer_groups: LayerGroups | None) -> None:
        super().__init__()
        self.transformer, self._layer_groups = transformer, layer_groups
        self._device = next(transformer.parameters()).device
        self.batch_token_count = _BATCH_TOKEN_COUNTS[self._device.type]
        self.eval()

    def forward(self, ids: Tensor, pooling_weights: Tensor) -> Tensor:
        """Return float32 states, shape (window_count, max_word_count, state_size). See `TokenBatch`."""
        hidden_states = self.transformer(input_ids=ids, output_hidden_states=True).hidden_states
        return pool_word_states(hidden_states, pooling_weights, self._layer_groups)

    @torch.no_grad()
    def encode_batches(self, batches: Iterable[TokenBatch]) -> Iterator[Floats]:
        for batch in batches:
            inputs = (torch.from_numpy(array).to(self._device) for array in (batch.ids, batch.pooling_weights))
            yield self(*inputs).half().cpu().numpy()


def resolve_layer_groups(layer_groups: LayerGroups | None, depth: int) -> LayerGroups:
    return layer_groups or (tuple(range(depth * 5 // 12, depth * 10 // 12 + 1)), (depth,))


def pool_word_states(
    hidden_states: Sequence[Tensor], pooling_weights: Tensor, layer_groups: LayerGroups | None = None
) -> Tensor:
    """Concatenate each word's normalized mean over its tokens and each group's layers."""
    word_states = []
    for group in resolve_layer_groups(layer_groups, len(hidden_states) - 1):
        first_layer, *other_layers = (hidden_states[index].float() for index in group)
        states = pooling_weights @ sum(other_layers, first_layer) / len(group)
        word_states.append(layer_norm(states, [int(states.shape[-1])]))
    return torch.cat(word_states, dim=-1)


def load_transformer(source: PretrainedSource, device: torch.device, dtype: torch.dtype) -> Any:
    """Return the validated transformers module."""

    def compute_probe_states(transformer: Any) -> Any:
        ids = torch.arange(_PROBE_TOKEN_COUNT, device=device)[None]
        return WordStateNetwork(transformer, None)(ids, torch.eye(_PROBE_TOKEN_COUNT, device=device))

    with progress.track_progress(Message("nn.loading_language_model"), 1):
        transformer = load_pretrained_network(source, device, dtype, TEXT_ERROR_HINT, compute_probe_states)
    if isinstance(source, AdaptedSource):
        merge_updates(transformer, source.adapter)
    return transformer


@lru_cache(maxsize=2)
def get_shared_transformer(source: PretrainedSource, device: torch.device) -> Any:
    """Return the frozen module that all models in this process share."""
    return load_transformer(source, device, resolve_backbone_dtype(device))
