"""Recognize the words in images, with the models in RapidOCR's own wheel. Each file's words are cached on disk."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageOps

from adwhy.core import progress
from adwhy.core.cache import FeatureCache
from adwhy.core.errors import import_extra
from adwhy.core.messages import Message
from adwhy.preprocessing.media_files import hash_media_file, read_image

_MODEL_FILE_NAMES = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
_CACHE_KEY = "ocr 1 PP-OCRv6 small"
"""Change this when a file's words would change, so that older cache entries are not read."""
_IMAGE_SIZE = 640
"""The longer side, in pixels. An ad's words are legible at this size, since it is displayed no larger."""
_MIN_SIDE_LENGTH = 32
_MIN_CONFIDENCE = 0.8
"""Below this, a line is mostly an icon or a texture."""


class TextLine(NamedTuple):
    text: str
    box: tuple[int, int, int, int]
    """Left, top, right and bottom, in the upright original's pixels."""


def is_ocr_installed() -> bool:
    return find_spec("rapidocr") is not None


def read_text_lines(paths: Sequence[str]) -> list[list[TextLine]]:
    """Return each image's lines in reading order."""
    feature_cache, keys = FeatureCache(_CACHE_KEY), list(map(hash_media_file, paths))
    path_by_key = dict(zip(keys, paths, strict=True))
    distinct_keys = list(path_by_key)
    entries = {distinct_keys[index]: entry for index, entry in feature_cache.read_entries(distinct_keys)}
    if missing_keys := [key for key in distinct_keys if key not in entries]:
        with progress.track_progress(Message("preprocessing.progress_ocr"), len(missing_keys)) as advance:
            for key in missing_keys:
                entries[key] = json.dumps(_recognize_lines(path_by_key[key])).encode()
                feature_cache.write_entries({key: entries[key]})
                advance(1)
    return [[TextLine(text, tuple(box)) for text, box in json.loads(entries[key])] for key in keys]


def _recognize_lines(path: str) -> list[TextLine]:
    decoded = read_image(path, _IMAGE_SIZE)
    (frame,), original_size = decoded.frames, decoded.original_size
    if max(original_size) < _IMAGE_SIZE:  # Enlarging adds time and no detail.
        (frame,) = read_image(path, max(original_size)).frames
    # Padding keeps the detector from stretching a thin banner or failing on a tracking pixel.
    padding = (0, 0, *(max(0, _MIN_SIDE_LENGTH - length) for length in frame.size))
    result = _load_engine()(ImageOps.expand(frame, padding))
    if not getattr(result, "txts", None):
        return []
    corners = np.minimum(result.boxes * max(original_size) / max(frame.size), original_size).round().astype(int)
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)]).tolist()
    return [TextLine(text.strip(), tuple(box)) for text, box in zip(result.txts, boxes, strict=True) if text.strip()]


@cache
def _load_engine() -> Any:
    rapidocr = import_extra("rapidocr", "ocr")
    # Given explicit paths, RapidOCR never downloads a model.
    model_directory = Path(rapidocr.__file__).parent / "models"
    return rapidocr.RapidOCR(
        params={f"{stage}.model_path": str(model_directory / name) for stage, name in _MODEL_FILE_NAMES.items()}
        | {
            "Global.use_cls": False,
            "Global.log_level": "error",
            "Global.text_score": _MIN_CONFIDENCE,
            "Det.limit_type": "max",
            "Rec.rec_batch_num": 1,  # A batch is padded to its longest line.
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )
