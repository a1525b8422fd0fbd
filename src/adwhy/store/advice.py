"""The advice and predictions that were given from a store's rows."""

from datetime import UTC, date, datetime

import polars as pl

from adwhy.store.account_store import AccountStore


def replace_advice(store: AccountStore, last_day: date, advice: pl.DataFrame) -> None:
    """Save the advice from the data up to `last_day`, in place of any earlier advice from that day.

    `advice` has columns of the table `advice`, which `schema.sql` describes.
    """
    frame = advice.with_columns(last_day=last_day, saved_at=datetime.now(UTC).replace(tzinfo=None))
    with store.begin_write() as transaction:
        transaction.execute("DELETE FROM advice WHERE last_day = ?", last_day)
        transaction.execute("INSERT INTO advice BY NAME FROM frame", frame=frame)


def read_advice(store: AccountStore, first_day: date) -> pl.DataFrame:
    """Return the advice whose `last_day` is `first_day` or later."""
    with store.begin_read() as transaction:
        return transaction.read_frame("SELECT * EXCLUDE (saved_at) FROM advice WHERE last_day >= ?", first_day)
