"""The time and memory of `adwhy pull`, for a million simulated rows from a server on 127.0.0.1.

The part `sql` reads the same rows from the PostgreSQL database at ADWHY_SQL_URL, where it creates and drops a table.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qsl, unquote_plus, urlsplit

import psycopg
from common import print_table, run_command, run_parts

from adwhy.readers.reader import read_table

AD_COUNT, DAY_COUNT = 2778, 360
LAST_DAY = date.today() - timedelta(2)
FIRST_AD_ID = 120210000000000000


def build_meta_record(index: int) -> dict[str, object]:
    def list_actions(**values: float) -> list[dict[str, str]]:
        return [{"action_type": name, "value": str(value)} for name, value in values.items() if value]

    purchases = dict.fromkeys(("purchase", "omni_purchase", "offsite_conversion.fb_pixel_purchase"), index % 3)
    video_fields = ("play", "thruplay_watched", "p25_watched", "p50_watched", "p75_watched", "p100_watched")
    return {
        **{"date_start": "DAY", "date_stop": "DAY", "account_currency": "USD", "ad_id": str(FIRST_AD_ID + index)},
        **{"ad_name": f"US_video_hook{index}", "adset_id": str(index // 5), "adset_name": f"Audience {index // 5}"},
        **{"campaign_id": str(index // 50), "campaign_name": f"Campaign {index // 50}", "spend": "12.50"},
        **{"impressions": str(900 + index), "inline_link_clicks": "20", "reach": "800", "frequency": "1.2"},
        "actions": list_actions(link_click=20, landing_page_view=15, add_to_cart=4, post_engagement=31, **purchases),
        "action_values": list_actions(**{name: 40.5 * count for name, count in purchases.items()}),
        **{f"video_{name}_actions": list_actions(video_view=50) for name in video_fields if index % 2},
    }


def build_google_record(index: int) -> dict[str, object]:
    return {
        "customer": {"resourceName": "customers/1", "currencyCode": "USD"},
        "campaign": {
            "resourceName": "customers/1/campaigns/1",
            "id": str(index // 50),
            "name": f"Campaign {index // 50}",
        },
        "adGroup": {"resourceName": "customers/1/adGroups/1", "id": str(index // 5), "name": f"Group {index // 5}"},
        "adGroupAd": {"resourceName": "customers/1/adGroupAds/1~1", "ad": {"id": str(FIRST_AD_ID + index)}},
        "metrics": {
            "impressions": str(900 + index),
            "clicks": "20",
            "costMicros": "12500000",
            "conversions": index % 3,
        },
        "segments": {"date": "DAY"},
    }


def build_tiktok_record(index: int) -> dict[str, object]:
    counts = ("video_play_actions", "video_watched_2s", "video_watched_6s", "web_event_add_to_cart", "reach", "clicks")
    return {
        "dimensions": {"ad_id": str(FIRST_AD_ID + index), "stat_time_day": "DAY 00:00:00"},
        "metrics": {
            **{
                "ad_name": f"US_video_hook{index}",
                "adgroup_id": str(index // 5),
                "adgroup_name": f"Group {index // 5}",
            },
            **{"campaign_id": str(index // 50), "campaign_name": f"Campaign {index // 50}", "spend": "12.50"},
            **{"impressions": str(900 + index), "conversion": str(index % 3), "total_complete_payment_rate": "40.50"},
            **dict.fromkeys((*counts, *(f"video_views_p{percent}" for percent in (25, 50, 75, 100))), "20"),
        },
    }


RECORD_BUILDERS = {"meta": build_meta_record, "google": build_google_record, "tiktok": build_tiktok_record}


def build_response(platform: str, templates: list[str], path: str, body: str) -> str:
    """Return a page of the report, or an empty list for any other request."""
    parameters = dict(parse_qsl(urlsplit(path).query))
    days = list(map(date.fromisoformat, re.findall(r"\d{4}-\d\d-\d\d", unquote_plus(path) + body)))
    is_report = days and "asset_group" not in body and "category" not in body
    row_count = AD_COUNT * ((days[1] - days[0]).days + 1) if is_report else 0
    page_size = int(parameters.get("limit") or parameters.get("page_size") or row_count)
    start = int(parameters.get("after", 0)) + (int(parameters.get("page", 1)) - 1) * page_size
    end = min(start + page_size, row_count)
    day_texts = [str(days[0] + timedelta(offset)) for offset in range(row_count // AD_COUNT)]
    records = [templates[index % AD_COUNT].replace("DAY", day_texts[index // AD_COUNT]) for index in range(start, end)]
    if platform == "google":
        batches = (",".join(records[index : index + 10_000]) for index in range(0, row_count, 10_000))
        return "[" + ",".join(f'{{"results":[{batch}]}}' for batch in batches) + "]"
    if platform == "tiktok":
        return f'{{"code":0,"data":{{"list":[{",".join(records)}],"page_info":{{"total_number":{row_count}}}}}}}'
    paging = json.dumps({"cursors": {"after": str(end)}, "next": "next" * (end < row_count)})
    return f'{{"data":[{",".join(records)}],"paging":{paging}}}'


@contextmanager
def start_server(platform: str) -> Iterator[str]:
    templates = [json.dumps(RECORD_BUILDERS[platform](index), separators=(",", ":")) for index in range(AD_COUNT)]

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def send_page(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            content = build_response(platform, templates, self.path, body).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = send_page  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def measure_pull(platform: str, *arguments: object) -> None:
    """Print the resources of one pull, after checking the stored totals against their closed form."""
    with tempfile.TemporaryDirectory() as store:
        usage = run_command(
            "pull", platform, "--store", store, *arguments, **{f"ADWHY_{platform.upper()}_TOKEN": "simulated"}
        )
        table = read_table(store)
        totals = [table.cells[table.get_role_column(role)].sum() for role in ("spend", "conversions")]
        assert totals == [12.5 * AD_COUNT * DAY_COUNT, AD_COUNT * DAY_COUNT], totals
        print_table(["Source", "Rows", "Time and memory"], [[platform, f"{len(table.cells):,}", usage]])


def measure_platform(platform: str) -> None:
    with start_server(platform) as url:
        period = ("--since", LAST_DAY - timedelta(DAY_COUNT - 1), "--until", LAST_DAY)
        measure_pull(platform, "--account", 1, "--base-url", url, *period)


def benchmark_meta(_: Path) -> None:
    measure_platform("meta")


def benchmark_google(_: Path) -> None:
    measure_platform("google")


def benchmark_tiktok(_: Path) -> None:
    measure_platform("tiktok")


def benchmark_sql(_: Path) -> None:
    with psycopg.connect(os.environ["ADWHY_SQL_URL"], autocommit=True) as connection:
        connection.execute(f"""
            CREATE UNLOGGED TABLE adwhy_benchmark AS
            SELECT date '{LAST_DAY}' - day AS day, {FIRST_AD_ID} + ad AS ad_id, 'US_video_hook' || ad AS ad_name,
                'Group ' || ad / 5 AS ad_group, 'Campaign ' || ad / 50 AS campaign, 'USD' AS currency,
                900 + ad AS impressions, 20 AS clicks, 12.50 AS spend, ad % 3 AS conversions, 40.5::float AS revenue
            FROM generate_series(0, {DAY_COUNT - 1}) AS day, generate_series(0, {AD_COUNT - 1}) AS ad""")
        try:
            measure_pull("sql", "--table", "adwhy_benchmark")
        finally:
            connection.execute("DROP TABLE adwhy_benchmark")


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_meta, benchmark_google, benchmark_tiktok, benchmark_sql])
