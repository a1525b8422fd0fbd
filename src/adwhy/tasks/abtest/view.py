"""Render A/B test results as JSON, data frames, a chart, an HTML page and a terminal view."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl
from markupsafe import Markup

from adwhy.core.messages import translate
from adwhy.core.results import Estimate
from adwhy.rendering import charts, findings_page
from adwhy.rendering.findings_page import FindingSection
from adwhy.rendering.view import Block, DataTable, Paragraph
from adwhy.tasks.abtest import wording
from adwhy.tasks.abtest.results import AbtestResult, ExperimentResult, VariantResult

_MAX_SHOWN_TEST_COUNT = 10
_MAX_PAGE_TEST_COUNT = 50
_MAX_SHOWN_VARIANT_COUNT = 20
_MAX_SHOWN_SEGMENT_COUNT = 40
_MAX_CHART_LIFT = 2.0
_ESTIMATE_FIELD_BY_SUFFIX = {"": "value", "_low": "low", "_high": "high"}


def build_abtest_record(result: AbtestResult) -> dict[str, Any]:
    tests = [_to_builtin_types(test) | {"message": wording.format_verdict(test, result)} for test in result.tests]
    record = {name: _to_builtin_types(value) for name, value in vars(result).items() if name != "tests"}
    return record | {"notices": list(map(str, result.notices)), "tests": tests}


def _to_builtin_types(value: Any) -> Any:
    """Convert like `dataclasses.asdict`, but without its deep copies, which take longer than the statistics."""
    if isinstance(value, tuple):
        return list(map(_to_builtin_types, value))
    return (
        {name: _to_builtin_types(field_value) for name, field_value in vars(value).items()}
        if hasattr(value, "__dict__")
        else value
    )


def _flatten_estimate(column_name: str, estimate: Estimate | None) -> dict[str, float | None]:
    return {column_name + suffix: getattr(estimate, field, None) for suffix, field in _ESTIMATE_FIELD_BY_SUFFIX.items()}


def _build_frame(
    rows: list[dict[str, Any]], text_columns: tuple[str, ...], numeric_columns: tuple[str, ...], *estimate_columns: str
) -> pl.DataFrame:
    float_columns = [
        *numeric_columns,
        *(name + suffix for name in estimate_columns for suffix in _ESTIMATE_FIELD_BY_SUFFIX),
    ]
    schema = dict.fromkeys(text_columns, pl.String) | dict.fromkeys(float_columns, pl.Float64)
    rows = [
        row | {key: value for name in estimate_columns for key, value in _flatten_estimate(name, row[name]).items()}
        for row in rows
    ]
    return pl.DataFrame({name: [row[name] for row in rows] for name in schema}, schema=schema)


def build_variants_frame(result: AbtestResult) -> pl.DataFrame:
    metric_fields = {"metric": result.metric, "per": result.per}
    rows = [
        metric_fields | vars(test) | vars(variant) | {"cheaper_rival": test.cost_conflict and test.cost_conflict.rival}
        for test in result.tests
        for variant in test.variants
    ]
    text_columns = ("test", "variant", "verdict", "obstacle", "winner", "control", "standing", "metric", "per")
    numeric_columns = ("more_traffic", "total", "exposure", "rate")
    choices = _build_frame(rows, ("choice", "cheaper_rival"), ("probability_best", "expected_loss", "plan_fraction"))
    return _build_frame(rows, text_columns, numeric_columns, "lift", "lift_at_common_mix").hstack(choices)


def build_segments_frame(result: AbtestResult) -> pl.DataFrame:
    rows = [
        {"test": test.test, "variant": variant.variant} | vars(segment)
        for test in result.tests
        for variant in test.variants
        for segment in variant.segments
    ]
    return _build_frame(rows, ("test", "variant", "column", "value"), ("rate", "raw_lift"), "share", "lift")


def sort_tests_by_priority(result: AbtestResult) -> list[ExperimentResult]:
    """Sort by verdict, winners first, and then by the traffic that is still needed."""
    order = ("winner", "sample_ratio_mismatch", "no_difference", "too_early")
    return sorted(
        result.tests,
        key=lambda test: (order.index(test.verdict), test.more_traffic or float("inf"), test.choice is None),
    )


def select_shown_variants(test: ExperimentResult) -> list[VariantResult]:
    """Select the control, the choice, the leader and the variants with the most traffic, in their original order."""
    ranked_variants = sorted(
        test.variants,
        key=lambda variant: (
            variant.variant not in (test.control, test.choice),
            variant.standing != "leader",
            -variant.exposure,
        ),
    )
    shown_names = {variant.variant for variant in ranked_variants[:_MAX_SHOWN_VARIANT_COUNT]}
    return [variant for variant in test.variants if variant.variant in shown_names]


def format_variant_rows(test: ExperimentResult, result: AbtestResult) -> list[list[str]]:
    rows = [wording.format_variant_row(variant, test, result) for variant in select_shown_variants(test)]
    if omitted_count := len(test.variants) - len(rows):
        rows.append([translate("abtest.omitted_variants", count=omitted_count)])
    return rows


def format_segment_rows(test: ExperimentResult, result: AbtestResult) -> list[list[str]]:
    """Return no rows if there are too many to read. The CSV output has them all."""
    if sum(len(variant.segments) for variant in test.variants) > _MAX_SHOWN_SEGMENT_COUNT:
        return []
    rows_by_segment = defaultdict(list)
    for variant in test.variants:
        for segment in variant.segments:
            rows_by_segment[segment.column, segment.value].append(wording.format_segment_row(variant, segment, result))
    return [row for rows in rows_by_segment.values() for row in rows]


def render_lift_chart(test: ExperimentResult, result: AbtestResult) -> Markup:
    """Plot the lifts on which the verdict is based, with their intervals and the equivalence margin."""
    lifts = {
        variant.variant: variant.lift_at_common_mix if test.skews else variant.lift
        for variant in select_shown_variants(test)
    }
    clipped_lifts = {name: _clip_lift_interval(lift) for name, lift in lifts.items() if lift}
    colors = (
        (charts.POSITIVE_COLOR, charts.NEGATIVE_COLOR)
        if result.lower_is_better
        else (charts.NEGATIVE_COLOR, charts.POSITIVE_COLOR)
    )
    if test.verdict == "sample_ratio_mismatch":
        colors = (charts.NEUTRAL_COLOR, charts.NEUTRAL_COLOR)
    title = translate("abtest.chart_stratified_lift" if test.skews else "abtest.chart_lift")
    return findings_page.render_interval_chart(
        clipped_lifts, title, "+%", band_half_width=result.min_lift, colors=colors
    )


def _clip_lift_interval(lift: Estimate) -> Estimate:
    """Bound the interval, since an unbounded one would compress the others in the chart."""
    max_lift = max(_MAX_CHART_LIFT, 1.5 * lift.value)
    return Estimate(
        lift.value, -1 if lift.low is None else lift.low, max_lift if lift.high is None else min(lift.high, max_lift)
    )


def render_html(result: AbtestResult, *, is_full_page: bool) -> str:
    sections = [
        FindingSection(
            title=_format_test_title(test, result),
            verdict=wording.format_verdict(test, result),
            is_warning=test.verdict == "sample_ratio_mismatch",
            notes=wording.format_test_notes(test),
            chart=render_lift_chart(test, result),
            tables=[
                (wording.format_variant_headings(test, result), format_variant_rows(test, result), 2),
                (wording.format_choice_headings(), wording.format_choice_rows(test), 1),
                (wording.format_segment_headings(), format_segment_rows(test, result), 2),
            ],
        )
        for test in sort_tests_by_priority(result)[: _MAX_PAGE_TEST_COUNT if is_full_page else _MAX_SHOWN_TEST_COUNT]
    ]
    notes = wording.format_abtest_summary(result) + _format_omitted_tests_note(result, len(sections))
    return findings_page.render_findings_page(translate("abtest.page_title"), notes, sections, whole_page=is_full_page)


def _format_test_title(test: ExperimentResult, result: AbtestResult) -> str:
    return "" if len(result.tests) == 1 and test.test == "all" else test.test


def _format_omitted_tests_note(result: AbtestResult, shown_count: int) -> list[str]:
    omitted_count = len(result.tests) - shown_count
    return [translate("abtest.omitted_tests", count=omitted_count)] if omitted_count > 0 else []


def build_abtest_view(result: AbtestResult) -> Iterator[Block]:
    yield from map(Paragraph, wording.format_abtest_summary(result))
    for test in sort_tests_by_priority(result)[:_MAX_SHOWN_TEST_COUNT]:
        yield Paragraph()
        if title := _format_test_title(test, result):
            yield Paragraph(title, style="bold cyan")
        yield Paragraph(wording.format_verdict(test, result), style="bold")
        yield from map(Paragraph, wording.format_test_notes(test))
        yield DataTable(
            wording.format_variant_headings(test, result), format_variant_rows(test, result), text_column_count=2
        )
        if rows := wording.format_choice_rows(test):
            yield DataTable(wording.format_choice_headings(), rows)
        if len(result.tests) == 1 and (rows := format_segment_rows(test, result)):
            yield DataTable(wording.format_segment_headings(), rows, text_column_count=2)
    yield from (Paragraph(line, style="dim") for line in _format_omitted_tests_note(result, _MAX_SHOWN_TEST_COUNT))
