"""The reader for JSON and JSON Lines, which hold plain records or saved API responses."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers import limits
from adwhy.readers.formats.api_responses import (
    ApiResponseError,
    JsonObject,
    ResponsePage,
    is_record_list,
    parse_response,
)
from adwhy.readers.formats.grid import Grid, NoRowsError
from adwhy.readers.formats.nested_records import expand_copy_lists, flatten_struct_columns
from adwhy.readers.formats.source_file import SourceFile

_JSON_START_PATTERN = re.compile(
    rb'(?:\s*(?:#|//|```)[^\n]*\n){0,40}\s*(?:(?:\[\s*){0,2}\{\s*"|(?:\[\s*\]|\{\s*\})\s*$)'
)
_VALUE_SEPARATOR_PATTERN = re.compile(r"(?:[\s,]++|(?:#|//|```)[^\n]*+)*+")
"""The text allowed between values: commas, comment lines and Markdown fences."""
_HEAD_BYTE_COUNT = 2**18
_ERROR_RESPONSE_KEYS = {"code", "status", "message", "error"}
"""One object with only these keys is an error response, but several are a table of messages."""
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # Python writes a missing number as NaN.


def matches_source(source: SourceFile) -> bool:
    return bool(_JSON_START_PATTERN.match(source.utf8_content))


def read_grid(source: SourceFile) -> Grid:
    """Read any sequence of objects or of arrays of objects."""
    path = source.path
    if (cells := _read_plain_records(path, source.utf8_content)) is not None:
        return Grid(expand_copy_lists(flatten_struct_columns(cells)), first_row_number=1)
    objects = list(_parse_objects(path, source.utf8_content.decode()))
    is_message_table = len(objects) > 1 and all(item.keys() <= _ERROR_RESPONSE_KEYS for item in objects)
    pages = [None if is_message_table else _parse_page(path, item) for item in objects]
    if pages == [None]:
        pages = [_find_wrapped_records(objects[0], source.vocabulary)]
    records = [
        record for item, page in zip(objects, pages, strict=True) for record in (page.records if page else [item])
    ]
    if not any(records):
        raise NoRowsError(path)
    limits.check_size_limit(path, len(records), limits.MAX_ROW_COUNT, "rows")
    notices: tuple[Message, ...] = ()
    if (last_page := pages[-1]) and last_page.has_next_page:
        notices = (Message("readers.missing_response_pages", source=path),)
    return Grid(_build_frame(records), first_row_number=1, notices=notices)


def _build_frame(records: list[JsonObject]) -> pl.DataFrame:
    """Return records as flat columns. Polars' JSON reader reconciles a key whose type differs between records."""
    return expand_copy_lists(
        flatten_struct_columns(pl.read_json(json.dumps(records).encode(), infer_schema_length=None))
    )


def _read_plain_records(path: Path, content: bytes) -> pl.DataFrame | None:
    """Read a large file without creating Python objects. Return None unless it holds only plain records."""
    if len(content) < _HEAD_BYTE_COUNT:
        return None
    head = content[:_HEAD_BYTE_COUNT].decode(errors="ignore")
    start = head.index("{") if "{" in head else 0
    try:
        first_object, end = _DECODER.raw_decode(head, start)
    except (ValueError, RecursionError):
        return None
    if (
        not isinstance(first_object, dict)
        or first_object.keys() <= _ERROR_RESPONSE_KEYS
        or _parse_page(path, first_object)
    ):
        return None
    is_array = "[" in head[:start]
    if not is_array and "\n" not in head[start:end]:
        limits.check_size_limit(path, content.count(b"\n"), limits.MAX_ROW_COUNT, "rows")
    with suppress(pl.exceptions.PolarsError):  # The fallback, Python's parser, reports the row number.
        cells = (pl.read_json if is_array else pl.read_ndjson)(content, infer_schema_length=None)
        if "error" in first_object or "error" not in cells:
            return cells
    return None


def _parse_objects(path: Path, text: str) -> Iterator[JsonObject]:
    position = 0
    while (separator := _VALUE_SEPARATOR_PATTERN.match(text, position)) and (start := separator.end()) < len(text):
        try:
            value, position = _DECODER.raw_decode(text, start)
            yield from _iterate_objects(value)
        except (ValueError, RecursionError) as error:
            line_end = text.find("\n", start)
            # An unclosed line of JSON Lines fails only on the next line.
            is_one_line = len(text[start:line_end].strip()) > 2
            offset = start if is_one_line and text[start] == "{" else getattr(error, "pos", start)
            row_number = text.count("\n", 0, offset) + 1
            raise InputError(Message("readers.invalid_json", source=path, row=row_number)) from error


def _iterate_objects(value: Any) -> Iterator[JsonObject]:
    if isinstance(value, dict):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _iterate_objects(item)
    else:
        raise ValueError(f"expected an object, got {type(value).__name__}")


def _parse_page(path: Path, response: JsonObject) -> ResponsePage | None:
    try:
        return parse_response(response)
    except ApiResponseError as error:
        raise InputError(Message("readers.api_error_response", source=path, cause=str(error))) from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(Message("readers.invalid_api_response", source=path, cause=str(error))) from error


def _find_wrapped_records(wrapper: JsonObject, vocabulary: HeaderVocabulary) -> ResponsePage | None:
    """Return the records of a custom envelope, such as `{"saved_at": ..., "rows": [...]}`."""
    tables = [
        records
        for records in wrapper.values()
        if records and is_record_list(records) and vocabulary.count_known_headers(_build_frame(records[:1]).columns) > 1
    ]
    return ResponsePage(tables[0]) if len(tables) == 1 else None
