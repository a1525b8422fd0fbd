"""The disk cache: backbone features, so that a text or file is encoded once, ONNX graphs, and training checkpoints."""

import hashlib
import math
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from adwhy.core.errors import InputError
from adwhy.core.messages import Message

_DEFAULT_MAX_GIGABYTES = 10
_PAGE_SIZE_BYTES = 16384
_EVICTION_BATCH_SIZE = 64


def hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def get_cache_directory() -> Path:
    """Create and return the directory that `ADWHY_CACHE` names, by default the user's cache directory."""
    path = Path(os.environ.get("ADWHY_CACHE") or user_cache_path("adwhy"))
    with report_cache_errors(path):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def get_checkpoint_directory() -> Path:
    return get_cache_directory() / "adwhy-checkpoints"


def get_graph_directory() -> Path:
    return get_cache_directory() / "adwhy-graphs"


def get_max_cache_bytes() -> int:
    setting = os.environ.get("ADWHY_CACHE_GB") or str(_DEFAULT_MAX_GIGABYTES)
    try:
        if 0 <= (gigabytes := float(setting)) < math.inf:
            return round(gigabytes * 1e9)
    except ValueError:
        pass
    raise InputError(Message("core.invalid_cache_size", value=setting, example=_DEFAULT_MAX_GIGABYTES))


class FeatureCache:
    """One backbone's features by key. Past the size limit, the oldest entries of any backbone are evicted."""

    def __init__(self, backbone_key: str) -> None:
        self._key_prefix = hash_text(backbone_key)

    def read_entries(self, keys: Sequence[str]) -> Iterator[tuple[int, bytes]]:
        """Yield the index in `keys` and the value of each key that is stored."""
        with _open_database() as database:
            for index, key in enumerate(keys):
                for (value,) in database.execute(_SELECT_QUERY.format("value"), [self._key_prefix + key]).fetchall():
                    yield index, value

    def find_missing_keys(self, keys: Sequence[str]) -> list[str]:
        with _open_database() as database:
            return [
                key
                for key in keys
                if not database.execute(_SELECT_QUERY.format(1), [self._key_prefix + key]).fetchall()
            ]

    def write_entries(self, entries: Mapping[str, bytes]) -> None:
        """Write the entries in one transaction."""
        max_bytes, rows = get_max_cache_bytes(), ((self._key_prefix + key, value) for key, value in entries.items())
        with _open_database() as database:
            database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", rows)
            while (
                _get_used_bytes(database) > max_bytes
                and database.execute(_EVICT_QUERY, [_EVICTION_BATCH_SIZE]).rowcount
            ):
                pass


_SELECT_QUERY = "SELECT {} FROM entries WHERE key = ?"
_EVICT_QUERY = "DELETE FROM entries WHERE rowid < (SELECT min(rowid) FROM entries) + ?"


@dataclass(frozen=True)
class CacheUsage:
    """The fields are the keys of `adwhy cache --json`."""

    folder: Path
    entries: int
    """The number of texts and media files."""
    bytes: int
    most_bytes: int
    checkpoint_bytes: int
    graph_bytes: int


def get_cache_usage() -> CacheUsage:
    with _open_database() as database:
        (entry_count,) = database.execute("SELECT count(*) FROM entries").fetchone()
        used_bytes = _get_used_bytes(database)
        checkpoint_bytes = sum(path.stat().st_size for path in get_checkpoint_directory().rglob("*.safetensors"))
        graph_bytes = sum(path.stat().st_size for path in get_graph_directory().rglob("*") if path.is_file())
    return CacheUsage(
        get_cache_directory(), entry_count, used_bytes, get_max_cache_bytes(), checkpoint_bytes, graph_bytes
    )


def clear_cache() -> None:
    """Empty the database without deleting it, since another process may have it open."""
    for directory in (get_checkpoint_directory(), get_graph_directory()):
        shutil.rmtree(directory, ignore_errors=True)
    with _open_database() as database:
        database.execute("DELETE FROM entries")


def _get_used_bytes(database: sqlite3.Connection) -> int:
    page_count, free_page_count = (
        int(database.execute(f"PRAGMA {name}").fetchone()[0]) for name in ("page_count", "freelist_count")
    )
    return (page_count - free_page_count) * _PAGE_SIZE_BYTES


@contextmanager
def _open_database() -> Iterator[sqlite3.Connection]:
    """Open a transaction, which survives a kill or a full disk and lets processes share the database."""
    path = get_cache_directory() / "adwhy-features.sqlite"
    with report_cache_errors(path), closing(sqlite3.connect(path, timeout=60)) as database, database:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
            database.execute(f"PRAGMA page_size = {_PAGE_SIZE_BYTES}")
            database.execute("PRAGMA auto_vacuum = FULL")
            database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")
        yield database


@contextmanager
def report_cache_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error)
        raise InputError(Message("core.cache_unusable", path=path, cause=cause)) from error
