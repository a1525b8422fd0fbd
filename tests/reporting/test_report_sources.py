"""Actions and reports from joined tables, mixed results and real exports."""

import base64
import re
from datetime import date, timedelta
from html import unescape

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.core.messages import Message
from adwhy.tasks.overview.metric_tiles import get_metric_label
from adwhy.tasks.overview.totals_check import describe_totals_check

FIRST_DAY, DAY_COUNT = date(2026, 3, 2), 42
IS_LEAD_AD = pl.col("Campaign name") == "Lead form"


def make_account(campaigns=("Sales", "Lead form"), ads_per_campaign=4, day_count=DAY_COUNT):
    """Every ad's true CPA is 20."""
    rng = np.random.default_rng(0)
    ads, days = np.indices((len(campaigns) * ads_per_campaign, day_count)).reshape(2, -1)
    clicks = rng.binomial(4000, 0.015, len(ads))
    return pl.DataFrame(
        {
            "Day": np.datetime64(FIRST_DAY) + days,
            "Campaign name": np.array(campaigns)[ads // ads_per_campaign],
            "Ad name": [f"Ad {ad}" for ad in ads],
            "Ad ID": ads.astype(str),
            "Impressions": 4000,
            "Link clicks": clicks,
            "Purchases": rng.binomial(clicks, 0.04),
            "Amount spent (USD)": 48.0,
        }
    )


def make_lead_account():
    purchases = pl.col("Purchases")
    return make_account().with_columns(
        pl.when(IS_LEAD_AD).then(pl.lit("Leads")).otherwise(pl.lit("Website purchases")).alias("Result type"),
        Results=purchases * pl.when(IS_LEAD_AD).then(4).otherwise(1),
        Leads=pl.when(IS_LEAD_AD).then(4 * purchases),
        Purchases=pl.when(~IS_LEAD_AD).then(purchases),
    )


def make_orders(export):
    return export.filter(pl.col("Purchases") > 0).select("Day", "Ad ID", Orders="Purchases")


def extract_text(report):
    """Return the page's text, followed by its embedded CSV."""
    page = report.html()
    csv_text = base64.b64decode(re.search(r'text/csv;base64,([^"]*)', page)[1]).decode()
    return " ".join(unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)).split()) + csv_text


@pytest.mark.parametrize("layout", ["all_columns", "no_leads_column", "no_result_type", "two_files"])
def test_forecast_evaluates_lead_campaign_by_its_leads(layout):
    export = make_lead_account()
    untyped_export = export.drop("Results", "Result type")
    data = {
        "all_columns": export,
        "no_leads_column": export.drop("Leads"),
        "no_result_type": untyped_export,
        "two_files": [
            untyped_export.filter(IS_LEAD_AD).drop("Purchases"),
            untyped_export.filter(~IS_LEAD_AD).drop("Leads"),
        ],
    }[layout]
    ads = adwhy.forecast(data, target_cpa=25).ads
    lead_ads, sales_ads = ads.filter(campaign="Lead form"), ads.filter(campaign="Sales")
    assert "stop" not in ads["action"]
    assert (set(lead_ads["target_cpa"]), set(sales_ads["target_cpa"])) == ({None}, {25})
    assert lead_ads["cpa"].mean() == pytest.approx(5, rel=0.15)
    assert set(adwhy.forecast(data, target_cpa={"Leads": 2}).ads.filter(campaign="Lead form")["action"]) == {"stop"}
    inspection, sales_rows = adwhy.inspect(data), export.filter(~IS_LEAD_AD)
    assert inspection.totals["conversions"] == sales_rows["Purchases"].sum()
    assert inspection.cost_per_conversion == pytest.approx(48 / sales_rows["Purchases"].mean())


def test_explicit_conversions_column_applies_target_to_every_campaign():
    ads = adwhy.forecast(make_lead_account(), conversions="Purchases", target_cpa=25).ads
    assert set(ads["target_cpa"]) == {25}


def test_report_without_days_counts_leads_as_conversions():
    export = make_lead_account().group_by("Campaign name", "Ad name", "Result type").agg(pl.selectors.numeric().sum())
    report = adwhy.report(export)
    assert "brought no conversion" not in str(report)
    assert report.ads.filter(result_type="Leads")["conversions"].sum() == export["Leads"].sum()


def test_forecast_stops_ad_missing_from_joined_orders():
    export = make_account().with_columns(pl.col("Purchases") * (pl.col("Ad ID") != "0"))
    for data in (export, export.drop("Purchases")):
        ads = adwhy.forecast(data, creatives=make_orders(export), target_cpa=25).ads
        assert ads.filter(action="stop")["ad"].to_list() == ["0"]


@pytest.mark.parametrize("day_range", [(35, 41), (28, 41), (0, 30)])
def test_cpa_excludes_days_without_joined_orders(day_range):
    export = make_account()
    covered_rows = export.filter(pl.col("Day").is_between(*(FIRST_DAY + timedelta(day) for day in day_range)))
    report = adwhy.report(export, creatives=make_orders(covered_rows), target_cpa=25)
    last_complete_day = FIRST_DAY + timedelta(DAY_COUNT - 1 - report.details.forecast.conversion_lag)
    evaluated_rows = covered_rows.filter(pl.col("Day").is_between(last_complete_day - timedelta(27), last_complete_day))
    expected_costs = evaluated_rows.group_by("Ad ID").agg(48 / pl.mean("Purchases"))
    assert dict(report.ads.select("ad", "cpa").iter_rows()) == pytest.approx(dict(expected_costs.iter_rows()))
    assert f"Cost per conversion ${48 / covered_rows['Purchases'].mean():.2f}" in extract_text(report)
    weekly_costs = [week["cpa"] for week in report.details.overview.weekly_totals.values() if "conversions" in week]
    assert weekly_costs == pytest.approx([20] * (day_range[1] // 7 - day_range[0] // 7 + 1), rel=0.3)


def test_report_forecasts_daily_file_combined_with_period_file():
    export = make_account()
    period = pl.DataFrame({"Reporting starts": date(2026, 1, 1), "Reporting ends": export["Day"].max(), "Ad ID": "0"})
    report = adwhy.report([export, period.with_columns(Impressions=500_000)])
    assert len(report.details.forecast.ads) == 8
    assert report.details.inspection.totals["impressions"] == 500_000 + 7 * DAY_COUNT * 4000


def test_totals_check_confirms_only_verified_metrics(tmp_path):
    def check_totals(*texts, **options):
        paths = [tmp_path / f"{index}.csv" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text("Day,Ad ID,Impressions,Amount spent (USD),Purchases\n" + text)
        return describe_totals_check(adwhy.report(paths, **options).details.inspection).text

    rows = "2026-09-01,101,1000,50,3\n2026-09-02,101,1000,50,3\n"
    rows_with_total = rows + "Total,,2000,100,6\n"
    orders = pl.DataFrame({"Ad ID": ["101"], "Orders": [6]})
    assert check_totals(rows_with_total).code == "overview.totals_match"
    assert check_totals(rows + "Total,,2000,,6\n").parameters["unverified"] == [get_metric_label("spend")]
    assert check_totals(rows_with_total, creatives=orders).parameters["unverified"] == [get_metric_label("conversions")]
    for other_rows in (rows.replace("-09-", "-10-"), rows_with_total.replace("09-01", "09-03")):
        assert check_totals(rows_with_total, other_rows).code == "overview.totals_unverified"


def test_report_shows_joined_column_only_with_explicit_role(caplog):
    export = make_account(ads_per_campaign=30, day_count=1).drop("Day")
    is_weak = pl.col("Ad ID").cast(pl.Int64) % 2 == 0
    export = export.with_columns(pl.col("Link clicks") * pl.when(is_weak).then(1).otherwise(3))
    notes = export.select("Ad ID", Memo=pl.when(is_weak).then(pl.lit("flop")).otherwise(pl.lit("hit")))
    assert "flop" in extract_text(adwhy.report(export, creatives=notes, field="Memo"))
    model = adwhy.fit(export, creatives=notes)
    assert "Memo" in model.roles.field
    for options in ({}, {"model": model}):
        assert not re.search("flop|Memo", extract_text(adwhy.report(export, creatives=notes, **options)))
    assert Message("reporting.columns_masked", columns=["Memo"]) in [record.msg for record in caplog.records]


def test_report_has_notice_for_drafts_with_missing_columns(single_member_ensemble, single_backtest_fold):
    export = make_account(ads_per_campaign=8, day_count=1).drop("Day")
    export = export.with_columns(Headline="Mugs " + pl.col("Ad ID"), Body=pl.lit("Shop now"))
    model = adwhy.fit(export, encoder="gru", epochs=1)
    report = adwhy.report(export, drafts=pl.DataFrame({"Headline": ["Blue mugs", "Red mugs"]}), model=model, epochs=1)
    assert len(report.details.drafts.drafts) == 2
    assert report.details.drafts.notice.code == "drafts.text_columns_missing"
    assert "has no column 'Body'" in extract_text(report)
    report = adwhy.report(export, drafts=pl.DataFrame({"Notes": ["none"]}), model=model, epochs=1)
    assert report.details.drafts.drafts == ()
    assert "cannot be ranked" in str(report)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("meta_week_a", ("Amount spent (USD)", "Impressions", "Link clicks", "Results")),
        ("meta_week_b", ("Amount spent (USD)", "Impressions", "Link clicks", "Results")),
        ("tiktok_daily", ("Amount spent (USD)", "Impressions", "Clicks", "Conversions")),
        ("google_campaigns", ("Cost", "Impr.", "Clicks", "Conversions")),
    ],
)
def test_report_of_a_real_export_shows_its_totals(public_data, name, columns):
    path = public_data / "ad_panels" / f"{name}.csv"
    metrics = pl.read_csv(path, infer_schema=False).select(pl.col(columns).str.replace_all(",", "").cast(pl.Float64))
    spend, impressions, clicks, conversions = metrics.sum().row(0)
    text = extract_text(adwhy.report(path))
    for expected_text in (
        f"Spend ${spend:,.2f}",
        f"Impressions {impressions:,.0f}",
        f"Clicks {clicks:,.0f}",
        f"Conversions {conversions:,.0f}",
        f"Cost per conversion ${spend / conversions:.2f}",
    ):
        assert expected_text in text
