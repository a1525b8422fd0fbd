"""Merge what the reader reports about the parts of a source into what it would report about the whole."""

from collections.abc import Iterable
from typing import Any

from adwhy.core.messages import Message
from adwhy.data.summaries import ExcludedRows
from adwhy.readers.exports.source_metadata import MAX_LISTED_ROW_COUNT

_ROW_PARAMETERS = ("count", "location", "row", "value", "day_count", "first_day", "last_day")
"""The parameters that depend on which rows a part has."""


def merge_notices(notices: Iterable[Message]) -> tuple[Message, ...]:
    """Merge the notices that differ only in their rows: they cite the first row, and their counts add up."""
    groups: dict[Message, list[Message]] = {}
    for notice in notices:
        parameters = {name: value for name, value in notice.parameters.items() if name not in _ROW_PARAMETERS}
        key = Message(notice.code, **parameters | {"location": _get_location(notice).get("source")})
        groups.setdefault(key, []).append(notice)
    return tuple(map(_merge_group, groups.values()))


def _get_location(notice: Message) -> dict[str, Any]:
    location = notice.parameters.get("location")
    return dict(location.parameters if isinstance(location, Message) else notice.parameters)


def _merge_group(notices: list[Message]) -> Message:
    first = min(notices, key=lambda notice: _get_location(notice).get("row", 0))
    parameters = dict(first.parameters)
    for name, aggregate in (("count", sum), ("first_day", min), ("last_day", max)):
        if name in parameters:
            parameters[name] = aggregate(notice.parameters[name] for notice in notices)
    if "day_count" in parameters:
        parameters["day_count"] = (parameters["last_day"] - parameters["first_day"]).days + 1
    return Message(first.code, **parameters)


def merge_excluded_rows(records: Iterable[ExcludedRows]) -> tuple[ExcludedRows, ...]:
    """Return one record for each reason."""
    merged: dict[str, ExcludedRows] = {}
    for record in records:
        earlier = merged.get(record.reason, ExcludedRows(record.reason, 0, ()))
        row_numbers = tuple(sorted(earlier.rows + record.rows)[:MAX_LISTED_ROW_COUNT])
        merged[record.reason] = ExcludedRows(record.reason, earlier.count + record.count, row_numbers)
    return tuple(merged.values())
