"""The first and last day that each row of an export covers."""

import re
from dataclasses import replace

import polars as pl

from adwhy.data.dates import infer_day_orders, parse_report_period, strip_time_of_day
from adwhy.data.numbers import is_placeholder
from adwhy.data.table import Table, describe_ambiguous_day_order
from adwhy.data.vocabulary import TIME_ROLES
from adwhy.readers.exports.source_metadata import update_source_metadata

_CALENDAR_PERIOD_PATTERN = r"\d{4}\D{1,2}\d|\D\d{4}|\d[-/.]\d+[-/.]\d"
_DAY_NUMBER_PATTERN = r"^\d{1,3}$"


def add_date_ranges(table: Table) -> Table:
    """Add `first_day` and `last_day` to the row metadata. The day order is inferred from all dates and titles."""
    source = table.sources[0]
    values_by_column = {
        column: _list_distinct_dates(table, column)
        for column in table.list_role_columns(*TIME_ROLES)
        if not table.cells[column].dtype.is_temporal()
    }
    ordinal_columns = _find_ordinal_columns(table, values_by_column)
    columns_by_role = {
        role: headers for role, headers in table.columns_by_role.items() if headers[0] not in ordinal_columns
    }
    values = [value for column, cells in values_by_column.items() if column not in ordinal_columns for value in cells]
    day_orders = infer_day_orders(values, source.title_lines, list(source.day_orders))
    table = update_source_metadata(replace(table, columns_by_role=columns_by_role), day_orders=tuple(day_orders))
    first_days: pl.Expr | pl.Series = pl.lit(None, pl.Date)
    last_days = first_days
    if len(day_orders) > 1 and table.list_role_columns(*TIME_ROLES):
        # Called for its error: an invalid date is rejected whatever the order.
        _parse_date_ranges(update_source_metadata(table, day_orders=tuple(day_orders[:1])))
        table = table.add_notices(describe_ambiguous_day_order(table.name, next(iter(values_by_column)), values[0]))
    elif table.list_role_columns(*TIME_ROLES[:-1]):
        first_days, last_days = _parse_date_ranges(table)
    elif len(day_orders) == 1 and (period := parse_report_period(source.title_lines, day_orders[0])):
        first_days, last_days = map(pl.lit, period)
    return replace(table, row_metadata=table.row_metadata.with_columns(first_day=first_days, last_day=last_days))


def _list_distinct_dates(table: Table, column: str) -> pl.Series:
    values = strip_time_of_day(table.get_texts(column).unique(maintain_order=True)).unique(maintain_order=True)
    return values.filter(~is_placeholder(values))


def _find_ordinal_columns(table: Table, values_by_column: dict[str, pl.Series]) -> list[str]:
    """Return the columns that number the weeks, the months or the days of a test, and so give no dates."""
    period_columns, day_columns = table.list_role_columns("week", "month"), table.list_role_columns("date")
    return [
        column
        for column, values in values_by_column.items()
        if (column in period_columns and not values.str.contains(_CALENDAR_PERIOD_PATTERN).all())
        or (column in day_columns and values.str.contains(_DAY_NUMBER_PATTERN).all())
    ]


def _parse_date_ranges(table: Table) -> tuple[pl.Series, pl.Series]:
    start_column, end_column = table.get_role_column("period_start"), table.get_role_column("period_end")
    if start_column and end_column and not table.get_role_column("date"):
        return table.parse_dates(start_column), table.parse_dates(end_column)
    role = next(filter(table.get_role_column, TIME_ROLES))
    first_days, last_days = table.parse_date_ranges(table.columns_by_role[role][0])
    if aggregation := re.search(r"(?i)aggregation: (week|month)", " ".join(table.sources[0].title_lines)):
        role = aggregation[1].lower()
    if role == "week" and first_days.equals(last_days):
        return first_days, first_days.dt.offset_by("6d")
    if role == "month" and first_days.equals(last_days):
        return first_days, last_days.dt.month_end()
    return first_days, last_days
