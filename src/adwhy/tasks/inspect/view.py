"""The view of an inspection, for a terminal or a notebook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from adwhy.core.messages import Message
from adwhy.data.name_tags import describe_tag
from adwhy.data.summaries import FileSummary, InspectionSummary, JoinSummary, NamingSummary
from adwhy.rendering.formatters import format_exact_number
from adwhy.rendering.view import Block, DataTable, Paragraph, Span, Text

_MAX_LISTED_COLUMN_COUNT = 20
_UNKNOWN = Message("inspect.unknown")


def build_inspection_view(summary: InspectionSummary) -> Iterator[Block]:
    yield Paragraph(_describe_coverage(summary), style="bold")
    if summary.subtotals:
        yield _build_subtotal_table(summary)
    titled_columns: list[tuple[Text, Sequence[str]]] = [
        *((_format_role_title(role), columns) for role, columns in summary.roles.items()),
        (Message("inspect.unused_columns"), summary.unused_columns),
    ]
    for title, columns in titled_columns:
        if columns:
            column_list = _describe_list(columns[:_MAX_LISTED_COLUMN_COUNT], len(columns))
            yield Paragraph(Span(title, "dim"), Span(": ", "dim"), column_list)
    if summary.naming:
        heading = Message("inspect.naming_detected" if summary.naming.is_detected else "inspect.naming_given")
        yield from _build_section(heading, _describe_naming(summary.naming))
    for file in summary.files:
        heading = Message("inspect.file_heading", source=file.name, count=file.rows)
        yield from _build_section(heading, _describe_file(file, has_multiple_files=len(summary.files) > 1))
    for join in summary.joins:
        heading = Message("inspect.join_heading", source=join.file, key_columns=join.on)
        yield from _build_section(heading, _describe_join(join))
    if summary.notices:
        yield Paragraph()
        yield from (Paragraph(notice, style="yellow") for notice in summary.notices)
    yield DataTable(
        [Message("inspect.heading_task"), "", Message("inspect.heading_reason")],
        [
            [use.job, Message("inspect.yes" if use.enough else "inspect.no"), use.reason]
            for use in (*summary.model_free_uses, *summary.uses)
        ],
        text_column_count=3,
    )


def _build_section(heading: Message, lines: Iterable[Message]) -> Iterator[Paragraph]:
    yield Paragraph()
    yield Paragraph(heading, style="bold")
    yield from (Paragraph("  ", line) for line in lines)


def _build_subtotal_table(summary: InspectionSummary) -> DataTable:
    headings = [Message(f"inspect.heading_{name}") for name in ("platform", "currency", "ads", *summary.totals)]
    rows = [
        [
            subtotal.platform or _UNKNOWN,
            subtotal.currency or _UNKNOWN,
            *map(_format_metric_value, (subtotal.ads, *subtotal.totals.values())),
        ]
        for subtotal in summary.subtotals
    ]
    return DataTable(headings, rows, text_column_count=2)


def _describe_coverage(summary: InspectionSummary) -> Message:
    if summary.level is None:
        return Message("inspect.not_an_export", count=summary.rows)
    if summary.ads is None:
        subject = Message(f"inspect.level_{summary.level.replace(' ', '_')}")
    else:
        subject = Message("inspect.ad_count", count=summary.ads)
    if summary.first_day is None:
        return Message("inspect.coverage_undated", subject=subject)
    code = "inspect.coverage_daily" if summary.daily else "inspect.coverage_aggregated"
    return Message(code, subject=subject, first_day=summary.first_day, last_day=summary.last_day)


def _describe_naming(naming: NamingSummary) -> Iterator[Message]:
    yield Message("inspect.naming_template", template=naming.template)
    example_tags = [
        Message("inspect.tag_value", tag=describe_tag(tag.name), value=tag.example_value)
        for tag in naming.tags
        if tag.example_value
    ]
    yield Message("inspect.naming_example", name=naming.example_name, tags=example_tags)
    for tag in naming.tags:
        values = _describe_list(tag.frequent_values, tag.value_count)
        code = "inspect.tag_values" if tag.name_count else "inspect.tag_without_values"
        yield Message(code, tag=describe_tag(tag.name), values=values, count=tag.name_count, total=naming.name_count)
    if naming.is_detected:
        yield Message("inspect.naming_correction")


def _describe_file(file: FileSummary, *, has_multiple_files: bool) -> Iterator[Message]:
    if has_multiple_files:
        metric_columns = [file.columns[role][0] for role in file.totals]
        yield Message("inspect.metric_columns" if metric_columns else "inspect.no_metrics", columns=metric_columns)
    for excluded in file.left_out:
        yield Message(
            "inspect.excluded_rows", reason=excluded.reason, rows=_describe_list(excluded.rows, excluded.count)
        )
    if file.matches_platform is not None:
        totals = _describe_totals({role: file.platform_totals[role] for role in file.checked_metrics})
        yield Message("inspect.totals_match" if file.matches_platform else "inspect.totals_differ", totals=totals)
    elif file.totals:
        yield Message("inspect.no_total_row")


def _describe_join(join: JoinSummary) -> Iterator[Message]:
    yield Message("inspect.added_columns" if join.columns else "inspect.no_added_columns", columns=join.columns)
    yield Message(
        "inspect.unmatched" if join.unmatched_spend_share is None else "inspect.unmatched_with_spend",
        ad_count=join.unmatched_ads,
        spend_share=join.unmatched_spend_share,
        row_count=join.unmatched_rows,
    )
    if join.totals:
        joined_totals, export_totals = _describe_totals(join.totals), _describe_totals(join.export_totals)
        yield Message("inspect.join_totals", joined_totals=joined_totals, export_totals=export_totals)


def _describe_list(first_items: Sequence[object], item_count: int) -> Message:
    omitted_count = item_count - len(first_items)
    code = "inspect.truncated_list" if omitted_count > 0 else "inspect.complete_list"
    return Message(code, items=first_items, omitted_count=omitted_count)


def _describe_totals(totals: Mapping[str, float | None]) -> list[Message]:
    return [Message(f"inspect.total_{role}", value=_format_metric_value(total)) for role, total in totals.items()]


def _format_role_title(role: str) -> str:
    return role.replace("_", " ").capitalize().replace(" id", " ID").replace("Group", "Ad set")


def _format_metric_value(value: float | None) -> Text:
    return _UNKNOWN if value is None else format_exact_number(value)
