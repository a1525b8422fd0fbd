"""Show concepts and launches in a terminal and in the report."""

from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import TYPE_CHECKING

from adwhy.core.messages import Message
from adwhy.rendering.formatters import (
    format_ad_count,
    format_date,
    format_money_totals,
    format_period,
    format_probability,
)
from adwhy.rendering.period_totals import format_cost_cells, format_totals_period
from adwhy.rendering.view import DataTable, Paragraph, View
from adwhy.tasks.concepts.launches import MIN_FUNDED_DAY_COUNT, TRIAL_DAY_COUNT
from adwhy.tasks.concepts.results import Concept, ConceptSummary

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_MAX_CONCEPT_COUNT, _MAX_WEEK_COUNT = 10, 13
_COST_HEADINGS = tuple(Message(f"concepts.heading_{name}") for name in ("spend", "conversions", "cpa"))


def build_concepts_view(summary: ConceptSummary) -> View:
    for concepts in _split_by_currency(summary):
        yield from (Paragraph(line, style="bold") for line in _describe_concentration(concepts))
        rows = [
            (concept.name, _describe_concept(concept, summary), *format_cost_cells(concept.totals))
            for concept in concepts[:_MAX_CONCEPT_COUNT]
        ]
        yield DataTable((Message("concepts.heading_concept"), "", *_COST_HEADINGS), rows, 2)
    yield from _build_footer_view(summary)


def build_concepts_section(summary: ConceptSummary) -> "Section":
    from adwhy.rendering.pages import render_view
    from adwhy.rendering.sections import Section, SectionTable, SummaryLine, join_sentences, render_section_template

    if not summary.launches and all(len(concept.ad_ids) == 1 for concept in summary.concepts):
        return Section()  # It would repeat the list of ads.
    groups = [(_describe_concentration(group), group[:_MAX_CONCEPT_COUNT]) for group in _split_by_currency(summary)]
    body = render_section_template(
        "concepts/section.html",
        groups=groups,
        headings=_COST_HEADINGS,
        describe_concept=lambda concept: _describe_concept(concept, summary),
        format_cost_cells=format_cost_cells,
        footer=render_view(_build_footer_view(summary)),
    )
    text = join_sentences(*(line for lines, _ in groups for line in lines), *_describe_launches(summary))
    tables = [SectionTable(Message("concepts.section_title"), summary.to_frame())]
    return Section(body, findings=[SummaryLine("note", text)] if text else [], tables=tables)


def list_notices(summary: ConceptSummary) -> list[Message]:
    count = summary.unreadable_media_count
    return [Message("concepts.unreadable_media", count=count)] if count else []


def _split_by_currency(summary: ConceptSummary) -> list[list[Concept]]:
    return [list(group) for _, group in groupby(summary.concepts, lambda concept: concept.totals.currency)]


def _describe_concentration(concepts: list[Concept]) -> list[Message]:
    """Say how few of one currency's concepts have half of its spend."""
    share_by_name: dict[str, float] = {}
    for concept in concepts:
        share_by_name[concept.name] = share_by_name.get(concept.name, 0) + (concept.spend_share or 0)
    names = sorted(share_by_name, key=share_by_name.__getitem__, reverse=True)
    spend = format_money_totals((concept.totals.spend, concept.totals.currency) for concept in concepts)
    for count, share in enumerate(accumulate(share_by_name[name] for name in names), 1):
        if share >= 0.5 and len(names) > 1:
            code = "concepts.concentration" if count > 1 else "concepts.dominant_concept"
            return [Message(code, count=count, total_count=len(names), share=share, spend=spend, name=names[0])]
    return []


def _describe_concept(concept: Concept, summary: ConceptSummary) -> str:
    has_several_types = len({totals.result_type for totals in summary.totals}) > 1
    parts = (
        format_ad_count(len(concept.ad_ids)),
        concept.spend_share and Message("concepts.spend_share", share=format_probability(concept.spend_share)),
        has_several_types and concept.totals.result_type,
        format_totals_period(concept.totals),
    )
    return " · ".join(str(part) for part in parts if part)


def _describe_launches(summary: ConceptSummary) -> list[Message]:
    if not summary.launches:
        return []
    # Recent launches can only have succeeded or be undecided, so they would bias the rate.
    mature_launches = [launch for launch in summary.launches if launch.is_mature]
    launches = mature_launches or summary.launches
    return [
        Message(
            "concepts.launch_rate" if mature_launches else "concepts.recent_launches",
            count=len(launches),
            earned_count=sum(launch.outcome == "earned_budget" for launch in launches),
            period=format_period(launches[0].day, launches[-1].day),
        )
    ]


def _build_footer_view(summary: ConceptSummary) -> Iterator[Paragraph | DataTable]:
    if omitted_count := sum(len(group[_MAX_CONCEPT_COUNT:]) for group in _split_by_currency(summary)):
        yield Paragraph(Message("concepts.omitted", count=omitted_count), style="dim")
    for totals in summary.totals:
        spend, conversions, cpa = format_cost_cells(totals)
        scope = " · ".join(filter(None, [totals.result_type, format_totals_period(totals)]))
        text = Message("concepts.account_totals", spend=spend, conversions=conversions, cpa=cpa)
        yield Paragraph(text, f" ({scope})" if scope else "", style="dim")
    yield from (Paragraph(notice, style="dim") for notice in list_notices(summary))
    if not summary.weeks:
        return
    yield Paragraph()
    yield Paragraph(*_describe_launches(summary), style="bold")
    rows = [
        (
            format_date(week.first_day),
            *map(str, (week.launch_count, week.new_concept_count, week.earned_count, week.too_early_count)),
        )
        for week in summary.weeks[-_MAX_WEEK_COUNT:]
    ]
    names = ("week", "launched", "new_concepts", "earned", "too_early")
    yield DataTable([Message(f"concepts.heading_{name}") for name in names], rows)
    if omitted_count := len(summary.weeks[:-_MAX_WEEK_COUNT]):
        yield Paragraph(Message("concepts.omitted_weeks", count=omitted_count), style="dim")
    method = Message("concepts.launch_method", day_count=MIN_FUNDED_DAY_COUNT, trial_day_count=TRIAL_DAY_COUNT)
    yield Paragraph(method, style="dim")
