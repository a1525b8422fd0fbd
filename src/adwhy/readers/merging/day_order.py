"""Resolution of an ambiguous order of day and month from the other files."""

from collections.abc import Sequence

from adwhy.core.errors import InputError
from adwhy.data.table import Table, describe_ambiguous_day_order
from adwhy.data.vocabulary import TIME_ROLES, fold_name
from adwhy.readers.exports.parsing import parse_export
from adwhy.readers.exports.source_metadata import update_source_metadata

_NUMERIC_DATE_PATTERN = r"^\s*\d\d?[-/.]\d\d?[-/.]\d\d"


def parse_exports(tables: Sequence[Table]) -> list[Table]:
    """Parse each table as an export. An ambiguous one takes the day order of the others that have its layout."""
    exports = list(map(parse_export, tables))
    for index, table in enumerate(tables):
        if _has_ambiguous_day_order(exports[index]):
            references = (export for export in exports if _is_day_order_reference(export, exports[index]))
            day_orders = {reference.sources[0].day_orders for reference in references}
            if len(day_orders) == 1:
                exports[index] = parse_export(update_source_metadata(table, day_orders=day_orders.pop()))
    return exports


def parse_joined_export(joined_table: Table, export: Table) -> Table:
    """Parse a joined table of metrics. If it is ambiguous, use the day order that best fits `export`'s date range."""
    result = parse_export(joined_table)
    if not _has_ambiguous_day_order(result) or not export.is_export or not export.row_metadata["first_day"].count():
        return result
    first_day, last_day = export.row_metadata["first_day"].min(), export.row_metadata["last_day"].max()
    candidates = [
        parse_export(update_source_metadata(joined_table, day_orders=(day_order,)))
        for day_order in result.sources[0].day_orders
    ]
    counts = [candidate.row_metadata["first_day"].is_between(first_day, last_day).sum() for candidate in candidates]
    if counts.count(max(counts)) > 1:
        column = result.list_role_columns(*TIME_ROLES)[0]
        raise InputError(describe_ambiguous_day_order(joined_table.name, column, result.get_texts(column)[0]))
    return candidates[counts.index(max(counts))]


def _has_ambiguous_day_order(export: Table) -> bool:
    return len(export.sources[0].day_orders) > 1 and bool(export.list_role_columns(*TIME_ROLES))


def _is_day_order_reference(export: Table, ambiguous_export: Table) -> bool:
    """Return whether `export` has the layout of `ambiguous_export`, and unambiguous dates such as 31/08/2026."""
    time_columns, ambiguous_columns = (table.list_role_columns(*TIME_ROLES) for table in (export, ambiguous_export))
    has_same_columns = list(map(fold_name, time_columns)) == list(map(fold_name, ambiguous_columns))
    platforms = {table.sources[0].platform for table in (export, ambiguous_export)} - {None}
    if _has_ambiguous_day_order(export) or not has_same_columns or len(platforms) > 1:
        return False
    return bool(export.get_texts(time_columns[0]).head(1).str.contains(_NUMERIC_DATE_PATTERN).any())
