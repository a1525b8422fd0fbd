"""Find the unused columns of an experiment's table that split its rows into possible segments."""

from collections.abc import Collection

import polars as pl

from adwhy.data.experiment_design import is_boolean_column
from adwhy.data.table import Table
from adwhy.data.vocabulary import ROLES, is_keyword
from adwhy.stats.arrays import Ints

_MAX_USER_SEGMENT_COUNT = 50


def find_splitting_columns(
    table: Table, used_columns: Collection[str | None], cell_indices: Ints, *, is_user_level: bool
) -> list[str]:
    """Return the unused columns whose values vary within a cell and recur across cells.

    `cell_indices` numbers each row's arm, day and known segments. A numeric column may be another metric, so it
    qualifies only if it is a key of the cell's rows, with the same few values in most cells.
    """
    row_count, cell_count = len(cell_indices), int(cell_indices.max()) + 1
    if row_count == cell_count:
        return []
    excluded_columns = {*used_columns, *table.list_role_columns(*(role for role in ROLES if role != "field"))}
    columns = []
    for column in table.cells.columns:
        if column in excluded_columns or not table.has_values(column) or is_keyword("derived", column):
            continue
        values = table.get_categories(column)
        value_count = values.n_unique()
        pair_count = pl.DataFrame({"cell": cell_indices, "value": values}).n_unique()
        if pair_count == cell_count or 1.5 * value_count > pair_count:
            continue
        if is_user_level:
            is_segment = value_count <= _MAX_USER_SEGMENT_COUNT and not _is_numeric_or_boolean(table, column)
        else:
            is_key = pair_count == row_count and pair_count > 0.75 * value_count * cell_count
            is_segment = is_key or not table.is_numeric(column)
        if is_segment:
            columns.append(column)
    return columns


def _is_numeric_or_boolean(table: Table, column: str) -> bool:
    return table.is_numeric(column) or is_boolean_column(table, column)
