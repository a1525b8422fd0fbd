"""Encode the frames of media files, and cache each file's features on disk."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
import safetensors.numpy

from adwhy.core import distributed, progress
from adwhy.core.cache import FeatureCache
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.preprocessing.encoders import IMAGE_ERROR_HINT, EncoderBackend
from adwhy.preprocessing.image_words import ImageWordEncoder
from adwhy.preprocessing.media_files import DecodedMedia, MediaFileError, hash_media_file, read_image
from adwhy.preprocessing.ocr import TextLine, read_text_lines
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.video_files import read_video
from adwhy.stats.arrays import Floats, Ints

_CACHE_VERSION = 3
"""Raise this when the features of a file would change, so that older cache entries are not read."""
_FILES_PER_SHARD = 32
_FRAMES_PER_WRITE = 128
_MAX_DECODER_THREAD_COUNT = 4


class VisionConfig(FrozenModel):
    """How a model turns files into features."""

    backbone: PretrainedSource
    image_size: int
    feature_group_sizes: tuple[int, ...]
    """The sizes of the vision backbone's groups."""
    frame_count: int
    word_encoder: ImageWordEncoder | None = None

    @property
    def all_group_sizes(self) -> tuple[int, ...]:
        return (*self.feature_group_sizes, *([self.word_encoder.state_size] if self.word_encoder else []))

    @classmethod
    def from_model_config(cls, config: ModelConfig, backend: EncoderBackend) -> "VisionConfig":
        source = PretrainedSource.from_name(config.encoders.media_encoder, IMAGE_ERROR_HINT)
        backbone = backend.load_image_encoder(source)
        return cls(
            backbone=source,
            image_size=backbone.get_image_size(),
            feature_group_sizes=backbone.get_feature_group_sizes(),
            frame_count=config.encoders.frames,
        )


@dataclass(frozen=True, eq=False)
class FrameFeatures:
    """The backbone's features of one file's `DecodedMedia`."""

    features: Floats
    """(decoded_frame_count, feature_count)"""
    frame_indices: Ints
    """(frame_count,): for each interval, the row of `features` that is displayed, or -1 if it is masked."""
    duration: Floats
    """(1,) in seconds."""

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def from_bytes(cls, serialized: bytes) -> "FrameFeatures":
        return cls(**safetensors.numpy.load(serialized))


class MediaReader:
    def __init__(self, vision_config: VisionConfig, backend: EncoderBackend) -> None:
        source, self._backend = vision_config.backbone, backend
        self.vision_config, self.backbone = vision_config, backend.load_image_encoder(source)
        self._cache = FeatureCache(f"media {source.name} {source.version} {self.backbone.dtype_name} {_CACHE_VERSION}")

    def decode_file(self, path: str, *, is_video: bool, image_size: int | None = None) -> DecodedMedia:
        """`image_size` defaults to the backbone's input size."""
        image_size = image_size or self.vision_config.image_size
        if is_video:
            return read_video(path, image_size, self.vision_config.frame_count)
        return read_image(path, image_size)

    def read_features(self, paths: Sequence[str | None], *, is_video: bool) -> list[FrameFeatures | None]:
        """Return the same object for files with equal content. Raise `MediaFileError` for the first unusable file."""
        key_by_path = {path: self._build_cache_key(path, is_video) for path in dict.fromkeys(paths) if path}
        path_by_key = {key: path for path, key in key_by_path.items()}
        keys = list(path_by_key)
        features = {keys[index]: FrameFeatures.from_bytes(entry) for index, entry in self._cache.read_entries(keys)}
        uncached_paths = {key: path for key, path in path_by_key.items() if key not in features}
        for error in self._encode_files(uncached_paths, is_video, features.update, stop_encoding_on_error=True):
            raise error
        if self.vision_config.word_encoder:
            lines = [[]] * len(keys) if is_video else read_text_lines(list(path_by_key.values()))
            files = self.append_word_features([features[key] for key in keys], lines)
            features = dict(zip(keys, files, strict=True))
        return [features[key_by_path[path]] if path else None for path in paths]

    def append_word_features(
        self, files: Sequence[FrameFeatures], lines: Sequence[Sequence[TextLine]], *, write_cache: bool = True
    ) -> list[FrameFeatures]:
        """Append the features of each file's `lines` to the vision backbone's, if the model reads words."""
        if (encoder := self.vision_config.word_encoder) is None:
            return list(files)
        return [
            replace(file, features=np.hstack([file.features, np.tile(states, (len(file.features), 1))]))
            for file, states in zip(
                files, encoder.encode_lines(lines, self._backend, write_cache=write_cache), strict=True
            )
        ]

    def find_file_errors(
        self, paths: Mapping[bool, Sequence[str]], *, continue_on_error: bool
    ) -> dict[tuple[bool, str], Message]:
        """Return the cause for each unusable file by `(is_video, path)`, and cache the features of the others.

        `paths` is keyed by `is_video`. Without `continue_on_error`, the files after the first error are only decoded.
        """
        causes = {}
        keys_by_kind: dict[bool, dict[str, str]] = {is_video: {} for is_video in paths}
        for is_video, key_by_path in keys_by_kind.items():
            for path in paths[is_video]:
                try:
                    key_by_path[path] = self._build_cache_key(path, is_video)
                except MediaFileError as error:
                    causes[is_video, path] = error.cause
        for is_video, key_by_path in keys_by_kind.items():
            path_by_key = {key: path for path, key in key_by_path.items()}
            self._encode_distributed(path_by_key, is_video)
            errors = self._encode_files(
                {key: path_by_key[key] for key in self._cache.find_missing_keys(list(path_by_key))},
                is_video,
                lambda _: None,
                should_encode=continue_on_error or not causes,
                stop_encoding_on_error=not continue_on_error,
            )
            cause_by_key = {key_by_path[error.path]: error.cause for error in errors}
            causes |= {(is_video, path): cause_by_key[key] for path, key in key_by_path.items() if key in cause_by_key}
        return causes

    def _build_cache_key(self, path: str, is_video: bool) -> str:
        return f"{hash_media_file(path)} {self.vision_config.frame_count if is_video else 'image'}"

    def _encode_distributed(self, path_by_key: Mapping[str, str], is_video: bool) -> None:
        """Under `torchrun`, let each process encode one shard of the files and cache the features of all shards."""

        def encode_shard(keys: Sequence[str]) -> distributed.NamedArrays:
            entries = {keys[index]: entry for index, entry in self._cache.read_entries(keys)}
            encoded: dict[str, FrameFeatures] = {}
            uncached_paths = {key: path_by_key[key] for key in keys if key not in entries}
            deque(self._encode_files(uncached_paths, is_video, encoded.update, stop_encoding_on_error=False), maxlen=0)
            entries |= {key: features.to_bytes() for key, features in encoded.items()}
            return {key: np.frombuffer(entry, np.uint8) for key, entry in entries.items()}

        if distributed.get_world_size() > 1:
            keys = list(path_by_key)
            chunks = [keys[start : start + _FILES_PER_SHARD] for start in range(0, len(keys), _FILES_PER_SHARD)]
            for received in distributed.map_distributed(encode_shard, chunks):
                self._cache.write_entries({key: entry.tobytes() for key, entry in received.items()})

    def _encode_files(
        self,
        path_by_key: Mapping[str, str],
        is_video: bool,
        on_encoded: Callable[[dict[str, FrameFeatures]], None],
        *,
        stop_encoding_on_error: bool,
        should_encode: bool = True,
    ) -> Iterator[MediaFileError]:
        """Encode and cache the files in small chunks, so that an interruption loses little. Yield their errors."""
        if not (keys := list(path_by_key)):
            return
        chunk_size = max(1, _FRAMES_PER_WRITE // (self.vision_config.frame_count if is_video else 1))
        description = Message("preprocessing.progress_videos" if is_video else "preprocessing.progress_images")
        decode = partial(self._try_decode_file, is_video=is_video)
        with (
            progress.track_progress(description, len(keys)) as advance,
            ThreadPoolExecutor(min(_MAX_DECODER_THREAD_COUNT, self._backend.get_thread_count())) as executor,
        ):
            for chunk in (keys[start : start + chunk_size] for start in range(0, len(keys), chunk_size)):
                results = dict(zip(chunk, executor.map(decode, map(path_by_key.get, chunk)), strict=True))
                decoded = {key: result for key, result in results.items() if isinstance(result, DecodedMedia)}
                if decoded and should_encode:
                    on_encoded(self._encode_and_cache(decoded))
                yield from (result for result in results.values() if isinstance(result, MediaFileError))
                should_encode &= len(decoded) == len(chunk) or not stop_encoding_on_error
                advance(len(chunk))

    def _try_decode_file(self, path: str, is_video: bool) -> DecodedMedia | MediaFileError:
        try:
            return self.decode_file(path, is_video=is_video)
        except MediaFileError as error:
            return error

    def _encode_and_cache(self, files: Mapping[str, DecodedMedia]) -> dict[str, FrameFeatures]:
        features = self.backbone.encode_images([frame for file in files.values() for frame in file.frames])
        features_by_file = np.split(features, np.cumsum([len(file.frames) for file in files.values()])[:-1])
        entries = {
            key: FrameFeatures(file_features, np.array(file.frame_indices), np.array([file.duration])).to_bytes()
            for (key, file), file_features in zip(files.items(), features_by_file, strict=True)
        }
        self._cache.write_entries(entries)
        return {key: FrameFeatures.from_bytes(entry) for key, entry in entries.items()}
