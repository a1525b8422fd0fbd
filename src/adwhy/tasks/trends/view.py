"""Show the trends in a terminal and in the report."""

from typing import TYPE_CHECKING

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_count, format_period, shorten_text
from adwhy.rendering.view import DataTable, Paragraph, View
from adwhy.tasks.trends import wording
from adwhy.tasks.trends.frames import build_theme_frame
from adwhy.tasks.trends.results import Change, Drift, TrendSummary

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_MAX_SENTENCE_COUNT, _MAX_ROW_COUNT, _MAX_FORECAST_COUNT, _MAX_EXAMPLE_LENGTH = 5, 10, 5, 70
_MARK_BY_DIRECTION = {1: " ▲", -1: " ▼", 0: ""}


def build_trends_view(summary: TrendSummary) -> View:
    yield _describe_periods(summary)
    if summary.themes or summary.appeal_coverage is not None:
        yield from _build_themes_view(summary)
    if summary.appeal_coverage is not None:
        yield from _build_terms_view(summary)
    elif summary.themes or not summary.association_volume_name:
        yield Paragraph(Message("trends.no_texts"), style="dim")
    if summary.association_volume_name:
        yield from _build_associations_view(summary, summary.association_volume_name)
    if summary.drift:
        yield from _build_drift_view(summary.drift)


def build_trends_section(summary: TrendSummary) -> "Section":
    """Show only the analyses that have a finding; without any, the report has no such section."""
    from adwhy.rendering.pages import render_view
    from adwhy.rendering.sections import Section, SectionTable, SummaryLine, render_section_template

    theme_changes, terms = wording.describe_theme_changes(summary), wording.list_distinct_terms(summary)
    # The advertiser knows which words the new ads have.
    terms = terms if summary.term_volume_name != "texts" else []
    blocks = [
        *(_build_themes_view(summary) if theme_changes else ()),
        *(_build_terms_view(summary) if terms else ()),
        *(_build_associations_view(summary, summary.association_volume_name or "") if summary.associations else ()),
    ]
    if not blocks:
        return Section()
    sentences = [
        *theme_changes[:1],
        *(wording.describe_rising_term(term, summary.term_volume_name) for term in terms[:1]),
    ]
    periods = _format_periods(summary)
    return Section(
        render_section_template("trends/section.html", view=render_view([_describe_periods(summary), *blocks])),
        findings=[SummaryLine("note", Message("trends.finding", sentences=sentences, **periods))] if sentences else [],
        tables=[SectionTable(Message("trends.section_title"), build_theme_frame(summary))],
    )


def _format_periods(summary: TrendSummary) -> dict[str, str]:
    return {name: format_period(**vars(getattr(summary, name))) for name in ("before", "after")}


def _describe_periods(summary: TrendSummary) -> Paragraph:
    code = "trends.periods_with_last_year" if summary.has_last_year else "trends.periods_without_last_year"
    return Paragraph(Message(code, **_format_periods(summary)), style="dim")


def _list_headings(*names: str) -> list[Message]:
    return [Message(f"trends.heading_{name}") for name in names]


def _build_themes_view(summary: TrendSummary) -> View:
    sentences = wording.describe_theme_changes(summary)
    yield Paragraph()
    yield from (Paragraph(sentence, style="bold") for sentence in sentences[:_MAX_SENTENCE_COUNT])
    if summary.themes:
        if not sentences:
            yield Paragraph(Message("trends.no_theme_changes"), style="bold")
        if largest_shift := wording.describe_largest_shift(summary):
            yield Paragraph(largest_shift)
        themes = sorted(summary.themes, key=lambda theme: not any(item.direction for item in theme.changes.values()))
        rates = [name for name in ("ctr", "cvr") if any(name in theme.changes for theme in themes[:_MAX_ROW_COUNT])]
        share_heading = Message("trends.heading_share", unit=wording.describe_volume(summary.volume_name))
        rows = [
            (
                wording.format_entity(theme),
                *(_format_change(name, theme.changes.get(name)) for name in ("share", *rates)),
            )
            for theme in themes[:_MAX_ROW_COUNT]
        ]
        yield DataTable([*_list_headings("theme"), share_heading, *_list_headings(*rates)], rows)
        yield Paragraph(Message("trends.theme_method", count=len(rows), total_count=len(themes)), style="dim")
    if summary.appeal_coverage is not None:
        coverage, unit = wording.format_share(summary.appeal_coverage), wording.describe_volume(summary.volume_name)
        yield Paragraph(Message("trends.coverage", share=coverage, unit=unit), style="dim")


def _format_change(metric: str, change: Change | None) -> str:
    if change is None:
        return "–"
    return wording.format_transition(metric, change.before, change.after) + _MARK_BY_DIRECTION[change.direction]


def _build_terms_view(summary: TrendSummary) -> View:
    yield Paragraph()
    if not (terms := wording.list_distinct_terms(summary)):
        yield Paragraph(Message("trends.no_rising_terms"), style="bold")
        return
    yield Paragraph(wording.describe_rising_term(terms[0], summary.term_volume_name), style="bold")
    rows = [
        (
            term.term,
            ", ".join(f"{item.term} ({wording.format_share(item.share)})" for item in term.context) or "–",
            shorten_text(term.example, _MAX_EXAMPLE_LENGTH),
            f"{format_count(round(term.expected_volume))} → {format_count(round(term.volume))}",
        )
        for term in terms[:_MAX_ROW_COUNT]
    ]
    yield DataTable(_list_headings("term", "context", "example", "volume"), rows, 3)
    yield Paragraph(Message("trends.term_method", unit=wording.describe_volume(summary.term_volume_name)), style="dim")


def _build_associations_view(summary: TrendSummary, volume_name: str) -> View:
    yield Paragraph()
    if not summary.associations:
        yield Paragraph(Message("trends.no_associations"), style="bold")
    for association in summary.associations[:_MAX_SENTENCE_COUNT]:
        yield Paragraph(wording.describe_association(association, volume_name))


def _build_drift_view(drift: Drift) -> View:
    if drift.movements:
        names = [wording.format_entity(movement.entity) for movement in drift.movements[:_MAX_SENTENCE_COUNT]]
        yield Paragraph(Message("trends.movements", names=names))
    rows = [
        (
            " · ".join(filter(None, [wording.format_entity(forecast.source), forecast.relation])),
            Message("trends.new_target", name=name) if forecast.is_new else name,
        )
        for forecast in drift.forecasts[:_MAX_FORECAST_COUNT]
        for name in [wording.format_entity(forecast.target)]
    ]
    yield DataTable(_list_headings("source", "forecast"), rows, 2)
    scores = [Message(f"trends.method_{score.method}", mrr=score.mrr) for score in drift.backtest]
    chosen_score = scores[[score.method for score in drift.backtest].index(drift.forecast_method)]
    others = [score for score in scores if score != chosen_score]
    yield Paragraph(Message("trends.backtest", chosen=chosen_score, others=others), style="dim")
