"""The interactions in single predictions, as a view and as JSON records."""

from collections.abc import Iterator, Sequence
from typing import Any

from adwhy.core.messages import Message
from adwhy.explain.interactions.results import LocalInteractions
from adwhy.rendering import wording
from adwhy.rendering.records import build_part_record
from adwhy.rendering.view import Block, DataTable, Paragraph

_MAX_ROW_COUNT, _MAX_INTERACTION_COUNT = 10, 5
_ADDITIVE_FIT_THRESHOLD = 0.995


def build_row_view(result: LocalInteractions) -> Iterator[Block]:
    if not result.interactions:
        yield Paragraph(Message("madex.no_interactions", fit=result.fit))
        return
    if result.additive_fit > _ADDITIVE_FIT_THRESHOLD:
        yield Paragraph(Message("madex.additive_score", additive_fit=result.additive_fit))
        return
    score_name = wording.format_score_name(result.about)
    headings = (Message("madex.heading_parts"), Message("madex.heading_effect", score=score_name))
    rows = [
        (" + ".join(map(wording.format_part_name, joint.parts)), wording.format_effect(result.about, joint.effect))
        for joint in result.interactions[:_MAX_INTERACTION_COUNT]
    ]
    yield DataTable(headings, rows)
    note = Message("madex.fit_note", additive_fit=result.additive_fit, count=len(result.interactions), fit=result.fit)
    yield Paragraph(note, style="dim")


def build_madex_view(rows: Sequence[LocalInteractions]) -> Iterator[Block]:
    for row_number, result in enumerate(rows[:_MAX_ROW_COUNT], 1):
        yield Paragraph(Message("explain.row_number", number=row_number), style="bold")
        yield from build_row_view(result)
        yield Paragraph()
    if len(rows) > _MAX_ROW_COUNT:
        yield Paragraph(Message("explain.rows_omitted", count=len(rows) - _MAX_ROW_COUNT), style="dim")


def build_madex_record(result: LocalInteractions) -> dict[str, Any]:
    record = {key: value for key, value in vars(result).items() if key not in ("effects", "segments")}
    record["parts"] = [
        build_part_record(part) | {"effect": effect} for part, effect in zip(result.parts, result.effects, strict=True)
    ]
    record["interactions"] = [
        {"parts": list(map(build_part_record, joint.parts)), "effect": joint.effect} for joint in result.interactions
    ]
    return record
