"""Smooth networks added to an additive model, analyzed by their mixed differences."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from adwhy.core.progress import ProgressCallback
from adwhy.nn.batched_mlp import BatchedMLP
from adwhy.nn.devices import use_seed
from adwhy.stats.arrays import Ints
from adwhy.stats.splits import build_grouped_folds
from adwhy.tasks.interactions.config import InteractionsConfig
from adwhy.tasks.interactions.features import InteractionFeature
from adwhy.training.interaction_learner import (
    DetectionResult,
    InteractionNetwork,
    TrainingData,
    TrainingSchedule,
    train_interaction_network,
)
from adwhy.training.loop import TrainingLoopConfig
from adwhy.training.soap import SoapOptimizer

_MEMBER_COUNT, _HIDDEN_SIZES, _BATCH_SIZE = 3, (64, 32, 32), 256
_TRAINING_STAGES = ((1000, 1e-2), (300, 2e-3))
"""The maximum step count and the learning rate of each stage."""
_L1_COEFFICIENT = 0.003


class SmoothInteractionModel(InteractionNetwork):
    """Each feature also enters through a learned curve, which can bend more sharply than SiLU units."""

    def __init__(self, training_data: TrainingData, features: Sequence[InteractionFeature]) -> None:
        feature_indices = torch.cat([training_data.feature_indices, torch.arange(len(features))])
        input_mask = torch.ones(_MEMBER_COUNT, len(feature_indices))
        super().__init__(
            BatchedMLP(input_mask, [*_HIDDEN_SIZES, training_data.output_size], nn.functional.silu), feature_indices
        )
        basis_sizes = torch.tensor([feature.main_effect_basis.shape[1] for feature in features])
        self._basis = torch.from_numpy(np.hstack([feature.main_effect_basis for feature in features]))
        self._basis_feature_incidence = torch.eye(len(features)).repeat_interleave(basis_sizes, dim=0)
        self.curve_weights = nn.Parameter(torch.zeros(_MEMBER_COUNT, len(self._basis_feature_incidence), 1))
        self.main_effect_weights = nn.Parameter(
            torch.zeros(_MEMBER_COUNT, len(self._basis_feature_incidence), training_data.output_size)
        )

    def _compute_inputs_and_main_effects(self, inputs: Tensor, row_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the inputs of `joint_mlp`, and the sum of the main effects."""
        weights = torch.cat([self.curve_weights * self._basis_feature_incidence, self.main_effect_weights], dim=2)
        curves, main_effects = (nn.functional.embedding(row_indices, self._basis) @ weights).tensor_split(
            [self._basis_feature_incidence.shape[1]], 2
        )
        return torch.cat([super().compute_joint_inputs(inputs, row_indices), curves], dim=2), main_effects

    def compute_joint_inputs(self, inputs: Tensor, row_indices: Tensor) -> Tensor:
        return self._compute_inputs_and_main_effects(inputs, row_indices)[0]

    def forward(self, inputs: Tensor, row_indices: Tensor) -> Tensor:
        joint_inputs, main_effects = self._compute_inputs_and_main_effects(inputs, row_indices)
        return torch.as_tensor(self.joint_mlp(joint_inputs) + main_effects)


def detect_with_smooth_networks(
    training_data: TrainingData,
    features: Sequence[InteractionFeature],
    duplicate_group_ids: Ints,
    config: InteractionsConfig,
    advance: ProgressCallback,
) -> DetectionResult:
    rng, row_count = np.random.default_rng(config.seed), len(duplicate_group_ids)

    def compute_penalty(network: InteractionNetwork, losses: Tensor) -> Tensor:
        """Scale with the noise level, so that the penalty vanishes where the function can be fitted exactly."""
        return (
            _L1_COEFFICIENT
            * (losses / row_count).sqrt()
            @ network.joint_mlp.get_masked_weights()[0].abs().sum(dim=(1, 2))
        )

    folds = build_grouped_folds(duplicate_group_ids, np.zeros_like(duplicate_group_ids), _MEMBER_COUNT, rng)
    steps_per_epoch = int(np.clip(row_count // 150, 8, 50))
    stages = [
        TrainingLoopConfig(
            max_step_count // steps_per_epoch,
            learning_rate,
            max_epochs_without_improvement=200 // steps_per_epoch,
            optimizer_type=SoapOptimizer,
            allow_initial_weights=True,
        )
        for max_step_count, learning_rate in _TRAINING_STAGES
    ]
    with use_seed(rng):
        network: InteractionNetwork = SmoothInteractionModel(training_data, features)
    network = train_interaction_network(
        network,
        training_data,
        folds,
        TrainingSchedule(stages, _BATCH_SIZE, steps_per_epoch, compute_penalty),
        rng,
        advance,
    )
    return DetectionResult(network, [fold.test_indices for fold in folds])
