"""Optimizers built on torch's functional updates. Torch's optimizer classes import its compiler, which is slow."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd


class Optimizer(Protocol):
    state: Mapping[str, Sequence[Tensor]]
    """The tensors that a checkpoint saves, and restores in place."""

    def __init__(self, parameters: Sequence[Tensor], learning_rate: float, weight_decay: float) -> None: ...

    def step(self) -> None:
        """Update the parameters that have gradients."""


class _BaseOptimizer:
    _STATE_NAMES: tuple[str, ...]

    def __init__(self, parameters: Sequence[Tensor], learning_rate: float, weight_decay: float) -> None:
        self._parameters, self._learning_rate, self._weight_decay = parameters, learning_rate, weight_decay
        self.state: Mapping[str, Sequence[Tensor]] = {
            name: [
                parameter.new_zeros(()) if name == "steps" else torch.zeros_like(parameter) for parameter in parameters
            ]
            for name in self._STATE_NAMES
        }

    def _collect_update_tensors(self) -> list[list[Tensor]]:
        """Return the parameters that have gradients, their gradients, and one list per state name."""
        rows = zip(self._parameters, *self.state.values(), strict=True)
        active_rows = [(parameter, parameter.grad, *state) for parameter, *state in rows if parameter.grad is not None]
        return [[row[index] for row in active_rows] for index in range(2 + len(self._STATE_NAMES))]


class AdamW(_BaseOptimizer):
    _STATE_NAMES = ("mean", "square", "steps")

    @torch.no_grad()
    def step(self) -> None:
        parameters, gradients, first_moments, second_moments, step_counts = self._collect_update_tensors()
        adamw(
            parameters, gradients, first_moments, second_moments, [], step_counts,
            fused=True, amsgrad=False, maximize=False,
            lr=self._learning_rate, weight_decay=self._weight_decay, beta1=0.9, beta2=0.999, eps=1e-8,
        )  # fmt: skip


class MomentumSGD(_BaseOptimizer):
    """Plain SGD with a momentum of 0.9."""

    _STATE_NAMES = ("velocity",)

    @torch.no_grad()
    def step(self) -> None:
        parameters, gradients, velocities = self._collect_update_tensors()
        sgd(
            parameters, gradients, [*velocities], fused=True, nesterov=False, maximize=False,
            lr=self._learning_rate, weight_decay=self._weight_decay, momentum=0.9, dampening=0,
        )  # fmt: skip
