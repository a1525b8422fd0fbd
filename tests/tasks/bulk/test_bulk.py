"""Bulk files, read back as the platform would read them."""

import csv
import io
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import adwhy
from adwhy.tasks.bulk.budgets import compute_new_budget

AD_IDS = [f"12021000000000123{index}" for index in range(1, 5)]
GROUP_IDS = ["120210000000005671", "120210000000005672"]
GOOGLE_COPY = {"Headline 1": "A", "Headline 2": "B", "Headline 3": "C", "Description 1": "D", "Description 2": "E"}


def make_export(**columns):
    """Two ad sets of two ads, each spending 50 a day. A list in `columns` has a value for each ad."""
    ads = pl.DataFrame({"Ad ID": AD_IDS, "Ad name": list("ABCD"), "Ad set name": ["Men", "Men", "Women", "Women"]})
    defaults = {
        "Ad set ID": sorted(GROUP_IDS * 2),
        "Campaign ID": "9",
        "Campaign name": "Sale",
        "Purchases": [2, 0, 5, 2],
    }
    defaults |= {"Impressions": 5000, "Link clicks": 100, "Amount spent (USD)": 50}
    ads = ads.with_columns(
        pl.Series(name, value) if isinstance(value, list) else pl.lit(value).alias(name)
        for name, value in (defaults | columns).items()
    )
    return ads.join(pl.DataFrame({"Day": [date(2026, 9, 1) + timedelta(day) for day in range(14)]}), how="cross")


def make_decisions(*rows):
    """Each row is (ad index, action, suggested weekly spend)."""
    rows = [(AD_IDS[index], "ABCD"[index], action, 350, suggested) for index, action, suggested in rows]
    return pl.DataFrame(rows, ["ad", "name", "action", "weekly_spend", "suggested_weekly_spend"], orient="row")


def save_and_read(result, path, encoding="utf-8-sig", separator=","):
    """Return the rows of the bulk file and of the undo file."""
    paths = path, result.save(path)
    if path.suffix == ".xlsx":
        return [pl.read_excel(item, infer_schema_length=0).fill_null("").to_dicts() for item in paths]
    return [
        list(csv.DictReader(io.StringIO(item.read_bytes().decode(encoding)), delimiter=separator)) for item in paths
    ]


def list_reasons(result):
    return {omission.name: omission.reason.code.removeprefix("bulk.reason_") for omission in result.omissions}


def test_command_writes_decides_rows_and_replaces_only_its_own_files(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_export(**{"Ad set budget": 100, "Ad set budget type": "Daily"}).write_csv("daily.csv")
    run_cli("decide", "daily.csv", "--target-cpa", 25, "--out", "decisions.csv")
    decisions = pl.read_csv("decisions.csv")
    arguments = ("bulk", "daily.csv", "--decisions", "decisions.csv", "--out")

    exit_codes = [run_cli(*arguments, name)[0] for name in ("changes.txt", "changes.txt", "decisions.csv")]

    assert exit_codes == [0, 0, 2]
    rows, undo_rows = (
        pl.read_csv((tmp_path / name).read_text("utf-16").encode(), separator="\t")
        for name in ("changes.txt", "changes.undo.txt")
    )
    assert rows.filter(pl.col("Ad Status") == "PAUSED")["Ad ID"].to_list() == [f"a:{AD_IDS[1]}"]
    assert undo_rows.filter(pl.col("Ad Status") == "ACTIVE")["Ad ID"].to_list() == [f"a:{AD_IDS[1]}"]
    assert rows.select("Campaign ID", "Ad Set ID", "Ad ID").null_count().sum_horizontal().item() == 0
    for name, budget in rows.select("Ad Set Name", "Ad Set Daily Budget").iter_rows():
        assert budget == pytest.approx(decisions.filter(ad_set=name)["suggested_weekly_spend"].sum() / 7, abs=0.5)
    assert set(undo_rows["Ad Set Daily Budget"]) == {100}


@pytest.mark.parametrize(
    ("budget_columns", "expected_budgets", "expected_reason"),
    [
        ({"Ad set daily budget": 100}, [("ad group", 50), ("ad group", 120)], None),
        ({"Campaign daily budget": 200, "Ad set budget": "Using campaign budget"}, [("campaign", 170)], None),
        ({"Ad set budget": 3000, "Ad set budget type": "Lifetime"}, [], "budget_lifetime"),
        ({"Ad set budget": 100}, [], "budget_unknown"),
        ({"Ad set budget": "?", "Ad set budget type": "Daily", "Campaign daily budget": 900}, [], "budget_unknown"),
        ({"Campaign daily budget": 200, "Campaign ID": "1.2E+17"}, [], "no_parent_id"),
    ],
)
def test_budget_change_goes_to_its_owner_and_is_never_guessed(budget_columns, expected_budgets, expected_reason):
    decisions = make_decisions((1, "stop", 0), (2, "scale", 490), (0, "keep", 0))

    result = adwhy.bulk(make_export(**budget_columns), decisions=decisions)

    assert result.changes.filter(kind="budget").select("level", "new_daily_budget").rows() == expected_budgets
    assert result.changes.filter(kind="pause")["id"].to_list() == [AD_IDS[1]]
    assert list_reasons(result) == ({"C": expected_reason} if expected_reason else {})


def test_pausing_every_ad_of_an_ad_set_keeps_its_budget():
    decisions = make_decisions((0, "stop", 0), (1, "Pause ", 350), (2, "reduce", 0))
    result = adwhy.bulk(make_export(**{"Ad set daily budget": 100}), decisions=decisions)

    assert result.changes["kind"].to_list() == ["pause", "pause"]
    assert list_reasons(result) == {"C": "inconsistent_spend"}


@given(st.integers(5, 10**6), st.floats(0.01, 3), st.floats(-0.99, 1))
def test_new_budget_moves_no_further_than_the_spend(budget, spent_share, relative_change):
    weekly_spend = 7 * budget * spent_share
    change = compute_new_budget(budget, weekly_spend, weekly_spend * relative_change) - budget

    assert change * relative_change >= 0
    assert abs(change) <= abs(relative_change) * min(budget, weekly_spend / 7) + 0.5


def test_ad_without_an_intact_id_is_left_out_by_name():
    export = make_export(
        **{"Ad ID": ["1.2021E+17", *AD_IDS[1:]], "Ad delivery": ["active", "active", "inactive", "active"]}
    )
    # A spreadsheet has rounded the decisions' IDs too, so the names must find the intact ones.
    decisions = pl.DataFrame({"ad": ["A", "1.2021E+17", "120210000000001000", "404"], "name": list("ABCD")})

    result = adwhy.bulk(export, decisions=decisions.with_columns(action=pl.lit("stop")))

    assert result.changes["id"].to_list() == [AD_IDS[1]]
    assert list_reasons(result) == {"A": "no_id", "C": "already_paused", "D": "unknown_ad"}
    assert "Not paused: 'A'" in repr(result)


def test_meta_drafts_are_paused_and_stay_text(tmp_path):
    drafts = pl.DataFrame(
        {"Ad set name": ["Women", "Kids"], "Headline": ["'=1+1", "New"], "Primary text": 'あ\t"い"\nう'}
    )
    result = adwhy.bulk(make_export(), drafts=drafts)

    (row,), undo_rows = save_and_read(result, tmp_path / "new.txt", "utf-16", "\t")

    assert (row["Ad ID"], row["Ad Status"], row["Ad Set ID"]) == ("", "PAUSED", f"c:{GROUP_IDS[1]}")
    assert (row["Title"], row["Body"], undo_rows) == ("< > =1+1", 'あ\t"い"\nう', [])
    assert list_reasons(result) == {"New": "unknown_ad_set"}


def test_google_file_has_a_row_for_each_object(tmp_path):
    export = make_export(**GOOGLE_COPY, **{"Final URL": "https://shop.example/"})
    campaigns = pl.DataFrame({"Campaign": ["Sale"], "Budget": ["200.00"], "Budget type": ["Daily"]})
    headlines = ["あ" * 15, "あ" * 16, "=cmd()", None]
    drafts = pl.DataFrame({"Ad group": "Men", "Ad name": list("wxyz"), **GOOGLE_COPY, "Headline 1": headlines})
    options = {"decisions": make_decisions((1, "stop", 0)), "drafts": drafts, "template": campaigns}

    result = adwhy.bulk(export, platform="google", **options)

    rows, undo_rows = (
        [{key: cell for key, cell in row.items() if cell} for row in item]
        for item in save_and_read(result, tmp_path / "a.csv")
    )
    ad = {
        "Campaign": "Sale",
        "Ad group": "Men",
        "Ad type": "Responsive search ad",
        "Final URL": "https://shop.example/",
        **GOOGLE_COPY,
    }
    assert rows == [
        ad | {"ID": AD_IDS[1], "Status": "Paused"},
        {"Campaign": "Sale", "Campaign daily budget": "150"},
        ad | {"Headline 1": "あ" * 15, "Status": "Paused"},
    ]
    assert undo_rows == [
        ad | {"ID": AD_IDS[1], "Status": "Enabled"},
        {"Campaign": "Sale", "Campaign daily budget": "200"},
    ]
    assert list_reasons(result) == {"x": "too_long", "y": "formula", "z": "too_few_texts"}


def make_tiktok_template():
    return pl.DataFrame(
        {
            **{"Campaign ID": "id:9", "Campaign Status": "On", "Campaign Budget Type": "Daily"},
            **{"Campaign Budget Amount": "900", "Ad Group ID": [f"id:{GROUP_IDS[index // 2]}" for index in range(3)]},
            **{"Ad Group Status": "On", "Ad Group Name": ["Men", "Men", "Women"], "Pixel Event": ""},
            **{"Ad Group Budget Type": "Daily", "Ad Group Budget Amount": "100.00", "Location": "0012, 日本"},
            **{"Ad ID": [f"id:{ad_id}" for ad_id in AD_IDS[:3]], "Ad Status": "On", "Ad Name": list("ABC")},
            **{"Video Name": ["a.mp4", "b.mp4", "c.mp4"], "Text": "Old"},
        }
    )


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_tiktok_file_edits_only_the_chosen_cells_of_the_template(suffix, tmp_path):
    template, template_path = make_tiktok_template(), tmp_path / f"template{suffix}"
    (template.write_csv if suffix == ".csv" else template.write_excel)(template_path)
    drafts = pl.DataFrame({"Ad ID": AD_IDS[0], "Ad name": ["New", "Smile"], "Text": ["-20% today", "Hi 😀"]})
    decisions = make_decisions((1, "stop", 0), (3, "stop", 0), (2, "scale", 420))

    result = adwhy.bulk(make_export(), platform="tiktok", template=template_path, decisions=decisions, drafts=drafts)

    rows, undo_rows = save_and_read(result, tmp_path / f"changes{suffix}")
    first, second, third = template.to_dicts()
    new_ad = {"Ad ID": "", "Ad Status": "Off", "Ad Name": "New", "Text": "-20% today"}
    assert rows == [
        second | {"Ad Status": "Off", "Ad Group Budget Amount": "50"},
        third | {"Ad Group Budget Amount": "110"},
        first | new_ad | {"Ad Group Budget Amount": "50"},
    ]
    assert (list(rows[0]), undo_rows) == (template.columns, [second, third])
    assert list_reasons(result) == {"D": "not_in_template", "Smile": "emoji"}


@pytest.mark.parametrize(
    ("options", "expected_code"),
    [
        ({"decisions": None}, "decisions_or_drafts_required"),
        ({"platform": "tiktok"}, "template_required"),
        ({"template": make_export()}, "invalid_template"),
        ({"decisions": make_decisions((0, "stpo", 0))}, "unknown_action"),
        ({"decisions": make_decisions((0, "stop", 0), (0, "scale", 400))}, "conflicting_decisions"),
        ({"decisions": make_decisions((0, "keep", 350))}, "no_changes"),
        ({"drafts": pl.DataFrame({"Headline": ["New"]})}, "ad_set_column_required"),
    ],
)
def test_mistake_is_an_input_error(options, expected_code):
    with pytest.raises(adwhy.InputError) as error_info:
        adwhy.bulk(make_export(), **{"decisions": make_decisions((0, "stop", 0))} | options)
    assert error_info.value.message.code == f"bulk.{expected_code}"
