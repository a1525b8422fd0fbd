"""The connector for the Google Ads API's REST interface."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import httpx2
import polars as pl

from adwhy.connectors.api_client import Decoder
from adwhy.connectors.base import PICTURE_KEY, PICTURE_URL, Connector, build_attribute_frame
from adwhy.connectors.date_ranges import DateRange
from adwhy.connectors.errors import ApiError, FailureKind, classify_status_code
from adwhy.connectors.row_frames import DAY_HEADER, RowLayout, build_row_frame
from adwhy.readers.formats.api_responses import JsonObject, get_error_message, get_nested_value

ASSET_GROUP_TYPE = "ASSET_GROUP"
"""The `Ad type` of a Performance Max asset group, which stands for an ad and its ad group."""
_TOKEN_URL = "https://oauth2.googleapis.com/token"
_REFRESH_TOKEN_PREFIX = "1//"
_CAMPAIGN_LABELS = {"Campaign ID": "campaign.id", "Campaign": "campaign.name", "Currency": "customer.currencyCode"}
_AD_LAYOUT = RowLayout(
    day_field="segments.date",
    labels=_CAMPAIGN_LABELS | {"Ad group ID": "adGroup.id", "Ad group": "adGroup.name", "Ad ID": "adGroupAd.ad.id"},
    metrics={
        "Impressions": "metrics.impressions",
        "Clicks": "metrics.clicks",
        "Cost": "metrics.costMicros",
        "Conversions": "metrics.conversions",
    },
    optional_metrics={"Conv. value": "metrics.conversionsValue", "TrueView views": "metrics.videoTrueviewViews"}
    | {f"Video played to {percent}%": f"metrics.videoQuartileP{percent}Rate" for percent in (25, 50, 75, 100)},
)
_ASSET_GROUP_LAYOUT = replace(
    _AD_LAYOUT,
    labels=_CAMPAIGN_LABELS | {"Ad group ID": "assetGroup.id", "Ad group": "assetGroup.name", "Ad ID": "assetGroup.id"},
    optional_metrics={"Conv. value": "metrics.conversionsValue"},
)
_FUNNEL_LAYOUT = RowLayout(
    day_field="segments.date",
    labels={"Ad group ID": "adGroup.id", "Ad ID": "adGroupAd.ad.id", "category": "segments.conversionActionCategory"},
    metrics={"count": "metrics.allConversions"},
    optional_metrics={},
)
_FUNNEL_HEADERS = {"ADD_TO_CART": "Adds to cart", "BEGIN_CHECKOUT": "Checkouts initiated"}
_AD_FIELDS = ("ad_group.id", "ad_group_ad.ad.id", "ad_group_ad.status", "campaign.id")
_OPTIONAL_AD_FIELDS = (
    *("campaign.status", "ad_group.status"),
    *(f"ad_group_ad.ad.{name}" for name in ("name", "type", "final_urls", "image_ad.image_url")),
    *(f"ad_group_ad.ad.responsive_search_ad.{name}" for name in ("headlines", "descriptions", "path1", "path2")),
    *(f"ad_group_ad.ad.responsive_display_ad.{name}" for name in ("headlines", "descriptions", "marketing_images")),
)
_BUDGET_FIELDS = ("campaign.id", "campaign_budget.amount_micros", "campaign_budget.explicitly_shared")
_KIND_BY_STATUS: dict[str, FailureKind] = {
    "UNAUTHENTICATED": "unauthorized",
    "RESOURCE_EXHAUSTED": "throttled",
    "DEADLINE_EXCEEDED": "too_large",
    **dict.fromkeys(("INTERNAL", "UNAVAILABLE", "ABORTED"), "transient"),
}
_MICROS_PER_UNIT = 1_000_000


class GoogleConnector(Connector):
    name = "Google Ads"
    default_base_url = "https://googleads.googleapis.com"
    default_api_version = "25"
    picture_domains = ("googlesyndication.com", "googleusercontent.com", "gstatic.com")
    key_headers = ("Ad group ID", "Ad ID")
    budget_headers = ("Campaign daily budget", "Shared daily budget")
    restatement_day_count = 30
    max_history_day_count = 1120  # Just under 37 months.
    _refresh_form: dict[str, str] | None = None

    @staticmethod
    def classify_error(response: httpx2.Response) -> ApiError | None:
        """A stream is an array of batches, of which any may be an error, also in HTTP 200."""
        if b'"error"' not in response.content:
            return None
        body, status_code = response.json(), response.status_code
        batches = body if isinstance(body, list) else [body]
        if (batch := next((batch for batch in batches if batch.get("error")), None)) is None:
            return None
        error = batch["error"]
        if isinstance(error, str):  # From the OAuth server.
            kind = "unauthorized" if status_code in (400, 401) else classify_status_code(status_code)
            return ApiError(kind, f"{error}: {batch.get('error_description', '')}")
        details = [item for detail in error.get("details") or () for item in detail.get("errors") or ()]
        cause = " ".join(str(item.get("message")) for item in details) or str(get_error_message(batch))
        kind = _KIND_BY_STATUS.get(error.get("status")) or classify_status_code(error.get("code", status_code))
        delays = re.findall(r"'retryDelay': '([\d.]+)s'", str(error))
        return ApiError(kind, cause, max(map(float, delays), default=0))

    def authenticate(self) -> None:
        """The token is an access token, or a refresh token, with which access tokens are renewed."""
        credentials, variable = self.credentials, self.settings.token_variable
        token = credentials.require_token(
            *([variable] if variable else ["ADWHY_GOOGLE_TOKEN", "ADWHY_GOOGLE_REFRESH_TOKEN"])
        )
        refresh_token = None if variable else credentials.find_token("ADWHY_GOOGLE_REFRESH_TOKEN")
        if token.startswith(_REFRESH_TOKEN_PREFIX):
            refresh_token = token
        if refresh_token:
            self._refresh_form = {
                "grant_type": "refresh_token",
                "refresh_token": refresh_token,
                "client_id": credentials.require_token("ADWHY_GOOGLE_CLIENT_ID"),
                "client_secret": credentials.require_token("ADWHY_GOOGLE_CLIENT_SECRET"),
            }
        self._set_access_token(self._refresh_access_token() if token == refresh_token else token)

    def _set_access_token(self, access_token: str) -> None:
        headers = {
            "Authorization": f"Bearer {access_token}",
            "developer-token": self.credentials.find_token("ADWHY_GOOGLE_DEVELOPER_TOKEN"),
            "login-customer-id": self.settings.manager,
        }
        self.client.auth_headers = {name: value for name, value in headers.items() if value}

    def _refresh_access_token(self) -> str:
        url = str(self.settings.base_url.copy_with(path="/token")) if self.settings.is_base_url_explicit else _TOKEN_URL
        self.client.auth_headers = {}
        if not (
            token := get_nested_value(
                self.client.request_json("POST", url, data=self._refresh_form).body, "access_token"
            )
        ):
            raise ApiError("unauthorized", "the OAuth response has no access token")
        return self.credentials.register_secret(str(token))

    def _run_query(self, fields: Iterable[str], resource: str, condition: str, decode: Decoder) -> Any:
        """`fields` may be in camel case, as the responses spell them."""
        names = dict.fromkeys(map(_convert_to_snake_case, fields))
        query = f"SELECT {', '.join(names)} FROM {resource}" + f" WHERE {condition}" * bool(condition)
        url = f"{self.api_url}/customers/{self.settings.account}/googleAds:searchStream"
        try:
            return self.client.request_json("POST", url, decode=decode, json={"query": query}).body
        except ApiError as error:
            if error.kind != "unauthorized" or not self._refresh_form:
                raise
        self._set_access_token(self._refresh_access_token())  # An access token lasts an hour.
        return self.client.request_json("POST", url, decode=decode, json={"query": query}).body

    def _search(self, fields: Iterable[str], resource: str, condition: str = "") -> list[JsonObject]:
        def decode_records(content: bytes) -> list[JsonObject]:
            return [record for batch in json.loads(content) for record in batch.get("results") or ()]

        records: list[JsonObject] = self._run_query(fields, resource, condition, decode_records)
        return records

    def _read_report(self, layout: RowLayout, fields: list[str], resource: str, period: str) -> pl.DataFrame:
        def decode_batches(content: bytes) -> list[pl.DataFrame]:
            if not re.match(rb"\s*\[", content):
                raise ValueError("expected an array of batches")
            batches = pl.read_json(content, schema={"results": layout.record_list_dtype})["results"]
            return [records.struct.unnest() for records in batches.drop_nulls()]

        return build_row_frame(self._run_query(fields, resource, period, decode_batches), layout)

    def fetch_account(self) -> None:
        for record in self._search(("customer.currency_code", "customer.time_zone"), "customer")[:1]:
            customer = record.get("customer") or {}
            self.currency, self.time_zone = customer.get("currencyCode"), customer.get("timeZone")

    def fetch_rows(self, date_range: DateRange) -> pl.DataFrame:
        period = f"segments.date BETWEEN '{date_range.first_day}' AND '{date_range.last_day}'"
        video_fields = [field for field in _AD_LAYOUT.optional_metrics.values() if "video" in field]
        required_fields = [field for field in _AD_LAYOUT.fields if field not in video_fields]
        rows = self.request_supported_fields(
            map(_convert_to_snake_case, video_fields),
            lambda fields: self._read_report(_AD_LAYOUT, [*required_fields, *fields], "ad_group_ad", period),
        )
        if len(rows):
            rows = self._join_funnel_steps(rows, period)
        asset_group_rows = self._read_optional_report("asset_groups", _ASSET_GROUP_LAYOUT, "asset_group", period)
        rows = pl.concat([rows, asset_group_rows.drop_nulls("Ad ID")], how="diagonal")
        return rows.with_columns(pl.col("Cost") / _MICROS_PER_UNIT)

    def _read_optional_report(self, subject: str, layout: RowLayout, resource: str, period: str) -> pl.DataFrame:
        """Return no rows if the query is rejected.

        Any other failure is raised, since the days would otherwise be stored as complete without these figures.
        """
        try:
            return self._read_report(layout, layout.fields, resource, period)
        except ApiError as error:
            if error.kind != "rejected":
                raise
            self.add_failure_notice(subject, error)
            return build_row_frame([], layout)

    def _join_funnel_steps(self, rows: pl.DataFrame, period: str) -> pl.DataFrame:
        """A query that is segmented by conversion category cannot have impressions or cost."""
        steps = self._read_optional_report("funnel", _FUNNEL_LAYOUT, "ad_group_ad", period)
        keys = [DAY_HEADER, *self.key_headers]
        for category, header in _FUNNEL_HEADERS.items():
            if len(counts := steps.filter(category=category).group_by(keys).agg(pl.sum("count").alias(header))):
                rows = rows.join(counts, on=keys, how="left").with_columns(pl.col(header).fill_null(0))
        return rows

    def fetch_attributes(self, ad_ids: Collection[str]) -> pl.DataFrame:
        records: list[JsonObject] = []
        with self.tolerate_failure("ads"):
            records = self.request_supported_fields(
                _OPTIONAL_AD_FIELDS, lambda fields: self._search([*_AD_FIELDS, *fields], "ad_group_ad")
            )
        ads = [(record, _extract_ad_attributes(record)) for record in records if "adGroupAd" in record]
        if set(ad_ids) - {attributes["Ad ID"] for _, attributes in ads}:
            with self.tolerate_failure("asset_groups"):
                ads += self._fetch_asset_groups()
        with self.tolerate_failure("pictures"):
            self._resolve_image_assets([attributes for _, attributes in ads])
        with self.tolerate_failure("budgets"):
            budgets = {
                get_nested_value(record, "campaign", "id"): record.get("campaignBudget") or {}
                for record in self._search(_BUDGET_FIELDS, "campaign")
            }
            for record, attributes in ads:
                budget = budgets.get(get_nested_value(record, "campaign", "id"), {})
                header = "Shared daily budget" if budget.get("explicitlyShared") else "Campaign daily budget"
                attributes |= dict.fromkeys(self.budget_headers)
                attributes[header] = int(budget.get("amountMicros") or 0) / _MICROS_PER_UNIT or None
        return build_attribute_frame(attributes for _, attributes in ads)

    def _fetch_asset_groups(self) -> Iterator[tuple[JsonObject, JsonObject]]:
        fields = ("asset_group.id", "asset_group.status", "campaign.id", "campaign.status")
        for record in self._search(fields, "asset_group"):
            if asset_group_id := get_nested_value(record, "assetGroup", "id"):
                ids = dict.fromkeys(self.key_headers, str(asset_group_id))
                yield record, ids | {"Ad status": _combine_statuses(record), "Ad type": ASSET_GROUP_TYPE}

    def _resolve_image_assets(self, ads: list[JsonObject]) -> None:
        """Give a URL to each ad whose picture key is the resource name of an asset."""
        if ads := [ad for ad in ads if ad.get(PICTURE_KEY) and not ad[PICTURE_URL]]:
            fields = ("asset.resource_name", "asset.image_asset.full_size.url")
            assets = (record.get("asset") or {} for record in self._search(fields, "asset", "asset.type = 'IMAGE'"))
            urls = {
                asset.get("resourceName"): get_nested_value(asset, "imageAsset", "fullSize", "url") for asset in assets
            }
            for ad in ads:
                ad[PICTURE_URL] = urls.get(ad[PICTURE_KEY])


def _convert_to_snake_case(field: str) -> str:
    return re.sub(r"[A-Z]", lambda match: f"_{match[0].lower()}", field)


def _combine_statuses(record: JsonObject) -> str | None:
    """An enabled ad does not run in a paused ad group or campaign."""
    status: str | None = get_nested_value(record.get("adGroupAd") or record.get("assetGroup"), "status")
    for parent, prefix in (("campaign", "CAMPAIGN"), ("adGroup", "AD_GROUP")):
        parent_status = get_nested_value(record, parent, "status")
        if status == "ENABLED" and parent_status in ("PAUSED", "REMOVED"):
            return f"{prefix}_PAUSED" if parent_status == "PAUSED" else "REMOVED"
    return status


def _extract_ad_attributes(record: JsonObject) -> JsonObject:
    ad = record["adGroupAd"].get("ad") or {}
    content = ad.get("responsiveSearchAd") or ad.get("responsiveDisplayAd") or {}
    picture_url = get_nested_value(ad, "imageAd", "imageUrl")
    return {
        "Ad group ID": get_nested_value(record, "adGroup", "id"),
        "Ad ID": str(ad.get("id")),
        "Ad name": ad.get("name"),
        "Ad status": _combine_statuses(record),
        "Ad type": ad.get("type"),
        **{
            f"{kind} {number}": asset.get("text")
            for kind, max_count in (("Headline", 15), ("Description", 5))
            # A null erases a text that an edit has removed.
            for number, asset in enumerate([*content.get(f"{kind.lower()}s", ()), *[{}] * max_count][:max_count], 1)
        },
        "Path 1": content.get("path1"),
        "Path 2": content.get("path2"),
        "Final URL": next(iter(ad.get("finalUrls") or ()), None),
        PICTURE_KEY: picture_url or next((image.get("asset") for image in content.get("marketingImages") or ()), None),
        PICTURE_URL: picture_url,
    }
