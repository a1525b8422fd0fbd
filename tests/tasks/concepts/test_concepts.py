"""Grouping into concepts, their sums, and the outcomes of launches."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from PIL import Image

import adwhy
from adwhy.tasks.concepts.names import parse_concept_name
from adwhy.tasks.registry import load_task


def list_members(result):
    return sorted(sorted(concept.ad_ids) for concept in result.concepts)


def build_export(**columns):
    ad_count = len(next(iter(columns.values())))
    ad_ids = [f"a{index}" for index in range(ad_count)]
    return pl.DataFrame({"Ad ID": ad_ids, "Impressions": 1000, "Spend": 10.0, "Purchases": 1, **columns})


def build_daily_export(*, is_zero_filled=False):
    """Each ad has a first day index, a last one, and a daily spend. Day 0 is a Monday."""
    ads = {
        "Mugs v1": (0, 27, 100),
        "Mugs v2": (2, 27, 200),
        "Cups": (3, 5, 5),
        "Jars": (25, 27, 5),
        "Pots": (25, 27, 300),
    }
    records = [
        (date(2026, 3, 2) + timedelta(day), name, *(value * (first <= day <= last) for value in (1000, spend, 1)))
        for name, (first, last, spend) in ads.items()
        for day in (range(28) if is_zero_filled else range(first, last + 1))
    ]
    return pl.DataFrame(records, ["Day", "Ad name", "Impressions", "Amount spent (USD)", "Purchases"], orient="row")


@pytest.mark.parametrize(
    ("first_name", "second_name", "is_same"),
    [
        ("UGC_hook1_9x16_v1", "ugc hook1 1080x1080 V2 - Copy 2", True),
        ("Ad - US Video 103 V5 - WE", "US Video 103 V0", True),
        ("春セール_ｖ２ - コピー", "春セール", True),
        ("spring.mp4", "Copy of Spring (v3)", True),
        ("UGC_hook1", "UGC_hook2", False),
        ("Video 10 V1", "Video 103 V1", False),
        ("Spring_v1_UGC", "Spring_v1_Static", False),
        ("Mugs TV1", "Mugs TV2", False),
    ],
)
def test_names_match_apart_from_copies_versions_and_sizes(first_name, second_name, is_same):
    assert (parse_concept_name(first_name).key == parse_concept_name(second_name).key) == is_same


def test_text_merges_only_ads_whose_names_state_no_concept():
    names = ["New Sales Ad", "New Sales Ad", "Cups", "Video 1", "Video 2"]
    export = build_export(**{"Ad name": names, "Headline": ["Big mugs", "Tea", "ＢＩＧ  mugs", "Sale", "Sale"]})
    result = adwhy.concepts(export)

    assert list_members(result) == [["a0", "a2"], ["a1"], ["a3"], ["a4"]]
    assert len({concept.name for concept in result.concepts}) == 4
    assert len(adwhy.concepts(export, match="name").concepts) == 5


def test_slogan_of_all_ads_merges_nothing():
    export = build_export(**{"Ad name": ["Mugs", "Cups", "Jars", "Pots", "Pans"], "Headline": ["Free shipping"] * 5})

    assert len(adwhy.concepts(export).concepts) == 5


def test_naming_convention_defines_the_concept():
    export = build_export(**{"Ad name": ["red_anna", "red_ben", "blue_anna", "blue_ben"]})

    assert list_members(adwhy.concepts(export, naming="{}_{concept}")) == [["a0", "a2"], ["a1", "a3"]]


def test_resized_image_matches_and_missing_file_is_counted(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(2, 6, 6, 3), dtype=np.uint8)
    first_image, second_image = (Image.fromarray(values).resize((240, 240)) for values in pixels)
    first_image.save(tmp_path / "a.png")
    first_image.resize((130, 130)).save(tmp_path / "b.jpg", quality=60)
    second_image.save(tmp_path / "c.png")
    export = build_export(Image=["a.png", "b.jpg", "c.png", "missing.png"], Headline=["A", "B", "A", "C"])
    export.write_csv(tmp_path / "ads.csv")
    result = adwhy.concepts(tmp_path / "ads.csv", image="Image")

    assert list_members(result) == [["a0", "a1"], ["a2"], ["a3"]]
    assert result.unreadable_media_count == 1


def test_currencies_are_not_summed():
    export = build_export(**{"Ad name": ["Mugs v1", "Mugs v2", "Mugs v3"], "Currency": ["USD", "JPY", "USD"]})
    frame = adwhy.concepts(export).to_frame()

    assert frame.select("currency", "spend", "spend_share").rows() == [("JPY", 10, 1), ("USD", 20, 1)]


@pytest.mark.parametrize("is_zero_filled", [False, True])
def test_launches_exclude_ads_of_the_first_day(is_zero_filled):
    result = adwhy.concepts(build_daily_export(is_zero_filled=is_zero_filled))

    assert [(launch.label, launch.outcome, launch.is_new_concept) for launch in result.launches] == [
        ("Mugs v2", "earned_budget", False),
        ("Cups", "not_earned", True),
        ("Jars", "too_early", True),
        ("Pots", "earned_budget", True),
    ]
    assert [(week.launch_count, week.earned_count) for week in result.weeks] == [(2, 1), (0, 0), (0, 0), (2, 1)]
    assert "Of 2 ads launched (4 Mar to 5 Mar 2026), 1 earned budget." in repr(result)


def test_command_writes_plain_sums(run_cli, tmp_path):
    build_daily_export().write_csv(path := tmp_path / "daily.csv")
    _, stdout, _ = run_cli("concepts", path, "--json", "--out", tmp_path / "out.csv")
    totals = json.loads(stdout)["concepts"][0]["totals"]

    assert (totals["spend"], totals["conversions"], totals["first_day"]) == (28 * 100 + 26 * 200, 54, "2026-03-02")
    assert pl.read_csv(tmp_path / "out.csv")["spend"].sum() == pl.read_csv(path)["Amount spent (USD)"].sum()


def test_section_escapes_names():
    result = adwhy.concepts(build_export(**{"Ad name": ["<i>Mugs v1", "<i>Mugs v2", "Cups"]}))
    section = load_task("concepts").build_report_section(result, None)

    assert "&lt;i&gt;Mugs" in section.body
    assert "carries 67%" in section.findings[0].text


def test_campaign_export_is_rejected():
    with pytest.raises(adwhy.InputError, match="no ad names"):
        adwhy.concepts(pl.DataFrame({"Campaign": ["A"], "Impressions": 10, "Spend": 1}))
