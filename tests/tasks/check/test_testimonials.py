"""Quotations: their speakers, and the reviews that have them."""

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.tasks.check.testimonials.passages import parse_passage
from adwhy.tasks.check.testimonials.speaker_model import SpeakerAttributor
from adwhy.tasks.check.testimonials.testimonial_check import check_testimonials

REVIEWS = pl.DataFrame(
    {
        "Reviewer": ["Dana Kim", "Lee Ortiz", "田中"],
        "Review": [
            "Wow. They're the BEST boots I've owned, though pricey, and I wear them daily!",
            "Honestly not worth every penny.",
            "とても軽くて、毎日使っています。",
        ],
    }
)


@pytest.mark.parametrize(
    ("text", "expected_speaker"),
    [
        ('"Best boots ever." — Dana K., Denver', "Dana K."),
        ("“Best boots ever” ★★★★★ - verified buyer", "verified buyer"),
        ('"Best boots ever," says Dr. Lee Ortiz.', "Dr. Lee Ortiz"),
        ('"Best boots ever," Dana told us.', "Dana"),
        ('Dana from Denver says: "Best boots ever"', "Dana"),
        ("'I've never been so dry' (Trail Weekly)", "Trail Weekly"),
        ('"Best boots ever," said one happy customer.', "one happy customer"),
        ("「毎日使っています」（30代女性）", "30代女性"),
        ("「毎日使っています」と田中さん。", "田中さん"),
        ("田中さんは「毎日使っています」と話します。", "田中さん"),
        ('"Best boots ever" - Shop Now', None),
        ('Trail Boot. "Best boots ever." Free shipping.', None),
        ('Customers say "best boots ever"', None),
        ("「毎日使っています」※個人の感想です", None),
    ],
)
def test_quotation_is_attributed_to_speaker_or_nobody(text, expected_speaker):
    ((finding,),) = check_testimonials([text])

    assert (finding.speaker, finding.verdict) == (
        expected_speaker,
        "attributed" if expected_speaker else "unattributed",
    )


@pytest.mark.parametrize(
    "text",
    [
        'The "Cloud Nine Deluxe" sofa',
        'A 27" screen, or a 32" one',
        'Use code "FALL SALE NOW"',
        "It's our kids' favorite, and it's on sale",
        "「送料無料」キャンペーン",
        "「最近よく眠れない」とお悩みの方へ",
    ],
)
def test_other_quotation_marks_are_no_testimonial(text):
    assert check_testimonials([text]) == [[]]


def test_quotations_are_compared_with_reviews():
    verdict_by_text = {
        '"The best boots I’ve owned… I wear them daily." — Dana K.': "verified",
        '"The best boots I\'ve owned" — Lee O.': "misattributed",
        '"The best boots I\'ve ever owned" — Dana K.': "not_in_reviews",
        '"Worth every penny" — Lee O.': "not_in_reviews",
        '"I wear them daily... the best boots" — Dana K.': "not_in_reviews",
        "「とても軽くて毎日使っています！」（田中様）": "verified",
    }

    findings = adwhy.check(pl.DataFrame({"text": list(verdict_by_text)}), reviews=REVIEWS).findings

    assert findings["verdict"].to_list() == list(verdict_by_text.values())
    assert "though pricey" in findings["evidence"][2]


def test_recurring_quotations_reveal_new_pattern():
    texts = [
        text
        for name, item in (("Dana", "boots"), ("Lee", "socks"))
        for text in (f'"I love these {item}," said {name}.', f'"I love these {item}" is the verdict of {name}.')
    ]
    new_text = '"Never wet again" is the verdict of Kim.'

    assert check_testimonials([new_text])[0][0].speaker is None
    assert check_testimonials([*texts, new_text])[-1][0].speaker == "Kim"


def test_model_learns_that_speakers_alternate():
    rng, names = np.random.default_rng(0), ["Ann", "Bea", "Cy", "Dee", "Eli", "Fay", "Gus"]
    pairs = [rng.choice(names, 2, replace=False).tolist() for _ in range(40)]
    texts = [f'"hi," said {first}. "yes," said {second}. "good," said {first}.' for first, second in pairs[:30]]
    texts += [f'"hi," said {first}. "yes," said {second}. "good."' for first, second in pairs[30:]]

    attributor = SpeakerAttributor(list(map(parse_passage, texts)))

    speakers = [attributor.attribute_quotation(index, 2).speaker for index in range(30, 40)]
    assert speakers == [first for first, _ in pairs[30:]]
