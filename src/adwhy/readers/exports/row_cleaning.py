"""Conversion of one source's grid to a table of its data rows, with the role of each column."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.dates import DayOrder
from adwhy.data.locale_facts import get_decimal_mark
from adwhy.data.numbers import DecimalMark, detect_decimal_mark
from adwhy.data.table import SourceMetadata, SourceName, Table
from adwhy.data.vocabulary import IDENTITY_ROLES, METRIC_ROLES, TIME_ROLES, HeaderVocabulary, detect_platform
from adwhy.readers.config import ReaderConfig
from adwhy.readers.exports.column_roles import detect_table_language, has_metrics, recognize_columns
from adwhy.readers.exports.source_metadata import exclude_rows, update_source_metadata
from adwhy.readers.exports.total_rows import find_total_rows
from adwhy.readers.formats.grid import Grid, NoRowsError

_MAX_NOTE_COUNT = 10
SAMPLE_ROW_COUNT = 500
_YEAR_FIRST_LANGUAGES = ("ja", "ko", "zh_Hans", "zh_Hant")


def clean_rows(
    grid: Grid,
    source_name: SourceName,
    reader_config: ReaderConfig,
    vocabulary: HeaderVocabulary,
    *,
    keep_all_rows: bool,
) -> Table:
    """Drop blank lines, repeated headers, notes and totals. `keep_all_rows` keeps any row that could be a draft."""
    table, notes = drop_text_rows(grid, source_name, reader_config, vocabulary, keep_all_rows=keep_all_rows)
    if has_metrics(table):
        table = drop_total_rows(table, *find_total_rows(table, keep_all_rows=keep_all_rows), vocabulary)
        if not keep_all_rows:
            check_rows_complete(table)
    table = describe_source(table, notes, reader_config)
    return replace(table, row_metadata=table.row_metadata.drop("cell_count"))


def drop_text_rows(
    grid: Grid,
    source_name: SourceName,
    reader_config: ReaderConfig,
    vocabulary: HeaderVocabulary,
    *,
    keep_all_rows: bool,
) -> tuple[Table, list[str]]:
    """Drop blank lines, repeated headers and notes. Return the table, with `cell_count` metadata, and the notes."""
    table = _check_has_rows(_build_table(grid, source_name))
    table = exclude_rows(table, _find_droppable_empty_rows(table, grid, keep_all_rows=keep_all_rows), "empty")
    if table.cells.width > 1 and len(table.cells):
        table = exclude_rows(table, _find_repeated_header_rows(table.cells), "repeated header")
    table = recognize_layout(_check_has_rows(table), grid.separator, reader_config, vocabulary)
    if not has_metrics(table):
        return table, []
    is_note = _find_note_rows(table, keep_all_rows=keep_all_rows)
    notes = table.take(is_note).get_texts(table.cells.columns[0]).head(_MAX_NOTE_COUNT).to_list()
    return _check_has_rows(exclude_rows(table, is_note, "note")), notes


def recognize_layout(
    table: Table, separator: str | None, reader_config: ReaderConfig, vocabulary: HeaderVocabulary
) -> Table:
    """Set the column roles and the decimal mark. `separator` is None unless the source is delimited text."""
    table = replace(table, columns_by_role=recognize_columns(table, vocabulary))
    return update_source_metadata(
        table,
        decimal_mark=reader_config.decimal or _infer_decimal_mark(table, separator),
        is_decimal_mark_explicit=bool(reader_config.decimal),
    )


def drop_total_rows(
    table: Table, is_total: pl.Series, reported_totals: dict[str, float], vocabulary: HeaderVocabulary
) -> Table:
    """Drop the rows, and recognize the columns again, since a column may have had values only in them."""
    table = update_source_metadata(exclude_rows(table, is_total, "total"), platform_totals=reported_totals)
    return replace(_check_has_rows(table), columns_by_role=recognize_columns(table, vocabulary))


def describe_source(table: Table, notes: list[str], reader_config: ReaderConfig) -> Table:
    """Record the roles, the platform and the candidate day orders in the source's metadata."""
    return update_source_metadata(
        table,
        columns_by_role=table.columns_by_role,
        platform=detect_platform(table.cells.columns, [*table.sources[0].title_lines, *notes]),
        day_orders=_list_candidate_day_orders(table, reader_config),
    )


def _build_table(grid: Grid, source_name: SourceName) -> Table:
    """Build a table whose row metadata has a temporary `cell_count` column."""
    start = grid.first_row_number
    row_metadata = pl.select(row=pl.int_range(start, start + len(grid.cells), dtype=pl.UInt32)).with_columns(
        sheet=pl.lit(0, pl.UInt16),
        cell_count=pl.lit(grid.cells.width) if grid.row_cell_counts is None else grid.row_cell_counts,
    )
    base_directory = source_name.parent if isinstance(source_name, Path) else Path()
    source = SourceMetadata(source_name, base_directory, grid.titles)
    return Table(source_name, grid.cells, row_metadata, (source,), notices=grid.notices)


def _check_has_rows(table: Table) -> Table:
    if table.cells.is_empty():
        raise NoRowsError(table.name)
    return table


def _find_blank_rows(cells: pl.DataFrame) -> pl.Series:
    """Return whether each row is blank. Each column is tested only in the rows that are blank so far."""
    row_indices = pl.int_range(len(cells), dtype=pl.UInt32, eager=True)
    for column in cells:
        if row_indices.is_empty():
            break
        values = column if len(row_indices) == len(column) else column[row_indices]
        is_blank = values.str.strip_chars().fill_null("") == "" if values.dtype == pl.String else values.is_null()
        row_indices = row_indices.filter(is_blank)
    return pl.repeat(False, len(cells), eager=True).scatter(row_indices, True)


def _find_trailing_rows(row_mask: pl.Series) -> pl.Series:
    """Return the mask of the final run of true values."""
    return row_mask.reverse().cum_min().reverse()


def _find_droppable_empty_rows(table: Table, grid: Grid, *, keep_all_rows: bool) -> pl.Series:
    is_empty = _find_blank_rows(table.cells)
    if not keep_all_rows:
        return is_empty
    if grid.first_row_number == 1:  # Records, as in a data frame, have no stray lines.
        return is_empty & False
    # A draft may be empty, but blank lines and a spreadsheet's trailing padding are not drafts.
    is_trailing = _find_trailing_rows(is_empty)
    is_blank_line = table.row_metadata["cell_count"] == 0
    if table.cells.width == 1:
        return is_trailing & is_blank_line
    return is_empty & (is_trailing | is_blank_line | (grid.row_cell_counts is None))


def _find_repeated_header_rows(cells: pl.DataFrame) -> pl.Series:
    """Return whether each row's first three cells equal their headers."""
    first_matches, second_matches = (
        pl.nth(index).cast(pl.String).str.strip_chars('\ufeff" ') == cells.columns[index] for index in (0, 1)
    )
    if cells.dtypes[:2] != [pl.String] * 2 or not cells.select(second_matches.any()).item():
        return pl.repeat(False, len(cells), eager=True)
    third_matches = [
        pl.col(column).str.strip_chars() == column for column in cells.columns[2:3] if cells[column].dtype == pl.String
    ]
    return cells.select(pl.all_horizontal(first_matches, second_matches, *third_matches).fill_null(False)).to_series()


def _find_note_rows(table: Table, *, keep_all_rows: bool) -> pl.Series:
    """Find the rows with words but no metrics: footers, and the titles of exports pasted one under another."""
    first_column, *other_columns = table.cells.columns
    metric_columns = [column for column in table.list_role_columns(*METRIC_ROLES) if column != first_column]
    lacks_metrics = _find_blank_rows(table.cells.select(metric_columns or other_columns or first_column))
    if not lacks_metrics.any():
        return lacks_metrics
    could_be_name = first_column in table.list_role_columns("text", "ad_name", "group", "campaign")
    has_words = table.get_texts(first_column).str.contains(r"\p{L}{2}.*\s|©|\p{Han}{2}")
    has_only_words = _find_blank_rows(table.cells.drop(first_column)) & has_words
    if keep_all_rows:
        return has_only_words & (not could_be_name)
    follows_gap = (table.row_metadata["row"].diff() > 1).fill_null(False)
    is_footer = (follows_gap & _find_trailing_rows(lacks_metrics)).cum_max()
    content_columns = table.list_role_columns(*METRIC_ROLES, *IDENTITY_ROLES, *TIME_ROLES, "text", "within")
    lacks_content = lacks_metrics & _find_blank_rows(table.cells.select(content_columns))
    lacks_content &= bool(table.list_role_columns(*IDENTITY_ROLES, *TIME_ROLES))
    return (
        lacks_content
        | (is_footer & has_words)
        | (has_only_words & ((table.row_metadata["cell_count"] == 1) | (not could_be_name)))
    )


def check_rows_complete(table: Table) -> None:
    cell_counts = table.row_metadata["cell_count"]
    min_cell_count = max(map(table.cells.columns.index, table.list_role_columns(*METRIC_ROLES)), default=0) + 1
    is_truncated = cell_counts < min_cell_count
    # An interrupted download may end inside the last metric, which then looks complete.
    is_truncated[-1] |= len(cell_counts) > 1 and bool((cell_counts.head(-1) > cell_counts[-1]).all())
    for row_index in is_truncated.arg_true():
        raise InputError(
            Message(
                "readers.truncated_row",
                location=table.locate_row(row_index),
                cell_count=cell_counts[row_index],
                column_count=table.cells.width,
            )
        )


def _infer_decimal_mark(table: Table, separator: str | None) -> DecimalMark | None:
    """Infer the mark from the metrics, else from other numbers. Only a semicolon-separated file can give None."""
    if separator is None:
        return "point"
    sample = pl.concat([table.cells.head(SAMPLE_ROW_COUNT), table.cells.tail(SAMPLE_ROW_COUNT)])
    metric_columns = table.list_role_columns(*METRIC_ROLES)
    count_columns = table.list_role_columns("impressions", "clicks")
    non_numeric_columns = set(table.list_role_columns(*IDENTITY_ROLES, *TIME_ROLES, "text"))
    other_columns = [column for column in sample.columns if column not in non_numeric_columns]

    def detect_mark(columns: list[str], is_integer: bool) -> DecimalMark | None:
        return detect_decimal_mark(pl.concat(sample.select(columns)), is_integer=is_integer) if columns else None

    for columns, is_integer in ((metric_columns, False), (count_columns, True), (other_columns[:50], False)):
        if mark := detect_mark(columns, is_integer):
            return mark
    # Every metric with a dot looks like 1.200, which is an integer in a language that has a decimal comma.
    has_dot_groups = detect_mark(metric_columns, is_integer=True) == "comma"
    if has_dot_groups and get_decimal_mark(detect_table_language(table)) == "comma":
        return "comma"
    return None if separator == ";" else "point"


def _list_candidate_day_orders(table: Table, reader_config: ReaderConfig) -> tuple[DayOrder, ...]:
    if reader_config.day_order:
        return (reader_config.day_order,)
    return ("ymd", "dmy", "mdy") if detect_table_language(table) in _YEAR_FIRST_LANGUAGES else ("dmy", "mdy")
