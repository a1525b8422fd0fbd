"""The keys by which the rows of a joined table are matched to the rows of an export."""

from dataclasses import dataclass

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.ad_identity import extract_names, normalize_names
from adwhy.data.table import Table
from adwhy.data.vocabulary import IDENTITY_ROLES


@dataclass(frozen=True)
class JoinSource:
    """A table from the `creatives` option, with the roles that it is joined by."""

    table: Table
    key_roles: tuple[str, ...]

    def compute_keys(self, table: Table) -> pl.Series:
        """Return the join key of each row of `table`; null where the row has no ID or name."""
        *parent_names, ad_names = (normalize_names(table, table.get_role_column(role)) for role in self.key_roles)
        parts = (*(names.fill_null("") for names in parent_names), ad_names)
        return pl.select(key=pl.concat_str(parts, separator="\x1f")).to_series()

    @property
    def metric_roles(self) -> list[str]:
        """The metrics that it supplies. Empty if it has impressions: it is then another export of the same metrics."""
        has_metrics = self.table.is_export and not self.table.get_role_column("impressions")
        return [role for role in ("conversions", "revenue") if has_metrics and self.table.get_role_column(role)]


def find_key_roles(table: Table, joined_table: Table) -> tuple[str, ...]:
    """Return the roles to join by: the ad ID, else the shared names. Empty if the tables share neither."""
    shared_roles = [
        role for role in IDENTITY_ROLES[1:] if role in table.columns_by_role and role in joined_table.columns_by_role
    ]
    if "ad_id" in shared_roles and (
        "ad_name" not in shared_roles or all(map(_has_complete_ad_ids, (table, joined_table)))
    ):
        return ("ad_id",)
    name_roles = tuple(role for role in shared_roles if role != "ad_id")
    return () if "ad_name" not in name_roles and joined_table.list_role_columns("ad_id", "ad_name") else name_roles


def _has_complete_ad_ids(table: Table) -> bool:
    return not extract_names(table, table.get_role_column("ad_id")).has_nulls()


def build_join_source(table: Table, joined_table: Table) -> JoinSource:
    """Choose the join keys. Raise `InputError` if `joined_table` matches no row of `table`."""
    if not (key_roles := find_key_roles(table, joined_table)):
        raise InputError(Message("readers.no_join_key", source=joined_table.name, export=table.name))
    source = JoinSource(joined_table, key_roles)
    if not match_keys(source.compute_keys(joined_table), source.compute_keys(table)).any():
        column = joined_table.get_role_column(key_roles[-1])
        raise InputError(Message("readers.no_matching_ads", source=joined_table.name, export=table.name, column=column))
    return source


def match_keys(keys: pl.Series, other_keys: pl.Series) -> pl.Series:
    """Return whether each of `keys` is among `other_keys`. A null key matches nothing."""
    return keys.is_in(other_keys.drop_nulls().unique().implode()).fill_null(False)
