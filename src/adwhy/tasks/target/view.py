"""Render targeting results as JSON, a data frame, charts, an HTML page and a terminal view."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import polars as pl
from markupsafe import Markup

from adwhy.core.messages import translate
from adwhy.core.results import Estimate
from adwhy.rendering import charts, findings_page
from adwhy.rendering.findings_page import FindingSection
from adwhy.rendering.view import Block, DataTable, Paragraph
from adwhy.tasks.target.targeting import SegmentEffect, TargetingResult

_MAX_SHOWN_SEGMENT_COUNT = 16
_SHOWN_TREATED_SHARES = (0.1, 0.3, 0.5, 1.0)
_SEGMENT_COLUMNS = ("segment", "users", "effect", "interval")
_CURVE_COLUMNS = ("treated_share", "gain", "interval", "random")
_CHECK_COLUMNS = ("model", "ranking", "placebo", "agreement")


def build_targeting_record(result: TargetingResult) -> dict[str, Any]:
    record = asdict(replace(result, ranked=pl.DataFrame()))
    del record["ranked"]
    return record | {
        "treated": str(result.treated),
        "control": str(result.control),
        "curve": [{"share": share, **vars(gain)} for share, gain in result.curve.items()],
        "notices": tuple(map(str, result.notices)),
        "message": format_verdict(result),
    }


def build_segments_frame(result: TargetingResult) -> pl.DataFrame:
    rows = [
        (segment.column, segment.value, segment.users, *vars(segment.effect).values()) for segment in result.segments
    ]
    schema = {"column": str, "value": str, "users": int, "effect": float, "effect_low": float, "effect_high": float}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _format_headings(columns: tuple[str, ...]) -> list[str]:
    return [translate(f"target.heading_{column}") for column in columns]


def _format_estimate(estimate: Estimate, scale: float = 1) -> tuple[str, str]:
    """Format the value and the interval, to three significant digits."""
    value, low, high = (f"{float(f'{scale * (number or 0):.3g}'):+,.12g}" for number in vars(estimate).values())
    return value, translate("rendering.interval", low=low, high=high)


def format_targeting_summary(result: TargetingResult) -> list[str]:
    effect, interval = _format_estimate(result.average_effect)
    summary_code = "target.summary_lower" if result.lower_is_better else "target.summary_higher"
    effect_code = "target.average_effect" if result.randomised else "target.average_association"
    return [
        translate(
            summary_code,
            metric=result.metric,
            treated=result.treated,
            control=result.control,
            count=result.users,
            fields=result.fields,
        ),
        translate(effect_code, effect=effect, interval=interval),
        *map(str, result.notices),
    ]


def format_verdict(result: TargetingResult) -> str:
    if result.checks and not any(check.survived for check in result.checks):
        return translate("target.no_ranking")
    qini, interval = _format_estimate(result.qini, 1000)
    code = "target.beats_random" if result.beats_random else "target.no_better_than_random"
    return translate(code, qini=qini, interval=interval)


def _select_shown_segments(result: TargetingResult) -> dict[str, SegmentEffect]:
    """Select the segments with the largest and the smallest effects, by label."""
    count = _MAX_SHOWN_SEGMENT_COUNT // 2
    segments = (*result.segments[:count], *result.segments[count:][-count:])
    return {f"{segment.column}: {segment.value}": segment for segment in segments}


def _format_segment_rows(result: TargetingResult) -> list[list[str]]:
    return [
        [name, f"{segment.users:,}", *_format_estimate(segment.effect)]
        for name, segment in _select_shown_segments(result).items()
    ]


def _format_curve_rows(result: TargetingResult) -> list[list[str]]:
    return [
        [
            f"{share:.0%}",
            *_format_estimate(result.curve[share], 1000),
            _format_estimate(result.average_effect, 1000 * share)[0],
        ]
        for share in _SHOWN_TREATED_SHARES
    ]


def _format_check_rows(result: TargetingResult) -> list[list[str]]:
    return [
        [
            check.model,
            translate("target.kept" if check.survived else "target.dropped"),
            f"{check.placebo:.0%}",
            f"{check.agreement:.2f}",
        ]
        for check in result.checks
    ]


def render_qini_chart(result: TargetingResult) -> Markup:
    ranking_name, random_name = translate("target.chart_ranking"), translate("target.heading_random")
    points = [
        {"share": share, random_name: 1000 * share * result.average_effect.value, ranking_name: 1000 * gain.value}
        | {"low": 1000 * (gain.low or 0), "high": 1000 * (gain.high or 0)}
        for share, gain in result.curve.items()
    ]
    x = {
        "field": "share",
        "type": "quantitative",
        "title": translate("target.chart_treated_share"),
        "axis": {"format": "%", "tickCount": 5},
    }
    y = {"field": "value", "type": "quantitative", "title": translate("target.heading_gain")}
    series_names = [ranking_name, random_name]
    key = {"field": "key", "type": "nominal", "title": None, "legend": {"orient": "top", "columnPadding": 24}}
    styles = {
        "color": key | {"scale": {"domain": series_names, "range": [charts.POSITIVE_COLOR, charts.NEUTRAL_COLOR]}},
        "strokeDash": key | {"scale": {"domain": series_names, "range": [[1, 0], [5, 4]]}},
    }
    band = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}}
    layers = [
        {"mark": {"type": "area", "opacity": 0.15}, "encoding": band},
        {"transform": [{"fold": series_names}], "mark": "line", "encoding": {"x": x, "y": y} | styles},
    ]
    return charts.render_svg_chart({"data": {"values": points}, "layer": layers, "width": 520, "height": 260})


def render_html(result: TargetingResult, *, is_full_page: bool) -> str:
    tables = [
        (_format_headings(_CURVE_COLUMNS), _format_curve_rows(result), 1),
        (_format_headings(_CHECK_COLUMNS), _format_check_rows(result), 2),
    ]
    sections = [
        FindingSection(
            translate("target.qini_curve"),
            format_verdict(result),
            (),
            render_qini_chart(result),
            tables,
            is_warning=not result.beats_random,
        )
    ]
    if effects := {name: segment.effect for name, segment in _select_shown_segments(result).items()}:
        chart = findings_page.render_interval_chart(effects, translate("target.chart_effect"), "+~g")
        caption = translate("target.segments_shrunk")
        sections.append(
            FindingSection(
                translate("target.segments"),
                caption,
                (),
                chart,
                [(_format_headings(_SEGMENT_COLUMNS), _format_segment_rows(result), 1)],
            )
        )
    return findings_page.render_findings_page(
        translate("target.page_title"), format_targeting_summary(result), sections, whole_page=is_full_page
    )


def build_targeting_view(result: TargetingResult) -> Iterator[Block]:
    yield from map(Paragraph, format_targeting_summary(result))
    yield Paragraph()
    yield Paragraph(format_verdict(result), style="bold")
    yield DataTable(_format_headings(_CURVE_COLUMNS), _format_curve_rows(result))
    if result.checks:
        yield DataTable(_format_headings(_CHECK_COLUMNS), _format_check_rows(result), text_column_count=2)
    if result.segments:
        yield DataTable(_format_headings(_SEGMENT_COLUMNS), _format_segment_rows(result))
