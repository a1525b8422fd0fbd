"""A trained ensemble of survival networks, with its linear base model and calibration."""

from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
import polars as pl
import torch
from torch import Tensor

from adwhy.core.results import Part
from adwhy.models.backend import Backend
from adwhy.nn.batches import build_batch
from adwhy.nn.devices import resolve_device
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.hazard_calibration import HazardCalibrator
from adwhy.stats.survival import SurvivalCurves
from adwhy.tasks.forecast.config import SurvivalConfig
from adwhy.tasks.forecast.features import CHUNK_LANDMARK_COUNT, LandmarkFeatures, Standardizer
from adwhy.tasks.forecast.torch_network import ForecastNetwork


@dataclass(frozen=True)
class LinearHazardModel:
    """One head's base model, which the networks correct. It learns the large effect of inactivity without them."""

    weights: Floats
    """Shape (1 + feature_count, interval_count): the intercepts, then the coefficients."""

    def compute_logits(self, features: Tensor) -> Tensor:
        """Map standardized features to hazard logits, shape (landmark_count, interval_count)."""
        weights = torch.from_numpy(self.weights).to(features)
        return weights[0] + features @ weights[1:]


@dataclass(frozen=True)
class Forecaster:
    config: SurvivalConfig
    preprocessor: Preprocessor | None
    """None if the ads have metrics only."""
    standardizer: Standardizer
    linear_models: dict[str, LinearHazardModel]
    networks: list[ForecastNetwork]
    backend: Backend
    calibrators: dict[str, HazardCalibrator] = field(default_factory=dict)
    """By head, for ads that delivered on the landmark's day."""

    @cached_property
    def device(self) -> torch.device:
        return resolve_device(self.backend.device_name)

    def uses_part(self, part: Part) -> bool:
        return True

    def encode_inputs(self, inputs: pl.DataFrame, *, write_cache: bool = True) -> EncodedRows | None:
        return self.preprocessor.encode(inputs, self.backend, write_cache=write_cache) if self.preprocessor else None

    def predict_curves(
        self, landmark_features: LandmarkFeatures, encoded_rows: EncodedRows | None, ad_indices: Ints
    ) -> SurvivalCurves:
        """Predict by the short-term head's hazards as far as they reach, and then by the long-term head's.

        `ad_indices` gives each landmark's row in `encoded_rows`.
        """
        logits = self.compute_logits(landmark_features, encoded_rows, ad_indices)
        is_delivering = landmark_features.is_delivering
        for head, calibrate in self.calibrators.items():
            logits[head][is_delivering] = calibrate(logits[head][is_delivering])
        curves = (SurvivalCurves.from_logits(ends, logits[head]) for head, ends in self.config.intervals.items())
        return reduce(SurvivalCurves.append_tail, curves)

    @torch.no_grad()
    def compute_logits(
        self, landmark_features: LandmarkFeatures, encoded_rows: EncodedRows | None, ad_indices: Ints
    ) -> dict[str, Floats]:
        """Return each head's uncalibrated hazard logits, shape (landmark_count, interval_count)."""
        features = torch.from_numpy(self.standardizer(landmark_features.features)).to(self.device)
        series = torch.from_numpy(landmark_features.series).to(self.device)
        unique_ad_indices, inverse_indices = np.unique(ad_indices, return_inverse=True)
        logits = {head: model.compute_logits(features).cpu() for head, model in self.linear_models.items()}
        for network in self.networks:
            embeddings = None
            if encoded_rows is not None and len(unique_ad_indices) and network.has_creative_weights:
                embeddings = _embed_creatives(network, encoded_rows, unique_ad_indices, self.device)
            for start in range(0, len(ad_indices), CHUNK_LANDMARK_COUNT):
                chunk = slice(start, start + CHUNK_LANDMARK_COUNT)
                chunk_embeddings = None if embeddings is None else embeddings[inverse_indices[chunk]]
                for head, output in network(features[chunk], series[chunk], chunk_embeddings).items():
                    logits[head][chunk] += network.heads[head].compute_logits(output).cpu() / len(self.networks)
        return {head: head_logits.double().numpy() for head, head_logits in logits.items()}


def _embed_creatives(
    network: ForecastNetwork, encoded_rows: EncodedRows, ad_indices: Ints, device: torch.device
) -> Tensor:
    chunks = list(encoded_rows.iterate_chunks(ad_indices))
    embeddings = torch.cat(
        [network.embed_creatives(build_batch(encoded_rows, ad_indices[chunk], device)) for chunk in chunks]
    )
    return embeddings[np.argsort(np.concatenate(chunks))]
