from collections import Counter
from itertools import combinations, pairwise
from math import log, prod

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adwhy.preprocessing.phrases import PhraseSegmenter, compute_pmi
from adwhy.preprocessing.tokenization import split_words


def fit_segmenter(texts):
    return PhraseSegmenter.fit([split_words(text) for text in texts])


@given(st.lists(st.sampled_from("abc"), min_size=4, max_size=30), st.integers(2, 4))
def test_pmi_is_minimum_over_segmentations(words, length):
    counts = Counter(tuple(words[start:end]) for start, end in combinations(range(len(words) + 1), 2))
    ngram = tuple(words[:length])
    splits = (split for size in range(1, length) for split in combinations(range(1, length), size))
    probability = max(
        prod(counts[ngram[start:end]] / len(words) for start, end in pairwise((0, *split, length))) for split in splits
    )
    assert compute_pmi(ngram, counts, len(words)) == pytest.approx(log(counts[ngram] / len(words) / probability))


@given(st.lists(st.sampled_from("abcd"), max_size=12))
def test_segments_partition_the_words(words):
    segments = PhraseSegmenter(normalized_pmi={"a b": 0.9, "b c": 0.8, "a b c": 0.7, "d d": 1}).segment_words(words)
    assert [index for segment in segments for index in segment] == list(range(len(words)))


@pytest.mark.parametrize(("vocabulary_size", "text_count"), [(10, 30), (50, 300), (2000, 2000)])
def test_random_word_order_yields_no_phrase(vocabulary_size, text_count):
    word_ids = np.random.default_rng(0).zipf(1.3, (text_count, 8)) % vocabulary_size
    assert not fit_segmenter(" ".join(f"w{word_id}" for word_id in text) for text in word_ids).normalized_pmi


@pytest.mark.parametrize(
    ("space", "offers", "other_words"),
    [
        (" ", ["free shipping", "money back guarantee"], "free fast boots tea sale new soft warm gift today"),
        ("", ["送料無料", "返金保証"], "無料 靴 お茶 セール 新作 毛布 人気 ギフト 本日 限定"),
    ],
)
def test_planted_phrases_are_found_among_their_separate_words(space, offers, other_words):
    rng = np.random.default_rng(0)
    texts = [rng.choice([*offers, *other_words.split()], 3, replace=False) for _ in range(300)]
    phrases = fit_segmenter("、".join(text) if not space else space.join(text) for text in texts)
    words = [word.text for word in split_words(space.join([offers[0], other_words.split()[2], offers[1]]))]
    assert [space.join(words[segment.start : segment.stop]) for segment in phrases.segment_words(words)][::2] == offers


def test_phrase_is_one_part_and_one_term_effect(model, account):
    draft = account.drafts[0].with_columns(Description=pl.lit("FREE  shipping! Free\nshipping"))
    (row,), (by_word,) = (model.explain(draft, phrases=phrases).rows for phrases in (True, False))
    phrase, *rest = (part for part in row.parts if part.column == "Description")
    assert [part.text for part in (phrase, *rest)] == ["FREE  shipping", "!", "Free", "shipping"]
    ablated_score = model.predict(draft.with_columns(Description=pl.lit("! Free\nshipping")))["score"].item()
    assert phrase.effect == pytest.approx(row.score - ablated_score, abs=1e-4)
    assert all(len(split_words(part.text)) == 1 for part in by_word.parts if part.is_word)
    effect_by_term = {term_effect.term: term_effect.effect for term_effect in model.explain(account.daily).advice}
    assert effect_by_term["free shipping"] == pytest.approx(0.3, abs=0.12)
    assert not {"free", "shipping"} & effect_by_term.keys()
