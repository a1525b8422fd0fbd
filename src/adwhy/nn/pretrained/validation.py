"""Reject a loaded backbone whose features would be random, non-finite or impossible to compute."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.preprocessing.backbone_errors import check_finite_features, summarize_error

Probe = Callable[[Any], Tensor]
"""Computes a network's features of a fixed input, in the way that the caller will use the network."""

_TOLERANCE = 1e-3


@torch.no_grad()
def validate_network(backbone_name: str, network: Any, unloaded_tensors: dict[str, Tensor], probe: Probe) -> None:
    """Raise `InputError` unless `probe(network)` is finite, repeatable and independent of `unloaded_tensors`."""
    try:
        features, repeated_features = probe(network), probe(network)
    except InputError:
        raise
    except Exception as error:  # Each architecture raises its own kinds for inputs that it does not accept.
        architecture, cause = network.config.model_type, summarize_error(error)
        raise InputError(
            Message("nn.unsupported_architecture", backbone=backbone_name, architecture=architecture, cause=cause)
        ) from error
    check_finite_features(backbone_name, features.cpu().numpy())
    if not torch.allclose(features, repeated_features, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise InputError(Message("nn.nondeterministic_backbone", backbone=backbone_name))
    if unloaded_tensors and _affects_features(unloaded_tensors.values(), network, probe):
        raise InputError(
            Message(
                "nn.weights_mismatch",
                backbone=backbone_name,
                count=len(unloaded_tensors),
                example=min(unloaded_tensors),
            )
        )


def _affects_features(tensors: Collection[Tensor], network: Any, probe: Probe) -> bool:
    """Fill `tensors` with NaN and see if it propagates. Many valid checkpoints omit an unused pooler or head."""
    originals = [tensor.clone() for tensor in tensors]
    for tensor in tensors:
        tensor.fill_(torch.nan)
    features = probe(network)
    for tensor, original in zip(tensors, originals, strict=True):
        tensor.copy_(original)
    return not features.isfinite().all()
