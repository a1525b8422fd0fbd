"""The columns of a table that checks read, found by their headers unless an option names them."""

from collections.abc import Sequence

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import Table

PRODUCT_HEADERS = (
    *("product id", "item id", "content id", "sku", "product", "商品ID", "商品"),
    *("final url", "final urls", "link", "url", "website url", "web url", "landing page", "最終ページURL", "リンク"),
)
AUTHOR_HEADERS = (
    *("author", "creator", "influencer", "reviewer", "reviewer name", "username", "handle", "user"),
    *("投稿者", "投稿者名", "ユーザー名"),
)
BRAND_HEADERS = ("brand", "sponsor", "ブランド")
TEXT_HEADERS = (
    *("review", "review text", "review body", "text", "body", "caption", "post", "content", "comment"),
    *("レビュー", "口コミ", "本文", "投稿", "テキスト"),
)


def find_columns(table: Table, headers: Sequence[str], explicit_column: str | None = None) -> list[str]:
    """Return `explicit_column` if it is given, which must exist, and otherwise those of `headers` that exist."""
    if explicit_column:
        return [table.require_column(explicit_column)]
    return list(dict.fromkeys(filter(None, map(table.find_column, headers))))


def read_optional_cells(table: Table, headers: Sequence[str]) -> list[str]:
    """Return the cells of the first of `headers` that exists, or empty strings."""
    columns = find_columns(table, headers)
    return table.get_texts(columns[0]).str.strip_chars().to_list() if columns else [""] * len(table.cells)


def read_side_texts(table: Table, preferred_headers: Sequence[str] = ()) -> list[str]:
    """Return the texts of reviews or examples: a column with a known header, else the one with the most text."""
    lengths = table.cells.select(pl.col(pl.String).str.len_bytes().sum())
    if not lengths.width:
        raise InputError(Message("check.text_column_required", source=table.name))
    longest_column = max(lengths, key=lambda column: column.item()).name
    return read_optional_cells(table, (*preferred_headers, *TEXT_HEADERS, longest_column))


def read_example_labels(table: Table, headers: Sequence[str], min_count: int) -> list[bool]:
    """Return the labels of a table of examples, which needs `min_count` rows of each. Raise `InputError` otherwise."""
    columns = find_columns(table, (*headers, "label", "ラベル"))
    if not columns:
        raise InputError(Message("check.label_column_required", source=table.name, header=headers[0]))
    flags = table.parse_flags(columns[0])
    table.reject_invalid_cells(columns[0], flags.is_null(), "data.not_a_flag")
    positive_count = int(flags.sum())
    if min(positive_count, len(flags) - positive_count) < min_count:
        raise InputError(
            Message(
                "check.too_few_examples",
                source=table.name,
                positive_count=positive_count,
                count=len(flags),
                min_count=min_count,
            )
        )
    return flags.cast(pl.Boolean).to_list()
