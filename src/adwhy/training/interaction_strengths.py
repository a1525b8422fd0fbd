"""Interaction strengths from the weights of an L1-regularized network (Tsang, Cheng and Liu, ICLR 2018)."""

from collections import defaultdict
from collections.abc import Callable
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from adwhy.explain.config import AverageName
from adwhy.explain.interactions.sets import IndexSet, select_top_maximal_sets
from adwhy.stats.arrays import Floats
from adwhy.training.interaction_learner import InteractionNetwork

AVERAGING_FUNCTIONS: dict[AverageName, Callable[..., Floats]] = {
    "min": np.min,
    "harmonic": lambda weights, axis: 1 / np.mean(1 / weights, axis=axis),
    "geometric": lambda weights, axis: np.exp(np.mean(np.log(weights), axis=axis)),
    "mean": np.mean,
    "rms": lambda weights, axis: np.sqrt(np.mean(weights**2, axis=axis)),
    "max": np.max,
}
"""Each reduces a hidden unit's incoming weights from a feature set to one number."""

_L1_COEFFICIENT = 1e-4
_MAX_SET_SIZE, _MAX_SET_COUNT = 8, 20


def compute_l1_penalty(network: InteractionNetwork, losses: Tensor) -> Tensor:
    return (
        _L1_COEFFICIENT * torch.stack([weights.abs().sum() for weights in network.joint_mlp.get_masked_weights()]).sum()
    )


def compute_interaction_strengths(
    network: InteractionNetwork, average: AverageName = "min"
) -> tuple[dict[IndexSet, float], dict[IndexSet, float]]:
    """Return the strengths of all pairs, and of the top sets of any order that no stronger set contains."""
    first_weights, *later_weights = (
        weights[0].detach().abs().double().numpy() for weights in network.joint_mlp.get_masked_weights()
    )
    influence = np.linalg.multi_dot([*later_weights, np.ones((later_weights[-1].shape[1], 1))])[:, 0]
    feature_indices = network.feature_indices.numpy()
    # A field's one-hot columns count as one feature.
    weights = np.sqrt(np.eye(feature_indices.max() + 1)[feature_indices].T @ first_weights**2) + 1e-12
    pairs = list(combinations(range(len(weights)), 2))
    pair_strengths = AVERAGING_FUNCTIONS[average](weights[np.array(pairs)], axis=1) @ influence
    set_strengths: dict[IndexSet, float] = defaultdict(float)
    sorted_indices, sorted_weights = np.argsort(-weights, axis=0), -np.sort(-weights, axis=0)
    for size in range(2, min(len(weights), _MAX_SET_SIZE) + 1):
        unit_strengths = AVERAGING_FUNCTIONS[average](sorted_weights[:size], axis=0) * influence
        for members, strength in zip(
            np.sort(sorted_indices[:size], axis=0).T.tolist(), unit_strengths.tolist(), strict=True
        ):
            set_strengths[tuple(members)] += strength
    return dict(zip(pairs, pair_strengths.tolist(), strict=True)), select_top_maximal_sets(
        set_strengths, _MAX_SET_COUNT
    )
