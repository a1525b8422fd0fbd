"""A personalization as a view and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import polars as pl

from adwhy.core.messages import Message
from adwhy.core.results import Estimate
from adwhy.rendering.formatters import format_interval, format_magnitude, shorten_text
from adwhy.rendering.view import Block, DataTable, Paragraph
from adwhy.tasks.personalize.attribution import HISTORY_PART, SCREENED_PART
from adwhy.tasks.personalize.proposal import Personalization

_MAX_SHOWN_ROW_COUNT, _MAX_NAME_LENGTH = 8, 70
_PART_NAMES = {HISTORY_PART: Message("personalize.part_history"), SCREENED_PART: Message("personalize.part_screened")}


def build_personalization_record(result: Personalization) -> dict[str, Any]:
    """Omit the tables of subjects, whose identifiers belong only in the files that the user asks for."""
    record = asdict(replace(result, proposals=pl.DataFrame(), responses=pl.DataFrame()))
    del record["proposals"], record["responses"]
    return record | {"variants": result.variants.to_dicts()}


def build_personalization_view(result: Personalization) -> Iterator[Block]:
    code = "personalize.summary_lower" if result.lower_is_better else "personalize.summary_higher"
    metric = Message("personalize.ratio", metric=result.metric, per=result.denominator) if result.denominator else None
    yield Paragraph(
        Message(code, metric=metric or result.metric, subject_count=result.subject_count, count=result.row_count)
    )
    best_variant = shorten_text(result.variants["variant"][0], _MAX_NAME_LENGTH)
    yield Paragraph(Message(f"personalize.verdict_{result.verdict}", variant=best_variant), style="bold")
    if result.test:
        rows = [
            (shorten_text(name, _MAX_NAME_LENGTH), format_magnitude(predicted), f"{count:,}")
            for name, predicted, count in result.variants.head(_MAX_SHOWN_ROW_COUNT).iter_rows()
        ]
        yield DataTable(_build_headings("variant", "mean_predicted", "subject_count"), rows)
        yield from _build_test_view(result, best_variant)
    yield Paragraph()
    correlations = [
        (Message(f"personalize.correlation_{name}"), f"{estimate.value:.2f}", format_interval(estimate, ".2f"))
        for name, estimate in vars(result.backtest).items()
        if isinstance(estimate, Estimate)
    ]
    yield DataTable(_build_headings("backtest", "correlation", "interval"), correlations)
    if effects := list(islice(result.mean_absolute_effects.items(), _MAX_SHOWN_ROW_COUNT)):
        effect_rows = [(_PART_NAMES.get(column, column), format_magnitude(size)) for column, size in effects]
        yield DataTable(_build_headings("column", "effect"), effect_rows)
    if result.wide_column_count:
        names, count = result.screened_columns[:_MAX_SHOWN_ROW_COUNT], len(result.screened_columns)
        screened = Message("personalize.screened", count=count, total=result.wide_column_count, names=names)
        yield Paragraph(screened if count else Message("personalize.none_screened", total=result.wide_column_count))


def _build_test_view(result: Personalization, best_variant: str) -> Iterator[Block]:
    if test := result.test:
        gain = format_magnitude(test.expected_gain)
        if result.verdict == "personalize":
            yield Paragraph(Message("personalize.gain_over_best", gain=gain, variant=best_variant))
        else:
            yield Paragraph(Message("personalize.gain_over_mix", gain=gain))
        code = "personalize.confirm_by_denominator" if result.denominator else "personalize.confirm_by_people"
        yield Paragraph(Message(code, size=test.size, per=result.denominator))
        yield Paragraph(
            Message("personalize.read_planned" if test.planned_size else "personalize.read", size=test.size)
        )


def _build_headings(*names: str) -> list[Message]:
    return [Message(f"personalize.heading_{name}") for name in names]
