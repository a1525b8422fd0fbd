"""A store's directory, its format version, and transactions on its database."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.files import write_atomically, write_text
from adwhy.core.messages import Message

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FORMAT_VERSION = 1
MANIFEST_NAME, DATABASE_NAME, LOCK_NAME = "adwhy-store.json", "store.duckdb", ".lock"
LOCK_TIMEOUT_SECONDS = 300.0
_DUCKDB_CONFIG: dict[str, Any] = dict.fromkeys(
    ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"), False
)
"""A store may come from somebody else, and a view in it could otherwise read files or the network."""


@dataclass(frozen=True)
class _ArrowStream:
    """Hides a frame's type from DuckDB, which would import pyarrow for it."""

    frame: pl.DataFrame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)


@dataclass(frozen=True)
class Transaction:
    connection: "DuckDBPyConnection"

    def execute(self, statement: str, *parameters: object, frame: pl.DataFrame | None = None) -> list[tuple[Any, ...]]:
        """Run `statement`, in which the table `frame` has the rows of `frame`."""
        if frame is not None:
            self.connection.register("frame", _ArrowStream(frame))
        return self.connection.execute(statement, parameters).fetchall()

    def read_frame(self, query: str, *parameters: object) -> pl.DataFrame:
        return pl.DataFrame(self.connection.sql(query, params=parameters))


def is_store(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isfile(Path(source, MANIFEST_NAME))  # noqa: PTH113


def create_store(path: Path) -> None:
    """Make `path` a store, unless it is one. The manifest is written last, so that a kill leaves no partial store."""
    if is_store(path):
        return
    with _convert_errors(path):
        if path.exists() and not (path.is_dir() and all(map(_is_own_or_hidden, path.iterdir()))):
            raise InputError(Message("store.path_in_use", path=path))
        path.mkdir(parents=True, exist_ok=True)
        with _acquire_lock(path):
            if not (path / DATABASE_NAME).exists():
                with write_atomically(path / DATABASE_NAME) as new_path, _connect(new_path, False) as connection:
                    connection.execute(files(__package__).joinpath("schema.sql").read_text(encoding="utf-8"))
                    connection.execute("CHECKPOINT")
            if not is_store(path):
                write_text(path / MANIFEST_NAME, json.dumps({"format_version": FORMAT_VERSION}) + "\n")


def _is_own_or_hidden(entry: Path) -> bool:
    return entry.name in (DATABASE_NAME, MANIFEST_NAME) or entry.name.startswith(".") or is_store(entry.parent)


@contextmanager
def open_transaction(path: Path, *, is_read_only: bool) -> Iterator[Transaction]:
    """Yield a transaction that commits if the block succeeds. Other processes and threads wait until it ends."""
    with _convert_errors(path):
        _check_format(path)
        # A read-only directory cannot hold the lock file. DuckDB's own lock still excludes a writer.
        is_unlocked = is_read_only and not os.access(path, os.W_OK)
        lock = nullcontext() if is_unlocked else _acquire_lock(path)
        with lock, _connect(path / DATABASE_NAME, is_read_only) as connection:
            connection.begin()
            yield Transaction(connection)
            connection.commit()


def _check_format(path: Path) -> None:
    try:
        is_newer = json.loads((path / MANIFEST_NAME).read_bytes())["format_version"] > FORMAT_VERSION
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(Message("store.damaged_file", path=path, name=MANIFEST_NAME)) from error
    if is_newer:
        raise InputError(Message("store.newer_format", path=path))
    if not (path / DATABASE_NAME).is_file():  # DuckDB would create an empty one.
        raise InputError(Message("store.damaged_file", path=path, name=DATABASE_NAME))


@contextmanager
def _acquire_lock(path: Path) -> Iterator[None]:
    """DuckDB fails at once if another process has the file open, so callers queue on this lock."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(path / LOCK_NAME).acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except Timeout as error:
        raise InputError(Message("store.lock_timeout", path=path, seconds=LOCK_TIMEOUT_SECONDS)) from error
    with lock:
        yield


def _connect(database_path: Path, is_read_only: bool) -> "DuckDBPyConnection":
    import duckdb

    # An absolute path is never taken for a URL or for `:memory:`.
    return duckdb.connect(database_path.absolute(), read_only=is_read_only, config=_DUCKDB_CONFIG)


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (OSError, duckdb.DatabaseError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        raise InputError(Message("store.access_failed", path=path, cause=cause)) from error
