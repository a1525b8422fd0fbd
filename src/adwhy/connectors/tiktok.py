"""The connector for TikTok's Business API."""

import json
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import count
from typing import Any

import httpx2
import polars as pl

from adwhy.connectors.api_client import Decoder
from adwhy.connectors.base import (
    PICTURE_KEY,
    PICTURE_URL,
    Connector,
    build_attribute_frame,
    index_records,
    iterate_batches,
    list_budget_headers,
)
from adwhy.connectors.date_ranges import DateRange
from adwhy.connectors.errors import ApiError, FailureKind
from adwhy.connectors.row_frames import DAY_HEADER, RowLayout, build_row_frame, build_text_schema, decode_page
from adwhy.readers.formats.api_responses import JsonObject, get_error_message, get_nested_value

_LAYOUT = RowLayout(
    day_field="dimensions.stat_time_day",
    labels={
        "Campaign ID": "metrics.campaign_id",
        "Campaign name": "metrics.campaign_name",
        "Ad group ID": "metrics.adgroup_id",
        "Ad group name": "metrics.adgroup_name",
        "Ad ID": "dimensions.ad_id",
        "Ad name": "metrics.ad_name",
        "Currency": "metrics.currency",
    },
    metrics={
        "Impressions": "metrics.impressions",
        "Clicks (destination)": "metrics.clicks",
        "Cost": "metrics.spend",
        "Conversions": "metrics.conversion",
    },
    optional_metrics={
        "Purchase value (website)": "metrics.total_complete_payment_rate",  # Revenue, despite its name.
        "Total purchase value": "metrics.total_purchase_value",
        "Reach": "metrics.reach",
        "Frequency": "metrics.frequency",
        "Video views": "metrics.video_play_actions",
        "2-second video views": "metrics.video_watched_2s",
        "6-second video views": "metrics.video_watched_6s",
        **{f"Video views at {percent}%": f"metrics.video_views_p{percent}" for percent in (25, 50, 75, 100)},
        "Landing page views (website)": "metrics.total_landing_page_view",
        "Adds to cart (website)": "metrics.web_event_add_to_cart",
        "Checkouts initiated (website)": "metrics.initiate_checkout",
    },
)
_REPORT_PAGE_SCHEMA = {
    "data": pl.Struct(
        {"list": _LAYOUT.record_list_dtype} | build_text_schema(["page_info.total_number", "page_info.total_page"])
    )
}
_SUCCESS_PATTERN = re.compile(rb'\s*\{\s*(?:"message":\s*"OK",\s*)?"code":\s*0\s*,')
_KIND_BY_CODE: dict[int, FailureKind] = {
    **dict.fromkeys((40016, 40100, 40132, 40133), "throttled"),
    **dict.fromkeys((40102, 40104, 40105), "unauthorized"),
}
_MIN_SERVER_ERROR_CODE = 50000
_TRUNCATION_HEADER = "x-tt-ads-throttle"
_PAGE_SIZE, _MAX_ID_COUNT, _MAX_MEDIA_ID_COUNT, _MAX_LISTING_ATTEMPT_COUNT = 1000, 100, 60, 3
_PERIOD_BY_BUDGET_MODE = {
    "BUDGET_MODE_DAY": "daily",
    "BUDGET_MODE_DYNAMIC_DAILY_BUDGET": "daily",
    "BUDGET_MODE_TOTAL": "lifetime",
}


class _TruncatedReportError(ApiError):
    def __init__(self) -> None:
        super().__init__("too_large", "the report was truncated to the newest 20,000 ads")


class _IncompleteListError(ApiError):
    def __init__(self, cause: str) -> None:
        super().__init__("transient", cause)


class TikTokConnector(Connector):
    name = "TikTok"
    default_base_url = "https://business-api.tiktok.com"
    default_api_version = "1.3"
    version_path_prefix = "/open_api"
    picture_domains = (
        *("tiktokcdn.com", "tiktokcdn-us.com", "tiktokcdn-eu.com"),
        *("ibyteimg.com", "byteimg.com", "ibytedtos.com"),
    )
    budget_headers = list_budget_headers("Ad group")
    _ads: dict[str, JsonObject] | None = None

    @staticmethod
    def classify_error(response: httpx2.Response) -> ApiError | None:
        """Errors arrive in HTTP 200. The pattern saves decoding a successful page twice."""
        if _SUCCESS_PATTERN.match(response.content) or (code := int(response.json()["code"])) == 0:
            return None
        default_kind: FailureKind = "transient" if code >= _MIN_SERVER_ERROR_CODE else "rejected"
        return ApiError(_KIND_BY_CODE.get(code, default_kind), get_error_message(response.json()) or f"code {code}")

    def authenticate(self) -> None:
        token = self.credentials.require_token(self.settings.token_variable or "ADWHY_TIKTOK_TOKEN")
        self.client.auth_headers["Access-Token"] = token

    def _get_data(self, path: str, parameters: dict[str, Any], decode: Decoder = json.loads) -> JsonObject:
        response = self.client.request_json("GET", f"{self.api_url}/{path}/", parameters, decode)
        if path.startswith("report/") and response.headers.get(_TRUNCATION_HEADER):
            raise _TruncatedReportError
        if get_nested_value(response.body, "data", "list") is None:
            raise ApiError("transient", "the response has no list")
        data: JsonObject = response.body["data"]
        return data

    def _iterate_pages(self, path: str, parameters: dict[str, Any], decode: Decoder = json.loads) -> Iterator[Any]:
        """Yield each page's `list`, and check their length against the announced total."""
        parameters = parameters | {"advertiser_id": self.settings.account, "page_size": _PAGE_SIZE}
        record_count = 0
        for page_number in count(1):
            data = self._get_data(path, parameters | {"page": page_number}, decode)
            yield data["list"]
            record_count += len(data["list"])
            total_count, page_count = (
                int(get_nested_value(data, "page_info", key) or 0) for key in ("total_number", "total_page")
            )
            if not len(data["list"]) or (page_number >= page_count if page_count else record_count >= total_count):
                break
        if record_count < total_count:
            raise _IncompleteListError(f"the pages have {record_count} of {total_count} rows")

    def fetch_account(self) -> None:
        for account in self._get_data("advertiser/info", {"advertiser_ids": [self.settings.account]})["list"][:1]:
            self.currency, self.time_zone = account.get("currency"), account.get("timezone")

    def fetch_rows(self, date_range: DateRange) -> pl.DataFrame:
        try:
            return self._fetch_report(date_range, [])
        except _TruncatedReportError:
            pass  # Only a filter by ID reaches the older ads.
        id_filters = (_build_filter("ad_ids", batch) for batch in iterate_batches(self._list_ads(), _MAX_ID_COUNT))
        if not (frames := [self._fetch_report(date_range, [id_filter]) for id_filter in id_filters]):
            raise _TruncatedReportError
        return pl.concat(frames, how="diagonal")

    def _fetch_report(self, date_range: DateRange, filters: list[JsonObject]) -> pl.DataFrame:
        required_columns = [*_LAYOUT.labels.values(), *_LAYOUT.metrics.values()]
        required_metrics = [name for name in _list_metric_names(required_columns) if name != "currency"]
        optional_metrics = _list_metric_names(_LAYOUT.optional_metrics.values()) + ["currency"] * (not self.currency)

        def fetch_metrics(metrics: list[str]) -> pl.DataFrame:
            parameters = {
                "report_type": "BASIC",
                "data_level": "AUCTION_AD",
                "dimensions": ["ad_id", "stat_time_day"],
                "metrics": [*required_metrics, *metrics],
                "start_date": str(date_range.first_day),
                "end_date": str(date_range.last_day),
                "filtering": [_build_filter("ad_status", ["STATUS_ALL"]), *filters],
            }
            decode = partial(decode_page, schema=_REPORT_PAGE_SCHEMA)
            rows = build_row_frame(self._iterate_pages("report/integrated/get", parameters, decode), _LAYOUT)
            if rows.n_unique([DAY_HEADER, "Ad ID"]) < len(rows):  # Then another row has moved to an earlier page.
                raise _IncompleteListError("the pages repeat a row")
            return rows

        for _ in range(_MAX_LISTING_ATTEMPT_COUNT - 1):
            try:
                return self.request_supported_fields(optional_metrics, fetch_metrics)
            except _IncompleteListError:
                continue
        return self.request_supported_fields(optional_metrics, fetch_metrics)

    def _list_objects(self, level: str, parameters: dict[str, Any]) -> dict[str, JsonObject]:
        pages = self._iterate_pages(f"{level}/get", parameters)
        return index_records((record for page in pages for record in page), f"{level}_id")

    def _list_ads(self) -> dict[str, JsonObject]:
        if self._ads is None:
            self._ads = self._list_objects("ad", {"filtering": {"secondary_status": "AD_STATUS_ALL"}})
        return self._ads

    def fetch_attributes(self, ad_ids: Collection[str]) -> pl.DataFrame:
        ads: dict[str, JsonObject] = {}
        with self.tolerate_failure("ads"):
            ads = {ad_id: ad for ad_id, ad in self._list_ads().items() if ad_id in ad_ids}
        attributes = {ad_id: _extract_ad_attributes(ad) for ad_id, ad in ads.items()}
        for level, header_prefix in (("adgroup", "Ad group"), ("campaign", "Campaign")) if ads else ():
            with self.tolerate_failure("budgets"):
                parents = self._list_objects(level, {})
                for ad_id, ad in ads.items():
                    attributes[ad_id] |= _extract_budgets(header_prefix, parents.get(str(ad.get(f"{level}_id")), {}))
        with self.tolerate_failure("pictures"):
            urls = self._fetch_picture_urls(list(ads.values()))
            for ad_id, ad in ads.items():
                media_id = ad.get("video_id") or _get_image_id(ad)
                attributes[ad_id] |= {PICTURE_KEY: media_id, PICTURE_URL: urls.get(str(media_id))}
        return build_attribute_frame(attributes.values())

    def _fetch_picture_urls(self, ads: list[JsonObject]) -> dict[str, str | None]:
        """Return the URL of each video's cover and of each image, by media ID."""
        video_ids = {ad["video_id"] for ad in ads if ad.get("video_id")}
        image_ids = {image_id for ad in ads if not ad.get("video_id") and (image_id := _get_image_id(ad))}
        urls: dict[str, str | None] = {}
        for kind, media_ids, url_key in (("video", video_ids, "video_cover_url"), ("image", image_ids, "image_url")):
            for batch in iterate_batches(sorted(media_ids), _MAX_MEDIA_ID_COUNT):
                parameters = {"advertiser_id": self.settings.account, f"{kind}_ids": batch}
                files = self._get_data(f"file/{kind}/ad/info", parameters)["list"]
                urls |= {str(file.get(f"{kind}_id")): file.get(url_key) for file in files}
        return urls


def _list_metric_names(columns: Collection[str]) -> list[str]:
    return [column.removeprefix("metrics.") for column in columns if column.startswith("metrics.")]


def _build_filter(field_name: str, values: list[str]) -> JsonObject:
    return {"field_name": field_name, "filter_type": "IN", "filter_value": json.dumps(values)}


def _get_image_id(ad: JsonObject) -> str | None:
    return next(iter(ad.get("image_ids") or ()), None)


def _extract_ad_attributes(ad: JsonObject) -> JsonObject:
    """`operation_status` is the ad's own switch. Only `secondary_status` shows a deletion or a disabled parent."""
    secondary_status = str(ad.get("secondary_status"))
    return {
        "Ad ID": ad["ad_id"],
        "Ad status": secondary_status
        if secondary_status.endswith(("_DELETE", "_DISABLE"))
        else ad.get("operation_status"),
        "Text": ad.get("ad_text") or next(iter(ad.get("ad_texts") or ()), None),
    }


def _extract_budgets(header_prefix: str, parent: JsonObject) -> JsonObject:
    active_period = _PERIOD_BY_BUDGET_MODE.get(str(parent.get("budget_mode")))
    return {
        f"{header_prefix} {period} budget": (parent.get("budget") or None) if period == active_period else None
        for period in ("daily", "lifetime")
    }
