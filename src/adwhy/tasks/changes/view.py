"""What `changes` prints."""

from adwhy.core.messages import Message
from adwhy.rendering.view import DataTable, Paragraph, View
from adwhy.tasks.changes import tables, wording
from adwhy.tasks.changes.results import PeriodComparison

_BAR_WIDTH = 16


def build_changes_view(comparison: PeriodComparison) -> View:
    headline, *verdicts = wording.describe_change(comparison)
    yield Paragraph(headline, style="bold")
    yield from map(Paragraph, [*verdicts, *wording.describe_causes(comparison)])
    yield from (Paragraph(caveat, style="dim") for caveat in wording.list_caveats(comparison))
    yield tables.build_totals_table(comparison)
    effect_heading = Message("changes.heading_effect", metric=wording.get_metric_name(comparison))
    for title, steps in tables.build_waterfalls(comparison).items():
        rows = [[step.label, step.detail, _draw_bar(step), _format_amount(step)] for step in steps]
        yield DataTable([title, "", "", effect_heading], rows, text_column_count=3)
    for table_title, headings, contributors in tables.build_contributor_tables(comparison):
        rows = [
            [f"{row.label} ({row.status})" if row.status else row.label, *row.cells, _format_amount(row)]
            for row in contributors
        ]
        yield DataTable([table_title, *headings, effect_heading], rows)
    if comparison.change.is_unusual is not None:
        yield Paragraph(Message("changes.legend"), style="dim")


def _draw_bar(step: tables.WaterfallStep) -> str:
    start, end = sorted(round(position * (_BAR_WIDTH - 1)) for position in (step.start, step.end))
    return ("·" * start + ("█" if end > start else "│") * (end - start + 1)).ljust(_BAR_WIDTH, "·")


def _format_amount(row: tables.WaterfallStep | tables.ContributorRow) -> str:
    return f"* {row.amount}" if row.is_unusual else row.amount
