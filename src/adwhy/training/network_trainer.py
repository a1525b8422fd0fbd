"""Train the networks of an ensemble."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from adwhy.backends.torch.networks import TorchNetworks
from adwhy.core import distributed
from adwhy.core.progress import ProgressCallback
from adwhy.data.creatives import Creatives
from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.mixer_selection import LARGE_LOG_ROW_COUNT
from adwhy.models.outputs import Scores
from adwhy.models.scorers.network import NetworkScorer
from adwhy.nn.batches import build_batch
from adwhy.nn.creative import AlignedNetwork, CreativeNetwork, build_network
from adwhy.nn.devices import resolve_device, resolve_loss_dtype, use_seed
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Ints, factorize_values
from adwhy.stats.splits import Fold
from adwhy.training.alignment import RemovalVariants
from adwhy.training.epsilon_search import EpsilonSearch
from adwhy.training.loop import TrainingLoopConfig
from adwhy.training.losses import compute_distillation_loss, compute_supervised_loss, compute_unlabeled_loss
from adwhy.training.optimizers import MomentumSGD
from adwhy.training.perturbation import HeadOutputs, Perturbation
from adwhy.training.sampler import sample_group_batches

_MAX_BATCH_SIZE, _MAX_TABULAR_DURATION_BATCH_SIZE, _MAX_FINE_TUNING_BATCH_SIZE = 128, 2048, 32
_BATCH_WORD_COUNT = 6000
_MAX_EPOCH_ROW_COUNT = 100_000
"""Caps an epoch, so that a huge table is validated, checkpointed and stopped early as often as one of this size."""

Objective = Callable[[CreativeNetwork, Ints, Perturbation | None], Tensor]


@dataclass(frozen=True)
class NetworkTrainer:
    spec: ModelSpec
    encoded_rows: EncodedRows
    backend: Backend
    unlabeled_rows: EncodedRows | None = None

    @cached_property
    def _device(self) -> torch.device:
        return resolve_device(self.backend.device_name)

    @cached_property
    def _removal_variants(self) -> RemovalVariants:
        return RemovalVariants.sample(self.spec.preprocessor, self.encoded_rows, self.backend)

    def train_networks(
        self,
        creatives: Creatives,
        row_indices: Ints,
        offsets: Scores,
        folds: Sequence[Fold],
        rng: np.random.Generator,
        advance: ProgressCallback,
    ) -> tuple[NetworkScorer, tuple[float, ...]]:
        """Train one network for each fold, on the residuals of `offsets`. Also return the perturbation's norm.

        An aligned network is trained toward `offsets` instead of being added to them.
        """
        objective, search = self._build_objective(creatives, row_indices, offsets), EpsilonSearch(self.spec.config)
        networks = [self._train_member(objective, fold, creatives.group_ids, rng, search, advance) for fold in folds]
        return NetworkScorer(TorchNetworks(networks, self._device)), search.epsilons

    def _build_objective(self, creatives: Creatives, encoded_indices: Ints, offsets: Scores) -> Objective:
        device, group_ids = self._device, creatives.group_ids
        # The loss of thousands of impressions is far larger than the differences that matter.
        dtype = resolve_loss_dtype(device)
        offset_tensors, targets = {}, {}
        for outcome in self.spec.outcomes:
            offset = offsets.get(outcome.name, np.zeros((len(creatives), 1)))
            offset_tensors[outcome.name] = torch.from_numpy(offset).to(device, dtype)
            targets[outcome.name] = torch.from_numpy(outcome.build_targets(creatives, offset)).to(device, dtype)

        def compute_objective(network: CreativeNetwork, row_indices: Ints, perturbation: Perturbation | None) -> Tensor:
            batch = build_batch(self.encoded_rows, encoded_indices[row_indices], device)
            batch_targets = {name: target[row_indices] for name, target in targets.items()}
            batch_group_ids = torch.from_numpy(factorize_values(group_ids[row_indices])).to(device)

            batch_offsets = {name: offset[row_indices] for name, offset in offset_tensors.items()}
            if isinstance(network, AlignedNetwork):
                word_vectors = network.trunk.encode_words(batch)
                outputs = {name: output.to(dtype) for name, output in network(batch, word_vectors).head_outputs.items()}
                loss = compute_supervised_loss(network.heads, lambda: outputs, batch_targets, batch_group_ids, None)
                if offsets:
                    loss = loss + compute_distillation_loss(network.heads, batch_offsets, outputs, batch_targets)
                if not perturbation:
                    return loss
                return loss + perturbation.epsilon * self._removal_variants.compute_loss(
                    network, encoded_indices[row_indices], word_vectors, batch_targets
                )

            def predict_outputs() -> HeadOutputs:
                return {name: batch_offsets[name] + output for name, output in network(batch).head_outputs.items()}

            loss = compute_supervised_loss(network.heads, predict_outputs, batch_targets, batch_group_ids, perturbation)
            if perturbation and self.unlabeled_rows:
                loss = loss + compute_unlabeled_loss(network, self.unlabeled_rows, batch_targets, perturbation)
            return loss

        return compute_objective

    def _train_member(
        self,
        objective: Objective,
        fold: Fold,
        group_ids: Ints,
        rng: np.random.Generator,
        epsilon_search: EpsilonSearch,
        advance: ProgressCallback,
    ) -> CreativeNetwork:
        batch_size, loop_config = self._choose_hyperparameters(len(fold.train_indices) // distributed.get_world_size())
        with use_seed(rng, self._device):
            return epsilon_search.train_network(
                build_network(self.spec.preprocessor, self.spec.config, self.spec.outcomes).to(self._device),
                objective,
                lambda: sample_group_batches(
                    fold.train_indices, group_ids[fold.train_indices], batch_size, rng, _MAX_EPOCH_ROW_COUNT
                ),
                sample_group_batches(
                    fold.test_indices,
                    group_ids[fold.test_indices],
                    2 * max(batch_size, _MAX_BATCH_SIZE),
                    rng,
                    _MAX_EPOCH_ROW_COUNT // 4,
                ),
                loop_config,
                advance,
            )

    def _choose_hyperparameters(self, row_count: int) -> tuple[int, TrainingLoopConfig]:
        """Return the batch size and the loop config for a process with `row_count` training rows."""
        preprocessor, architecture = self.spec.preprocessor, self.spec.config.architecture
        max_epoch_count = self.spec.config.training.epochs
        if architecture.mixer and not (preprocessor.text_inputs or preprocessor.media_inputs):
            return choose_mixer_hyperparameters(row_count, max_epoch_count)
        if self.spec.is_tabular_duration:  # It trains as well with a few large batches as with many small ones.
            batch_size = int(np.clip(row_count // 4 + 1, 8, _MAX_TABULAR_DURATION_BATCH_SIZE))
            return batch_size, TrainingLoopConfig(
                max_epoch_count, 0.02, max_epochs_without_improvement=2, weight_decay=0.5
            )
        max_batch_size = _MAX_FINE_TUNING_BATCH_SIZE if preprocessor.is_fine_tuned else _MAX_BATCH_SIZE
        # An aligned network learns the regressions' effects too, which takes more steps than their residuals do.
        min_step_count = 16 if self.spec.config.training.is_aligned else 4
        batch_size = int(np.clip(row_count // min_step_count, 8, max_batch_size))
        # An epoch of few steps needs a higher learning rate and later early stopping.
        learning_rate, max_epochs_without_improvement = (2e-3, 4) if row_count < 20 * batch_size else (6e-4, 2)
        weight_decay = 1.0
        if self.spec.uses_kernel_ridge or architecture.hierarchy or preprocessor.is_sequence:
            batch_size = int(np.clip(_BATCH_WORD_COUNT // (1 + self.encoded_rows.word_counts.mean()), 8, batch_size))
            learning_rate, weight_decay = 3e-3, 0.3
        if architecture.wiring != "default":
            # As published. The loss is a sum, so the learning rate is divided by the batch size.
            return batch_size, TrainingLoopConfig(
                max_epoch_count, 0.01 / batch_size, max_epochs_without_improvement=20, optimizer_type=MomentumSGD
            )
        return batch_size, TrainingLoopConfig(
            max_epoch_count, learning_rate, max_epochs_without_improvement, weight_decay
        )


def choose_mixer_hyperparameters(row_count: int, max_epoch_count: int) -> tuple[int, TrainingLoopConfig]:
    """Return the batch size and the loop config. The total weight decay per epoch is independent of `row_count`."""
    if row_count < LARGE_LOG_ROW_COUNT:
        batch_size, learning_rate, max_epochs_without_improvement = int(np.clip(row_count // 40, 16, 256)), 3e-3, 3
    else:
        batch_size, learning_rate, max_epochs_without_improvement = min(row_count // 200, 1024), 6e-3, 1
    weight_decay = min(0.1 * batch_size / max(row_count, 1) / learning_rate, 1.0)
    return batch_size, TrainingLoopConfig(max_epoch_count, learning_rate, max_epochs_without_improvement, weight_decay)
