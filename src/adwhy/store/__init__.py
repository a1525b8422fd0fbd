"""The account store: a directory with a DuckDB database of every version of an account's rows.

This package holds cells and never interprets them; `readers.stores` parses them. DuckDB is imported on first use.
"""

from adwhy.store.account_store import AccountStore, PulledRange
from adwhy.store.database import is_store
from adwhy.store.snapshots import Account

__all__ = ["Account", "AccountStore", "PulledRange", "is_store"]
