"""The loss of a network's heads, with or without a perturbation."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from adwhy.nn.batches import build_batch
from adwhy.nn.creative import CreativeNetwork
from adwhy.nn.heads import Head
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.training.perturbation import HeadOutputs, Perturbation

_DISTILLATION_WEIGHT = 10.0
"""Relative to the observed outcomes, which are far noisier than the teacher's predictions."""


def compute_supervised_loss(
    heads: Mapping[str, Head],
    predict: Callable[[], HeadOutputs],
    targets: HeadOutputs,
    group_ids: Tensor,
    perturbation: Perturbation | None,
) -> Tensor:
    """Return the summed loss of one batch. `predict` may be called repeatedly, and must use the same batch."""

    def compute_loss(outputs: HeadOutputs) -> Tensor:
        return torch.stack(
            [head.compute_loss(outputs[name], targets[name], group_ids) for name, head in heads.items()]
        ).sum()

    if perturbation is None:
        return compute_loss(predict())
    return perturbation.compute_loss(predict, compute_loss, build_divergence_function(heads, targets))


def compute_distillation_loss(
    heads: Mapping[str, Head], teacher_outputs: HeadOutputs, outputs: HeadOutputs, targets: HeadOutputs
) -> Tensor:
    return _DISTILLATION_WEIGHT * build_divergence_function(heads, targets)(teacher_outputs, outputs)


def compute_unlabeled_loss(
    network: CreativeNetwork, unlabeled_rows: EncodedRows, targets: HeadOutputs, perturbation: Perturbation
) -> Tensor:
    """Return the virtual adversarial loss of a random unlabeled batch, as large as the batch of `targets`."""
    target = next(iter(targets.values()))
    batch = build_batch(unlabeled_rows, torch.randint(len(unlabeled_rows), (len(target),)).numpy(), target.device)
    return perturbation.compute_loss(
        lambda: network(batch).head_outputs, None, build_divergence_function(network.heads, targets)
    )


def build_divergence_function(
    heads: Mapping[str, Head], targets: HeadOutputs
) -> Callable[[HeadOutputs, HeadOutputs], Tensor]:
    mean_targets = {name: target.mean(dim=0) for name, target in targets.items()}
    return lambda clean, perturbed: torch.stack(
        [head.compute_divergence(clean[name], perturbed[name], mean_targets[name]) for name, head in heads.items()]
    ).sum()
