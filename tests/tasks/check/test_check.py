"""The `check` command: limits, rows, and running ads."""

import json
from pathlib import Path

import polars as pl
import pytest

import adwhy
from adwhy.readers.reader import read_table
from adwhy.reporting.config import ReportConfig
from adwhy.tasks.base import TaskContext
from adwhy.tasks.check import check_texts
from adwhy.tasks.registry import load_task

FEED_PATH = Path(__file__).with_name("feed.csv")


@pytest.mark.parametrize(
    ("text", "platform", "field", "expected_findings"),
    [
        ("a" * 30 + " ", "google", "headline", []),
        ("a" * 30 + "bc", "google", "headline", [("too_long", "bc")]),
        ("あ" * 15 + "い", "google", "headline", [("too_long", "い")]),
        ("ｱ" * 30, "google", "headline", []),
        ("か\u3099" * 15, "google", "headline", []),
        ("{KeyWord:" + "a" * 28 + "} bc", "google", "headline", [("too_long", "c")]),
        ("a" * 90 + "b", "google", None, [("too_long", "b")]),
        ("あ" * 20 + "い", "line", "headline", [("too_long", "い")]),
        ("a" * 125 + "b", "meta", "body", [("truncated", "b")]),
        ("Go ❤️ go", "tiktok", "body", [("not_allowed", "❤️")]),
        ("Go ❤️ go", "meta", "body", []),
    ],
)
def test_limit_finding_spans_excess(text, platform, field, expected_findings):
    (findings,) = check_texts([text], platform=platform, field=field)

    assert [(finding.verdict, text[finding.start : finding.end]) for finding in findings] == expected_findings


def test_json_has_every_row_with_spans_in_cell_as_typed(run_cli, tmp_path):
    texts = ["  🥾 Trail Boot, now $79", "", "Hello", "  🥾 Trail Boot, now $79"]
    pl.DataFrame({"id": range(4), "copy": texts}).write_csv(path := tmp_path / "ads.csv")

    exit_code, stdout, stderr = run_cli("check", path, "--text", "copy", "--catalog", FEED_PATH, "--json")

    rows = json.loads(stdout)["rows"]
    assert (exit_code, [len(row["findings"]) for row in rows]) == (0, [1, 0, 0, 1])
    finding = rows[0]["findings"][0]
    assert (finding["kind"], finding["verdict"]) == ("claim", "contradicted")
    assert texts[0][finding["start"] : finding["end"]] == "$79"
    assert "$90.00" in finding["evidence"]
    assert "--platform" in stderr


def test_headers_and_platform_column_select_limits():
    drafts = pl.DataFrame({"Platform": ["Google Ads", "Facebook"], "Headline 1": "a" * 35, "Description 1": "a" * 35})

    findings = adwhy.check(drafts).findings

    expected_rows = [(0, "Headline 1", "too_long"), (1, "Description 1", "truncated")]
    assert findings.select("source_index", "column", "verdict").rows() == expected_rows


def test_landing_page_or_id_identifies_product():
    links = ["https://www.shop.example/trail-boot-pro/?utm_source=x", "J1", "https://shop.example/", "b1-br"]
    drafts = pl.DataFrame({"Headline": ["Only $150", "Stay dry", "Only $150", "Step out"], "Final URL": links})

    findings = adwhy.check(drafts, catalog=FEED_PATH).findings

    assert findings.select("attribute", "verdict", "product").rows() == [
        ("price", "contradicted", "B2"),
        ("stock", "contradicted", "J1"),
        ("price", "unknown", None),
        ("stock", "contradicted", "B1-BR"),
    ]


def test_day_selects_sale_price():
    drafts = pl.DataFrame({"Headline": ["Harbor Tote for $30"]})

    assert adwhy.check(drafts, catalog=FEED_PATH, day="2999-01-15").findings["verdict"].to_list() == ["supported"]


@pytest.fixture
def daily_export():
    ads = [
        ("Summit_Rain_Jacket_video", "Meet the Summit Rain Jacket", 10, 14),
        ("Summit_Rain_Jacket_old", "The Summit Rain Jacket", 50, 5),
        ("Boot_$5_test", "Trail Boot, now $79", 20, 14),
        ("Boot", "Trail Boot, now $90", 30, 14),
    ]
    rows = [
        (f"2026-03-{day:02}", name, headline, 1000, 10, spend)
        for name, headline, spend, day_count in ads
        for day in range(1, day_count + 1)
    ]
    return pl.DataFrame(rows, ["Day", "Ad name", "Headline", "Impressions", "Clicks", "Spend (USD)"], orient="row")


def test_running_ads_with_contradictions_have_weekly_spend(daily_export):
    result = adwhy.check(daily_export, catalog=FEED_PATH)

    expected_rows = [("Boot_$5_test", False, 140), ("Summit_Rain_Jacket_video", True, 70)]
    assert result.live_ads.select("ad", "sold_out", "weekly_spend").rows() == expected_rows
    assert len(result.to_dict()["rows"]) == len(daily_export)
    assert "Pause 1 running ad for sold-out products: $70.00 a week" in repr(result)
    assert "Running: 3. Matched to the catalog: 3. Contradicted: 2." in repr(result)


def test_export_without_running_ads_has_no_live_ads(daily_export):
    assert adwhy.check(daily_export.with_columns(Status=pl.lit("Paused")), catalog=FEED_PATH).live_ads.is_empty()


def test_overlong_text_is_refused():
    with pytest.raises(adwhy.InputError, match="50,000"):
        adwhy.check(pl.DataFrame({"text": ["a" * 50_001]}))


def test_names_show_only_sold_out_products_without_copy(daily_export):
    result = adwhy.check(daily_export.drop("Headline"), catalog=FEED_PATH)

    assert result.live_ads["ad"].to_list() == ["Summit_Rain_Jacket_video"]


def test_report_section_recommends_pausing_sold_out_ad(daily_export):
    task, context = load_task("live_ads"), TaskContext(read_table(daily_export))

    result = task.run_task(context, task.build_report_config(ReportConfig(catalog=FEED_PATH)))

    section = task.build_report_section(result, context)
    assert [line.text.code for line in section.recommendations] == ["check.live_sold_out", "check.live_contradicted"]
    assert "Summit_Rain_Jacket_video" in section.body


@pytest.mark.parametrize(
    ("options", "expected_code"),
    [
        ({}, "check.copy_required"),
        ({"text": "note", "product": "item"}, "data.unknown_column"),
        ({"text": "note", "machine_examples": pl.DataFrame({"text": ["a"]})}, "check.label_column_required"),
        ({"text": "note", "sponsored_examples": pl.DataFrame({"text": ["a"], "label": [1]})}, "check.too_few_examples"),
    ],
)
def test_invalid_input_raises(options, expected_code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.check(pl.DataFrame({"note": ["Hello"]}), **options)

    assert error.value.message.code == expected_code
