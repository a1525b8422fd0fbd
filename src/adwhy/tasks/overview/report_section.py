"""The report's metric tiles, its check of the totals, and its section "Running ads"."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace

from markupsafe import Markup

from adwhy.core.messages import Message
from adwhy.data.summaries import InspectionSummary
from adwhy.rendering import formatters, records
from adwhy.rendering.sections import (
    Section,
    SectionTable,
    SummaryLine,
    join_sentences,
    render_notice,
    render_section_template,
)
from adwhy.tasks.base import TaskContext
from adwhy.tasks.overview.frames import build_ads_frame, translate_actions
from adwhy.tasks.overview.metric_tiles import DISPLAYED_METRICS, build_metric_tiles, get_metric_label
from adwhy.tasks.overview.results import AdTotals, Overview
from adwhy.tasks.overview.running_ads import VISIBLE_ROW_COUNT, render_running_ads
from adwhy.tasks.overview.totals_check import describe_totals_check

_MIN_CONVERSION_COUNT = 10


def build_overview_section(overview: Overview, context: TaskContext) -> Section:
    inspection: InspectionSummary = context.results["inspection"]
    frame = translate_actions(build_ads_frame(context))
    csv_base64 = b64encode(records.to_csv_bytes(frame)).decode()
    if overview.running_ads:
        body = render_running_ads(overview, context, csv_base64)
    else:
        body = _render_ad_totals(overview.ad_totals, inspection, csv_base64)
    if "decide" not in context.notices and not overview.trend_period:
        body += render_notice(Message("overview.daily_rows_required"))
    header = render_section_template(
        "overview/tiles.html",
        inspection=inspection,
        weekly_totals=overview.weekly_totals,
        build_metric_tiles=build_metric_tiles,
    )
    tables = [SectionTable(Message("overview.sheet_title"), frame)]
    return replace(build_overview_summary(overview, context), body=body, header=header, tables=tables)


def build_overview_summary(overview: Overview, context: TaskContext) -> Section:
    inspection: InspectionSummary = context.results["inspection"]
    notice = context.notices.get("decide")
    return Section(
        findings=[] if overview.trend_period else list(_describe_ad_totals(overview.ad_totals, inspection)),
        recommendations=[SummaryLine("note", join_sentences(Message("overview.no_actions"), notice))] if notice else [],
        data_checks=[describe_totals_check(inspection)],
    )


def _render_ad_totals(ads: Sequence[AdTotals], inspection: InspectionSummary, csv_base64: str) -> Markup:
    return render_section_template(
        "overview/ad_totals.html",
        listed_ads=[ad for ad in ads if ad.preview],
        ad_count=len(ads),
        default_name=Message("overview.whole_account" if inspection.level == "account" else "overview.unnamed"),
        csv_base64=csv_base64,
        visible_row_count=VISIBLE_ROW_COUNT,
        format_totals=_format_totals,
        list_metric_labels=_list_metric_labels,
    )


def _format_totals(ad: AdTotals) -> dict[str, str]:
    """Return the text of each known metric, by its label."""
    tiles = build_metric_tiles(ad.totals | {"cpa": ad.cost_per_conversion}, ad.currency, [])
    return {tile.label: tile.total_text for tile in tiles}


def _list_metric_labels(ads: Sequence[AdTotals]) -> list[str]:
    """Return the labels of the metrics that any of `ads` has."""
    known_labels = {label for ad in ads for label in _format_totals(ad)}
    return [label for metric in DISPLAYED_METRICS if (label := str(get_metric_label(metric))) in known_labels]


def _describe_ad_totals(ads: Sequence[AdTotals], inspection: InspectionSummary) -> Iterator[SummaryLine]:
    """Yield what totals alone show."""
    if not inspection.totals["conversions"]:
        return
    measured_ads = [ad for ad in ads if ad.measured_spend and not ad.result_type]
    if unconverted_ads := [ad for ad in measured_ads if ad.totals["conversions"] == 0]:
        spend = formatters.format_money_totals((ad.measured_spend, ad.currency) for ad in unconverted_ads)
        name = formatters.format_quoted_text(unconverted_ads[0].label)
        yield SummaryLine("review", Message("overview.spend_without_conversions", spend=spend, name=name))
    comparable_ads = [ad for ad in measured_ads if (ad.totals["conversions"] or 0) >= _MIN_CONVERSION_COUNT]
    if len(comparable_ads) > 1 and inspection.totals["spend"]:
        yield SummaryLine("note", _describe_cpa_range(comparable_ads))


def _describe_cpa_range(ads: Sequence[AdTotals]) -> Message:
    (min_cpa, min_name), *_, (max_cpa, max_name) = sorted((ad.cost_per_conversion or 0, ad.label) for ad in ads)
    return Message(
        "overview.cpa_range",
        min_conversion_count=_MIN_CONVERSION_COUNT,
        min_cpa=formatters.format_money(min_cpa, ads[0].currency),
        min_name=formatters.format_quoted_text(min_name),
        max_cpa=formatters.format_money(max_cpa, ads[0].currency),
        max_name=formatters.format_quoted_text(max_name),
    )
