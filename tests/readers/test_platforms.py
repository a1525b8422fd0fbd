"""Platform detection, units, overlapping rows, auxiliary roles and notices about metrics."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import adwhy
from adwhy import InputError
from adwhy.data.definitions import load_languages, load_platforms
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.vocabulary import ROLES, HeaderVocabulary
from adwhy.readers.reader import read_table


@pytest.fixture
def inspect_text(write_file):
    return lambda text, **options: adwhy.inspect(write_file(text), **options)


@pytest.mark.parametrize(
    ("headers", "platform"),
    [
        ("Amount spent,Primary status,6-second video views,Paid likes", "TikTok"),
        ("Amount spent (USD),Ad group name", None),
        ("Amount spent", None),
        ("Link clicks,Cost", None),
        ("Amount spent (USD),Link clicks", "Meta"),
        ("Ad Set Name,Amount Spent,Swipe Ups", "Snapchat"),
        ("Spend in account currency,Paid Pin clicks", "Pinterest"),
        ("Amount Spent (USD),Upvotes", "Reddit"),
        ("Spend,Taps,TTR", "Apple Ads"),
        ("Spend,14 Day Total Orders (#)", "Amazon Ads"),
        ("metrics.costMicros", "Google Ads"),
    ],
)
def test_platform_is_named_only_on_evidence(inspect_text, headers, platform):
    text = f"Ad name,Impressions,{headers}\nMug,1000{',5' * len(headers.split(','))}\n"
    assert inspect_text(text).platform == platform


def test_platform_is_added_by_a_data_file_alone(tmp_path):
    package = Path(shutil.copytree(Path(adwhy.__file__).parent, tmp_path / "adwhy"))
    (package / "data" / "platforms" / "example.toml").write_text(
        'name = "Example"\nsignature = ["Glances"]\n[units]\nevidence = ["Glances"]\ndivisors = { Outlay = 1000000 }\n'
        '[headers.en]\nimpressions = ["Glances"]\nspend = ["Outlay"]\n'
    )
    (tmp_path / "ads.csv").write_text("Ad name,Glances,Outlay\nMug,1000,7500000\n")
    script = "import adwhy; result = adwhy.inspect('ads.csv'); print(result.platform, result.totals['spend'])"
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert process.stdout.split() == ["Example", "7.5"]


def test_vocabulary_entries_have_one_role_each():
    groups = [language.headers for language in load_languages().values()]
    groups += [group for platform in load_platforms().values() for group in platform.headers.values()]
    headers = [header.replace("#", "1") for group in groups for entries in group.values() for header in entries]
    roles = {
        header: [role for role in ROLES if HeaderVocabulary().find_role_headers(role, [header])] for header in headers
    }
    assert {header: header_roles for header, header_roles in roles.items() if len(header_roles) > 1} == {}


@pytest.mark.parametrize(
    ("headers", "cells", "spend", "revenue"),
    [
        ("metrics.costMicros,metrics.conversionsValue", "12500000,40", 12.5, 40),
        ("metrics_cost_micros", "12500000", 12.5, None),
        ("Sum of cost_micros", "12500000", 12.5, None),
        ("SPEND_IN_MICRO_DOLLAR,TOTAL_CHECKOUT_VALUE_IN_MICRO_DOLLAR", "12500000,40000000", 12.5, 40),
        ("SPEND_IN_DOLLAR", "12.5", 12.5, None),
        ("billed_charge_local_micro", "12500000", 12.5, None),
        ("spend,swipes,conversion_purchases_value", "12500000,9,40000000", 12.5, 40),
        ("stats.spend,stats.swipes", "12500000,9", 12.5, None),
        ("spend,swipes,conversion_purchases_value", "12,9,40", 12, 40),
        ("Spend,Swipe Ups,Purchases Value", "12.50,9,40", 12.5, 40),
        ("spend,ecpm,conversion_purchase_total_value", "12500000,6250000,4000", 12.5, 40),
        ("Spend,eCPM,Upvotes", "12.50,6.25,3", 12.5, None),
        ("spend,ecpm,currency", "125000,62500,IDR", 125000, None),
    ],
)
def test_money_is_scaled_only_in_api_units(inspect_text, headers, cells, spend, revenue):
    result = inspect_text(f"ad_id,impressions,{headers}\n1,2000,{cells}\n")
    assert (result.totals["spend"], result.revenue, result.notices) == (spend, revenue, ())


def test_scaled_total_row_matches_scaled_rows(inspect_text):
    result = inspect_text("ad_id,impressions,swipes,spend\n1,900,4,4500000\n2,100,1,500000\nTotal,1000,5,5000000\n")
    assert (result.totals["spend"], result.files[0].matches_platform) == (5, True)


@pytest.mark.parametrize(("website", "app"), [(150, 0), (0, 150)])
def test_tiktok_revenue_is_the_nonzero_column(inspect_text, website, app):
    text = f"ad_id,impressions,total_purchase_value,total_complete_payment_rate\n1,900,{app},{website}\n"
    assert inspect_text(text).revenue == 150


def test_start_date_is_a_period_only_on_amazon(inspect_text):
    row = "2026-05-18,2026-05-19,Mugs,900,3\n"
    assert inspect_text("Start Date,End Date,Campaign,Impressions,7 Day Total Orders (#)\n" + row).last_day.day == 19
    assert inspect_text("Start Date,End Date,Campaign,Impressions,Orders\n" + row).last_day is None


def test_click_types_count_each_impression_once(inspect_text):
    result = inspect_text(
        "Day,Click type,Keyword,Impr.,Clicks,CTR,Cost\n"
        "2026-03-02,Headline,wool,1000,40,4%,20\n2026-03-02,Sitelink,wool,900,9,1%,4\n"
        "2026-03-02,Headline,socks,500,10,2%,5\n2026-03-02,Sitelink,socks,400,4,1%,2\n"
        "2026-03-03,Headline,wool,300,3,1%,1\n"
    )
    assert result.totals == {"impressions": 1800, "clicks": 66, "spend": 32, "conversions": None}


@pytest.mark.parametrize(
    "rows", ["Purchase,1000,20,3\nMugs,Sign-up,1000,20,4\n", " --,1000,20,7\nMugs,Purchase,,,3\nMugs,Sign-up,,,4\n"]
)
def test_conversion_actions_count_delivery_once(inspect_text, rows):
    result = inspect_text("Campaign,Conversion action,Impr.,Cost,Conversions\nMugs," + rows)
    assert result.totals == {"impressions": 1000, "clicks": None, "spend": 20, "conversions": 7}


def test_assets_have_no_total_but_can_be_compared(write_file):
    rows = "Mug Works,Headline,1000,50\nShop mugs,Headline,900,44\n"
    path = write_file("Asset,Asset type,Impr.,Clicks\n" + rows)
    assert set(adwhy.inspect(path).totals.values()) == {None}
    assert read_table(path, ColumnRoles(text=("Asset",))).parse_counts("Clicks").to_list() == [50, 44]
    assert adwhy.inspect(write_file("Asset,Asset type,Impressions,Clicks\n" + rows)).totals["clicks"] == 94


@pytest.mark.parametrize("result_type", ["Reach", "reach", "Alcance", "リーチ", "Impressions"])
def test_reach_results_are_not_conversions(write_file, result_type):
    text = f"Ad name,Result type,Results,Impressions\nPoster,{result_type},4100,5200\nTeaser,,,300\n"
    assert adwhy.inspect(write_file(text)).totals["conversions"] is None
    mixed_path = write_file(text + "Offer,Website purchases,3,900\n")
    assert read_table(mixed_path).parse_counts("Results").to_list() == [None, 0, 3]
    assert adwhy.inspect(mixed_path).totals["conversions"] is None


@pytest.mark.parametrize(
    ("header", "role"),
    [
        ("Media spend net", "spend"),
        ("Ad clicks paid", "clicks"),
        ("Pixel purchases", "conversions"),
        ("Results", "conversions"),
    ],
)
def test_unrecognized_metric_is_named_in_a_notice(inspect_text, header, role):
    (notice,) = inspect_text(f"Ad name,Impressions,{header}\nMug,1000,12\n").notices
    assert f"`{role}={header!r}`" in notice
    assert inspect_text(f"Ad name,Impressions,{header}\nMug,1000,12\n", column={role: header}).notices == ()


def test_ratios_and_secondary_metrics_get_no_notice(inspect_text):
    headers = "Link clicks,Unique link clicks,Clicks (all),Cost per result,Conversion rate,Purchase ROAS,Click URL"
    assert inspect_text(f"Ad name,Impressions,{headers}\nMug,1000,9,8,20,1.5,2%,3.1,example.com\n").notices == ()


@pytest.mark.parametrize(
    ("header", "spend", "is_plausible"),
    [
        ("Cost", 60_000_000, False),
        ("Cost (USD)", 60_000, False),
        ("Cost (IDR)", 60, False),
        ("Cost (USD)", 0.06, False),
        ("Cost (USD)", 60, True),
        ("Cost (USD)", 15_000, True),
        ("Cost (JPY)", 60_000, True),
        ("Cost (IDR)", 600_000, True),
        ("Cost", 600_000, True),
        ("Cost (USD)", 0, True),
    ],
)
def test_implausible_cpm_depends_on_currency(write_file, header, spend, is_plausible):
    notices = read_table(write_file(f"Ad name,Impressions,Clicks,{header}\nMug,10000,100,{spend}\n")).notices
    assert [notice.code for notice in notices] == ([] if is_plausible else ["readers.implausible_cpm"])


AUXILIARY_HEADERS = {
    "video_plays": "Video plays",
    "video_plays_3s": "3-second video plays",
    "thruplays": "ThruPlays",
    "video_plays_75": "Video plays at 75%",
    "video_rate_25": "Video played to 25%",
    "landing_page_views": "Landing page views",
    "adds_to_cart": "Adds to cart",
    "checkouts": "Checkouts initiated",
    "frequency": "Frequency",
    "preview_link": "Preview link",
    "budget": "Ad set budget",
}


def test_auxiliary_roles_are_recognized_but_never_inputs():
    frame = pl.DataFrame({"Headline": ["Hot mugs", "Cold mugs"], "Impressions": 900, "Clicks": [9, 4]})
    frame = frame.with_columns(pl.Series(header, ["1", "2"]) for header in AUXILIARY_HEADERS.values())
    result = adwhy.inspect(frame)
    assert {role: result.roles[role][0] for role in AUXILIARY_HEADERS} == AUXILIARY_HEADERS
    assert resolve_roles(read_table(frame), ColumnRoles()).inputs == ("Headline",)
    with pytest.raises(InputError, match="cannot be an input"):
        resolve_roles(read_table(frame), ColumnRoles(field=("Adds to cart",)))


def test_auxiliary_roles_are_not_recognized_outside_ad_tables():
    assert read_table(pl.DataFrame({"Frequency": [1], "Budget": [2], "Churned": [0]})).columns_by_role == {}


def test_ignored_column_has_no_role(inspect_text):
    result = inspect_text("Day,Ad name,Impressions\nMonday,Mug,900\n", column={"ignore": "Day"})
    assert (result.totals["impressions"], result.unused_columns) == (900, ("Day",))


def test_inspect_time_is_linear_in_column_count(write_file):
    def measure_seconds(column_count):
        header = "Ad name,Impressions,Link clicks" + "".join(f",Extra {index}" for index in range(column_count))
        path = write_file(header + "".join(f"\nAd {index},900,9" + ",7" * column_count for index in range(20)))
        start = time.process_time()
        adwhy.inspect(path)
        return time.process_time() - start

    measure_seconds(10)
    # Quadratic time gives a ratio near 64; the margin over 8 is for timing noise.
    assert measure_seconds(1600) < 16 * measure_seconds(200)


@pytest.mark.parametrize("name", ["google_campaigns", "meta_week_a", "meta_week_b", "tiktok_daily"])
def test_real_account_totals_equal_column_sums(public_data, name):
    path = public_data / "ad_panels" / f"{name}.csv"
    frame = pl.read_csv(path, infer_schema=False).select(pl.all().str.replace_all(",", "").cast(float, strict=False))
    headers = {
        "impressions": ("Impressions", "Impr."),
        "clicks": ("Link clicks", "Clicks"),
        "spend": ("Amount spent (USD)", "Cost"),
        "conversions": ("Conversions", "Results"),
    }
    expected = {
        role: frame[next(filter(frame.columns.__contains__, candidates))].sum() for role, candidates in headers.items()
    }
    assert adwhy.inspect(path).totals == pytest.approx(expected)
