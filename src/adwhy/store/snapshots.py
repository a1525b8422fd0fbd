"""Snapshots and their rows. A row is never deleted: it is marked with the day on which a later snapshot replaced it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal, NamedTuple

import polars as pl
from pydantic import Field

from adwhy.core.frozen_model import FrozenModel
from adwhy.data.dates import DayOrder
from adwhy.data.numbers import DecimalMark
from adwhy.store.database import Transaction

Mark = Literal["replaced_on", "restated_on"]
"""The first day on which a row was replaced: by any snapshot, and by one with the same breakdown."""
_SNAPSHOT_COLUMNS = (
    "id, series_id, layout_id, platform, account_id, name, first_day, last_day, known_on, added_at, digest, dialect"
)


class Account(NamedTuple):
    platform: str
    """The `name` in the platform's definition file, such as "Google Ads"."""
    id: str


class Dialect(FrozenModel):
    """What the cells alone do not say about how to parse them. It is stored as JSON, so a new field needs a default."""

    headers_by_role: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The roles that the user or the connector assigned."""
    base_directory: str = "."
    """The directory that media paths are relative to, itself relative to the store."""
    title_lines: tuple[str, ...] = ()
    decimal_mark: DecimalMark | None = "point"
    is_decimal_mark_explicit: bool = False
    day_orders: tuple[DayOrder, ...] = ("ymd",)
    excluded_rows: tuple[tuple[str, int, tuple[int, ...]], ...] = ()
    platform_totals: dict[str, float] = Field(default_factory=dict)


@dataclass(frozen=True)
class Snapshot:
    """A row of the table `snapshots`, which `schema.sql` describes."""

    id: int
    series_id: int
    layout_id: int | None
    platform: str | None
    account_id: str | None
    name: str
    first_day: date | None
    last_day: date | None
    known_on: date
    added_at: datetime
    digest: str | None
    dialect: Dialect

    @property
    def account(self) -> Account | None:
        """None for an export."""
        return Account(self.platform or "", self.account_id) if self.account_id is not None else None

    @property
    def rank(self) -> tuple[date, int]:
        """Of two snapshots that have one row, the one with the higher rank counts."""
        return self.known_on, self.id

    def is_near(self, other: "Snapshot", max_gap_days: int = 0) -> bool:
        """Return whether the date ranges overlap; with `max_gap_days` 1, also whether they are adjacent."""
        if not (self.first_day and self.last_day and other.first_day and other.last_day):
            return False
        return (max(self.first_day, other.first_day) - min(self.last_day, other.last_day)).days <= max_gap_days


class StoredRows(NamedTuple):
    cells: pl.DataFrame
    origins: pl.DataFrame
    """Aligned with `cells`: `snapshot_id`, `row` (the row number in the file) and `day` (the last that it covers)."""


def list_snapshots(transaction: Transaction) -> list[Snapshot]:
    """Return the snapshots in ascending order of rank."""
    records = transaction.execute(f"SELECT {_SNAPSHOT_COLUMNS} FROM snapshots ORDER BY known_on, id")
    return [Snapshot(*fields, Dialect.model_validate_json(dialect)) for *fields, dialect in records]  # type: ignore[call-arg]


def insert_snapshot(transaction: Transaction, snapshot: Snapshot) -> None:
    values = list((vars(snapshot) | {"dialect": snapshot.dialect.model_dump_json()}).values())
    transaction.execute(f"INSERT INTO snapshots ({_SNAPSHOT_COLUMNS}) VALUES ({', '.join('?' * len(values))})", *values)


def convert_to_storable(cells: pl.DataFrame) -> pl.DataFrame:
    """Drop the nested columns, which no task reads, and convert types that DuckDB would not return unchanged."""

    def convert_column(column: pl.Series) -> pl.Series:
        if column.dtype == pl.Datetime:  # DuckDB converts to UTC, which can change the day.
            return column.dt.replace_time_zone(None).dt.cast_time_unit("us")
        is_supported = column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Boolean)
        return column if is_supported else column.cast(pl.String)

    excluded_types = (pl.Object, pl.Binary, pl.Duration)
    return pl.DataFrame(
        [convert_column(column) for column in cells if not (column.dtype.is_nested() or column.dtype in excluded_types)]
    )


def insert_rows(transaction: Transaction, rows: StoredRows) -> int:
    """Insert rows whose cells come from `convert_to_storable`, and return the ID of their layout."""
    layout = rows.cells.columns, list(map(str, rows.cells.dtypes))
    frame = rows.origins.with_columns(
        *(pl.lit(None, pl.Date).alias(mark) for mark in ("replaced_on", "restated_on")),
        *(column.alias(f"cell_{index}") for index, column in enumerate(rows.cells)),
    )
    for (layout_id,) in transaction.execute("SELECT id FROM layouts WHERE headers = ? AND types = ?", *layout):
        transaction.execute(f"INSERT INTO rows_{layout_id} FROM frame", frame=frame)
        return int(layout_id)
    layout_id = transaction.execute("SELECT count(*) + 1 FROM layouts")[0][0]
    transaction.execute("INSERT INTO layouts VALUES (?, ?, ?)", layout_id, *layout)
    transaction.execute(f"CREATE TABLE rows_{layout_id} AS FROM frame", frame=frame)
    return int(layout_id)


def read_headers(transaction: Transaction) -> dict[int, list[str]]:
    """Return the headers by layout ID."""
    return dict(transaction.execute("SELECT id, headers FROM layouts"))


def read_rows(
    transaction: Transaction,
    snapshots: Sequence[Snapshot],
    as_of: date = date.min,
    mark: Mark = "replaced_on",
    headers: Sequence[str] | None = None,
) -> StoredRows:
    """Return the rows that were not yet replaced on `as_of`, in order of snapshot. `headers` selects columns."""
    headers_by_layout = read_headers(transaction)
    cell_frames, origin_frames = [], []
    for layout_id, snapshot_ids in _group_ids_by_layout(snapshots).items():
        header_by_column = {
            f"cell_{index}": header
            for index, header in enumerate(headers_by_layout[layout_id])
            if headers is None or header in headers
        }
        frame = transaction.read_frame(
            f"SELECT {', '.join(['snapshot_id', 'row', 'day', *header_by_column])} FROM rows_{layout_id}"
            f" WHERE snapshot_id IN ({snapshot_ids}) AND coalesce({mark} > ?, true)",
            as_of,
        )
        if len(frame) and header_by_column:
            cell_frames.append(frame.select(*header_by_column).rename(header_by_column))
            origin_frames.append(frame.select("snapshot_id", "row", "day"))
    if not cell_frames:
        return StoredRows(pl.DataFrame(), pl.DataFrame())
    cells, origins = pl.concat(cell_frames, how="diagonal_relaxed", rechunk=True), pl.concat(origin_frames)
    if origins["snapshot_id"].is_sorted():
        return StoredRows(cells, origins.rechunk())
    order = origins.select(pl.arg_sort_by("snapshot_id", "row")).to_series()
    return StoredRows(cells[order], origins[order])


def count_rows(transaction: Transaction, snapshot: Snapshot, as_of: date = date.min) -> int:
    """Count the rows of `snapshot` that were not yet replaced on `as_of`."""
    query = f"SELECT count(*) FROM rows_{snapshot.layout_id} WHERE snapshot_id = ? AND coalesce(replaced_on > ?, true)"
    return int(transaction.execute(query, snapshot.id, as_of)[0][0])


def mark_rows(transaction: Transaction, snapshot: Snapshot, rows: pl.Series, mark: Mark, known_on: date) -> None:
    """Mark the rows of `snapshot` whose row numbers are `rows`. An earlier mark is kept."""
    transaction.execute(
        f"UPDATE rows_{snapshot.layout_id} SET {mark} = least({mark}, ?) WHERE snapshot_id = ? AND row IN (FROM frame)",
        known_on,
        snapshot.id,
        frame=rows.to_frame(),
    )


def mark_date_range(transaction: Transaction, older_snapshots: Sequence[Snapshot], newer: Snapshot) -> None:
    """Mark every row of `older_snapshots` in the date range of `newer`."""
    for layout_id, snapshot_ids in _group_ids_by_layout(older_snapshots).items():
        transaction.execute(
            f"UPDATE rows_{layout_id} SET replaced_on = least(replaced_on, $1), restated_on = $1"
            f" WHERE snapshot_id IN ({snapshot_ids}) AND day BETWEEN $2 AND $3 AND coalesce(restated_on > $1, true)",
            newer.known_on,
            newer.first_day,
            newer.last_day,
        )


def _group_ids_by_layout(snapshots: Sequence[Snapshot]) -> dict[int, str]:
    """Return the snapshot IDs as SQL lists. DuckDB skips row groups by literal values, but not by a list parameter."""
    ids_by_layout: dict[int, list[str]] = {}
    for snapshot in snapshots:
        if snapshot.layout_id is not None:
            ids_by_layout.setdefault(snapshot.layout_id, []).append(str(snapshot.id))
    return {layout_id: ", ".join(snapshot_ids) for layout_id, snapshot_ids in ids_by_layout.items()}
