"""The attributes of pulled ads that belong to no day: status, budgets, copy and pictures."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from adwhy.store.database import Transaction
from adwhy.store.snapshots import Account

_LATEST_VALUES_QUERY = """
    SELECT key_headers, key_values, header, min((version, header_index)) AS sort_key, bool_or(is_image) AS is_image,
        arg_max_null(value, (known_on, version)) AS value
    FROM ad_attributes WHERE platform = $1 AND account_id = $2 AND known_on <= $3 GROUP BY ALL
"""


def update_attributes(
    transaction: Transaction,
    account: Account,
    frame: pl.DataFrame,
    key_columns: Sequence[str],
    image_column: str | None,
    known_on: date,
) -> None:
    """Insert the values that differ from the latest ones."""
    frame = frame.cast(pl.String).drop_nulls(key_columns).unique(key_columns, keep="last", maintain_order=True)
    key_values = frame.select(pl.concat_list(pl.lit(frame[column]) for column in key_columns)).to_series()
    value_frames = [
        pl.DataFrame({"key_values": key_values, "value": column}).with_columns(
            header=pl.lit(column.name), header_index=index, is_image=column.name == image_column
        )
        for index, column in enumerate(frame)
        if column.name not in key_columns
    ]
    if not value_frames:
        return
    transaction.execute(
        f"""
        INSERT INTO ad_attributes BY NAME
        SELECT (SELECT coalesce(max(version), 0) + 1 FROM ad_attributes) AS version, $1 AS platform, $2 AS account_id,
            $3 AS known_on, $4 AS key_headers, frame.*
        FROM frame LEFT JOIN ({_LATEST_VALUES_QUERY}) AS latest USING (key_values, header)
        WHERE frame.value IS DISTINCT FROM latest.value
        """,
        *account,
        known_on,
        list(key_columns),
        frame=pl.concat(value_frames),
    )


def join_attributes(
    transaction: Transaction, account: Account, cells: pl.DataFrame, as_of: date
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """Return `cells` with each ad's attributes as of `as_of`, and the headers of those that are image paths."""
    values = transaction.read_frame(
        f"SELECT * EXCLUDE (sort_key) FROM ({_LATEST_VALUES_QUERY}) WHERE value IS NOT NULL ORDER BY sort_key",
        *account,
        as_of,
    )
    image_headers: list[str] = []
    for key_headers in values["key_headers"].unique(maintain_order=True).to_list():
        if not set(key_headers) <= set(cells.columns):
            continue
        group = values.filter(pl.col("key_headers") == key_headers)
        ads = group.select("key_values").unique().with_row_index("ad_index")
        row_keys = cells.select(key_values=pl.concat_list(pl.lit(cells[key].cast(pl.String)) for key in key_headers))
        ad_indices = row_keys.join(ads, on="key_values", how="left", maintain_order="left")["ad_index"]
        for (header,), rows in group.group_by("header", maintain_order=True):
            column = ads.join(rows, on="key_values", how="left", maintain_order="left")["value"].gather(ad_indices)
            column = column.fill_null(cells[header].cast(pl.String)) if header in cells else column
            cells = cells.with_columns(column.alias(header))
        image_headers += group.filter("is_image")["header"].unique(maintain_order=True).to_list()
    return cells, tuple(image_headers)
