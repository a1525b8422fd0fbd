"""The keys by which the rows of two exports are matched: their periods, their ads and their breakdowns."""

from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from adwhy.data.ad_identity import extract_names, normalize_names
from adwhy.data.table import Table
from adwhy.data.vocabulary import fold_name
from adwhy.readers.exports.repeated_rows import is_delivery_close, list_dimension_columns

PERIOD_COLUMNS = ["first_day", "last_day"]
_TIMESTAMP_PATTERN = r"\d[-/.:]\d\d?[-/.:]\d"


@dataclass(frozen=True)
class KeyedExport:
    table: Table
    keys: pl.DataFrame
    """For each row: `PERIOD_COLUMNS`, and the names by which both exports identify it."""

    @classmethod
    def from_columns(cls, table: Table, columns: list[str]) -> Self:
        names = {f"name {index}": normalize_names(table, column).fill_null("") for index, column in enumerate(columns)}
        # The constant keeps joins valid for exports that share no names.
        return cls(table, table.row_metadata.select(PERIOD_COLUMNS).with_columns(**names, constant=pl.lit(0)))

    def add_split_keys(self, columns: list[str]) -> Self:
        split_keys = (
            normalize_names(self.table, column).str.to_lowercase().fill_null("").alias(f"split {index}")
            for index, column in enumerate(columns)
        )
        return replace(self, keys=self.keys.with_columns(split_keys))

    def find_shared_rows(self, other: Self) -> pl.Series:
        """Return whether `other` has each row's ad and period."""
        return _match_key_rows(self.keys, other.keys)

    def find_shared_ads(self, other: Self) -> pl.Series:
        """Return whether `other` has each row's ad, in any period."""
        return _match_key_rows(self.keys.drop(PERIOD_COLUMNS), other.keys.drop(PERIOD_COLUMNS))


def _match_key_rows(keys: pl.DataFrame, other_keys: pl.DataFrame) -> pl.Series:
    matches = other_keys.unique().with_columns(is_matched=True)
    return keys.join(matches, on=keys.columns, how="left", maintain_order="left")["is_matched"].fill_null(False)


def find_shared_key_columns(first_table: Table, second_table: Table) -> list[tuple[str, str]]:
    """Return the pairs of columns, one of each table, that identify the same ad in both."""

    def list_pairs(role: str) -> list[tuple[str, str]]:
        first_column, second_column = first_table.get_role_column(role), second_table.get_role_column(role)
        return [(first_column, second_column)] if first_column and second_column else []

    def list_non_null_pairs(role: str) -> list[tuple[str, str]]:
        return [
            (first_column, second_column)
            for first_column, second_column in list_pairs(role)
            if not extract_names(first_table, first_column).has_nulls()
            and not extract_names(second_table, second_column).has_nulls()
        ]

    if id_pairs := list_non_null_pairs("ad_id"):
        return id_pairs
    content_roles = ("within",) if list_non_null_pairs("ad_name") else ("within", "text", "image", "video")
    content_pairs = [
        (first_column, second_column)
        for first_column in first_table.list_role_columns(*content_roles)
        if (second_column := second_table.find_column(first_column))
    ]
    return [
        *(pair for pair in list_pairs("account") if fold_name(pair[0]) == fold_name(pair[1])),
        *(list_non_null_pairs("campaign_id") or list_pairs("campaign")),
        *(list_non_null_pairs("group_id") or list_pairs("group")),
        *list_pairs("ad_name"),
        *content_pairs,
    ]


def find_split_columns(newer: KeyedExport, older: KeyedExport) -> list[str]:
    """Return the columns by which both exports divide an ad's metrics. Rows that differ in one of them add up."""
    if not has_same_breakdown(newer.table, older.table):
        return []
    breakdown_columns = _list_breakdown_columns(newer.table)
    # An unrecognized column splits the files if they share none of its values, and are not the same measurement.
    role_columns = newer.table.list_role_columns("breakdown", "text", "image", "video", "within")
    disjoint_columns = [
        column
        for column in list_dimension_columns(newer.table)
        if column not in role_columns and _has_disjoint_categories(newer.table, older.table, column)
    ]
    if disjoint_columns and has_different_delivery(newer, older):
        return [*breakdown_columns, *disjoint_columns]
    return breakdown_columns


def _has_disjoint_categories(newer: Table, older: Table, column: str) -> bool:
    """Return whether both tables have `column`, with no value in common. Numbers and timestamps do not count."""
    if not older.find_column(column) or not older.has_values(column) or newer.is_numeric(column):
        return False
    values = newer.get_categories(column).drop_nulls().unique()
    is_timestamp = values.str.contains(_TIMESTAMP_PATTERN).any()
    return not is_timestamp and not older.get_categories(column).is_in(values.implode()).any()


def has_different_delivery(newer: KeyedExport, older: KeyedExport) -> bool:
    """Return whether most of the ad-days that both exports have differ in delivery."""
    roles = list_shared_roles(newer.table, older.table, ("impressions", "spend", "clicks"))
    if not roles:
        return False
    key_columns = newer.keys.columns
    newer_sums, older_sums = (
        export.keys.with_columns(delivery=get_metric_values(export.table, roles[0])).group_by(key_columns).sum()
        for export in (newer, older)
    )
    shared_rows = newer_sums.join(older_sums, on=key_columns, nulls_equal=True)
    shared_rows = shared_rows.filter(pl.max_horizontal("^delivery.*$") > 0)
    is_equal = shared_rows.select(is_delivery_close(pl.col("delivery"), pl.col("delivery_right"))).to_series()
    return 2 * is_equal.sum() < len(is_equal)


def has_same_breakdown(first_table: Table, second_table: Table) -> bool:
    first_names, second_names = (
        set(map(fold_name, _list_breakdown_columns(table))) for table in (first_table, second_table)
    )
    return first_names == second_names


def _list_breakdown_columns(table: Table) -> list[str]:
    return [column for column in table.list_role_columns("breakdown") if table.has_values(column)]


def list_shared_roles(first_table: Table, second_table: Table, roles: tuple[str, ...]) -> list[str]:
    return [role for role in roles if first_table.get_role_column(role) and second_table.get_role_column(role)]


def get_metric_values(export: Table, role: str) -> pl.Series:
    """Return the values of a metric that `export` has."""
    return export.parse_counts(export.columns_by_role[role][0])
