"""Recognition of each column's role, and what the roles show about a table."""

import polars as pl

from adwhy.data.table import Table
from adwhy.data.vocabulary import (
    AUXILIARY_ROLES,
    IDENTITY_ROLES,
    METRIC_ROLES,
    MULTI_COLUMN_ROLES,
    ROLES,
    TIME_ROLES,
    HeaderVocabulary,
    detect_language,
    fold_name,
    is_keyword,
)

_SAMPLE_ROW_COUNT = 500
_AD_ROLES = ("impressions", "clicks", "ad_id", "ad_name")


def recognize_columns(table: Table, vocabulary: HeaderVocabulary) -> dict[str, tuple[str, ...]]:
    """Return the headers by role. A single-column role takes its custom header, else the best that has values."""
    columns_by_role: dict[str, tuple[str, ...]] = {}
    all_headers = table.cells.columns
    for role in ROLES:
        is_ad_table = not columns_by_role.keys().isdisjoint(_AD_ROLES)
        if role in AUXILIARY_ROLES and not is_ad_table and role not in vocabulary.custom_headers:
            continue  # Frequency or Budget in a table that is not about ads.
        headers = vocabulary.find_role_headers(role, all_headers)
        custom_headers = select_custom_headers(headers, role, vocabulary)
        if role == "revenue" and len(headers) > 1:  # TikTok writes zeros under the app's or the website's revenue.
            headers.sort(key=lambda header: not _has_nonzero_value(table, header))
        if role not in MULTI_COLUMN_ROLES:
            headers = custom_headers[:1] or next(([header] for header in headers if table.has_values(header)), [])
        if headers and vocabulary.custom_headers.get(role) != ():
            columns_by_role[role] = tuple(filter(set(headers).__contains__, all_headers))
    has_result_type = "result_type" in columns_by_role or "conversions" in vocabulary.custom_headers
    if not has_result_type and is_keyword("results", columns_by_role.get("conversions", ("",))[0]):
        del columns_by_role["conversions"]  # One ad's results may be sales and another's views.
    if "clicks" not in columns_by_role and (interactions_column := _find_search_interactions_column(table)):
        columns_by_role["clicks"] = (interactions_column,)
    return columns_by_role


def select_custom_headers(headers: list[str], role: str, vocabulary: HeaderVocabulary) -> list[str]:
    """Return those of `headers` that the user assigned to `role`."""
    folded_names = set(map(fold_name, vocabulary.custom_headers.get(role, ())))
    return [header for header in headers if fold_name(header) in folded_names]


def _has_nonzero_value(table: Table, column: str) -> bool:
    return table.has_values(column) and table.get_texts(column).str.contains("[1-9]").any()


def _find_search_interactions_column(table: Table) -> str | None:
    """Return Google's interactions column if all campaigns are search campaigns, whose interactions are clicks."""
    interactions_column, type_column = (
        next((header for header in table.cells.columns if is_keyword(keyword, header)), None)
        for keyword in ("interactions", "campaign_type")
    )
    if not interactions_column or not type_column or not table.has_values(type_column):
        return None
    campaign_types = table.get_categories(type_column).drop_nulls().unique()
    return interactions_column if all(is_keyword("search", name) for name in campaign_types) else None


def has_metrics(table: Table) -> bool:
    """Return whether the table holds ad metrics, as opposed to any table with a column called Cost."""
    sample = table.take(pl.int_range(min(_SAMPLE_ROW_COUNT, len(table.cells)), eager=True))
    has_digits = any(
        sample.get_texts(column).str.contains(r"\d|^\W*$").any() for column in table.list_role_columns(*METRIC_ROLES)
    )
    return has_digits and bool(table.list_role_columns("impressions", "clicks", *IDENTITY_ROLES, *TIME_ROLES))


def detect_table_language(table: Table) -> str:
    """Return the locale code of the headers that have roles."""
    headers = table.list_role_columns(*ROLES)
    has_kana_or_kanji = any("\u3040" <= character <= "\u9fff" for header in headers for character in header)
    return detect_language(headers) or ("ja" if has_kana_or_kanji else "en")


def has_japanese_headers(table: Table) -> bool:
    return detect_table_language(table) == "ja"
