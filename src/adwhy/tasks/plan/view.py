"""A plan of tests as a view and as a table."""

from collections.abc import Iterator
from dataclasses import asdict

import polars as pl

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_probability, shorten_text
from adwhy.rendering.view import Block, DataTable, Paragraph
from adwhy.tasks.drafts import PlannedTest, describe_test_size
from adwhy.tasks.plan.planning import ExperimentPlan

_MAX_TEST_COUNT, _MAX_TITLE_LENGTH = 3, 110
_MAX_CONTROL_PROBABILITY = 0.9
_HEADINGS = (Message("plan.heading_row"), Message("plan.heading_draft"), Message("plan.heading_probability"))


def build_plan_view(plan: ExperimentPlan) -> Iterator[Block]:
    for number, test in enumerate(plan.tests[:_MAX_TEST_COUNT], 1):
        title = Message("plan.title_audience" if test.audience else "plan.title", number=number, name=test.audience)
        yield Paragraph(title, style="bold")
        yield from _build_test_view(test)
        yield Paragraph()
    if len(plan.tests) > _MAX_TEST_COUNT:
        yield Paragraph(Message("plan.more_tests", count=len(plan.tests) - _MAX_TEST_COUNT))
    if not plan.beats_baseline:
        yield Paragraph(Message("drafts.section_selected_for_variety"), style="bold")


def _build_test_view(test: PlannedTest) -> Iterator[Block]:
    control = shorten_text(test.control, _MAX_TITLE_LENGTH) if test.control else Message("plan.unknown_control")
    control_probability = max(0, 1 - sum(draft.probability_best for draft in test.drafts))
    rows = [
        (
            str(draft.row_number),
            shorten_text(draft.title, _MAX_TITLE_LENGTH),
            format_probability(draft.probability_best),
        )
        for draft in test.drafts
    ]
    control_row = (Message("plan.control"), control, format_probability(control_probability))
    yield DataTable(_HEADINGS, [control_row, *rows], text_column_count=2)
    if control_probability > _MAX_CONTROL_PROBABILITY:
        yield Paragraph(Message("plan.control_likely_best"))
    elif test.expected_gain is not None:
        yield Paragraph(Message("plan.expected_gain", gain=test.expected_gain))
    if test.planned_size is None:
        yield Paragraph(Message("plan.base_rate_required"))
    else:
        yield Paragraph(describe_test_size(test))
    if test.planned_size and test.unit == "impressions":
        yield Paragraph(Message("plan.next_step", size=test.planned_size), style="dim")


def build_plan_frame(plan: ExperimentPlan) -> pl.DataFrame:
    return pl.DataFrame(
        [
            {"test": number, "row": draft.row_number, "draft": draft.title, "probability_best": draft.probability_best}
            | {name: value for name, value in asdict(test).items() if name != "drafts"}
            for number, test in enumerate(plan.tests, 1)
            for draft in test.drafts
        ],
        infer_schema_length=None,
    )
