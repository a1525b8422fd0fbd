"""Custom headers for column roles, from options and from a saved mapping file."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

from adwhy.core.errors import InputError
from adwhy.core.files import write_text
from adwhy.core.messages import Message
from adwhy.data.roles import ColumnRoles
from adwhy.data.summaries import FileSummary
from adwhy.data.table import SourceName
from adwhy.data.vocabulary import ROLES, TIME_ROLES, HeaderVocabulary
from adwhy.readers.config import ReaderConfig

_READER_OPTION_NAMES = ("encoding", "day_order", "decimal", "sheet", "naming")
_MAPPED_ROLES = (*ROLES, "ignore")
"""A header under `ignore` gets no built-in role."""


def apply_mapping(reader_config: ReaderConfig) -> tuple[ReaderConfig, dict[str, tuple[str, ...]]]:
    """Return the config with its unset options filled from the mapping file, and that file's headers by role."""
    if reader_config.mapping is None:
        return reader_config, {}
    saved_config = _read_mapping(reader_config.mapping)
    options = {name: getattr(reader_config, name) or getattr(saved_config, name) for name in _READER_OPTION_NAMES}
    return reader_config.replace(**options), _group_headers_by_role(saved_config.column, reader_config.mapping)


def _read_mapping(path: Path) -> ReaderConfig:
    try:
        entries = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        options = {name: entries.pop(name, None) for name in _READER_OPTION_NAMES}
        saved_config = ReaderConfig.from_options(column=entries.pop("roles", {}), **options)
    except (OSError, ValueError, TypeError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(Message("readers.invalid_mapping", path=path, cause=cause)) from error
    if entries:
        misplaced_key = Message("readers.key_outside_roles", key=next(iter(entries)))
        raise InputError(Message("readers.invalid_mapping", path=path, cause=misplaced_key))
    return saved_config


def build_vocabulary(
    reader_config: ReaderConfig, explicit_roles: ColumnRoles, saved_headers_by_role: Mapping[str, tuple[str, ...]]
) -> HeaderVocabulary:
    """Build the vocabulary in which headers from options take precedence over those of the mapping file."""
    role_header_pairs = [
        (role, column)
        for role in ("text", "image", "video", "field", "within", "winner", "loser")
        for column in getattr(explicit_roles, role)
    ]
    role_header_pairs += explicit_roles.metric_columns.items()
    if date_column := explicit_roles.date:
        # A period's end keeps that role, so that its rows are not taken for single days.
        time_roles = (role for role in TIME_ROLES if HeaderVocabulary().find_role_headers(role, [date_column]))
        role_header_pairs.append((next(time_roles, "date"), date_column))
    is_ad_name = False
    if ad_column := explicit_roles.ad:
        is_ad_name = bool(HeaderVocabulary(saved_headers_by_role).find_role_headers("ad_name", [ad_column]))
        role_header_pairs.append(("ad_name" if is_ad_name else "ad_id", ad_column))
    explicit_headers = _group_headers_by_role(
        (*role_header_pairs, *reader_config.column), Message("readers.column_option")
    )
    custom_headers = {
        role: (*explicit_headers.get(role, ()), *saved_headers_by_role.get(role, ()))
        for role in (*explicit_headers, *saved_headers_by_role)
    }
    # An ID column would otherwise override the name column that the user chose.
    return HeaderVocabulary(custom_headers | {"ad_id": ()} if is_ad_name else custom_headers)


def _group_headers_by_role(
    role_header_pairs: tuple[tuple[str, str], ...], source_name: SourceName
) -> dict[str, tuple[str, ...]]:
    headers_by_role: dict[str, tuple[str, ...]] = {}
    for raw_role, header in role_header_pairs:
        role = raw_role.strip().replace("-", "_")
        if role not in _MAPPED_ROLES:
            if close_roles := get_close_matches(role, ROLES, n=1):
                raise InputError(
                    Message("readers.misspelled_role", source=source_name, role=raw_role, suggestion=close_roles[0])
                )
            raise InputError(Message("readers.unknown_role", source=source_name, role=raw_role, roles=list(ROLES)))
        headers_by_role[role] = (*headers_by_role.get(role, ()), header)
    return headers_by_role


def save_mapping(
    path: Path, file_summaries: Sequence[FileSummary], explicit_roles: ColumnRoles, reader_config: ReaderConfig
) -> None:
    """Write the reader options, the custom headers and each file's recognized headers as TOML."""
    reader_config, saved_headers_by_role = apply_mapping(reader_config)
    header_mappings = [
        build_vocabulary(reader_config, explicit_roles, saved_headers_by_role).custom_headers,
        *(summary.columns for summary in file_summaries),
    ]
    headers_by_role = {
        role: list(dict.fromkeys(header for mapping in header_mappings for header in mapping.get(role, ())))
        for role in _MAPPED_ROLES
    }
    lines = [
        "# How adwhy reads these exports. Use it with --mapping.",
        *_format_toml_entries({name: getattr(reader_config, name) for name in _READER_OPTION_NAMES}),
        "",
        "[roles]",
        *_format_toml_entries(headers_by_role),
    ]
    write_text(path, "\n".join(lines) + "\n")


def _format_toml_entries(entries: Mapping[str, object]) -> list[str]:
    """Format the nonempty entries. JSON's strings and lists are valid TOML."""
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entries.items() if value]
