"""Which rows of a daily snapshot a later one replaces.

Snapshots of different report levels, and those whose rows span several days, are reconciled on read, as files are.
"""

from dataclasses import dataclass
from typing import Self

import polars as pl

from adwhy.data.ad_identity import detect_report_level, factorize_columns, normalize_id_columns
from adwhy.data.role_resolution import MEDIA_SUFFIX_PATTERN
from adwhy.data.table import Table
from adwhy.data.vocabulary import METRIC_ROLES, TIME_ROLES
from adwhy.readers.exports.date_ranges import add_date_ranges
from adwhy.readers.exports.parsing import parse_export
from adwhy.readers.formats.grid import find_columns
from adwhy.readers.merging.combine import is_daily, is_possibly_same_account
from adwhy.readers.merging.row_keys import (
    KeyedExport,
    find_shared_key_columns,
    find_split_columns,
    has_same_breakdown,
)
from adwhy.store.snapshots import Snapshot


@dataclass(frozen=True)
class SnapshotTables:
    snapshot: Snapshot
    rows: Table
    """Every stored row, with its days and normalized IDs."""
    export: Table
    """The parsed rows, of which some may be merged."""

    @classmethod
    def from_table(cls, snapshot: Snapshot, table: Table) -> Self:
        return cls(snapshot, add_date_ranges(normalize_id_columns(table)), parse_export(table))

    def has_same_format(self, other: Self) -> bool:
        """Return whether the two parse together as each does alone."""
        return self._describe_format() == other._describe_format()

    def _describe_format(self) -> tuple[object, ...]:
        snapshot, export = self.snapshot, self.export
        ignored_fields = {"excluded_rows", "platform_totals"}
        if export.list_role_columns(*TIME_ROLES):  # Otherwise the titles state the period.
            ignored_fields.add("title_lines")
        if not find_columns(export.cells, pl.col(pl.String).str.contains(MEDIA_SUFFIX_PATTERN)):
            ignored_fields.add("base_directory")
        dialect = snapshot.dialect.model_dump(exclude=ignored_fields)
        currencies = set(export.row_metadata["currency"].unique())
        return snapshot.account, snapshot.layout_id, snapshot.platform, export.columns_by_role, dialect, currencies


@dataclass(frozen=True)
class Restatement:
    replaced_rows: pl.Series
    """The row numbers in the older snapshot."""
    vanished_row_count: int
    """The number of those that the newer snapshot lacks."""
    has_same_breakdown: bool


def find_restatement(newer: SnapshotTables, older: SnapshotTables) -> Restatement | None:
    """Return None unless both are daily, and report the same ads at the same level.

    An export may be filtered, so it restates only the ads and breakdown values that it has on some day. A pull restates
    whole campaigns.
    """
    if (keyed_pair := _build_keys(newer, older)) is None:
        return None
    newer_keys, older_keys = keyed_pair
    if not (is_covered := older_keys.find_shared_ads(newer_keys)).any():
        return None
    if newer.snapshot.account:
        is_covered = _extend_to_campaigns(older.rows, is_covered)
    is_replaced = is_covered & older_keys.keys["last_day"].is_between(newer.snapshot.first_day, newer.snapshot.last_day)
    is_vanished = is_replaced & ~older_keys.find_shared_rows(newer_keys)
    # The reader fills a missing metric from the older rows, so it needs both versions.
    if any(older.export.get_role_column(role) and not newer.export.get_role_column(role) for role in METRIC_ROLES):
        is_replaced = is_vanished
    return Restatement(
        older.rows.row_metadata["row"].filter(is_replaced),
        int(is_vanished.sum()),
        has_same_breakdown(newer.export, older.export),
    )


def _build_keys(newer: SnapshotTables, older: SnapshotTables) -> tuple[KeyedExport, KeyedExport] | None:
    level = detect_report_level(newer.export)
    is_comparable = is_daily(newer.export) and is_daily(older.export) and level == detect_report_level(older.export)
    if not is_comparable or not is_possibly_same_account(newer.export, older.export):
        return None
    column_pairs = find_shared_key_columns(newer.rows, older.rows)
    if not column_pairs and level != "account":
        return None
    newer_columns, older_columns = ([pair[index] for pair in column_pairs] for index in (0, 1))
    split_columns = find_split_columns(
        KeyedExport.from_columns(newer.export, newer_columns), KeyedExport.from_columns(older.export, older_columns)
    )
    newer_keys = KeyedExport.from_columns(newer.rows, newer_columns).add_split_keys(split_columns)
    older_keys = KeyedExport.from_columns(older.rows, older_columns).add_split_keys(split_columns)
    return newer_keys, older_keys


def _extend_to_campaigns(table: Table, row_mask: pl.Series) -> pl.Series:
    columns = table.list_role_columns("account", "campaign_id", "campaign")
    campaign_ids = pl.Series(factorize_columns([table.source_indices, *map(table.get_texts, columns)])[1])
    return campaign_ids.is_in(campaign_ids.filter(row_mask).implode())
