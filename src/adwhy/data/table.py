"""The input table, whose columns are parsed as text, numbers or dates on demand."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.dates import DayOrder, infer_day_orders, parse_date_range, strip_time_of_day
from adwhy.data.numbers import DecimalMark, is_ambiguous_number, is_placeholder, is_placeholder_cell, parse_number_cells
from adwhy.data.summaries import ExcludedRows, JoinSummary
from adwhy.data.vocabulary import METRIC_ROLES, fold_name
from adwhy.stats.arrays import Ints

SourceName = Path | Message
"""A table's name in messages: its path, or a description such as "The table"."""

MAX_QUOTED_LENGTH = 60
"""The number of characters of a cell or header that a message quotes."""
_MAX_LISTED_COLUMN_COUNT = 30
_FLAG_BY_TEXT = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class SourceMetadata:
    """One file or data frame that a table's rows came from."""

    name: SourceName
    base_directory: Path = Path()
    """The directory that its media paths are relative to."""
    title_lines: tuple[str, ...] = ()
    decimal_mark: DecimalMark | None = "point"
    is_decimal_mark_explicit: bool = False
    day_orders: tuple[DayOrder, ...] = ("dmy", "mdy")
    """The day orders that are consistent with its dates."""
    platform: str | None = None
    columns_by_role: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The headers of each vocabulary role, as this file spells them."""
    metric_divisors: Mapping[str, int] = field(default_factory=dict)
    """For each metric that has values, the number of the file's units in one unit. Empty until they are parsed."""
    excluded_rows: tuple[ExcludedRows, ...] = ()
    platform_totals: Mapping[str, float] = field(default_factory=dict)
    """The platform's totals of the listed rows."""
    computed_totals: Mapping[str, float] = field(default_factory=dict)
    """The sums of its rows, before a newer file replaced any."""
    store_path: Path | None = None
    """The store that its rows came from."""
    reported_shares: Mapping[date, float] | None = None
    """The share of each recent day's conversions that it holds, where a store has measured the reporting lag."""


@dataclass(frozen=True)
class Table:
    """The cells of one or more sources, with the origin of each row."""

    name: SourceName
    cells: pl.DataFrame
    """Raw strings for a text source, else the source's dtypes. An export's metrics are floats."""
    row_metadata: pl.DataFrame
    """Aligned with `cells`: `sheet`, an index into `sources`, and `row`, the row number there. An export also has the
    `first_day` and `last_day` that the row covers, its `currency` and its `status`. Null is unknown."""
    sources: tuple[SourceMetadata, ...]
    columns_by_role: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The headers of each vocabulary role."""
    source_by_joined_column: Mapping[str, SourceMetadata] = field(default_factory=dict)
    """The source of each column that came from a `creatives` table."""
    joins: tuple[JoinSummary, ...] = ()
    notices: tuple[Message, ...] = ()
    """Warnings about how the table was read."""
    naming: str | None = None
    """The user's template for ad names. None means that the convention is detected."""
    pairs: "Table | None" = None
    """The winner and loser pairs that were read together with this table's counts."""

    @property
    def has_pair_rows(self) -> bool:
        """Whether the rows are alternately a winner and its loser."""
        return "is_winner" in self.row_metadata

    @property
    def pair_table(self) -> "Table | None":
        return self if self.has_pair_rows else self.pairs

    @property
    def is_export(self) -> bool:
        """Whether the table has ad metrics, which the reader has parsed."""
        return "first_day" in self.row_metadata

    @property
    def has_multiple_currencies(self) -> bool:
        return self.is_export and self.row_metadata["currency"].drop_nulls().n_unique() > 1

    @property
    def has_ambiguous_day_order(self) -> bool:
        return any(len(source.day_orders) > 1 and "date" in source.columns_by_role for source in self.sources)

    @property
    def source_indices(self) -> pl.Series:
        """Each row's index into `sources`."""
        return self.row_metadata["sheet"]

    def get_role_column(self, role: str) -> str | None:
        return next(iter(self.columns_by_role.get(role, ())), None)

    def list_role_columns(self, *roles: str) -> list[str]:
        return list(dict.fromkeys(header for role in roles for header in self.columns_by_role.get(role, ())))

    def take(self, indices_or_mask: Ints | pl.Series) -> Self:
        """Select rows by index, or by a boolean series."""
        if not isinstance(indices_or_mask, pl.Series) or indices_or_mask.dtype != pl.Boolean:
            return replace(self, cells=self.cells[indices_or_mask], row_metadata=self.row_metadata[indices_or_mask])
        mask = indices_or_mask
        if mask.all():
            return self
        return replace(self, cells=self.cells.filter(mask), row_metadata=self.row_metadata.filter(mask))

    def add_notices(self, *notices: Message) -> Self:
        return replace(self, notices=(*self.notices, *notices))

    def find_column(self, column: str) -> str | None:
        """Return the header that matches `column`, ignoring width, case, spaces and underscores."""
        return column if column in self._headers else self._header_by_folded_name.get(fold_name(column))

    @cached_property
    def _headers(self) -> frozenset[str]:
        """Cached, since `cells.columns` builds a new list on each access."""
        return frozenset(self.cells.columns)

    @cached_property
    def _header_by_folded_name(self) -> dict[str, str]:
        return {fold_name(header): header for header in reversed(self.cells.columns)}

    def require_column(self, column: str) -> str:
        """Return the header that matches `column`, or raise `InputError` with the closest one."""
        if (header := self.find_column(column)) is not None:
            return header
        if close_matches := get_close_matches(fold_name(column), self._header_by_folded_name, n=1):
            suggestion = self._header_by_folded_name[close_matches[0]]
            raise InputError(Message("data.misspelled_column", source=self.name, column=column, suggestion=suggestion))
        headers = [header[:MAX_QUOTED_LENGTH] for header in self.cells.columns[:_MAX_LISTED_COLUMN_COUNT]]
        raise InputError(Message("data.unknown_column", source=self.name, column=column, headers=headers))

    def has_values(self, column: str) -> bool:
        """Return whether the column has scalar cells that are not all blanks or placeholders."""
        cells = self.cells[self.require_column(column)]
        if cells.dtype != pl.String:
            return not cells.dtype.is_nested() and cells.dtype != pl.Object and cells.count() > 0
        if len(cells) and not is_placeholder_cell(cells[0]):  # Polars would compile its pattern again for each column.
            return True
        return not is_placeholder(cells.head(100)).all() or not is_placeholder(cells.unique()).all()

    def get_texts(self, column: str) -> pl.Series:
        """Return the cells as raw strings. A blank is the empty string."""
        cells = self.cells[self.require_column(column)]
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            raise InputError(Message("data.nested_column", source=self.name, column=column))
        if cells.dtype.is_float():  # pandas stores integers as floats once one is missing.
            cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        cells = cells.cast(pl.String).alias(column)
        return cells.fill_null("") if cells.has_nulls() else cells

    def get_categories(self, column: str) -> pl.Series:
        """Return the cells as stripped strings. A blank is null."""
        cells = self.get_texts(column).str.strip_chars()
        return cells.set(cells.is_in(["", "--"]), None)

    def resolve_paths(self, column: str) -> pl.Series:
        """Return absolute paths. A blank is null, and a URL is unchanged, so that a later error can quote it."""
        path_chunks = []
        for source, cells in self._split_by_source(column, self.get_categories(column)):
            directory = source.base_directory.absolute()
            local_paths = (cell for cell in cells.drop_nulls().unique() if "://" not in cell)
            path_chunks.append(cells.replace({path: str(directory / path.replace("\\", "/")) for path in local_paths}))
        return pl.concat(path_chunks)

    def parse_flags(self, column: str) -> pl.Series:
        """Parse booleans as 1.0 and 0.0. A blank is null."""
        cells = self.get_categories(column).str.to_lowercase().str.strip_suffix(".0")
        flags = cells.replace_strict(_FLAG_BY_TEXT, default=None)
        self.reject_invalid_cells(column, flags.is_null() & cells.is_not_null(), "data.not_a_flag")
        return flags

    def is_numeric(self, column: str) -> bool:
        """Return whether the column has values and all of them are numbers."""
        first_cell = next(iter(self.cells[self.require_column(column)].head(1)), None)
        if (
            isinstance(first_cell, str)
            and not is_placeholder_cell(first_cell)
            and not any(map(str.isnumeric, first_cell))
        ):
            return False  # Parsing compiles several patterns for each column of text.
        numbers, invalid_mask = self.try_parse_numbers(column)
        return numbers.count() > 0 and not invalid_mask.any()

    def try_parse_numbers(self, column: str, *, is_integer: bool = False) -> tuple[pl.Series, pl.Series]:
        """Return the numbers, null for any other cell, and a mask of the cells that are neither numbers nor blank."""
        cells = self.cells[self.require_column(column)].alias(column)
        cells = cells if cells.dtype.is_numeric() or cells.dtype == pl.String else self.get_categories(column)
        chunks = [
            parse_number_cells(
                chunk, source.decimal_mark, is_mark_explicit=source.is_decimal_mark_explicit, is_integer=is_integer
            )
            for source, chunk in self._split_by_source(column, cells)
        ]
        return pl.concat(numbers for numbers, _ in chunks), pl.concat(invalid_mask for _, invalid_mask in chunks)

    def parse_numbers(self, column: str, *, is_integer: bool = False) -> pl.Series:
        """Parse finite numbers. A blank is null, and any other cell raises `InputError`."""
        numbers, invalid_mask = self.try_parse_numbers(column, is_integer=is_integer)
        if invalid_mask.any() and is_ambiguous_number(self.get_texts(column).filter(invalid_mask)[0]):
            self.reject_invalid_cells(column, invalid_mask, "data.ambiguous_decimal_mark")
        self.reject_invalid_cells(column, invalid_mask, "data.not_a_number")
        return numbers

    def parse_nonnegative_numbers(self, column: str, *, is_integer: bool = False) -> pl.Series:
        numbers = self.parse_numbers(column, is_integer=is_integer)
        self.reject_invalid_cells(column, numbers < 0, "data.negative_value")
        return numbers

    def parse_counts(self, column: str) -> pl.Series:
        """Parse an additive metric. A blank is zero; null remains only where an export lacks the metric."""
        header = self.require_column(column)
        if self.is_export and header in self.list_role_columns(*METRIC_ROLES):
            return self.cells[header].alias(column)
        return self.parse_nonnegative_numbers(column).fill_null(0)

    def parse_dates(self, column: str) -> pl.Series:
        """Return the first day of each cell's date range. A blank is null."""
        return self.parse_date_ranges(column)["first_day"].alias(column)

    def parse_date_ranges(self, column: str) -> pl.DataFrame:
        """Return each cell's `first_day` and `last_day`."""
        cells = self.cells[self.require_column(column)]
        if cells.dtype in (pl.Date, pl.Datetime):
            return pl.DataFrame({"first_day": cells.dt.date(), "last_day": cells.dt.date()})
        cells = strip_time_of_day(self.get_categories(column))
        cells = cells.set(is_placeholder(cells), None) if is_placeholder(cells.unique().drop_nulls()).any() else cells
        date_ranges = pl.concat(
            _parse_source_date_ranges(column, source, chunk) for source, chunk in self._split_by_source(column, cells)
        )
        self.reject_invalid_cells(column, date_ranges["first_day"].is_null() & cells.is_not_null(), "data.not_a_date")
        return date_ranges

    def _split_by_source(self, column: str, cells: pl.Series) -> Iterator[tuple[SourceMetadata, pl.Series]]:
        """Yield each source's consecutive cells, since each has its own directory, decimal mark and day order."""
        joined_source = self.source_by_joined_column.get(self.require_column(column))
        if joined_source or len(self.sources) == 1 or cells.is_empty():
            yield joined_source or self.sources[0], cells
            return
        start = 0
        for length, source_index in self.source_indices.rle().struct.unnest().iter_rows():
            yield self.sources[source_index], cells[start : start + length]
            start += length

    def locate_row(self, row_index: int) -> Message:
        """Return the row's file and its row number there."""
        source = self.sources[self.source_indices[row_index]]
        return Message("data.row_location", source=source.name, row=self.row_metadata["row"][row_index])

    def reject_invalid_cells(self, column: str, invalid_mask: pl.Series, code: str, **parameters: object) -> None:
        """Raise the message `code` for the first invalid cell. It also gets `location`, `column` and `value`."""
        if invalid_mask.any():
            row_index = invalid_mask.arg_true()[0]
            joined_source = self.source_by_joined_column.get(self.require_column(column))
            location = joined_source.name if joined_source else self.locate_row(row_index)
            value = self.get_texts(column)[row_index][:MAX_QUOTED_LENGTH]
            raise InputError(Message(code, location=location, column=column, value=value, **parameters))


def _parse_source_date_ranges(column: str, source: SourceMetadata, cells: pl.Series) -> pl.DataFrame:
    distinct_cells = cells.drop_nulls().unique(maintain_order=True).to_list()
    day_order, *other_orders = infer_day_orders(distinct_cells, source.title_lines, list(source.day_orders))
    range_by_cell = {cell: bounds for cell in distinct_cells if (bounds := parse_date_range(cell, day_order))}
    if other_orders and len(range_by_cell) == len(distinct_cells):
        raise InputError(describe_ambiguous_day_order(source.name, column, distinct_cells[0]))

    def map_cells_to_bound(bound_index: int) -> pl.Series:
        days = pl.Series([bounds[bound_index] for bounds in range_by_cell.values()], dtype=pl.Date)
        return cells.replace_strict(list(range_by_cell), days, default=None, return_dtype=pl.Date)

    return pl.DataFrame({"first_day": map_cells_to_bound(0), "last_day": map_cells_to_bound(1)})


def describe_ambiguous_day_order(source_name: SourceName, column: str, example_cell: str) -> Message:
    return Message("data.ambiguous_day_order", source=source_name, column=column, value=example_cell.strip())
