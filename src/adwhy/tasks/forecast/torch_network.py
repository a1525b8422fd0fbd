"""The survival network for running ads (after Kitada, Iyatomi and Seki, arXiv 2204.11588).

daily series -> LSTM ----+
totals, trends and age --+-> trunk -> a short-term and a long-term hazard head
copy, media and fields ------^ through a gate, since they matter less once an ad has metrics of its own
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from adwhy.core.model_config import ModelConfig
from adwhy.nn.batches import Batch
from adwhy.nn.heads import HazardHead
from adwhy.nn.inputs import InputEncoder
from adwhy.preprocessing.preprocessor import Preprocessor

_SERIES_HIDDEN_SIZE, _HIDDEN_SIZE = 16, 64
_DROPOUT_PROBABILITY = 0.2


class ForecastNetwork(nn.Module):
    def __init__(
        self,
        feature_count: int,
        series_channel_count: int,
        preprocessor: Preprocessor | None,
        config: ModelConfig,
        head_factories: Mapping[str, Callable[[int], HazardHead]],
    ) -> None:
        """Without a `preprocessor`, the network reads metrics only."""
        super().__init__()
        self.series_encoder = nn.LSTM(series_channel_count, _SERIES_HIDDEN_SIZE, batch_first=True)
        self.history_encoder = nn.Sequential(
            nn.Linear(feature_count + _SERIES_HIDDEN_SIZE, _HIDDEN_SIZE), nn.GELU(), nn.Dropout(_DROPOUT_PROBABILITY)
        )
        if preprocessor:
            self.input_encoder = InputEncoder(preprocessor, config)
            self.creative_projection = nn.Linear(self.input_encoder.output_size, _HIDDEN_SIZE, bias=False)
            nn.init.zeros_(self.creative_projection.weight)
            self.creative_gate = nn.Linear(feature_count, 1)
        self.hidden_layer = nn.Sequential(
            nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE), nn.GELU(), nn.Dropout(_DROPOUT_PROBABILITY)
        )
        self.heads = {name: build_head(2 * _HIDDEN_SIZE) for name, build_head in head_factories.items()}
        self.head_modules = nn.ModuleDict(self.heads)

    @property
    def creative_modules(self) -> nn.Module:
        return nn.ModuleList([self.input_encoder, self.creative_projection, self.creative_gate])

    @property
    def has_creative_weights(self) -> bool:
        """False if early stopping kept the zero initialization, since the creatives added nothing."""
        return bool(self.creative_projection.weight.any())

    def embed_creatives(self, batch: Batch) -> Tensor:
        """Embed each ad once for all its landmarks, shape (ad_count, hidden_size)."""
        embeddings: Tensor = self.creative_projection(self.input_encoder(batch).vector)
        return embeddings

    def forward(self, features: Tensor, series: Tensor, creative_embeddings: Tensor | None) -> dict[str, Tensor]:
        """Return each head's output, shape (landmark_count, output_size). Each input has a row per landmark."""
        trunk = self.history_encoder(torch.cat([features, self.series_encoder(series)[0][:, -1]], dim=1))
        if creative_embeddings is not None:
            trunk = trunk + torch.sigmoid(self.creative_gate(features)) * creative_embeddings
        trunk = torch.cat([trunk, self.hidden_layer(trunk)], dim=1)
        return {name: head(trunk) for name, head in self.heads.items()}
