"""Split a text, an image or a table's row into parts, and mask them in the form that an external model takes."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy  # Its submodules load lazily.
from PIL import Image, ImageOps

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.results import Part
from adwhy.preprocessing.tokenization import delete_spans, split_words
from adwhy.stats.arrays import Bools, Ints

_THUMBNAIL_SIDE = 96
"""The approximate side, in pixels, of the subsample that k-means is fitted to."""
_COMPACTNESS = 90
"""The color distance that weighs as much as one superpixel's width."""
_K_MEANS_ITERATION_COUNT = 8


class SegmentedInstance(NamedTuple):
    parts: list[Part]
    build_masked_batch: Callable[[Bools], Any]
    """Maps a removal mask, shape (variant_count, part_count), to a batch in the form that the model takes."""
    batch_size: int
    segments: Ints | None = None
    """For an image, the part index of each pixel, shape (height, width)."""


def segment_instance(instance: Any, background: Any, segments: int | Ints) -> SegmentedInstance:
    if isinstance(instance, str):
        return _segment_text(instance)
    if isinstance(instance, os.PathLike | Image.Image) or (isinstance(instance, np.ndarray) and instance.ndim == 3):
        return _segment_image(instance, segments)
    if background is None:
        raise InputError(Message("madex.background_required"))
    if hasattr(background, "columns"):
        return _segment_dataframe_row(instance, background)
    return _segment_array_row(instance, background)


def _segment_text(text: str) -> SegmentedInstance:
    """A masked word is deleted."""
    words = split_words(text)

    def delete_words(mask: Bools) -> str:
        return " ".join(delete_spans(text, (words[index][1:] for index in np.flatnonzero(mask))).split())

    parts = [Part("text", *word) for word in words]
    return SegmentedInstance(parts, lambda removal_mask: list(map(delete_words, removal_mask)), batch_size=256)


def _segment_image(image: Any, segments: int | Ints) -> SegmentedInstance:
    """A masked superpixel takes its mean color. A batch is an array if `image` is one, else a list of PIL images."""
    is_array = isinstance(image, np.ndarray)
    pixels = image if is_array else _read_pixels(image)
    labels = compute_superpixels(pixels, segments) if isinstance(segments, int) else np.asarray(segments)
    if labels.shape != pixels.shape[:2]:
        raise InputError(
            Message("madex.segments_shape_mismatch", shape=str(labels.shape), image_shape=str(pixels.shape[:2]))
        )
    labels = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    channels, segment_indices = np.moveaxis(pixels, 2, 0), range(labels.max() + 1)
    mean_colors = np.stack([scipy.ndimage.mean(channel, labels, segment_indices) for channel in channels], 1)
    masked_pixels = mean_colors.astype(pixels.dtype)[labels]

    def build_masked_batch(removal_mask: Bools) -> Any:
        arrays = np.where(removal_mask[:, labels, None], masked_pixels, pixels)
        return arrays if is_array else list(map(Image.fromarray, arrays))

    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in scipy.ndimage.find_objects(labels + 1)]
    parts = [Part("image", f"region {index}", box=box) for index, box in enumerate(boxes)]
    return SegmentedInstance(parts, build_masked_batch, batch_size=16, segments=labels)


def _read_pixels(source: os.PathLike[str] | Image.Image) -> Any:
    """Return the upright image's RGB values, shape (height, width, 3)."""
    try:
        image = source if isinstance(source, Image.Image) else Image.open(os.fspath(source))
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        name = Message("madex.unnamed_image") if isinstance(source, Image.Image) else Path(source)
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise InputError(Message("madex.unreadable_image", source=name, reason=reason)) from error


def compute_superpixels(pixels: Any, segment_count: int) -> Ints:
    """Label about `segment_count` compact patches of similar color, shape (height, width), by k-means as in SLIC."""
    if segment_count < 2:
        raise InputError(Message("madex.too_few_segments", count=segment_count))
    height, width = pixels.shape[:2]
    step = np.sqrt(height * width / segment_count)
    colors = 255 * (pixels - np.float32(pixels.min())) / (np.ptp(pixels.astype(np.float32)) or 1)
    blur_size = 1 + int(step / 8)
    blurred = scipy.ndimage.uniform_filter(colors, (blur_size, blur_size, 1))
    points = np.dstack([blurred, *(np.indices((height, width)) * _COMPACTNESS / step)])
    feature_count = points.shape[2]
    centers = points[_compute_grid_centers(height, step)[:, None], _compute_grid_centers(width, step)]
    centers = centers.reshape(-1, feature_count)
    stride = max(1, int(np.sqrt(height * width)) // _THUMBNAIL_SIDE)
    sample = points[::stride, ::stride].reshape(-1, feature_count)
    for _ in range(_K_MEANS_ITERATION_COUNT):
        labels = scipy.cluster.vq.vq(sample, centers)[0]
        centers = np.stack([sample[labels == label].mean(axis=0) for label in np.unique(labels)])
    return np.asarray(scipy.cluster.vq.vq(points.reshape(-1, feature_count), centers)[0].reshape(height, width))


def _compute_grid_centers(side: int, step: float) -> Ints:
    cell_count = max(1, round(side / step))
    return ((np.arange(cell_count) + 0.5) * side // cell_count).astype(int)


def _segment_array_row(instance: Any, background: Any) -> SegmentedInstance:
    """A masked number takes its mean in `background`."""
    try:
        row = np.asarray(instance, dtype=float).ravel()
        background_rows = np.atleast_2d(np.asarray(background, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(Message("madex.array_not_numeric")) from error
    if background_rows.shape[1:] != row.shape or not len(background_rows):
        raise InputError(Message("madex.background_shape_mismatch", count=len(row), shape=str(background_rows.shape)))
    means = np.ma.masked_invalid(background_rows).mean(axis=0).filled(np.nan)
    parts = [Part(f"x{index}", f"{value:.12g}") for index, value in enumerate(row)]
    return SegmentedInstance(parts, lambda removal_mask: np.where(removal_mask, means, row), batch_size=4096)


def _segment_dataframe_row(instance: Any, background: Any) -> SegmentedInstance:
    """A masked cell takes its column's baseline value. A batch is a polars or pandas frame, as `background` is."""
    is_polars, columns = isinstance(background, pl.DataFrame), list(background.columns)
    is_frame = hasattr(instance, "columns")
    if (is_frame and len(instance) != 1) or not len(background):
        raise InputError(Message("madex.invalid_row_count"))
    cells = {name: instance[name].to_list()[0] for name in instance.columns} if is_frame else instance
    if missing_columns := [name for name in columns if not hasattr(cells, "keys") or name not in cells]:
        raise InputError(Message("madex.missing_columns", columns=missing_columns))
    # Row 0 holds the instance and row 1 the baseline, so a removal mask indexes them directly.
    value_pairs = {name: [cells[name], _compute_baseline_value(background[name].to_list())] for name in columns}
    if is_polars:
        frame = pl.DataFrame(value_pairs, schema=background.schema, strict=False)
    else:
        frame = type(background)(value_pairs).astype(background.dtypes.to_dict())

    def build_masked_batch(removal_mask: Bools) -> Any:
        column_indices = zip(columns, removal_mask.T.astype(int), strict=True)
        if is_polars:
            return pl.DataFrame([frame[name].gather(indices) for name, indices in column_indices])
        return type(frame)({name: frame[name].take(indices).reset_index(drop=True) for name, indices in column_indices})

    parts = [Part(str(name), str(cells[name])) for name in columns]
    return SegmentedInstance(parts, build_masked_batch, batch_size=4096)


def _compute_baseline_value(values: Sequence[Any]) -> Any:
    """Return the mean of numbers, rounded if they are integers, or else the mode."""
    cells = pl.Series([value if isinstance(value, str | int | float) else None for value in values], strict=False)
    cells = (cells.drop_nans() if cells.dtype.is_float() else cells).drop_nulls()
    if cells.is_empty():
        return values[0]
    if cells.dtype.is_numeric():
        return cells.mean() if cells.dtype.is_float() else round(cells.to_numpy().mean())
    return cells.mode().sort()[0]
