"""Combine the texts of one subject, which are in several rows, into one sequence."""

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.ad_identity import factorize_columns
from adwhy.data.roles import ColumnRoles, Sequences
from adwhy.data.table import Table

MAX_SEQUENCE_LENGTH = 200


def resolve_sequence_roles(table: Table, roles: ColumnRoles) -> ColumnRoles:
    """Give each position of the longest sequence a text column, and pool them as one input."""
    if not roles.subject:
        return roles
    length = int(compute_sequence_steps(table, roles).select(pl.max("back")).item()) + 1
    if length == 1:
        raise InputError(Message("data.no_repeated_subject", source=table.name, column=roles.subject))
    sequences = Sequences(column=roles.text[0], length=min(length, MAX_SEQUENCE_LENGTH))
    return roles.replace(sequences=sequences, text=sequences.column_names, pools=(sequences.column_names,))


def compute_sequence_steps(table: Table, roles: ColumnRoles) -> pl.DataFrame:
    """Return each row's `subject` index, its subject's `latest_row` index, and its distance `back` from that row.

    Rows are ordered by date and time, if there are any, and then by position in the table.
    """
    assert roles.subject
    subjects = table.get_categories(roles.subject)
    table.reject_invalid_cells(roles.subject, subjects.is_null(), "data.missing_subject")
    steps = pl.DataFrame({"subject": factorize_columns([subjects])[1], "day": 0}).with_row_index("row")
    if roles.date and table.find_column(roles.date):
        times = table.get_texts(roles.date).str.extract(r"(\d?\d:\d\d(?::\d\d)?)").str.replace(r"^(\d:)", "0$1")
        steps = steps.with_columns(day=table.parse_dates(roles.date), time=times)
    steps = steps.sort(pl.col("^(day|time)$"), "row", descending=True, nulls_last=True).with_columns(
        back=pl.int_range(pl.len()).over("subject"), latest_row=pl.col("row").first().over("subject")
    )
    return steps.sort("row").select("subject", "back", "latest_row")


def pivot_sequence_inputs(inputs: pl.DataFrame, sequences: Sequences, steps: pl.DataFrame) -> pl.DataFrame:
    """Give every row its subject's latest texts, and the other inputs of that subject's latest row."""
    text_lists = steps.with_columns(text=inputs[sequences.column]).sort("back").group_by("subject").agg("text")
    subject_texts = text_lists.sort("subject").select(
        pl.col("text").list.get(lag, null_on_oob=True).fill_null("").alias(column)
        for lag, column in enumerate(sequences.column_names)
    )
    return inputs[steps["latest_row"]].with_columns(subject_texts[steps["subject"]])


def move_labels_to_latest_rows(targets: pl.DataFrame, table: Table, roles: ColumnRoles) -> pl.DataFrame:
    """Keep each subject's label only on its latest row, whichever of its rows had it."""
    assert roles.label
    steps = compute_sequence_steps(table, roles)
    filled_targets = targets.with_columns(pl.col(*roles.target_columns).drop_nulls().first().over(steps["subject"]))
    is_inconsistent = targets["label"] != filled_targets["label"]
    table.reject_invalid_cells(roles.label, is_inconsistent, "data.inconsistent_subject_label")
    return filled_targets.with_columns(label=pl.when(steps["back"] == 0).then(pl.col("label")))
