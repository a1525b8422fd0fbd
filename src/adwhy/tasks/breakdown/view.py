"""A breakdown as a view, as records and as a report section."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import polars as pl

from adwhy.core.messages import Message, translate
from adwhy.core.results import Estimate
from adwhy.data.vocabulary import METRIC_ROLES
from adwhy.rendering.formatters import format_count, format_money, format_relative_change
from adwhy.rendering.view import Block, DataTable, Paragraph, Span, Text
from adwhy.tasks.breakdown import wording
from adwhy.tasks.breakdown.results import RATIO_BY_METRIC, TESTED_METRICS, Breakdown, BreakdownResult, Group

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_MAX_ROW_COUNT = 40
_MAX_OVERVIEW_ROW_COUNT = 7
"""For each of several breakdowns."""
_MAX_SUMMARY_LINE_COUNT = 3


def select_listed_groups(breakdown: Breakdown, max_count: int) -> tuple[list[Group], list[Message]]:
    """Return the first `max_count` groups and any with a significant effect, and the notes below their table."""
    groups = [
        group
        for index, group in enumerate(breakdown.groups)
        if index < max_count or any(effect.verdict != "unclear" for effect in group.effects)
    ]
    omitted_count = len(breakdown.groups) - len(groups)
    omissions = [Message("breakdown.omitted_groups", count=omitted_count)] if omitted_count else []
    return groups, [*omissions, *wording.describe_concentration(groups, breakdown.dimensions)]


def build_breakdown_view(result: BreakdownResult) -> Iterator[Block]:
    yield Paragraph(
        Message("breakdown.heading", period=wording.describe_period(result.first_day, result.last_day)), style="bold"
    )
    for line in map(wording.describe_finding, result.findings):
        yield Paragraph(line)
    if not result.findings:
        yield Paragraph(wording.describe_no_findings(result))
    metric = wording.select_main_metric(result)
    for breakdown in result.breakdowns:
        max_count = _MAX_ROW_COUNT if len(result.breakdowns) == 1 else _MAX_OVERVIEW_ROW_COUNT
        groups, notes = select_listed_groups(breakdown, max_count)
        title = wording.format_dimensions(breakdown.dimensions)
        yield Paragraph()
        yield Paragraph(Span(title, "bold"), "  ", Span(wording.describe_comparison(breakdown, result.level), "dim"))
        rows = [_format_cells(group, breakdown, result.level, metric) for group in groups]
        headings = [heading for heading in rows[0] if any(row[heading] != "–" for row in rows)]
        yield DataTable(headings, [[row[heading] for heading in headings] for row in rows])
        yield from (Paragraph(note, style="dim") for note in notes)
    yield Paragraph(Message("breakdown.method"), style="dim")


def _format_cells(group: Group, breakdown: Breakdown, level: str, metric: str | None) -> dict[Text, str]:
    """Return a table row's cells by heading."""
    count_role = "clicks" if metric in ("ctr", "cpc") else "conversions"
    cells: dict[Text, str] = {
        Message("breakdown.column_group"): wording.format_group(group, breakdown.dimensions),
        Message(f"breakdown.column_{level.replace(' ', '_')}"): format_count(group.ads),
        Message("breakdown.column_spend"): format_money(group.spend, group.currency),
        Message(f"breakdown.column_{count_role}"): format_count(getattr(group, count_role)),
    }
    if metric is None:
        return cells
    estimate, effect = group.metrics.get(metric), group.get_effect(metric)
    metric_text = effect_text = "–"
    if estimate:
        interval = wording.format_metric_interval(metric, estimate, group.currency)
        metric_text = f"{wording.format_metric(metric, estimate.value, group.currency)} ({interval})"
    if effect:
        verdict = "" if effect.verdict == "unclear" else translate(f"breakdown.verdict_{effect.verdict}")
        lift = format_relative_change(effect.lift.value)
        effect_text = f"{verdict} {lift} ({wording.format_lift_interval(effect.lift)})".strip()
    return cells | {Message(f"breakdown.column_{metric}"): metric_text, Message("breakdown.column_effect"): effect_text}


def build_group_records(result: BreakdownResult) -> list[dict[str, Any]]:
    """Return one flat record for each group of each breakdown."""
    return [
        _build_group_record(group, breakdown, result) for breakdown in result.breakdowns for group in breakdown.groups
    ]


def build_group_frame(result: BreakdownResult) -> pl.DataFrame:
    return pl.DataFrame(build_group_records(result), infer_schema_length=None)


def _build_group_record(group: Group, breakdown: Breakdown, result: BreakdownResult) -> dict[str, Any]:
    def flatten_estimate(name: str, estimate: Estimate | None) -> dict[str, float | None]:
        values = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
        return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))

    record: dict[str, Any] = {"by": " / ".join(breakdown.dimensions), "group": group.label}
    if len(group.values) > 1:
        record |= {f"group_{number}": value for number, value in enumerate(group.values, 1)}
    record |= {"first_day": result.first_day, "last_day": result.last_day}
    record |= {name: getattr(group, name) for name in ("currency", "result_type", "ads", *METRIC_ROLES)}
    for metric in RATIO_BY_METRIC:
        record |= flatten_estimate(metric, group.metrics.get(metric))
    for metric in TESTED_METRICS:
        effect = group.get_effect(metric)
        record |= flatten_estimate(f"{metric}_effect", effect.lift if effect else None)
        record[f"{metric}_verdict"] = effect.verdict if effect else None
    return record | {"compared_within": breakdown.compared_within}


def build_breakdown_section(result: BreakdownResult) -> "Section":
    from adwhy.rendering.sections import Section, SectionTable, SummaryLine, render_section_template

    findings = result.findings
    lines = [
        SummaryLine("good" if finding.effect.verdict == "better" else "note", wording.describe_finding(finding))
        for finding in findings
    ]
    first_indices = {finding.dimensions: index for index, finding in reversed(list(enumerate(findings)))}
    body = render_section_template(
        "breakdown/report_section.html",
        result=result,
        lines=lines,
        metric=wording.select_main_metric(result),
        words=wording,
        select_groups=lambda breakdown: select_listed_groups(breakdown, _MAX_OVERVIEW_ROW_COUNT),
    )
    summary_lines = [lines[index] for index in sorted(first_indices.values())[:_MAX_SUMMARY_LINE_COUNT]]
    return Section(
        body, findings=summary_lines, tables=[SectionTable(Message("breakdown.table_title"), build_group_frame(result))]
    )
