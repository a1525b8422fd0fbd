"""Notices about metrics that may have been missed or misread."""

from collections.abc import Iterator

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.data.vocabulary import METRIC_ROLES, ROLES, HeaderVocabulary, is_keyword
from adwhy.readers.exports.currencies import get_units_per_dollar

_MAX_LISTED_COLUMN_COUNT = 5
_MIN_IMPRESSION_COUNT = 1000
# In dollars. Search ads reach a CPM of thousands, so a high CPM is implausible only beside a high CPC.
_MIN_CPM, _MAX_CPM, _MAX_CPC = 0.01, 1000, 200
_MAX_CPM_IN_ANY_CURRENCY = 300_000


def describe_metric(role: str) -> Message:
    """Return the translatable name of one of `METRIC_ROLES`."""
    return Message(f"readers.metric_{role}")


def describe_unrecognized_metrics(table: Table) -> Iterator[Message]:
    """Name the numeric columns that resemble spend, clicks or conversions, where the table lacks that metric."""
    if not table.list_role_columns("impressions", "clicks", "spend"):
        return  # A shop's orders, whose costs are not spend.
    missing_roles = [role for role in ("spend", "clicks", "conversions") if not table.get_role_column(role)]
    used_columns = set(table.list_role_columns(*ROLES))
    unused_columns = [column for column in table.cells.columns if column not in used_columns]
    for role in missing_roles:
        if candidates := [column for column in unused_columns if _is_metric_candidate(table, column, role)]:
            yield Message(
                "readers.unrecognized_metric",
                source=table.name,
                role=role,
                metric=describe_metric(role),
                columns=candidates[:_MAX_LISTED_COLUMN_COUNT],
                column=candidates[0],
            )


def _is_metric_candidate(table: Table, column: str, role: str) -> bool:
    if not is_keyword(f"like_{role}", column):
        return False
    if any(is_keyword(keyword, column) for keyword in ("derived", "like_ratio", "action_item")):
        return False
    # A known header is unused on purpose, except for results without a type.
    is_known = any(HeaderVocabulary().find_role_headers(known_role, [column]) for known_role in ROLES)
    return (not is_known or is_keyword("results", column)) and table.has_values(column) and table.is_numeric(column)


def describe_suspicious_cells(table: Table, metrics: dict[str, pl.Series]) -> Iterator[Message]:
    """Name words such as n/a, which unlike a platform's dash may hide a value, and refunds, which lower the total."""
    for numbers in metrics.values():
        cells = table.cells[numbers.name]
        if cells.dtype == pl.String and numbers.count():
            zero_indices = (numbers == 0).arg_true()
            if len(row_indices := zero_indices.filter(cells[zero_indices].str.contains(r"(?i)^\W*n\D*$"))):
                yield Message(
                    "readers.placeholder_counted_as_zero",
                    location=table.locate_row(row_indices[0]),
                    column=cells.name,
                    value=cells[row_indices[0]],
                    count=len(row_indices),
                )
        if len(row_indices := (numbers < 0).arg_true()):
            location = table.locate_row(row_indices[0])
            yield Message(
                "readers.negative_amount_counted", location=location, column=cells.name, count=len(row_indices)
            )


def describe_duplicate_columns(table: Table) -> Iterator[Message]:
    for column in table.list_role_columns(*METRIC_ROLES):
        duplicate = f"{column} (2)"
        if duplicate in table.cells.columns and not table.cells[column].equals(table.cells[duplicate]):
            yield Message("readers.duplicate_metric_column", source=table.name, column=column, duplicate=duplicate)


def describe_implausible_cpm(table: Table) -> Iterator[Message]:
    """Name a cost per thousand impressions that suggests a wrong unit, decimal mark or column."""
    spend_column, impression_column, click_column = map(table.get_role_column, ("spend", "impressions", "clicks"))
    if not spend_column or not impression_column:
        return
    metrics = table.cells.select(table.list_role_columns("spend", "impressions", "clicks"))
    for currency in table.row_metadata["currency"].unique().sort():
        rows = metrics.filter(table.row_metadata["currency"].eq_missing(currency))
        spend, impression_count = float(rows[spend_column].sum()), float(rows[impression_column].sum())
        if spend <= 0 or not impression_count:
            continue
        cpm = 1000 * spend / impression_count
        cpc = spend / max(float(rows[click_column].sum()) if click_column else 0, 1)
        rate = get_units_per_dollar(currency)
        is_high = cpm > _MAX_CPM * rate and cpc > _MAX_CPC * rate if rate else cpm > _MAX_CPM_IN_ANY_CURRENCY
        is_low = cpm < _MIN_CPM * (rate or 1) and impression_count >= _MIN_IMPRESSION_COUNT
        if is_high or is_low:
            amount = f"{cpm:,.2f}" if cpm > 1 else f"{cpm:.2g}"
            amount += f" {currency}" if currency else ""
            yield Message("readers.implausible_cpm", source=table.name, column=spend_column, cpm=amount)
