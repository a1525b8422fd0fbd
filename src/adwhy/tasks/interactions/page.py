"""The HTML page of a table's interactions, and its charts."""

from typing import Any

from markupsafe import Markup

from adwhy.core.messages import Message, translate
from adwhy.explain.interactions.results import Interaction, Interactions
from adwhy.rendering import charts, pages
from adwhy.tasks.interactions import view

_TEMPLATE_NAME = "interactions/interactions.html"
_MAX_HEATMAP_FEATURE_COUNT = 20


def render_page(result: Interactions) -> str:
    return pages.render_page(_TEMPLATE_NAME, heading=Message("interactions.page_heading"), **_build_variables(result))


def render_fragment(result: Interactions) -> str:
    return pages.render_fragment(_TEMPLATE_NAME, **_build_variables(result))


def _build_variables(result: Interactions) -> dict[str, Any]:
    return {
        "result": result,
        "view": view,
        "render_heatmap": _render_heatmap,
        "render_shape_chart": _render_shape_chart,
    }


def _render_heatmap(result: Interactions) -> Markup:
    """Plot the pair strengths among the features of the top pairs. A dot marks a significant pair."""
    ranked_pairs = sorted(result.pairs, key=lambda pair: not pair.significant)
    ranked_features = list(dict.fromkeys(feature for pair in ranked_pairs for feature in pair.features))
    plotted_features = ranked_features[:_MAX_HEATMAP_FEATURE_COUNT]
    index_by_feature = {feature: index for index, feature in enumerate(result.features) if feature in plotted_features}
    values = [
        {
            "x": x,
            "y": y,
            "x_index": index_by_feature[x],
            "y_index": -index_by_feature[y],
            "strength": pair.strength,
            "significant": pair.significant,
        }
        for pair in result.pairs
        if index_by_feature.keys() >= set(pair.features)
        for x, y in (pair.features, pair.features[::-1])
    ]
    color = {
        "field": "strength",
        "type": "quantitative",
        "scale": {"type": "sqrt", "zero": True},
        "title": translate("interactions.heading_strength"),
    }
    dots = {"mark": {"type": "circle", "color": "#1d2430", "size": 18}, "transform": [{"filter": "datum.significant"}]}
    return charts.render_svg_chart(
        {
            "data": {"values": values},
            "encoding": {
                "x": _build_axis_encoding("x", None) | {"axis": {"labelAngle": -40}},
                "y": _build_axis_encoding("y", None),
            },
            "layer": [{"mark": "rect", "encoding": {"color": color}}, dots],
        }
    )


def _render_shape_chart(interaction: Interaction) -> Markup:
    """Plot the cell effects over the first two features, with one panel per level combination of any others."""
    panels = sorted({cell.level_indices[2:] for cell in interaction.cells})
    values = [
        {
            "y": cell.levels[0],
            "x": cell.levels[1],
            "panel": ", ".join(map("{} {}".format, interaction.features[2:], cell.levels[2:])),
            "effect": cell.effect,
            "y_index": cell.level_indices[0],
            "x_index": cell.level_indices[1],
            "panel_index": panels.index(cell.level_indices[2:]),
        }
        for cell in interaction.cells
    ]
    color_limit = max(max(abs(cell.effect) - cell.margin, cell.margin) for cell in interaction.cells) or 1.0
    scale = {
        "domain": [-color_limit, 0, color_limit],
        "range": [charts.NEGATIVE_COLOR, "#f4f5f7", charts.POSITIVE_COLOR],
        "clamp": True,
        "interpolate": "lab",
    }
    y_title, x_title = map(view.format_feature_name, interaction.features[:2], interaction.kinds)
    encoding = {
        "x": _build_axis_encoding("x", x_title) | {"axis": {"labelAngle": -40, "labelOverlap": True}},
        "y": _build_axis_encoding("y", y_title),
        "color": {"field": "effect", "type": "quantitative", "scale": scale, "title": None},
    }
    if len(panels) > 1:
        encoding["facet"] = _build_axis_encoding("panel", None) | {"columns": 3}
    width = 80 if len(panels) > 1 else 240
    height = min(width, 40 * len({cell.level_indices[0] for cell in interaction.cells}))
    return charts.render_svg_chart(
        {"data": {"values": values}, "mark": "rect", "encoding": encoding, "width": width, "height": height}
    )


def _build_axis_encoding(field: str, title: str | None) -> dict[str, Any]:
    order = {"field": f"{field}_index", "op": "min", "order": "descending" if field == "y" else "ascending"}
    return {"field": field, "type": "ordinal", "title": title, "sort": order}
