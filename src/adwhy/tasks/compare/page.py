"""A comparison as a page and as a notebook fragment."""

from typing import Any, NamedTuple

from adwhy.core.messages import Message
from adwhy.core.results import Backtest, Explanation
from adwhy.rendering import highlights, pages
from adwhy.tasks.compare.comparison import CompareResult
from adwhy.tasks.explain import describe_attribution_method

_TEMPLATE_NAME = "compare/comparison.html"
_MAX_PAGE_ROW_COUNT, _MAX_NOTEBOOK_ROW_COUNT = 500, 20


class _Panel(NamedTuple):
    """One model's explanation of one outcome."""

    model_name: str
    explanation: Explanation
    backtest: Backtest
    max_effect: float


def render_comparison_page(result: CompareResult) -> str:
    heading = Message("compare.page_heading")
    return pages.render_page(_TEMPLATE_NAME, heading=heading, **_build_variables(result, _MAX_PAGE_ROW_COUNT))


def render_comparison_fragment(result: CompareResult) -> str:
    return pages.render_fragment(_TEMPLATE_NAME, **_build_variables(result, _MAX_NOTEBOOK_ROW_COUNT))


def _build_variables(result: CompareResult, max_row_count: int) -> dict[str, Any]:
    panels = [
        _Panel(name, item.explanation, item.backtest, highlights.compute_color_scale_max(item.explanation))
        for results_by_model in result.values()
        for name, item in results_by_model.items()
    ]
    return {
        "outcomes": list(result),
        "panels": panels,
        "method_description": describe_attribution_method(panels[0].explanation),
        "max_row_count": max_row_count,
    }
