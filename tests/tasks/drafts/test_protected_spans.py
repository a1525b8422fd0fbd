"""The spans that no edit may touch."""

import pytest

from adwhy.tasks.drafts.protected_spans import extract_proper_names, find_protected_spans


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("Shop now. These tickets are all non-refundable.", "negation", "These tickets are all non-refundable."),
        ("Plain boots? No thanks. Shop now.", "negation", "Plain boots? No thanks."),
        ("We never sell\nplain boots", "negation", "We never sell\nplain boots"),
        ("新作が登場。普通のブーツはもういらぬ。", "negation", "普通のブーツはもういらぬ。"),
        ("Warm boots. Members only.", "condition", "Members only."),
        ("新作が登場。買えば分かる。", "condition", "買えば分かる。"),
        ("Warm boots. Now £9.99 in store.", "offer", "Now £9.99 in store."),
        ("Meet our range of fifteen plain mugs for tea", "number", "range of fifteen plain mugs"),
        ("十五個のマグカップ", "number", "十五個の"),
        ("Boots from Standard Chartered today", "name", "Standard Chartered"),
        ("A case for your iPhone", "name", "iPhone"),
        ("トヨタの新車", "name", "トヨタ"),
        ("It's 'a mother's dream' to us", "quotation", "'a mother's dream'"),
    ],
)
def test_protected_spans_cover_the_statement(text, kind, expected):
    assert [text[span.start : span.end] for span in find_protected_spans(text) if span.kind == kind] == [expected]


@pytest.mark.parametrize(
    "text",
    ["", "Meet our plain boots. Shop now.", "Exceptional Boots For The Office", "WARM BOOTS", "一般的なブーツが登場"],
)
def test_protected_spans_are_absent_from_plain_copy(text):
    assert find_protected_spans(text) == []


def test_protected_spans_include_known_names_in_title_case():
    names = extract_proper_names("Everything from Modern Home is here")
    assert names == {("modern", "home")}
    assert find_protected_spans("Shop Modern Home Sofas", names) == [(5, 16, "name")]


def test_protected_spans_accept_text_above_the_tokenizer_limit():
    text = "丈夫なブーツが登場。" * 2000 + "無料"
    assert find_protected_spans(text) == [(len(text) - 2, len(text), "offer")]
