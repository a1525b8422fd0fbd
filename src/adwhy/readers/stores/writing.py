"""Add exports and pulled date ranges to a store."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import parse_sequence
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName, Table, describe_ambiguous_day_order
from adwhy.data.vocabulary import TIME_ROLES, HeaderVocabulary
from adwhy.readers.config import ReaderConfig
from adwhy.readers.exports.column_roles import has_metrics
from adwhy.readers.exports.date_ranges import add_date_ranges
from adwhy.readers.exports.repeated_rows import drop_duplicate_rows
from adwhy.readers.exports.source_metadata import update_source_metadata
from adwhy.readers.mapping import apply_mapping, build_vocabulary
from adwhy.readers.merging.combine import combine_exports
from adwhy.readers.merging.day_order import parse_exports
from adwhy.readers.reader import Sources, read_sources
from adwhy.readers.stores.reading import read_series_tables
from adwhy.readers.stores.restatement import Restatement, SnapshotTables, find_restatement
from adwhy.readers.stores.tables import build_stored_table, describe_dialect
from adwhy.store import Account, AccountStore, is_store
from adwhy.store.database import Transaction
from adwhy.store.snapshots import (
    Dialect,
    Snapshot,
    StoredRows,
    convert_to_storable,
    count_rows,
    insert_rows,
    insert_snapshot,
    list_snapshots,
    mark_date_range,
    mark_rows,
    read_rows,
)


@dataclass(frozen=True)
class Addition:
    """What adding one export changed."""

    name: SourceName
    first_day: date | None
    last_day: date | None
    row_count: int
    is_duplicate: bool = False
    """Whether the store already had this export, and so is unchanged."""
    replaced_row_count: int = 0
    """The earlier rows that no longer count."""
    vanished_row_count: int = 0
    """Those of them that the export lacks."""
    outdated_row_count: int = 0
    """The export's rows that do not count, since the store has later figures."""
    notices: tuple[Message, ...] = ()


@dataclass(frozen=True)
class PreparedExport:
    table: Table
    """As read, with storable cells and its day order resolved."""
    export: Table
    vocabulary: HeaderVocabulary


def add_pulled_rows(
    store: AccountStore,
    account: Account,
    frame: pl.DataFrame,
    first_day: date,
    last_day: date,
    headers_by_role: Mapping[str, tuple[str, ...]] | None = None,
    pulled_at: datetime | None = None,
) -> None:
    """Store all the account's rows of a date range in one transaction. Earlier rows in that range stop counting.

    `frame` has an export's headers, and may be empty. The date of `pulled_at`, an aware time that defaults to now,
    gives each day's age, so it should be in the account's time zone.
    """
    pulled_at = pulled_at or datetime.now().astimezone()
    dialect = Dialect(headers_by_role=dict(headers_by_role or {}))
    with store.begin_write() as transaction:
        snapshots = list_snapshots(transaction)
        pulls, snapshot_id = [other for other in snapshots if other.account == account], len(snapshots) + 1
        snapshot = Snapshot(
            id=snapshot_id,
            series_id=pulls[0].series_id if pulls else snapshot_id,
            layout_id=None,
            platform=account.platform,
            account_id=account.id,
            name=" ".join(account),
            first_day=first_day,
            last_day=last_day,
            known_on=pulled_at.date(),
            added_at=pulled_at.astimezone(UTC).replace(tzinfo=None),
            digest=None,
            dialect=dialect,
        )
        if len(frame):
            table = _build_pulled_table(store.path, snapshot, frame)
            snapshot = _insert_table(transaction, snapshot, table)
            if exports := [other for other in snapshots if not other.account and other.is_near(snapshot)]:
                _reconcile_snapshots(transaction, store.path, SnapshotTables.from_table(snapshot, table), exports)
        overlapping_pulls = [other for other in pulls if other.is_near(snapshot)]
        mark_date_range(transaction, [other for other in overlapping_pulls if other.rank < snapshot.rank], snapshot)
        for newer in (other for other in overlapping_pulls if other.rank > snapshot.rank):
            mark_date_range(transaction, [snapshot], newer)
        insert_snapshot(transaction, snapshot)


def _build_pulled_table(store_path: Path, snapshot: Snapshot, frame: pl.DataFrame) -> Table:
    origins = pl.select(row=pl.int_range(1, len(frame) + 1, dtype=pl.UInt32))
    vocabulary = HeaderVocabulary(snapshot.dialect.headers_by_role)
    rows = StoredRows(convert_to_storable(frame), origins)
    table = build_stored_table(Path(snapshot.name), store_path, [snapshot], rows, vocabulary)
    first_days, last_days = add_date_ranges(table).row_metadata.select("first_day", "last_day")
    is_valid = (first_days == last_days) & last_days.is_between(snapshot.first_day, snapshot.last_day)
    if not is_valid.fill_null(False).all():
        days = {"first_day": snapshot.first_day, "last_day": snapshot.last_day}
        raise InputError(Message("store.rows_outside_range", source=snapshot.name, **days))
    return table


def add_exports(
    store: AccountStore | Path,
    sources: Sources,
    reader_config: ReaderConfig | None = None,
    roles: ColumnRoles | None = None,
    known_on: date | None = None,
    name: str | None = None,
) -> list[Addition]:
    """Add all `sources` in one transaction. A store is created at a path only once they have been read.

    `known_on` is the day on which they were exported; by default, the day after each one's last. `name` is for frames.
    """
    prepared_exports = _prepare_exports(sources, reader_config or ReaderConfig(), roles or ColumnRoles())
    store = AccountStore.create(store) if isinstance(store, Path) else store
    with store.begin_write() as transaction:
        additions = [_add_export(transaction, store.path, prepared, known_on, name) for prepared in prepared_exports]
        if any(snapshot.last_day is None for snapshot in list_snapshots(transaction)):
            # Called for its error: undated rows that overlap others would make every later read fail.
            tables = read_series_tables(transaction, store.path, HeaderVocabulary(), skips_undated=False)
            combine_exports(parse_exports(tables), HeaderVocabulary())
    return additions


def _prepare_exports(sources: Sources, reader_config: ReaderConfig, roles: ColumnRoles) -> list[PreparedExport]:
    """Read the sources, oldest first."""
    for source in filter(is_store, parse_sequence(sources)):
        raise InputError(Message("store.source_is_store", source=source))
    reader_config, saved_headers_by_role = apply_mapping(reader_config)
    vocabulary = build_vocabulary(reader_config, roles, saved_headers_by_role)
    tables, empty_source_names = read_sources(sources, reader_config, vocabulary, keep_all_rows=False)
    for header in (*(header for _, header in reader_config.column), *roles.metric_columns.values()):
        if not any(table.find_column(header) for table in tables):
            tables[0].require_column(header)
    for table in tables:
        if not has_metrics(table):
            raise InputError(Message("store.source_without_metrics", source=table.name))
    tables[0] = tables[0].add_notices(
        *(Message("readers.empty_source_skipped", source=name) for name in empty_source_names)
    )
    tables = [drop_duplicate_rows(replace(table, cells=convert_to_storable(table.cells))) for table in tables]
    prepared_exports = []
    for table, export in zip(tables, parse_exports(tables), strict=True):
        day_orders, time_columns = export.sources[0].day_orders, export.list_role_columns(*TIME_ROLES)
        if len(day_orders) > 1 and time_columns:
            example_cell = table.get_texts(time_columns[0])[0]
            raise InputError(describe_ambiguous_day_order(table.name, time_columns[0], example_cell))
        prepared_exports.append(
            PreparedExport(update_source_metadata(table, day_orders=day_orders), export, vocabulary)
        )
    return sorted(prepared_exports, key=_compute_age_key)


def _compute_age_key(prepared: PreparedExport) -> tuple[object, ...]:
    """Of two exports that end on one day, the later has more conversions, and more of that day's delivery."""
    totals = prepared.export.sources[0].computed_totals
    last_day = prepared.export.row_metadata["last_day"].max() or date.min
    return last_day, *(totals.get(role, 0) for role in ("conversions", "impressions", "clicks", "spend"))


def _add_export(
    transaction: Transaction, store_path: Path, prepared: PreparedExport, known_on: date | None, name: str | None
) -> Addition:
    table, export, snapshots = prepared.table, prepared.export, list_snapshots(transaction)
    first_day, last_day = export.row_metadata.select(pl.min("first_day"), pl.max("last_day")).row(0)
    dialect = describe_dialect(table.sources[0], prepared.vocabulary, store_path)
    snapshot = Snapshot(
        id=len(snapshots) + 1,
        series_id=len(snapshots) + 1,
        layout_id=None,
        platform=table.sources[0].platform,
        account_id=None,
        name=name or (table.name.name if isinstance(table.name, Path) else str(table.name)),
        first_day=first_day,
        last_day=last_day,
        known_on=known_on or (last_day + timedelta(1) if last_day else date.today()),
        added_at=datetime.now(UTC).replace(tzinfo=None),
        digest=_compute_digest(table, dialect, known_on),
        dialect=dialect,
    )
    addition = Addition(table.name, first_day, last_day, len(table.cells), notices=export.notices)
    # A warehouse table may return to an earlier state within a day, so only its last state can be a duplicate.
    versions = [other for other in snapshots if (other.name, other.known_on) == (snapshot.name, known_on)]
    if any(other.digest == snapshot.digest for other in versions[-1:] or snapshots):
        return replace(addition, is_duplicate=True, notices=())
    snapshot = _insert_table(transaction, snapshot, table)
    added = SnapshotTables(snapshot, SnapshotTables.from_table(snapshot, table).rows, export)
    neighbors = [other for other in snapshots if other.is_near(snapshot, max_gap_days=1)]
    restatements = _reconcile_snapshots(transaction, store_path, added, neighbors)
    series_ids = (other.snapshot.series_id for other, _ in restatements if other.has_same_format(added))
    insert_snapshot(transaction, replace(snapshot, series_id=next(series_ids, snapshot.id)))
    replacements = [restatement for other, restatement in restatements if other.snapshot.rank < snapshot.rank]
    return replace(
        addition,
        replaced_row_count=sum(len(restatement.replaced_rows) for restatement in replacements),
        vanished_row_count=sum(restatement.vanished_row_count for restatement in replacements),
        outdated_row_count=len(table.cells) - count_rows(transaction, snapshot, date.max),
    )


def _compute_digest(table: Table, dialect: Dialect, known_on: date | None) -> str:
    """Hash what determines the figures, so that a copy under another name or in another directory matches."""
    settings = dialect.model_dump_json(include={"headers_by_role", "title_lines", "decimal_mark", "day_orders"})
    return hashlib.sha256(f"{settings}{known_on}{table.cells.write_csv()}".encode()).hexdigest()


def _insert_table(transaction: Transaction, snapshot: Snapshot, table: Table) -> Snapshot:
    origins = add_date_ranges(table).row_metadata.select(
        snapshot_id=pl.lit(snapshot.id, pl.Int32), row="row", day="last_day"
    )
    return replace(snapshot, layout_id=insert_rows(transaction, StoredRows(table.cells, origins)))


def _reconcile_snapshots(
    transaction: Transaction, store_path: Path, added: SnapshotTables, others: list[Snapshot]
) -> list[tuple[SnapshotTables, Restatement]]:
    """In each pair of `added` and another snapshot, mark the rows that the newer replaces in the older."""
    restatements = []
    for snapshot in reversed(others):
        # An older snapshot's rows that were restated before `added` was known need no further mark.
        as_of = added.snapshot.known_on if snapshot.rank < added.snapshot.rank else date.min
        rows = read_rows(transaction, [snapshot], as_of, "restated_on")
        if rows.cells.is_empty():
            continue
        vocabulary = HeaderVocabulary(snapshot.dialect.headers_by_role)
        table = build_stored_table(Path(snapshot.name), store_path, [snapshot], rows, vocabulary)
        other = SnapshotTables.from_table(snapshot, table)
        older, newer = sorted((added, other), key=lambda tables: tables.snapshot.rank)
        if (restatement := find_restatement(newer, older)) is None:
            continue
        replaced_rows, known_on = restatement.replaced_rows, newer.snapshot.known_on
        mark_rows(transaction, older.snapshot, replaced_rows, "replaced_on", known_on)
        if restatement.has_same_breakdown:
            mark_rows(transaction, older.snapshot, replaced_rows, "restated_on", known_on)
        restatements.append((other, restatement))
    return restatements
