"""The words of a table's rows: its search terms, else its copy."""

import polars as pl

from adwhy.data.ad_identity import extract_names
from adwhy.data.table import Table

SEARCH_TERM_HEADERS = (
    *("Search term", "Search terms", "Search query", "Customer search term", "Query", "Queries"),
    *("search_term_view.search_term", "searchTermView.searchTerm", "searchTermText"),
    *("検索語句", "検索クエリ", "検索クエリー", "クエリ", "カスタマーの検索キーワード"),
)


def find_search_term_column(table: Table) -> str | None:
    return next(filter(table.has_values, filter(None, map(table.find_column, SEARCH_TERM_HEADERS))), None)


def list_text_columns(table: Table) -> list[str]:
    if search_term_column := find_search_term_column(table):
        return [search_term_column]
    return list(filter(table.has_values, table.list_role_columns("text")))


def join_text_columns(table: Table, columns: list[str]) -> pl.Series:
    """Return each row's texts, one on a line, or null where it has none."""
    texts = pl.concat_str([extract_names(table, column) for column in columns], separator="\n", ignore_nulls=True)
    return pl.select(text=texts.replace("", None)).to_series()
