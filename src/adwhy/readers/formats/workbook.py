"""The reader for spreadsheet workbooks: xlsx, xls and ods."""

import io
import re
import zipfile
from pathlib import Path

import fastexcel

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.readers import limits
from adwhy.readers.formats.archives import ZIP_SIGNATURE
from adwhy.readers.formats.grid import (
    HEADER_SEARCH_ROW_COUNT,
    Grid,
    NoRowsError,
    assign_column_names,
    extract_titles,
    find_header_index,
)
from adwhy.readers.formats.source_file import SourceFile

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_META_RAW_SHEET_NAME = "Raw Data Report"
"""Meta adds a second sheet with the same metrics, formatted for reading."""
_SHEET_PATH_PATTERN = re.compile(r"xl/worksheets/[^/]+\.xml")
_ERROR_TYPE_PATTERN = re.compile(rb""" t=["']e["'](?=[^<>]*>)""")
_UNCALCULATED_FORMULA_PATTERN = re.compile(rb'(<c r="\w+"(?: s="\d+")?)>(<f>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


def matches_source(source: SourceFile) -> bool:
    return source.content.startswith((ZIP_SIGNATURE, _XLS_SIGNATURE))


def read_grid(source: SourceFile) -> Grid:
    content, sheet_name = source.content, source.reader_config.sheet
    if content.startswith(ZIP_SIGNATURE):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_sheet_sizes(source.path, archive)
            content = _convert_errors_to_text(archive) or content
    workbook = fastexcel.read_excel(content)
    if sheet_name and sheet_name not in workbook.sheet_names:
        raise InputError(
            Message("readers.sheet_not_found", source=source.path, sheet=sheet_name, sheets=workbook.sheet_names)
        )
    grid_by_sheet = {}
    for sheet in [sheet_name] if sheet_name else workbook.sheet_names:
        cells = workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
        if leading_rows := cells.head(HEADER_SEARCH_ROW_COUNT).fill_null("").rows():
            header_index = find_header_index(leading_rows, source.vocabulary)
            cells = assign_column_names(cells[header_index + 1 :], leading_rows[header_index])
            if len(cells):
                grid_by_sheet[sheet] = Grid(cells, header_index + 2, extract_titles(leading_rows[:header_index]))
    return _select_table_grid(source, grid_by_sheet)


def _select_table_grid(source: SourceFile, grid_by_sheet: dict[str, Grid]) -> Grid:
    """Return the grid of the only sheet that holds a table, judged by its number of known headers."""
    if not grid_by_sheet:
        raise NoRowsError(source.path)
    known_counts = {
        sheet: source.vocabulary.count_known_headers(grid.cells.columns) for sheet, grid in grid_by_sheet.items()
    }
    min_known_count = min(3, max(known_counts.values()))
    table_sheets = [sheet for sheet, count in known_counts.items() if count >= min_known_count]
    if _META_RAW_SHEET_NAME in table_sheets:
        return grid_by_sheet[_META_RAW_SHEET_NAME]
    if len(table_sheets) > 1:
        raise InputError(Message("readers.ambiguous_sheet", source=source.path, sheets=table_sheets))
    return grid_by_sheet[table_sheets[0]]


def _check_sheet_sizes(path: Path, archive: zipfile.ZipFile) -> None:
    """Check each sheet's declared range, since a sheet takes memory up to its last used cell, however sparse it is."""
    for member in filter(_SHEET_PATH_PATTERN.fullmatch, archive.namelist()):
        with archive.open(member) as sheet:
            if last_cell := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096)):
                column_count = sum((letter - 64) * 26**index for index, letter in enumerate(reversed(last_cell[1])))
                cell_count = int(last_cell[2]) * column_count
                limits.check_size_limit(path, cell_count, limits.MAX_CELL_COUNT // 5, "sheet_cells")


def _convert_errors_to_text(archive: zipfile.ZipFile) -> bytes | None:
    """Return an xlsx file with its error cells and uncalculated formulas as text, or None if it has neither.

    fastexcel reads both as blank, which would count as zero, and fails on newer errors such as `#SPILL!`.
    """
    changed_sheets = {}
    for member in filter(_SHEET_PATH_PATTERN.fullmatch, archive.namelist()):
        original_xml = archive.read(member)
        xml = _ERROR_TYPE_PATTERN.sub(b' t="str"', original_xml)
        if b"<f>" in xml:
            xml = _UNCALCULATED_FORMULA_PATTERN.sub(rb'\1 t="str">\2<v>#UNCALCULATED!</v></c>', xml)
        if xml != original_xml:
            changed_sheets[member] = xml
    if not changed_sheets:
        return None
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as converted_archive:
        for member in archive.namelist():
            converted_archive.writestr(member, changed_sheets.get(member) or archive.read(member))
    return output.getvalue()
