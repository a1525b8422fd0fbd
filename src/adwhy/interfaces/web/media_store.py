"""Lookup of uploaded media by the names that tables and requests use. No such name is ever opened as a path."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.role_resolution import MEDIA_SUFFIX_PATTERN
from adwhy.data.table import Table

ReversedPathParts = tuple[str, ...]
"""A path's parts, the file name first."""


def _split_reversed_path(path: str) -> ReversedPathParts:
    parts = unicodedata.normalize("NFC", path).strip().casefold().replace("\\", "/").split("/")
    return tuple(part for part in reversed(parts) if part not in ("", ".", ".."))


def _is_suffix_match(left: ReversedPathParts, right: ReversedPathParts) -> bool:
    return all(left_part == right_part for left_part, right_part in zip(left, right, strict=False))


class MediaStore:
    """A browser sends only the end of a path, so `images/mug.png` in a table finds the upload `mug.png`."""

    def __init__(self, directory: Path, relative_paths: Iterable[str], referenced_names: Iterable[str] = ()) -> None:
        """An upload that matches two incompatible `referenced_names` is ambiguous, and is resolved for neither."""
        self._paths_by_file_name: dict[ReversedPathParts, dict[ReversedPathParts, str]] = defaultdict(dict)
        self._ambiguous_paths: set[str | None] = set()
        for relative_path in relative_paths:
            parts = _split_reversed_path(relative_path)
            self._paths_by_file_name[parts[:1]][parts] = str(directory.absolute() / relative_path)
        references_by_path = defaultdict(list)
        for name in referenced_names:
            references_by_path[self.find_path(name)].append(_split_reversed_path(name))
        self._ambiguous_paths = {
            path
            for path, references in references_by_path.items()
            if not all(_is_suffix_match(parts, max(references, key=len)) for parts in references)
        }

    def find_path(self, media_name: str) -> str | None:
        """Return the absolute path of the one upload that matches `media_name`, if there is exactly one."""
        parts = _split_reversed_path(media_name)
        candidates = self._paths_by_file_name.get(parts[:1], {})
        if parts in candidates:
            matches = [candidates[parts]]
        else:
            matches = [path for upload_parts, path in candidates.items() if _is_suffix_match(upload_parts, parts)]
        return matches[0] if len(matches) == 1 and matches[0] not in self._ambiguous_paths else None

    def resolve_path(self, media_name: str) -> str:
        if (path := self.find_path(media_name)) is None:
            raise InputError(Message("web.media_not_uploaded", name=media_name[:200]))
        return path


@dataclass(frozen=True)
class UploadedTable(Table):
    """A table whose media cells resolve only to uploads. Tasks reach media through `resolve_paths` alone."""

    media_store: MediaStore = field(kw_only=True)

    @classmethod
    def from_table(cls, table: Table, media_directory: Path, relative_paths: Iterable[str]) -> "UploadedTable":
        columns = (cells.unique() for cells in table.cells if cells.dtype == pl.String)
        media_names = (name for cells in columns for name in cells.filter(cells.str.contains(MEDIA_SUFFIX_PATTERN)))
        return cls(**vars(table), media_store=MediaStore(media_directory, relative_paths, media_names))

    def resolve_paths(self, column: str) -> pl.Series:
        """Return each row's path, or null for a file that has not been uploaded."""
        cells = self.get_categories(column)
        names = cells.drop_nulls().unique()
        paths = pl.Series([self.media_store.find_path(name) for name in names], dtype=pl.String)
        return cells.replace_strict(names, paths, default=None, return_dtype=pl.String)

    def list_missing_media(self, columns: Iterable[str]) -> list[str]:
        """Return the names in `columns` that match no upload."""
        names = (
            name for column in columns for name in self.get_categories(column).drop_nulls().unique(maintain_order=True)
        )
        return [name for name in names if not self.media_store.find_path(name)]
