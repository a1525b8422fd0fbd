"""A causal language model as a torch module: the definition that GPUs run and that ONNX graphs are exported from."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.models.decoder import DECODER_ERROR_HINT, DecoderInputs, TokenTree
from adwhy.nn.pretrained.loading import load_pretrained_network
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.stats.arrays import Floats

_ATTENTION_NAME = "adwhy_tree"
_PROBE_IDS = (5, 9, 7, 11)
_MAX_PROBE_ERROR = 0.01


class _TreeAttention:
    """Replaces transformers' attention and cache in one call, so that no past state is copied or repeated by head."""

    def __init__(self, bias: Tensor, past_states: Sequence[Tensor]) -> None:
        self._bias, self._past_states = bias, past_states
        self.new_states: list[Tensor] = []

    def compute_context(self, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
        """The arguments have shape (1, head_count, token_count, head_size). Query heads may share a key head."""
        head_count, key_head_count, head_size = int(query.shape[1]), int(key.shape[1]), int(query.shape[3])
        token_count, index = query.shape[2], len(self.new_states)
        key, value = (states.reshape(key_head_count, -1, head_size) for states in (key, value))
        self.new_states += [key, value]
        if not self._past_states:  # The probe for the states' shape.
            return query.transpose(1, 2)
        past_key, past_value = self._past_states[index : index + 2]
        query = query.reshape(key_head_count, -1, head_size) * scaling
        scores = torch.cat([query @ past_key.transpose(1, 2), query @ key.transpose(1, 2)], dim=2)
        weights = (scores.reshape(head_count, token_count, -1) + self._bias).softmax(dim=2).reshape(scores.shape)
        past_count = past_key.shape[1]
        context = weights[..., :past_count] @ past_value + weights[..., past_count:] @ value
        return context.reshape(1, head_count, -1, head_size).transpose(1, 2)


def _compute_attention(
    _module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: Any, tree: _TreeAttention, **options: Any
) -> tuple[Tensor, None]:
    return tree.compute_context(query, key, value, options.get("scaling") or query.shape[3] ** -0.5), None


class DecoderNetwork(nn.Module):
    """Implements `Decoder`."""

    def __init__(self, transformer: Any) -> None:
        from transformers import AttentionInterface

        super().__init__()
        AttentionInterface.register(_ATTENTION_NAME, _compute_attention)
        transformer.set_attn_implementation(_ATTENTION_NAME)
        self.transformer, self._device = transformer, next(transformer.parameters()).device
        self.eval()
        zero = torch.zeros((1, 1), dtype=torch.int64, device=self._device)
        with torch.no_grad():
            self.state_shape = tuple(self(zero, zero, zero[0], zero)[1].shape)

    def forward(
        self, ids: Tensor, positions: Tensor, output_indices: Tensor, attention_bias: Tensor, *past_states: Tensor
    ) -> tuple[Tensor, Tensor]:
        """See `DecoderInputs`."""
        tree = _TreeAttention(attention_bias, past_states)
        output = self.transformer(
            input_ids=ids, position_ids=positions, logits_to_keep=output_indices, use_cache=False, tree=tree
        )
        return output.logits.flatten(0, 1), torch.stack(tree.new_states)

    @torch.no_grad()
    def compute_outputs(self, inputs: DecoderInputs) -> Sequence[Floats]:
        outputs = self(*(torch.from_numpy(array).to(self._device) for array in inputs.flatten()))
        return [tensor.cpu().numpy() for tensor in outputs]


def load_decoder_network(source: PretrainedSource, device: torch.device) -> DecoderNetwork:
    """Raise `InputError` unless decoding in two steps gives the model's own logits, as it does not for Mamba layers."""
    from transformers import AutoModelForCausalLM

    transformer = load_pretrained_network(
        source, device, torch.float32, DECODER_ERROR_HINT, model_class=AutoModelForCausalLM
    )
    unsupported_error = InputError(Message("nn.decoder_unsupported", name=source.name))
    try:
        with torch.no_grad():
            expected_logits = transformer(input_ids=torch.tensor([_PROBE_IDS], device=device)).logits[0, -1:].cpu()
        network = DecoderNetwork(transformer)
        tree, _ = TokenTree.create_empty(network.state_shape).add_chain(network, _PROBE_IDS[:-1])
        _, logits = tree.add_chain(network, _PROBE_IDS[-1:])
    except (TypeError, ValueError, RuntimeError) as error:
        raise unsupported_error from error
    if not np.allclose(logits, expected_logits.numpy(), atol=_MAX_PROBE_ERROR):
        raise unsupported_error
    return network


get_shared_decoder_network = lru_cache(maxsize=1)(load_decoder_network)
