"""Neural Interaction Detection (Tsang, Cheng and Liu, ICLR 2018), from the weights of a sparse network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from adwhy.core.progress import ProgressCallback
from adwhy.explain.interactions.sets import IndexSet
from adwhy.nn.batched_mlp import BatchedMLP
from adwhy.nn.devices import use_seed
from adwhy.stats.arrays import Ints
from adwhy.stats.splits import Fold, build_grouped_folds
from adwhy.tasks.interactions.config import InteractionsConfig
from adwhy.tasks.interactions.features import InteractionFeature
from adwhy.training.interaction_learner import (
    DetectionResult,
    InteractionNetwork,
    TrainingData,
    TrainingSchedule,
    build_input_mask,
    train_interaction_network,
)
from adwhy.training.interaction_strengths import compute_interaction_strengths, compute_l1_penalty
from adwhy.training.loop import TrainingLoopConfig
from adwhy.training.soap import SoapOptimizer

_HIDDEN_SIZES, _SUBNETWORK_HIDDEN_SIZES = (140, 100, 60, 20), (10, 10, 10)

_ADAM_SCHEDULE = TrainingSchedule(
    [TrainingLoopConfig(max_epoch_count=30, learning_rate=1e-2, max_epochs_without_improvement=10)],
    batch_size=200,
    steps_per_epoch=50,
    penalty=compute_l1_penalty,
)
_SOAP_SCHEDULE = replace(
    _ADAM_SCHEDULE,
    stages=[
        TrainingLoopConfig(
            max_epoch_count=12, learning_rate=3e-3, max_epochs_without_improvement=12, optimizer_type=SoapOptimizer
        )
    ],
)
_NOISY_LOSS_THRESHOLD = 0.03
"""Below this held-out loss, SOAP finds weak interactions that Adam misses. Above it, Adam's sparser weights win."""


class SubnetworkSumModel(InteractionNetwork):
    """One member: the sum of the joint networks and, as in MLP-M, one main-effect subnetwork per feature."""

    def __init__(self, joint_network: BatchedMLP, training_data: TrainingData) -> None:
        super().__init__(joint_network, training_data.feature_indices)
        self.main_effect_networks = _build_subnetworks(
            training_data, [(feature,) for feature in range(training_data.feature_count)]
        )

    def forward(self, inputs: Tensor, row_indices: Tensor) -> Tensor:
        joint_inputs = self.compute_joint_inputs(inputs, row_indices)
        return torch.cat([self.joint_mlp(joint_inputs), self.main_effect_networks(joint_inputs)]).sum(
            dim=0, keepdim=True
        )


def _build_subnetworks(training_data: TrainingData, index_sets: Sequence[IndexSet]) -> BatchedMLP:
    return BatchedMLP(
        build_input_mask(training_data.feature_indices, index_sets),
        [*_SUBNETWORK_HIDDEN_SIZES, training_data.output_size],
        torch.relu,
    )


def _compute_held_out_loss(network: InteractionNetwork, training_data: TrainingData, fold: Fold) -> float:
    return training_data.compute_loss(network, torch.from_numpy(fold.test_indices)[None]).item()


def select_by_mlp_cutoff(
    training_data: TrainingData, ranked_sets: Sequence[IndexSet], fold: Fold, rng: np.random.Generator
) -> list[IndexSet]:
    """MLP-cutoff: add a subnetwork for each top set, until two consecutive additions do not reduce the loss."""
    schedule = replace(
        _ADAM_SCHEDULE,
        stages=[TrainingLoopConfig(20, 1e-2, max_epochs_without_improvement=4)],
        penalty=lambda _, losses: 0 * losses.sum(),
    )
    best_count, best_loss = 0, np.inf
    for count in range(len(ranked_sets) + 1):
        with use_seed(rng):  # With no sets, the first feature alone is a placeholder.
            network: InteractionNetwork = SubnetworkSumModel(
                _build_subnetworks(training_data, ranked_sets[:count] or [(0,)]), training_data
            )
        network = train_interaction_network(network, training_data, [fold], schedule, rng)
        loss = _compute_held_out_loss(network, training_data, fold)
        if loss < 0.97 * best_loss:
            best_count, best_loss = count, loss
        elif count - best_count >= 2:
            break
    return list(ranked_sets[:best_count])


def detect_with_nid(
    training_data: TrainingData,
    features: Sequence[InteractionFeature],
    duplicate_group_ids: Ints,
    config: InteractionsConfig,
    advance: ProgressCallback,
) -> DetectionResult:
    rng = np.random.default_rng(config.seed)
    fold = build_grouped_folds(duplicate_group_ids, np.zeros_like(duplicate_group_ids), 5, rng)[0]
    for schedule in (_SOAP_SCHEDULE, _ADAM_SCHEDULE):
        with use_seed(rng):
            joint_mlp = BatchedMLP(
                torch.ones(1, training_data.inputs.shape[1]), [*_HIDDEN_SIZES, training_data.output_size], torch.relu
            )
            network = (
                SubnetworkSumModel(joint_mlp, training_data)
                if config.method == "nid"
                else InteractionNetwork(joint_mlp, training_data.feature_indices)
            )
        network = train_interaction_network(
            network, training_data, [fold], schedule, rng, lambda fraction: advance(fraction / 2)
        )
        if _compute_held_out_loss(network, training_data, fold) < _NOISY_LOSS_THRESHOLD:
            break
    pairs, sets = compute_interaction_strengths(network, config.average)
    cutoff_sets = select_by_mlp_cutoff(training_data, list(sets), fold, rng) if config.cutoff else None
    return DetectionResult(network, [fold.test_indices], sets | pairs, cutoff_sets)
