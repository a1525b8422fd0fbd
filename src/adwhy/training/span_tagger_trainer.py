"""Train the networks that tag the rationale words of a text, by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from adwhy.backends.torch.networks import TorchRationaleNetworks
from adwhy.core.progress import ProgressCallback
from adwhy.models.backend import Backend, RationaleSpec
from adwhy.nn.batches import build_batch
from adwhy.nn.devices import resolve_device, use_seed
from adwhy.nn.rationale import SpanLogits, SpanTaggerNetwork
from adwhy.nn.text_encoders import pad_packed
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.stats.splits import Fold
from adwhy.training.loop import TrainingLoopConfig, train_network
from adwhy.training.sampler import sample_group_batches

_MAX_BATCH_SIZE, _BATCH_WORD_COUNT = 64, 4000
_MAX_VALIDATION_ROW_COUNT = 1000
_MIN_LONG_EPOCH_STEP_COUNT = 40
"""With this many steps in an epoch, the validation loss is smooth enough to stop at its first rise."""
_WORD_LOSS_WEIGHT = 2.0
"""The weight of a text's mean per-word loss and of its Dice loss, relative to its label and span losses."""


def compute_span_losses(logits: SpanLogits, targets: Tensor) -> Tensor:
    """Return each row's mean negative log-likelihood over its annotated spans, the runs of ones in `targets`."""
    steps = pad(targets, (1, 1)).diff(dim=1)
    is_start, is_end = steps[:, :-1] > 0, steps[:, 1:] < 0
    summed_logits = (logits.start * is_start + logits.end * is_end + logits.inside * targets).sum(dim=1)
    return logits.compute_log_normalizers() - summed_logits / is_start.sum(dim=1).clamp(min=1)


@dataclass(frozen=True)
class SpanTaggerTrainer:
    spec: RationaleSpec
    encoded_rows: EncodedRows
    annotation_masks: Sequence[Bools]
    label_ids: Ints
    backend: Backend

    @property
    def _device(self) -> torch.device:
        return resolve_device(self.backend.device_name)

    def train_tagger(
        self, folds: Sequence[Fold], rng: np.random.Generator, advance: ProgressCallback
    ) -> tuple[TorchRationaleNetworks, list[Floats]]:
        """Return the folds' networks, and each row's out-of-fold word probabilities."""
        networks = [self._train_member(fold, rng, advance) for fold in folds]
        probabilities_by_row: dict[int, Floats] = {}
        for network, fold in zip(networks, folds, strict=True):
            member = TorchRationaleNetworks([network], self._device)
            probabilities = member.predict_probabilities(self.encoded_rows, fold.test_indices)
            probabilities_by_row.update(zip(fold.test_indices, probabilities, strict=True))
        row_probabilities = [probabilities_by_row[row] for row in range(len(self.encoded_rows))]
        return TorchRationaleNetworks(networks, self._device), row_probabilities

    def _compute_loss(self, network: SpanTaggerNetwork, row_indices: Ints) -> Tensor:
        """A text without annotations contributes only its label loss."""
        (text,) = build_batch(self.encoded_rows, row_indices, self._device).texts
        output = network(text)
        packed_targets = torch.from_numpy(np.concatenate([self.annotation_masks[row] for row in row_indices]))
        targets = pad_packed(packed_targets.to(output.word_logits)[:, None], text.mask)[..., 0]
        word_losses = binary_cross_entropy_with_logits(output.word_logits, targets, reduction="none") * text.mask
        selections = output.dice_logits.sigmoid() * text.mask
        dice_losses = 1 - 2 * (selections * targets).sum(dim=1) / (selections + targets).sum(dim=1).clamp(min=1)
        losses = _WORD_LOSS_WEIGHT * (word_losses.sum(dim=1) / text.mask.sum(dim=1).clamp(min=1) + dice_losses)
        losses = (losses + compute_span_losses(output.span_logits, targets)) * targets.amax(dim=1)
        label_ids = torch.from_numpy(self.label_ids[row_indices]).to(self._device)
        return torch.add(cross_entropy(output.label_logits, label_ids, reduction="sum"), losses.sum())

    def _train_member(self, fold: Fold, rng: np.random.Generator, advance: ProgressCallback) -> SpanTaggerNetwork:
        spec, row_count = self.spec, len(fold.train_indices)
        words_per_row = 1 + self.encoded_rows.word_counts.mean()
        batch_size = int(np.clip(min(_BATCH_WORD_COUNT // words_per_row, row_count // 8), 4, _MAX_BATCH_SIZE))
        validation_indices = rng.permutation(fold.test_indices)[:_MAX_VALIDATION_ROW_COUNT]
        loop_config = TrainingLoopConfig(
            spec.config.training.epochs,
            learning_rate=3e-3,
            max_epochs_without_improvement=1 if row_count >= _MIN_LONG_EPOCH_STEP_COUNT * batch_size else 2,
            weight_decay=0.1,
        )
        with use_seed(rng, self._device):
            return train_network(
                SpanTaggerNetwork(spec.preprocessor, spec.config, spec.label_count).to(self._device),
                self._compute_loss,
                lambda: sample_group_batches(fold.train_indices, fold.train_indices, batch_size, rng),
                [validation_indices[chunk] for chunk in self.encoded_rows.iterate_chunks(validation_indices)],
                loop_config,
                advance,
            )
