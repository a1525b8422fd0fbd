"""JSON and CSV serialization of results."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from adwhy.core.files import write_atomically
from adwhy.core.results import Evaluation, Part, RowExplanation

_FORMULA_PATTERN = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"
_NUMBER_PATTERN = r"^[+-]?(\d[\d,]*\.?\d*|\.\d+)([eE][+-]?\d+)?%?$"


def to_json(record: Any) -> str:
    return json.dumps(record, ensure_ascii=False, allow_nan=False, default=str)


def build_evaluation_record(evaluation: Evaluation) -> dict[str, Any]:
    """Convert to a record that repeats the main outcome's verdict and metrics at the top level."""
    record = asdict(evaluation)
    outcome_name, main_record = next(iter(record["outcomes"].items()))
    return {
        "beats_baseline": main_record["beats_baseline"],
        "outcome": outcome_name,
        "metrics": main_record["metrics"],
        **record,
    }


def build_part_record(part: Part) -> dict[str, Any]:
    """Omit the fields that do not apply. A word's `attention` is kept, and is null for a model without networks."""
    return {
        key: value for key, value in vars(part).items() if value is not None or (part.is_word and key == "attention")
    }


def build_row_record(row: RowExplanation) -> dict[str, Any]:
    parts = list(map(build_part_record, row.parts))
    inputs = {"inputs": list(map(vars, row.inputs))} if row.inputs else {}
    return {"score": row.score, **row.prediction, "parts": parts, **inputs, "method": row.method}


def write_jsonl(records: Iterable[dict[str, Any]], path: Path) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        for record in records:
            # Non-ASCII characters are escaped, because some parsers treat U+2028 and U+2029 as line breaks.
            print(json.dumps(record, allow_nan=False), file=file)


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        _write_csv(frame, temporary_path)


def to_csv_bytes(frame: pl.DataFrame) -> bytes:
    _write_csv(frame, buffer := BytesIO())
    return buffer.getvalue()


def _write_csv(frame: pl.DataFrame, file: Path | BytesIO) -> None:
    """Write UTF-8 with the byte order mark that Excel needs. A leading apostrophe prevents formula injection."""
    headers = _escape_formulas(pl.Series(frame.columns, dtype=pl.String))
    columns = [
        _escape_formulas(_cast_whole_numbers(serialize_nested_cells(cells))).alias(header)
        for cells, header in zip(frame, headers, strict=True)
    ]
    pl.DataFrame(columns).write_csv(file, include_bom=True)


def serialize_nested_cells(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        return pl.Series([None if cell is None else to_json(cell) for cell in cells.to_list()], dtype=pl.String)
    return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells


def _cast_whole_numbers(cells: pl.Series) -> pl.Series:
    """Write 8641969, not 8641969.0. Only whole columns are cast, since readers infer a type from the first rows."""
    if not cells.dtype.is_float():
        return cells
    integers = cells.cast(pl.Int64, strict=False)
    return integers if integers.cast(cells.dtype).equals(cells) else cells


def _escape_formulas(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    return ("'" + cells).zip_with(cells.str.contains(_FORMULA_PATTERN) & ~cells.str.contains(_NUMBER_PATTERN), cells)
