"""The regions or frames of a media file, and its features with some of them masked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from adwhy.core.results import MediaPreview, Part
from adwhy.models.backend import Backend
from adwhy.preprocessing.image_words import split_lines_by_boxes
from adwhy.preprocessing.media_files import compute_scaled_size, encode_jpeg, resize_image
from adwhy.preprocessing.media_reader import FrameFeatures, MediaReader, VisionConfig
from adwhy.preprocessing.ocr import read_text_lines
from adwhy.stats.arrays import Floats

BoundingBox = tuple[int, int, int, int]

_TARGET_REGION_COUNT = 12
_PREVIEW_MAX_SIDE, _FRAME_MAX_SIDE = 448, 112


class MaskableImage:
    """Masks a region by filling it with the image's median color, deleting its words, and encoding the image again."""

    def __init__(self, reader: MediaReader, path: str, unmasked_features: FrameFeatures) -> None:
        self._reader, self._path = reader, path
        decoded = reader.decode_file(path, is_video=False, image_size=_PREVIEW_MAX_SIDE)
        preview_size = compute_scaled_size(decoded.original_size, min(_PREVIEW_MAX_SIDE, max(decoded.original_size)))
        preview_image = resize_image(decoded.frames[0], preview_size)
        self.preview = MediaPreview(Path(path).name, decoded.original_size, (encode_jpeg(preview_image),))
        self._boxes = build_region_grid(*decoded.original_size)
        self._lines = read_text_lines([path])[0] if reader.vision_config.word_encoder else []
        self._feature_cache: dict[tuple[int, ...], FrameFeatures] = {(): unmasked_features}
        self._encode_masked([(index,) for index in range(len(self._boxes))])

    def list_parts(self, column: str) -> list[Part]:
        words = (" ".join(line.text for line in split_lines_by_boxes(self._lines, [box])[0]) for box in self._boxes)
        return [
            Part(column, _describe_region_position(box, self.preview.size), box=box, words=text or None)
            for box, text in zip(self._boxes, words, strict=True)
        ]

    def compute_part_attention(self, frame_attention: Floats) -> list[float | None]:
        return [None] * len(self._boxes)

    def mask_parts(self, masked_indices: tuple[int, ...]) -> FrameFeatures:
        if masked_indices not in self._feature_cache:
            self._encode_masked([masked_indices])
        return self._feature_cache[masked_indices]

    def _encode_masked(self, masked_index_sets: Sequence[tuple[int, ...]]) -> None:
        (image,) = self._reader.decode_file(self._path, is_video=False).frames
        scale = np.tile(np.divide(image.size, self.preview.size), 2)
        fill_color = tuple(np.median(np.asarray(image), axis=(0, 1)).astype(int).tolist())
        variants = [image.copy() for _ in masked_index_sets]
        for variant, masked_indices in zip(variants, masked_index_sets, strict=True):
            for index in masked_indices:
                variant.paste(fill_color, tuple(np.rint(scale * self._boxes[index]).astype(int).tolist()))
        unmasked = self._feature_cache[()]
        files = self._reader.append_word_features(
            [replace(unmasked, features=features[None]) for features in self._reader.backbone.encode_images(variants)],
            [
                split_lines_by_boxes(self._lines, [self._boxes[index] for index in masked_indices])[1]
                for masked_indices in masked_index_sets
            ],
            write_cache=False,
        )
        for masked_indices, variant, file in zip(masked_index_sets, variants, files, strict=True):
            self._feature_cache[masked_indices] = unmasked if variant == image else file


class MaskableVideo:
    """Masks a frame by omitting it. The backbone encodes frames independently, so the others hold no trace of it."""

    def __init__(self, reader: MediaReader, path: str, unmasked_features: FrameFeatures) -> None:
        decoded = reader.decode_file(path, is_video=True, image_size=_FRAME_MAX_SIDE)
        self.preview = MediaPreview(Path(path).name, decoded.original_size, tuple(map(encode_jpeg, decoded.frames)))
        self._unmasked_features, self._timestamps = unmasked_features, decoded.timestamps

    def list_parts(self, column: str) -> list[Part]:
        return [Part(column, f"{second:.1f} s", second=round(second, 3)) for second in self._timestamps]

    def compute_part_attention(self, frame_attention: Floats) -> list[float | None]:
        """A frame that is sampled several times gets the sum of its samples' attention."""
        totals = np.bincount(self._unmasked_features.frame_indices, frame_attention, len(self._timestamps))
        return list(map(float, totals))

    def mask_parts(self, masked_indices: tuple[int, ...]) -> FrameFeatures:
        if not masked_indices:
            return self._unmasked_features
        frame_indices = self._unmasked_features.frame_indices
        remaining_indices = np.where(np.isin(frame_indices, masked_indices), -1, frame_indices)
        return replace(self._unmasked_features, frame_indices=remaining_indices)


MaskableMedia = MaskableImage | MaskableVideo


@lru_cache(maxsize=8)
def load_maskable_media(
    vision_config: VisionConfig, backend: Backend, path: str, _digest: str, *, is_video: bool
) -> MaskableMedia:
    """Cached, so that editing a draft's copy does not encode its masked images again. `_digest` keys the cache."""
    reader = MediaReader(vision_config, backend)
    (features,) = filter(None, reader.read_features([path], is_video=is_video))
    return (MaskableVideo if is_video else MaskableImage)(reader, path, features)


def build_region_grid(width: int, height: int) -> list[BoundingBox]:
    """Tile an image with about a dozen near-square regions: 4 x 3 for a rectangle ad, 10 x 1 for a leaderboard."""
    if height > width:
        return sorted(((y0, x0, y1, x1) for x0, y0, x1, y1 in build_region_grid(height, width)), key=lambda box: box[1])
    row_count = int(np.clip(round((_TARGET_REGION_COUNT * height / width) ** 0.5), 1, height))
    column_count = min(
        round((_TARGET_REGION_COUNT * width / height) ** 0.5),
        _TARGET_REGION_COUNT // row_count + (row_count > 1),
        width,
    )
    x_edges = [width * index // column_count for index in range(column_count + 1)]
    y_edges = [height * index // row_count for index in range(row_count + 1)]
    return [(x0, y0, x1, y1) for y0, y1 in pairwise(y_edges) for x0, x1 in pairwise(x_edges)]


def _describe_region_position(box: BoundingBox, image_size: tuple[int, int]) -> str:
    x_third, y_third = (int(1.5 * (box[axis] + box[axis + 2]) / image_size[axis]) for axis in (0, 1))
    return f"{('top', '', 'bottom')[y_third]} {('left', '', 'right')[x_third]}".strip() or "middle"
