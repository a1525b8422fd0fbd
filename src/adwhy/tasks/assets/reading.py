"""Read an asset report with its metrics, which the reader otherwise masks because they have no total."""

import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path

import polars as pl

from adwhy.data.ad_days import parse_metric_or_null
from adwhy.data.ad_identity import extract_names
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import METRIC_ROLES, find_matching_headers
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, read_table_without_logging

GROUP_COLUMNS = ("campaign", "ad_group", "asset_type", "level")


@cache
def _load_headers() -> dict[str, list[str]]:
    return tomllib.loads((files(__package__) / "headers.toml").read_text(encoding="utf-8"))


def read_asset_table(sources: Sources, roles: ColumnRoles, reader_config: ReaderConfig) -> Table:
    """Give the asset column the text role, with which the reader keeps the metrics."""
    roles = roles.replace(text=roles.text or tuple(_load_headers()["text"]))
    return read_table_without_logging(sources, roles, reader_config)


def find_text_column(table: Table, roles: ColumnRoles) -> str | None:
    """Return the column of asset texts: a recognized one, else the named one if the table has asset types."""
    columns = find_matching_headers(_load_headers()["text"], table.cells.columns)
    if not columns and roles.text and find_matching_headers(_load_headers()["asset_type"], table.cells.columns):
        return table.require_column(roles.text[0])
    return next(iter(columns), None)


def restore_asset_metrics(table: Table, text_column: str, roles: ColumnRoles, reader_config: ReaderConfig) -> Table:
    """Read the asset reports' files again if `table` was read with their metrics masked, as a report's is."""
    if text_column in table.list_role_columns("text"):
        return table
    source_indices = table.source_indices.filter(extract_names(table, text_column).is_not_null()).unique().sort()
    names = (table.sources[index].name for index in source_indices)
    paths = [name for name in names if isinstance(name, Path) and name.is_file()]
    return read_asset_table(paths, roles.replace(text=()), reader_config) if paths else table


def build_asset_rows(table: Table, text_column: str) -> pl.DataFrame:
    """Return the rows that have an asset: `text`, `GROUP_COLUMNS`, its attributes, and `sum_period_rows`'s inputs."""

    def coalesce_columns(*columns: str) -> pl.Expr:
        return pl.coalesce(extract_names(table, column) for column in (*columns, None))

    columns = {field: find_matching_headers(headers, table.cells.columns) for field, headers in _load_headers().items()}
    rows = table.row_metadata.select("first_day", "last_day", "currency").with_columns(
        *(parse_metric_or_null(table, table.get_role_column(role)).alias(role) for role in METRIC_ROLES),
        *(
            coalesce_columns(*columns[field]).alias(field)
            for field in ("asset_type", "level", "pinned_position", "performance_label")
        ),
        text=extract_names(table, text_column),
        campaign=coalesce_columns(*table.list_role_columns("campaign", "campaign_id")),
        ad_group=coalesce_columns(*table.list_role_columns("group", "group_id"), *columns["asset_group"]),
        result_type=pl.lit(None, pl.String),
    )
    is_unpinned = pl.col("pinned_position").str.contains("(?i)^(none|unspecified|unpinned|なし)$")
    return rows.drop_nulls(["text", "impressions"]).with_columns(
        pinned_position=pl.when(~is_unpinned).then("pinned_position")
    )
