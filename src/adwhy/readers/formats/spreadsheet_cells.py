"""Spreadsheet artifacts in cells: `="..."` around text, and error values such as `#REF!`."""

import re
from dataclasses import replace

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.table import SourceName
from adwhy.data.vocabulary import METRIC_ROLES, TIME_ROLES, HeaderVocabulary
from adwhy.readers.formats.grid import Grid, find_columns

_QUOTED_TEXT_PATTERN = re.compile(r'^="((?:[^"]|"")*)"$')
_ERROR_VALUE_PATTERN = (
    r"^(?:#(?:N/A|N/D|N/B|NV|Н/Д|GETTING_DATA|¿?(?:NAME|NOM|NOME|NOMBRE)\?|¡?DIV/0!|"
    r"¡?(?:REF|VALUE|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|EXTERNAL|PYTHON|ERROR|"
    r"UNCALCULATED|"
    r"BEZUG|WERT|ZAHL|VALOR|VALEUR|VALORE|NOMBRE|NÚM|NULO|NUL|RIF)!)|#{4,}|Err:\d{3})$"
)
"""The errors of Excel in its Western languages, Google Sheets and LibreOffice, but no hashtag such as `#SALE!`."""


def unquote_formula(cell: str) -> str:
    """Return the text of a cell written `="text"`, and any other cell unchanged."""
    match = _QUOTED_TEXT_PATTERN.match(cell)
    return match[1].replace('""', '"') if match else cell


def unquote_formulas(cells: pl.DataFrame) -> pl.DataFrame:
    """Apply `unquote_formula` to a frame of text. An empty text becomes null."""
    return cells.with_columns(
        pl.coalesce(
            pl.col(header).str.extract(_QUOTED_TEXT_PATTERN.pattern).str.replace_all('""', '"'), header
        ).replace("", None)
        for header in find_columns(cells, pl.col(pl.String).str.starts_with('="'))
    )


def clear_error_cells(source_name: SourceName, grid: Grid, vocabulary: HeaderVocabulary) -> Grid:
    """Replace error values with null, with a notice.

    In a metric or date column, null would change the totals. There the error stays, and parsing rejects its row.
    """
    text = pl.col(pl.String)
    headers = find_columns(grid.cells, text.str.starts_with("#") | text.str.starts_with("Err:"))
    if not headers:
        return grid
    strict_headers = {
        header for role in (*METRIC_ROLES, *TIME_ROLES) for header in vocabulary.find_role_headers(role, headers)
    }
    is_error = grid.cells.select(
        pl.col(header).str.contains(_ERROR_VALUE_PATTERN).fill_null(False)
        for header in headers
        if header not in strict_headers
    )
    error_masks = [mask for mask in is_error if mask.any()]
    if not error_masks:
        return grid
    header, row_index = error_masks[0].name, error_masks[0].arg_true()[0]
    notice = Message(
        "readers.error_cells_cleared",
        location=grid.locate_row(source_name, row_index),
        column=header,
        value=grid.cells[header][row_index],
        count=sum(mask.sum() for mask in error_masks),
    )
    cells = grid.cells.with_columns(grid.cells[mask.name].set(mask, None) for mask in error_masks)
    return replace(grid, cells=cells, notices=(*grid.notices, notice))
