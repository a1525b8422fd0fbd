"""Flattening of nested objects and of lists of ad copy."""

import re

import polars as pl

_COPY_LIST_HEADER_PATTERN = re.compile(r"(?i)responsive_?\w+ad\.(headline|description)s$")


def flatten_struct_columns(cells: pl.DataFrame) -> pl.DataFrame:
    """Unnest objects into columns such as `metrics.clicks`. Airbyte wraps each whole row in an object."""
    if cells.schema.get("_airbyte_data") == pl.Struct:
        cells = cells.select("_airbyte_data").unnest("_airbyte_data")
    while struct_columns := [column for column, dtype in cells.schema.items() if dtype == pl.Struct]:
        cells = cells.unnest(struct_columns, separator=".")
    return cells


def expand_copy_lists(cells: pl.DataFrame) -> pl.DataFrame:
    """Add `Headline 1`, `Description 1` and so on for the lists of text assets of Google's responsive ads."""
    texts_by_header: dict[str, list[pl.Expr]] = {}
    for header, dtype in cells.schema.items():
        match = _COPY_LIST_HEADER_PATTERN.search(header)
        if match and "text" in list_struct_fields(dtype):
            for index in range(cells.select(pl.col(header).list.len().max()).item() or 0):
                text = pl.col(header).list.get(index, null_on_oob=True).struct.field("text")
                texts_by_header.setdefault(f"{match[1].title()} {index + 1}", []).append(text)
    return cells.with_columns(
        pl.coalesce(texts).alias(header) for header, texts in texts_by_header.items() if header not in cells
    )


def list_struct_fields(dtype: pl.DataType) -> list[str]:
    """Return the keys of the objects in a list column; empty for a column of any other type."""
    if isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
        return [field.name for field in dtype.inner.fields]
    return []
