"""The training loop, with early stopping and weight averaging."""

import copy
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from adwhy.backends.torch.distributed import all_reduce_sum
from adwhy.core import distributed
from adwhy.nn.devices import get_random_state, restore_random_state
from adwhy.training.checkpoints import Checkpoint
from adwhy.training.optimizers import AdamW, Optimizer

NetworkT = TypeVar("NetworkT", bound=nn.Module)
BatchT = TypeVar("BatchT")
BatchT_co = TypeVar("BatchT_co", covariant=True)


class EpochBatches(Protocol[BatchT_co]):
    """A sized iterable of batches, which need not all be in memory."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[BatchT_co]: ...


@dataclass(frozen=True)
class TrainingLoopConfig:
    max_epoch_count: int
    learning_rate: float
    max_epochs_without_improvement: int
    """Training stops after this many epochs without a lower validation loss."""
    weight_decay: float = 0.0
    allow_initial_weights: bool = False
    """Whether the initial weights are returned if no epoch improves on them."""
    optimizer_type: type[Optimizer] = AdamW


def train_network(
    network: NetworkT,
    objective: Callable[[NetworkT, BatchT], Tensor],
    sampler: Callable[[], EpochBatches[BatchT]],
    validation_batches: Sequence[BatchT],
    loop_config: TrainingLoopConfig,
    advance: Callable[[float], None] = lambda _: None,
) -> NetworkT:
    """Minimize `objective`, the summed loss of a batch, over the batches that `sampler` draws for each epoch.

    Validate and return a moving average of the weights over about one epoch, which has lower variance than any single
    step's weights. `advance` receives a total of 1. Distributed processes shard the batches and sum their gradients.
    """
    state, checkpoint = _TrainingState(network, loop_config), Checkpoint()

    @torch.no_grad()
    def compute_validation_loss() -> float:
        local_loss = sum(
            float(objective(state.averaged_network, batch)) for batch in distributed.shard_items(validation_batches)
        )
        all_reduce_sum([total := torch.tensor(local_loss, dtype=torch.float64)])
        return float(total)

    if saved_state := checkpoint.load():
        state.load_state(saved_state)
        for _ in range(state.epoch_count):  # Advance the sampler's random state to where it was saved.
            deque(sampler(), maxlen=0)
    elif loop_config.allow_initial_weights:
        state.update_best_weights(compute_validation_loss())
    remaining_progress = 1.0
    network.train()
    while (
        state.epoch_count < loop_config.max_epoch_count
        and state.epochs_without_improvement < loop_config.max_epochs_without_improvement
    ):
        batches = sampler()
        step_count = math.ceil(len(batches) / distributed.get_world_size())
        for _, batch in zip_longest(range(step_count), distributed.shard_items(batches)):
            state.update_weights(None if batch is None else objective(network, batch), 1 / (1 + step_count))
        state.epoch_count += 1
        state.epochs_without_improvement += 1
        state.update_best_weights(compute_validation_loss())
        if checkpoint.is_due:
            checkpoint.save(state.export_state())
        progress_step = remaining_progress / min(
            loop_config.max_epoch_count - state.epoch_count + 1, 2 * loop_config.max_epochs_without_improvement
        )
        advance(progress_step)
        remaining_progress -= progress_step
    advance(remaining_progress)
    return state.restore_best_network()


class _TrainingState(Generic[NetworkT]):
    """The mutable state of a training run."""

    def __init__(self, network: NetworkT, loop_config: TrainingLoopConfig) -> None:
        groups = _group_by_learning_rate(network, loop_config.learning_rate).items()
        self._optimizers = [
            loop_config.optimizer_type(parameters, learning_rate, loop_config.weight_decay)
            for learning_rate, parameters in groups
        ]
        self._trainable_parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.averaged_network = copy.deepcopy(network).eval()
        self._current_weights = _list_float_tensors(network)
        self._averaged_weights = _list_float_tensors(self.averaged_network)
        self._best_weights, self._best_loss = self._averaged_weights, math.inf
        self.epoch_count = self.epochs_without_improvement = 0

    def update_weights(self, loss: Tensor | None, averaging_rate: float) -> None:
        """Take one step and update the moving average. `loss` is None in a process that has no batch left."""
        for parameter in self._trainable_parameters:
            parameter.grad = None
        if loss is not None:
            loss.backward()
        if distributed.get_world_size() > 1:
            gradients = [
                torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                for parameter in self._trainable_parameters
            ]
            all_reduce_sum(gradients)
            for parameter, gradient in zip(self._trainable_parameters, gradients, strict=True):
                parameter.grad = gradient
        for optimizer in self._optimizers:
            optimizer.step()
        for averaged, current in zip(self._averaged_weights, self._current_weights, strict=True):
            averaged.lerp_(current, averaging_rate)

    def update_best_weights(self, validation_loss: float) -> None:
        if validation_loss < self._best_loss:
            self._best_weights = [tensor.clone() for tensor in self._averaged_weights]
            self._best_loss, self.epochs_without_improvement = validation_loss, 0

    def restore_best_network(self) -> NetworkT:
        """Broadcast the main process's best weights, since batch norm statistics differ between processes."""
        for averaged, best in zip(self._averaged_weights, self._best_weights, strict=True):
            averaged.copy_(best if distributed.is_main_process() else torch.zeros_like(best))
        all_reduce_sum(self._averaged_weights)
        return self.averaged_network

    def _get_mutable_tensors(self) -> dict[str, Tensor]:
        tensor_groups: dict[str, Sequence[Tensor]] = {
            "current": self._current_weights,
            "averaged": self._averaged_weights,
            "best": self._best_weights,
        }
        for optimizer_index, optimizer in enumerate(self._optimizers):
            tensor_groups |= {f"{name} {optimizer_index}": tensors for name, tensors in optimizer.state.items()}
        return {
            f"{name} {index}": tensor for name, tensors in tensor_groups.items() for index, tensor in enumerate(tensors)
        }

    def export_state(self) -> dict[str, Tensor]:
        return self._get_mutable_tensors() | {
            "progress": torch.tensor(
                [self.epoch_count, self.epochs_without_improvement, self._best_loss], dtype=torch.float64
            ),
            **{f"random {index}": tensor for index, tensor in enumerate(get_random_state())},
        }

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        epoch_count, epochs_without_improvement, self._best_loss = tensors["progress"].tolist()
        self.epoch_count, self.epochs_without_improvement = int(epoch_count), int(epochs_without_improvement)
        self._best_weights = [tensor.clone() for tensor in self._averaged_weights]
        for name, tensor in self._get_mutable_tensors().items():
            tensor.copy_(tensors[name])
        restore_random_state(
            [tensors.get(f"random {index}", current_state) for index, current_state in enumerate(get_random_state())]
        )


def _group_by_learning_rate(network: nn.Module, default_learning_rate: float) -> dict[float, list[Tensor]]:
    """Group the trainable parameters. A module's `learning_rate` attribute, as on a backbone, overrides the default."""
    modules: list[Any] = [module for module in network.modules() if hasattr(module, "learning_rate")]
    overrides = {parameter: module.learning_rate for module in modules for parameter in module.parameters()}
    groups: dict[float, list[Tensor]] = defaultdict(list)
    for parameter in network.parameters():
        if parameter.requires_grad:
            groups[overrides.get(parameter, default_learning_rate)].append(parameter)
    return groups


def _list_float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
