"""Low-rank updates of a backbone's linear layers (LoRA), which are small enough to be saved with a model."""

import base64
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from adwhy.core.errors import InputError
from adwhy.core.messages import Message

_RANK = 8


class LowRankUpdate(nn.Module):
    """Adds `up @ down` to a linear layer's weight, through a hook. It starts at zero."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(_RANK, layer.in_features) / layer.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, _RANK))
        layer.register_forward_hook(self._add_update)

    def _add_update(self, _layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return output + inputs[0] @ self.down.T @ self.up.T


def attach_updates(transformer: nn.Module) -> dict[str, LowRankUpdate]:
    return {name: LowRankUpdate(layer) for name, layer in transformer.named_modules() if isinstance(layer, nn.Linear)}


def serialize_updates(updates: dict[str, LowRankUpdate]) -> str:
    """Return safetensors in Base64."""
    tensors = {
        f"{layer_name}.{name}": parameter.detach().half().cpu()
        for layer_name, update in updates.items()
        for name, parameter in update.named_parameters()
    }
    return base64.b64encode(safetensors.torch.save(tensors)).decode()


@torch.no_grad()
def merge_updates(transformer: Any, serialized_updates: str) -> None:
    """Add the result of `serialize_updates` to the weights, so that the backbone runs as fast as before."""
    try:
        tensors = safetensors.torch.load(base64.b64decode(serialized_updates))
        for name in (key.removesuffix(".up") for key in tensors if key.endswith(".up")):
            weight = transformer.get_submodule(name).weight
            weight += (tensors[f"{name}.up"].float() @ tensors[f"{name}.down"].float()).to(weight)
    except (ValueError, KeyError, AttributeError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(Message("nn.adapter_damaged")) from error
