"""Read a store as the tables that its files would give: one for each pulled account and each series of exports."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import SourceName, Table
from adwhy.data.vocabulary import HeaderVocabulary, fold_name
from adwhy.readers.config import ReaderConfig
from adwhy.readers.exports.source_metadata import update_source_metadata
from adwhy.readers.stores.measured_lag import measure_reported_shares
from adwhy.readers.stores.tables import build_stored_table, extend_vocabulary, restore_totals
from adwhy.store import AccountStore, is_store
from adwhy.store.attributes import join_attributes
from adwhy.store.database import Transaction
from adwhy.store.snapshots import Mark, Snapshot, StoredRows, count_rows, list_snapshots, read_headers, read_rows


def add_stored_headers(vocabulary: HeaderVocabulary, sources: Iterable[object], as_of: date | None) -> HeaderVocabulary:
    """Extend `vocabulary` with the roles that were assigned when rows were added to the stores among `sources`."""
    store_paths = [Path(str(source)) for source in sources if is_store(source)]
    if as_of and not store_paths:
        raise InputError(Message("store.as_of_without_store"))
    for path in store_paths:
        with AccountStore(path).begin_read() as transaction:
            for snapshot in reversed(list_snapshots(transaction)):
                vocabulary = extend_vocabulary(vocabulary, snapshot.dialect.headers_by_role)
    return vocabulary


def read_store(path: Path, vocabulary: HeaderVocabulary, reader_config: ReaderConfig) -> list[Table]:
    """Return the rows that counted on `reader_config.as_of`, or that count now."""
    as_of = reader_config.as_of
    with AccountStore(path).begin_read() as transaction:
        if tables := read_series_tables(
            transaction, path, vocabulary, as_of or date.max, reader_config.grouping_columns
        ):
            return tables
        if as_of and (snapshots := list_snapshots(transaction)):
            first_known_on = snapshots[0].known_on
            raise InputError(Message("store.nothing_known", path=path, as_of=as_of, first_known_on=first_known_on))
    raise InputError(Message("store.empty", path=path))


def read_series_tables(
    transaction: Transaction,
    path: Path,
    vocabulary: HeaderVocabulary,
    as_of: date = date.max,
    grouping_columns: Sequence[str] = (),
    *,
    skips_undated: bool = True,
) -> list[Table]:
    snapshots_by_series: dict[int, list[Snapshot]] = {}
    for snapshot in list_snapshots(transaction):
        if snapshot.known_on <= as_of:
            snapshots_by_series.setdefault(snapshot.series_id, []).append(snapshot)
    all_series = [snapshots_by_series[series_id] for series_id in sorted(snapshots_by_series)]
    notices = []
    if skips_undated and any(series[0].account for series in all_series):
        undated_names = [_build_series_name(path, series) for series in all_series if not series[0].last_day]
        notices = [Message("store.undated_exports_skipped", source=name) for name in undated_names]
        all_series = [series for series in all_series if series[0].last_day]
    # Rows of a requested breakdown count even where later rows without it have replaced them.
    breakdown_series = _select_by_breakdown(transaction, all_series, vocabulary, grouping_columns)
    mark: Mark = "restated_on" if breakdown_series else "replaced_on"
    series_rows = [(series, read_rows(transaction, series, as_of, mark)) for series in breakdown_series or all_series]
    series_rows = [(series, rows) for series, rows in series_rows if len(rows.cells)]
    tables = []
    for series, rows in series_rows:
        table = _build_series_table(transaction, path, series, rows, vocabulary, as_of).add_notices(*notices)
        name = path if len(series_rows) == 1 else _build_series_name(path, series)
        tables.append(update_source_metadata(replace(table, name=name), name=name))
    return tables


def _select_by_breakdown(
    transaction: Transaction, all_series: list[list[Snapshot]], vocabulary: HeaderVocabulary, columns: Sequence[str]
) -> list[list[Snapshot]]:
    """Return the series that have the most of `columns` as breakdowns, or none if no series has any."""
    if not columns:
        return []
    match_counts = {
        layout_id: len(
            {*map(fold_name, vocabulary.find_role_headers("breakdown", headers))} & {*map(fold_name, columns)}
        )
        for layout_id, headers in read_headers(transaction).items()
    }
    counts = [max(match_counts.get(snapshot.layout_id or 0, 0) for snapshot in series) for series in all_series]
    return [series for series, count in zip(all_series, counts, strict=True) if count == max(counts) > 0]


def _build_series_table(
    transaction: Transaction,
    path: Path,
    series: list[Snapshot],
    rows: StoredRows,
    vocabulary: HeaderVocabulary,
    as_of: date,
) -> Table:
    vocabulary = extend_vocabulary(vocabulary, series[-1].dialect.headers_by_role)
    if account := series[0].account:
        cells, image_headers = join_attributes(transaction, account, rows.cells, as_of)
        rows = rows._replace(cells=cells)
        vocabulary = extend_vocabulary(vocabulary, {"image": image_headers}) if image_headers else vocabulary
    table = build_stored_table(path, path, series, rows, vocabulary)
    if len(series) == 1 and not account and len(rows.cells) == count_rows(transaction, series[0]):
        return restore_totals(table, series[0])
    return update_source_metadata(table, reported_shares=measure_reported_shares(transaction, series, table))


def _build_series_name(path: Path, series: list[Snapshot]) -> SourceName:
    is_named = len(series) == 1 or series[0].account
    name = series[0].name if is_named else Message("store.export_series", count=len(series))
    return Message("store.series_name", name=name, store=path)
