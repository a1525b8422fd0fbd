"""A server on 127.0.0.1 that answers as Meta, Google Ads and TikTok document, for one small account."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

from PIL import Image

TOKEN = "EAAB/secret+token0123456789"
ACCOUNT = "1234567890"
YESTERDAY = datetime.now(UTC).date() - timedelta(1)
AD_IDS = [f"12021000000000123{index}" for index in range(1, 5)]
"""The third ad is paused, and the fourth deleted."""
GROUP_IDS, CAMPAIGN_ID = ["120210000000005671", "120210000000005672"], "120210000000008901"
MAX_PAGE_SIZE = 50


@dataclass
class Request:
    method: str
    path: str
    parameters: dict
    headers: dict
    body: str

    @property
    def is_report(self):
        return self.path.endswith(("/insights", "integrated/get/")) or (
            "cost_micros" in self.body and "FROM ad_group_ad" in self.body
        )

    @property
    def period(self):
        days = re.findall(r"\d{4}-\d\d-\d\d", f"{self.parameters}{self.body}")
        return tuple(map(date.fromisoformat, days))


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    is_truncated: bool = False


def build_meta_error(code, message="Error", status=400, headers=None, **details):
    return Response({"error": {"code": code, "message": message, **details}}, status, headers or {})


def build_tiktok_response(data=None, code=0, message="OK", **options):
    return Response({"code": code, "message": message, "request_id": "1", "data": data or {}}, **options)


def build_google_error(code, status, message="Error", **details):
    failure = {"errors": [{"errorCode": {}, "message": message, "details": details}]}
    return {"error": {"code": code, "status": status, "message": "Request failed.", "details": [failure]}}


def encode_picture():
    Image.new("RGB", (8, 8), "red").save(buffer := BytesIO(), "PNG")
    return buffer.getvalue()


class MockPlatforms:
    """`intercept` may return a `Response` in place of the normal one."""

    def __init__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._build_handler_type())
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.reset()
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        self.requests, self.intercept, self.jobs, self.access_tokens = [], lambda request: None, {}, {TOKEN}
        self.picture_url = f"{self.url}/picture.png"
        self.rows = [
            {
                "day": YESTERDAY - timedelta(age),
                "index": index,
                "impressions": 1000 + 10 * age,
                "clicks": 20 + index,
                "spend": 50.25 + index,
                "conversions": (4, 1, 2, age % 2)[index],
            }
            for age in range(99, -2, -1)  # Today has a partial row.
            for index in range(4)
            if index < 3 or age > 9
        ]

    def compute_totals(self, first_day, last_day=YESTERDAY):
        rows = self._select_rows((first_day, last_day))
        return {name: sum(row[name] for row in rows) for name in ("impressions", "clicks", "spend", "conversions")}

    def _select_rows(self, period, includes_deleted=True):
        return [
            row for row in self.rows if period[0] <= row["day"] <= period[1] and (includes_deleted or row["index"] < 3)
        ]

    def _build_handler_type(self):
        platforms = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def handle_request(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0))).decode()
                headers = {name.lower(): value for name, value in self.headers.items()}
                platforms.requests.append(
                    request := Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
                )
                response = platforms.intercept(request) or platforms.build_response(request)
                content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
                self.send_response(response.status)
                for name, value in {"Content-Length": len(content), **response.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content[: len(content) // 2] if response.is_truncated else content)
                self.close_connection = response.is_truncated

            do_GET = do_POST = handle_request  # noqa: N815

            def log_message(self, *_):
                pass

        return Handler

    def build_response(self, request):
        if request.path == "/picture.png":
            return Response(encode_picture())
        if request.path == "/token":
            self.access_tokens.add(token := f"ya29.access{len(self.requests)}")
            return Response({"access_token": token})
        if request.path.startswith("/open_api/v1.3/"):
            return self._answer_tiktok(request, request.path.removeprefix("/open_api/v1.3/"))
        if request.path == f"/v25/customers/{ACCOUNT}/googleAds:searchStream":
            return self._answer_google(request)
        if request.path.startswith("/v25.0/"):
            return self._answer_meta(request, request.path.removeprefix("/v25.0/"))
        return Response(b"Not found", 404)

    def _answer_meta(self, request, path):
        parameters, account = request.parameters, f"act_{ACCOUNT}"
        if (token := parameters.get("access_token")) not in self.access_tokens:
            return build_meta_error(190, f"Malformed access token {token}")
        if request.method == "POST":
            self.jobs[job_id := str(len(self.jobs) + 1)] = {"request": request, "poll_count": 0}
            return Response({"report_run_id": job_id})
        if job := self.jobs.get(path):
            job["poll_count"] += 1
            return Response({"async_status": "Job Completed" if job["poll_count"] > 2 else "Job Running"})
        if "DELETED" in parameters.get("effective_status", ""):
            return build_meta_error(100, "Cannot request deleted objects", error_subcode=1815001)
        if path == account:
            return Response({"currency": "USD", "timezone_name": "UTC"})
        ads = list(map(self._build_meta_ad, range(4)))
        if path == "":
            return Response({ad["id"]: ad for ad in ads if ad["id"] in parameters["ids"]})
        records_by_path = {
            f"{account}/ads": ads[:3],
            f"{account}/adsets": [
                {"id": GROUP_IDS[0], "daily_budget": "10000", "lifetime_budget": "0"},
                {"id": GROUP_IDS[1], "daily_budget": "0", "lifetime_budget": "900000"},
            ],
            f"{account}/campaigns": [{"id": CAMPAIGN_ID}],
        }
        for name, report in {account: request, **{key: job["request"] for key, job in self.jobs.items()}}.items():
            if path == f"{name}/insights":
                rows = self._select_rows(report.period, "DELETED" in report.parameters.get("filtering", ""))
                records_by_path[path] = list(map(self._build_meta_row, rows))
        if path not in records_by_path:
            return build_meta_error(100, "Unsupported get request", error_subcode=33)
        return self._build_meta_page(records_by_path[path], parameters)

    def _build_meta_page(self, records, parameters):
        start = int(parameters.get("after", 0))
        end = start + min(int(parameters.get("limit", 25)), MAX_PAGE_SIZE)
        paging = {"cursors": {"after": str(end)}}
        if end < len(records):
            paging["next"] = f"{self.url}/never-requested?access_token={TOKEN}&after={end}"
        return Response({"data": records[start:end], "paging": paging})

    def _build_meta_ad(self, index):
        content = [
            {"title": "Headline 0", "body": "Body 0"},
            {"object_story_spec": {"link_data": {"name": "Headline 1", "message": "Body 1"}}},
            {"object_story_spec": {"video_data": {"title": "Headline 2", "message": "Body 2"}}},
            {"asset_feed_spec": {"titles": [{"text": "Headline 3"}], "bodies": [{"text": "Body 3"}]}},
        ][index]
        return {
            "id": AD_IDS[index],
            "effective_status": ("ACTIVE", "ACTIVE", "ADSET_PAUSED", "DELETED")[index],
            "adset_id": GROUP_IDS[index // 2],
            "campaign_id": CAMPAIGN_ID,
            "creative": {"id": f"77{index}", "image_url": self.picture_url, **content},
        }

    @staticmethod
    def _build_meta_row(row):
        def list_actions(value, *action_types):
            return [{"action_type": name, "value": str(value)} for name in action_types if value]

        index, purchase_types = row["index"], ("purchase", "omni_purchase", "offsite_conversion.fb_pixel_purchase")
        lists = {
            "actions": list_actions(row["conversions"], *purchase_types) + list_actions(7, "add_to_cart"),
            "action_values": list_actions(40 * row["conversions"], *purchase_types),
            "video_p25_watched_actions": list_actions(100 * (index == 2), "video_view"),
        }
        return {
            **{"date_start": str(row["day"]), "date_stop": str(row["day"]), "account_currency": "USD"},
            **{"ad_id": AD_IDS[index], "ad_name": f"Ad {index}", "campaign_id": CAMPAIGN_ID, "campaign_name": "Sale"},
            **{"adset_id": GROUP_IDS[index // 2], "adset_name": f"Group {index // 2}", "spend": str(row["spend"])},
            **{"impressions": str(row["impressions"]), "inline_link_clicks": str(row["clicks"])},
            **{name: actions for name, actions in lists.items() if actions},
        }

    def _answer_google(self, request):
        if request.headers.get("authorization", "").removeprefix("Bearer ") not in self.access_tokens:
            return Response([build_google_error(401, "UNAUTHENTICATED", request.headers.get("authorization"))], 401)
        query = json.loads(request.body)["query"]
        resource = re.search(r"FROM (\w+)", query)[1]
        records = {
            "customer": [{"customer": {"currencyCode": "USD", "timeZone": "UTC"}}],
            "campaign": [{"campaign": {"id": CAMPAIGN_ID}, "campaignBudget": {"amountMicros": "150000000"}}],
            "ad_group_ad": list(map(self._build_google_ad, range(4))),
        }.get(resource, [])
        if resource == "ad_group_ad" and request.period:
            records = [self._build_google_row(row, "category" in query) for row in self._select_rows(request.period)]
        batches = [
            {"results": records[start : start + MAX_PAGE_SIZE]} for start in range(0, len(records), MAX_PAGE_SIZE)
        ]
        return Response(batches or [{"fieldMask": "", "requestId": "1"}])

    def _build_google_ad(self, index):
        texts = {
            "headlines": [{"text": f"Headline {index}{suffix}"} for suffix in ("", "b", "c")],
            "descriptions": [{"text": f"Body {index}{suffix}"} for suffix in ("", "b")],
        }
        ad = {"id": AD_IDS[index], "type": "RESPONSIVE_SEARCH_AD", "finalUrls": ["https://shop.example/"]}
        return {
            "campaign": {"id": CAMPAIGN_ID, "name": "Sale", "status": "ENABLED"},
            "adGroup": {
                "id": GROUP_IDS[index // 2],
                "name": f"Group {index // 2}",
                "status": ("ENABLED", "PAUSED")[index // 2],
            },
            "adGroupAd": {
                "status": "REMOVED" if index == 3 else "ENABLED",
                "ad": ad | {"responsiveSearchAd": texts, "imageAd": {"imageUrl": f"{self.picture_url}?ad={index}"}},
            },
        }

    def _build_google_row(self, row, is_by_category):
        record = self._build_google_ad(row["index"]) | {"customer": {"currencyCode": "USD"}}
        record["adGroupAd"] = {"ad": {"id": AD_IDS[row["index"]]}}
        if is_by_category:
            segments = {"date": str(row["day"]), "conversionActionCategory": "ADD_TO_CART"}
            return record | {"segments": segments, "metrics": {"allConversions": 7}}
        metrics = {
            **{"impressions": str(row["impressions"]), "clicks": str(row["clicks"])},
            **{"costMicros": str(round(row["spend"] * 1e6)), "conversions": row["conversions"]},
            "conversionsValue": 40.0 * row["conversions"],
        }
        return record | {"segments": {"date": str(row["day"])}, "metrics": metrics}

    def _answer_tiktok(self, request, path):
        parameters = request.parameters
        if (token := request.headers.get("access-token")) not in self.access_tokens:
            return build_tiktok_response(code=40105, message=f"Access token {token} is incorrect")
        filtering = parameters.get("filtering", "")
        records = {
            "advertiser/info/": [{"currency": "USD", "timezone": "UTC"}],
            "ad/get/": list(map(self._build_tiktok_ad, range(3 + ("AD_STATUS_ALL" in filtering)))),
            "adgroup/get/": [{"adgroup_id": GROUP_IDS[0], "budget": 100.0, "budget_mode": "BUDGET_MODE_DAY"}],
            "campaign/get/": [{"campaign_id": CAMPAIGN_ID, "budget": 0, "budget_mode": "BUDGET_MODE_INFINITE"}],
            "file/video/ad/info/": [
                {"video_id": f"v{index}", "video_cover_url": self.picture_url} for index in range(4)
            ],
        }.get(path)
        if request.is_report:
            if (request.period[1] - request.period[0]).days >= 30:
                return build_tiktok_response(code=40002, message="max time span is 30 days")
            records = [
                self._build_tiktok_row(row, json.loads(parameters["metrics"]))
                for row in self._select_rows(request.period, "STATUS_ALL" in filtering)
                if "ad_ids" not in filtering or AD_IDS[row["index"]] in filtering
            ]
        page_size, page = min(int(parameters.get("page_size", 10)), MAX_PAGE_SIZE), int(parameters.get("page", 1))
        page_info = {"page": page, "total_number": len(records), "total_page": -(-len(records) // page_size)}
        return build_tiktok_response(
            {"list": records[(page - 1) * page_size : page * page_size], "page_info": page_info}
        )

    @staticmethod
    def _build_tiktok_ad(index):
        secondary_status = ("DELIVERY_OK", "DELIVERY_OK", "ADGROUP_DISABLE", "DELETE")[index]
        return {
            **{"ad_id": AD_IDS[index], "adgroup_id": GROUP_IDS[index // 2], "campaign_id": CAMPAIGN_ID},
            **{"operation_status": "ENABLE", "secondary_status": f"AD_STATUS_{secondary_status}"},
            **{"ad_text": f"Body {index}", "video_id": f"v{index}"},
        }

    @staticmethod
    def _build_tiktok_row(row, metric_names):
        index = row["index"]
        metrics = {
            **{"ad_name": f"Ad {index}", "adgroup_id": GROUP_IDS[index // 2], "adgroup_name": f"Group {index // 2}"},
            **{"campaign_id": CAMPAIGN_ID, "campaign_name": "Sale", "currency": "USD", "web_event_add_to_cart": 7},
            **{name: row[name] for name in ("impressions", "clicks", "spend")},
            **{"conversion": row["conversions"], "total_complete_payment_rate": 40 * row["conversions"]},
        }
        return {
            "dimensions": {"ad_id": AD_IDS[index], "stat_time_day": f"{row['day']} 00:00:00"},
            "metrics": {name: str(metrics.get(name, "-")) for name in metric_names},
        }
