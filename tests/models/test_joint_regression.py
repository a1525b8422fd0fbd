"""Rate models without networks: the joint regression, and the methods that otherwise read networks."""

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.models.scorers.linear import build_feature_block
from adwhy.preprocessing.character_ngrams import build_character_ngram_matrix
from adwhy.preprocessing.copy_features import _PATTERNS, compute_copy_features

WORDS = ["boots", "today", "made", "last", "every", "day", "shop", "new", "sale", "wool", "warm", "soft"]


@pytest.fixture(scope="module")
def ads():
    """The click rate depends on a field of 30 values, too many for the sparse terms, and on the text's length."""
    rng, ad_count = np.random.default_rng(0), 400
    regions, word_counts = rng.integers(30, size=ad_count), rng.integers(2, 12, ad_count)
    link = rng.normal(0, 0.3, 30)[regions] + 0.5 * np.log(word_counts)
    return pl.DataFrame(
        {
            "Headline": [" ".join(rng.choice(WORDS, count)) for count in word_counts],
            "Region": [f"region {region}" for region in regions],
            "Ad set name": [f"set {index // 10}" for index in range(ad_count)],
            "Impressions": 20_000,
            "Clicks": rng.binomial(20_000, 0.01 * np.exp(link)),
            "link": link,
        }
    )


@pytest.fixture(scope="module")
def regression_model(ads, tiny_text_backbone):
    return adwhy.fit(ads[:300].drop("link"), field="Region", encoder=tiny_text_backbone)


def test_regression_learns_field_and_length_without_networks(regression_model, ads):
    scores = regression_model.predict(ads[300:].select("Headline", "Region"))["score"]

    assert not regression_model.fitted_model.ensemble.has_networks
    assert np.corrcoef(scores, ads[300:]["link"])[0, 1] > 0.8


def test_empty_text_has_no_dense_features(regression_model):
    model = regression_model.fitted_model
    preprocessor = model.metadata.preprocessor
    encoded_rows = preprocessor.encode(pl.DataFrame({"Headline": ["", "boots"], "Region": ""}), model.backend)

    for name in ("states", "copy"):
        block = build_feature_block(name, preprocessor, encoded_rows, np.arange(2))
        assert np.isnan(block[0]).all()
        assert np.isfinite(block[1]).all()


@pytest.mark.parametrize("method", ["gradient", "attention"])
def test_attention_is_absent_and_network_methods_fall_back_to_removal(regression_model, method, tmp_path):
    drafts = pl.DataFrame({"Headline": ["warm wool boots today"], "Region": "region 1"})
    removal, fallback = (regression_model.explain(drafts, method=name) for name in ("removal", method))
    removal.save(page_path := tmp_path / "explanation.html")

    assert {part.attention for part in removal.rows[0].parts} == {None}
    assert fallback.details == removal.details
    assert "attention" not in str(removal) + page_path.read_text(encoding="utf-8").split("</style>")[-1].replace(
        "--attention", ""
    )


def test_audit_omits_attention_and_seeds(regression_model, ads):
    record = regression_model.audit(ads, rows=3).to_dict()
    assert (record["attention"], record["seeds"]) == (None, None)
    assert list(record["methods"]) == ["removal", "random"]


def test_ad_names_are_read_without_backbone(ads):
    model = adwhy.fit(ads[:60].select("Impressions", "Clicks", "Ad set name", pl.col("Headline").alias("Ad name")))
    assert (model.roles.text, model.fitted_model.metadata.preprocessor.backbone) == (("Ad name",), None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wool socks", set()),
        (
            "Only $59? Shop now!",
            {"number", "price", "question", "several_sentences", "call_to_action", "urgency", "exclamation"},
        ),
        ("【公式】５００円で予約", {"brackets", "superlative", "number", "price", "call_to_action"}),
        ("送料無料の理由とは？", {"free", "forward_reference", "question"}),
    ],
)
def test_copy_features_match_english_and_japanese(text, expected):
    (features,) = compute_copy_features([text])
    assert {name for name, value in zip(_PATTERNS, features[2:], strict=False) if value} == expected


def test_character_ngrams_match_brute_force_count():
    def list_ngrams(text, max_length):
        text = f"\n{text}\n"
        return {text[start : start + length] for length in range(1, max_length + 1) for start in range(len(text))}

    template_by_text = {"【公式】サロンを予約": "【H】KをH", "": "", "30%OFF 🎉": "0%a 🎉"}
    matrix = build_character_ngram_matrix(list(template_by_text))

    expected = [
        len(list_ngrams(text, 3)) + len(list_ngrams(template, 4)) for text, template in template_by_text.items()
    ]
    assert matrix.sum(axis=1).tolist() == expected


def test_japanese_regression_learns_spacing(tiny_text_backbone):
    """The words, and the counts of each kind of character, are equal in both texts of a pair."""
    cities = ["東京", "大阪", "京都", "福岡", "札幌", "仙台", "横浜", "神戸"]
    services = ["整体", "脱毛", "歯科", "塾", "買取"]
    rows = [
        (f"{city}{service}", text, 1000, clicks)
        for city in cities
        for service in services
        for text, clicks in ((f"{city} サロン{service}", 80), (f"{city}サロン {service}", 40))
    ]
    ads = pl.DataFrame(rows, ["pair", "text", "impressions", "clicks"], orient="row")
    model = adwhy.fit(ads[:60], text="text", within="pair", encoder=tiny_text_backbone).fitted_model
    encoded_rows = model.metadata.preprocessor.encode(ads[60:], model.backend)
    weights = next(scorer.weights for scorer in model.ensemble.scorers if scorer.kind == "linear")

    scores = build_character_ngram_matrix(encoded_rows.texts) @ weights["characters"]

    assert (scores[::2] > scores[1::2]).all()
