"""Date ranges, and the choice of the days that a pull must read."""

from collections.abc import Iterable
from datetime import date, timedelta
from typing import NamedTuple


class DateRange(NamedTuple):
    """Both days are included."""

    first_day: date
    last_day: date

    @property
    def day_count(self) -> int:
        return (self.last_day - self.first_day).days + 1

    def list_days(self) -> list[date]:
        return [self.first_day + timedelta(offset) for offset in range(self.day_count)]


def list_pending_days(
    requested_range: DateRange,
    pulled_ranges: Iterable[tuple[DateRange, date]],
    last_row_day: date | None,
    restatement_day_count: int,
) -> list[date]:
    """Return the days of `requested_range` whose stored figures are absent or not final, in ascending order.

    `pulled_ranges` pairs each stored range with the day of its pull. A day is final once it has been read more than
    `restatement_day_count` days later, and is at least that long before `last_row_day`, the last day with rows.
    """
    final_days = {
        day
        for date_range, pull_day in pulled_ranges
        for day in date_range.list_days()
        if (pull_day - day).days > restatement_day_count
        and not (last_row_day and 0 <= (last_row_day - day).days < restatement_day_count)
    }
    return [day for day in requested_range.list_days() if day not in final_days]


def select_first_range(days: list[date], max_day_count: int) -> DateRange:
    """Return the range of the leading consecutive `days`, with at most `max_day_count` of them."""
    consecutive_days = [day for offset, day in enumerate(days[:max_day_count]) if (day - days[0]).days == offset]
    return DateRange(days[0], consecutive_days[-1])
