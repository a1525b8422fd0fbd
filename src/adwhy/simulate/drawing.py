"""Draw banners and short videos, some of which show an offer."""

import colorsys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from adwhy.core.errors import import_extra

BoundingBox = tuple[int, int, int, int]
ImageSize = tuple[int, int]

BANNER_SIZES = ((300, 250), (728, 90), (160, 600), (320, 100), (600, 314))
VIDEO_SIZES = ((256, 144), (144, 256))
_FRAME_RATE = 8
_SLOGANS = ("New in", "Made to last", "Every day", "See more", "For you")


def _sample_color(rng: np.random.Generator, lightness: float) -> tuple[int, ...]:
    """Sample a color of any hue but the offer's red."""
    channels = colorsys.hls_to_rgb(rng.uniform(0.12, 0.8), lightness + rng.uniform(-0.1, 0.1), rng.uniform(0.3, 0.8))
    return tuple(round(255 * channel) for channel in channels)


def _compute_shape_size(size: ImageSize) -> int:
    """Return a side length in pixels that fits a canvas of any aspect ratio."""
    return round(min(0.7 * min(size), 0.3 * (size[0] * size[1]) ** 0.5))


def _sample_box(size: ImageSize, rng: np.random.Generator) -> BoundingBox:
    shape_size = _compute_shape_size(size)
    left, top = (int(rng.integers(side - shape_size + 1)) for side in size)
    return left, top, left + shape_size, top + shape_size


def _draw_text(image: Image.Image, box: BoundingBox, text: str, color: str) -> None:
    center = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    ImageDraw.Draw(image).text(center, text, color, anchor="mm", align="center", font_size=(box[2] - box[0]) * 0.3)


def _draw_scene(size: ImageSize, rng: np.random.Generator) -> Image.Image:
    """Draw a background, shapes that represent products and logos, and a slogan. None of these has an effect."""
    image = Image.new("RGB", size, _sample_color(rng, 0.8))
    draw = ImageDraw.Draw(image)
    for _ in range(rng.integers(2, 5)):
        (draw.ellipse if rng.random() < 0.5 else draw.rectangle)(_sample_box(size, rng), _sample_color(rng, 0.45))
    _draw_text(image, _sample_box(size, rng), str(rng.choice(_SLOGANS)), "black")
    return image


def _draw_offer(image: Image.Image, box: BoundingBox) -> None:
    ImageDraw.Draw(image).ellipse(box, (220, 30, 40))
    _draw_text(image, box, "50%\nOFF", "white")


def draw_banner(path: Path, rng: np.random.Generator, *, has_offer: bool) -> BoundingBox | None:
    """Write a banner to `path`, and return the offer's bounding box."""
    image = _draw_scene(BANNER_SIZES[rng.integers(len(BANNER_SIZES))], rng)
    box = _sample_box(image.size, rng) if has_offer else None
    if box:
        _draw_offer(image, box)
    image.save(path)
    return box


def _generate_frames(
    size: ImageSize, duration_seconds: int, offer_interval: tuple[int, int] | None, rng: np.random.Generator
) -> Iterator[Image.Image]:
    """Yield frames with a cut every two seconds, and a dot that crosses the screen."""
    box = _sample_box(size, rng)
    for start in range(0, duration_seconds, 2):
        scene = _draw_scene(size, rng)
        for time in np.arange(start, min(start + 2, duration_seconds), 1 / _FRAME_RATE):
            image = scene.copy()
            ImageDraw.Draw(image).circle((size[0] * time / duration_seconds, size[1] - 8), 5, "white")
            if offer_interval and offer_interval[0] <= time < offer_interval[1]:
                _draw_offer(image, box)
            yield image


def draw_video(
    path: Path, rng: np.random.Generator, duration_seconds: int, offer_interval: tuple[int, int] | None
) -> None:
    """Write an H.264 video to `path`. `offer_interval` is the offer's start and end, in seconds."""
    av, size = import_extra("av", "video"), VIDEO_SIZES[rng.integers(len(VIDEO_SIZES))]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", _FRAME_RATE, {"preset": "ultrafast", "threads": "1"})
        stream.width, stream.height = size
        for image in _generate_frames(size, duration_seconds, offer_interval, rng):
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
