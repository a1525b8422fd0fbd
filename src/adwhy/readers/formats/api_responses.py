"""Extraction of records from one parsed response of an ad platform's reporting API. No I/O."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, TypeAlias

JsonObject: TypeAlias = dict[str, Any]

_REDDIT_PATH = ("data", "metrics")
_RECORD_PATHS = (
    ("data", "reportingDataResponse", "row"),  # Apple
    ("data", "list"),  # TikTok
    _REDDIT_PATH,
    ("data",),  # Meta, X
    ("results",),  # Google
    ("elements",),  # LinkedIn
    ("items",),  # Pinterest
    ("timeseries_stats",),  # Snapchat, as are the next two
    ("total_stats",),
    ("lifetime_stats",),
)
_ENVELOPE_MARKERS = {"paging", "pagination", "fieldMask", "field_mask", "nextPageToken", "request_status", "data_type"}
_ENVELOPE_KEYS = {path[0] for path in _RECORD_PATHS} | {
    *("code", "message", "request_id", "requestId", "error", "errors", "summary", "summaryRow", "bookmark", "page"),
    *("totalResultsCount", "queryResourceConsumption", "next_page_token", "status", "serviceErrorCode", "request"),
}
_SNAPCHAT_ID_HEADERS = {
    "AD": "ad_id",
    "AD_SQUAD": "ad_squad_id",
    "CAMPAIGN": "campaign_id",
    "AD_ACCOUNT": "ad_account_id",
}
_LINKEDIN_ID_HEADERS = {
    "sponsoredCreative": "creative_id",
    "sponsoredCampaign": "campaign_id",
    "sponsoredCampaignGroup": "campaign_group_id",
    "sponsoredAccount": "account_id",
}
_MAX_MESSAGE_LENGTH = 300


class ApiResponseError(Exception):
    """The response reports an error. The argument is the platform's message."""


@dataclass(frozen=True)
class ResponsePage:
    records: list[JsonObject]
    """One object for each row. Nested objects and Meta's action lists are still nested."""
    has_next_page: bool = False


def parse_response(response: JsonObject) -> ResponsePage | None:
    """Return the page of a response, or None if the object is itself a record.

    Raises ApiResponseError for an error response, and KeyError, TypeError or ValueError for a malformed one.
    """
    if response.keys() - {"headers"} == {"code", "body"} and isinstance(response["body"], str):
        return parse_response(json.loads(response["body"]))  # An element of Meta's batch response.
    if _is_keyed_by_id(response):
        return ResponsePage([record for records in response.values() for record in records])
    has_envelope_marker = not _ENVELOPE_MARKERS.isdisjoint(response)
    if not has_envelope_marker and not response.keys() <= _ENVELOPE_KEYS:
        return None
    if message := get_error_message(response):
        raise ApiResponseError(" ".join(message.split())[:_MAX_MESSAGE_LENGTH])
    for path in _RECORD_PATHS:
        if is_record_list(records := get_nested_value(response, *path)):
            rows = [row for record in records for row in _expand_record(record, response)]
            if path == _REDDIT_PATH or path[0].endswith("_stats"):  # Only the envelope shows that spend is in micros.
                rows = [{"spend_micros" if key == "spend" else key: row[key] for key in row} for row in rows]
            return ResponsePage(rows, _has_next_page(response))
    # Google omits `results` from an empty batch.
    return ResponsePage([]) if response.keys() & {"fieldMask", "field_mask", "requestId", "request_status"} else None


def is_record_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _is_keyed_by_id(response: JsonObject) -> bool:
    """Return whether the response maps each ID to its rows, as Pinterest's asynchronous report does."""
    return bool(response) and all(key.isdecimal() and is_record_list(rows) for key, rows in response.items())


def get_nested_value(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def get_error_message(response: JsonObject) -> str | None:
    if error := response.get("error") or response.get("errors"):
        error = get_nested_value(error, "errors") or error
        error = error[0] if isinstance(error, list) else error
        return str(get_nested_value(error, "message") or error)
    if str(response.get("request_status")).upper() == "ERROR":
        return str(response.get("debug_message") or response.get("display_message") or "request_status ERROR")
    # TikTok, Pinterest and LinkedIn give a code and a message.
    code = response.get("code", response.get("status"))
    is_failure = "serviceErrorCode" in response or str(response.get("status", code)).isdecimal()
    if is_failure and str(code) not in ("0", "200") and "message" in response:
        return f"{response['message']} (code {code})"
    return None


def _has_next_page(response: JsonObject) -> bool:
    page_info = get_nested_value(response, "data", "page_info") or {}
    pagination = response.get("pagination") or {}
    links = get_nested_value(response, "paging", "links") or []
    return any(
        (
            *(response.get(key) for key in ("nextPageToken", "next_page_token", "bookmark")),
            *(get_nested_value(response, "paging", key) for key in ("next", "next_link")),
            get_nested_value(pagination, "next_url"),
            page_info.get("page", 1) < page_info.get("total_page", 0),
            pagination.get("startIndex", 0) + pagination.get("itemsPerPage", 0) < pagination.get("totalResults", 0),
            *(link.get("rel") == "next" for link in links),
        )
    )


def _expand_record(record: JsonObject, response: JsonObject) -> Iterator[JsonObject]:
    """Yield the rows of one entry of a response, which may hold a series of days."""
    if stat := record.get("timeseries_stat") or record.get("total_stat") or record.get("lifetime_stat"):
        yield from _expand_snapchat_stat(stat, {}, stat)
    elif "metadata" in record and record.keys() & {"granularity", "total"}:
        # Apple's `total` repeats the sum of `granularity`.
        for metrics in record.get("granularity") or [record.get("total") or {}]:
            yield record["metadata"] | metrics
    elif "id_data" in record:
        yield from _expand_x_record(record, response["request"]["params"])
    elif is_record_list(insights := get_nested_value(record, "insights", "data")):
        parent = {key: value for key, value in record.items() if key != "insights"}
        yield from (parent | insight for insight in insights)
    elif record.keys() & {"dateRange", "pivotValues"}:
        yield _convert_linkedin_record(record)
    else:
        yield record


def _expand_snapchat_stat(stat: JsonObject, parent_ids: JsonObject, root_stat: JsonObject) -> Iterator[JsonObject]:
    ids = parent_ids | {_SNAPCHAT_ID_HEADERS.get(str(stat.get("type")).upper(), "id"): stat.get("id")}
    if breakdowns := stat.get("breakdown_stats"):  # The parent's own stats are their sum.
        for children in breakdowns.values():
            for child in children:
                yield from _expand_snapchat_stat(child, ids, root_stat)
        return
    for interval in stat.get("timeseries") or [stat]:
        if "timeseries" in stat and "start_time" in interval:
            date_fields = {"date": interval["start_time"][:10]}
        else:
            date_fields = _convert_period(root_stat.get("start_time"), root_stat.get("end_time"))
        for metrics in interval.get("dimension_stats") or filter(None, [interval.get("stats")]):
            yield ids | date_fields | metrics


def _convert_period(start_time: str | None, end_time: str | None) -> JsonObject:
    """Return the first and last day of a period whose `end_time` is exclusive."""
    if not start_time or not end_time:
        return {}
    last_second = datetime.fromisoformat(end_time) - timedelta(seconds=1)
    return {"report_start": start_time[:10], "report_end": last_second.date().isoformat()}


def _expand_x_record(record: JsonObject, parameters: JsonObject) -> Iterator[JsonObject]:
    """Yield a row for each interval since `start_time`. X gives each metric as an array over intervals."""
    # The times are the account's midnights in UTC, so the nearest UTC midnight names the account's day.
    start, end = (datetime.fromisoformat(parameters[key]) + timedelta(hours=12) for key in ("start_time", "end_time"))
    start, end = (timestamp.replace(hour=0, minute=0, second=0) for timestamp in (start, end))
    step = {"DAY": timedelta(days=1), "HOUR": timedelta(hours=1)}.get(parameters.get("granularity", "TOTAL"))
    for segment in record["id_data"]:
        arrays = {name: values for name, values in segment["metrics"].items() if isinstance(values, list)}
        ids = {
            f"{parameters['entity'].lower()}_id": record["id"],
            "segment": get_nested_value(segment, "segment", "segment_name"),
        }
        for index, values in enumerate(zip(*arrays.values(), strict=True)):
            if step:
                date_fields = {"date": (start + index * step).date().isoformat()}
            else:
                date_fields = _convert_period(start.isoformat(), end.isoformat())
            yield ids | date_fields | dict(zip(arrays, values, strict=True))


def _convert_linkedin_record(record: JsonObject) -> JsonObject:
    row = {key: value for key, value in record.items() if key not in ("dateRange", "pivotValues")}
    for bound, day in (record.get("dateRange") or {}).items():
        row[f"report_{bound}"] = date(day["year"], day["month"], day["day"]).isoformat()
    for number, urn in enumerate(record.get("pivotValues") or (), 1):
        entity, _, entity_id = urn.removeprefix("urn:li:").partition(":")
        row |= {_LINKEDIN_ID_HEADERS[entity]: entity_id} if entity in _LINKEDIN_ID_HEADERS else {f"pivot_{number}": urn}
    return row
