"""The encoder of an image or video column. A missing or masked frame is encoded as the mean image."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message
from adwhy.preprocessing.encoded_rows import EncodedMedia
from adwhy.preprocessing.media_reader import FrameFeatures, MediaReader
from adwhy.stats.arrays import Ints

FrameFeaturesByColumn = Mapping[str, Sequence[FrameFeatures | None]]
"""By column, the features of each row's file."""

_VARIANCE_FLOOR = 0.25
"""As a fraction of its group's mean variance, so that a nearly constant feature is not amplified."""
_MAX_Z_SCORE = 6


class MediaInput(FrozenModel):
    column: str
    is_video: bool
    frame_count: int
    means: tuple[float, ...]
    stds: tuple[float, ...]

    @classmethod
    def fit(cls, paths: pl.Series, reader: MediaReader, *, is_video: bool) -> "MediaInput":
        files = [file for file in dict.fromkeys(reader.read_features(paths.to_list(), is_video=is_video)) if file]
        if not files:
            raise InputError(Message("preprocessing.no_usable_media", column=paths.name))
        # A file without words has NaN for their features.
        counts = np.maximum(sum(~np.isnan(file.features[0]) for file in files), 1)
        means = sum(np.nan_to_num(file.features.mean(axis=0, dtype=float)) for file in files) / counts
        variances = sum(np.nan_to_num(((file.features - means) ** 2).mean(axis=0)) for file in files) / counts
        groups = np.split(variances, np.cumsum(reader.vision_config.all_group_sizes)[:-1])
        stds = np.sqrt(np.concatenate([group + _VARIANCE_FLOOR * group.mean() + 1e-5 for group in groups]))
        return cls(
            column=paths.name,
            is_video=is_video,
            frame_count=len(files[0].frame_indices),
            means=tuple(np.round(means, 6)),
            stds=tuple(stds.round(6)),
        )

    def encode(self, frame_features: Sequence[FrameFeatures | None]) -> tuple[EncodedMedia, Ints]:
        """Return the distinct files, and each row's index among them."""
        index_by_file = {file: index for index, file in enumerate(dict.fromkeys(frame_features))}
        features = np.zeros((len(index_by_file), self.frame_count, len(self.means)), dtype=np.float16)
        frame_mask, durations = np.zeros(features.shape[:2], dtype=bool), np.zeros(len(index_by_file), dtype=np.float32)
        means, stds = np.array([self.means, self.stds], dtype=np.float32)
        for file, index in index_by_file.items():
            if file is not None:
                frame_mask[index], durations[index] = file.frame_indices >= 0, file.duration[0]
                z_scores = np.clip(np.nan_to_num((file.features - means) / stds), -_MAX_Z_SCORE, _MAX_Z_SCORE)
                features[index] = z_scores[file.frame_indices] * frame_mask[index, :, None]
        distinct_files = EncodedMedia(features, frame_mask, durations)
        return distinct_files, np.array([index_by_file[file] for file in frame_features], dtype=int)
