"""Train the networks of an interaction search, each without the rows that it is tested on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from adwhy.core.progress import ProgressCallback
from adwhy.explain.interactions.sets import IndexSet
from adwhy.nn.batched_mlp import BatchedMLP
from adwhy.stats.arrays import Ints
from adwhy.stats.splits import Fold
from adwhy.training.loop import TrainingLoopConfig, train_network

_MAX_VALIDATION_ROW_COUNT = 2500


@dataclass(frozen=True)
class TrainingData:
    inputs: Tensor
    """(row_count, input_size)"""
    feature_indices: Tensor
    """(input_size,): the feature index of each input column."""
    targets: Tensor
    """(row_count,): standardized values as floats, or label indices as integers."""
    row_weights: Tensor
    """(row_count,), with mean 1."""

    @property
    def output_size(self) -> int:
        """1 for a value. For a label, one log-odds for each label against the first."""
        return 1 if self.targets.is_floating_point() else int(self.targets.max())

    @property
    def feature_count(self) -> int:
        return int(self.feature_indices.max()) + 1

    def compute_loss(self, network: "InteractionNetwork", row_indices: Tensor) -> Tensor:
        """Return each member's mean squared error or cross-entropy on `row_indices` (member_count, batch_size)."""
        output, target = network(self.inputs, row_indices), self.targets[row_indices]
        if target.is_floating_point():
            return torch.mean((output[..., 0] - target) ** 2 * self.row_weights[row_indices], dim=1)
        logits = nn.functional.pad(output, (1, 0)).transpose(1, 2)
        return nn.functional.cross_entropy(logits, target, reduction="none").mean(dim=1)


def build_input_mask(feature_indices: Tensor, feature_sets: Sequence[Sequence[int]]) -> Tensor:
    """Return which input columns belong to each feature set, shape (set_count, input_size)."""
    return torch.stack([torch.isin(feature_indices, torch.tensor(feature_set)) for feature_set in feature_sets])


class InteractionNetwork(nn.Module):
    """All members of an ensemble. Interactions are derived from `joint_mlp` only."""

    def __init__(self, joint_mlp: BatchedMLP, feature_indices: Tensor) -> None:
        super().__init__()
        self.joint_mlp = joint_mlp
        self.feature_indices = feature_indices
        """The feature index of each input of `joint_mlp`."""

    def compute_joint_inputs(self, inputs: Tensor, row_indices: Tensor) -> Tensor:
        """Gather `row_indices` (member_count, batch_size) as (member_count, batch_size, joint_input_size)."""
        return nn.functional.embedding(row_indices, inputs)

    def forward(self, inputs: Tensor, row_indices: Tensor) -> Tensor:
        """Return shape (member_count, batch_size, output_size)."""
        return torch.as_tensor(self.joint_mlp(self.compute_joint_inputs(inputs, row_indices)))


@dataclass(frozen=True)
class DetectionResult:
    """The trained network of a detection method."""

    network: InteractionNetwork
    held_out_indices: Sequence[Ints]
    """For each member, the rows that it was not trained on."""
    strengths: Mapping[IndexSet, float] | None = None
    """The method's strength for every pair and for its selected sets. If None, mixed differences are used."""
    cutoff_sets: Sequence[IndexSet] | None = None


@dataclass(frozen=True)
class TrainingSchedule:
    """An epoch has `steps_per_epoch` batches whatever the row count, which bounds the time of a search."""

    stages: Sequence[TrainingLoopConfig]
    batch_size: int
    steps_per_epoch: int
    penalty: Callable[[InteractionNetwork, Tensor], Tensor]
    """The regularization term, given the network and its members' losses."""


def train_interaction_network(
    interaction_network: InteractionNetwork,
    training_data: TrainingData,
    folds: Sequence[Fold],
    schedule: TrainingSchedule,
    rng: np.random.Generator,
    advance: ProgressCallback = lambda _: None,
) -> InteractionNetwork:
    """Train one member per fold. `advance` receives a total of 1."""

    def compute_objective(network: InteractionNetwork, row_indices: Tensor) -> Tensor:
        losses = training_data.compute_loss(network, row_indices)
        return losses.sum() + schedule.penalty(network, losses.detach()) if network.training else losses.sum()

    def sample_batches() -> Sequence[Tensor]:
        shape = (schedule.steps_per_epoch, min(schedule.batch_size, len(folds[0].train_indices)))
        return torch.from_numpy(np.stack([rng.choice(fold.train_indices, shape) for fold in folds], axis=1)).unbind()

    validation_row_count = min(_MAX_VALIDATION_ROW_COUNT, *(len(fold.test_indices) for fold in folds))
    validation_batches = [
        torch.from_numpy(np.stack([rng.permutation(fold.test_indices)[:validation_row_count] for fold in folds]))
    ]
    for stage in schedule.stages:
        interaction_network = train_network(
            interaction_network,
            compute_objective,
            sample_batches,
            validation_batches,
            stage,
            lambda fraction: advance(fraction / len(schedule.stages)),
        )
    return interaction_network
