"""Conversion of report pages to a typed frame with an export's headers, by the file reader's parsers.

Polars decodes the pages against a schema. Python objects would take twice the time and ten times the memory.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from adwhy.connectors.errors import ApiError
from adwhy.core.messages import Message
from adwhy.data.numbers import parse_number_cells
from adwhy.readers.formats.api_responses import JsonObject
from adwhy.readers.formats.grid import Grid
from adwhy.readers.formats.meta_actions import ACTION_METRIC_HEADERS, expand_action_lists
from adwhy.readers.formats.nested_records import flatten_struct_columns

DAY_HEADER = "Day"
_BATCH_ROW_COUNT = 20_000
_ACTION_LIST_DTYPE = pl.List(pl.Struct({"action_type": pl.String, "value": pl.String}))


@dataclass(frozen=True)
class RowLayout:
    """Maps each header to its field in a record, as a dotted path."""

    day_field: str
    labels: Mapping[str, str]
    metrics: Mapping[str, str]
    """Metrics that every account has. APIs omit zeros."""
    optional_metrics: Mapping[str, str]
    """Metrics that an account may not measure, such as video plays. They are kept only where some row has one."""
    action_lists: tuple[str, ...] = ()
    """Meta's lists, whose metrics are optional too."""

    @property
    def fields(self) -> list[str]:
        return [self.day_field, *self.labels.values(), *self.metrics.values(), *self.optional_metrics.values()]

    @cached_property
    def record_list_dtype(self) -> pl.List:
        lists = dict.fromkeys(self.action_lists, _ACTION_LIST_DTYPE)
        return pl.List(pl.Struct(build_text_schema(self.fields) | lists))


def build_text_schema(paths: Iterable[str]) -> dict[str, Any]:
    """Return the nested schema in which each dotted path is a string. A JSON number is read as its text."""
    child_paths: dict[str, list[str]] = {}
    for path in paths:
        name, _, child_path = path.partition(".")
        child_paths.setdefault(name, []).extend([child_path] * bool(child_path))
    return {name: pl.Struct(build_text_schema(items)) if items else pl.String for name, items in child_paths.items()}


def decode_page(content: bytes, schema: dict[str, Any]) -> JsonObject:
    """Decode the fields of `schema` in a JSON object. A list of records becomes a frame, and an absent field None."""

    def convert_value(column: pl.Series) -> Any:
        if column.dtype == pl.Struct:
            return {field.name: convert_value(field) for field in column.struct.unnest()}
        return column[0].struct.unnest() if column.dtype == pl.List and column.count() else column[0]

    return {column.name: convert_value(column) for column in pl.read_json(content, schema=schema)}


def build_row_frame(pages: Iterable[pl.DataFrame], layout: RowLayout) -> pl.DataFrame:
    """Return a row for each record of `pages`, which have the layout's schema."""
    frames = [_convert_records(records, layout) for records in _iterate_record_batches(pages, layout)]
    rows = pl.concat(frames, how="diagonal")
    return rows.with_columns(pl.col(pl.Float64).fill_null(0))


def _iterate_record_batches(pages: Iterable[pl.DataFrame], layout: RowLayout) -> Iterator[pl.DataFrame]:
    """Yield at least one batch, which may be empty."""
    empty_page = pl.Series(dtype=layout.record_list_dtype.inner).struct.unnest()
    batch, row_count = [empty_page], 0
    for page in pages:
        batch.append(page)
        if (row_count := row_count + len(page)) >= _BATCH_ROW_COUNT:
            yield pl.concat(batch, rechunk=True)
            batch, row_count = [empty_page], 0
    yield pl.concat(batch, rechunk=True)


def _convert_records(records: pl.DataFrame, layout: RowLayout) -> pl.DataFrame:
    cells = flatten_struct_columns(records)
    optional_metrics = dict(layout.optional_metrics)
    if layout.action_lists:
        cells = expand_action_lists(Message("connectors.response"), Grid(cells, first_row_number=1)).cells
        optional_metrics |= {header: header for header in ACTION_METRIC_HEADERS if header in cells}

    def parse_numbers(field: str) -> pl.Series:
        numbers, is_invalid = parse_number_cells(cells[field], "point", is_mark_explicit=True)
        if is_invalid.any():
            raise ApiError("transient", f"a row's {field} is not a number")
        return numbers

    days = cells[layout.day_field].str.head(10).str.to_date("%Y-%m-%d", strict=False)
    if days.has_nulls():
        raise ApiError("transient", f"a row's {layout.day_field} is not a date")
    optional_columns = {header: parse_numbers(field) for header, field in optional_metrics.items()}
    return pl.DataFrame(
        {DAY_HEADER: days}
        | {header: cells[field].replace("-", None) for header, field in layout.labels.items()}
        | {header: parse_numbers(field) for header, field in layout.metrics.items()}
        | {header: values for header, values in optional_columns.items() if values.abs().sum()}
    )
