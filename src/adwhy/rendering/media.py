"""Helpers that display images, their regions and video frames."""

from base64 import b64encode

from adwhy.core.messages import translate
from adwhy.core.results import Part, PartEffect, RowExplanation


def list_column_parts(row: RowExplanation, column: str) -> list[PartEffect]:
    return [part for part in row.parts if part.column == column]


def encode_data_uri(jpeg_bytes: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg_bytes).decode()}"


def format_box_style(part: PartEffect, image_size: tuple[int, int]) -> str:
    """Return the CSS that positions a region over its image."""
    left, top, right, bottom = (edge / side for edge, side in zip(part.box or (), image_size * 2, strict=True))
    return f"inset: {top:.2%} {1 - right:.2%} {1 - bottom:.2%} {left:.2%}"


def format_region_name(region_name: str) -> str:
    """Translate the `text` of a region, such as "top left"."""
    return translate(f"rendering.region_{region_name.replace(' ', '_')}")


def format_part_location(part: Part) -> str:
    """Format a region's position or a frame's timestamp."""
    if part.words:
        return translate("rendering.region_with_words", region=format_region_name(part.text), words=part.words)
    if part.box:
        return format_region_name(part.text)
    # `second` is already rounded, so rounding it again could disagree with `text`.
    return translate("rendering.timestamp", seconds=part.text.removesuffix(" s"))


def format_time_interval(interval_name: str) -> str:
    """Translate the `name` of an interval in `Explanation.seconds`, such as "0–1 s" or "from 30 s"."""
    start, _, end = interval_name.removeprefix("from ").removesuffix(" s").partition("–")
    return translate("rendering.time_interval" if end else "rendering.open_time_interval", start=start, end=end)
