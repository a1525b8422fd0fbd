"""The connector for Meta's Marketing API."""

import hashlib
import hmac
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import polars as pl

from adwhy.connectors.api_client import Decoder, wait_seconds
from adwhy.connectors.base import Connector, build_attribute_frame, index_records, iterate_batches, list_budget_headers
from adwhy.connectors.date_ranges import DateRange
from adwhy.connectors.errors import ApiError, FailureKind, classify_status_code
from adwhy.connectors.meta_creatives import CREATIVE_FIELDS, extract_creative_attributes
from adwhy.connectors.row_frames import RowLayout, build_row_frame, build_text_schema, decode_page
from adwhy.readers.formats.api_responses import JsonObject, get_error_message

_VIDEO_FIELDS = tuple(
    f"video_{event}_actions"
    for event in ("play", "thruplay_watched", *(f"p{n}_watched" for n in (25, 50, 75, 95, 100)))
)
_LAYOUT = RowLayout(
    day_field="date_start",
    labels={
        "Campaign ID": "campaign_id",
        "Campaign name": "campaign_name",
        "Ad set ID": "adset_id",
        "Ad set name": "adset_name",
        "Ad ID": "ad_id",
        "Ad name": "ad_name",
        "Currency": "account_currency",
    },
    metrics={"Impressions": "impressions", "Link clicks": "inline_link_clicks", "Amount spent": "spend"},
    optional_metrics={"Reach": "reach", "Frequency": "frequency"},
    action_lists=("actions", "action_values", *_VIDEO_FIELDS),
)
_OPTIONAL_FIELDS = (*_LAYOUT.optional_metrics.values(), *_VIDEO_FIELDS)
_REQUIRED_FIELDS = [field for field in (*_LAYOUT.fields, *_LAYOUT.action_lists) if field not in _OPTIONAL_FIELDS]
_REPORT_PAGE_SCHEMA = {"data": _LAYOUT.record_list_dtype} | build_text_schema(["paging.next", "paging.cursors.after"])
_LISTABLE_STATUSES = [
    *("ACTIVE", "PAUSED", "ADSET_PAUSED", "CAMPAIGN_PAUSED", "ARCHIVED", "DISAPPROVED", "IN_PROCESS", "WITH_ISSUES"),
    *("PENDING_REVIEW", "PENDING_BILLING_INFO", "PREAPPROVED"),
]
"""The `ads` edge rejects DELETED, so deleted ads are read by ID."""
_ALL_ADS_FILTER = [{"field": "ad.effective_status", "operator": "IN", "value": [*_LISTABLE_STATUSES, "DELETED"]}]

_THROTTLING_CODES = {4, 17, 32, 613, *range(80000, 80015)}
_TOO_LARGE_SUBCODES = {1487534, 1504018, 1504033}
"""Too many rows, and two timeouts."""
_ROW_PAGE_SIZE, _OBJECT_PAGE_SIZE, _MIN_PAGE_SIZE, _MAX_ID_COUNT = 500, 100, 10, 50
_MAX_JOB_COUNT, _MAX_POLL_COUNT, _MAX_POLL_INTERVAL_SECONDS = 3, 240, 15
_CURRENCIES_WITHOUT_SUBUNITS = {"CLP", "COP", "CRC", "HUF", "IDR", "ISK", "JPY", "KRW", "PYG", "TWD", "VND"}
"""Budgets are in hundredths of every other currency. This is Meta's own list, which differs from ISO 4217."""


class MetaConnector(Connector):
    name = "Meta"
    default_base_url = "https://graph.facebook.com"
    default_api_version = "25.0"
    picture_domains = ("fbcdn.net", "cdninstagram.com", "fbsbx.com")
    budget_headers = list_budget_headers("Ad set")
    max_history_day_count = 1120  # Just under 37 months.
    _uses_jobs = False

    @staticmethod
    def classify_error(response: httpx2.Response) -> ApiError | None:
        if b'"error"' not in response.content or not (error := response.json().get("error")):
            return None
        code, status_code = error.get("code"), response.status_code
        cause = f"{get_error_message({'error': error})} (code {code})"
        kind: FailureKind = "rejected" if status_code == 200 else classify_status_code(status_code)
        if code in _THROTTLING_CODES:
            return ApiError("throttled", cause, _read_block_seconds(response.headers))
        if code in (102, 190):
            kind = "unauthorized"
        elif error.get("error_subcode") in _TOO_LARGE_SUBCODES or "reduce the amount of data" in cause:
            kind = "too_large"
        elif code in (1, 2) or error.get("is_transient"):
            kind = "transient"
        return ApiError(kind, cause)

    def authenticate(self) -> None:
        token = self.credentials.require_token(self.settings.token_variable or "ADWHY_META_TOKEN")
        self.client.auth_parameters["access_token"] = token
        if app_secret := self.credentials.find_token("ADWHY_META_APP_SECRET"):
            proof = hmac.new(app_secret.encode(), token.encode(), hashlib.sha256).hexdigest()
            self.client.auth_parameters["appsecret_proof"] = self.credentials.register_secret(proof)

    def fetch_account(self) -> None:
        account = self._get_object(f"act_{self.settings.account}", {"fields": "currency,timezone_name"})
        self.currency, self.time_zone = account.get("currency"), account.get("timezone_name")

    def fetch_rows(self, date_range: DateRange) -> pl.DataFrame:
        def fetch_fields(optional_fields: list[str]) -> pl.DataFrame:
            parameters = {
                "level": "ad",
                "time_increment": 1,
                "time_range": {"since": str(date_range.first_day), "until": str(date_range.last_day)},
                "fields": ",".join([*_REQUIRED_FIELDS, *optional_fields]),
                "filtering": _ALL_ADS_FILTER,
            }
            return self._fetch_insights(parameters, is_divisible=date_range.day_count > 1)

        return self.request_supported_fields(_OPTIONAL_FIELDS, fetch_fields)

    def _fetch_insights(self, parameters: dict[str, Any], *, is_divisible: bool) -> pl.DataFrame:
        """Request synchronously until a response is too large, and from then on through asynchronous jobs."""
        path = f"act_{self.settings.account}/insights"
        if not self._uses_jobs:
            try:
                return self._read_report(path, parameters, _ROW_PAGE_SIZE if is_divisible else _MIN_PAGE_SIZE)
            except ApiError as error:
                if error.kind != "too_large":
                    raise
        for _ in range(1 if is_divisible else _MAX_JOB_COUNT):
            if job_id := self._run_job(path, parameters):
                self._uses_jobs = True
                return self._read_report(f"{job_id}/insights", {}, _MIN_PAGE_SIZE)
        raise ApiError("too_large", "the report is too large for one request, and its asynchronous job failed")

    def _read_report(self, path: str, parameters: dict[str, Any], min_page_size: int) -> pl.DataFrame:
        decode = partial(decode_page, schema=_REPORT_PAGE_SCHEMA)
        return build_row_frame(self._iterate_pages(path, parameters, _ROW_PAGE_SIZE, min_page_size, decode), _LAYOUT)

    def _run_job(self, path: str, parameters: dict[str, Any]) -> str | None:
        """Return the ID of a completed report job, or None if it failed. Creating a job changes no ad."""
        try:
            job_id = str(self.client.request_json("POST", f"{self.api_url}/{path}", parameters).body["report_run_id"])
        except KeyError:
            return None
        except ApiError as error:
            if error.kind == "rejected" and not self._uses_jobs:
                return None
            raise
        for poll_index in range(_MAX_POLL_COUNT):
            job = self._get_object(job_id, {})
            if job.get("async_status") in ("Job Failed", "Job Skipped"):
                return None
            # Meta asks for both conditions: each can hold before the other.
            if job.get("async_status") == "Job Completed" and job.get("async_percent_completion", 100) == 100:
                return job_id
            wait_seconds(min(0.5 * 1.5**poll_index, _MAX_POLL_INTERVAL_SECONDS))
        raise ApiError("transient", f"report job {job_id} did not finish within an hour")

    def _get_object(self, path: str, parameters: Mapping[str, Any], decode: Decoder = json.loads) -> JsonObject:
        body: JsonObject = self.client.request_json("GET", f"{self.api_url}/{path}", parameters, decode).body
        return body

    def _iterate_pages(
        self, path: str, parameters: dict[str, Any], page_size: int, min_page_size: int, decode: Decoder
    ) -> Iterator[Any]:
        """Yield each page's `data`. A page that is too large is halved, down to `min_page_size`."""
        positions: list[dict[str, str]] = [{}]
        while True:
            try:
                page = self._get_object(path, parameters | positions[-1] | {"limit": page_size}, decode)
            except ApiError as error:
                if error.kind != "too_large" or (page_size := page_size // 2) < min_page_size:
                    raise
                continue
            if page.get("data") is None:
                raise ApiError("transient", "the response has no data")
            yield page["data"]
            if (position := _get_next_position(page.get("paging") or {})) is None:
                return
            if position in positions:
                raise ApiError("transient", "the response links to a page that was already read")
            positions.append(position)

    def fetch_attributes(self, ad_ids: Collection[str]) -> pl.DataFrame:
        ads: dict[str, JsonObject] = {}
        with self.tolerate_failure("ads"):
            try:
                ads = self._fetch_ads(ad_ids, includes_creatives=True)
            except ApiError as error:
                if error.kind not in ("rejected", "too_large"):
                    raise
                ads = self._fetch_ads(ad_ids, includes_creatives=False)
                self.add_failure_notice("creatives", error)
        budgets_by_level: dict[str, dict[str, JsonObject]] = {}
        for level, edge in (("Ad set", "adsets"), ("Campaign", "campaigns")) if ads else ():
            with self.tolerate_failure("budgets"):
                budgets_by_level[level] = self._list_objects(edge, {"fields": "id,daily_budget,lifetime_budget"})
        return build_attribute_frame(
            {"Ad ID": ad_id, "Ad status": ad.get("effective_status")}
            | (extract_creative_attributes(ad["creative"]) if ad.get("creative") else {})
            | self._get_budgets(ad, budgets_by_level)
            for ad_id, ad in ads.items()
        )

    def _fetch_ads(self, ad_ids: Collection[str], *, includes_creatives: bool) -> dict[str, JsonObject]:
        fields = "id,effective_status,adset_id,campaign_id" + f",creative{{{CREATIVE_FIELDS}}}" * includes_creatives
        ads = self._list_objects("ads", {"fields": fields, "effective_status": _LISTABLE_STATUSES})
        with self.tolerate_failure("deleted_ads"):
            for batch in iterate_batches(sorted(set(ad_ids) - ads.keys()), _MAX_ID_COUNT):
                ads |= index_records(self._get_objects(batch, {"fields": fields}), "id")
        if includes_creatives:
            with self.tolerate_failure("pictures"):
                self._enlarge_thumbnails([ads[ad_id].get("creative") or {} for ad_id in ad_ids if ad_id in ads])
        return ads

    def _enlarge_thumbnails(self, creatives: list[JsonObject]) -> None:
        """A video has only a thumbnail, which is 64 pixels wide unless its creative is requested directly."""
        creatives = [creative for creative in creatives if creative.get("id") and not creative.get("image_url")]
        parameters = {"fields": "id,thumbnail_url", "thumbnail_width": 1080, "thumbnail_height": 1080}
        for batch in iterate_batches((item for item in creatives if item.get("thumbnail_url")), _MAX_ID_COUNT):
            thumbnails = index_records(self._get_objects({str(item["id"]) for item in batch}, parameters), "id")
            for creative in batch:
                creative.update(thumbnails.get(str(creative["id"]), {}))

    def _get_objects(self, object_ids: Collection[str], parameters: dict[str, Any]) -> list[JsonObject]:
        objects = self._get_object("", parameters | {"ids": ",".join(sorted(object_ids))})
        return [item for item in objects.values() if isinstance(item, dict)]

    def _list_objects(self, edge: str, parameters: dict[str, Any]) -> dict[str, JsonObject]:
        path = f"act_{self.settings.account}/{edge}"
        pages = self._iterate_pages(path, parameters, _OBJECT_PAGE_SIZE, _MIN_PAGE_SIZE, json.loads)
        return index_records((record for page in pages for record in page), "id")

    def _get_budgets(self, ad: JsonObject, budgets_by_level: dict[str, dict[str, JsonObject]]) -> JsonObject:
        """Return the budgets in major units. Without the currency, their unit is unknown and none is returned."""
        divisor = 1 if self.currency in _CURRENCIES_WITHOUT_SUBUNITS else 100
        parent_ids = {"Ad set": str(ad.get("adset_id")), "Campaign": str(ad.get("campaign_id"))}
        return {
            f"{level} {period} budget": float(parents.get(parent_ids[level], {}).get(f"{period}_budget") or 0) / divisor
            or None
            for level, parents in budgets_by_level.items()
            for period in ("daily", "lifetime")
            if self.currency
        }


def _get_next_position(paging: JsonObject) -> dict[str, str] | None:
    """Return the parameters that select the next page. `paging.next` is never requested, since it may name any host."""
    if not paging.get("next"):
        return None
    if cursor := (paging.get("cursors") or {}).get("after"):
        return {"after": cursor}
    return {name: value for name, value in parse_qsl(urlsplit(paging["next"]).query) if name in ("after", "offset")}


def _read_block_seconds(headers: Mapping[str, str]) -> float:
    """Return how long the usage header says that the account stays throttled, or 0."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        usages = json.loads(headers["x-business-use-case-usage"]).values()
        return 60 * max(float(usage["estimated_time_to_regain_access"]) for items in usages for usage in items)
    return 0
