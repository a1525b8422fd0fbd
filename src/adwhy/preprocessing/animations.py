"""Select the frame that represents an animated image."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
from PIL import Image, ImageSequence

from adwhy.preprocessing.pixel_modes import convert_to_rgb

_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
"""The later frames of a TIFF or JPEG are other pages or views."""
_MAX_FRAME_COUNT = 1000
_MAX_DECODED_PIXEL_COUNT = 300_000_000
_MIN_FIRST_FRAME_CONTRAST = 0.75
"""As a fraction of the highest contrast of any frame."""
_THUMBNAIL_SIZE = (64, 64)


def select_frame(image: Image.Image) -> Image.Image:
    """Return the first frame in RGB, or the frame with the highest contrast if the first has much less."""
    first_frame = convert_to_rgb(image)
    if image.format not in _ANIMATED_FORMATS or not getattr(image, "is_animated", False):
        return first_frame
    best_frame = max(_iterate_frames(image, first_frame), key=_measure_contrast)
    keeps_first = _measure_contrast(first_frame) >= _MIN_FIRST_FRAME_CONTRAST * _measure_contrast(best_frame)
    return first_frame if keeps_first else best_frame


def _iterate_frames(image: Image.Image, first_frame: Image.Image) -> Iterator[Image.Image]:
    yield first_frame
    frame_count = min(_MAX_FRAME_COUNT, _MAX_DECODED_PIXEL_COUNT // (image.width * image.height))
    with suppress(OSError):  # A browser also displays the frames before a truncation.
        for frame in islice(ImageSequence.Iterator(image), 1, frame_count):
            if frame.size != first_frame.size:  # A malformed GIF can grow past the size that was validated.
                return
            yield convert_to_rgb(frame)


def _measure_contrast(frame: Image.Image) -> float:
    """Return the standard deviation across pixels. Among uniform frames, a color ranks above white, gray and black."""
    pixels = np.asarray(frame.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX), dtype=np.float32)
    return float(pixels.std(axis=(0, 1)).mean() + 0.001 * pixels.std())
