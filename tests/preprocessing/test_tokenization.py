import pytest
from hypothesis import given
from hypothesis import strategies as st

from adwhy.preprocessing.tokenization import delete_spans, normalize_word, normalize_words_with_spacing, split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "Don’t miss it: 50% off, from $1,299.99!!",
            ["Don’t", "miss", "it", ":", "50%", "off", ",", "from", "$1,299.99", "!!"],
        ),
        ("A two-year crème brûlée", ["A", "two-year", "crème", "brûlée"]),
        ("無料🎁", ["無料", "🎁"]),
        ("バッグがお得", ["バッグ", "が", "お得"]),
        ("今だけ送料無料でお届け", ["今", "だけ", "送料", "無料", "で", "お届け"]),
        ("ｶﾞﾁで５０％ＯＦＦ", ["ｶﾞﾁ", "で", "５０％", "ＯＦＦ"]),
        ("iPhoneを見つけよう。", ["iPhone", "を", "見つけよう", "。"]),
        ("👨‍👩‍👧🇯🇵 go", ["👨‍👩‍👧", "🇯🇵", "go"]),
        (" \n\u3000\u200b", []),
    ],
)
def test_split_words_keeps_whole_words_unnormalized(text, words):
    assert [word.text for word in split_words(text)] == words


@given(st.text() | st.text("aB1 .,-'％ｶﾞ㍿㌔おご得見たバ\u3099ー🎁\u200d\ufe0f\n"))
def test_word_spans_are_ordered_and_cover_every_letter(text):
    words, end = split_words(text), 0
    for word in words:
        assert end <= word.start < word.end
        assert text[word.start : word.end] == word.text
        assert not any(map(str.isalnum, text[end : word.start]))
        end = word.end
    assert not any(map(str.isalnum, text[end:]))
    assert len(normalize_words_with_spacing(words)) == len(words)


def test_normalization_folds_width_and_case_but_keeps_voicing_marks():
    assert [normalize_word(word) for word in ("ｶﾞﾁ", "ＯＦＦ", "バッグ")] == ["ガチ", "off", "バッグ"]


@pytest.mark.parametrize(
    ("text", "span", "expected"),
    [
        ("Get free boots", (4, 8), "get boots"),
        ("Shop now, friends", (5, 8), "shop, friends"),
        ("and/or", (3, 4), "and or"),
        ("送料無料です", (2, 4), "送料です"),
    ],
)
def test_deleted_word_leaves_no_spacing_signal(text, span, expected):
    assert "".join(normalize_words_with_spacing(split_words(delete_spans(text, [span])))) == expected
