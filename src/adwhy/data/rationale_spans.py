"""Parse rationale annotations: the spans of a text that annotators marked as the reason for its label."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.stats.arrays import Bools

CharacterSpan = tuple[int, int]
"""Start and end offsets, in code points of the raw cell."""


def parse_rationale_spans(table: Table, rationale_column: str, text_column: str) -> list[list[CharacterSpan]]:
    """Return each row's spans in `text_column`. A row without an annotation has none."""
    cells = table.cells[table.require_column(rationale_column)]
    cells = cells if cells.dtype.is_nested() else table.get_texts(rationale_column)
    spans_by_row = []
    for row_index, (cell, text) in enumerate(zip(cells.to_list(), table.get_texts(text_column), strict=True)):
        if (spans := _parse_cell_spans(cell, text)) is None:
            location = table.locate_row(row_index)
            raise InputError(
                Message("data.invalid_rationale", location=location, column=rationale_column, text_column=text_column)
            )
        spans_by_row.append(spans)
    if not any(spans_by_row):
        raise InputError(
            Message("data.empty_rationales", source=table.name, column=rationale_column, text_column=text_column)
        )
    return spans_by_row


def compute_rationale_mask(word_spans: Sequence[CharacterSpan], rationale_spans: Sequence[CharacterSpan]) -> Bools:
    """Return whether the rationale covers at least half of each word, shape (word_count,).

    A selection often includes a letter of a neighboring word by accident.
    """
    starts, ends = np.array(word_spans, dtype=int).reshape(-1, 2).T
    character_mask = np.zeros(ends.max(initial=0), dtype=bool)
    for start, end in rationale_spans:
        character_mask[start:end] = True
    cumulative_counts = np.append(0, np.cumsum(character_mask))
    return np.asarray(2 * (cumulative_counts[ends] - cumulative_counts[starts]) >= ends - starts)


def _parse_cell_spans(cell: Any, text: str) -> list[CharacterSpan] | None:
    """Parse a quote, or a list of quotes and offsets. Return None if the cell is invalid."""
    annotations = cell
    if isinstance(cell, str):
        quote = cell.strip()
        annotations = [quote] if quote else []
        if quote.startswith("[") and quote not in text:
            with suppress(ValueError, RecursionError):
                annotations = json.loads(quote)
    spans = [_parse_annotation(annotation, text) for annotation in annotations or []]
    return None if None in spans else list(filter(None, spans))


def _parse_annotation(annotation: Any, text: str) -> CharacterSpan | None:
    match annotation:
        case str(quote):
            return _find_quote_span(quote.strip(), text)
        case [int(start), int(end)] | {"start": int(start), "end": int(end)} if 0 <= start < end <= len(text):
            return start, end
    return None


def _find_quote_span(quote: str, text: str) -> CharacterSpan | None:
    """Find the first occurrence at word boundaries, else the first occurrence."""
    match = re.search(rf"(?<!\w){re.escape(quote)}(?!\w)", text) or re.search(re.escape(quote), text)
    return match.span() if match and quote else None
