"""Winner and loser pairs, as a rating for each creative within the set of creatives that it was compared with."""

from dataclasses import replace

import numpy as np
import polars as pl

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message, log_warning
from adwhy.data.ad_identity import factorize_columns
from adwhy.data.connected_components import find_connected_rows
from adwhy.data.input_rows import InputRows, build_input_rows
from adwhy.data.roles import ColumnRoles
from adwhy.data.row_groups import list_campaign_and_ad_set_columns
from adwhy.data.table import Table
from adwhy.stats.arrays import Floats, Ints


def rate_pair_creatives(
    table: Table, roles: ColumnRoles, numeric_columns: set[str]
) -> tuple[InputRows, pl.DataFrame, Ints]:
    """Return each distinct creative's inputs, its outcome, and its group's ID.

    `table` has a row for each side of a pair. The outcome's columns are `preference`, the rating; `losers`, the index
    of the other creative of each pair that this one won; and `day`, if the pairs have dates.
    """
    rows = build_input_rows(_align_input_columns(table, roles), roles, numeric_columns)
    group_columns = [*table.list_role_columns("within"), *list_campaign_and_ad_set_columns(table)]
    keys = [table.get_categories(column) for column in group_columns]
    date_column = table.get_role_column("date")
    days = [table.parse_dates(date_column).alias("day")] if date_column else []
    side_ids = factorize_columns([*keys, *days, *rows.inputs.with_columns(pl.col(pl.String).str.strip_chars())])[
        1
    ].reshape(-1, 2)
    row_indices = _select_usable_pairs(table, rows, roles, side_ids)
    first_indices, creative_indices = factorize_columns([pl.Series(side_ids.ravel()[row_indices])])
    winner_indices, loser_indices = creative_indices.reshape(-1, 2).T
    pair_group_ids = find_connected_rows([pl.Series(winner_indices), pl.Series(loser_indices)])
    losers = pl.DataFrame({"creative": winner_indices, "losers": loser_indices}).group_by("creative").agg("losers")
    outcomes = pl.DataFrame(
        {"creative": np.arange(len(first_indices)), "preference": compute_ratings(winner_indices, loser_indices)}
    ).join(losers, on="creative", how="left", maintain_order="left")
    outcomes = outcomes.with_columns(cells[row_indices[first_indices]] for cells in days if cells.count())
    return rows.take(row_indices[first_indices]), outcomes, pair_group_ids[first_indices // 2]


def compute_ratings(winner_indices: Ints, loser_indices: Ints) -> Floats:
    """Return each creative's rating, by a ridge regression in which a winner exceeds its loser by 1.

    A win over a strong creative counts for more, and repeated or contradictory pairs are averaged. The ratings of a
    connected set sum to 0.
    """
    from scipy import sparse
    from scipy.sparse.linalg import lsqr

    pair_count = len(winner_indices)
    coordinates = (np.tile(np.arange(pair_count), 2), np.concatenate([winner_indices, loser_indices]))
    design = sparse.csr_array((np.repeat([1.0, -1.0], pair_count), coordinates))
    return np.asarray(lsqr(design, np.ones(pair_count), damp=1.0, atol=1e-10, btol=1e-10)[0]).round(8)


def _select_usable_pairs(table: Table, rows: InputRows, roles: ColumnRoles, side_ids: Ints) -> Ints:
    """Return the row indices of the pairs whose sides are both given and differ. `side_ids` is (pair_count, 2)."""
    content_columns = (*roles.text, *roles.media) or roles.field
    has_content = pl.any_horizontal(pl.col(*content_columns).cast(pl.String).str.strip_chars().fill_null("") != "")
    is_usable = rows.inputs.select(has_content).to_numpy().reshape(-1, 2).all(axis=1)
    is_usable &= side_ids[:, 0] != side_ids[:, 1]
    if not is_usable.any():
        raise InsufficientDataError(Message("data.no_usable_pairs", source=table.name))
    if not is_usable.all():
        location = table.locate_row(2 * int(is_usable.argmin()))
        log_warning(Message("data.pairs_skipped", count=int((~is_usable).sum()), location=location))
    return np.flatnonzero(np.repeat(is_usable, 2))


def _align_input_columns(table: Table, roles: ColumnRoles) -> Table:
    """Give the pairs the columns of `roles`, which may come from a table of counts. An absent input is blank."""
    cells = table.cells
    for role in ("text", "image", "video"):
        inputs = roles.text_inputs if role == "text" else [(column,) for column in getattr(roles, role)]
        own_columns = table.list_role_columns(role)
        if not own_columns or not inputs or any(map(table.find_column, getattr(roles, role))):
            continue
        if len(inputs) > 1 or len(own_columns) > 1:
            columns = [columns[0] for columns in inputs]
            raise InputError(Message("data.ambiguous_pair_input", source=table.name, columns=columns))
        cells = cells.rename({own_columns[0]: inputs[0][0]})
    table = replace(table, cells=cells)
    tag_fields = roles.tags.field_names if roles.tags and table.get_role_column("ad_name") else ()
    absent_columns = [column for column in (*roles.inputs, *roles.within) if not table.find_column(column)]
    blank_columns = (pl.lit("").alias(column) for column in absent_columns if column not in tag_fields)
    return replace(table, cells=cells.with_columns(blank_columns))
