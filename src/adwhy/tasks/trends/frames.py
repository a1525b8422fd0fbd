"""The results of `trends` as tables."""

from typing import Any

import polars as pl

from adwhy.tasks.trends.results import Change, TrendSummary

_CHANGE_FIELDS = ("before", "after", "reference_before", "reference_after", "last_year_before", "last_year_after")
_CHANGE_SCHEMA = dict.fromkeys(
    (*_CHANGE_FIELDS, "log2_change", "log2_change_low", "log2_change_high", "p_value"), pl.Float64
)


def build_theme_frame(summary: TrendSummary) -> pl.DataFrame:
    """Return a row for each metric of each theme."""
    rows = [
        (theme.dimension, theme.value, metric, _name_direction(change, "rising", "falling"), *_list_values(change))
        for theme in summary.themes
        for metric, change in theme.changes.items()
    ]
    return _build_frame(rows, ("dimension", "theme", "metric", "trend"), _CHANGE_SCHEMA)


def build_term_frame(summary: TrendSummary) -> pl.DataFrame:
    rows = [
        (
            term.term,
            ", ".join(item.term for item in term.context),
            term.example,
            term.volume,
            term.expected_volume,
            term.p_value,
        )
        for term in summary.rising_terms
    ]
    return _build_frame(
        rows, ("term", "explained_by", "example"), dict.fromkeys(("volume", "expected_volume", "p_value"), pl.Float64)
    )


def build_association_frame(summary: TrendSummary) -> pl.DataFrame:
    rows = [
        (
            *(item.source.dimension, item.source.value, item.target.dimension, item.target.value),
            *(_name_direction(item.change, "forming", "fading"), *_list_values(item.change)),
        )
        for item in summary.associations
    ]
    return _build_frame(rows, ("source_dimension", "source", "target_dimension", "target", "trend"), _CHANGE_SCHEMA)


def _build_frame(rows: list[Any], text_columns: tuple[str, ...], number_schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=dict.fromkeys(text_columns, pl.String) | number_schema, orient="row")


def _name_direction(change: Change, upward_name: str, downward_name: str) -> str:
    return {1: upward_name, -1: downward_name, 0: "unclear"}[change.direction]


def _list_values(change: Change) -> tuple[float | None, ...]:
    estimate = change.log2_change
    bounds = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
    return (*(getattr(change, name) for name in _CHANGE_FIELDS), *bounds, change.p_value)
