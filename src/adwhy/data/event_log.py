"""A log of who had which item when: a shop's order export, ratings, views or ad exposures."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from typing import Annotated, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from adwhy.core.config import Config
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import define_column_option
from adwhy.data.table import Table
from adwhy.data.timestamps import parse_timestamps
from adwhy.stats.arrays import Floats, Ints

_NAME_SAMPLE_SIZE = 20_000
_ESCAPED_INTEGER_PATTERN = r"^'?(\d+)(?:\.0)?$"
_ROUNDED_ID_PATTERN = r"^\d[.,]\d+E\+\d\d$"
"""A long ID that a spreadsheet saved as 1.23457E+12, which would merge different users or items."""


class EventColumns(Config):
    """The columns of a log. Each is recognized from the headers unless named."""

    user: Annotated[str | None, define_column_option("Who: a customer ID or an e-mail address.")] = None
    item: Annotated[str | None, define_column_option("What: a product or a creative.")] = None
    date: Annotated[str | None, define_column_option("When: a date, a date and time, or Unix seconds.")] = None


@dataclass(frozen=True)
class EventLog:
    """Events in time order. Ties keep the order of the files."""

    table: Table
    """The events' rows, aligned with the arrays, for reading any other column."""
    header_by_role: Mapping[str, str]
    """The roles are those of `event_headers.toml`."""
    user_ids: pl.Series
    """The distinct users, in order of their first event."""
    user_indices: Ints
    item_ids: pl.Series
    """The distinct items, in order of their first event. A log without items has one, the empty string."""
    item_indices: Ints
    times: NDArray[np.datetime64]
    """In microseconds, without a time zone."""

    @property
    def has_items(self) -> bool:
        return "item" in self.header_by_role

    @cached_property
    def seconds(self) -> Floats:
        """The times as seconds since 1970."""
        return self.times.astype(np.int64) / 1e6

    @cached_property
    def item_names(self) -> pl.Series:
        """Each item's latest name, aligned with `item_ids`; its ID where it has none."""
        if "item_name" not in self.header_by_role:
            return self.item_ids
        names = self.table.get_categories(self.header_by_role["item_name"])
        rows = pl.DataFrame({"item": self.item_indices, "name": names})
        latest_names = rows.group_by("item").agg(pl.col("name").drop_nulls().last()).sort("item")["name"]
        return latest_names.fill_null(self.item_ids)

    def parse_amounts(self, column: str | None = None) -> Floats | None:
        """Return each event's revenue, or None if the log has none. An order's total counts on its first row only."""
        table, headers = self.table, self.header_by_role
        header = table.require_column(column) if column else headers.get("order_total") or headers.get("line_total")
        if header is None:
            if "unit_price" not in headers:
                return None
            quantities = table.parse_numbers(headers["quantity"]).fill_null(1) if "quantity" in headers else 1
            return (table.parse_numbers(headers["unit_price"]).fill_null(0) * quantities).to_numpy()
        amounts = table.parse_numbers(header)
        if header == headers.get("order_total") and "order" in headers:
            rows = pl.DataFrame({"order": table.get_categories(headers["order"]), "amount": amounts})
            order, amount = pl.col("order"), pl.col("amount")
            # A total that differs between an order's rows is each row's own.
            repeats_total = rows.select((order.is_null() | (amount.drop_nulls().n_unique().over(order) <= 1)).all())
            is_repeat = ~amount.is_first_distinct().over(order) & order.is_not_null() & repeats_total.item()
            amounts = rows.select(pl.when(~is_repeat).then(amount)).to_series()
        return amounts.fill_null(0).to_numpy()


@cache
def load_event_vocabulary() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("event_headers.toml").read_text(encoding="utf-8"))


def parse_event_log(table: Table, columns: EventColumns, *, requires_item: bool = False) -> EventLog:
    """Index the table's events. Rows that are skipped add a notice to the log's `table`."""
    headers = _resolve_headers(table, columns, requires_item=requires_item)
    table = _fill_order_cells(table, headers)
    table = _skip_rows(table, _find_cancelled_rows(table, headers), "data.cancelled_events_skipped")
    for role in ("user", "item", "date") if requires_item else ("user", "date"):
        is_blank = table.get_categories(headers[role]).is_null()
        table = _skip_rows(table, is_blank, "data.incomplete_events_skipped", column=headers[role])
    events = pl.DataFrame(
        {
            "user": normalize_user_ids(normalize_ids(table, headers["user"])),
            "item": normalize_ids(table, headers["item"]).fill_null("") if "item" in headers else "",
            "time": parse_timestamps(table, headers["date"]),
            "source": table.source_indices,
        }
    ).with_row_index("row")
    table.reject_invalid_cells(headers["date"], events["time"].is_null(), "data.not_a_date")
    if len(table.sources) > 1:
        is_first_source = pl.col("source") == pl.col("source").min().over("user", "item", "time")
        if repeated_count := len(events) - len(events := events.filter(is_first_source)):
            table = table.add_notices(Message("data.repeated_events_skipped", source=table.name, count=repeated_count))
    events = events.sort("time", maintain_order=True)
    return EventLog(
        table.take(events["row"].cast(pl.Int64).to_numpy()),
        headers,
        *_factorize_ids(events["user"]),
        *_factorize_ids(events["item"]),
        events["time"].to_numpy(),
    )


def normalize_ids(table: Table, column: str) -> pl.Series:
    """Return a column of IDs as stripped strings, so that 17850.0 and 17850 are one. A blank is null."""
    ids = table.get_categories(column)
    table.reject_invalid_cells(column, ids.str.contains(_ROUNDED_ID_PATTERN).fill_null(False), "data.rounded_event_id")
    return ids.str.replace(_ESCAPED_INTEGER_PATTERN, "$1") if ids.str.contains(r"^'|\.0$").any() else ids


def find_role_header(table: Table, role: str) -> str | None:
    """Return the best header of `role` that has values."""
    headers = filter(None, map(table.find_column, load_event_vocabulary()["headers"][role]))
    return next(filter(table.has_values, headers), None)


def _resolve_headers(table: Table, columns: EventColumns, *, requires_item: bool) -> dict[str, str]:
    vocabulary = load_event_vocabulary()
    named_headers = {role: table.require_column(column) for role, column in columns if column}
    headers = {
        role: header
        for role in vocabulary["headers"]
        if (header := find_role_header(table, role)) and (header not in named_headers.values() or role == "item_name")
    }
    shopify = vocabulary["shopify"]
    if table.find_column(shopify["signature"]) and (order_header := table.find_column(shopify["order"])):
        headers["order"] = order_header
    if "item_name" in headers and ("item" not in headers or _has_names_without_ids(table, headers)):
        headers["item"] = headers["item_name"]
    headers |= named_headers
    if {"item", "item_name"} <= headers.keys() and not _has_stable_names(table, headers):
        del headers["item_name"]
    for role in ("user", "item", "date") if requires_item else ("user", "date"):
        if role not in headers:
            raise InputError(Message(f"data.event_column_missing_{role}", source=table.name))
    return headers


def _has_names_without_ids(table: Table, headers: Mapping[str, str]) -> bool:
    """Return whether some named items lack an ID, as products without a SKU do."""
    ids, names = (table.get_categories(headers[role]) for role in ("item", "item_name"))
    return (ids.is_null() & names.is_not_null()).any()


def _has_stable_names(table: Table, headers: Mapping[str, str]) -> bool:
    """Return whether an item's rows mostly share a name. A `title` column may hold each review's title instead."""
    rows = pl.DataFrame({role: table.get_categories(headers[role]) for role in ("item", "item_name")})
    rows = rows.head(_NAME_SAMPLE_SIZE).drop_nulls()
    item_count = rows["item"].n_unique()
    return rows.n_unique() - item_count <= (len(rows) - item_count) / 2


def _fill_order_cells(table: Table, headers: Mapping[str, str]) -> Table:
    """Copy an order's customer, time and status to its other rows, which Shopify leaves blank."""
    if "order" not in headers:
        return table
    orders = table.get_categories(headers["order"])
    filled_columns = []
    for header in dict.fromkeys(
        headers[role] for role in ("user", "date", "status", "cancelled_at") if role in headers
    ):
        if (is_blank := table.get_categories(header).is_null() & orders.is_not_null()).any():
            rows = pl.DataFrame({"order": orders, "source": table.source_indices, "cell": table.cells[header]})
            first_cell = pl.when(~is_blank).then("cell").alias("cell")
            rows = rows.with_columns(first_cell, original="cell")
            order_cell = pl.col("cell").drop_nulls().first().over("order", "source")
            filled_columns.append(
                rows.select(pl.when(is_blank).then(order_cell).otherwise("original").alias(header))[header]
            )
    return replace(table, cells=table.cells.with_columns(filled_columns))


def _find_cancelled_rows(table: Table, headers: Mapping[str, str]) -> pl.Series:
    """Find cancelled and refunded orders, and returns, whose quantity is negative."""
    is_cancelled = pl.repeat(False, len(table.cells), eager=True)
    if header := headers.get("cancelled_at"):
        is_cancelled |= table.get_categories(header).is_not_null()
    if header := headers.get("status"):
        statuses = table.get_categories(header).str.to_lowercase().str.strip_prefix("wc-")
        is_cancelled |= statuses.is_in(load_event_vocabulary()["words"]["cancelled"]).fill_null(False)
    if header := headers.get("quantity"):
        is_cancelled |= (table.try_parse_numbers(header)[0] < 0).fill_null(False)
    return is_cancelled


def _skip_rows(table: Table, is_skipped: pl.Series, code: str, **parameters: object) -> Table:
    if not is_skipped.any():
        return table
    notice = Message(code, source=table.name, count=int(is_skipped.sum()), **parameters)
    if is_skipped.all():
        raise InputError(Message("data.no_events", cause=notice))
    return table.take(~is_skipped).add_notices(notice)


def normalize_user_ids(ids: pl.Series) -> pl.Series:
    """Lowercase e-mail addresses. Any other ID keeps its case."""
    is_address = ids.str.contains("@", literal=True)
    return ids.str.to_lowercase().zip_with(is_address, ids) if is_address.any() else ids


def _factorize_ids(ids: pl.Series) -> tuple[pl.Series, Ints]:
    distinct_ids = ids.unique(maintain_order=True)
    indices = ids.replace_strict(distinct_ids, pl.int_range(len(distinct_ids), eager=True), return_dtype=pl.Int64)
    return distinct_ids, indices.to_numpy()
