"""Convert any Pillow image mode to 8-bit RGB, as a web page displays it."""

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, SAMPLEFORMAT

_WHITE_IS_ZERO = 0
_UNSIGNED_INTEGER = (1,)
_WHITE_LEVELS = (1, 2**8 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)
_MAX_OVERSHOOT = 1.5
"""Filters leave floating-point samples somewhat above the white level."""


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Return an RGB copy of `image`, with transparent pixels composited on white."""
    if image.mode.startswith(("I", "F")):
        image = _reduce_bit_depth(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _reduce_bit_depth(image: Image.Image) -> Image.Image:
    """Scale a grayscale image of more than 8 bits to mode L. `Image.convert` would clip its samples at 255."""
    tiff_tags, samples = getattr(image, "tag_v2", {}), np.asarray(image)
    if image.mode == "I" and tiff_tags.get(SAMPLEFORMAT, _UNSIGNED_INTEGER) == _UNSIGNED_INTEGER:
        samples = samples.view(np.uint32)
    levels = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    if image.mode.startswith("I;16"):
        white_level = 2 ** tiff_tags.get(BITSPERSAMPLE, (16,))[0] - 1
    else:  # Files with 32-bit samples do not state their range.
        peak = float(levels.max())
        white_level = next((level for level in _WHITE_LEVELS if peak <= _MAX_OVERSHOOT * level), peak)
    gray = np.rint(levels.clip(0, white_level) * (255 / white_level)).astype(np.uint8)
    if tiff_tags.get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO:
        gray = 255 - gray
    if "transparency" in image.info:
        gray[samples == image.info["transparency"]] = 255
    return Image.fromarray(gray)
