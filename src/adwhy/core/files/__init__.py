"""Atomic writes: a failure or a kill leaves the previous version of a file or directory intact."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from adwhy.core.errors import InputError
from adwhy.core.files.permissions import STAGING_MODE, copy_permissions
from adwhy.core.messages import Message

_FILE_IN_USE_WINDOWS_ERRORS = (5, 32)
"""ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION: Windows cannot replace a file that a program has open."""
_is_discarding_writes: ContextVar[bool] = ContextVar("is_discarding_writes", default=False)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically, with the same line endings on every system."""
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


@contextmanager
def discard_writes() -> Iterator[None]:
    """Discard the files written in this block, since another process writes the same ones."""
    token = _is_discarding_writes.set(True)
    try:
        yield
    finally:
        _is_discarding_writes.reset(token)


def is_stream(path: Path) -> bool:
    """Return whether `path` is a device or pipe, such as /dev/stdout, which is written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        if getattr(error, "winerror", None) in _FILE_IN_USE_WINDOWS_ERRORS:
            raise InputError(Message("core.file_in_use", path=path)) from error
        raise InputError(
            Message("core.write_failed", path=path, cause=error.strerror or type(error).__name__)
        ) from error


@contextmanager
def create_staging_directory(parent_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose files get the default permissions of `parent_directory`."""
    staging_directory = parent_directory / f".adwhy-{secrets.token_hex(8)}"
    staging_directory.mkdir(STAGING_MODE)
    try:
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path. If the block succeeds, the file or directory written there replaces `path`."""
    with report_write_errors(path):
        if _is_discarding_writes.get():
            with tempfile.TemporaryDirectory() as unused_directory:
                yield Path(unused_directory, "new")
            return
        if is_stream(path):
            yield path
            return
        target = resolve_path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with create_staging_directory(target.parent) as staging_directory:
            yield (new_path := staging_directory / "new")
            if new_path.is_dir():
                recover_directory(target)
            copy_permissions(target, new_path)
            if new_path.is_dir() and target.is_dir():
                _swap_directory(new_path, target, staging_directory)
            else:
                new_path.replace(target)


def resolve_path(path: Path) -> Path:
    """Resolve symbolic links. Unlike `Path.resolve`, raise no `RuntimeError` for a loop."""
    return Path(os.path.realpath(path))


def recover_directory(path: Path) -> None:
    """Restore the previous version of a directory, if a process was killed between the two renames of a swap."""
    # The rename fails if there is no backup, or if a non-empty directory is already at `path`.
    with suppress(OSError):
        _get_backup_path(target := resolve_path(path)).rename(target)


def _get_backup_path(target: Path) -> Path:
    """The backup is outside the staging directory, so staging directories never hold the only copy."""
    return target.parent / f".{target.name}.adwhy-backup"


def _swap_directory(new_path: Path, target: Path, staging_directory: Path) -> None:
    """A rename cannot replace a non-empty directory, so `target` is first renamed to its backup path."""
    backup_path = _get_backup_path(target)
    with suppress(FileNotFoundError):
        backup_path.rename(staging_directory / "stale")
    while True:
        target.rename(backup_path)
        try:
            new_path.replace(target)
            break
        except BaseException as error:
            # A concurrent load may have restored the backup between the two renames; then the swap is retried.
            if not (isinstance(error, OSError) and target.exists() and not backup_path.exists()):
                recover_directory(target)
                raise
    with suppress(OSError):  # Renamed before deletion, so that a kill never leaves a partial backup.
        backup_path.rename(staging_directory / "old")
