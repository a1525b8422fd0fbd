"""Resolve name conflicts between a user's columns and the output columns."""

import polars as pl


def rename_conflicting_columns(frame: pl.DataFrame, output_columns: set[str]) -> pl.DataFrame:
    """Prefix with `input_` each column of `frame` that is named like one of `output_columns`."""
    for column in sorted(output_columns.intersection(frame.columns)):
        new_name = column
        while new_name in frame.columns:
            new_name = f"input_{new_name}"
        frame = frame.rename({column: new_name})
    return frame
