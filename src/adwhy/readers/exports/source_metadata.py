"""Updates to the metadata of a table that has one source."""

from dataclasses import replace
from typing import Any

import polars as pl

from adwhy.data.summaries import ExcludedRows
from adwhy.data.table import Table

MAX_LISTED_ROW_COUNT = 10


def update_source_metadata(table: Table, **changes: Any) -> Table:
    return replace(table, sources=(replace(table.sources[0], **changes),))


def exclude_rows(table: Table, is_excluded: pl.Series, reason: str) -> Table:
    """Drop the rows, and record their numbers with `reason`."""
    if not is_excluded.any():
        return table
    row_numbers = table.row_metadata["row"].filter(is_excluded)
    record = ExcludedRows(reason, len(row_numbers), tuple(row_numbers.head(MAX_LISTED_ROW_COUNT)))
    return update_source_metadata(table.take(~is_excluded), excluded_rows=(*table.sources[0].excluded_rows, record))
