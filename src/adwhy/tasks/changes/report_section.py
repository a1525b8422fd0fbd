"""The report's section on what changed, and its summary lines."""

from adwhy.core.messages import Message
from adwhy.rendering.sections import Section, SectionTable, SummaryLine, join_sentences, render_section_template
from adwhy.tasks.changes import tables, wording
from adwhy.tasks.changes.results import PeriodComparison


def build_changes_section(comparison: PeriodComparison) -> Section:
    body = render_section_template(
        "changes/report_section.html",
        comparison=comparison,
        metric=wording.get_metric_name(comparison),
        caveats=wording.list_caveats(comparison),
        totals=tables.build_totals_table(comparison),
        waterfalls=tables.build_waterfalls(comparison),
        contributor_tables=list(tables.build_contributor_tables(comparison)),
    )
    workbook_tables = [
        SectionTable(Message("changes.section_title"), comparison.ads),
        SectionTable(Message("changes.sheet_campaigns"), comparison.campaigns),
    ]
    return Section(body, findings=build_summary_lines(comparison), tables=workbook_tables)


def build_summary_lines(comparison: PeriodComparison) -> list[SummaryLine]:
    """Return a line on what happened and, if there is a cause to name, a line on why."""
    change, kind = comparison.change, "note"
    if change.is_unusual and change.value:
        kind = "good" if wording.is_improvement(comparison, change.value) else "alert"
    caveats = (wording.describe_outage(comparison), wording.describe_lag(comparison))
    lines = [SummaryLine(kind, join_sentences(*wording.describe_change(comparison), *caveats))]
    if causes := wording.describe_causes(comparison):
        lines.append(SummaryLine("note", join_sentences(*causes)))
    return lines
