"""Build the link graph from a table of links and the pages' groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import read_log_table
from adwhy.tasks.links.bubbles import LinkGraph
from adwhy.tasks.links.config import LinksConfig

SOURCE_HEADERS = ("source", "from", "source url", "source page", "from url", "リンク元", "リンク元URL")
TARGET_HEADERS = ("target", "destination", "to", "target url", "destination url", "to url", "リンク先", "リンク先URL")
PAGE_HEADERS = ("page", "node", "url", "address", "id", "ページ")
_MAX_LISTED_GROUP_COUNT = 5


@dataclass(frozen=True)
class Site:
    pages: pl.DataFrame
    """`page` and `group`, in the order of the graph's nodes."""
    graph: LinkGraph


def read_site(table: Table, config: LinksConfig, reader_config: ReaderConfig) -> Site:
    """Repeated links count once, and self-links not at all. Links of pages without a group are skipped."""
    columns = {
        "source": _find_link_column(table, config.source, SOURCE_HEADERS, "source"),
        "target": _find_link_column(table, config.target, TARGET_HEADERS, "target"),
    }
    links = pl.DataFrame({end: table.get_categories(column) for end, column in columns.items()}).drop_nulls()
    linked_pages = pl.concat([links["source"], links["target"]]).unique()
    if links.is_empty():
        raise InputError(Message("links.no_known_links", source=table.name))
    if config.match is None:
        pages = _read_pages(config, reader_config.replace(sheet=None))
    else:
        pages = _match_pages(linked_pages, config.match, table)
    pages = pages.sort("page")
    links = links.filter(pl.col("source") != pl.col("target")).unique()
    indices = links.select(pl.all().replace_strict(pages["page"], range(len(pages)), default=None)).drop_nulls()
    if indices.is_empty():
        raise InputError(Message("links.no_known_links", source=table.name))
    if skipped_count := len(links) - len(indices):
        example = linked_pages.filter(~linked_pages.is_in(pages["page"].implode())).min()
        log_warning(Message("links.links_skipped", count=skipped_count, example=example))
    adjacency = sparse.csr_array((np.ones(len(indices)), tuple(indices.to_numpy().T)), shape=(len(pages), len(pages)))
    return Site(pages, LinkGraph(adjacency, (pages["group"] == pages["group"].max()).to_numpy()))


def _find_header(table: Table, explicit_column: str | None, headers: Sequence[str]) -> str | None:
    if explicit_column:
        return table.require_column(explicit_column)
    return next(filter(None, map(table.find_column, headers)), None)


def _find_link_column(table: Table, explicit_column: str | None, headers: Sequence[str], option_name: str) -> str:
    if (column := _find_header(table, explicit_column, headers)) is None:
        raise InputError(Message(f"links.missing_{option_name}", source=table.name, headers=table.cells.columns[:20]))
    return column


def _match_pages(names: pl.Series, text: str, table: Table) -> pl.DataFrame:
    is_match = names.str.contains(text, literal=True)
    if is_match.all() or not is_match.any():
        raise InputError(
            Message("links.one_group", source=table.name, text=text, count=is_match.sum(), total_count=len(names))
        )
    return pl.DataFrame({"page": names, "group": is_match.replace_strict({True: text, False: f"not {text}"})})


def _read_pages(config: LinksConfig, reader_config: ReaderConfig) -> pl.DataFrame:
    table = read_log_table(config.pages, reader_config, (config.page, config.group, *PAGE_HEADERS))
    page_column = _find_header(table, config.page, PAGE_HEADERS) or table.cells.columns[0]
    columns = [table.require_column(config.group)] if config.group else _list_binary_columns(table, page_column)
    if len(columns) != 1:
        raise InputError(Message("links.group_column_required", source=table.name, count=len(columns)))
    pages = pl.DataFrame({"page": table.get_categories(page_column), "group": table.get_categories(columns[0])})
    is_conflict = pl.col("page").is_not_null() & (pl.col("group").drop_nulls().n_unique().over("page") > 1)
    table.reject_invalid_cells(page_column, pages.select(is_conflict).to_series(), "links.conflicting_groups")
    pages = pages.drop_nulls().unique()
    if len(groups := pages["group"].unique().sort()) != 2:
        examples = groups.head(_MAX_LISTED_GROUP_COUNT).to_list()
        raise InputError(
            Message(
                "links.two_groups_required", source=table.name, column=columns[0], count=len(groups), values=examples
            )
        )
    return pages


def _list_binary_columns(table: Table, page_column: str) -> list[str]:
    return [
        column
        for column in table.cells.columns
        if column != page_column
        and table.has_values(column)
        and table.get_categories(column).drop_nulls().n_unique() == 2
    ]
