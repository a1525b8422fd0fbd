"""No rewrite changes a number, price, offer, brand, condition or negation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from writing_stubs import COMMON_WORDS, corrupt_text, has_same_facts

from adwhy.simulate.drafts import simulate_drafts
from adwhy.tasks.write import meaning, rule_edits
from adwhy.tasks.write.casing import convert_to_sentence_case, match_case
from adwhy.tasks.write.changes import apply_changes, find_changes, list_words
from adwhy.tasks.write.invariants import InvariantFinder
from adwhy.tasks.write.vocabulary import is_supported_language
from adwhy.tasks.write.wording import COMMON_WORD_BRANDS

FINDER = InvariantFinder(COMMON_WORDS, COMMON_WORD_BRANDS)


def has_same_signature(draft, text):
    finder = FINDER.add_ambiguous_names(draft)
    draft, text = (convert_to_sentence_case(value, finder) for value in (draft, text))
    return finder.compute_signature(draft) == finder.compute_signature(text)


@pytest.mark.parametrize(
    ("draft", "text"),
    [
        ("Get 20% off boots", "Get 20% off mugs"),
        ("Get 20% off boots", "Get 20% off warm boots"),
        ("Boots from $20", "Boots for $20"),
        ("Keep warm in 3 days", "Keep warm for 3 days"),
        ("Free shipping.", "Free shipping?"),
        ("They do not walk in rain", "They do walk in rain"),
        ("They do not walk, we work", "They walk, we do not work"),
        ("If you order today, we help", "If you order, we help"),
        ("Members only", "Members"),
        ("Warm boots", "Warm boots, guaranteed"),
        ("Boots by Nordvik", "Boots by Nordvic"),
        ("Nordvik helps Acme", "Acme helps Nordvik"),
        ("Summit boots keep you warm", "Great boots keep you warm"),
        ("Shop Summit Boots Now", "Shop Great Boots Now"),
        ("Look At This, Says Summit", "Look At This, Says"),
        ("Boots That Last? Try Maple & Co", "Boots That Maple Last? Try & Co"),
        ("Find It At Target", "Find It At Us"),
        ("Get the red boots", "Get the blue boots"),
        ("See shop.example.com now", "See example.com now"),
        ("Hi {FirstName} 🎉", "Hi {FirstName}"),
        ("送料無料でお届け", "送料込みでお届け"),
        ("ブーツは濡れません", "ブーツは濡れます"),
        ("会員のみ使えます", "会員が使えます"),
        ("おそうじ本舗にお任せ", "おそうじの本舗にお任せ"),
        ("三色から選べます", "五色から選べます"),
    ],
)
def test_signature_detects_a_changed_fact(draft, text):
    assert not has_same_signature(draft, text)


@pytest.mark.parametrize(
    ("draft", "text"),
    [
        ("Meet our boots. Get 20% off.", "Try our great boots. Get 20% off!"),
        ("Boots By Nordvik Keep You Warm", "Boots By Nordvik Keep You Really Warm"),
        ("If you order today, we help", "If you order today, we get to work"),
        ("普通のブーツが登場。送料無料。", "丈夫なブーツが登場しました。送料無料！"),
    ],
)
def test_signature_allows_other_changes(draft, text):
    assert has_same_signature(draft, text)


@pytest.mark.parametrize("language", ["en", "ja"])
def test_signature_rejects_every_corruption_of_a_fact(language):
    accepted = [
        (draft, text, facts)
        for seed, (draft, facts) in enumerate(simulate_drafts(15, language).rows())
        for text in corrupt_text(draft, 8, seed)
        if has_same_signature(draft, text) and list_words(text) != list_words(draft)
    ]
    assert accepted
    assert [case for case in accepted if not has_same_facts(*case)] == []


@pytest.mark.parametrize(
    ("draft", "expected_draft", "text", "expected"),
    [
        ("Meet Our Warm Boots", "Meet our warm boots", "Try the warm boots", "Try The Warm Boots"),
        ("Boots for the Warm Trip", "Boots for the warm trip", "Boots for a great trip", "Boots for a Great Trip"),
        (
            "Da*n Boots That Keep Your Feet Really Dry",
            "Da*n boots that keep your feet really dry",
            "Da*n boots",
            "Da*n Boots",
        ),
        ("MEET OUR BOOTS", "Meet our boots", "Try our boots", "TRY OUR BOOTS"),
        ("Work with Asana", "Work with Asana", "Work well with Asana", "Work well with Asana"),
    ],
)
def test_rewrite_takes_the_drafts_case(draft, expected_draft, text, expected):
    assert (convert_to_sentence_case(draft, FINDER), match_case(text, draft)) == (expected_draft, expected)


WORDS = st.lists(st.sampled_from(["a", "b", "c", "d", "E", "の", "."]), max_size=9).map(" ".join)


@given(WORDS, WORDS)
def test_changes_reproduce_the_words_of_the_text(draft, text):
    assert list_words(apply_changes(draft, find_changes(draft, text))) == list_words(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("It is right", False), ("It is wrong", True), ("It is wrong and able", True), ("It is right and unable", False)],
)
def test_opposite_words_are_detected(text, expected):
    assert meaning.has_opposite_words("It is right", text) == expected
    assert meaning.has_opposite_words("You are able", "You are unable")


@pytest.mark.parametrize(
    ("draft", "style", "expected"),
    [
        ("It is an excellent mug", "casual", ["It's an excellent mug", "It is an awesome mug"]),
        ("A cool mug, it's been said", "formal", ["A remarkable mug, it's been said"]),
        ("See what it is for", "casual", []),
        ("受け付けています。", "formal", ["受け付けております。"]),
    ],
)
def test_register_edits_are_grammatical(draft, style, expected):
    assert list(rule_edits.iterate_register_edits(draft, style)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Nordvik boots keep you warm", True),
        ("ブーツ", True),
        ("Diese Stiefel sind nicht teuer", False),
        ("Сапоги", False),
    ],
)
def test_only_english_and_japanese_are_supported(text, expected):
    assert is_supported_language(text, COMMON_WORDS) == expected
