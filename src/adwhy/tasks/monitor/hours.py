"""The hour of each row of an hourly export."""

import polars as pl

from adwhy.data.ad_days import AdRows
from adwhy.data.timestamps import parse_timestamps
from adwhy.stats.arrays import Ints

_HOUR_HEADER_PATTERN = r"(?i)\bhour|_hour|time.of.day|時間帯|^時$"
_HOUR_CELL_PATTERN = r"(?i)^(?<hour>[01]?\d|2[0-3])(?:\.0|時.*|(?::\d\d){0,2} ?(?<meridiem>[ap]m)?(?: ?[-–~].*)?)$"
"""It matches 13, 13:00, 1 PM and 13:00:00 - 13:59:59."""
_MIN_DISTINCT_HOUR_COUNT = 8


def find_row_hours(ad_rows: AdRows) -> Ints | None:
    """Return each row's hour from 0 to 23, from an hour column or the date's time of day. None unless all have one."""
    table = ad_rows.table
    headers = pl.Series(table.cells.columns)
    for header in headers.filter(headers.str.contains(_HOUR_HEADER_PATTERN)):
        parts = table.get_categories(header).str.extract_groups(_HOUR_CELL_PATTERN).struct.unnest()
        hour, meridiem = pl.col("hour").cast(pl.Int64), pl.col("meridiem").str.to_lowercase()
        hours = parts.select(pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm")))
        if _is_hourly(hours.to_series()):
            return hours.to_series().to_numpy()
    for header in table.list_role_columns("date")[:1]:
        cells = table.cells[header]
        if cells.dtype == pl.Datetime or (cells.dtype == pl.String and cells.head(100).str.contains(":").any()):
            times = parse_timestamps(table, header).dt.hour().cast(pl.Int64)
            return times.to_numpy() if _is_hourly(times) else None
    return None


def _is_hourly(hours: pl.Series) -> bool:
    return not hours.has_nulls() and hours.n_unique() >= _MIN_DISTINCT_HOUR_COUNT
