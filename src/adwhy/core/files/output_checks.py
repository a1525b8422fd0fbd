"""Checks that an output path overwrites no input, no other output, and no file of another kind."""

import errno
import os
import sys
from collections.abc import Iterable, Sequence
from itertools import permutations
from pathlib import Path

from adwhy.core.errors import InputError
from adwhy.core.files import is_stream, report_write_errors, resolve_path
from adwhy.core.files.output_kinds import OutputKind
from adwhy.core.messages import Message

_KNOWN_SUFFIXES = {f".{name}" for name in "csv tsv xls xlsx parquet json jsonl html pdf png gz zip".split()}  # noqa: SIM905


def check_output_file(path: str | os.PathLike[str], *kinds: OutputKind) -> OutputKind:
    """Return the kind that the suffix of `path` selects. The file must be new, empty, or an output of that kind."""
    path = Path(path)
    with report_write_errors(path):
        if path.is_dir():
            raise InputError(Message("core.output_is_directory", path=path))
        kind = _select_kind(path, kinds)
        if path.is_file() and path.stat().st_size and not kind.matches_file(path):
            raise InputError(Message("core.output_of_other_kind", path=path))
    check_writable(path)
    return kind


def _select_kind(path: Path, kinds: Sequence[OutputKind]) -> OutputKind:
    """Reject a suffix that names another format, or that selects none of several `kinds`."""
    suffix = ".html" if path.suffix.lower() == ".htm" else path.suffix.lower()
    kind_by_suffix = {kind.suffix: kind for kind in kinds}
    if suffix not in kind_by_suffix and (len(kinds) > 1 or suffix in _KNOWN_SUFFIXES):
        raise InputError(Message("core.output_suffix", path=path, suffixes=list(kind_by_suffix)))
    return kind_by_suffix.get(suffix, kinds[0])


def check_writable(path: Path) -> None:
    """Reject a read-only file or directory, and a path whose parent directory cannot be created or written."""
    with report_write_errors(path):
        if is_stream(path):
            return
        target = resolve_path(path)
        ancestor = next((parent for parent in target.parents if parent.exists()), target)
        if not ancestor.is_dir():
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        if not os.access(ancestor, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def check_distinct_paths(output_paths: Iterable[Path], input_paths: Sequence[Path]) -> None:
    """Reject an output that is, or lies in, an input or another output, under any spelling or link."""
    checked_paths = []
    for output_path in output_paths:
        with report_write_errors(output_path):
            if is_stream(output_path):
                continue
            # An output that does not exist yet overwrites nothing, even in an input directory.
            if output_path.exists() and any(_is_within(output_path, path) for path in input_paths):
                raise InputError(Message("core.output_is_input", path=output_path))
        checked_paths.append(output_path)
    for first_path, second_path in permutations(checked_paths, 2):
        if _is_within(first_path, second_path):
            raise InputError(Message("core.outputs_collide", first_path=first_path, second_path=second_path))


def _is_within(path: Path, other_path: Path) -> bool:
    """Return whether `path` is `other_path` or lies in it."""
    if _normalize_path(path).is_relative_to(_normalize_path(other_path)):
        return True
    try:
        return path.samefile(other_path)  # Hard links.
    except OSError:
        return False


def _normalize_path(path: Path) -> Path:
    """File names are case-insensitive by default on Windows and macOS."""
    resolved_path = resolve_path(path)
    return resolved_path if sys.platform == "linux" else Path(str(resolved_path).casefold())
