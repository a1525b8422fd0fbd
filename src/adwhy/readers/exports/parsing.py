"""Parsing of one export's metrics, dates, currency and status."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.ad_identity import normalize_id_columns
from adwhy.data.table import Table
from adwhy.data.vocabulary import METRIC_ROLES, MONETARY_ROLES, is_keyword
from adwhy.readers.exports.currencies import detect_currencies
from adwhy.readers.exports.date_ranges import add_date_ranges
from adwhy.readers.exports.metric_checks import (
    describe_duplicate_columns,
    describe_implausible_cpm,
    describe_metric,
    describe_suspicious_cells,
    describe_unrecognized_metrics,
)
from adwhy.readers.exports.overlapping_rows import remove_double_counting
from adwhy.readers.exports.source_metadata import update_source_metadata
from adwhy.readers.exports.units import infer_unit_divisors

_STATUS_DTYPE = pl.Enum(["running", "stopped", "unknown"])


def parse_export(table: Table) -> Table:
    table = parse_rows(table)
    return table.add_notices(*check_totals(table, len(table.cells)))


def check_totals(table: Table, row_count: int) -> list[Message]:
    """Return the notices about the sums of one source, which has `row_count` rows."""
    return [*_describe_total_mismatches(table, row_count), *describe_implausible_cpm(table)]


def parse_rows(table: Table) -> Table:
    """Convert the metrics to floats, where null is unknown, and add each row's dates, currency and status."""
    table = add_date_ranges(normalize_id_columns(table))
    table = table.add_notices(*describe_unrecognized_metrics(table))
    row_metadata = table.row_metadata.with_columns(currency=detect_currencies(table), status=parse_statuses(table))
    table = replace(table, row_metadata=row_metadata)
    metrics = {
        role: _parse_metric_column(table, role, column)
        for role in METRIC_ROLES
        if (column := table.get_role_column(role))
    }
    table = table.add_notices(*describe_suspicious_cells(table, metrics), *describe_duplicate_columns(table))
    divisors = {**infer_unit_divisors(metrics, table), **table.sources[0].metric_divisors}
    table = replace(table, cells=table.cells.with_columns(metrics[role] / divisors[role] for role in metrics))
    table = update_source_metadata(
        table, metric_divisors={role: divisors[role] for role in metrics if metrics[role].count()}
    )
    return _record_totals(remove_double_counting(table), divisors)


def _parse_metric_column(table: Table, role: str, column: str) -> pl.Series:
    """Parse a metric. A blank is zero in a column that has values, and unknown in one that has none."""
    numbers = (
        table.parse_numbers(column)
        if role in MONETARY_ROLES
        else table.parse_nonnegative_numbers(column, is_integer=role != "conversions")
    )
    return numbers.fill_null(0) if numbers.count() or role in table.sources[0].metric_divisors else numbers


def parse_statuses(table: Table) -> pl.Series:
    """Return each row's status. "Stopped" in any column wins, since Google shows Enabled beside Ended."""
    statuses = pl.repeat("unknown", len(table.cells), dtype=_STATUS_DTYPE, eager=True)
    columns = [table.get_texts(column) for column in table.list_role_columns("status") if table.has_values(column)]
    for status in ("running", "stopped"):
        for cells in columns:
            words = [word for word in cells.unique().head(1000) if is_keyword(status, word)]
            statuses = statuses.zip_with(~cells.is_in(words), pl.Series([status], dtype=_STATUS_DTYPE))
    return statuses


def _record_totals(table: Table, divisors: Mapping[str, int]) -> Table:
    """Record the sums of the rows, and convert the platform's totals to the same units."""
    metrics = {role: table.cells[column] for role in METRIC_ROLES if (column := table.get_role_column(role))}
    reported_totals = table.sources[0].platform_totals
    return update_source_metadata(
        table,
        platform_totals={role: total / divisors[role] for role, total in reported_totals.items() if role in metrics},
        computed_totals={role: values.sum() for role, values in metrics.items() if values.count()},
    )


def compare_reported_totals(
    reported_totals: Mapping[str, float], computed_totals: Mapping[str, float], row_count: int
) -> dict[str, bool]:
    """Return, for each metric that has both totals, whether they agree up to the rounding of `row_count` rows."""
    return {
        role: _is_within_rounding_error(role, total, computed_totals[role], row_count)
        for role, total in reported_totals.items()
        if role in computed_totals
    }


def _is_within_rounding_error(role: str, reported_total: float, computed_total: float, row_count: int) -> bool:
    """Counts are exact. Money and conversions are rounded in each row to two decimals, or money to none."""
    difference = abs(computed_total - reported_total)
    if role in ("impressions", "clicks"):
        return difference <= 0.5
    is_integer_money = role in MONETARY_ROLES and reported_total % 1 == computed_total % 1 == 0
    return difference <= max(0.0051 * (row_count + 1), 0.5 * row_count * is_integer_money)


def _describe_total_mismatches(table: Table, row_count: int) -> Iterator[Message]:
    reported, computed = table.sources[0].platform_totals, table.sources[0].computed_totals
    differences = [
        Message(
            "readers.total_difference", metric=describe_metric(role), computed=computed[role], reported=reported[role]
        )
        for role, is_equal in compare_reported_totals(reported, computed, row_count).items()
        if not is_equal
    ]
    if differences:
        yield Message("readers.total_mismatch", source=table.name, differences=differences)
