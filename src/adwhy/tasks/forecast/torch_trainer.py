"""Train a `Forecaster` on many landmark days of each ad."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from adwhy.core.messages import Message
from adwhy.core.progress import ProgressCallback, track_progress
from adwhy.data.run_days import SERIES_CHANNELS, RunDayIndex
from adwhy.models.backend import Backend
from adwhy.nn.batches import build_batch
from adwhy.nn.devices import resolve_device, use_seed
from adwhy.nn.heads import HazardHead
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.encoders import resolve_backbone_name
from adwhy.preprocessing.media_groups import merge_groups_by_media
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.hazard_calibration import HazardCalibrator
from adwhy.stats.splits import Fold, build_grouped_folds
from adwhy.tasks.forecast.config import SurvivalConfig
from adwhy.tasks.forecast.extended_regression import fit_hazard_weights
from adwhy.tasks.forecast.features import CHUNK_LANDMARK_COUNT, LandmarkFeatures, Standardizer, featurize_landmarks
from adwhy.tasks.forecast.torch_forecaster import Forecaster, LinearHazardModel
from adwhy.tasks.forecast.torch_network import ForecastNetwork
from adwhy.training.epsilon_search import EpsilonSearch
from adwhy.training.loop import TrainingLoopConfig, train_network
from adwhy.training.losses import compute_supervised_loss
from adwhy.training.perturbation import HeadOutputs, Perturbation
from adwhy.training.sampler import sample_group_batches

_FOLD_COUNT = 5
_LOW_NOISE_RUN_DAY_COUNT, _LARGE_ACCOUNT_RUN_DAY_COUNT = 30_000, 100_000
"""Over all ads. Above the first, one worse epoch is not noise; above the second, more members gain little."""
_MIN_GROUP_COUNT = 3
_MAX_LANDMARK_COUNT, _LANDMARKS_PER_EPOCH, _STEPS_PER_EPOCH = 200_000, 40_000, 40
_ADS_PER_EPOCH, _LANDMARKS_PER_AD = 2000, 4


def fit_network_forecaster(
    timeline: RunDayIndex, config: SurvivalConfig, backend: Backend, *, is_backtest: bool
) -> tuple[Forecaster, EncodedRows | None]:
    """Return the ensemble, which has one member in a backtest, and the encoded inputs of the history's ads."""
    inputs, roles, hyperparameters = timeline.history.inputs, timeline.history.roles, config.hyperparameters
    preprocessor, encoded_rows = None, None
    if roles.inputs:
        preprocessor = Preprocessor.fit(inputs, roles, resolve_backbone_name(hyperparameters), backend, hyperparameters)
        encoded_rows = preprocessor.encode(inputs, backend)
    trainer = ForecastTrainer(timeline, config, preprocessor, encoded_rows, backend)
    member_count = 1 if is_backtest else trainer.member_count
    description = Message("forecast.progress_backtest" if is_backtest else "forecast.progress_training")
    with track_progress(description, member_count) as advance:
        return trainer.train_ensemble(member_count, advance), encoded_rows


@dataclass(frozen=True)
class ForecastTrainer:
    """Trains on the metrics first, and then on the creatives to predict the residual.

    In joint training, the network soon identifies each ad by its text and memorizes when it was stopped.
    Early stopping then ends the training before the metrics have been learned.
    """

    timeline: RunDayIndex
    config: SurvivalConfig
    preprocessor: Preprocessor | None
    encoded_rows: EncodedRows | None
    """A row for each of the history's ads."""
    backend: Backend

    @cached_property
    def device(self) -> torch.device:
        return resolve_device(self.backend.device_name)

    @property
    def member_count(self) -> int:
        """The number of networks to average."""
        return 3 if len(self.timeline.run_indices) > _LARGE_ACCOUNT_RUN_DAY_COUNT else _FOLD_COUNT

    @property
    def _loop_config(self) -> TrainingLoopConfig:
        has_low_noise = len(self.timeline.run_indices) > _LOW_NOISE_RUN_DAY_COUNT
        return TrainingLoopConfig(
            self.config.hyperparameters.training.epochs,
            learning_rate=2e-3,
            max_epochs_without_improvement=1 if has_low_noise else 2,
            weight_decay=1.0,
        )

    def train_ensemble(self, member_count: int, advance: ProgressCallback) -> Forecaster:
        """Train `member_count` networks, each on its own fold. `advance` receives one unit per member."""
        rng = np.random.default_rng(self.config.hyperparameters.training.seed)
        strata = np.zeros_like(self._ad_indices)
        folds = build_grouped_folds(self._compute_fold_group_ids(), strata, _FOLD_COUNT, rng)[:member_count]
        linear_models_by_fold = [self._fit_linear_models(fold.train_indices) for fold in folds]
        networks = [
            self._train_member(fold, linear_models, rng, advance)
            for fold, linear_models in zip(folds, linear_models_by_fold, strict=True)
        ]
        mean_linear_models = {
            head: LinearHazardModel(np.mean([models[head].weights for models in linear_models_by_fold], axis=0))
            for head in self.config.intervals
        }
        ensemble = Forecaster(
            self.config, self.preprocessor, self._standardizer, mean_linear_models, networks, self.backend
        )
        members = [
            replace(ensemble, linear_models=linear_models, networks=[network])
            for linear_models, network in zip(linear_models_by_fold, networks, strict=True)
        ]
        return replace(ensemble, calibrators=self._fit_calibrators(members, folds))

    def _fit_calibrators(self, members: list[Forecaster], folds: list[Fold]) -> dict[str, HazardCalibrator]:
        """Calibrate on each member's held-out landmarks of ads that delivered that day."""
        features = self._landmark_features
        held_out_indices = [fold.test_indices[features.is_delivering[fold.test_indices]] for fold in folds]
        logits_by_member = [
            member.compute_logits(features.select_rows(indices), self.encoded_rows, self._ad_indices[indices])
            for member, indices in zip(members, held_out_indices, strict=True)
        ]
        lifetimes = self.timeline.compute_lifetimes(self._landmark_indices[np.concatenate(held_out_indices)])
        return {
            head: HazardCalibrator.fit(
                np.concatenate([logits[head] for logits in logits_by_member]), *lifetimes.discretize_durations(ends)
            )
            for head, ends in self.config.intervals.items()
        }

    @cached_property
    def _epsilon_search(self) -> EpsilonSearch:
        return EpsilonSearch(self.config.hyperparameters)

    @cached_property
    def _landmark_indices(self) -> Ints:
        rng = np.random.default_rng(self.config.hyperparameters.training.seed)
        return np.sort(rng.permutation(self.timeline.find_landmark_indices())[:_MAX_LANDMARK_COUNT])

    @cached_property
    def _ad_indices(self) -> Ints:
        return self.timeline.ad_indices[self._landmark_indices]

    def _compute_fold_group_ids(self) -> Ints:
        """Group the landmarks by ad, and merge ads that share a media file if enough groups remain."""
        history = self.timeline.history
        ad_group_ids = merge_groups_by_media(np.arange(len(history.ads)), history.inputs, history.roles.media)
        group_ids = ad_group_ids[self._ad_indices]
        return group_ids if len(np.unique(group_ids)) >= _MIN_GROUP_COUNT else self._ad_indices

    @cached_property
    def _landmark_features(self) -> LandmarkFeatures:
        return featurize_landmarks(self.timeline, self._landmark_indices, self.config)

    @cached_property
    def _standardizer(self) -> Standardizer:
        return Standardizer.fit(self._landmark_features.features)

    @cached_property
    def _input_tensors(self) -> tuple[Tensor, Tensor]:
        features, series = self._landmark_features.features, self._landmark_features.series
        return torch.from_numpy(self._standardizer(features)).to(self.device), torch.from_numpy(series).to(self.device)

    @cached_property
    def _targets(self) -> dict[str, Tensor]:
        """The loss is linear in its target, so weighting the targets weights the loss."""
        lifetimes = self.timeline.compute_lifetimes(self._landmark_indices)
        weights = self._compute_landmark_weights()[:, None]
        return {
            head: torch.from_numpy(weights * np.hstack(lifetimes.discretize_durations(ends))).float().to(self.device)
            for head, ends in self.config.intervals.items()
        }

    def _compute_landmark_weights(self) -> Floats:
        totals = self.timeline.compute_cumulative_totals(self._landmark_indices)
        impressions, clicks = (totals[:, SERIES_CHANNELS.index(name)] for name in ("impressions", "clicks"))
        extra_weights = {
            "none": np.zeros_like(clicks),
            "ctr": np.minimum(clicks / np.maximum(impressions, 1), 1),
            "impressions": np.minimum(impressions / max(impressions.mean(), 1), 10),
        }
        return np.asarray(1 + extra_weights[self.config.weighting])

    def _compute_loss(
        self,
        offsets: dict[str, Tensor],
        network: ForecastNetwork,
        row_indices: Ints,
        perturbation: Perturbation | None = None,
        *,
        encoded_rows: EncodedRows | None = None,
    ) -> Tensor:
        unique_ad_indices, inverse_indices = np.unique(self._ad_indices[row_indices], return_inverse=True)
        batch = build_batch(encoded_rows, unique_ad_indices, self.device) if encoded_rows else None
        index_tensor = torch.from_numpy(row_indices).to(self.device)
        inputs = [tensor.index_select(0, index_tensor) for tensor in self._input_tensors]

        def predict_outputs() -> HeadOutputs:
            outputs = network(*inputs, network.embed_creatives(batch)[inverse_indices] if batch else None)
            return {head: offsets[head].index_select(0, index_tensor) + output for head, output in outputs.items()}

        targets = {head: target.index_select(0, index_tensor) for head, target in self._targets.items()}
        return compute_supervised_loss(
            network.heads, predict_outputs, targets, torch.from_numpy(inverse_indices), perturbation
        )

    def _fit_linear_models(self, row_indices: Ints) -> dict[str, LinearHazardModel]:
        """Fit on one member's training rows. After a fit on its validation rows, early stopping would see no gain."""
        row_indices = row_indices[:: len(row_indices) // _LANDMARKS_PER_EPOCH + 1]
        lifetimes = self.timeline.compute_lifetimes(self._landmark_indices[row_indices])
        features = self._input_tensors[0][row_indices].cpu().numpy()
        feature_groups = self._landmark_features.feature_groups
        return {
            head: LinearHazardModel(fit_hazard_weights(features, feature_groups, lifetimes, ends))
            for head, ends in self.config.intervals.items()
        }

    def _build_network(self) -> ForecastNetwork:
        head_factories = {
            head: partial(
                HazardHead,
                baseline_logits=torch.zeros(len(ends)),
                time_basis=torch.cat([torch.ones(1, len(ends)), torch.eye(len(ends))]),
            )
            for head, ends in self.config.intervals.items()
        }
        features, series = self._input_tensors
        return ForecastNetwork(
            features.shape[1], series.shape[2], self.preprocessor, self.config.hyperparameters, head_factories
        ).to(self.device)

    def _train_member(
        self,
        fold: Fold,
        linear_models: dict[str, LinearHazardModel],
        rng: np.random.Generator,
        advance: ProgressCallback,
    ) -> ForecastNetwork:
        def advance_by_half(progress_fraction: float) -> None:
            advance(progress_fraction / 2)

        # A head's first output is shared by all its intervals, and the linear model adds nothing to it.
        features, _ = self._input_tensors
        offsets = {head: pad(model.compute_logits(features), (1, 0)) for head, model in linear_models.items()}
        compute_loss = partial(self._compute_loss, offsets)
        with use_seed(rng, self.device):
            epoch_size = min(len(fold.train_indices), _LANDMARKS_PER_EPOCH)
            step_count = int(np.clip(epoch_size // 256, 8, _STEPS_PER_EPOCH))
            network = train_network(
                self._build_network(),
                compute_loss,
                lambda: np.array_split(rng.permutation(fold.train_indices)[:epoch_size], min(step_count, epoch_size)),
                np.array_split(fold.test_indices, len(fold.test_indices) // CHUNK_LANDMARK_COUNT + 1),
                self._loop_config,
                advance if self.encoded_rows is None else advance_by_half,
            )
            if self.encoded_rows is None:
                return network
            network.requires_grad_(False).creative_modules.requires_grad_(True)
            return self._epsilon_search.train_network(
                network,
                partial(compute_loss, encoded_rows=self.encoded_rows),
                lambda: self._sample_batches_by_ad(fold.train_indices, rng),
                self._sample_batches_by_ad(fold.test_indices, rng),
                replace(self._loop_config, allow_initial_weights=True),
                advance_by_half,
            )

    def _sample_batches_by_ad(self, row_indices: Ints, rng: np.random.Generator) -> list[Ints]:
        """Sample each ad's pre-launch landmark, where only the creative is known, and a few later ones.

        The later ones are sampled uniformly over all ads. A fixed number per ad would overweight short runs, and so
        raise every hazard.
        """
        ad_indices = self._ad_indices[row_indices]
        unique_ad_indices = np.unique(ad_indices)
        is_sampled = rng.random(len(row_indices)) < _LANDMARKS_PER_AD * len(unique_ad_indices) / len(row_indices)
        is_sampled[0] = True  # An epoch must not be empty.
        is_ad_sampled = np.isin(ad_indices, rng.permutation(unique_ad_indices)[:_ADS_PER_EPOCH])
        is_pre_launch = self.timeline.age_days[self._landmark_indices[row_indices]] == 0
        row_indices = row_indices[is_ad_sampled & (is_sampled | is_pre_launch)]
        batch_size = int(np.clip(len(row_indices) // 8, 16, 512))
        return sample_group_batches(row_indices, self._ad_indices[row_indices], batch_size, rng)
