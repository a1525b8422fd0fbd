"""Hash the training rows, so that an evaluation can recognize them."""

import hashlib

import numpy as np
import polars as pl

from adwhy.data.creatives import Creatives, normalize_ad_text
from adwhy.data.input_rows import InputRows
from adwhy.data.roles import ColumnRoles
from adwhy.stats.arrays import Ints


def hash_rows(rows: InputRows, roles: ColumnRoles) -> Ints:
    """Hash each row's inputs and group, shape (row_count,).

    The result is empty for a labeled table of fields alone, in which different rows can be equal.
    """
    if roles.target_columns and not (roles.text or roles.media):
        return np.zeros(0, dtype=np.int64)
    columns = [
        *(normalize_ad_text(rows.inputs[column]) for column in roles.text),
        *(rows.inputs[column].str.extract(r"([^/\\]*)$") for column in roles.media),
        # Drafts and later exports may lack the optional fields.
        *(rows.inputs[column] for column in roles.field if column not in roles.optional),
        *rows.group_columns,
        pl.repeat("", len(rows), eager=True),
    ]
    joined = pl.select(pl.concat_str([cells.cast(pl.String).fill_null("") for cells in columns], separator="\x1f"))
    return _hash_strings(joined.to_series())


def hash_cells(cells: pl.Series) -> Ints:
    """Hash each string of `cells`, ignoring width, case and whitespace; shape (row_count,)."""
    return _hash_strings(normalize_ad_text(cells))


def hash_identifying_cells(creatives: Creatives, roles: ColumnRoles) -> Ints:
    """Return the distinct hashes of the texts, ad names and groups, which identify a creative under any other roles."""
    columns = [*(creatives.rows.inputs[column] for column in roles.text), *creatives.rows.group_columns]
    columns += [creatives.metrics["ad_name"].drop_nulls()] if "ad_name" in creatives.metrics else []
    return np.unique(np.concatenate([np.zeros(0, np.int64), *(hash_cells(cells.unique()) for cells in columns)]))


def _hash_strings(strings: pl.Series) -> Ints:
    digests = (hashlib.blake2b(string.encode(), digest_size=8).digest() for string in strings)
    return np.frombuffer(b"".join(digests), dtype="<i8")
