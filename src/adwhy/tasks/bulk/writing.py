"""Serialization of a plan as the bulk file and its undo file."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO, StringIO
from pathlib import Path

from adwhy.core.errors import InputError
from adwhy.core.files import is_stream, write_atomically
from adwhy.core.files.output_kinds import OutputKind
from adwhy.core.messages import Message, log_warning
from adwhy.tasks.bulk.formats import META_FORMAT
from adwhy.tasks.bulk.results import BulkPlan, Row

_MAX_META_BYTE_COUNT = 2 * 2**20


def get_undo_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.undo{path.suffix}")


@dataclass(frozen=True)
class BulkOutputKind(OutputKind):
    """A bulk file looks like the user's own template, so it is recognized by the undo file beside it."""

    signature: str = ""

    def matches_file(self, path: Path) -> bool:
        return path.suffix.lower() == self.suffix and get_undo_path(path).is_file()


BULK_OUTPUT_KINDS = tuple(map(BulkOutputKind, (".csv", ".txt", ".xlsx")))


def serialize_files(plan: BulkPlan, suffix: str) -> tuple[bytes, bytes]:
    """Return the content of the bulk file and of the undo file."""
    bulk_format = plan.bulk_format
    if suffix not in bulk_format.suffixes:
        raise InputError(Message("bulk.unsupported_suffix", platform=bulk_format.name, suffixes=bulk_format.suffixes))
    serialize_rows = _serialize_workbook if suffix == ".xlsx" else _serialize_text
    return serialize_rows(plan, plan.rows), serialize_rows(plan, plan.undo_rows)


def write_bulk_files(plan: BulkPlan, path: Path) -> None:
    """The undo file is written first, so that no bulk file exists without it."""
    content, undo_content = serialize_files(plan, path.suffix.lower())
    undo_path = get_undo_path(path)
    if is_stream(path) or (undo_path.exists() and not path.exists()):
        raise InputError(Message("bulk.undo_file_exists", path=undo_path))
    with write_atomically(path) as temporary_path, write_atomically(undo_path) as temporary_undo_path:
        temporary_path.write_bytes(content)
        temporary_undo_path.write_bytes(undo_content)
    if plan.bulk_format is META_FORMAT and len(content) > _MAX_META_BYTE_COUNT:
        log_warning(Message("bulk.file_too_large", path=path))


def _list_lines(plan: BulkPlan, rows: Sequence[Row]) -> list[Sequence[str]]:
    return [plan.headers, *([row.get(header, "") for header in plan.headers] for row in rows)]


def _serialize_text(plan: BulkPlan, rows: Sequence[Row]) -> bytes:
    csv.writer(buffer := StringIO(), delimiter=plan.bulk_format.separator).writerows(_list_lines(plan, rows))
    return buffer.getvalue().encode(plan.bulk_format.encoding)


def _serialize_workbook(plan: BulkPlan, rows: Sequence[Row]) -> bytes:
    """Every cell is a string, so no ID is rounded and no text is a formula."""
    from xlsxwriter import Workbook

    with Workbook(buffer := BytesIO(), {"in_memory": True}) as workbook:
        worksheet = workbook.add_worksheet()
        for row_index, cells in enumerate(_list_lines(plan, rows)):
            for column_index, cell in enumerate(cells):
                if cell:
                    worksheet.write_string(row_index, column_index, cell)
    return buffer.getvalue()
