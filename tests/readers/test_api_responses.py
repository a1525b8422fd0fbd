"""Saved responses of each platform's reporting API. Every response holds the metrics of ROWS."""

import json
from datetime import date

import pandas as pd
import polars as pl
import pytest

import adwhy
from adwhy.core.errors import InputError
from adwhy.readers.formats import json_records
from adwhy.readers.reader import read_table

ROWS = [("101", "2026-05-18", 3000, 41, 25.5), ("102", "2026-05-19", 2000, 19, 14.25)]
SAVE_STYLES = {
    "array": json.dumps,
    "indented": lambda pages: json.dumps(pages, indent=2),
    "lines": lambda pages: "\n".join(map(json.dumps, pages)),
    "commented": lambda pages: f"// Saved report\n```json\n{json.dumps(pages)}\n```\n",
    "concatenated": lambda pages: "".join(json.dumps(page, indent=2) for page in pages),
}


def make_meta_record(ad_id, day, impressions, clicks, spend):
    return {
        **{"ad_id": ad_id, "date_start": day, "date_stop": day, "impressions": str(impressions), "spend": str(spend)},
        "actions": [{"action_type": "link_click", "value": str(clicks)}],
    }


def make_meta_page(*row):
    return {"data": [make_meta_record(*row)], "paging": {"cursors": {"before": "AA", "after": "AB"}}}


def make_tiktok_page(ad_id, day, impressions, clicks, spend):
    metrics = {"impressions": str(impressions), "clicks": str(clicks), "spend": str(spend)}
    record = {"dimensions": {"ad_id": ad_id, "stat_time_day": f"{day} 00:00:00"}, "metrics": metrics}
    return {"code": 0, "message": "OK", "data": {"list": [record], "page_info": {"page": 1, "total_page": 1}}}


def make_google_page(ad_id, day, impressions, clicks, spend):
    metrics = {"impressions": str(impressions), "clicks": str(clicks), "costMicros": str(round(spend * 1e6))}
    ad = {"id": ad_id, "responsiveSearchAd": {"headlines": [{"text": "Hot for hours"}, {"text": f"Mug {ad_id}"}]}}
    return {"results": [{"adGroupAd": {"ad": ad}, "segments": {"date": day}, "metrics": metrics}], "fieldMask": "x"}


def make_snapchat_page(ad_id, day, impressions, clicks, spend):
    stats = {"impressions": impressions, "swipes": clicks, "spend": round(spend * 1e6)}
    series = [{"start_time": f"{day}T00:00:00.000-07:00", "stats": stats}]
    ads = [{"id": ad_id, "type": "AD", "granularity": "DAY", "timeseries": series}]
    stat = {"id": "7", "type": "CAMPAIGN", "timeseries": series, "breakdown_stats": {"ad": ads}}
    return {"request_status": "SUCCESS", "timeseries_stats": [{"timeseries_stat": stat}]}


def make_pinterest_page(ad_id, day, impressions, clicks, spend):
    metrics = {"IMPRESSION_1": impressions, "CLICKTHROUGH_1": clicks, "SPEND_IN_MICRO_DOLLAR": spend * 1e6}
    return {ad_id: [{"AD_ID": ad_id, "DATE": day, **metrics}]}


def make_reddit_page(ad_id, day, impressions, clicks, spend):
    metrics = {"impressions": impressions, "clicks": clicks, "spend": round(spend * 1e6)}
    return {"data": {"metrics": [{"ad_id": ad_id, "date": day, **metrics}]}, "pagination": {"next_url": None}}


def make_linkedin_page(ad_id, day, impressions, clicks, spend):
    parts = dict(zip(("year", "month", "day"), map(int, day.split("-")), strict=True))
    record = {"dateRange": {"start": parts, "end": parts}, "pivotValues": [f"urn:li:sponsoredCreative:{ad_id}"]}
    metrics = {"impressions": impressions, "clicks": clicks, "costInLocalCurrency": str(spend)}
    return {"paging": {"start": 0, "count": 10, "links": []}, "elements": [record | metrics]}


def make_apple_page(ad_id, day, impressions, clicks, spend):
    metrics = {"impressions": impressions, "taps": clicks, "localSpend": {"amount": str(spend), "currency": "EUR"}}
    record = {"metadata": {"adId": int(ad_id)}, "granularity": [{"date": day, **metrics}], "total": metrics}
    report = {"row": [record], "grandTotals": {"total": metrics}}
    return {"data": {"reportingDataResponse": report}, "pagination": None, "error": None}


def make_x_page(ad_id, day, impressions, clicks, spend):
    metrics = {"impressions": [impressions], "clicks": [clicks], "billed_charge_local_micro": [round(spend * 1e6)]}
    times = {"start_time": f"{day}T07:00:00Z", "end_time": "2026-05-20T07:00:00Z"}
    record = {"id": ad_id, "id_data": [{"segment": None, "metrics": metrics | {"likes": None}}]}
    request = {"params": {"entity": "PROMOTED_TWEET", "granularity": "DAY", **times}}
    return {"data_type": "stats", "data": [record], "request": request}


def assert_matches_rows(source):
    inspection = adwhy.inspect(source)
    assert [inspection.totals[role] for role in ("impressions", "clicks", "spend")] == [5000, 60, 39.75]
    assert (inspection.ads, inspection.first_day, inspection.last_day) == (2, date(2026, 5, 18), date(2026, 5, 19))


@pytest.mark.parametrize(
    "make_page",
    [
        *(make_meta_page, make_tiktok_page, make_google_page, make_snapchat_page, make_pinterest_page),
        *(make_reddit_page, make_linkedin_page, make_apple_page, make_x_page),
    ],
)
def test_response_pages_give_platform_totals(write_file, make_page):
    assert_matches_rows(write_file(json.dumps([make_page(*row) for row in ROWS])))


@pytest.mark.parametrize("head_byte_count", [220, 2**18])
@pytest.mark.parametrize("style", SAVE_STYLES)
@pytest.mark.parametrize("make_object", [make_meta_page, make_meta_record])
def test_response_is_read_in_any_save_style(write_file, monkeypatch, head_byte_count, style, make_object):
    monkeypatch.setattr(json_records, "_HEAD_BYTE_COUNT", head_byte_count)
    assert_matches_rows(write_file(SAVE_STYLES[style]([make_object(*row) for row in ROWS])))


def test_response_is_read_from_custom_and_batch_envelopes(write_file):
    assert_matches_rows(write_file(json.dumps({"saved_at": "today", "rows": [make_meta_record(*row) for row in ROWS]})))
    assert_matches_rows(
        write_file(json.dumps([{"code": 200, "body": json.dumps(make_meta_page(*row))} for row in ROWS]))
    )


def test_snapchat_total_gives_period_and_spend_in_micros(write_file):
    times = {"start_time": "2026-05-01T00:00:00.000-07:00", "end_time": "2026-05-08T00:00:00.000-07:00"}
    stat = {"id": "a", "type": "AD", "stats": {"impressions": 100, "spend": 5_000_000}, **times}
    inspection = adwhy.inspect(
        write_file(json.dumps({"request_status": "SUCCESS", "total_stats": [{"total_stat": stat}]}))
    )
    assert (inspection.totals["spend"], inspection.first_day, inspection.last_day) == (
        5,
        date(2026, 5, 1),
        date(2026, 5, 7),
    )


def test_google_response_gives_headlines_and_skips_empty_batch(write_file):
    table = read_table(write_file(json.dumps([make_google_page(*ROWS[0]), {"fieldMask": "x", "requestId": "y"}])))
    assert table.cells.select(table.list_role_columns("text")).rows() == [("Hot for hours", "Mug 101")]


@pytest.mark.parametrize(
    "response",
    [
        {"error": {"message": "Token expired", "type": "OAuthException", "code": 190}},
        {"code": 40105, "message": "Token expired", "request_id": "1", "data": {}},
        [make_google_page(*ROWS[0]), {"error": {"code": 401, "message": "Token expired"}}],
        {"request_status": "ERROR", "debug_message": "Token expired"},
        {"code": 2, "message": "Token expired"},
        {"status": 401, "serviceErrorCode": 65601, "code": "EXPIRED", "message": "Token expired"},
        {"data": None, "pagination": None, "error": {"errors": [{"message": "Token expired"}]}},
        {"errors": [{"code": "UNAUTHORIZED_ACCESS", "message": "Token expired"}], "request": {"params": {}}},
    ],
)
def test_error_response_is_rejected_with_its_message(write_file, response):
    with pytest.raises(InputError) as error:
        adwhy.inspect(write_file(json.dumps(response, indent=1), "report.json"))
    assert error.value.message.code == "readers.api_error_response"
    assert str(error.value).startswith("report.json")
    assert "Token expired" in error.value.message.parameters["cause"]


@pytest.mark.parametrize(
    ("content", "expected_code", "expected_location"),
    [
        ('{"data": [], "paging": {}}', "readers.no_rows", None),
        ("[]", "readers.no_rows", None),
        (json.dumps(make_meta_page(*ROWS[0]), indent=1)[:-40], "readers.invalid_json", r"row \d+"),
        ('{"elements": [{"dateRange": {"start": {}}}]}', "readers.invalid_api_response", None),
        (
            "ad_id,clicks,actions\n1,2,\"[{'action_type': 'lead', 'value': '1'}, {'act...\"",
            "readers.invalid_action_list",
            "row 2, column 'actions'",
        ),
        (
            '{"ad_id": "1", "actions": [{"action_type": "lead", "value": "many"}]}',
            "readers.invalid_action_value",
            "row 1, column 'actions'",
        ),
    ],
)
def test_empty_or_damaged_response_is_rejected(write_file, content, expected_code, expected_location):
    with pytest.raises(InputError, match=expected_location) as error:
        adwhy.inspect(write_file(content))
    assert error.value.message.code == expected_code


def test_missing_last_page_gives_notice_without_token(write_file):
    first, last = (make_meta_page(*row) for row in ROWS)
    first["paging"]["next"] = "https://example.com/?access_token=secret"
    (notice,) = read_table(write_file(json.dumps(first))).notices
    assert notice.code == "readers.missing_response_pages"
    assert "secret" not in f"{notice} {notice!r}"
    assert read_table(write_file(json.dumps([first, last]))).notices == ()


@pytest.mark.parametrize(
    "record",
    [
        {"text": "a", "error": "typo", "data": [{"x": 1}]},
        {"message": "Hello", "status": 1},
        {"message": "Hi", "code": 3},
    ],
)
def test_plain_records_are_not_taken_for_responses(write_file, record):
    table = read_table(write_file("\n".join([json.dumps(record)] * 3)), keep_all_rows=True)
    assert (table.cells.columns, len(table.cells)) == (list(record), 3)


def make_action_records():
    """Build records with five purchases. The pixel misses one, and the second ad lacks the type `purchase`."""
    counts = [{"purchase": 3, "omni_purchase": 3, "offsite_conversion.fb_pixel_purchase": 3, "lead": 9}]
    counts += [{"omni_purchase": 2, "offsite_conversion.fb_pixel_purchase": 1}, {}]
    return [
        {"ad_id": str(index), "impressions": 1000 + index, "spend": 5}
        | {
            name: [{"value": str(count * unit), "action_type": action_type} for action_type, count in actions.items()]
            or None
            for name, unit in (("actions", 1), ("action_values", 40))
        }
        for index, actions in enumerate(counts)
    ]


def flatten_actions(format_entry):
    rows = []
    for record in make_action_records():
        lists = {name: record.pop(name) or [] for name in ("actions", "action_values")}
        for name, entries in lists.items():
            for index, entry in enumerate(entries):
                record |= format_entry(name, index, entry)
        rows.append(record)
    return pd.DataFrame(rows).to_csv(index=False)


ACTION_LAYOUTS = {
    "json": lambda: json.dumps(make_action_records()),
    "python_text": lambda: pd.DataFrame(make_action_records()).to_csv(index=False),
    "json_text": lambda: pd.DataFrame(make_action_records()).to_csv(index=False).replace("'", '""'),
    "colon": lambda: flatten_actions(lambda name, _, entry: {f"{name}:{entry['action_type']}": entry["value"]}),
    "underscore": lambda: flatten_actions(
        lambda name, _, entry: {f"{name}_{entry['action_type']}".replace(".", "_"): entry["value"]}
    ),
    "indexed": lambda: flatten_actions(
        lambda name, index, entry: {f"{name}/{index}/{key}": entry[key] for key in entry}
    ),
}


@pytest.mark.parametrize("layout", [*ACTION_LAYOUTS, "pandas", "polars"])
def test_actions_count_each_purchase_once(write_file, layout):
    frames = {"pandas": pd.DataFrame, "polars": pl.DataFrame}
    inspection = adwhy.inspect(
        frames[layout](make_action_records()) if layout in frames else write_file(ACTION_LAYOUTS[layout]())
    )
    assert (inspection.totals["conversions"], inspection.revenue) == (5, 200)


def test_actions_allow_naming_another_type(write_file):
    assert adwhy.inspect(write_file(ACTION_LAYOUTS["json"]()), conversions="actions:lead").totals["conversions"] == 9


def test_actions_give_video_columns_and_sum_action_breakdowns(write_file):
    entries = [{"action_type": "video_view", "action_device": device, "value": "30"} for device in ("iphone", "ipad")]
    record = {"ad_id": "1", "impressions": "900", "actions": entries, "video_p25_watched_actions": entries[:1]}
    cells = read_table(write_file(json.dumps(record))).cells
    assert cells.select("3-second video plays", "Video plays at 25%").row(0) == (60, 30)
