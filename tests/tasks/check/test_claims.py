"""Verdicts on claims in English and Japanese copy, against a product feed."""

from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adwhy.core.messages import use_language
from adwhy.simulate.catalogs import simulate_catalog, simulate_catalog_ads
from adwhy.tasks.check import check_texts, load_catalog

FEED_PATH = Path(__file__).with_name("feed.csv")
SUPPORTED, CONTRADICTED, UNKNOWN = "supported", "contradicted", "unknown"


@pytest.fixture(scope="module")
def catalog():
    return load_catalog(FEED_PATH)


def compute_verdicts(text, catalog, context=()):
    (findings,) = check_texts([text], catalog=catalog, context=context)
    return {text[finding.start : finding.end]: finding.verdict for finding in findings}


@pytest.mark.parametrize(
    ("text", "expected_verdicts"),
    [
        ("Trail Boot, now $90 (was $120)", {"$90": SUPPORTED, "$120": SUPPORTED}),
        ("Trail Boot, now $79", {"$79": CONTRADICTED}),
        ("Trail Boot: was $150, now $90", {"$150": CONTRADICTED, "$90": SUPPORTED}),
        ("Trail Boot Pro just $90", {"$90": CONTRADICTED}),
        ("Trail Boot $90 and Trail Boot Pro $170", {"$90": SUPPORTED, "$170": CONTRADICTED}),
        ("Meet the Trail Boot. Stay dry all winter for just $79.", {"$79": CONTRADICTED}),
        ("🥾 ＴＲＡＩＬ ＢＯＯＴ™ ＄７９", {"＄７９": CONTRADICTED}),
        ("Trail Boots from $90", {"$90": SUPPORTED}),
        ("Trail Boot for under $80", {"$80": CONTRADICTED}),
        ("Trail Boot for €79", {"€79": UNKNOWN}),
        ("Merino Wool Sweater, only $59", {"Merino Wool": UNKNOWN, "$59": CONTRADICTED}),
        ("Harbor Tote for $30", {"$30": UNKNOWN}),
        ("Canyon Sandal for $30", {"$30": UNKNOWN}),
        ("25% off the Trail Boot", {"25% off": SUPPORTED}),
        ("Save 40% on the Trail Boot", {"Save 40%": CONTRADICTED}),
        ("Trail Boot: save $30 today", {"$30": SUPPORTED}),
        ("Trail Boot Pro at half price", {"half price": CONTRADICTED}),
        ("Trail Boot is back in stock", {"back in stock": SUPPORTED}),
        ("Trail Boot in brown, in stock now", {"brown": SUPPORTED, "in stock": CONTRADICTED}),
        ("Harbor Tote: in stock", {"in stock": CONTRADICTED}),
        ("Trail Boot Pro: only 3 left", {"only 3 left": CONTRADICTED}),
        ("Stay dry in the Summit Rain Jacket", {"Summit Rain Jacket": CONTRADICTED}),
        ("Trail Boot in black, brown and red", {"black": SUPPORTED, "brown": SUPPORTED, "red": CONTRADICTED}),
        ("The blue Trail Boot Pro", {"blue": SUPPORTED}),
        ("The green Trail Boot", {"green": CONTRADICTED}),
        ("Harbor Tote in red", {"red": UNKNOWN}),
        ("Trail Boot Pro. Made from genuine leather.", {"leather": SUPPORTED}),
        ("Trail Boot. Made of nylon.", {"nylon": CONTRADICTED}),
        ("Trail Boot in suede", {"suede": UNKNOWN}),
        ("Merino Sweater: 100% wool", {"Merino": UNKNOWN, "wool": CONTRADICTED}),
        ("The waterproof, vegan Trail Boot", {"waterproof": SUPPORTED, "vegan": UNKNOWN}),
        ("Glacier Bottle 0.75 l", {"0.75 l": SUPPORTED}),
        ("Glacier Bottle 500 ml", {"500 ml": CONTRADICTED}),
        ("Trail Boot with free shipping", {"free shipping": SUPPORTED}),
        ("Trail Boot Pro. Free shipping!", {"Free shipping": CONTRADICTED}),
        ("Trail Boot, made in Italy", {"Italy": SUPPORTED}),
        ("Trail Boot Pro, made in Italy", {"Italy": CONTRADICTED}),
        ("アルパインダウンジャケットが今だけ13,860円", {"13,860円": SUPPORTED}),
        ("アルパインダウンが半額！1万円", {"半額": CONTRADICTED, "1万円": CONTRADICTED}),
        ("ｱﾙﾊﾟｲﾝﾀﾞｳﾝｼﾞｬｹｯﾄ　３割引", {"３割引": SUPPORTED}),
        ("アルパインダウン 通常19,800円→12,600円(税抜)", {"19,800円": SUPPORTED, "12,600円": SUPPORTED}),
        ("赤のアルパインダウン、ウール100%", {"赤": CONTRADICTED, "ウール": CONTRADICTED}),
        ("長財布ルミナ、在庫あり", {"在庫あり": CONTRADICTED}),
    ],
)
def test_claims_get_expected_verdicts(catalog, text, expected_verdicts):
    assert compute_verdicts(text, catalog) == expected_verdicts


@pytest.mark.parametrize(
    "text",
    [
        "Trail Boot. Free returns on orders over $50.",
        "Trail Boot Pro. Free shipping on orders over $200.",
        "Trail Boot from $8/month, or 4 payments of $22.50",
        "Buy the Trail Boot and get a $20 gift card",
        "Trail Boot laces $5",
        "Kids Trail Boot $49",
        "Trail Boot 2 for $160",
        "The Trail Boot is here. Gaiters just $69.",
        "Trail Boot + Hiking Socks for $99",
        "Insoles for the Trail Boot: $15",
        "Trail Boot Pro: 15% off with code WELCOME",
        "Trail Boot Pro, and up to 60% off everything else",
        "Why pay $300? The Trail Boot does it all.",
        "Black Friday: the Trail Boot Pro",
        "Go green with the Trail Boot",
        "Trail Boot Pro with a rubber sole and cotton laces",
        "Trail Boot: no plastic, and soft as silk",
        "The Trail Boot looks great with blue jeans",
        "Our rain jacket sale: styles from $40",
        "Drier than the Summit Rain Jacket",
        "The Summit Rain Jacket is sold out. Join the waitlist.",
        "Water bottles from $9",
        "Trail Boot: warmer than $300 boots",
        "Upgrade from your Summit Rain Jacket",
        "アルパインダウンで電気代が月1,000円お得に",
        "アルパインダウン、5,000円以上で送料無料",
        "アルパインダウンがクーポンで50%OFF",
        "ブラックフライデーはアルパインダウン。革命的な暖かさ",
        "アルパインダウン用の収納袋 980円",
    ],
)
def test_true_or_unrelated_statement_is_not_contradicted(catalog, text):
    assert CONTRADICTED not in compute_verdicts(text, catalog).values()


def test_evidence_cites_deciding_fact_in_both_languages(catalog):
    ((finding,),) = check_texts(["Trail Boot, now $79"], catalog=catalog)

    assert (finding.attribute, finding.product, finding.severity) == ("price", "B1-BK", "error")
    assert str(finding.evidence) == "The catalog sells “Northpeak Trail Boot” at $90.00, 25% off $120.00."
    with use_language("ja"):
        assert "$120.00の25%引きの$90.00" in str(finding.evidence)


def test_other_texts_of_ad_supply_product_and_coupon(catalog):
    assert compute_verdicts("Now 40% off", catalog) == {"40% off": UNKNOWN}
    assert compute_verdicts("Now 40% off", catalog, ["Meet the Trail Boot"]) == {"40% off": CONTRADICTED}
    assert compute_verdicts("Now 40% off", catalog, ["Trail Boot: use code FALL"]) == {"40% off": UNKNOWN}


def test_long_text_keeps_spans_and_product_across_parts(catalog):
    text = "Meet the Trail Boot. " + "We walked for days. " * 160 + "Now $79"

    assert compute_verdicts(text, catalog) == {"$79": CONTRADICTED}


def test_discount_is_unknown_if_feed_has_no_sale_prices():
    catalog = load_catalog(pl.DataFrame({"title": ["Trail Boot"], "price": ["120 USD"]}))

    assert compute_verdicts("20% off the Trail Boot", catalog) == {"20% off": UNKNOWN}


def test_common_word_is_not_taken_for_one_word_title():
    catalog = load_catalog(pl.DataFrame({"title": ["Aurora", "Up in Smoke"], "availability": ["out of stock"] * 2}))

    assert compute_verdicts("Meet Aurora, our new lamp", catalog) == {"Aurora": CONTRADICTED}
    assert compute_verdicts("See The Aurora Tonight. Sign Up Now", catalog) == {}
    assert compute_verdicts("Chase the aurora in Iceland", catalog) == {}


def test_simulated_claims_match_planted_truth():
    feed = simulate_catalog(60)
    ads = simulate_catalog_ads(feed, 60)

    all_findings = check_texts(ads["Headline"].to_list(), catalog=load_catalog(feed))

    for findings, (_, _, attribute, is_false, is_sold_out) in zip(all_findings, ads.rows(), strict=True):
        verdicts = {finding.attribute: finding.verdict for finding in findings}
        expected_verdicts = {attribute: CONTRADICTED if is_false else SUPPORTED}
        assert verdicts == ({"stock": CONTRADICTED} if is_sold_out else {}) | expected_verdicts


TRIPLES = [
    ("Hotel Lumen", "location", "Lisbon"),
    ("Hotel Lumen", "roomCount", "120"),
    ("Hotel Lumen", "openingDate", "1998-05-04"),
    ("Casa Verde", "location", "São Paulo"),
    ("Casa Verde", "architect", "Rui Almada"),
    ("Trail Boot", "price", "$90"),
    ("Trail Boot", "colour", "Black"),
    ("Trail Boot", "colour", "Brown"),
    ("Trail Boot", "warranty", "2 years"),
]


@pytest.mark.parametrize(
    ("text", "expected_verdicts"),
    [
        ("Hotel Lumen in Lisbon has 120 rooms.", {"Lisbon": SUPPORTED, "120": SUPPORTED}),
        ("Hotel Lumen is in Sao Paulo.", {"Sao Paulo": CONTRADICTED}),
        ("Hotel Lumen is located in Porto.", {"Porto": CONTRADICTED}),
        ("Hotel Lumen has 300 rooms.", {"300": CONTRADICTED}),
        ("Hotel Lumen opened on May 4th, 1998.", {"May 4th, 1998": SUPPORTED}),
        ("The architect of Hotel Lumen is Rui Almada.", {"Rui Almada": UNKNOWN}),
        ("Hotel Lumen is not in São Paulo.", {}),
        ("Fly from Hotel Lumen to São Paulo.", {}),
        ("Trail Boot in brown for $80", {"brown": SUPPORTED, "$80": CONTRADICTED}),
        ("Trail Boot, with a warranty of 5 years", {"5": CONTRADICTED}),
    ],
)
def test_triples_decide_any_relation(text, expected_verdicts):
    catalog = load_catalog(pl.DataFrame(TRIPLES, ["subject", "relation", "object"], orient="row"))

    assert compute_verdicts(text, catalog) == expected_verdicts


FRAGMENTS = [
    *(
        "Trail Boot",
        "アルパインダウン",
        "ﾀﾞｳﾝ",
        "$",
        "1,2",
        "0",
        "9.99",
        "% off",
        "円",
        "万",
        "red",
        "size ",
        "kg",
        "™",
        "½",
    ),
    *(" ", "\n", ". ", '"', "「", "」", " — ", "İ", "\u0301", "🥾", "in stock", "made in ", "{KeyWord:", "}", "²", "٣"),
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_any_text_gets_valid_spans_and_sentences(catalog, text):
    (findings,) = check_texts([text], platform="google", field="path", catalog=catalog)

    for finding in findings:
        assert 0 <= finding.start < finding.end <= len(text)
        assert str(finding.evidence)
        assert str(finding.remedy)
