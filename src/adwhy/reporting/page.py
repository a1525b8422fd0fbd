"""Order the tasks' sections, and join them into the report's page and its printed summary."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl
from markupsafe import Markup

from adwhy.core.messages import Message, translate
from adwhy.data.summaries import InspectionSummary
from adwhy.rendering.pages import render_template
from adwhy.rendering.sections import Section, SectionTable, SummaryLine, render_section_template
from adwhy.rendering.view import Text
from adwhy.reporting.calibration_chart import render_calibration_chart
from adwhy.tasks.base import Task, TaskContext


class TitledSection(NamedTuple):
    anchor: str
    title: Text
    content: Section


def build_sections(
    tasks: Mapping[str, Task[Any, Any]], context: TaskContext, *, is_summary: bool = False
) -> list[TitledSection]:
    """Build each task's section in the current language, in the order of the page."""
    sections = []
    for name, task in sorted(tasks.items(), key=lambda item: item[1].section_position):
        if name in context.results:
            build_section = task.build_summary_section if is_summary else task.build_report_section
            content = build_section(context.results[name], context)
        else:
            content = task.build_skipped_section(context.notices[name])
        sections.append(TitledSection(task.section_anchor or name, task.section_title or name, content))
    return sections


def render_report_page(sections: Sequence[TitledSection], inspection: InspectionSummary, title: str | None) -> str:
    """Put the tasks' sections between the two that gather lines and cards from all of them."""
    contents = [section.content for section in sections]
    week_body = render_section_template("reporting/week.html", contents=contents, notices=inspection.notices)
    trust_body = render_section_template(
        "reporting/trust.html", contents=contents, render_calibration_chart=render_calibration_chart
    )
    findings = [line for content in contents for line in content.findings]
    page_sections = [
        TitledSection("week", Message("reporting.week_title"), Section(week_body)),
        *_merge_sections([section for section in sections if section.content.body]),
        TitledSection("trust", Message("reporting.trust_title"), Section(trust_body)),
    ]
    return render_template(
        "reporting/page.html",
        title=title,
        inspection=inspection,
        headers=[content.header for content in contents if content.header],
        findings=findings,
        sections=[section for section in page_sections if not section.content.has_only_notices],
        skipped_sections=[section for section in page_sections if section.content.has_only_notices],
    )


def _merge_sections(sections: Sequence[TitledSection]) -> Iterator[TitledSection]:
    """Join the sections that share an anchor under the first one's title. Notices follow the content."""
    for anchor in dict.fromkeys(section.anchor for section in sections):
        parts = [section for section in sections if section.anchor == anchor]
        first, *others = sorted(parts, key=lambda part: part.content.has_only_notices)
        body = first.content.body
        for part in others:
            body += Markup() if part.content.has_only_notices else Markup("<h3>{}</h3>").format(part.title)
            body += part.content.body
        yield TitledSection(anchor, parts[0].title, Section(body))


def list_report_tables(
    sections: Sequence[TitledSection], inspection: InspectionSummary, title: str | None
) -> list[SectionTable]:
    """Return the workbook's sheets: the summary, the totals, and then each section's tables."""
    lines = [*(line.text for line in list_summary_lines(sections)), *inspection.notices]
    summary = pl.DataFrame({title or translate("reporting.title"): list(map(str, lines))})
    period = {"first_day": inspection.first_day, "last_day": inspection.last_day}
    totals = [
        {"platform": subtotal.platform, "currency": subtotal.currency, **period, **subtotal.metrics}
        for subtotal in inspection.subtotals
    ]
    return [
        SectionTable(Message("reporting.summary_sheet"), summary),
        SectionTable(Message("reporting.totals_sheet"), pl.DataFrame(totals, infer_schema_length=None)),
        *(table for section in sections for table in section.content.tables),
    ]


def render_report_summary(sections: Sequence[TitledSection]) -> str:
    """Return the lines of `list_summary_lines`."""
    return "\n".join(str(line.text) for line in list_summary_lines(sections))


def list_summary_lines(sections: Sequence[TitledSection]) -> list[SummaryLine]:
    """Return the findings, the recommendations and then the data checks."""
    parts = ("findings", "recommendations", "data_checks")
    return [line for part in parts for section in sections for line in getattr(section.content, part)]
