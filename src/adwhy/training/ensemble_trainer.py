"""Train ensembles on subsets of one table, which is encoded once. Torch is imported only if they have networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adwhy.core.model_config import SCRATCH_ENCODER_NAMES, ModelConfig
from adwhy.core.progress import ProgressCallback
from adwhy.data.creatives import Creatives
from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.ensemble import Ensemble
from adwhy.models.network_selection import needs_networks
from adwhy.models.outcomes import Outcome
from adwhy.models.scorer_fitting import fit_regressions, stack_kernel_ridge, sum_scores
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Ints
from adwhy.stats.splits import build_grouped_folds

_VALIDATION_FOLD_COUNT = 5
_WORD_BUDGET = 1_000_000
_SCRATCH_ENCODER_COST, _KERNEL_RIDGE_COST = 8, 4


@dataclass(frozen=True)
class EnsembleTrainer:
    preprocessor: Preprocessor
    config: ModelConfig
    outcomes: Sequence[Outcome]
    encoded_rows: EncodedRows
    backend: Backend
    unlabeled_rows: EncodedRows | None = None

    @property
    def _spec(self) -> ModelSpec:
        return ModelSpec(self.preprocessor, self.config, self.outcomes)

    def choose_member_count(self, max_member_count: int = _VALIDATION_FOLD_COUNT) -> int:
        """Choose how many networks to average. Averaging helps most on small data, where it is also cheap."""
        if self.preprocessor.is_fine_tuned:
            max_member_count = 1
        elif self._spec.is_tabular_duration:
            max_member_count = (max_member_count + 1) // 2
        word_cost = _SCRATCH_ENCODER_COST if self.config.encoders.encoder in SCRATCH_ENCODER_NAMES else 1
        word_cost = _KERNEL_RIDGE_COST if self._spec.uses_kernel_ridge else word_cost
        member_cost = len(self.encoded_rows) + word_cost * self.encoded_rows.word_counts.sum()
        return int(np.clip(_WORD_BUDGET // member_cost, 1, max_member_count))

    def train_ensemble(
        self, creatives: Creatives, row_indices: Ints, member_count: int, advance: ProgressCallback
    ) -> Ensemble:
        """`row_indices` locate `creatives` in `encoded_rows`. `advance` receives a total of 1 per member."""
        regressions = fit_regressions(self._spec, creatives, self.encoded_rows, row_indices)
        if not needs_networks(self._spec, len(self.encoded_rows)):
            advance(member_count)
            return Ensemble(self.preprocessor, self.outcomes, tuple(regressions))
        from adwhy.training.network_trainer import NetworkTrainer

        rng = np.random.default_rng(self.config.training.seed)
        folds = build_grouped_folds(creatives.duplicate_group_ids, creatives.group_ids, _VALIDATION_FOLD_COUNT, rng)
        folds, offsets = folds[:member_count], sum_scores(regressions, self.encoded_rows, row_indices)
        trainer = NetworkTrainer(self._spec, self.encoded_rows, self.backend, self.unlabeled_rows)
        scorer, epsilon = trainer.train_networks(creatives, row_indices, offsets, folds, rng, advance)
        # Aligned networks distill the regressions, since attention would not show another scorer's effects.
        scorers = (scorer,) if self.config.training.is_aligned else (*regressions, scorer)
        ensemble = Ensemble(self.preprocessor, self.outcomes, scorers, epsilon=epsilon)
        if self._spec.uses_kernel_ridge:
            return stack_kernel_ridge(ensemble, creatives, self.encoded_rows, row_indices, folds)
        return ensemble
