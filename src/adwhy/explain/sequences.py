"""Split the explanation of a subject's sequence into one explanation per row."""

from collections.abc import Sequence
from dataclasses import replace

from adwhy.core.results import RowExplanation
from adwhy.data.roles import ColumnRoles
from adwhy.data.sequences import compute_sequence_steps
from adwhy.data.table import Table


def split_sequence_explanations(
    rows: Sequence[RowExplanation], table: Table, roles: ColumnRoles
) -> tuple[RowExplanation, ...]:
    """Give each row its subject's score and the words of its text. The latest row also gets the fields."""
    if roles.sequences is None:
        return tuple(rows)
    column, lag_columns = roles.sequences.column, roles.sequences.column_names

    def select_step_parts(row: RowExplanation, text: str, lag: int) -> RowExplanation:
        words = (replace(part, column=column) for part in row.parts if part.column in lag_columns[lag : lag + 1])
        fields = (part for part in row.parts if part.is_field and not lag)
        return replace(row, texts={column: text}, parts=(*words, *fields))

    return tuple(map(select_step_parts, rows, table.get_texts(column), compute_sequence_steps(table, roles)["back"]))
