import polars as pl
import pytest

import adwhy
from adwhy.data.appeals import load_lexicon


def test_lexicon_matches_words_stems_and_japanese():
    expected_appeals = {
        "Summer SALE!": "price",
        "Wholesale lamps": None,
        "Gifts under $20": "gifts",
        "Sustainably made": "causes",
        "２０％ＯＦＦ": "price",
        "夏のSALE開催": "price",
        "赤ちゃんの笑顔": "family",
        "Cheap toys for kids and their parents": "family",
        "Cheap dog beds": "price",
        "": None,
    }
    tags = load_lexicon().tag_texts(pl.Series([*expected_appeals, None]))

    assert tags["Appeal"].to_list() == [*expected_appeals.values(), None]
    assert tags["Need"][0] == "safety"


def test_formatted_lexicon_loads_with_added_terms(write_file):
    built_in = load_lexicon()
    lexicon = load_lexicon(write_file(built_in.format_toml({"pets": ['"parrot"']}), "appeals.toml"))

    assert lexicon.need_by_appeal == built_in.need_by_appeal
    assert lexicon.terms_by_appeal == {
        **built_in.terms_by_appeal,
        "pets": (*built_in.terms_by_appeal["pets"], '"parrot"'),
    }


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        ("[safety", "data.unreadable_lexicon"),
        ('price = ["sale"]', "data.invalid_lexicon_entry"),
        ('[safety]\nprice = "sale"', "data.invalid_lexicon_entry"),
        ('[a]\nprice = ["sale"]\n[b]\nprice = ["deal"]', "data.invalid_lexicon_entry"),
        ('[safety]\nprice = ["*"]', "data.empty_lexicon"),
    ],
)
def test_invalid_lexicon_is_rejected(write_file, text, expected_code):
    with pytest.raises(adwhy.InputError) as error:
        load_lexicon(write_file(text, "appeals.toml"))
    assert error.value.message.code == expected_code


def test_breakdown_groups_by_appeal_of_any_lexicon(write_file):
    ads = pl.DataFrame({"Ad ID": list("1234"), "Headline": ["Big sale", "Coupon inside", "For kids", "Lamps"]})
    ads = ads.with_columns(Impressions=pl.Series([100, 200, 400, 800]), Clicks=5)
    lexicon = write_file('[comfort]\nlight = ["lamp"]', "appeals.toml")

    def sum_impressions(**options):
        return dict(adwhy.breakdown(ads, **options).groups.select("group", "impressions").iter_rows())

    assert sum_impressions(by="appeal") == {"price": 300, "family": 400, None: 800}
    assert sum_impressions(by="need", lexicon=lexicon) == {"comfort": 800, None: 700}
