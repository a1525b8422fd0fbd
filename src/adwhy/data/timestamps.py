"""Parse a column of instants: dates with an optional time of day, or Unix time."""

import polars as pl

from adwhy.data.table import Table

_TIME_OF_DAY_PATTERN = (
    r"(?i)(?:^|[T\s])(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?\s*(?<meridiem>[ap]m)?"
    r"\s*(?:(?<offset_hours>[-+]\d\d):?(?<offset_minutes>\d\d))?"
)
_COMPACT_DATE_PATTERN = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d{6})?$"
_SPREADSHEET_SERIAL_RANGE = (20_000, 70_000)
_SPREADSHEET_UNIX_EPOCH = 25_569
_MAX_UNIX_SECONDS = 1e10
"""The year 2286. Larger values are in milliseconds, microseconds or nanoseconds."""
_SECONDS_PER_DAY = 86_400


def parse_timestamps(table: Table, column: str) -> pl.Series:
    """Return naive datetimes in microseconds. A blank is null, and any other invalid cell raises `InputError`.

    Times with a UTC offset are converted to the column's most common offset, so that days are the shop's own.
    """
    cells = table.cells[table.require_column(column)]
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else _drop_time_zone(cells)
    texts = table.get_categories(column)
    numbers = texts.cast(pl.Float64, strict=False)
    is_numeric = numbers.count() == texts.count() > 0 and numbers.is_finite().all()
    if is_numeric and texts.str.contains(_COMPACT_DATE_PATTERN).all():
        times = texts.str.pad_end(14, "0").str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False)
        table.reject_invalid_cells(column, times.is_null() & texts.is_not_null(), "data.not_a_date")
        return times
    if is_numeric:
        seconds = _convert_numbers_to_seconds(numbers)
    else:
        days = table.parse_dates(column).cast(pl.Int64)
        seconds = days * _SECONDS_PER_DAY + _parse_seconds_of_day(texts)
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))


def _drop_time_zone(times: pl.Series) -> pl.Series:
    return times.dt.replace_time_zone(None).dt.cast_time_unit("us")


def _convert_numbers_to_seconds(numbers: pl.Series) -> pl.Series:
    if numbers.is_between(*_SPREADSHEET_SERIAL_RANGE).all():
        return ((numbers - _SPREADSHEET_UNIX_EPOCH) * _SECONDS_PER_DAY).round()
    while (is_too_large := numbers.abs() > _MAX_UNIX_SECONDS).any():
        numbers = numbers.zip_with(~is_too_large.fill_null(False), numbers / 1000)
    return numbers


def _parse_seconds_of_day(texts: pl.Series) -> pl.Series:
    """Return 0 for a cell without a time of day."""
    if not texts.str.contains(":", literal=True).any():
        return pl.repeat(0.0, len(texts), eager=True)
    parts = texts.str.extract_groups(_TIME_OF_DAY_PATTERN).struct.unnest()
    hour, minute, second, offset_hours, offset_minutes = (
        pl.col(name).cast(pl.Float64, strict=False)
        for name in ("hour", "minute", "second", "offset_hours", "offset_minutes")
    )
    meridiem = pl.col("meridiem").str.to_lowercase()
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm"))
    offset_sign = pl.when(pl.col("offset_hours").str.starts_with("-")).then(-1).otherwise(1)
    offset = offset_hours * 3600 + offset_sign * offset_minutes * 60
    offset_change = (offset - offset.drop_nulls().mode().min()).fill_null(0)
    return parts.select((hour * 3600 + minute * 60 + second.fill_null(0) - offset_change).fill_null(0)).to_series()
