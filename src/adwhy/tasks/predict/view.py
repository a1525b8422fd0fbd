"""Predictions as a view."""

from collections.abc import Iterator

import polars as pl

from adwhy.core.messages import Message
from adwhy.core.results import Backtest
from adwhy.data.roles import ColumnRoles
from adwhy.rendering import formatters, wording
from adwhy.rendering.view import Block, DataTable, Paragraph, Text

_MAX_ROW_COUNT = 10
_MAIN_COLUMNS = {
    *wording.RATE_DISPLAY_NAMES,
    "predicted",
    "probability",
    "win_probability",
    "predicted_parent",
    "parent_probability",
    "reason",
}


def build_predictions_view(
    frame: pl.DataFrame, roles: ColumnRoles, backtest: Backtest, outcome_name: str | None
) -> Iterator[Block]:
    """Show the highest-scoring rows; for a label, the first rows."""
    input_columns = [column for column in (*roles.text[:1], *roles.media[:1], *roles.field[:2]) if column in frame]
    input_columns = input_columns or frame.columns[:1]  # Tags in a name, or a text under another header.
    added_columns = frame.columns[frame.columns.index("score") :]
    output_columns = [column for column in added_columns if column in _MAIN_COLUMNS or "expected" in column]
    row_numbers = pl.int_range(1, pl.len() + 1).alias(" Row")
    top_rows = frame.select(row_numbers, *dict.fromkeys([*input_columns, "score", *output_columns]))
    top_rows = top_rows if roles.label else top_rows.sort("score", descending=True, maintain_order=True)
    top_rows = top_rows.unique(top_rows.columns[1:], keep="first", maintain_order=True).head(_MAX_ROW_COUNT)
    cells = [[_format_cell(column, value) for column, value in row.items()] for row in top_rows.iter_rows(named=True)]
    headings: list[Text] = [Message("predict.row_heading"), *top_rows.columns[1:]]
    yield DataTable(headings, cells, text_column_count=1 + len(input_columns))
    outcome_name = outcome_name or next(iter(backtest.outcomes))
    if not backtest.outcomes[outcome_name].beats_baseline:
        yield Paragraph(wording.describe_evaluation(outcome_name, backtest), style="bold")


def _format_cell(column: str, value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)[:100]
    return f"{value:.2%}" if column in wording.RATE_DISPLAY_NAMES else formatters.format_magnitude(value)
