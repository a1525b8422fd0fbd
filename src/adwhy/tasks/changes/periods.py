"""Choose the two periods to compare."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import polars as pl

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.history import AccountHistory, epoch_day_to_date
from adwhy.tasks.changes.config import ChangesConfig

DEFAULT_DAY_COUNT = 7
_ROW_START, _ROW_END = pl.col("day") - pl.col("day_count") + 1, pl.col("day")


@dataclass(frozen=True)
class Period:
    """Both ends are inclusive, and counted from 1970-01-01."""

    start: int
    end: int

    @property
    def day_count(self) -> int:
        return self.end - self.start + 1

    @property
    def dates(self) -> dict[str, date]:
        return {"first_day": epoch_day_to_date(self.start), "last_day": epoch_day_to_date(self.end)}

    def shift(self, day_count: int) -> "Period":
        return Period(self.start + day_count, self.end + day_count)


class PeriodPair(NamedTuple):
    before: Period
    after: Period


def select_periods(history: AccountHistory, config: ChangesConfig) -> PeriodPair:
    """Raise `InsufficientDataError` unless both periods consist of whole rows within the files' range."""
    spans = history.daily_metrics.select(start=_ROW_START, end=_ROW_END).unique()
    coverage = Period(*spans.select(pl.min("start"), pl.max("end")).row(0))
    after_end = _convert_to_epoch_day(config.until) if config.until else history.last_complete_day
    after_day_count = config.days or _find_row_day_count(spans, after_end)
    if after_day_count is None:
        last_multi_day_end = spans.filter(pl.col("start") < pl.col("end"), pl.col("end") < after_end)["end"]
        daily_day_count = after_end - max([coverage.start - 1, *last_multi_day_end])
        after_day_count = max(1, min(DEFAULT_DAY_COUNT, daily_day_count // (1 if config.before_until else 2)))
    after = Period(after_end - after_day_count + 1, after_end)
    before_end = _convert_to_epoch_day(config.before_until) if config.before_until else after.start - 1
    before_day_count = config.before_days or config.days or _find_row_day_count(spans, before_end) or after_day_count
    before = Period(before_end - before_day_count + 1, before_end)

    if spans.height == 1:
        raise InsufficientDataError(Message("changes.single_period", source=history.name, **coverage.dates))
    if before.start < coverage.start or max(before.end, after.end) > coverage.end:
        raise InsufficientDataError(Message("changes.outside_range", source=history.name, **coverage.dates))
    if before.end >= after.start:
        raise InputError(Message("changes.overlapping_periods", first_day=epoch_day_to_date(after.start)))
    for boundary in (before.start, before.end + 1, after.start, after.end + 1):
        for start, end in spans.filter(pl.col("start") < boundary, pl.col("end") >= boundary).sort("start").rows():
            raise InsufficientDataError(Message("changes.split_row", source=history.name, **Period(start, end).dates))
    return PeriodPair(before, after)


def _convert_to_epoch_day(day: date) -> int:
    return (day - epoch_day_to_date(0)).days


def _find_row_day_count(spans: pl.DataFrame, end: int) -> int | None:
    """Return the length of the longest multi-day row that ends on `end`, or None if there is none."""
    day_count = end + 1 - min(spans.filter(end=end)["start"], default=end)
    return day_count if day_count > 1 else None
