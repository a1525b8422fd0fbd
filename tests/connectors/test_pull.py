"""Each connector against a local server, with the platform's documented faults."""

import json
import logging
import re
import traceback
from datetime import date, timedelta
from urllib.parse import quote

import httpx2
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_platforms import (
    ACCOUNT,
    AD_IDS,
    TOKEN,
    YESTERDAY,
    MockPlatforms,
    Response,
    build_google_error,
    build_meta_error,
    build_tiktok_response,
    encode_picture,
)

import adwhy
from adwhy.connectors import pictures
from adwhy.connectors.api_client import parse_base_url
from adwhy.connectors.base import ConnectorSettings
from adwhy.connectors.credentials import Credentials
from adwhy.connectors.date_ranges import DateRange, list_pending_days, select_first_range
from adwhy.connectors.meta import MetaConnector
from adwhy.readers.reader import read_table

PLATFORMS = ("meta", "google", "tiktok")


def get_first_day(day_count):
    return YESTERDAY - timedelta(day_count - 1)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def pull(server, store):
    def pull_days(platform, day_count=7, **options):
        defaults = {"account": ACCOUNT, "since": day_count and get_first_day(day_count), "base_url": server.url}
        return adwhy.pull(platform, store=store, **defaults | options)

    return pull_days


def sum_stored_metrics(store):
    table = read_table(store)
    roles = ("impressions", "clicks", "spend", "conversions")
    return {role: table.cells[table.get_role_column(role)].sum() for role in roles}


def list_notice_codes(summary):
    return [notice.code for notice in summary.notices]


def fail_reports(server, *responses, skipped_count=0):
    """Answer successive report requests with `responses`, after `skipped_count` normal ones."""
    queue = [*[None] * skipped_count, *responses]
    server.intercept = lambda request: queue.pop(0) if request.is_report and queue else None


@pytest.mark.parametrize("platform", PLATFORMS)
def test_pull_command_stores_rows_attributes_and_pictures(platform, server, store, run_cli, caplog):
    caplog.set_level(logging.DEBUG)
    account = {"meta": f"act_{ACCOUNT}", "google": "123-456-7890", "tiktok": ACCOUNT}[platform]
    arguments = ("--account", account, "--store", store, "--since", get_first_day(40), "--base-url", server.url)

    exit_code, output, error = run_cli("pull", platform, *arguments, "--json")

    assert exit_code == 0, error
    summary = json.loads(output)
    assert (summary["last_day"], summary["ad_count"], summary["picture_count"]) == (str(YESTERDAY), 4, 4)
    assert summary["notices"] == []
    inspection = adwhy.inspect(store).to_dict()
    expected_totals = server.compute_totals(get_first_day(40))
    assert {name: inspection["totals"][name] for name in expected_totals} == expected_totals
    assert (inspection["ads"], inspection["currency"]) == (4, "USD")
    table = read_table(store)
    assert table.cells[table.get_role_column("revenue")].sum() == 40 * expected_totals["conversions"]
    assert set(table.parse_numbers(table.get_role_column("adds_to_cart"))) == {7}
    ads = table.cells.with_columns(status=table.row_metadata["status"]).unique("Ad ID").sort("Ad ID")
    assert ads["status"].to_list() == ["running", "running", "stopped", "stopped"]
    body_header = {"meta": "Primary text", "google": "Description 1", "tiktok": "Text"}[platform]
    assert ads[body_header].to_list() == [f"Body {index}" for index in range(4)]
    assert {(store / path).read_bytes() for path in ads["Image"]} == {encode_picture()}
    # The store has all that a bulk file needs: here, a pause and the budget that it frees.
    if platform != "tiktok":
        changes = adwhy.bulk(store, decisions=pl.DataFrame({"ad": [AD_IDS[1]], "action": ["stop"]})).changes
        expected_budgets = {"meta": (100, 49.5), "google": (150, 98.75)}[platform]
        assert changes.select("daily_budget", "new_daily_budget").row(1) == pytest.approx(expected_budgets, abs=0.5)

    stored_bytes = b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())
    assert "HTTP Request" in caplog.text
    assert b"secret" not in stored_bytes + (output + error + caplog.text).encode()
    picture_requests = [request for request in server.requests if request.path == "/picture.png"]
    assert len(picture_requests) == 4
    assert "secret" not in str(picture_requests)
    assert {request.method for request in server.requests if "searchStream" not in request.path} == {"GET"}


def test_pulled_meta_rows_equal_the_saved_response(server, pull, store, write_file):
    pull("meta", 7)
    response = server.build_response(next(request for request in server.requests if request.is_report))
    saved_table, table = read_table(write_file(json.dumps(response.body), "insights.json")), read_table(store)

    for role in ("spend", "clicks", "conversions", "revenue", "adds_to_cart", "video_plays_25"):
        assert len({item.parse_numbers(item.get_role_column(role)).sum() for item in (saved_table, table)}) == 1


def test_failed_pull_keeps_whole_ranges_and_resumes(server, pull, store, waits):
    def fail_second_page_of_third_range(request):
        is_third_range = request.is_report and request.period[0] >= get_first_day(53)
        return build_meta_error(2, status=500) if is_third_range and "after" in request.parameters else None

    server.intercept = fail_second_page_of_third_range
    with pytest.raises(adwhy.InputError, match=f"days up to {get_first_day(54)} are stored"):
        pull("meta", 90)
    assert waits == [1, 2, 4, 8]
    assert sum_stored_metrics(store) == server.compute_totals(get_first_day(90), get_first_day(54))

    server.reset()
    assert pull("meta", 90).first_day == get_first_day(81)  # 28 days before the last stored row.
    assert sum_stored_metrics(store) == server.compute_totals(get_first_day(90))

    server.requests.clear()
    server.rows[-8]["conversions"] += 5
    del server.rows[-9]
    summary = pull("meta", None)
    assert (summary.first_day, summary.picture_count) == (get_first_day(28), 4)
    assert sum_stored_metrics(store) == server.compute_totals(get_first_day(90))
    assert "/picture.png" not in [request.path for request in server.requests]


@given(st.lists(st.tuples(st.integers(0, 80), st.integers(0, 29), st.integers(1, 60)), max_size=5), st.integers(1, 30))
def test_pending_ranges_cover_exactly_the_days_that_are_not_final(pulls, max_day_count):
    def get_day(offset):
        return date(2026, 1, 1) + timedelta(offset)

    pulled_ranges = [
        (DateRange(get_day(start), get_day(start + length)), get_day(start + length + age))
        for start, length, age in pulls
    ]
    final_offsets = {
        offset
        for start, length, age in pulls
        for offset in range(start, start + length + 1)
        if start + length + age - offset > 28
    }
    days, read_days = list_pending_days(DateRange(get_day(0), get_day(99)), pulled_ranges, None, 28), []
    while days:
        date_range = select_first_range(days, max_day_count)
        assert date_range.day_count <= max_day_count
        read_days, days = read_days + date_range.list_days(), days[date_range.day_count :]

    assert read_days == [get_day(offset) for offset in range(100) if offset not in final_offsets]


USAGE_HEADERS = {"x-business-use-case-usage": json.dumps({ACCOUNT: [{"estimated_time_to_regain_access": 3}]})}
QUOTA_ERROR = build_google_error(429, "RESOURCE_EXHAUSTED", quotaErrorDetails={"retryDelay": "30s"})
BOGUS_BATCH = {"results": [{"segments": {"date": str(YESTERDAY)}, "metrics": {"costMicros": "5000000"}}]}
RECOVERABLE_FAULTS = {
    "meta": [
        (build_meta_error(17), 1),
        (build_meta_error(80000, headers=USAGE_HEADERS), 180),
        (build_meta_error(1, status=200, is_transient=True), 4),
        (Response({"data": [{"spend": "1"}] * 9}, is_truncated=True), 8),
    ],
    "google": [
        (Response([QUOTA_ERROR], 429), 30),
        (Response([BOGUS_BATCH, build_google_error(500, "INTERNAL")]), 2),
        (Response(json.dumps([BOGUS_BATCH]).encode()[:-1]), 4),
        (Response(b"<html>Busy</html>", 503, {"Retry-After": "20"}), 20),
    ],
    "tiktok": [
        (build_tiktok_response(code=50002), 1),
        *((build_tiktok_response(code=40100), 2**n) for n in range(1, 9)),
    ],
}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_pull_waits_and_retries_after_faults(platform, server, pull, store, waits):
    responses, expected_waits = zip(*RECOVERABLE_FAULTS[platform], strict=True)
    fail_reports(server, *responses, skipped_count=2 - (platform == "google"))

    pull(platform, 24, pictures=False)

    assert waits == list(expected_waits)
    assert sum_stored_metrics(store) == server.compute_totals(get_first_day(24))


def test_long_throttling_fails_without_waiting(server, pull, waits):
    fail_reports(server, Response({}, 429, {"Retry-After": "7200"}))
    with pytest.raises(adwhy.InputError, match="is limiting the requests"):
        pull("meta")
    assert waits == []


@pytest.mark.parametrize("platform", PLATFORMS)
def test_expired_token_fails_once_without_showing_it(platform, server, pull, store):
    server.access_tokens.clear()

    with pytest.raises(adwhy.InputError, match=f"ADWHY_{platform.upper()}_TOKEN") as error_info:
        pull(platform)

    report = traceback.TracebackException.from_exception(error_info.value, capture_locals=True)
    assert "[redacted]" in str(error_info.value)
    assert "token0123" not in "".join(report.format())
    assert (len(server.requests), store.exists()) == (1, False)


def test_redirect_and_paging_link_to_another_origin_are_not_followed(server, pull, store):
    other_server = MockPlatforms()

    def link_to_other_server(request):
        if request.path.endswith("/adsets"):
            return Response({}, 302, {"Location": f"{other_server.url}/adsets?access_token={quote(TOKEN)}"})
        if request.path == "/picture.png":
            return Response(b"", 302, {"Location": f"{other_server.url}/picture.png"})
        response = server.build_response(request)
        if "next" in (paging := response.body.get("paging", {})):
            paging["next"] = paging["next"].replace(server.url, other_server.url)
            del paging["cursors"]
        return response

    server.intercept = link_to_other_server
    summary = pull("meta", 24)
    other_server.close()

    assert other_server.requests == []
    assert list_notice_codes(summary) == ["connectors.endpoint_failed", "connectors.pictures_skipped"]
    assert sum_stored_metrics(store) == server.compute_totals(get_first_day(24))


def test_meta_uses_jobs_and_halves_a_range_that_is_too_large(server, pull, store):
    def limit_report_size(request):
        if request.method == "GET" and request.path.endswith(f"{ACCOUNT}/insights"):
            return build_meta_error(100, error_subcode=1487534)
        job = server.jobs.get(request.path.rpartition("/")[2])
        if job and DateRange(*job["request"].period).day_count > 3:
            return Response({"async_status": "Job Failed"})
        if request.is_report and int(request.parameters.get("limit", 0)) > 200:
            return build_meta_error(1, "Please reduce the amount of data you're asking for", 500)
        return None

    server.intercept = limit_report_size
    pull("meta", 7)

    assert [DateRange(*job["request"].period).day_count for job in server.jobs.values()] == [7, 3, 3, 1]
    assert sum_stored_metrics(store) == server.compute_totals(get_first_day(7))


def test_tiktok_rereads_truncated_and_incomplete_reports(server, pull, store):
    faults = ["short page"]

    def truncate_reports(request):
        if not request.is_report:
            return None
        response = server.build_response(request)
        if "ad_ids" not in request.parameters["filtering"]:
            return build_tiktok_response({"list": []}, headers={"X-Tt-Ads-Throttle": "Number of ad ids is 20k"})
        if faults and faults.pop():
            del response.body["data"]["list"][-1]
        return response

    server.intercept = truncate_reports
    pull("tiktok", 11, pictures=False)

    assert sum_stored_metrics(store) == server.compute_totals(get_first_day(11))


def test_tiktok_leaves_out_only_the_rejected_metric(server, pull, store):
    error = build_tiktok_response(code=40002, message="Invalid metric fields: ['video_watched_6s'].")
    server.intercept = lambda request: error if "video_watched_6s" in request.parameters.get("metrics", "") else None

    (notice,) = pull("tiktok").notices

    assert notice.parameters["fields"] == ["video_watched_6s"]
    assert read_table(store).get_role_column("revenue")


def test_google_renews_an_expired_access_token_and_reads_asset_groups(server, pull, store, monkeypatch):
    for name, value in {
        "TOKEN": "1//refresh",
        "CLIENT_ID": "id",
        "CLIENT_SECRET": "s3",
        "DEVELOPER_TOKEN": "dev",
    }.items():
        monkeypatch.setenv(f"ADWHY_GOOGLE_{name}", value)
    asset_group = BOGUS_BATCH["results"][0] | {"assetGroup": {"id": "55", "name": "Shoes", "status": "ENABLED"}}

    def expire_first_token(request):
        if request.is_report:
            server.access_tokens.discard("ya29.access1")
        return Response([{"results": [asset_group]}]) if "FROM asset_group" in request.body else None

    server.intercept = expire_first_token
    pull("google", manager="999-888-7777")

    token_requests = [request for request in server.requests if request.path == "/token"]
    assert [("authorization" in request.headers, "refresh" in request.body) for request in token_requests] == [
        (False, True)
    ] * 2
    headers = next(request for request in server.requests if request.is_report).headers
    assert (headers["developer-token"], headers["login-customer-id"]) == ("dev", "9998887777")
    assert sum_stored_metrics(store)["spend"] == server.compute_totals(get_first_day(7))["spend"] + 5


@pytest.mark.parametrize("platform", PLATFORMS)
def test_rows_are_stored_when_only_the_report_endpoint_exists(platform, server, pull, store):
    server.intercept = lambda request: None if request.is_report else Response(b"Not found", 404)

    summary = pull(platform, until=YESTERDAY - timedelta(1))

    assert set(list_notice_codes(summary)) == {"connectors.endpoint_failed"}
    assert sum_stored_metrics(store) == server.compute_totals(get_first_day(7), YESTERDAY - timedelta(1))
    assert set(read_table(store).row_metadata["currency"]) == {"USD"}


def test_refused_endpoints_keep_the_copy_but_erase_the_budgets(server, pull, store):
    pull("meta", 3, pictures=False)
    server.intercept = lambda request: (
        build_meta_error(200) if re.search("creative|budget", request.parameters.get("fields", "")) else None
    )

    assert len(pull("meta", 3, pictures=False).notices) == 2

    table = read_table(store)
    assert table.has_values("Headline")
    assert not (table.find_column("Ad set daily budget") and table.has_values("Ad set daily budget"))


@pytest.mark.parametrize(
    ("url", "content", "expected_cause"),
    [
        ("http://scontent.xx.fbcdn.net/a.png?access_token=x", encode_picture(), None),
        ("https://scontent.xx.fbcdn.net/a.png", b"<html>", "connectors.picture_unreadable"),
        ("https://scontent.xx.fbcdn.net/a.png", bytes(2000), "connectors.picture_too_large"),
        ("https://fbcdn.net.example/a.png", None, "connectors.picture_host_refused"),
        ("https://scontent.xx.fbcdn.net/a.png?copy=hidden", None, "connectors.picture_host_refused"),
        ("file:///a.png", None, "connectors.picture_host_refused"),
    ],
    ids=["valid", "page", "large", "other_host", "secret", "file"],
)
def test_picture_download_checks_host_size_and_content(url, content, expected_cause, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PICTURE_BYTE_COUNT", 1000)
    requested_urls, credentials = [], Credentials()
    credentials.register_secret("hidden")

    def answer_request(request):
        requested_urls.append(str(request.url))
        return httpx2.Response(200, stream=httpx2.ByteStream(content))

    client = httpx2.Client(transport=httpx2.MockTransport(answer_request), trust_env=False)
    settings = ConnectorSettings(ACCOUNT, httpx2.URL(MetaConnector.default_base_url), False, None, None, None)
    connector = MetaConnector(settings, client, credentials)

    paths = pictures.PictureDownloader(connector, client, tmp_path).download_pictures({"key": url})

    assert [notice.parameters["cause"].code for notice in connector.notices] == [expected_cause] * bool(expected_cause)
    assert list(paths.values()) == list(tmp_path.iterdir())
    assert len(paths) == (expected_cause is None)
    assert requested_urls == ["https://scontent.xx.fbcdn.net/a.png"] * (content is not None)


def test_token_variable_is_read_from_the_keyring_and_never_falls_back(server, pull, keyring_secrets):
    with pytest.raises(adwhy.InputError, match="ACME_TOKEN is not set"):
        pull("meta", token_variable="ACME_TOKEN")
    keyring_secrets["adwhy", "ACME_TOKEN"], keyring_secrets["adwhy", "ADWHY_META_APP_SECRET"] = TOKEN, "app"

    assert pull("meta", 1, token_variable="ACME_TOKEN").row_count == 3
    assert len(server.requests[0].parameters["appsecret_proof"]) == 64


@pytest.mark.parametrize(
    ("options", "expected_code"),
    [
        ({"account": "me/../x"}, "pull.invalid_account"),
        ({"account": None}, "core.missing_option"),
        ({"since": "last week"}, "core.invalid_day"),
        ({"since": "2999-01-01"}, "pull.empty_period"),
        ({"token_variable": TOKEN}, "pull.invalid_token_variable"),
        ({"table": "ads"}, "pull.inapplicable_option"),
        ({"account": "1"}, "pull.failed_rejected"),
    ],
)
def test_invalid_option_is_an_input_error(options, expected_code, pull):
    with pytest.raises(adwhy.InputError) as error_info:
        pull("meta", **options)
    assert error_info.value.message.code == expected_code
    assert TOKEN not in str(error_info.value)


@pytest.mark.parametrize("url", ["http://api.example", "api.example", "", "https://user:word@api.example"])
def test_base_url_requires_https_beyond_the_loopback_interface(url):
    with pytest.raises(adwhy.InputError, match="must start with https"):
        parse_base_url(url)
