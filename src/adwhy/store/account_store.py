"""The handle through which connectors and tasks use a store."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from adwhy.store.attributes import update_attributes
from adwhy.store.database import Transaction, create_store, open_transaction
from adwhy.store.snapshots import Account, list_snapshots, read_rows


class PulledRange(NamedTuple):
    first_day: date
    last_day: date
    pulled_at: datetime
    """In UTC."""


@dataclass(frozen=True)
class AccountStore:
    """It holds no connection, so other processes can use the store between any two calls."""

    path: Path

    @classmethod
    def create(cls, path: Path) -> Self:
        """Open the store at `path`, creating it if the directory is new or empty."""
        create_store(path)
        return cls(path)

    @property
    def picture_directory(self) -> Path:
        return self.path / "pictures"

    def begin_read(self) -> AbstractContextManager[Transaction]:
        return open_transaction(self.path, is_read_only=True)

    def begin_write(self) -> AbstractContextManager[Transaction]:
        return open_transaction(self.path, is_read_only=False)

    def read_revision(self) -> tuple[int, ...]:
        """Return the number of snapshots with rows, and other numbers that change with any rows or attributes."""
        with self.begin_read() as transaction:
            query = (
                "SELECT count(layout_id), coalesce(epoch_us(max(added_at)), 0), (SELECT count(*) FROM ad_attributes)"
            )
            return transaction.execute(f"{query} FROM snapshots")[0]

    def list_accounts(self) -> list[Account]:
        """Return the accounts that have been pulled."""
        with self.begin_read() as transaction:
            return list(dict.fromkeys(filter(None, (snapshot.account for snapshot in list_snapshots(transaction)))))

    def list_pulled_ranges(self, account: Account) -> list[PulledRange]:
        """Return the date ranges that were stored completely, in the order of their pulls."""
        with self.begin_read() as transaction:
            snapshots = list_snapshots(transaction)
        return [
            PulledRange(snapshot.first_day, snapshot.last_day, snapshot.added_at.replace(tzinfo=UTC))
            for snapshot in snapshots
            if snapshot.account == account and snapshot.first_day and snapshot.last_day
        ]

    def list_pulled_ads(self, account: Account, key_columns: Sequence[str]) -> pl.DataFrame:
        """Return the distinct values of `key_columns` in the account's current rows, each with its `last_day`."""
        with self.begin_read() as transaction:
            snapshots = [snapshot for snapshot in list_snapshots(transaction) if snapshot.account == account]
            cells, origins = read_rows(transaction, snapshots, date.max, headers=key_columns)
        if cells.is_empty():
            return pl.DataFrame(schema={**dict.fromkeys(key_columns, pl.String), "last_day": pl.Date})
        return cells.with_columns(last_day=origins["day"]).group_by(cells.columns, maintain_order=True).max()

    def update_ad_attributes(
        self,
        account: Account,
        frame: pl.DataFrame,
        key_columns: Sequence[str],
        image_column: str | None = None,
        known_on: date | None = None,
    ) -> None:
        """Upsert one row per ad. Omitted ads and columns keep their values, and a null erases one.

        `key_columns` are headers that the pulled rows have too. The paths in `image_column` are relative to the store.
        `known_on` defaults to the day of the account's latest pull.
        """
        with self.begin_write() as transaction:
            pull_days = (snapshot.known_on for snapshot in list_snapshots(transaction) if snapshot.account == account)
            known_on = known_on or max(pull_days, default=date.today())
            update_attributes(transaction, account, frame, key_columns, image_column, known_on)
