"""Choose the words that a masked language model must predict: single ones, or collocations (PMI-Masking)."""

from collections.abc import Collection, Sequence
from itertools import groupby

import numpy as np

from adwhy.preprocessing.phrases import Ngram, compute_pmi, count_ngrams, iterate_ngrams
from adwhy.stats.arrays import Bools, Floats

_MAX_NGRAM_LENGTH = 5
_MIN_TEXT_COUNT = 5
"""The paper asks for ten occurrences in billions of words. Distinct texts are counted, since ads repeat."""
_TARGET_COVERAGE = 0.5
MASKED_FRACTION = 0.15


def find_collocations(texts: Collection[Ngram]) -> set[Ngram]:
    """Return the n-grams of the highest PMI, until they cover half of the words of the distinct `texts`.

    Each length is ranked separately, since PMI grows with length.
    """
    counts, text_counts = count_ngrams(texts, _MAX_NGRAM_LENGTH, _MIN_TEXT_COUNT)
    word_count = sum(map(len, texts))
    relative_ranks: dict[Ngram, float] = {}
    frequent_ngrams = (ngram for ngram, count in text_counts.items() if count >= _MIN_TEXT_COUNT and len(ngram) > 1)
    for _, group in groupby(frequent_ngrams, len):
        pmi_by_ngram = {ngram: pmi for ngram in group if (pmi := compute_pmi(ngram, counts, word_count)) > 0}
        ranked = sorted(pmi_by_ngram, key=lambda ngram: -pmi_by_ngram[ngram])
        relative_ranks |= {ngram: rank / len(ranked) for rank, ngram in enumerate(ranked)}
    # Each word is covered from the rank of its best n-gram on.
    word_ranks = np.ones(word_count)
    offset = 0
    for words in texts:
        for length in range(2, _MAX_NGRAM_LENGTH + 1):
            for start, ngram in enumerate(iterate_ngrams(words, length), offset):
                if ngram in relative_ranks:
                    word_ranks[start : start + length] = word_ranks[start : start + length].clip(
                        max=relative_ranks[ngram]
                    )
        offset += len(words)
    max_rank = np.quantile(word_ranks, _TARGET_COVERAGE)
    return {ngram for ngram, rank in relative_ranks.items() if rank <= max_rank}


def split_units(words: Ngram, collocations: Collection[Ngram]) -> list[slice]:
    """Return the longest collocation at each position, or else the single word."""
    units, start = [], 0
    while start < len(words):
        lengths = range(min(_MAX_NGRAM_LENGTH, len(words) - start), 1, -1)
        length = next((length for length in lengths if words[start : start + length] in collocations), 1)
        units.append(slice(start, start + length))
        start += length
    return units


def sample_masked_words(
    texts: Sequence[Ngram], collocations: Collection[Ngram], rng: np.random.Generator
) -> tuple[Bools, Floats]:
    """Choose whole units until `MASKED_FRACTION` of the words are masked.

    Both arrays have shape (text_count, max_word_count). The second has one uniform number for each unit.
    """
    is_masked = np.zeros((len(texts), max(map(len, texts))), dtype=bool)
    draws = np.zeros(is_masked.shape)
    units = [(row, unit) for row, words in enumerate(texts) for unit in split_units(words, collocations)]
    remaining_count = MASKED_FRACTION * sum(map(len, texts))
    for index in rng.permutation(len(units)):
        if remaining_count <= 0:
            break
        is_masked[units[index]], draws[units[index]] = True, rng.random()
        remaining_count -= units[index][1].stop - units[index][1].start
    return is_masked, draws
