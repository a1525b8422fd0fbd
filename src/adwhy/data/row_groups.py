"""Group an export's rows by ad and by campaign."""

import polars as pl

from adwhy.data.ad_identity import compute_ad_keys, extract_platforms, factorize_columns, normalize_names
from adwhy.data.table import Table


def list_campaign_and_ad_set_columns(table: Table) -> list[str]:
    """Return at most one column for each, preferring the name to the ID."""
    return [*table.list_role_columns("campaign", "campaign_id")[:1], *table.list_role_columns("group", "group_id")[:1]]


def count_ads(table: Table, row_mask: pl.Series) -> int:
    """Count the distinct ads among the rows where `row_mask` is true."""
    return compute_ad_keys(table.take(row_mask)).n_unique() if row_mask.any() else 0


def compute_campaign_keys(table: Table) -> pl.Series:
    """Number the rows' campaigns. Without a campaign column, each account is one campaign."""
    columns = (*table.list_role_columns("account"), *table.list_role_columns("campaign", "campaign_id")[:1])
    names = (normalize_names(table, column) for column in columns)
    _, campaign_keys = factorize_columns([extract_platforms(table), table.row_metadata["currency"], *names])
    return pl.Series("campaign", campaign_keys)
