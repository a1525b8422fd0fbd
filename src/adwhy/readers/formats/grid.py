"""A source's cells under their header, and the search for that header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import SourceName
from adwhy.data.vocabulary import HeaderVocabulary

HEADER_SEARCH_ROW_COUNT = 40


class NoRowsError(InputError):
    def __init__(self, source_name: SourceName) -> None:
        super().__init__(Message("readers.no_rows", source=source_name))


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame
    first_row_number: int = 2
    """The spreadsheet row number of the first row under the header; 1 for records, which have no header row."""
    titles: tuple[str, ...] = ()
    separator: str | None = None
    row_cell_counts: pl.Series | None = None
    """For delimited text, the number of cells in each row; 0 for a blank line."""
    notices: tuple[Message, ...] = ()

    def locate_row(self, source_name: SourceName, row_index: int) -> Message:
        return Message("data.row_location", source=source_name, row=self.first_row_number + row_index)


def find_header_index(leading_rows: Sequence[Sequence[str]], vocabulary: HeaderVocabulary) -> int:
    """Return the row with the most known headers, if only titles precede it; else the first row of full width."""
    filled_counts = [sum(bool(cell.strip()) for cell in row) for row in leading_rows]
    known_counts = [vocabulary.count_known_headers(row) for row in leading_rows]
    known_count = max(known_counts)
    best_index = known_counts.index(known_count)
    title_width = max(filled_counts[:best_index], default=0)
    follows_blank_row = best_index > 0 and not filled_counts[best_index - 1] and (known_count > 1 or title_width <= 1)
    follows_comments = title_width <= 1 and all(
        re.match(r"#|sep=|$", "".join(row[:1])) for row in leading_rows[:best_index]
    )
    # A single known word may be a data cell, under a header that contains a blank.
    max_title_width = filled_counts[best_index] - 1 if known_count > 1 else filled_counts[best_index] // 2
    if known_count and (follows_blank_row or follows_comments or title_width <= max_title_width):
        return best_index
    median_width = median_low([count for count in filled_counts if count] or [0])
    return next((index for index, count in enumerate(filled_counts) if count > median_width / 2), 0)


def extract_titles(rows: Sequence[Sequence[str]]) -> tuple[str, ...]:
    return tuple(filter(None, (", ".join(cell.strip() for cell in row if cell.strip()) for row in rows)))


def assign_column_names(cells: pl.DataFrame, headers: Sequence[str]) -> pl.DataFrame:
    """Name the columns, numbering a repeated header. A column with neither a header nor values is dropped."""
    column_by_name: dict[str, pl.Series] = {}
    for column_number, (column, header) in enumerate(zip(cells, headers, strict=True), 1):
        if header.strip() or column.str.strip_chars().ne("").any():
            name = base_name = header.strip() or f"Column {column_number}"
            occurrence = 1
            while name in column_by_name:
                occurrence += 1
                name = f"{base_name} ({occurrence})"
            column_by_name[name] = column
    return pl.DataFrame(column_by_name)


def find_columns(cells: pl.DataFrame, condition: pl.Expr) -> list[str]:
    """Return the headers of the columns in which any cell meets `condition`, which selects several columns."""
    return [column.name for column in cells.select(condition.any()) if column.item()]
