"""The report's actions and its table of ads, for daily, weekly, period and campaign rows."""

from datetime import date, timedelta

import polars as pl
import pytest
from reporting.page_text import extract_section_texts, read_embedded_csv

import adwhy

LAST_DAY = date(2026, 9, 30)
SPEND, NO_CHANGES = "Amount spent (USD)", "No running ad calls for a change"


def make_ad(ad_id, name, cpa, *, day_count=28, spend=100.0, ad_set="Broad"):
    """Return an ad's daily rows. Each conversion is worth 50."""
    totals = (pl.int_range(day_count + 1, eager=True) * spend / cpa).floor()
    return pl.DataFrame(
        {
            "Day": pl.date_range(LAST_DAY - timedelta(day_count - 1), LAST_DAY, eager=True),
            "Campaign name": "Mugs",
            "Ad set name": ad_set,
            "Ad name": name,
            "Ad ID": str(ad_id),
            "Impressions": 10_000,
            "Link clicks": 100,
            "Purchases": totals.diff().drop_nulls(),
            "Purchases conversion value": 50 * totals.diff().drop_nulls(),
            SPEND: spend,
        }
    )


def make_steady_ads(ad_count=3, **options):
    return pl.concat(make_ad(200 + index, f"Steady {index}", 30, **options) for index in range(ad_count))


def make_loser_and_earner():
    return pl.concat([make_ad(101, "Losing", 100, spend=500.0), make_ad(102, "Earning", 10, spend=500.0)])


def sum_periods(export, day_count):
    period = ((LAST_DAY - pl.col("Day")).dt.total_days() // day_count).alias("period")
    bounds = pl.min("Day").alias("Reporting starts"), pl.max("Day").alias("Reporting ends")
    return export.group_by(period, pl.selectors.string()).agg(*bounds, pl.selectors.numeric().sum()).drop("period")


def render_texts(export, **options):
    return extract_section_texts(adwhy.report(export, **options).html())


@pytest.mark.parametrize("layout", ["daily", "weekly", "period", "campaign"])
def test_report_applies_target_roas_to_every_row_layout(layout):
    daily = make_loser_and_earner()
    export, day_count = {
        "daily": (daily, 7),
        "weekly": (sum_periods(daily, 7), 7),
        "period": (sum_periods(daily, 28), 28),
        "campaign": (daily.drop("Campaign name", "Ad set name", "Ad ID").rename({"Ad name": "Campaign name"}), 7),
    }[layout]

    report = adwhy.report(export, target_roas=2)

    texts, decisions = extract_section_texts(report.html()), adwhy.decide(export, target_roas=2).ads
    assert "Stop “Losing”. Of $3,500 a week" in texts["week"]
    assert "Give more budget to “Earning”" in texts["week"]
    assert f"{31 - day_count} Sep to 30 Sep 2026" in texts["running"]
    assert f"ROAS 0.50 ${500 * day_count:,} spent {5 * day_count} conversions" in texts["running"]
    assert f"ROAS {decisions['expected_roas'][0]:.2f}" in texts["running"]
    columns = ["name", "action", "expected_roas", "suggested_weekly_spend"]
    assert report.ads.select(columns).sort("name").equals(decisions.select(columns).sort("name"))
    assert {"daily": "stop_7d"}.get(layout, "impressions") in report.ads.columns


def test_report_names_result_types_with_and_without_target():
    leads = make_ad(101, "Lead form", 30, spend=300.0).with_columns(pl.lit("Leads").alias("Result type"))
    sales = make_loser_and_earner().with_columns(pl.col("Ad ID") + "0", pl.lit("Purchases").alias("Result type"))
    export = pl.concat([leads, sales]).rename({"Purchases": "Results"})

    week = render_texts(export, target_cpa={"Leads": 30})["week"]

    assert "The target applies to Leads. 2 ads have none" in week
    assert NO_CHANGES not in week


def test_report_lists_new_ad_without_conversions_first():
    export = pl.concat([make_steady_ads(10, spend=1000.0), make_ad(101, "Burner", 1e9, day_count=3, spend=840.0)])

    texts = render_texts(export, target_cpa=30)

    assert "“Burner”. Of $5,880 a week there" in texts["week"]
    assert texts["running"].index("Burner") < texts["running"].index("Steady")
    assert "$2,520 spent 0 conversions" in texts["running"]


def test_report_of_steady_account_has_no_action_and_no_stop_probability():
    texts = render_texts(make_steady_ads(), target_cpa=30)

    assert NO_CHANGES in texts["week"]
    assert "on in 7 days" not in texts["running"]
    assert "Replayed on each day" in texts["trust"]


@pytest.mark.parametrize(
    ("export", "options", "cause"),
    [
        (make_steady_ads(day_count=3), {"target_cpa": 30}, "the files cover 3 days"),
        (make_steady_ads().drop("Purchases", "Purchases conversion value"), {}, "the files have no conversions"),
    ],
)
def test_report_says_why_no_cost_could_be_judged(export, options, cause):
    week = render_texts(export, **options)["week"]

    assert f"No ad's cost could be judged: {cause}" in week
    assert NO_CHANGES not in week


def test_click_rate_covers_its_stated_period():
    clicks = pl.when(pl.col("Day") > LAST_DAY - timedelta(3)).then(50).otherwise(200)
    export = make_ad(101, "Dipped", 30, day_count=40).with_columns(clicks.alias("Link clicks"))

    running = render_texts(export)["running"]

    assert "Click rate 1.84% (5,150 ÷ 280,000)" in running
    assert "cover 3 Sep to 30 Sep 2026" in running


@pytest.mark.parametrize("has_days", [True, False])
def test_ads_with_one_name_are_distinguished(has_days):
    export = pl.concat([make_ad(101, "UGC", 10, ad_set="Students"), make_ad(102, "UGC", 100, ad_set="Parents")])
    if not has_days:
        export = export.group_by(pl.selectors.string()).agg(pl.selectors.numeric().sum())

    report = adwhy.report(export, target_cpa=30)

    assert "Stop “UGC (Parents)”" in str(report)
    assert "“UGC”" not in str(report)
    assert "Mugs · Parents · 102" in extract_section_texts(report.html())["running"]
    assert report.ads.filter(action="stop").select("ad_set", "ad" if has_days else "ad_id").row(0) == ("Parents", "102")


def test_long_names_keep_their_suffix():
    prefix = "Autumn sale for students " * 12
    texts = render_texts(
        pl.concat([make_ad(101, prefix + "_v1", 10), make_ad(102, prefix + "_v2", 100)]), target_cpa=30
    )

    assert all(suffix in texts[anchor] for anchor in ("week", "running") for suffix in ("_v1", "_v2"))


def test_japanese_download_has_japanese_actions_and_reasons():
    report = adwhy.report(make_loser_and_earner(), target_cpa=30, language="ja")

    download = read_embedded_csv(report.html())

    assert download["action"].to_list() == ["停止", "増額"]
    assert not download["reason"].str.contains("[a-z]").any()
    assert report.ads["action"].to_list() == ["stop", "scale"]
