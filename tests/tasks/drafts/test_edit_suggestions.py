"""Suggested edits are grammatical, and change nothing but modifiers."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import adwhy
from adwhy.core.results import PartEffect, RowExplanation, TermEffect
from adwhy.models import serialization
from adwhy.models.backend import load_backend
from adwhy.preprocessing.tokenization import normalize_word, split_words
from adwhy.tasks.drafts.edit_suggestions import EditSuggester
from adwhy.tasks.drafts.editor import DraftEditor
from adwhy.tasks.drafts.modifiers import CATEGORY_BY_MODIFIER
from adwhy.tasks.drafts.reference_ads import build_draft_table
from adwhy.tasks.drafts.results import ReferenceAd, ReferenceAds

WINNING_TEXTS = (
    "Meet our cosy boots",
    "Affordable mugs",
    "Free returns",
    "Fifteen tents",
    "No flimsy zips, no sturdy boxes",
    "丈夫なブーツが登場",
    "人気の美容室",
    "送料無料です",
)
POSITIVE_TERMS = ("cosy", "affordable", "free", "returns", "fifteen", "sturdy", "丈夫", "人気", "無料")


def build_suggester(terms=POSITIVE_TERMS, texts=WINNING_TEXTS):
    metrics = dict.fromkeys(
        ("observed_rate", "exposure", "posterior_effect", "posterior_residual", "posterior_variance"), 1
    )
    ads = [ReferenceAd(title="", cells={"copy": text, "audience": "A"}, is_running=True, **metrics) for text in texts]
    term_effects = [TermEffect(term, 0.3, 9, 9) for term in terms]
    return EditSuggester(
        ReferenceAds(
            outcome="ctr", audience_columns=("audience",), categories_by_column={}, ads=ads, term_effects=term_effects
        ),
        ["copy"],
    )


def propose_texts(suggester, text, harmful_words=None, **cells):
    """Return the text after each edit. By default every word is harmful."""
    parts = [
        PartEffect("copy", *word, effect=-(harmful_words is None or word.text in harmful_words))
        for word in split_words(text)
    ]
    explanation = RowExplanation(0, {}, {"copy": text}, tuple(parts))
    return {edit.text for edit in suggester.generate_edits({"audience": "A"} | cells, explanation)}


@pytest.mark.parametrize(
    ("text", "term", "expected"),
    [
        ("Plain boots for all", "cosy", {"Boots for all", "Cosy boots for all"}),
        ("Try our boots", "cosy", {"Try our cosy boots"}),
        ("Boots for all", "cosy", {"Cosy boots for all"}),
        ("Kids love boots", "cosy", {"Cosy: Kids love boots"}),
        ("Plain umbrellas. Free shipping.", "free", {"Umbrellas. Free shipping."}),
        ("This brilliant video shows how", "cosy", {"This video shows how"}),
        ("It's really quiet", "cosy", {"It's quiet"}),
        ("Our plain boots keep you dry", "cosy", {"Our boots keep you dry", "Our cosy boots keep you dry"}),
        # Capitalization
        ("STANDARD BOOTS", "affordable", {"BOOTS", "AFFORDABLE BOOTS"}),
        ("Standard Boots for Winter", "affordable", {"Boots for Winter", "Affordable Boots for Winter"}),
        ("KIDS LOVE BOOTS", "cosy", {"COSY: KIDS LOVE BOOTS"}),
        ("T-Shirts", "cosy", {"Cosy t-shirts"}),
        # Articles
        ("Try a plain mug", "affordable", {"Try a mug", "Try an affordable mug"}),
        ("A plain umbrella", "affordable", {"An umbrella", "An affordable umbrella"}),
        ("AN ORDINARY MUG", "cosy", {"A MUG", "A COSY MUG"}),
        ("A plain, unique mug", "free", {"A unique mug", "A plain mug"}),
        # Conjunctions
        ("Plain and washable boots", "free", {"Washable boots", "Plain boots"}),
        ("普通のブーツ", "丈夫", {"ブーツ", "丈夫なブーツ"}),
        ("毎日使える普通のブーツが登場", "丈夫", {"毎日使えるブーツが登場", "毎日使える丈夫なブーツが登場"}),
        ("靴をどうぞ", "丈夫", {"丈夫な靴をどうぞ"}),
        ("ブーツには自信があります", "丈夫", {"【丈夫】ブーツには自信があります"}),
        ("神戸でおすすめの美容室", "人気", {"神戸で人気の美容室"}),
    ],
)
def test_edits_on_ordinary_copy_are_grammatical(text, term, expected):
    assert propose_texts(build_suggester([term]), text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Non-refundable tickets for every day",
        "Interest-free sheets made to last",
        "Money-back tents",
        "BOGO boots",
        "Plain boots, buy one get one",
        "Fifteen mugs for every day",
        "Twenty-five plain mugs",
        "Plain boots from $30",
        "Half price on our plain boots",
        "Free standard shipping",
        "Standard tickets",
        "Try our plain boots if you are a member",
        "Nobody wants standard boots",
        "We don’t sell plain boots",
        "Plain boots? No thanks.",
        "Looking for plain boots? Never again.",
        "Tired of plain boots?",
        "Throw out your plain boots",
        "Plain boots are a waste",
        "Plain boots leak",
        "Plain Jane boots",
        "Standard Chartered Cards",
        "Try our Classic boots",
        "Modern Furniture Ltd",
        "Classic Boots® For Winter",
        "Really Useful Boxes",
        'Read "A beautiful story" today',
        "普通のブーツはいらない",
        "普通のブーツです、とは言えぬ",
        "普通のブーツをお探しですか？いいえ。",
        "普通のブーツは蒸れる",
        "普通のブーツ処分",
        "普通のブーツ三足",
        "普通のブーツが半額",
        "買えば普通のブーツをお届け",
        "会員なら普通のブーツ",
        "「普通のブーツ」",
    ],
)
def test_edits_skip_protected_copy(text):
    assert propose_texts(build_suggester(), text) == set()


@pytest.mark.parametrize(
    "text",
    [
        "Neither plain nor dull",
        "Anything but standard",
        "Standard BOOTS",
        "Plain or fancy boots",
        "More comfortable boots",
        "The most stylish boots",
        "Very, very soft boots",
        "A classic returns",
        "Keep feet warm today",
        "It is a superb choice",
        "Great quality",
        "Plain\nboots",
        "Stylish: Kids love boots",
        "Affordable boots",
        "Shop now.",
        "【格安】ブーツには自信があります",
        "軽くて丈夫なブーツ",
        "色がおしゃれなブーツ",
        "音の美しいピアノ",
        "素敵な毎日",
        "【神戸でおすすめ】美容室",
        "He lost his boots on the way to the wedding of the century",
        "おすすめ美容室はどこ",
        "人気の美容室は？",
        "She has a pretty perfect response",
        "",
        " ",
    ],
)
def test_edits_skip_copy_that_they_would_break(text):
    assert propose_texts(build_suggester(), text) == set()


def test_edits_remove_only_harmful_words():
    assert propose_texts(build_suggester([]), "Plain and washable boots", ["Plain"]) == {"Washable boots"}


def test_edits_add_no_word_from_another_audience_a_negation_or_an_offer():
    assert propose_texts(build_suggester(), "Try our boots", audience="B") == set()
    assert propose_texts(build_suggester(), "Try our boots") == {"Try our cosy boots", "Try our affordable boots"}


def test_edits_preserve_names_from_past_ads_and_brand_fields():
    text = "Classic Boots For Winter"
    assert propose_texts(build_suggester([]), text) == {"Boots For Winter"}
    assert propose_texts(build_suggester([], ["Try Classic boots today"]), text) == set()
    assert propose_texts(build_suggester([]), text, Brand="classic boots") == set()


def test_edits_applied_repeatedly_do_not_stack():
    suggester = build_suggester()
    for original in ("Kids love boots", "Boots", "ブーツには自信があります"):
        edited_texts = propose_texts(suggester, original)
        assert edited_texts
        for edited in edited_texts:
            for text in propose_texts(suggester, edited):
                assert len(split_words(text)) <= len(split_words(edited))


def list_fixed_words(text):
    """Return the words other than modifiers, and the function words and label marks that go with them."""
    editable = {"a", "an", "and", "&", ",", ":", "【", "】", "な", "の"}
    editable |= {word.text for modifier in CATEGORY_BY_MODIFIER for word in split_words(modifier)}
    return [word for word in (normalize_word(word.text) for word in split_words(text)) if word not in editable]


TOKENS = ("our", "Plain", "a", "and", ",", "boots", "$9", "very", "\n", "free", ".", ":", "普通の", "靴", "半額", "🎁")


@given(st.lists(st.sampled_from(TOKENS), max_size=6).map(" ".join) | st.text(max_size=20))
def test_edits_change_only_modifiers(text):
    for edited in propose_texts(build_suggester(), text):
        assert list_fixed_words(edited) == list_fixed_words(text)


def test_edits_on_real_headlines_change_only_modifiers(public_data):
    headlines = pl.read_csv(public_data / "upworthy" / "train.csv")["headline"].unique().sort()[:1000]
    suggester = build_suggester()
    pairs = [(headline, edited) for headline in headlines for edited in propose_texts(suggester, headline)]
    assert len(pairs) > 20
    assert all(list_fixed_words(edited) == list_fixed_words(headline) for headline, edited in pairs)


@pytest.fixture(scope="module")
def editor(fitted_workbench_directory):
    reference_ads = ReferenceAds.model_validate_json(
        (fitted_workbench_directory / "model" / "playbook.json").read_bytes()
    )
    return DraftEditor(serialization.load_model(fitted_workbench_directory / "model", load_backend()), reference_ads)


def test_edit_effects_match_predict_and_rank_true_term_first(editor):
    draft = {"Headline": "Meet our standard boots", "Description": "Shop now.", "Audience": "Retirees", "Genre": None}
    edits = editor.suggest_edits(draft)
    assert edits[0].text == "Meet our handmade boots"
    assert edits[0].effect == pytest.approx(0.6 + 0.3, abs=0.3)
    rows = build_draft_table([draft, *(draft | {edit.column: edit.text} for edit in edits)]).cells
    base_score, *scores = adwhy.Model(editor.model).predict(rows)["score"]
    assert [edit.effect for edit in edits] == pytest.approx([score - base_score for score in scores], abs=1e-4)
