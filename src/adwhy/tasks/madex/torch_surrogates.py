"""The surrogate networks from which MADEX takes candidate interactions."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from adwhy.explain.interactions.sets import IndexSet
from adwhy.explain.lime import WeightedMasks
from adwhy.nn.batched_mlp import BatchedMLP
from adwhy.nn.devices import use_seed
from adwhy.stats.arrays import Floats
from adwhy.stats.splits import Fold
from adwhy.training.interaction_learner import (
    InteractionNetwork,
    TrainingData,
    TrainingSchedule,
    train_interaction_network,
)
from adwhy.training.interaction_strengths import compute_interaction_strengths, compute_l1_penalty
from adwhy.training.loop import TrainingLoopConfig

_HIDDEN_SIZES = (256, 128, 64)

InteractionCandidates = tuple[dict[IndexSet, float], list[IndexSet]]
"""The strength of every pair, and the sets that the method itself proposes."""


def _fit_surrogate(
    activation: Callable[[Tensor], Tensor], masks: WeightedMasks, scores: Floats, fold: Fold, rng: np.random.Generator
) -> InteractionNetwork:
    inputs, targets = torch.from_numpy(2 * masks.keep_mask - 1).float(), (scores - scores.mean()) / scores.std()
    weights = torch.from_numpy(masks.weights / masks.weights.mean()).float()
    training_data = TrainingData(inputs, torch.arange(inputs.shape[1]), torch.from_numpy(targets).float(), weights)
    with use_seed(rng):
        network = InteractionNetwork(
            BatchedMLP(torch.ones(1, inputs.shape[1]), [*_HIDDEN_SIZES, 1], activation), training_data.feature_indices
        )
    schedule = TrainingSchedule(
        [TrainingLoopConfig(max_epoch_count=20, learning_rate=1e-2, max_epochs_without_improvement=5)],
        batch_size=100,
        steps_per_epoch=50,
        penalty=compute_l1_penalty,
    )
    return train_interaction_network(network, training_data, [fold], schedule, rng)


def _find_hessian_candidates(
    masks: WeightedMasks, scores: Floats, fold: Fold, rng: np.random.Generator
) -> InteractionCandidates:
    """GradientNID: the squared mixed partial derivatives of a softplus surrogate, at the unmasked row."""
    mlp = _fit_surrogate(torch.nn.functional.softplus, masks, scores, fold, rng).joint_mlp
    part_count = masks.keep_mask.shape[1]
    hessian = torch.autograd.functional.hessian(
        lambda inputs: mlp(inputs[None]).sum(), torch.ones(part_count), vectorize=True
    )
    strengths = hessian.square().tolist()
    return {(i, j): strengths[i][j] for i, j in combinations(range(part_count), 2)}, []


def _find_nid_candidates(
    masks: WeightedMasks, scores: Floats, fold: Fold, rng: np.random.Generator
) -> InteractionCandidates:
    pair_strengths, set_strengths = compute_interaction_strengths(_fit_surrogate(torch.relu, masks, scores, fold, rng))
    return pair_strengths, list(set_strengths)


SURROGATE_METHODS = {"gradient": _find_hessian_candidates, "nid": _find_nid_candidates}
