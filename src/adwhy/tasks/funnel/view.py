"""Show funnels in a terminal and in the report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from adwhy.core.messages import Message
from adwhy.rendering.formatters import build_sparkline_path, format_interval
from adwhy.rendering.view import DataTable, Paragraph, View
from adwhy.tasks.funnel import wording
from adwhy.tasks.funnel.results import STEP_NAMES, AdFunnel, FunnelStep, FunnelSummary

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_MAX_AD_COUNT, _MAX_PRIORITY_COUNT_PER_FORMAT = 6, 2
_VERDICT_SIGNS = {"below": "▼ ", "above": "▲ ", "unclear": ""}
_HEADINGS = tuple(Message(f"funnel.heading_{name}") for name in ("step", "rate", "peer_rate", "ratio"))


def build_funnel_view(summary: FunnelSummary) -> View:
    yield Paragraph(_describe_summary(summary), style="bold")
    ads = _select_ads(summary)
    for ad in ads:
        yield Paragraph()
        yield Paragraph(ad.label, style="bold")
        yield Paragraph(wording.describe_totals(ad), " · ", wording.describe_context(ad), style="dim")
        yield from map(Paragraph, (wording.describe_weakest_step(ad), *wording.describe_advice(ad)))
        yield from (Paragraph(text, style="dim") for text in (_describe_retention(ad), ad.preview_url) if text)
        rows = [
            (
                wording.get_step_label(step.name),
                _VERDICT_SIGNS[step.verdict] + wording.format_step_rate(step.rate),
                wording.format_step_rate(step.peer_rate),
                _format_ratio(step),
            )
            for step in ad.steps
        ]
        yield DataTable(_HEADINGS, rows)
    yield from _build_footer_view(summary, ads)


def build_funnel_section(summary: FunnelSummary) -> "Section":
    from adwhy.rendering.pages import render_view
    from adwhy.rendering.sections import Section, SectionTable, SummaryLine, join_sentences, render_section_template

    if not any(step.ratio for ad in summary.ads for step in ad.steps):
        return Section()
    ads = _select_ads(summary)
    body = render_section_template(
        "funnel/section.html",
        introduction=_describe_summary(summary),
        ads=ads,
        headings=_HEADINGS,
        funnel_wording=wording,
        format_ratio=_format_ratio,
        describe_retention=_describe_retention,
        build_retention_paths=_build_retention_paths,
        footer=render_view(_build_footer_view(summary, ads)),
    )
    tables = [SectionTable(Message("funnel.section_title"), summary.to_frame())]
    if (ad := next(iter(_list_priority_ads(summary)), None)) is None:
        return Section(body, findings=[SummaryLine("note", _describe_summary(summary))], tables=tables)
    if summary.level == "ad":  # The brief names the ads to rework, and leaves out those that it retires.
        return Section(body, tables=tables)
    subject = Message("funnel.summary_subject", name=ad.label, totals=wording.describe_totals(ad))
    text = join_sentences(subject, wording.describe_weakest_step(ad), *wording.describe_advice(ad))
    return Section(body, recommendations=[SummaryLine("test", text)], tables=tables)


def _list_priority_ads(summary: FunnelSummary) -> list[AdFunnel]:
    """List the running ads whose weak step is not offset by a lower CPA."""
    return [ad for ad in summary.ads if ad.is_running and ad.weakest_step and not ad.has_lower_cpa]


def _select_ads(summary: FunnelSummary) -> list[AdFunnel]:
    """Select the largest priority ads of each format, then the largest others. Videos have the most steps to show."""
    priority_ads = _list_priority_ads(summary)
    leading_ads = [
        ad
        for is_video in (True, False)
        for ad in [ad for ad in priority_ads if ad.is_video == is_video][:_MAX_PRIORITY_COUNT_PER_FORMAT]
    ]
    ads = dict.fromkeys([*priority_ads[:1], *leading_ads, *summary.ads[:_MAX_AD_COUNT]])
    return list(ads)[:_MAX_AD_COUNT]


def _describe_summary(summary: FunnelSummary) -> Message:
    counts = Counter(ad.weakest_step for ad in summary.ads)
    steps = [
        Message("funnel.weak_step_count", step=wording.get_step_label(name), count=counts[name])
        for name in STEP_NAMES
        if counts[name]
    ]
    subjects = Message(f"funnel.subjects_{summary.level.replace(' ', '_')}", count=len(summary.ads))
    code = "funnel.summary" if steps else "funnel.summary_without_weak_steps"
    return Message(code, subjects=subjects, count=len(summary.ads) - counts[None], steps=steps)


def _format_ratio(step: FunnelStep) -> str:
    return format_interval(step.ratio, ".2f") if step.ratio else "–"


def _describe_retention(ad: AdFunnel) -> Message | None:
    points = [
        Message("funnel.retention_point", percent=point.percent, share=wording.format_step_rate(point.share))
        for point in ad.retention
    ]
    return Message("funnel.retention", points=points) if points else None


def _build_retention_paths(ad: AdFunnel) -> list[str]:
    """Return the SVG paths of the peers' curve and the ad's, on one scale."""
    x_positions = [point.percent / 100 for point in ad.retention]
    curves = [point.peer_share for point in ad.retention], [point.share for point in ad.retention]
    max_share = max(share or 0 for curve in curves for share in curve)
    return [build_sparkline_path(curve, max_share, x_positions) for curve in curves]


def _build_footer_view(summary: FunnelSummary, shown_ads: Sequence[AdFunnel]) -> Iterator[Paragraph]:
    if omitted_count := len(summary.ads) - len(shown_ads):
        yield Paragraph(Message("funnel.omitted", count=omitted_count), style="dim")
    definitions = wording.describe_definitions(step for ad in shown_ads for step in ad.steps)
    yield Paragraph(Message("funnel.method", definitions=definitions), style="dim")
