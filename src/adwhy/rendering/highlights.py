"""Selection and scaling of the parts that a view highlights."""

from collections.abc import Iterable

from adwhy.core.results import Explanation, PartEffect, RowExplanation

_COLOR_SCALE_QUANTILE = 0.98


def compute_color_scale_max(explanation: Explanation) -> float:
    """Return the effect size drawn at full saturation in every row. A model without skill gets pale colors."""
    sizes = sorted(abs(part.effect) for row in explanation.rows for part in row.parts)
    quantile = sizes[int(_COLOR_SCALE_QUANTILE * len(sizes))] if sizes else 0.0
    return max(quantile if explanation.beats_baseline else 10 * quantile, 1e-9)


def select_strongest_parts(parts: Iterable[PartEffect], max_part_count: int) -> list[PartEffect]:
    return sorted(parts, key=lambda part: -abs(part.effect))[:max_part_count]


def split_text_segments(row: RowExplanation, column: str) -> list[str | PartEffect]:
    """Split a cell's original text into its parts and the strings between them."""
    text, offset = row.texts[column], 0
    segments: list[str | PartEffect] = []
    for part in row.parts:
        if part.column == column and part.end is not None:
            segments += [text[offset : part.start], part]
            offset = part.end
    return [*segments, text[offset:]]
