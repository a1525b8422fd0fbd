"""Extract a model's inputs from each row of a table."""

from dataclasses import dataclass

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.ad_identity import extract_names, factorize_columns
from adwhy.data.name_tags import extract_name_tags
from adwhy.data.role_resolution import is_identifier_header
from adwhy.data.roles import ColumnRoles
from adwhy.data.sequences import compute_sequence_steps, pivot_sequence_inputs
from adwhy.data.table import Table
from adwhy.stats.arrays import Ints

MAX_INPUT_TEXT_LENGTH = 200_000
"""In characters."""


@dataclass(frozen=True)
class InputRows:
    inputs: pl.DataFrame
    """One column per input: raw texts, media as paths, categories as strings, numbers as floats. Null is unknown."""
    group_columns: pl.DataFrame
    """The `within` columns that the table has, as strings. There may be none."""
    field_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def fields(self) -> list[pl.Series]:
        return [self.inputs[name] for name in self.field_names]

    @property
    def group_keys(self) -> list[tuple[str, ...]]:
        return self.group_columns.rows() if self.group_columns.width else [()] * len(self)

    def take(self, row_indices: Ints) -> "InputRows":
        group_columns = self.group_columns[row_indices] if self.group_columns.width else self.group_columns
        return InputRows(self.inputs[row_indices], group_columns, self.field_names)

    def deduplicate_rows(self) -> tuple["InputRows", Ints]:
        """Return the distinct rows in order of appearance, and each row's index among them."""
        first_indices, inverse_indices = factorize_columns([*self.inputs, *self.group_columns])
        return self.take(first_indices), inverse_indices


def find_numeric_fields(table: Table, roles: ColumnRoles) -> set[str]:
    """Return the fields that hold numbers other than IDs."""
    return {
        column
        for column in roles.field
        if table.find_column(column) and table.is_numeric(column) and not is_identifier_header(column)
    }


def build_input_rows(table: Table, roles: ColumnRoles, numeric_columns: set[str]) -> InputRows:
    """Parse every row. The table may lack `within` columns, optional fields, and all but one column of a pool."""
    pooled_columns = {column for pool in roles.pools if any(map(table.find_column, pool)) for column in pool}
    texts = [
        pl.Series(column, [""] * len(table.cells))
        if column in pooled_columns and not table.find_column(column)
        else _parse_text_column(table, find_text_header(table, roles, column)).alias(column)
        for column in roles.text
    ]
    tags = _extract_tag_columns(table, roles)
    fields = [
        tags[column] if column in tags else _parse_field_column(table, roles, column, column in numeric_columns)
        for column in roles.field
    ]
    if not (texts or roles.media or tags.width or any(map(table.find_column, roles.field))):
        table.require_column(roles.tags.column if roles.tags else roles.field[0])
    groups = [table.get_categories(column).fill_null("") for column in roles.within if table.find_column(column)]
    inputs = pl.DataFrame([*texts, *map(table.resolve_paths, roles.media), *fields])
    if roles.sequences:
        inputs = pivot_sequence_inputs(inputs, roles.sequences, compute_sequence_steps(table, roles))
    return InputRows(inputs, pl.DataFrame(groups), roles.field)


def find_text_header(table: Table, roles: ColumnRoles, column: str) -> str:
    """Pairs seldom name their text, so a model of pairs reads a table's only text column under any name."""
    text_columns = table.list_role_columns("text")
    is_unambiguous = len(roles.text) == len(text_columns) == 1
    return text_columns[0] if roles.winner and is_unambiguous and not table.find_column(column) else column


def _extract_tag_columns(table: Table, roles: ColumnRoles) -> pl.DataFrame:
    if roles.tags is None:
        return pl.DataFrame()
    name_column = table.find_column(roles.tags.column) or table.get_role_column("ad_name")
    return pl.DataFrame() if name_column is None else extract_name_tags(extract_names(table, name_column), roles.tags)


def _parse_field_column(table: Table, roles: ColumnRoles, column: str, is_numeric: bool) -> pl.Series:
    if column in roles.optional and not table.find_column(column):
        dtype = pl.Float64 if is_numeric else pl.String
        return pl.repeat(None, len(table.cells), dtype=dtype, eager=True).alias(column)
    return table.parse_numbers(column) if is_numeric else table.get_categories(column)


def _parse_text_column(table: Table, column: str) -> pl.Series:
    texts = table.get_texts(column)
    if (is_too_long := texts.str.len_chars() > MAX_INPUT_TEXT_LENGTH).any():
        location = table.locate_row(is_too_long.arg_true()[0])
        raise InputError(
            Message("data.text_too_long", location=location, column=column, max_length=MAX_INPUT_TEXT_LENGTH)
        )
    return texts.set(texts.str.contains(r"^\s*--\s*$"), "")  # A platform's placeholder for no text.
