"""Tags in names that mix separators."""

from itertools import product

import polars as pl
import pytest

import adwhy
from adwhy.data.name_tags import detect_name_tags, extract_name_tags
from adwhy.data.name_template import parse_name_template
from adwhy.data.roles import NameTags

COMBINATIONS = list(product(["UGC", "Static"], ["hook1", "hook2"], ["9x16", "1x1"]))


def extract_tags(names):
    series = pl.Series("Ad name", names)
    return extract_name_tags(series, detect_name_tags(series)).rows()


@pytest.mark.parametrize(
    "template",
    ["Mugs | {}_{}_{}", "{} - {} - {}_v1", "{} | {}_{}", "{}_{} - {}", "Mugs | {} - {}_{}", "[{}] {}_{}", "{}-{}_{}"],
)
def test_detect_name_tags_splits_mixed_separators(template):
    assert extract_tags([template.format(*tags) for tags in COMBINATIONS]) == COMBINATIONS


def test_detect_name_tags_reads_two_conventions_in_one_account():
    names = [separator.join(tags) for separator in (" | ", "_") for tags in COMBINATIONS]
    assert extract_tags(names) == COMBINATIONS * 2


@pytest.mark.parametrize(
    "hooks",
    [("problem_solution", "question"), ("spring_sale", "summer_promo"), ("2026-03-01", "2026-04-01", "2026-04-15")],
)
def test_detect_name_tags_keeps_separator_inside_tag(hooks):
    expected = list(product(["UGC", "Static"], hooks, ["9x16", "1x1"]))
    assert extract_tags([" | ".join(tags) for tags in expected]) == expected


def test_detect_name_tags_finds_none_in_unique_parts():
    assert detect_name_tags(pl.Series("Ad name", [f"a{index} | b{index}_c{index}" for index in range(20)])) is None


def test_extract_name_tags_splits_stored_tags_on_one_separator():
    stored_tags = NameTags.model_validate({"column": "Ad name", "separator": "|", "fields": {"Name tag 2": 1}})
    assert extract_name_tags(pl.Series(["Mugs | UGC_hook1_9x16"]), stored_tags).item() == "UGC_hook1_9x16"


def build_export(names):
    return pl.DataFrame({"Ad name": names, "Impressions": 1000, "Clicks": 10})


IRREGULAR_NAMES = [
    f"Ad - US FB {style} {concept}{separator}V{version}"
    for style, concept in [("Video", 4), ("Video", 103), ("Image", 12)]
    for separator, version in [(" ", 1), (" - ", 2), ("  - ", 3)]
]
JAPANESE_NAMES = [
    f"【{style}】{hook}＿{length}"
    for style, hook, length in product(["動画", "静止画"], ["価格訴求", "口コミ"], ["15秒", "30秒"])
]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["Mugs | {}_{}_{}".format(*tags) for tags in COMBINATIONS],
            {"Format": "UGC", "Hook": "hook1", "Size": "9x16"},
        ),
        (
            ["{} - {} - {}_v1".format(*tags) for tags in COMBINATIONS],
            {"Format": "UGC", "Hook": "hook1", "Size": "9x16"},
        ),
        (IRREGULAR_NAMES, {"Format": "Video", "Concept": "Video 4", "Version": "V1"}),
        (JAPANESE_NAMES, {"Format": "動画", "Hook": "価格訴求", "Length": "15秒"}),
        (list(map("_".join, product(["Mugs", "Cups"], ["take1", "take2"]))), {"Cups/Mugs": "Mugs", "Take": "take1"}),
    ],
)
def test_detected_tags_have_readable_names_and_an_equivalent_template(names, expected):
    series = pl.Series("Ad name", names)
    values = extract_name_tags(series, detect_name_tags(series))
    template = adwhy.inspect(build_export(names)).naming.template
    assert values.row(0, named=True) == expected
    assert extract_name_tags(series, parse_name_template(template, "Ad name")).equals(values)


@pytest.mark.parametrize(
    ("template", "name", "expected"),
    [
        ("{market}_{}_{concept}", "US_Video_spring sale_v2", ("US", "spring sale")),
        ("Ad - {} {} {format} {concept} - {version}", "Ad - US FB Video 104  - V1", ("Video", "104", "V1")),
        ("{style} | hook:{hook} {market:US|UK}", "Shop with us | UK | hook:story", ("Shop with us", "story", "UK")),
        ("{market}_{format}", "US", ("US", None)),
    ],
)
def test_template_extracts_tags(template, name, expected):
    assert extract_name_tags(pl.Series([name]), parse_name_template(template, "")).row(0) == expected


@pytest.mark.parametrize(
    ("template", "code"),
    [
        ("a_b", "without_tags"),
        ("{a}_{b", "unbalanced_braces"),
        ("{a}_{A}", "duplicate_tag"),
        ("{a}{b}", "missing_separator"),
    ],
)
def test_invalid_template_raises_input_error(template, code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.inspect(build_export(["a"]), naming=template)
    assert error.value.message.code == f"data.naming_{code}"


def test_mapping_stores_template_and_numbered_fields_resolve(tmp_path):
    export = build_export(list(map("_".join, COMBINATIONS)))
    adwhy.inspect(export, naming="{style}_{angle}").save_mapping(tmp_path / "mapping.toml")
    assert adwhy.inspect(export, mapping=tmp_path / "mapping.toml").roles["field"] == ("Style", "Angle")
    assert adwhy.inspect(export, field="Name tag 2").roles["field"] == ("Name tag 2",)
