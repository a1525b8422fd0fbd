"""A page of findings, each of which is a verdict with its chart and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from adwhy.core.results import Estimate
from adwhy.rendering import charts, pages
from adwhy.rendering.view import Text


@dataclass(frozen=True)
class FindingSection:
    title: Text
    verdict: Text
    notes: Sequence[Text]
    chart: Markup
    tables: Sequence[tuple[Sequence[Text], Sequence[Sequence[Text]], int]]
    """The headings, rows and number of text columns of each table."""
    is_warning: bool = False


def render_findings_page(
    heading: Text, notes: Sequence[Text], sections: Sequence[FindingSection], *, whole_page: bool
) -> str:
    render_shell = pages.render_page if whole_page else pages.render_fragment
    return render_shell("findings.html", heading=heading, notes=notes, sections=sections)


def render_interval_chart(
    estimates: Mapping[str, Estimate],
    title: Text,
    number_format: str,
    *,
    band_half_width: float = 0,
    colors: tuple[str, str] = (charts.NEGATIVE_COLOR, charts.POSITIVE_COLOR),
) -> Markup:
    """Render a forest plot with a shaded band around zero. `colors` mark intervals below and above zero."""
    points = [
        {"name": name, "color": _select_interval_color(estimate, *colors), **vars(estimate)}
        for name, estimate in estimates.items()
    ]
    if not points:
        return Markup()
    x_axis = {"format": number_format, "tickCount": 6}
    y_axis = {"labelLimit": 220, "ticks": False, "domain": False, "labelPadding": 8}
    x = {"field": "low", "type": "quantitative", "title": str(title), "axis": x_axis}
    row = {
        "y": {"field": "name", "type": "nominal", "sort": None, "title": None, "axis": y_axis},
        "color": {"field": "color", "type": "nominal", "scale": None},
    }
    band = {"data": {"values": [{"low": -band_half_width, "high": band_half_width, "zero": 0}]}}
    interval = {"x": x, "x2": {"field": "high"}}
    layers = [
        band | {"mark": {"type": "rect", "color": charts.NEUTRAL_COLOR, "opacity": 0.18}, "encoding": interval},
        band | {"mark": {"type": "rule", "color": charts.NEUTRAL_COLOR}, "encoding": {"x": x | {"field": "zero"}}},
        {"mark": {"type": "rule", "strokeWidth": 3}, "encoding": row | interval},
        {"mark": {"type": "circle", "size": 110, "opacity": 1}, "encoding": row | {"x": x | {"field": "value"}}},
    ]
    # A browser's font may be wider than the one that the names were measured in.
    size = {"width": 420, "height": {"step": 24}, "padding": {"left": 40, "right": 10, "top": 5, "bottom": 5}}
    return charts.render_svg_chart({"data": {"values": points}, "layer": layers, **size})


def _select_interval_color(estimate: Estimate, negative_color: str, positive_color: str) -> str:
    if (estimate.low or 0) > 0:
        return positive_color
    return negative_color if (estimate.high or 0) < 0 else charts.NEUTRAL_COLOR
