"""Joins of the columns that hold one value for each ad, such as its copy and its media paths."""

from contextlib import suppress
from dataclasses import replace
from datetime import date

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.role_resolution import is_media_column
from adwhy.data.table import Table
from adwhy.data.vocabulary import IDENTITY_ROLES, METRIC_ROLES, MULTI_COLUMN_ROLES, TIME_ROLES
from adwhy.readers.exports.parsing import parse_statuses
from adwhy.readers.merging.join_keys import JoinSource, match_keys

_CONTENT_ROLES = ("text", "image", "video")


def parse_row_dates(table: Table) -> pl.Series:
    """Return the last day of each row of a joined table; `date.min` where it has no valid date."""
    days = pl.repeat(None, len(table.cells), dtype=pl.Date, eager=True)
    if table.is_export:
        days = table.row_metadata["last_day"]
    elif columns := table.list_role_columns(*TIME_ROLES):
        with suppress(InputError):  # Days only rank versions of the copy, and a conflict is reported either way.
            days = table.parse_date_ranges(columns[0])["last_day"]
    return days.fill_null(date.min)


def list_attribute_columns(table: Table, joined_table: Table) -> list[str]:
    skipped_columns = joined_table.list_role_columns(
        *METRIC_ROLES,
        *TIME_ROLES,
        "currency",
        "status",
        *(role for role in IDENTITY_ROLES if role in table.columns_by_role),
    )
    return [
        column
        for column in joined_table.cells.columns
        if column not in skipped_columns and joined_table.has_values(column)
    ]


def join_attributes(table: Table, source: JoinSource) -> Table:
    """Add the attributes of `source`. A value that `table` already has is kept."""
    joined_table, keys = source.table, source.compute_keys(table)
    rows = pl.DataFrame(
        {"key": source.compute_keys(joined_table), "day": parse_row_dates(joined_table)}
    ).with_row_index("row")
    rows = rows.with_columns(is_matched=match_keys(rows["key"], keys))
    if table.is_export and joined_table.list_role_columns("status"):
        table = _join_statuses(table, keys, rows.with_columns(value=parse_statuses(joined_table)))
    for column in list_attribute_columns(table, joined_table):
        if (values := _select_attribute_values(joined_table, column, rows)) is None:
            continue
        roles = [role for role, headers in joined_table.columns_by_role.items() if column in headers]
        existing_column = table.find_column(column)
        if existing_column and table.has_values(existing_column):
            table = _fill_blank_cells(table, existing_column, keys, joined_table, values)
            continue
        table = replace(table, cells=table.cells.drop(existing_column)) if existing_column else table
        table = add_joined_column(
            table, joined_table, _look_up_values(keys, values).alias(existing_column or column), roles
        )
    return table


def _join_statuses(table: Table, keys: pl.Series, rows: pl.DataFrame) -> Table:
    """Give an ad whose status is unknown that of its latest joined rows, unless those disagree."""
    latest_rows = rows.filter(pl.col("day") == pl.max("day").over("key"), "is_matched", pl.col("value") != "unknown")
    values = latest_rows.unique(["key", "value"]).unique("key", keep="none")
    statuses = table.row_metadata["status"]
    joined_statuses = _look_up_values(keys, values.cast({"value": pl.String})).cast(statuses.dtype)
    statuses = statuses.zip_with((statuses != "unknown") | joined_statuses.is_null(), joined_statuses)
    return replace(table, row_metadata=table.row_metadata.with_columns(status=statuses))


def _select_attribute_values(joined_table: Table, column: str, rows: pl.DataFrame) -> pl.DataFrame | None:
    """Return each ad's `key`, `row` and `value`; None if the column is not an attribute, such as an order ID."""
    is_content = column in joined_table.list_role_columns(*_CONTENT_ROLES)
    values = rows.with_columns(value=joined_table.get_texts(column)).filter(
        joined_table.get_categories(column).is_not_null(), "is_matched"
    )
    if is_content:
        values = values.filter(pl.col("day") == pl.max("day").over("key"))
    values = values.unique(["key", "value"], keep="first", maintain_order=True)
    conflicts = values.filter(pl.col("key").is_duplicated()).sort("key", "row")
    if conflicts.is_empty():
        return values
    if is_content:
        first_index, second_index = conflicts["row"].head(2)
        raise InputError(
            Message(
                "readers.conflicting_attribute",
                location=joined_table.locate_row(second_index),
                column=column,
                other_row=joined_table.row_metadata["row"][first_index],
            )
        )
    return None


def _look_up_values(keys: pl.Series, values: pl.DataFrame) -> pl.Series:
    return keys.replace_strict(values["key"], values["value"], default=None, return_dtype=pl.String)


def _fill_blank_cells(table: Table, column: str, keys: pl.Series, joined_table: Table, values: pl.DataFrame) -> Table:
    """Fill the blanks of `column`, and report where an earlier joined table has another value."""
    newer_source, header = table.source_by_joined_column.get(column), joined_table.require_column(column)
    directory = (newer_source or table.sources[0]).base_directory
    if directory != joined_table.sources[0].base_directory and is_media_column(joined_table, header):
        values = values.with_columns(value=joined_table.resolve_paths(header)[values["row"]])
    cells, current_cells = _look_up_values(keys, values), table.get_categories(column)
    # A notice reaches the report, so it names no column that lacks a role.
    has_role = header in joined_table.list_role_columns(*joined_table.columns_by_role)
    is_reported = has_role or is_media_column(joined_table, header)
    if newer_source and is_reported and (ad_count := keys.filter(current_cells != cells.str.strip_chars()).n_unique()):
        notice = Message(
            "readers.attribute_overridden",
            newer=newer_source.name,
            older=joined_table.name,
            ad_count=ad_count,
            column=column,
        )
        table = table.add_notices(notice)
    filled_cells = table.get_texts(column).zip_with(current_cells.is_not_null(), cells)
    return replace(table, cells=table.cells.with_columns(filled_cells))


def add_joined_column(table: Table, joined_table: Table, cells: pl.Series, roles: list[str]) -> Table:
    name = f"{cells.name} (joined)" if table.find_column(cells.name) else cells.name
    new_columns_by_role = {
        role: tuple(dict.fromkeys([*table.list_role_columns(role), name])) if role in MULTI_COLUMN_ROLES else (name,)
        for role in roles
    }
    return replace(
        table,
        cells=table.cells.with_columns(cells.alias(name)),
        columns_by_role={**table.columns_by_role, **new_columns_by_role},
        source_by_joined_column={**table.source_by_joined_column, name: joined_table.sources[0]},
    )
