"""Export the mean of a model's networks, traced and verified on random inputs."""

from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from adwhy.backends.onnx.export import export_module
from adwhy.backends.torch.networks import TorchNetworks
from adwhy.core.distributed import NamedArrays
from adwhy.models.backend import ModelSpec
from adwhy.nn.batches import Batch, MediaBatch, TextBatch
from adwhy.nn.creative import CreativeNetwork, compute_mean_outputs
from adwhy.preprocessing.batch_arrays import BatchArrays, TextArrays, build_media_arrays, build_word_mask
from adwhy.preprocessing.encoded_rows import EncodedMedia
from adwhy.preprocessing.lexicon import FEATURES_PER_WORD
from adwhy.preprocessing.media_input import MediaInput
from adwhy.preprocessing.preprocessor import Preprocessor

_EXAMPLE_SIZES = ((3, 5), (11, 9), (1, 0))
"""The row count and the maximum number of words in a cell."""


class _MeanNetwork(nn.Module):
    """Takes `BatchArrays.flatten_inputs`."""

    def __init__(self, members: list[CreativeNetwork], preprocessor: Preprocessor) -> None:
        super().__init__()
        self._members, self.registered_members, self._preprocessor = members, nn.ModuleList(members), preprocessor
        self.eval()

    def forward(self, category_ids: Tensor, numeric_features: Tensor, *other_inputs: Tensor) -> tuple[Tensor, ...]:
        inputs = iter(other_inputs)
        texts = tuple(TextBatch(*islice(inputs, 4)) for _ in self._preprocessor.text_inputs)  # type: ignore[arg-type]
        media = tuple(MediaBatch(next(inputs).float(), *islice(inputs, 2)) for _ in self._preprocessor.media_inputs)
        return compute_mean_outputs(self._members, Batch(texts, category_ids, numeric_features, media))


def export_networks(spec: ModelSpec, member_count: int, weights: NamedArrays, directory: Path) -> None:
    members = TorchNetworks.from_weights(spec, member_count, weights, torch.device("cpu")).members
    examples = [_build_random_batch(spec.preprocessor, *sizes).flatten_inputs() for sizes in _EXAMPLE_SIZES]
    export_module(_MeanNetwork(members, spec.preprocessor), examples, directory)


def _build_random_batch(preprocessor: Preprocessor, row_count: int, max_cell_length: int) -> BatchArrays:
    rng = np.random.default_rng(row_count)

    def build_text(column_count: int) -> TextArrays:
        lengths = rng.integers(max_cell_length + 1, size=(row_count, column_count))
        feature_ids = rng.integers(preprocessor.lexicon.size, size=(lengths.sum(), FEATURES_PER_WORD), dtype=np.int32)
        feature_ids[rng.random(feature_ids.shape) < 0.3] = 0
        states = rng.normal(size=(lengths.sum(), preprocessor.state_size)).astype(np.float16)
        return TextArrays(feature_ids, states, lengths.ravel(), build_word_mask(lengths))

    def build_media(media_input: MediaInput) -> EncodedMedia:
        frame_mask = rng.random((row_count, media_input.frame_count)) < 0.7
        features = rng.normal(size=(*frame_mask.shape, len(media_input.means))) * frame_mask[..., None]
        return EncodedMedia(features.astype(np.float16), frame_mask, np.full(row_count, 10, dtype=np.float32))

    id_counts = [len(encoder.frequencies) + 1 for encoder in preprocessor.categorical_encoders]
    return BatchArrays(
        [build_text(len(columns)) for columns in preprocessor.text_inputs],
        (rng.random((row_count, len(id_counts))) * id_counts).astype(np.int64),
        rng.normal(size=(row_count, preprocessor.numeric_feature_count)).astype(np.float32),
        [build_media_arrays(build_media(media_input)) for media_input in preprocessor.media_inputs],
    )
