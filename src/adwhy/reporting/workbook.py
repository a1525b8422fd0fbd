"""Write the report as an Excel workbook: a summary, and a sheet for each section's tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import polars as pl

from adwhy.core.files import write_atomically
from adwhy.core.files.output_kinds import OutputKind
from adwhy.rendering.records import serialize_nested_cells
from adwhy.rendering.sections import SectionTable

_MAX_SHEET_NAME_LENGTH, _MAX_COLUMN_WIDTH, _MIN_COLUMN_WIDTH = 31, 90, 10
_HEADER_FORMAT = {"bold": True, "font_color": "#ffffff", "bg_color": "#14213d"}


@dataclass(frozen=True)
class _WorkbookKind(OutputKind):
    """`signature` is the archive's comment. A spreadsheet program drops it, so an edited workbook is not replaced."""

    def matches_file(self, path: Path) -> bool:
        try:
            with ZipFile(path) as archive:
                return archive.comment == self.signature.encode()
        except BadZipFile:
            return False


WORKBOOK_OUTPUT = _WorkbookKind(".xlsx", "adwhy report")


def write_workbook(tables: Sequence[SectionTable], path: Path) -> None:
    """Write a sheet for each table that has rows. No string becomes a formula, a number or a link."""
    from xlsxwriter import Workbook

    buffer = BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}
    with Workbook(buffer, options) as workbook:
        for title, frame in tables:
            if not frame.is_empty():
                _write_sheet(workbook, _choose_sheet_name(str(title), list(workbook.sheetnames)), frame)
    with ZipFile(buffer, "a") as archive:
        archive.comment = WORKBOOK_OUTPUT.signature.encode()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getvalue())


def _choose_sheet_name(title: str, used_names: Sequence[str]) -> str:
    """Excel limits a name's length and characters, and compares names without case."""
    name = " ".join(re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", title).split()) or "_"
    suffixes = (f" {number}" if number > 1 else "" for number in count(1))
    candidates = (name[: _MAX_SHEET_NAME_LENGTH - len(suffix)] + suffix for suffix in suffixes)
    return next(candidate for candidate in candidates if candidate.lower() not in map(str.lower, used_names))


def _write_sheet(workbook: Any, name: str, frame: pl.DataFrame) -> None:
    sheet, header_format = workbook.add_worksheet(name), workbook.add_format(_HEADER_FORMAT)
    for column_index, cells in enumerate(map(serialize_nested_cells, frame)):
        cell_format = workbook.add_format({"valign": "top", **_choose_cell_format(cells)})
        sheet.set_column(column_index, column_index, _compute_column_width(cells))
        sheet.write_string(0, column_index, cells.name, header_format)
        for row_index, value in enumerate(cells, 1):
            if not isinstance(value, str):
                sheet.write(row_index, column_index, value, cell_format)
            elif value.startswith("<r>"):  # XlsxWriter would take it for its own rich text markup.
                sheet.write_rich_string(row_index, column_index, value[0], cell_format, value[1:], cell_format)
            else:
                sheet.write_string(row_index, column_index, value, cell_format)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, frame.height, frame.width - 1)


def _choose_cell_format(cells: pl.Series) -> dict[str, Any]:
    if cells.dtype == pl.Date:
        return {"num_format": "yyyy-mm-dd"}
    if not cells.dtype.is_numeric():
        return {"text_wrap": True, "num_format": "@"} if cells.dtype == pl.String else {}
    if (cells == cells.round()).all():
        return {"num_format": "#,##0"}
    return {"num_format": "0.0000" if (cells.abs() <= 1).all() else "#,##0.00"}


def _compute_column_width(cells: pl.Series) -> int:
    """In characters. Bytes approximate the double width of Japanese."""
    texts = cells.round(2) if cells.dtype.is_float() else cells
    longest = max(len(cells.name), *texts.cast(pl.String).str.len_bytes().fill_null(0))
    return min(max(int(longest) + 4, _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH)
