"""A brief as a view, a data frame and a report section."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, get_args

import polars as pl

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_quoted_text
from adwhy.rendering.view import Block, Paragraph, Span
from adwhy.tasks.brief.results import Advice, Brief
from adwhy.tasks.brief.wording import describe_evidence, get_subject

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_MAX_ITEM_COUNT = 3
"""For each kind of advice."""


def build_brief_frame(brief: Brief) -> pl.DataFrame:
    rows = [
        (advice, get_subject(item), describe_evidence(item))
        for advice in get_args(Advice)
        for item in brief.get_items(advice)
    ]
    return pl.DataFrame(rows, dict.fromkeys(("advice", "subject", "evidence"), pl.String), orient="row")


def build_brief_view(brief: Brief) -> Iterator[Block]:
    for index, advice in enumerate(get_args(Advice)):
        if index:
            yield Paragraph()
        yield Paragraph(Message(f"brief.heading_{advice}"), style="bold blue")
        yield from _list_item_paragraphs(brief, advice)


def _list_item_paragraphs(brief: Brief, advice: Advice) -> Iterator[Paragraph]:
    items = brief.get_items(advice)
    for item in items[:_MAX_ITEM_COUNT]:
        yield Paragraph(Span(get_subject(item), "bold"), "  ", describe_evidence(item))
    if not items:
        yield Paragraph(Message(f"brief.empty_{advice}"), style="dim")
    elif len(items) > _MAX_ITEM_COUNT:
        yield Paragraph(Message("brief.omitted", count=len(items) - _MAX_ITEM_COUNT), style="dim")


def build_brief_section(brief: Brief) -> "Section":
    from adwhy.rendering.pages import render_view
    from adwhy.rendering.sections import Section, SectionTable, SummaryLine, join_sentences, render_section_template

    frame = build_brief_frame(brief)
    if frame.is_empty():
        return Section()
    bodies = {advice: render_view(_list_item_paragraphs(brief, advice)) for advice in get_args(Advice)}
    summary = join_sentences(
        *(
            Message(f"brief.summary_{advice}", names=[format_quoted_text(get_subject(item)) for item in items[:2]])
            for advice in get_args(Advice)
            if advice != "untested" and (items := brief.get_items(advice))
        )
    )
    return Section(
        render_section_template("brief/report_section.html", bodies=bodies),
        recommendations=[SummaryLine("test", summary)] if summary else [],
        tables=[SectionTable(Message("brief.section_title"), frame)],
    )
