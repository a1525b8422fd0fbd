"""The pretrained encoders that preprocessing needs from a backend. They take and return NumPy arrays."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Protocol

from PIL.Image import Image

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import AUTO_ENCODER_NAME, DEFAULT_BACKBONE, SCRATCH_ENCODER_NAMES, ModelConfig
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import Word
from adwhy.preprocessing.windows import Window
from adwhy.stats.arrays import Floats

TEXT_ERROR_HINT = Message("preprocessing.text_backbone_hint")
IMAGE_ERROR_HINT = Message("preprocessing.image_backbone_hint")

LayerGroups = tuple[tuple[int, ...], ...]
"""Indices of a backbone's hidden states, where 0 is the embeddings. A word's state has one part for each group: the
normalized mean over its layers. None means the middle layers, which encode style, and the last one, for meaning."""


class TextEncoder(Protocol):
    @property
    def name(self) -> str: ...

    def get_state_size(self) -> int:
        """Return the size of a word's state."""

    def compute_word_states(self, texts: list[list[Word]], state_size: int, *, write_cache: bool) -> Floats:
        """Return float16 states, shape (total_word_count, state_size). `write_cache` caches new states."""

    def compute_window_states(self, windows: list[Window]) -> list[Floats]:
        """Return the float16 states of each of `windows`, without caching them on disk."""

    def find_unknown_words(self, words: Iterable[str]) -> set[str]:
        """Return the normalized `words` that the tokenizer drops or encodes with its unknown token."""


class ImageEncoder(Protocol):
    @property
    def dtype_name(self) -> str:
        """Part of the cache key, since features depend on it."""

    def get_image_size(self) -> int:
        """Return the length in pixels to which an image's longer side is resized."""

    def get_feature_group_sizes(self) -> tuple[int, ...]:
        """Return the size of each feature group."""

    def encode_images(self, images: Sequence[Image]) -> Floats:
        """Return float16 features, shape (image_count, feature_count)."""


class EncoderBackend(Protocol):
    """Encoders are shared within a process, and load their weights on first use."""

    def load_text_encoder(self, source: PretrainedSource, layer_groups: LayerGroups | None = None) -> TextEncoder: ...

    def load_image_encoder(self, source: PretrainedSource) -> ImageEncoder: ...

    def get_thread_count(self) -> int:
        """Return the number of CPU threads that the backend may use."""


def find_first_equal_images(images: Sequence[Image]) -> list[int]:
    """Return the index of each image's first occurrence, so that static frames are encoded once."""
    index_by_content: dict[tuple[tuple[int, int], bytes], int] = {}
    return [index_by_content.setdefault((image.size, image.tobytes()), index) for index, image in enumerate(images)]


def resolve_backbone_name(config: ModelConfig) -> str | None:
    """Return None for an encoder that is trained from scratch. Raise `InputError` for a misspelling of one."""
    name = config.encoders.encoder
    if name == AUTO_ENCODER_NAME:
        return DEFAULT_BACKBONE
    if name in SCRATCH_ENCODER_NAMES:
        return None
    if not Path(name).exists() and (matches := get_close_matches(name.lower(), SCRATCH_ENCODER_NAMES, 1, 0.8)):
        raise InputError(Message("preprocessing.misspelled_encoder", name=name, suggestion=matches[0]))
    return name
