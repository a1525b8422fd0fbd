"""An explanation as a page, a notebook fragment, JSON Lines and a data frame."""

from pathlib import Path

import polars as pl

from adwhy.core.messages import Message
from adwhy.rendering import pages, records, wording
from adwhy.tasks.explain import view
from adwhy.tasks.explain.results import ExplainResult

_MAX_PAGE_ROW_COUNT, _MAX_MEDIA_PAGE_ROW_COUNT, _MAX_NOTEBOOK_ROW_COUNT = 1000, 200, 20


def render_explanation_page(result: ExplainResult) -> str:
    explanation = result.explanation
    has_media = any(row.previews for row in explanation.rows)
    return pages.render_page(
        "explain/page.html",
        heading=Message("explain.page_heading", outcome=wording.format_outcome_title(explanation.outcome).lower()),
        explanation=explanation,
        evaluation=result.backtest,
        max_row_count=_MAX_MEDIA_PAGE_ROW_COUNT if has_media else _MAX_PAGE_ROW_COUNT,
        view=view,
    )


def render_explanation_fragment(result: ExplainResult) -> str:
    return pages.render_fragment(
        "explain/explanation.html", explanation=result.explanation, max_row_count=_MAX_NOTEBOOK_ROW_COUNT, view=view
    )


def write_row_records(result: ExplainResult, path: Path) -> None:
    records.write_jsonl(map(records.build_row_record, result.explanation.rows), path)


def build_term_effects_frame(result: ExplainResult) -> pl.DataFrame:
    schema = {"term": str, "field": str, "audience": str, "label": str, "effect": float, "ads": int, "past_ads": int}
    return pl.DataFrame([vars(term_effect) for term_effect in result.explanation.advice], schema=schema)
