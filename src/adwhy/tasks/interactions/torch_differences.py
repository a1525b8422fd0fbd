"""Estimate a feature set's joint effect as the network's mixed difference over background samples."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from adwhy.explain.interactions.sets import IndexSet, iterate_subsets
from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.interactions.features import InteractionFeature
from adwhy.training.interaction_learner import InteractionNetwork, TrainingData, build_input_mask

_BACKGROUND_SAMPLE_COUNT = 2
"""Per estimate."""
_CHUNK_ROW_COUNT = 256


class MixedDifferenceEstimator:
    """Scores each row with the member that held it out. A row that no member held out scores zero.

    Each result is two estimates from independent background samples, so sampling noise cancels in their product.
    """

    @torch.no_grad()
    def __init__(
        self,
        network: InteractionNetwork,
        training_data: TrainingData,
        features: Sequence[InteractionFeature],
        held_out_indices: Sequence[Ints],
    ) -> None:
        self._network, self._features = network, features
        row_count, member_count = len(training_data.inputs), len(held_out_indices)
        self._output_shape = (row_count + 1, 2, training_data.output_size)  # The last row receives the padding.
        self._row_indices = nn.utils.rnn.pad_sequence(
            list(map(torch.from_numpy, held_out_indices)), batch_first=True, padding_value=-1
        )
        all_inputs = network.compute_joint_inputs(
            training_data.inputs, torch.arange(row_count).expand(member_count, -1)
        )
        self._inputs = all_inputs[torch.arange(member_count)[:, None], self._row_indices]
        rng, sample_count = np.random.default_rng(0), self._row_indices.shape[1] * 2 * _BACKGROUND_SAMPLE_COUNT
        samples = np.column_stack([rng.choice(np.flatnonzero(feature.is_known), sample_count) for feature in features])
        background_indices = torch.from_numpy(samples)[:, network.feature_indices].expand(member_count, -1, -1)
        self._background_inputs = all_inputs.gather(1, background_indices).unflatten(
            1, (-1, 2 * _BACKGROUND_SAMPLE_COUNT)
        )
        self._mean_output_cache: dict[IndexSet, Floats] = {}

    @torch.no_grad()
    def compute_marginalized_output(self, masked_indices: IndexSet) -> Floats:
        """Return the mean output, shape (row_count, 2, output_size), with the masked features resampled."""
        if masked_indices not in self._mean_output_cache:
            input_mask = build_input_mask(self._network.feature_indices, [masked_indices])
            chunks = zip(
                self._inputs.split(_CHUNK_ROW_COUNT, 1), self._background_inputs.split(_CHUNK_ROW_COUNT, 1), strict=True
            )
            output = torch.zeros(self._output_shape)
            means = [
                self._compute_mean_output(torch.where(input_mask, background, inputs[:, :, None]))
                for inputs, background in chunks
            ]
            output[self._row_indices] = torch.cat(means, dim=1)
            self._mean_output_cache[masked_indices] = output[:-1].numpy()
        return self._mean_output_cache[masked_indices]

    def _compute_mean_output(self, masked_inputs: Tensor) -> Tensor:
        outputs: Tensor = self._network.joint_mlp(masked_inputs.flatten(1, 2))
        return torch.unflatten(outputs, 1, (-1, 2, _BACKGROUND_SAMPLE_COUNT)).mean(dim=3)

    def compute_total_effect(self) -> Floats:
        return self.compute_marginalized_output(())

    def compute_joint_effect(self, index_set: IndexSet) -> Floats:
        """Return shape (row_count, 2, output_size).

        It is zero where a feature is missing, since correlated features may substitute for it without interacting.
        """
        is_known = np.all([self._features[index].is_known for index in index_set], axis=0)
        terms = (
            (-1) ** len(subset) * self.compute_marginalized_output(subset) for subset in iterate_subsets(index_set)
        )
        return np.asarray(sum(terms) * is_known[:, None, None])

    def compute_effect_rms(self, index_set: IndexSet) -> float:
        """Return the root mean square of the joint effect."""
        joint = self.compute_joint_effect(index_set)[self._row_indices[self._row_indices >= 0]]
        return float(np.sqrt(max(np.mean(joint[:, 0] * joint[:, 1]), 0)))
