"""Vega-Lite charts rendered to static SVG, so that a page needs no script."""

from typing import Any

from markupsafe import Markup

POSITIVE_COLOR, NEGATIVE_COLOR, NEUTRAL_COLOR = "#2578eb", "#f08214", "#9aa4b3"
"""Blue and orange remain distinguishable with red-green color blindness."""

TEXT_COLOR, GRID_COLOR = "#5b6575", "#e3e7ee"
_THEME = {
    "background": "transparent",
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    # A browser's font may be wider than the one that the labels were measured in.
    "padding": {"left": 5, "right": 15, "top": 5, "bottom": 5},
    "axisY": {"titlePadding": 16},
    "mark": {"color": POSITIVE_COLOR},
    "axis": {
        "labelColor": TEXT_COLOR,
        "titleColor": TEXT_COLOR,
        "gridColor": GRID_COLOR,
        "domainColor": GRID_COLOR,
        "tickColor": GRID_COLOR,
    },
    "legend": {"labelColor": TEXT_COLOR, "titleColor": TEXT_COLOR},
    "range": {
        "diverging": [NEGATIVE_COLOR, "#ffffff", POSITIVE_COLOR],
        "heatmap": ["#ffffff", POSITIVE_COLOR],
        "ramp": ["#ffffff", POSITIVE_COLOR],
    },
}


def render_svg_chart(specification: dict[str, Any]) -> Markup:
    """Render a chart. Put users' text only in data values, which are escaped, never in field names or expressions."""
    import vl_convert

    return Markup(vl_convert.vegalite_to_svg(specification, config=_THEME, allowed_base_urls=[]))
