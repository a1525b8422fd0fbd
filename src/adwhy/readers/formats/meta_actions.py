"""Expansion of Meta's `{action_type, value}` lists into a column per action type and per metric.

Meta lists one event under several types, such as `purchase` and `omni_purchase`. A metric therefore takes one type
for the whole table, and types are never added.
"""

import re
from dataclasses import replace

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.numbers import is_placeholder, parse_number_cells
from adwhy.data.table import SourceName
from adwhy.readers.formats.grid import Grid
from adwhy.readers.formats.nested_records import list_struct_fields


def _list_action_type_aliases(event: str, *other_types: str) -> tuple[str, ...]:
    prefixes = ("omni_", "", "offsite_conversion.fb_pixel_", "onsite_web_", "onsite_web_app_", "onsite_app_")
    return (
        *(prefix + event for prefix in (*prefixes, "onsite_conversion.", "app_custom_event.fb_mobile_")),
        *other_types,
    )


_PURCHASE_TYPES = _list_action_type_aliases("purchase", "web_in_store_purchase", "web_app_in_store_purchase")
_REVENUE_HEADER = "Purchases conversion value"
_ACTION_TYPES_BY_METRIC = {
    "Link clicks": ("actions", ("link_click",)),
    "Purchases": ("actions", _PURCHASE_TYPES),
    _REVENUE_HEADER: ("action_values", _PURCHASE_TYPES),
    "Leads": (
        "actions",
        _list_action_type_aliases("lead", "onsite_conversion.lead_grouped", "leadgen_grouped", "leadgen.other"),
    ),
    "App installs": ("actions", _list_action_type_aliases("app_install", "mobile_app_install")),
    "Registrations completed": ("actions", _list_action_type_aliases("complete_registration")),
    "Landing page views": ("actions", _list_action_type_aliases("landing_page_view")),
    "Content views": ("actions", _list_action_type_aliases("view_content")),
    "Adds to cart": ("actions", _list_action_type_aliases("add_to_cart")),
    "Checkouts initiated": ("actions", _list_action_type_aliases("initiate_checkout", "omni_initiated_checkout")),
    "Outbound clicks": ("outbound_clicks", ("outbound_click",)),
    "3-second video plays": ("actions", ("video_view",)),
    "Video plays": ("video_play_actions", ("video_view",)),
    "ThruPlays": ("video_thruplay_watched_actions", ("video_view",)),
    **{
        f"Video plays at {percent}%": (f"video_p{percent}_watched_actions", ("video_view",))
        for percent in (25, 50, 75, 95, 100)
    },
}
"""By the header that Ads Manager exports: the list that holds the metric, and its action types, broadest first."""
ACTION_METRIC_HEADERS = tuple(_ACTION_TYPES_BY_METRIC)
_NON_ADDITIVE_LIST_PATTERN = re.compile(r"cost_per|unique|roas|ctr|avg")
_LIST_HEADER_PATTERN = re.compile(r"(?i)action|conversion|click")
_INDEXED_TYPE_HEADER_PATTERN = re.compile(r"(\w+?)[\W_]+\d+[\W_]+action_type")
_UNPREFIXED_TYPE_HEADER_PATTERN = re.compile(r"omni_|offsite_conversion")


def expand_action_lists(source_name: SourceName, grid: Grid) -> Grid:
    """Replace action lists with `<list>:<action type>` columns, and add the metrics that they hold.

    A list may be nested, text in JSON or Python syntax, or already flattened by index or by type.
    """
    cells = grid.cells
    for list_name, (headers, entries) in _collect_action_entries(source_name, grid).items():
        columns = _pivot_action_entries(source_name, grid, list_name, entries)
        if grid.separator is not None:  # The cells of delimited text are all strings.
            columns = [column.cast(pl.String).str.strip_suffix(".0") for column in columns]
        cells = cells.drop(headers).hstack([column for column in columns if column.name not in cells])
    cells = cells.hstack(_select_metrics(cells))
    if cells.columns == grid.cells.columns:
        return grid
    cell_counts = grid.row_cell_counts
    if cell_counts is not None:  # A complete row stays complete, and a truncated one truncated.
        cell_counts = cell_counts.clip(upper_bound=cells.width - 1).set(cell_counts >= grid.cells.width, cells.width)
    return replace(grid, cells=cells, row_cell_counts=cell_counts)


def _collect_action_entries(source_name: SourceName, grid: Grid) -> dict[str, tuple[list[str], pl.DataFrame]]:
    """Return, for each list, its source headers and its entries as `row`, `action_type` and `value`."""
    lists: dict[str, tuple[list[str], pl.DataFrame]] = {}
    schema = grid.cells.schema
    for header in filter(_LIST_HEADER_PATTERN.search, schema):
        if _NON_ADDITIVE_LIST_PATTERN.search(header):
            continue
        column, list_name, headers = grid.cells[header], header, [header]
        indexed_match = _INDEXED_TYPE_HEADER_PATTERN.fullmatch(header)
        if indexed_match and (value_header := header.removesuffix("action_type") + "value") in schema:
            list_name, headers = indexed_match[1], [header, value_header]
            entries = grid.cells.select(action_type=header, value=value_header).with_row_index("row")
            entries = entries.filter(pl.col("action_type") != header)
        elif {"action_type", "value"} <= set(list_struct_fields(column.dtype)):
            entries = column.to_frame("entry").with_row_index("row").explode("entry")
            entries = entries.select("row", pl.col("entry").struct.field("action_type", "value"))
        elif column.dtype == pl.String and column.str.contains("action_type", literal=True).any():
            entries = _parse_text_lists(source_name, grid, column)
        else:
            continue
        entries = entries.cast({"action_type": pl.String, "value": pl.String}).drop_nulls("action_type")
        previous_headers, previous_entries = lists.get(list_name, ([], entries.clear()))
        lists[list_name] = [*previous_headers, *headers], pl.concat([previous_entries, entries])
    return {list_name: (headers, entries) for list_name, (headers, entries) in lists.items() if len(entries)}


def _parse_text_lists(source_name: SourceName, grid: Grid, column: pl.Series) -> pl.DataFrame:
    entries = column.str.extract_all(r"\{[^{}]*\}").to_frame("entry").with_row_index("row").explode("entry")
    entries = entries.select(
        "row",
        **{
            key: pl.col("entry")
            .str.extract(rf"""[{{,\s'"]{key}['"]?\s*[:=]\s*(?:u?['"])?([^'",}}]*)""")
            .str.strip_chars()
            for key in ("action_type", "value")
        },
    )
    is_valid = (
        column.str.contains(r"(?s)^\s*(?:\[.*\]|\{.*\}|0)\s*$") | is_placeholder(column) | (column == column.name)
    )
    if entries["action_type"].count() and not is_valid.all():
        location = grid.locate_row(source_name, (~is_valid).arg_true()[0])
        raise InputError(Message("readers.invalid_action_list", location=location, column=column.name))
    return entries


def _pivot_action_entries(
    source_name: SourceName, grid: Grid, list_name: str, entries: pl.DataFrame
) -> list[pl.Series]:
    """Return a float column for each action type, null where a row's list lacks it."""
    values, is_invalid = parse_number_cells(entries["value"], "point")
    for row_index, _, value in entries.filter(is_invalid).head(1).iter_rows():
        location = grid.locate_row(source_name, row_index)
        raise InputError(Message("readers.invalid_action_value", location=location, column=list_name, value=value))
    # An action breakdown, such as by device, lists a type once for each of its segments.
    sums = entries.with_columns(value=values).group_by("action_type", "row", maintain_order=True).sum()
    empty_column = pl.repeat(None, len(grid.cells), dtype=pl.Float64, eager=True)
    return [
        empty_column.clone().scatter(group["row"], group["value"]).alias(f"{list_name}:{action_type}")
        for (action_type,), group in sums.group_by("action_type", maintain_order=True)
    ]


def _select_metrics(cells: pl.DataFrame) -> list[pl.Series]:
    """Return a column for each metric that the table has only as action types."""
    headers = {_normalize_header(header): header for header in cells.columns}
    has_unprefixed_types = any(map(_UNPREFIXED_TYPE_HEADER_PATTERN.match, cells.columns))
    selected_types: dict[str, str] = {}
    metrics = []
    for metric, (list_name, action_types) in _ACTION_TYPES_BY_METRIC.items():
        prefixes = [list_name, list_name.removesuffix("s"), *([""] * (has_unprefixed_types and list_name == "actions"))]
        columns = {
            action_type: cells[headers[key]]
            for action_type in action_types
            for prefix in prefixes
            if (key := _normalize_header(prefix + action_type)) in headers
        }
        is_present = _normalize_header(metric) in headers or (metric == "Link clicks" and "inlinelinkclicks" in headers)
        if not columns or is_present:
            continue
        # The type with the largest total includes the narrower ones. Revenue is of the purchases that are counted.
        totals = {action_type: _sum_cells(column) for action_type, column in columns.items()}
        selected_types[metric] = max(totals, key=totals.__getitem__)
        if metric == _REVENUE_HEADER and totals.get(selected_types.get("Purchases", "")):
            selected_types[metric] = selected_types["Purchases"]
        metrics.append(columns[selected_types[metric]].alias(metric))
    return metrics


def _normalize_header(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.lower())


def _sum_cells(column: pl.Series) -> float:
    is_parsable = column.dtype.is_numeric() or column.dtype == pl.String
    return float(parse_number_cells(column, "point")[0].sum()) if is_parsable else 0.0
