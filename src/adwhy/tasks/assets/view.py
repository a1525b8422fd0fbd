"""Show ranked assets in a terminal and in the report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_count, format_interval, format_rate
from adwhy.rendering.period_totals import format_cost_cells, format_totals_period
from adwhy.rendering.view import DataTable, Paragraph, View
from adwhy.tasks.assets.results import AssetGroup, AssetRanking, RankedAsset

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_MAX_GROUP_COUNT, _MAX_ASSET_COUNT = 6, 16
_VERDICT_SIGNS = {"below": "▼ ", "above": "▲ ", "unclear": ""}


def build_assets_view(ranking: AssetRanking) -> View:
    yield Paragraph(_describe_summary(ranking), style="bold")
    for group in ranking.groups[:_MAX_GROUP_COUNT]:
        yield Paragraph(_format_group_title(group), style="bold")
        rows = [
            (
                f"{asset.rank}. {asset.text}",
                _describe_asset(asset),
                format_count(asset.totals.impressions),
                _VERDICT_SIGNS[asset.verdict] + format_rate(asset.rate),
            )
            for asset in _select_assets(group)
        ]
        text_heading, *figure_headings = _list_headings(ranking)
        yield DataTable((text_heading, "", *figure_headings), rows, 2)
    yield from _build_footer_view(ranking)


def build_assets_section(ranking: AssetRanking) -> "Section":
    from adwhy.rendering.pages import render_view
    from adwhy.rendering.sections import Section, SectionTable, SummaryLine, render_section_template

    body = render_section_template(
        "assets/section.html",
        introduction=_describe_summary(ranking),
        groups=[(_format_group_title(group), _select_assets(group)) for group in ranking.groups[:_MAX_GROUP_COUNT]],
        headings=_list_headings(ranking),
        describe_asset=_describe_asset,
        footer=render_view(_build_footer_view(ranking)),
    )
    lines = [SummaryLine("words", _describe_summary(ranking))]
    tables = [SectionTable(Message("assets.section_title"), ranking.to_frame())]
    if any(asset.verdict != "unclear" for group in ranking.groups for asset in group.assets):
        return Section(body, recommendations=lines, tables=tables)
    return Section(body, findings=lines, tables=tables)


def _select_assets(group: AssetGroup) -> tuple[RankedAsset, ...]:
    """Select both ends of a long ranking."""
    assets, end_count = group.assets, _MAX_ASSET_COUNT // 2
    return assets if len(assets) <= _MAX_ASSET_COUNT else assets[:end_count] + assets[-end_count:]


def _list_headings(ranking: AssetRanking) -> list[Message]:
    return [Message(f"assets.heading_{name}") for name in ("asset", "impressions", ranking.metric or "clicks")]


def _format_group_title(group: AssetGroup) -> str:
    location = " / ".join(filter(None, [group.campaign, group.ad_group])) or group.level
    return " · ".join(filter(None, [group.asset_type, location])) or str(Message("assets.heading_asset"))


def _describe_asset(asset: RankedAsset) -> str:
    spend, conversions, _ = format_cost_cells(asset.totals)
    parts = (
        format_totals_period(asset.totals),
        Message("assets.totals", clicks=format_count(asset.totals.clicks), spend=spend, conversions=conversions),
        asset.ratio and Message("assets.ratio", interval=format_interval(asset.ratio, ".2f")),
        asset.pinned_position and Message("assets.pinned", position=asset.pinned_position),
        asset.performance_label and Message("assets.performance_label", label=asset.performance_label),
    )
    return " · ".join(str(part) for part in parts if part)


def _describe_summary(ranking: AssetRanking) -> Message:
    """Name the largest asset that is clearly below its group, else the largest that is clearly above."""
    assets = [(asset, group) for group in ranking.groups for asset in group.assets]
    if ranking.metric is None:
        return Message("assets.impressions_only")
    for verdict in ("below", "above"):
        if candidates := [pair for pair in assets if pair[0].verdict == verdict]:
            asset, group = max(candidates, key=lambda pair: pair[0].totals.impressions or 0)
            return Message(
                f"assets.summary_{verdict}",
                text=asset.text,
                group=_format_group_title(group),
                metric=Message(f"assets.metric_{ranking.metric}"),
                rate=format_rate(asset.rate),
                peer_rate=format_rate(asset.peer_rate),
                details=_describe_asset(asset),
            )
    return Message("assets.no_difference", count=len(assets), metric=Message(f"assets.metric_{ranking.metric}"))


def _build_footer_view(ranking: AssetRanking) -> Iterator[Paragraph]:
    shown_count = sum(len(_select_assets(group)) for group in ranking.groups[:_MAX_GROUP_COUNT])
    if omitted_count := sum(len(group.assets) for group in ranking.groups) - shown_count:
        yield Paragraph(Message("assets.omitted", count=omitted_count), style="dim")
    yield Paragraph(Message("assets.method"), style="dim")
