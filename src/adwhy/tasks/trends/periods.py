"""Cut the history into periods that end on its last day."""

from dataclasses import dataclass

import numpy as np

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.table import SourceName
from adwhy.stats.arrays import Ints

YEAR_DAY_COUNT = 364
"""Whole weeks, so that last year's weekdays align."""
MAX_PERIOD_COUNT = 13
_DEFAULT_DAY_COUNTS = (28, 14, 7)


@dataclass(frozen=True)
class Periods:
    """Days are counted from 1970-01-01."""

    bounds: Ints
    """The first day of each period, and the day after the last one. There are at least two periods."""
    has_last_year: bool
    """Whether the history covers the last two periods a year earlier."""

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def assign_periods(self, days: Ints) -> Ints:
        """Return each day's period, or -1 before the first."""
        return np.searchsorted(self.bounds, days, side="right") - 1

    def assign_windows(self, days: Ints) -> Ints:
        """Return 0 for the period before last, 1 for the last, 2 and 3 for the same a year earlier, and else -1."""
        windows = np.searchsorted(self.bounds[-3:], days, side="right") - 1
        if self.has_last_year:
            shifted_windows = np.searchsorted(self.bounds[-3:], days + YEAR_DAY_COUNT, side="right") + 1
            windows = np.where((windows < 0) & np.isin(shifted_windows, (2, 3)), shifted_windows, windows)
        return windows


def build_periods(
    first_days: Ints, last_days: Ints, end_day: int, day_count: int | None, source: SourceName
) -> Periods:
    """`first_days` and `last_days` bound each row. Rows longer than a week, such as months, are the default periods."""
    first_day, row_day_count = int(first_days.min()), int((last_days - first_days).max()) + 1
    span = end_day + 1 - first_day
    if day_count is not None and day_count < row_day_count:
        raise InputError(Message("trends.period_too_short", source=source, day_count=row_day_count))
    if day_count is None and row_day_count > _DEFAULT_DAY_COUNTS[-1]:
        day_count = row_day_count
        bounds = np.append(np.unique(first_days)[-MAX_PERIOD_COUNT:], last_days.max() + 1)
    else:
        day_count = day_count or next((count for count in _DEFAULT_DAY_COUNTS if span >= 2 * count), 7)
        bounds = end_day + 1 - day_count * np.arange(min(span // day_count, MAX_PERIOD_COUNT), -1, -1)
    if len(bounds) < 3:
        raise InsufficientDataError(Message("trends.short_history", source=source, span=span, day_count=day_count))
    # A month's first day is up to two days later than 364 days before its anniversary.
    tolerance = 2 if row_day_count > 1 else 0
    return Periods(bounds, bool(bounds[-3] - YEAR_DAY_COUNT + tolerance >= first_day))
