"""The workbench's directory.

exports/ creatives/ drafts/ media/   the uploads; a table's subdirectory is its kind
choices.json, mapping.toml           the user's config, and the part of it that `--mapping` accepts
store.json                           the linked store, if `serve` was given one
model/ report/                       the outputs of the last successful fit
"""

import filecmp
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from filelock import FileLock, Timeout
from pydantic import Field

from adwhy.core.config import Config
from adwhy.core.errors import InputError
from adwhy.core.files import recover_directory, write_atomically, write_text
from adwhy.core.messages import Message
from adwhy.data.dates import DayOrder
from adwhy.data.numbers import DecimalMark
from adwhy.data.role_resolution import SUFFIX_PATTERN_BY_MEDIA_TYPE
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import TIME_ROLES, HeaderVocabulary
from adwhy.interfaces.web.media_store import MediaStore, UploadedTable
from adwhy.interfaces.web.migrations import recover_staged_outputs, upgrade_fingerprints
from adwhy.interfaces.web.store_link import StoreLink
from adwhy.readers.config import ReaderConfig
from adwhy.readers.exports.column_roles import has_metrics, recognize_columns
from adwhy.readers.mapping import apply_mapping, save_mapping
from adwhy.readers.reader import read_table_without_logging
from adwhy.readers.stores.writing import add_exports
from adwhy.tasks.decide.config import DecisionConfig

TableKind = Literal["exports", "creatives", "drafts"]
UploadKind = Literal[TableKind, "media"]

_TABLE_SUFFIX_PATTERN = re.compile(r"(?i)\.(csv|tsv|txt|xlsx?|parquet|jsonl?|ndjson|gz|zip)$")
_PATH_COMPONENT_PATTERN = re.compile(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*")
_WINDOWS_RESERVED_NAME_PATTERN = re.compile(r'(?i)[<>:"|?*]|[. ]$|^(con|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\.|$)')
"""Names that Windows rejects, alters, or takes for a device or an alternate data stream."""
_MAX_PATH_DEPTH, _MAX_PATH_COMPONENT_BYTES = 10, 230
_COPY_NUMBER_PATTERN = re.compile(r" \(([0-9]{1,9})\)(?=\.)")
_CONFIG_FILE, _SAVED_DRAFTS_FILE, _DRAFT_MEDIA_DIRECTORY = "choices.json", "from the editor.jsonl", "from the editor"
_LOCK_FILE, _STORE_LINK_FILE = ".adwhy.lock", "store.json"
STORE_WORKSPACE_NAME = "workbench"
"""The default workbench directory of a store, inside it."""
_RESERVED_NAMES = {*get_args(UploadKind), "model", "report", "mapping.toml", "fit.log", _STORE_LINK_FILE}


class NameConflictError(InputError):
    """An upload would replace a different media file, which the user must confirm."""


class WorkspaceConfig(Config):
    columns: dict[str, str] = Field(default_factory=dict)
    """The user's role overrides by header. An empty role marks an unused column."""
    day_order: DayOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    sheet: str | None = None
    naming: str | None = Field(default=None, max_length=2000)
    """The template of the ad names. None detects it."""
    target_cpa: float | None = Field(default=None, gt=0)
    target_roas: float | None = Field(default=None, gt=0)
    monthly_budget: float | None = Field(default=None, gt=0)
    title: str | None = Field(default=None, max_length=200)
    pretrained: bool = True
    """Whether a pretrained backbone encodes the copy."""
    client_decisions: dict[str, Any] = Field(default_factory=dict)
    """A `DecisionConfig` from the clients file, for what the page has no field for, such as targets by campaign."""
    prior: str | None = None
    """The name of the model that a fit starts from, among those that the server offers. It is never a path."""

    def to_monthly_budgets(self) -> dict[str, float]:
        return {"": self.monthly_budget} if self.monthly_budget else {}

    def to_decision_config(self) -> DecisionConfig:
        options = vars(DecisionConfig.from_options(**self.client_decisions)).copy()
        for name in ("target_cpa", "target_roas"):
            targets = options[name] | {"": getattr(self, name)}
            options[name] = {key: target for key, target in targets.items() if target}
        return DecisionConfig.from_options(**options)


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._lock = FileLock(root / _LOCK_FILE, timeout=0, thread_local=False)

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Keep other workbenches out of the directory. The operating system releases the lock if this process dies."""
        if not (self.root / _CONFIG_FILE).exists():
            for name in sorted(_RESERVED_NAMES):
                if (self.root / name).exists():
                    raise InputError(Message("web.foreign_file", path=self.root / name))
        with ExitStack() as stack:
            try:
                stack.enter_context(self._lock)
            except Timeout as error:
                raise InputError(Message("web.directory_in_use", path=self.root)) from error
            except OSError as error:
                raise InputError(Message("web.directory_unusable", path=self.root, cause=error.strerror)) from error
            yield

    def initialize_directory(self) -> None:
        """Create or upgrade the directory, unless a user's file could be overwritten, and recover from a crash."""
        with self.hold_lock():
            if not (self.root / _CONFIG_FILE).exists():
                self.write_config(WorkspaceConfig())
            for output in ("model", "report"):
                recover_directory(self.root / output)
            recover_staged_outputs(self.root)
            for staging_directory in self.root.glob(".adwhy-*"):
                shutil.rmtree(staging_directory, ignore_errors=True)
            upgrade_fingerprints(self)

    def read_config(self) -> WorkspaceConfig:
        try:
            return WorkspaceConfig.model_validate_json((self.root / _CONFIG_FILE).read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(Message("web.config_damaged", path=self.root / _CONFIG_FILE)) from error

    def write_config(self, config: WorkspaceConfig) -> None:
        assignments = [f"{role}={header}" for header, role in config.columns.items() if role]
        assignments += [f"ignore={header}" for header in config.columns]  # An override cancels the built-in role.
        reader_config = ReaderConfig.from_matching_options(vars(config) | {"column": assignments})
        save_mapping(self.root / "mapping.toml", [], ColumnRoles(), reader_config)
        write_text(self.root / _CONFIG_FILE, config.model_dump_json(indent=1))

    def read_store_link(self) -> StoreLink | None:
        path = self.root / _STORE_LINK_FILE
        return StoreLink.model_validate_json(path.read_bytes()) if path.exists() else None

    def write_store_link(self, link: StoreLink | None) -> None:
        if link:
            write_text(self.root / _STORE_LINK_FILE, link.model_dump_json(indent=1))
        else:
            (self.root / _STORE_LINK_FILE).unlink(missing_ok=True)

    def move_exports_to_store(self) -> None:
        """Add the uploaded exports to the linked store, with the user's roles, and then delete them."""
        link, names = self.read_store_link(), self.list_file_names("exports")
        if not link or not names:
            raise InputError(Message("web.no_export" if link else "web.no_store"))
        add_exports(link.store, [self.root / "exports" / name for name in names], self._build_reader_config())
        self.remove_uploads("exports", None)

    def list_file_names(self, kind: UploadKind) -> list[str]:
        """Return paths relative to the directory of `kind`, `a (2).csv` after `a.csv`. Symbolic links are skipped."""
        directory = self.root / kind
        paths = (Path(parent, name) for parent, _, names in os.walk(directory) for name in names if name[0] != ".")
        names = (path.relative_to(directory).as_posix() for path in paths if not path.is_symlink())
        return sorted(sorted(names), key=_split_copy_number)

    def resolve_path(self, kind: UploadKind, name: str) -> Path:
        """Return the path of an upload. Reject a `name` that is hidden, too long or outside the directory."""
        parts, directory = name.split("/"), self.root.resolve() / kind
        has_valid_parts = len(parts) <= _MAX_PATH_DEPTH and all(
            _PATH_COMPONENT_PATTERN.fullmatch(part) and len(part.encode()) <= _MAX_PATH_COMPONENT_BYTES
            for part in parts
        )
        has_valid_parts &= not (sys.platform == "win32" and any(map(_WINDOWS_RESERVED_NAME_PATTERN.search, parts)))
        path = directory / name
        if not has_valid_parts or path.resolve() != path or not path.is_relative_to(directory):
            raise InputError(Message("web.invalid_file_name", name=name[:200]))
        return path

    def add_upload(
        self, name: str, upload_path: Path, *, is_draft_media: bool = False, overwrite: bool = False
    ) -> tuple[UploadKind, str]:
        """Move `upload_path` into the directory of its kind, and return the kind and the stored name.

        A draft's media file is stored apart, so that it is not mistaken for an ad's.
        Tables refer to media by name, so other media is never renamed. It replaces another only with `overwrite`.
        """
        media_path = self.resolve_path("media", name)
        file_name = name.rpartition("/")[2]
        if any(re.search(pattern, name) for pattern in SUFFIX_PATTERN_BY_MEDIA_TYPE.values()):
            if is_draft_media:
                with upload_path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                name = f"{_DRAFT_MEDIA_DIRECTORY}/{digest[:8]} {file_name}"
            elif media_path.is_file() and not overwrite and not filecmp.cmp(upload_path, media_path, shallow=False):
                raise NameConflictError(Message("web.name_conflict", name=name))
            return self._store_file(upload_path, "media", name)
        if is_draft_media or not _TABLE_SUFFIX_PATTERN.search(name):
            raise InputError(Message("web.unsupported_file", name=file_name))
        return self._store_file(upload_path, self._infer_table_kind(upload_path, file_name), file_name)

    def move_upload(self, source_kind: TableKind, name: str, target_kind: TableKind) -> None:
        if source_kind != target_kind and self._is_upload(source_kind, name):
            self._store_file(self.resolve_path(source_kind, name), target_kind, name)

    def remove_uploads(self, kind: UploadKind, name: str | None) -> None:
        """Remove the upload `name`, or all uploads of `kind` if it is None."""
        for upload_name in [name] if name else self._list_upload_names(kind):
            if self._is_upload(kind, upload_name):
                self.resolve_path(kind, upload_name).unlink()

    def _is_upload(self, kind: UploadKind, name: str) -> bool:
        return self.resolve_path(kind, name).is_file() and name.casefold() != _SAVED_DRAFTS_FILE

    def _store_file(self, source_path: Path, kind: UploadKind, name: str) -> tuple[UploadKind, str]:
        name = name if kind == "media" else self._choose_table_name(source_path, kind, name)
        with write_atomically(self.resolve_path(kind, name)) as temporary_path:
            source_path.rename(temporary_path)
        return kind, name

    def _choose_table_name(self, source_path: Path, kind: TableKind, name: str) -> str:
        """Platforms give every download one name, so a table is numbered and never replaces a different one."""
        if name.casefold() != _SAVED_DRAFTS_FILE and not self.resolve_path(kind, name).exists():
            return name
        base_name, max_number = _split_copy_number(name)
        for other_name in self._list_upload_names(kind):
            other_base_name, number = _split_copy_number(other_name)
            if other_base_name.casefold() == base_name.casefold():
                if filecmp.cmp(source_path, self.resolve_path(kind, other_name), shallow=False):
                    return other_name
                max_number = max(max_number, number)
        stem, dot, suffix = base_name.partition(".")
        return f"{stem} ({max_number + 1}){dot}{suffix}"

    def _infer_table_kind(self, path: Path, name: str) -> TableKind:
        with suppress(InputError):
            table = self.read_unparsed_table(path, use_sheet=False)
            has_ad_key = bool(table.list_role_columns("ad_id", "ad_name"))
            has_text = bool(table.list_role_columns("text"))
            if has_metrics(table):  # Sales without delivery come from the user's own records, and are joined.
                has_delivery = bool(table.list_role_columns("impressions", "clicks", "spend"))
                return "creatives" if has_ad_key and not has_delivery else "exports"
            if table.list_role_columns(*TIME_ROLES) and not has_text and not self.list_file_names("exports"):
                return "exports"  # Its metrics have unknown headers, which the user is about to map.
            if has_ad_key or has_text:
                return "drafts" if re.search("(?i)draft|下書き|案", name) or not has_ad_key else "creatives"
        return "exports"

    def _build_reader_config(self) -> ReaderConfig:
        return ReaderConfig(mapping=self.root / "mapping.toml")

    def _list_upload_names(self, kind: UploadKind) -> list[str]:
        return [
            name
            for name in self.list_file_names(kind)
            if name != _SAVED_DRAFTS_FILE and not name.startswith(f"{_DRAFT_MEDIA_DIRECTORY}/")
        ]

    def list_uploads(self) -> dict[UploadKind, list[str]]:
        """Return the file names by kind, without the editor's saved drafts and their media."""
        return {kind: self._list_upload_names(kind) for kind in get_args(UploadKind)}

    def build_media_store(self) -> MediaStore:
        return MediaStore(self.root / "media", self._list_media_paths())

    def _list_media_paths(self) -> list[str]:
        """Return the uploads' relative paths, and the absolute ones of the linked store's pictures."""
        link = self.read_store_link()
        return self.list_file_names("media") + (link.list_pictures() if link else [])

    def read_exports(self) -> UploadedTable:
        """Read the linked store, if it has rows, and the uploaded exports as one table."""
        exports, creatives = (
            [self.root / kind / name for name in self.list_file_names(kind)] for kind in ("exports", "creatives")
        )
        if link := self.read_store_link():
            exports, creatives = [link.store] * link.has_rows() + exports, [*link.creatives, *creatives]
        if not exports:
            raise InputError(Message("web.no_export"))
        return self._read_tables("exports", exports, self._build_reader_config().replace(creatives=tuple(creatives)))

    def read_drafts(self, names: Sequence[str] | None = None) -> UploadedTable:
        """Read the named drafts files, or all uploaded ones, as one table."""
        paths = [self.root / "drafts" / name for name in names or self._list_upload_names("drafts")]
        return self._read_tables("drafts", paths, ReaderConfig())

    def read_unparsed_table(self, path: Path, *, use_sheet: bool) -> Table:
        """Read one file with its own headers and their roles, without parsing its dates and metrics.

        The chosen sheet applies to exports only, hence `use_sheet`.
        """
        reader_config, saved_roles = apply_mapping(self._build_reader_config())
        reader_config = reader_config.replace(mapping=None, sheet=reader_config.sheet if use_sheet else None)
        table = read_table_without_logging(path, ColumnRoles(), reader_config, keep_all_rows=True)
        table = replace(table, columns_by_role=recognize_columns(table, HeaderVocabulary(saved_roles)))
        return replace(_apply_role_overrides(table, self.read_config().columns), cells=table.cells)

    def _read_tables(self, kind: TableKind, paths: Sequence[Path], reader_config: ReaderConfig) -> UploadedTable:
        table = read_table_without_logging(paths, ColumnRoles(), reader_config, keep_all_rows=kind == "drafts")
        return UploadedTable.from_table(
            _apply_role_overrides(table, self.read_config().columns), self.root / "media", self._list_media_paths()
        )

    def read_saved_drafts(self) -> list[dict[str, Any]]:
        """Read the drafts that were saved in the editor. The next report ranks them."""
        path = self.root / "drafts" / _SAVED_DRAFTS_FILE
        return list(map(json.loads, path.read_bytes().splitlines())) if path.exists() else []

    def write_saved_drafts(self, drafts: list[dict[str, Any]]) -> None:
        path = self.root / "drafts" / _SAVED_DRAFTS_FILE
        if drafts:
            write_text(path, "".join(f"{json.dumps(draft, ensure_ascii=False)}\n" for draft in drafts))
        else:
            path.unlink(missing_ok=True)


def _split_copy_number(name: str) -> tuple[str, int]:
    """Split `a (2).csv` into `a.csv` and 2. A name without a number is copy 1."""
    match = _COPY_NUMBER_PATTERN.search(name)
    return (name[: match.start()] + name[match.end() :], int(match[1])) if match else (name, 1)


def _apply_role_overrides(table: Table, role_overrides: dict[str, str]) -> Table:
    """Remove each overridden header from its other roles, and drop the columns that are marked as unused."""
    columns_by_role = {
        role: remaining_headers
        for role, headers in table.columns_by_role.items()
        if (remaining_headers := tuple(header for header in headers if role_overrides.get(header, role) == role))
    }
    unused_headers = [header for header, role in role_overrides.items() if not role]
    return replace(
        table,
        cells=table.cells.drop(unused_headers, strict=False),
        columns_by_role=columns_by_role,
        source_by_joined_column={
            header: source for header, source in table.source_by_joined_column.items() if header not in unused_headers
        },
    )
