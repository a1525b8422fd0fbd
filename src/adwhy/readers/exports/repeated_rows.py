"""Rows that occur twice in one export, as when overlapping periods are pasted into one sheet."""

from dataclasses import dataclass

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.ad_identity import extract_names, factorize_columns, normalize_id_columns
from adwhy.data.table import Table
from adwhy.data.vocabulary import (
    AUXILIARY_ROLES,
    IDENTITY_ROLES,
    METRIC_ROLES,
    TIME_ROLES,
    HeaderVocabulary,
    is_keyword,
)
from adwhy.readers.exports.source_metadata import exclude_rows

COUNT_COLUMNS = ("evidence_count", "copy_count", "missing_id_count")
"""The counts that decide a `DuplicatePolicy`: extra rows with delivery, those of them that are copies, and repeated
rows without an ad ID."""
_DELIVERY_ROLES = ("impressions", "spend", "clicks")
_DELIVERY_TOLERANCE = 0.02
"""The share by which a platform revises past impressions and spend between two exports."""
_MIN_DELIVERY = 10
"""Smaller values are often equal by chance, and in a log of single events always."""
_MIN_DUPLICATE_COUNT_WITHOUT_ID = 5
_MAX_NUMERIC_LEVEL_COUNT = 24


def is_delivery_close(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Return whether two delivery values are the same measurement, apart from revisions."""
    return (first - second).abs() <= _DELIVERY_TOLERANCE * pl.max_horizontal(first, second)


@dataclass(frozen=True)
class DuplicatePolicy:
    """What a file's repeated rows are taken for."""

    drops_copies: bool
    has_ids: bool
    """Whether all the repeated rows have an ad ID."""

    def apply_to_rows(self, table: Table, rows: pl.DataFrame) -> Table:
        """Drop the duplicates among `rows`, which come from `find_repeated_rows`, or add a notice about them."""
        if self.drops_copies:
            # Two ads may share a name, so without IDs only equal delivery shows a duplicate.
            is_pair = self.has_ids & (pl.len().over("group") == 2)
            if (indices := rows.filter("is_extra", pl.col("is_copy") | is_pair)["index"]).is_empty():
                return table
            is_duplicate = pl.repeat(False, len(table.cells), eager=True).scatter(indices, True)
            notice = _describe_rows("readers.duplicate_rows_dropped", table, indices)
            return exclude_rows(table, is_duplicate, "repeated").add_notices(notice)
        indices = rows.filter(pl.col("evidence_count" if self.has_ids else "copy_count") > 0)["index"]
        return (
            table.add_notices(_describe_rows("readers.possible_duplicate_rows", table, indices))
            if len(indices)
            else table
        )


def drop_duplicate_rows(table: Table) -> Table:
    """Count a row once where it evidently repeats another. Add a notice for other rows with the same ad and days.

    `table` is one file before its metrics are parsed.
    """
    if (rows := find_repeated_rows(table)) is None or (policy := choose_duplicate_policy(table, rows)) is None:
        return table
    return policy.apply_to_rows(table, rows)


def find_repeated_rows(table: Table) -> pl.DataFrame | None:
    """Return the rows that share their ad, days and segment with another; None if there are none.

    The columns are `index`, those of `_compare_rows`, and `COUNT_COLUMNS`, which are 0 or 1.
    """
    delivery_columns = table.list_role_columns(*_DELIVERY_ROLES)
    key_columns = list(filter(table.has_values, table.list_role_columns(*IDENTITY_ROLES, *TIME_ROLES)))
    if not delivery_columns or not key_columns:
        return None
    key_columns += filter(table.has_values, table.list_role_columns("breakdown"))
    hashes = table.cells.select(*dict.fromkeys(key_columns)).hash_rows()
    if hashes.n_unique() == len(hashes):
        return None
    indices = hashes.is_duplicated().arg_true()
    rows = _compare_rows(table.take(indices), key_columns, delivery_columns).with_columns(index=indices)
    is_evidence = pl.col("is_extra") & (pl.col("delivery") >= _MIN_DELIVERY)
    normalized_table = normalize_id_columns(table)
    ad_ids = extract_names(normalized_table.take(indices), normalized_table.get_role_column("ad_id"))
    rows = rows.with_columns(
        evidence_count=is_evidence, copy_count=is_evidence & pl.col("is_copy"), missing_id_count=ad_ids.is_null()
    )
    return rows.with_columns(pl.col(COUNT_COLUMNS).cast(pl.UInt32))


def choose_duplicate_policy(table: Table, counts: pl.DataFrame) -> DuplicatePolicy | None:
    """Return None if no row can be a duplicate. `counts` has the `COUNT_COLUMNS` of all of a file's repeated rows."""
    evidence_count, copy_count, missing_id_count = counts.select(COUNT_COLUMNS).sum().row(0)
    if not evidence_count or _has_duplicates_in_reported_total(table, table.list_role_columns(*_DELIVERY_ROLES)[0]):
        return None
    has_enough_copies = not missing_id_count or copy_count >= _MIN_DUPLICATE_COUNT_WITHOUT_ID
    return DuplicatePolicy(2 * copy_count > evidence_count and has_enough_copies, has_ids=not missing_id_count)


def _describe_rows(code: str, table: Table, row_indices: pl.Series) -> Message:
    return Message(code, source=table.name, count=len(row_indices), row=table.row_metadata["row"][row_indices[0]])


def _compare_rows(candidates: Table, key_columns: list[str], delivery_columns: list[str]) -> pl.DataFrame:
    """Return each row's `group`, `delivery`, `is_extra` (not the group's newest row) and `is_copy` (of that row)."""
    columns = [*key_columns, *list_dimension_columns(candidates)]
    deliveries = [candidates.try_parse_numbers(column)[0].fill_null(0) for column in delivery_columns]
    conversions_column = candidates.get_role_column("conversions")
    rows = pl.DataFrame({"group": factorize_columns(list(map(candidates.get_texts, columns)))[1]}).with_columns(
        delivery=deliveries[0],
        conversions=candidates.try_parse_numbers(conversions_column)[0].fill_null(0) if conversions_column else 0,
    )
    # A later export has more of a partial day, and more late conversions.
    newest = pl.col("row").sort_by("conversions", "delivery", -pl.col("row").cast(pl.Int64)).last().over("group")
    rows = rows.with_row_index("row").with_columns(newest=newest)
    return rows.with_columns(
        is_extra=pl.col("row") != pl.col("newest"),
        is_copy=pl.all_horizontal(
            is_delivery_close(pl.lit(values), pl.lit(values[rows["newest"]])) for values in deliveries
        ),
    )


def list_dimension_columns(table: Table) -> list[str]:
    """List the columns besides names, dates and metrics that may distinguish rows: text, and numbers like an hour."""
    excluded_columns = set(
        table.list_role_columns(*METRIC_ROLES, *IDENTITY_ROLES, *TIME_ROLES, "status", "result_type", "currency")
    )
    excluded_columns.update(
        header
        for role in (*METRIC_ROLES, *AUXILIARY_ROLES)
        for header in HeaderVocabulary().find_role_headers(role, table.cells.columns)
    )
    return [
        column
        for column in table.cells.columns
        if column not in excluded_columns
        and not is_keyword("derived", column)
        and table.has_values(column)
        and (table.cells[column].n_unique() <= _MAX_NUMERIC_LEVEL_COUNT or not table.is_numeric(column))
    ]


def _has_duplicates_in_reported_total(table: Table, delivery_column: str) -> bool:
    """Return whether the platform's total row counts every row, which shows that none is a duplicate."""
    role = next(role for role in METRIC_ROLES if table.get_role_column(role) == delivery_column)
    total = table.sources[0].platform_totals.get(role)
    return total is not None and abs(float(table.try_parse_numbers(delivery_column)[0].sum()) - total) < 1
