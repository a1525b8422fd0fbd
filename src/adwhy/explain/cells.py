"""Split one row's cells into words and fields, and mask some of them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from adwhy.core.results import Part
from adwhy.data.roles import ColumnRoles
from adwhy.preprocessing.tokenization import delete_spans, split_words

MAX_ENCODED_WORD_COUNT = 200_000
"""A limit on `count_encoded_words`. Encoding this many words takes a few seconds."""


def build_word_parts(cells: dict[str, Any], roles: ColumnRoles) -> list[Part]:
    """Return the words of all text inputs, in column order."""
    text_columns = [column for columns in roles.text_inputs for column in columns]
    return [Part(column, *word) for column in text_columns for word in split_words(cells[column])]


def build_field_parts(cells: dict[str, Any], roles: ColumnRoles) -> list[Part]:
    return [Part(column, _format_field_value(cells[column])) for column in roles.field]


def mask_cells(cells: dict[str, Any], masked_parts: Iterable[Part]) -> dict[str, Any]:
    """Delete words from their text, adjacent ones as one span. Any other part sets its whole cell to None."""
    cells = dict(cells)
    spans_by_column: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for part in sorted(masked_parts, key=lambda part: part.start or 0):
        if part.start is None or part.end is None:
            cells[part.column] = None
        elif (spans := spans_by_column[part.column]) and cells[part.column][spans[-1][1] : part.start].isspace():
            spans[-1] = (spans[-1][0], part.end)
        else:
            spans.append((part.start, part.end))
    return cells | {column: delete_spans(cells[column], spans) for column, spans in spans_by_column.items()}


def _format_field_value(value: str | float | None) -> str:
    return f"{value:.12g}" if isinstance(value, float) else value or ""


def count_encoded_words(texts: Iterable[str]) -> int:
    """Count the words encoded to explain `texts`. Removing each word encodes its whole text again."""
    return sum(len(split_words(text)) ** 2 for text in texts)
