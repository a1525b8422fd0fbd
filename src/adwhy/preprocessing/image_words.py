"""The words in an image as one more group of its features: the mean of their text backbone states."""

from collections.abc import Sequence

import numpy as np

from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message, log_warning
from adwhy.core.model_config import AUTO_ENCODER_NAME, DEFAULT_BACKBONE, SCRATCH_ENCODER_NAMES, ModelConfig
from adwhy.preprocessing import ocr
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT, EncoderBackend
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import delete_spans, split_words
from adwhy.stats.arrays import Floats

_MAX_WORD_COUNT = 200
"""An image with more is a page of small print."""
_CHUNK_TEXT_COUNT = 1024


class ImageWordEncoder(FrozenModel):
    backbone: PretrainedSource
    state_size: int

    @classmethod
    def from_model_config(cls, config: ModelConfig, backend: EncoderBackend) -> "ImageWordEncoder | None":
        """Return None if words are not read."""
        name, is_requested = config.encoders.encoder, config.encoders.ocr
        if not (_is_read_by_default(config) if is_requested is None else is_requested):
            return None
        name = DEFAULT_BACKBONE if name in (*SCRATCH_ENCODER_NAMES, AUTO_ENCODER_NAME) else name
        source = PretrainedSource.from_name(name, TEXT_ERROR_HINT)
        return cls(backbone=source, state_size=backend.load_text_encoder(source).get_state_size())

    def encode_lines(
        self, lines_by_image: Sequence[Sequence[ocr.TextLine]], backend: EncoderBackend, *, write_cache: bool = True
    ) -> Floats:
        """Return shape (image_count, state_size) in float16. An image without words is NaN, which means average."""
        texts = [split_words(" ".join(line.text for line in lines), _MAX_WORD_COUNT) for lines in lines_by_image]
        means = np.full((len(texts), self.state_size), np.nan, dtype=np.float16)
        indices, encoder = np.flatnonzero(list(map(len, texts))), backend.load_text_encoder(self.backbone)
        for start in range(0, len(indices), _CHUNK_TEXT_COUNT):
            chunk = indices[start : start + _CHUNK_TEXT_COUNT]
            words_by_text = [texts[index] for index in chunk]
            states = encoder.compute_word_states(words_by_text, self.state_size, write_cache=write_cache)
            text_states = np.split(states, np.cumsum(list(map(len, words_by_text)))[:-1])
            means[chunk] = [word_states.mean(axis=0, dtype=np.float32) for word_states in text_states]
        return means


def _is_read_by_default(config: ModelConfig) -> bool:
    """A scratch encoder must download no text backbone, and a published model must stay as published."""
    if config.encoders.encoder in SCRATCH_ENCODER_NAMES or config.architecture.wiring != "default":
        return False
    if not (is_installed := ocr.is_ocr_installed()):
        log_warning(Message("preprocessing.ocr_skipped"))
    return is_installed


def split_lines_by_boxes(
    lines: Sequence[ocr.TextLine], boxes: Sequence[tuple[int, int, int, int]]
) -> tuple[list[ocr.TextLine], list[ocr.TextLine]]:
    """Return `lines` with only the words whose centers are inside one of `boxes`, and with only the other words.

    A line's characters are taken to be evenly spaced along its longer side.
    """
    inside_lines, outside_lines = [], []
    for line in lines:
        left, top, right, bottom = line.box
        spans: tuple[list[tuple[int, int]], list[tuple[int, int]]] = ([], [])
        for word in split_words(line.text):
            fraction = (word.start + word.end) / 2 / len(line.text)
            x_fraction, y_fraction = (fraction, 0.5) if right - left >= bottom - top else (0.5, fraction)
            x, y = left + x_fraction * (right - left), top + y_fraction * (bottom - top)
            spans[any(x0 <= x < x1 and y0 <= y < y1 for x0, y0, x1, y1 in boxes)].append((word.start, word.end))
        outside_spans, inside_spans = spans
        inside_lines.append(line._replace(text=delete_spans(line.text, outside_spans).strip()))
        outside_lines.append(line._replace(text=delete_spans(line.text, inside_spans).strip()))
    return [line for line in inside_lines if line.text], [line for line in outside_lines if line.text]
