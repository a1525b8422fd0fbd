"""Exports combined with one another, and joined to tables of creatives."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy import InputError
from adwhy.data.ad_days import index_ad_rows, require_daily_dates
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.input_rows import build_input_rows
from adwhy.data.role_resolution import resolve_metric_roles, resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table

EXPORT = """Day,Campaign name,Ad ID,Ad name,Impressions,Link clicks,Purchases,Amount spent (USD)
2026-05-01,Home,1,Mug,100,10,1,10
2026-05-02,Home,1,Mug,200,30,2,20
2026-05-02,Home,2,Rug,300,5,,10
"""


def compute_totals(*paths, **options):
    """Return the ad count and the totals, which must not depend on the order of the files."""
    inspection, reversed_inspection = adwhy.inspect(paths, **options), adwhy.inspect(paths[::-1], **options)
    assert (inspection.ads, inspection.totals) == (reversed_inspection.ads, reversed_inspection.totals)
    return inspection.ads, *inspection.totals.values()


@pytest.mark.parametrize(
    ("other_export", "expected_metrics"),
    [
        ("Day,Campaign name,Impressions,Link clicks\n2026-05-02,Home,500,35\n2026-05-03,Home,7,1\n", (607, 46)),
        ("Day,Impressions,Link clicks\n2026-05-02,500,35\n", (600, 45)),
        ("Day,Ad ID,Age,Impressions,Link clicks\n2026-05-01,1,18-24,60,4\n2026-05-01,1,25-34,40,6\n", (600, 45)),
        (
            "Reporting starts,Reporting ends,Ad ID,Impressions,Link clicks\n2026-05-01,2026-05-07,1,999,99\n",
            (1299, 104),
        ),
    ],
)
def test_other_level_breakdown_or_period_is_not_added(write_file, other_export, expected_metrics):
    paths = write_file(EXPORT, "ads.csv"), write_file(other_export, "other.csv")
    assert compute_totals(*paths) == (2, *expected_metrics, 40, 3)
    assert any("ads.csv" in notice and "other.csv" in notice for notice in adwhy.inspect(paths).notices)


def test_unknown_metric_never_replaces_known_value(write_file):
    newer = "Day,Ad name,Impressions,Link clicks,Purchases\n2026-05-02,Mug,210,31,\n2026-05-03,Mug,50,1,\n"
    assert compute_totals(write_file(EXPORT), write_file(newer)) == (2, 660, 47, 40, 3)


def test_exports_with_same_last_day_keep_late_conversions(write_file):
    assert compute_totals(write_file(EXPORT), write_file(EXPORT.replace("30,2,20", "30,6,20"))) == (2, 600, 45, 40, 7)
    shorter = EXPORT.partition("\n")[0] + "\n2026-05-02,Home,1,Mug,200,30,2.5,20\n"
    assert compute_totals(write_file(EXPORT), write_file(shorter)) == (2, 600, 45, 40, 3.5)


def test_exports_in_different_languages_are_merged(write_file):
    newer = (
        "日,広告ID,インプレッション,リンクのクリック,購入,消化金額 (USD)\n2026/5/2,1,200,30,4,20\n2026/5/3,1,1,1,0,1\n"
    )
    assert compute_totals(write_file(EXPORT), write_file(newer)) == (2, 601, 46, 41, 5)


def test_platforms_and_currencies_have_separate_subtotals(write_file):
    google = write_file("Day,Ad name,Currency code,Impr.,Clicks,Cost\n2026-05-02,Mug,JPY,50,5,900\n")
    inspection = adwhy.inspect([write_file(EXPORT), google])
    assert (inspection.ads, inspection.currency, inspection.totals["spend"], inspection.totals["impressions"]) == (
        3,
        None,
        None,
        650,
    )
    assert [(subtotal.platform, subtotal.currency, subtotal.totals["spend"]) for subtotal in inspection.subtotals] == [
        ("Meta", "USD", 40),
        ("Google Ads", "JPY", 900),
    ]


def test_empty_file_is_skipped_with_notice(write_file, caplog):
    assert (
        len(read_table([write_file("", "empty.csv"), write_file(EXPORT), write_file(EXPORT.partition("\n")[0])]).cells)
        == 3
    )
    assert "empty.csv has no rows, and is skipped" in caplog.text


def test_shared_ads_without_dates_are_rejected(write_file):
    undated_path = write_file("Ad ID,Impressions\n1,50\n")
    with pytest.raises(InputError) as error:
        adwhy.inspect([write_file(EXPORT), undated_path])
    assert error.value.message.code == "readers.overlap_with_unknown_dates"
    assert error.value.message.parameters["undated"] == undated_path


def test_joined_copy_and_media_preserve_totals(write_file, tmp_path):
    write_file(b"", "assets/mug.png")
    copy_path = write_file(
        "Ad name,Headline,Picture\nＭｕｇ ,Hot for hours,mug.png\nCup,Unused,cup.png\n", "assets/copy.csv"
    )
    inspection = adwhy.inspect(ads := write_file(EXPORT), creatives=copy_path)
    assert (inspection.totals, inspection.joins[0].unmatched_spend_share) == (adwhy.inspect(ads).totals, 0.25)
    table = read_table(ads, creatives=copy_path)
    creatives = aggregate_creatives(table, resolve_roles(table, ColumnRoles()), set())
    assert creatives.rows.inputs.rows() == [("Hot for hours", str(tmp_path / "assets" / "mug.png"))]
    with pytest.raises(InputError) as error:
        read_table(ads, creatives=write_file("Ad ID,Headline\n1,Hot\n1,Cold\n"))
    assert error.value.message.code == "readers.conflicting_attribute"
    parameters = error.value.message.parameters
    assert (parameters["location"].parameters["row"], parameters["column"], parameters["other_row"]) == (
        3,
        "Headline",
        2,
    )
    with pytest.raises(InputError) as error:
        read_table(ads, creatives=write_file("Ad ID,Headline\n7,Hot\n"))
    assert error.value.message.code == "readers.no_matching_ads"


@pytest.mark.parametrize(
    ("orders", "expected_conversions"),
    [
        ("ad_id,orders\n1,6\n1,2\n9,5\n", [2, 6, 0]),
        ("date,ad_id,orders\n2026-05-02,1,7\n2026-05-01,2,1\n2026-05-01,9,5\n", [0, 7, 1, 0]),
    ],
)
def test_back_end_conversions_count_once(write_file, orders, expected_conversions):
    ads, orders = write_file(EXPORT), write_file(orders)
    inspection = adwhy.inspect(ads, creatives=orders)
    assert inspection.totals == {"impressions": 600, "clicks": 45, "spend": 40, "conversions": 8}
    assert (inspection.joins[0].totals, inspection.joins[0].export_totals) == ({"conversions": 13}, {"conversions": 3})
    table = read_table(ads, creatives=orders)
    assert (
        index_ad_rows(table, resolve_metric_roles(table, ColumnRoles())).sum_by_ad_and_day()["conversions"].to_list()
        == expected_conversions
    )


def test_ad_days_sum_breakdowns_and_carry_the_latest_status(write_file):
    header = "Day,Campaign,Ad name,Device,Ad status,Status,Impr.,Clicks,Conv. value\n"
    older = header + "2026-05-01,A,Mug,Phone,Enabled,Eligible,1,1,5\n2026-05-01,A,Mug,Tablet,Enabled,Eligible,2,0,4\n"
    newer = header + "2026-05-02,A,Mug,Phone,Enabled,Ended,4,0,0\n2026-05-02,B,Mug,Phone,Enabled,Eligible,8,2,0\n"
    table = read_table([write_file(newer), write_file(older)])
    ad_rows = index_ad_rows(table, resolve_metric_roles(table, ColumnRoles()))
    assert ad_rows.ads.select("ad", "campaign", "status").rows() == [("Mug", "A", "stopped"), ("Mug", "B", "running")]
    days = ad_rows.sum_by_ad_and_day()
    assert "spend" not in days
    assert days.select("key", pl.col("day").cast(pl.Date), "impressions", "revenue").rows() == [
        (0, date(2026, 5, 1), 3, 9),
        (0, date(2026, 5, 2), 4, 0),
        (1, date(2026, 5, 2), 8, 0),
    ]


@pytest.mark.parametrize(
    ("content", "expected_hint"),
    [
        ("Ad name,Impressions\nMug,1\n", "`date`"),
        ("Day,Ad name,Impressions\n03/04/2026,Mug,1\n", "`day_order`"),
        ("Week,Ad name,Impressions\n2026-05-04,Mug,1\n", "covers 2026-05-04 to 2026-05-10"),
    ],
)
def test_ad_day_errors_suggest_fix(write_file, content, expected_hint):
    table = read_table(write_file(content))
    with pytest.raises(InputError, match=expected_hint):
        require_daily_dates(table, resolve_metric_roles(table, ColumnRoles()))


def test_numbered_headlines_are_pooled_and_results_are_never_inputs(write_file):
    header = "Ad status,Headline 1,Headline 2,Headline 3,Headline 1 position,Description 1,Impr.,Clicks,CTR,Reach\n"
    table = read_table(write_file(header + "Enabled,Tents,Ships today, --,1,Light,100,5,5%,90\n"))
    roles = resolve_roles(table, ColumnRoles())
    assert roles.text_inputs == (("Headline 1", "Headline 2", "Headline 3"), ("Description 1",))
    assert build_input_rows(table, roles, set()).inputs.row(0) == ("Tents", "Ships today", "", "Light")
    for column in ("CTR", "Reach", "Ad status"):
        with pytest.raises(InputError, match="only after an ad has run"):
            resolve_roles(table, ColumnRoles(field=column))


def test_name_tags_fit_model_without_copy(tmp_path):
    rng = np.random.default_rng(0)
    names = [f"{('UGC', 'Studio')[index % 2]} | hook:{'abc'[index % 3]} | 9x16 | take {index}" for index in range(60)]
    rates = np.array([0.02 if name.startswith("UGC") else 0.01 for name in names])
    export = pl.DataFrame({"Ad name": names, "Impressions": 20_000, "Link clicks": rng.binomial(20_000, rates)})
    export = export.with_columns(Gender=pl.Series(rng.choice(["female", "male"], 60)))
    sales = pl.DataFrame({"Ad name": names[:45], "Orders": [0, *rng.poisson(9, 44)]})
    adwhy.fit(export, encoder="gru", epochs=2, creatives=sales).save(tmp_path / "model")
    model = adwhy.load(tmp_path / "model")
    assert set(model.roles.field) == {"Gender", "Format", "Hook"}
    assert model.backtest.beats_baseline
    assert model.backtest.outcomes["cvr"].creatives == 45
    drafts = model.predict(pl.DataFrame({"ad_name": ["UGC | hook:a | new", "Studio | hook:a - Copy", "untagged"]}))
    assert drafts["ctr"][0] / drafts["ctr"][1] == pytest.approx(2, rel=0.15)
    assert drafts["ctr"][0] > drafts["ctr"][2] > drafts["ctr"][1]
    parts = model.explain(pl.DataFrame({"Ad name": ["UGC | hook:a"]})).rows[0].parts
    assert max(parts, key=lambda part: part.effect).text == "UGC"
    with pytest.raises(InputError, match="no column 'Ad name'"):
        model.predict(pl.DataFrame({"Notes": ["none"]}))
