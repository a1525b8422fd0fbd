"""The reader for CSV and other delimited text. Cells stay as typed."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers import limits
from adwhy.readers.formats.grid import (
    HEADER_SEARCH_ROW_COUNT,
    Grid,
    NoRowsError,
    assign_column_names,
    extract_titles,
    find_header_index,
)
from adwhy.readers.formats.source_file import SourceFile
from adwhy.readers.formats.spreadsheet_cells import unquote_formula, unquote_formulas

SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"
"""The separator of a file with one column: a character that text does not contain."""
_HEAD_BYTE_COUNT = 2**18
_MIN_FAST_PATH_BYTE_COUNT = 2**18
_SLICE_BYTE_COUNT = 2**17
_BATCH_ROW_COUNT = 50_000
_MAX_QUOTED_BYTE_COUNT = 4 * limits.MAX_CELL_LENGTH


def matches_source(source: SourceFile) -> bool:
    return True


def read_grid(source: SourceFile) -> Grid:
    return next(iterate_grids(source.path, iter([source.utf8_content]), source.vocabulary))


def iterate_grids(path: Path, utf8_blocks: Iterator[bytes], vocabulary: HeaderVocabulary) -> Iterator[Grid]:
    """Yield at least one grid, each with the complete rows of about one block."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))
    blocks = _align_blocks_with_rows(utf8_blocks)
    content = next(blocks)
    separator, header_index = _detect_separator_and_header(
        content[:_HEAD_BYTE_COUNT].decode(errors="ignore"), vocabulary
    )
    content = _convert_formula_quotes(content, separator)
    title_rows, headers, start_offset = _parse_header(path, content, separator, header_index)
    first_row_number = header_index + 2
    while True:
        limits.check_shape_limits(path, _count_character(content, "\n"), len(headers))
        body = _parse_body_with_polars(content, start_offset, separator, len(headers))
        cells, cell_counts = body or _parse_body_with_csv_reader(
            path, _open_lines(content, start_offset), separator, len(headers), first_row_number
        )
        cells = assign_column_names(
            unquote_formulas(cells) if b"=" in content else cells, list(map(unquote_formula, headers))
        )
        yield Grid(cells, first_row_number, extract_titles(title_rows), separator, cell_counts)
        if not (content := _convert_formula_quotes(next(blocks, b""), separator)):
            return
        first_row_number, start_offset = first_row_number + len(cell_counts), 0


def _align_blocks_with_rows(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield blocks that end with a row. The last two are joined, so that closing totals and notes follow data rows."""
    pending, next_block = next(blocks, b""), next(blocks, b"")
    for later_block in blocks:
        end_offset = _find_last_row_end(pending)
        yield pending[:end_offset]
        pending, next_block = pending[end_offset:] + next_block, later_block
    yield pending + next_block


def _find_last_row_end(content: bytes) -> int:
    """Return the offset after the last line break outside quotes, or after the last of all if a quote is unpaired."""
    line_break = b"\n" if b"\n" in content else b"\r"
    last_offset = offset = content.rfind(line_break)
    quote_count = _count_character(content, '"') - content.count(b'"', offset + 1)
    while quote_count % 2 and offset > max(last_offset - _MAX_QUOTED_BYTE_COUNT, 0):
        previous_offset = content.rfind(line_break, 0, offset)
        quote_count, offset = quote_count - content.count(b'"', previous_offset + 1, offset), previous_offset
    return (last_offset if quote_count % 2 or offset < 0 else offset) + 1 or len(content)


def _open_lines(content: bytes, start_offset: int) -> Iterator[str]:
    (stream := io.BytesIO(content)).seek(start_offset)
    return io.TextIOWrapper(stream, encoding="utf-8", errors="replace", newline="")


def _parse_header(
    path: Path, content: bytes, separator: str, header_index: int
) -> tuple[list[list[str]], list[str], int]:
    """Return the rows above the header, the header, and the offset in bytes of the row below it."""
    consumed_lines: list[str] = []
    try:
        rows = csv.reader(_record_consumed_lines(_open_lines(content, 0), consumed_lines), delimiter=separator)
        *title_rows, headers = islice(rows, header_index + 1)
    except ValueError:
        raise NoRowsError(path) from None
    except csv.Error as error:
        raise _build_parse_error(path, header_index + 1, error) from error
    if not any(map(str.strip, headers)):
        raise NoRowsError(path)
    return title_rows, headers, len("".join(consumed_lines).encode())


def _convert_formula_quotes(content: bytes, separator: str) -> bytes:
    """Rewrite each bare `="a, b"` as `"a, b"`, so that a separator or line break inside it stays in its cell."""
    if b"=" not in content:  # Searching for one byte is much faster than for three.
        return content
    if not content.startswith(b'="') and not any(f'{start}="'.encode() in content for start in (separator, "\n")):
        return content
    non_delimiter = rb"[^\r\n" + re.escape(separator.encode()) + rb"]"
    # An ordinary quoted cell matches too, and is kept, so that its content is not taken for a cell.
    return re.sub(rb'(?<!%b)=?("[^"]*+(?:""[^"]*+)*+")(?!%b)' % (non_delimiter, non_delimiter), rb"\1", content)


def _count_character(content: bytes, character: str, start_offset: int = 0) -> int:
    """Count an ASCII `character`, several times as fast as `bytes.count`, in slices that fit the processor's cache."""
    codes, starts = np.frombuffer(content, np.uint8), range(start_offset, len(content), _SLICE_BYTE_COUNT)
    return sum(int(np.count_nonzero(codes[start : start + _SLICE_BYTE_COUNT] == ord(character))) for start in starts)


def _record_consumed_lines(lines: Iterator[str], consumed_lines: list[str]) -> Iterator[str]:
    while line := next(lines, ""):
        consumed_lines.append(line)
        yield line


def _detect_separator_and_header(text: str, vocabulary: HeaderVocabulary) -> tuple[str, int]:
    """Return the separator and the header's row index.

    The best separator gives the most known headers, or else the most rows that are as wide as the header.
    """
    score_by_layout = {}
    for separator in (_NO_SEPARATOR, *filter(text.__contains__, SEPARATORS)):
        lines = io.StringIO(_convert_formula_quotes(text.encode(), separator).decode(), newline="")
        records = islice(csv.reader(lines, delimiter=separator), HEADER_SEARCH_ROW_COUNT)
        leading_rows = [list(map(unquote_formula, record)) for record in records] or [[]]
        header_index = find_header_index(leading_rows, vocabulary)
        headers, rows = leading_rows[header_index], [row for row in leading_rows[header_index:] if row]
        if len(headers) > 1:
            regularity = sum(len(row) == len(headers) for row in rows) / len(rows) + 0.5 * (header_index == 0)
        elif separator == _NO_SEPARATOR:
            regularity = 0.5
        else:
            continue
        score_by_layout[separator, header_index] = (vocabulary.count_known_headers(headers), regularity, len(headers))
    return max(score_by_layout, key=score_by_layout.__getitem__)


def _parse_body_with_polars(
    content: bytes, start_offset: int, separator: str, column_count: int
) -> tuple[pl.DataFrame, pl.Series] | None:
    """Return the cells and each row's cell count, as a fast path for a large file.

    Polars silently pads a short row, so this returns None unless the number of separators proves that every row is
    complete, apart from blank lines and notes.
    """
    if len(content) < _MIN_FAST_PATH_BYTE_COUNT or column_count == 1 or content.find(b"\n", start_offset) < 0:
        return None
    try:
        cells = pl.read_csv(
            content,
            has_header=False,
            skip_lines=content.count(b"\n", 0, start_offset),
            separator=separator,
            schema={str(index): pl.String for index in range(column_count)},
        )
    except pl.exceptions.PolarsError:
        return None
    separator_count = _count_character(content, separator, start_offset)
    expected_count = len(cells) * (column_count - 1)
    if separator_count != expected_count and content.find(b'"', start_offset) >= 0:
        separator_count -= sum(cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0))
    if separator_count == expected_count:
        return cells, pl.repeat(column_count, len(cells), dtype=pl.Int32, eager=True)
    has_only_first_cell = pl.all_horizontal(pl.exclude("0").is_null())
    cell_counts = cells.select(
        pl.when(has_only_first_cell).then(pl.col("0").is_not_null().cast(pl.Int32)).otherwise(column_count)
    ).to_series()
    return (cells, cell_counts) if separator_count == (cell_counts == column_count).sum() * (column_count - 1) else None


def _parse_body_with_csv_reader(
    path: Path, lines: Iterator[str], separator: str, column_count: int, first_row_number: int
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the cells and each row's cell count. An error names the malformed row."""
    schema = {str(index): pl.String for index in range(column_count)}
    batches: list[pl.DataFrame] = []
    rows: list[list[str]] = []
    cell_counts: list[int] = []
    try:
        for row in csv.reader(lines, delimiter=separator, strict=True):
            if len(row) > column_count and any(map(str.strip, row[column_count:])):
                raise InputError(
                    Message(
                        "readers.too_many_cells",
                        source=path,
                        row=first_row_number + len(cell_counts),
                        cell_count=len(row),
                        column_count=column_count,
                        separator=separator,
                    )
                )
            is_blank_line = len(row) <= 1 and not "".join(row).strip()
            cell_counts.append(int(row == [""]) if is_blank_line else min(len(row), column_count))
            rows.append(row if len(row) == column_count else (row + [""] * column_count)[:column_count])
            if len(rows) == _BATCH_ROW_COUNT:
                batches.append(pl.DataFrame(rows, schema=schema, orient="row"))
                rows = []
    except csv.Error as error:
        raise _build_parse_error(path, first_row_number + len(cell_counts), error) from error
    cells = pl.concat([*batches, pl.DataFrame(rows, schema=schema, orient="row")])
    return cells.select(pl.all().replace("", None)), pl.Series(cell_counts, dtype=pl.Int32)


def _build_parse_error(path: Path, row_number: int, error: csv.Error) -> InputError:
    if "field limit" in str(error):
        return InputError(
            Message("readers.field_limit_exceeded", source=path, row=row_number, max_length=limits.MAX_CELL_LENGTH)
        )
    return InputError(Message("readers.unclosed_quote", source=path, row=row_number))
