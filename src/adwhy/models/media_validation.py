"""Find every unusable media file of a table before any work depends on one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.core.model_config import ModelConfig
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.models.backend import Backend
from adwhy.preprocessing.media_reader import MediaReader, VisionConfig


def validate_table_media(
    table: Table, roles: ColumnRoles, config: ModelConfig, backend: Backend, *, skip_bad_media: bool
) -> Table:
    """Apply `validate_media_files` with the vision backbone of a model that is about to be fitted."""
    if not roles.media:
        return table
    reader = MediaReader(VisionConfig.from_model_config(config, backend), backend)
    return validate_media_files(table, roles, reader, skip_bad_media=skip_bad_media)


def validate_media_files(table: Table, roles: ColumnRoles, reader: MediaReader, *, skip_bad_media: bool) -> Table:
    """Raise one `InputError` that lists all unusable files. With `skip_bad_media`, warn and clear their cells."""
    if table.pairs:
        table = replace(table, pairs=validate_media_files(table.pairs, roles, reader, skip_bad_media=skip_bad_media))
    media_columns = table.list_role_columns("image", "video") if table.has_pair_rows else roles.media
    video_columns = table.list_role_columns("video") if table.has_pair_rows else roles.video
    columns = [(column in video_columns, table.resolve_paths(column)) for column in media_columns]
    paths_by_kind: dict[bool, list[str]] = defaultdict(list)
    for is_video, paths in columns:
        paths_by_kind[is_video] += paths.drop_nulls().unique(maintain_order=True).to_list()
    causes = reader.find_file_errors(paths_by_kind, continue_on_error=skip_bad_media)
    if not causes:
        return table
    errors: list[Message] = []
    cleared_columns = []
    for is_video, paths in columns:
        cause_by_path = {path: cause for (kind, path), cause in causes.items() if kind == is_video}
        errors += _describe_file_errors(table, paths, cause_by_path)
        is_unusable = paths.is_in(list(cause_by_path)).fill_null(False)
        cleared_columns.append(table.get_texts(paths.name).set(is_unusable, "").alias(table.require_column(paths.name)))
    if not skip_bad_media:
        raise InputError(Message("models.unusable_media", count=len(errors), errors=errors))
    log_warning(Message("models.unusable_media_skipped", count=len(errors), errors=errors))
    return replace(table, cells=table.cells.with_columns(cleared_columns))


def _describe_file_errors(table: Table, paths: pl.Series, cause_by_path: Mapping[str, Message]) -> Iterator[Message]:
    """Yield one message for each unusable file in the column `paths`, with its first row."""
    rows_by_path, cells = defaultdict(list), table.get_texts(paths.name)
    for row_index, path in enumerate(paths):
        if path in cause_by_path:
            rows_by_path[path].append(row_index)
    for path, (first_row, *other_rows) in rows_by_path.items():
        yield Message(
            "models.media_error_repeated" if other_rows else "models.media_error",
            location=table.locate_row(first_row),
            other_count=len(other_rows),
            column=paths.name,
            value=cells[first_row],
            cause=cause_by_path[path],
        )
