"""Train the networks of an interaction search, and test their candidates."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.explain.interactions.sets import IndexSet
from adwhy.stats.additive_model import compute_working_response
from adwhy.stats.arrays import Ints, center_within_groups
from adwhy.tasks.interactions import torch_nid, torch_smooth
from adwhy.tasks.interactions.config import InteractionsConfig
from adwhy.tasks.interactions.features import InteractionFeature
from adwhy.tasks.interactions.search import search_interactions
from adwhy.tasks.interactions.significance import InteractionTester, InteractionTestResult, OutcomeContrast
from adwhy.tasks.interactions.torch_differences import MixedDifferenceEstimator
from adwhy.training.interaction_learner import TrainingData

_SCREENING_ROW_COUNT = 450

DETECTION_METHODS = {
    "smooth": torch_smooth.detect_with_smooth_networks,
    "nid": torch_nid.detect_with_nid,
    "nid-mlp": torch_nid.detect_with_nid,
}


def detect_interactions(
    features: Sequence[InteractionFeature],
    contrasts: Sequence[OutcomeContrast],
    label_indices: Ints | None,
    duplicate_group_ids: Ints,
    config: InteractionsConfig,
) -> tuple[dict[IndexSet, InteractionTestResult], Sequence[IndexSet] | None]:
    """Return the test results, and the sets that MLP-cutoff keeps if it was requested.

    `label_indices` is None for a rate or a value. Rows with equal `duplicate_group_ids` stay in one fold.
    """
    training_data = _build_training_data(features, contrasts, label_indices)
    with progress.track_progress(Message("interactions.searching"), 4) as advance:
        detection = DETECTION_METHODS[config.method](
            training_data, features, duplicate_group_ids, config, lambda fraction: advance(3 * fraction)
        )
        with threadpool_limits(1, "blas"):  # NumPy's idle BLAS threads busy-wait, which would starve torch's.
            network, held_out_indices = detection.network, detection.held_out_indices
            differences = MixedDifferenceEstimator(network, training_data, features, held_out_indices)
            screening_indices = [
                indices[:: len(held_out_indices) * len(indices) // _SCREENING_ROW_COUNT + 1]
                for indices in held_out_indices
            ]
            screening = MixedDifferenceEstimator(network, training_data, features, screening_indices)
            tester = InteractionTester(features, contrasts, duplicate_group_ids, differences)
            results = search_interactions(tester, cache(screening.compute_effect_rms), detection.strengths, advance)
    return results, detection.cutoff_sets


def _build_training_data(
    features: Sequence[InteractionFeature], contrasts: Sequence[OutcomeContrast], label_indices: Ints | None
) -> TrainingData:
    inputs = torch.from_numpy(np.hstack([feature.network_inputs for feature in features]))
    input_sizes = torch.tensor([feature.network_inputs.shape[1] for feature in features])
    feature_indices = torch.arange(len(features)).repeat_interleave(input_sizes)
    if label_indices is not None:
        return TrainingData(inputs, feature_indices, torch.tensor(label_indices), torch.ones(len(inputs)))
    observations = contrasts[0].observations
    response, precision = compute_working_response(
        observations, np.hstack([feature.main_effect_basis for feature in features])
    )
    centered = center_within_groups(response, precision, observations.group_ids)
    weights = torch.from_numpy(precision / precision.mean()).float()
    return TrainingData(inputs, feature_indices, torch.from_numpy(centered).float(), weights)
