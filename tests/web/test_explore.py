"""The Explore and This week pages, and the naming template, all before any fit."""

import csv
import html
import io
import random
from collections import Counter
from datetime import date, timedelta

import pytest
from PIL import Image
from playwright.sync_api import expect
from reporting.browsers import open_browser

FIRST_DAY = date(2026, 3, 2)
HEADERS = ["Day", "Ad ID", "Ad name", "Ad set name", "Campaign name", "Image"]
METRIC_HEADERS = ["Impressions", "Clicks", "Spend", "Conversions"]
MARKUP_NAME, FORMULA_NAME = "<img src=x onerror=window.ran=1>", "=1+1"


def simulate_rows():
    """Simulate 60 ads for 15 days. Two ads share a name, and both campaigns have an ad set named Broad."""
    generator = random.Random(0)
    names = [f"{('US', 'UK')[index % 2]}_{('Video', 'Image', 'Carousel')[index % 3]}_v{index}" for index in range(56)]
    rows = []
    for index, name in enumerate([*names, "UGC", "UGC", MARKUP_NAME, FORMULA_NAME]):
        for day_index in range(15):
            ad_set, campaign = ("Broad", "Retargeting", "Lookalike")[index % 3], ("Cups", "Mugs")[index % 2]
            cells = [str(FIRST_DAY + timedelta(day_index)), 1000 + index, name, ad_set, campaign, f"{index % 2}.png"]
            counts = [generator.randint(*bounds) for bounds in ((900, 2000), (10, 40), (5, 90), (0, 4))]
            rows.append(dict(zip(HEADERS + METRIC_HEADERS, cells + counts, strict=True)))
    return rows


ROWS = simulate_rows()


def upload_rows(client, rows):
    writer = csv.DictWriter(buffer := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    client.put("/files", params={"name": "export.csv"}, content=buffer.getvalue()).raise_for_status()


def download_rows(client, **query):
    content = client.get("/explore.csv", params=query).raise_for_status().content
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


@pytest.fixture(scope="module")
def export_client(serve_workbench, tmp_path_factory):
    with serve_workbench(tmp_path_factory.mktemp("workbench")) as client:
        upload_rows(client, ROWS)
        Image.new("RGB", (400, 300), "red").save(buffer := io.BytesIO(), "PNG")
        client.put("/files", params={"name": "0.png"}, content=buffer.getvalue()).raise_for_status()
        yield client


def test_groups_equal_sums_of_the_filtered_period(export_client):
    query = {"first_day": "2026-03-04", "last_day": "2026-03-10", "filter_by": "campaign", "filter_value": "Mugs"}
    groups = download_rows(export_client, group_by="ad_set", search="uk_", sort_by="cpa", ascending=True, **query)

    assert sorted(group["Ad set"] for group in groups) == ["Broad (Mugs)", "Lookalike (Mugs)", "Retargeting (Mugs)"]
    for group in groups:
        expected = Counter()
        for row in ROWS:
            is_member = f"{row['Ad set name']} ({row['Campaign name']})" == group["Ad set"]
            if is_member and "UK_" in row["Ad name"] and "2026-03-04" <= row["Day"] <= "2026-03-10":
                expected.update({header: row[header] for header in METRIC_HEADERS})
        assert {header: float(group[header]) for header in METRIC_HEADERS} == expected
        assert float(group["CPA"]) == pytest.approx(expected["Spend"] / expected["Conversions"])
        assert (group["First day"], group["Last day"]) == ("2026-03-04", "2026-03-10")
    assert groups == sorted(groups, key=lambda group: float(group["CPA"]))


def test_minimum_spend_applies_to_group_sums(export_client):
    spend_by_ad = Counter()
    for row in ROWS:
        spend_by_ad[row["Ad ID"]] += row["Spend"]

    spends = [float(group["Spend"]) for group in download_rows(export_client, min_spend=700)]

    assert spends == sorted((spend for spend in spend_by_ad.values() if spend >= 700), reverse=True)


def test_download_has_every_ad_with_a_distinct_text_label(export_client):
    labels = {group["広告"] for group in download_rows(export_client, language="ja")}

    assert len(labels) == 60
    assert {"UGC (Lookalike)", "UGC (Broad)", f"'{FORMULA_NAME}"} <= labels


def test_thumbnail_exists_only_for_uploaded_media(export_client):
    assert export_client.get("/explore?search=US_").text.count("/explore/thumbnail") == 28
    assert "/explore/thumbnail" not in export_client.get("/explore?search=UK_").text
    assert Image.open(io.BytesIO(export_client.get("/explore/thumbnail?key=0").content)).format == "JPEG"
    assert export_client.get("/explore/thumbnail?key=999").status_code == 404


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("group_by=Absent", "no column or tag 'Absent'"),
        ("first_day=2026-03-09&last_day=2026-03-03", "is after the last day"),
        ("search=absent", "No row matches"),
        ("page=9", "Page 2 of 2"),
    ],
)
def test_page_explains_a_query_out_of_range(export_client, query, expected_text):
    assert expected_text in html.unescape(export_client.get(f"/explore?{query}").raise_for_status().text)


def test_currencies_stay_separate_and_partial_rows_are_counted(empty_client):
    headers = ["Reporting starts", "Reporting ends", "Ad name", "Campaign name", "Currency", "Impressions", "Spend"]
    rows = [
        ("2026-03-02", "2026-03-08", "A", "Cups", "USD", 100, 10),
        ("2026-03-02", "2026-03-08", "B", "Cups", "JPY", 100, 900),
        ("2026-03-09", "2026-03-15", "A", "Cups", "USD", 100, 20),
    ]
    upload_rows(empty_client, [dict(zip(headers, row, strict=True)) for row in rows])

    groups = download_rows(empty_client, group_by="campaign", last_day="2026-03-10")

    assert [(group["Currency"], group["Spend"]) for group in groups] == [("JPY", "900"), ("USD", "10")]
    assert "outside this period: 1." in empty_client.get("/explore?last_day=2026-03-10").text


def test_naming_template_is_saved_and_adds_dimensions(empty_client, tmp_path):
    upload_rows(empty_client, ROWS)
    template = "{region}_{kind}_{}"

    empty_client.patch("/choices", json={"naming": template}).raise_for_status()

    assert empty_client.patch("/choices", json={"naming": "{region"}).status_code == 400
    assert f'value="{template}"' in empty_client.get("/").text
    assert template in (tmp_path / "mapping.toml").read_text(encoding="utf-8")
    assert {"US", "UK"} <= {group["Region"] for group in download_rows(empty_client, group_by="Region")}


def test_controls_update_the_table_on_a_phone(export_client, page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{export_client.base_url}/explore")
    rows = page.locator(".groups tbody:not(.totals) tr")
    cpa_box = page.locator("#sort-cpa").bounding_box()
    assert cpa_box["x"] + cpa_box["width"] <= page.evaluate("document.documentElement.scrollWidth") <= 375

    page.click("#next-page")
    expect(rows).to_have_count(10)
    page.select_option("#group_by", "campaign")
    expect(rows).to_have_count(2)
    page.get_by_role("link", name="Cups").click()
    expect(rows).to_have_count(30)
    page.click("#last-7-days")
    expect(page.locator("#first_day")).to_have_value("2026-03-10")
    page.fill("#search", "onerror")
    expect(rows.locator("th")).to_have_text([MARKUP_NAME])
    page.reload()
    expect(rows).to_have_count(1)


def test_table_fits_a_phone_in_firefox(export_client, tmp_path):
    styles = "".join(export_client.get(f"/static/{name}.css").text for name in ("workbench", "explore"))
    document = export_client.get("/explore").text.replace("</head>", f"<style>{styles}</style></head>")
    script = """(page) => [
        page.querySelectorAll(".groups tbody tr").length,
        page.getElementById("sort-cpa").getBoundingClientRect().right,
        page.documentElement.scrollWidth,
    ]"""

    with open_browser("firefox", tmp_path) as evaluate_page:
        row_count, cpa_right_edge, page_width = evaluate_page(document, 375, script)

    assert row_count == 51
    assert 0 < cpa_right_edge <= page_width <= 375


def test_week_page_prints_whole_without_a_fit(export_client, page):
    page.goto(f"{export_client.base_url}/week.html")
    expected_page_count = page.pdf().count(b"/Type /Page\n")

    page.goto(f"{export_client.base_url}/week")

    expect(page.frame_locator("iframe").locator("section#changes table").first).to_be_visible()
    assert page.pdf().count(b"/Type /Page\n") == expected_page_count > 1
    expect(page.locator("#print")).to_be_visible()
