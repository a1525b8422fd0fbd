"""Find phrases by pointwise mutual information (after Levine et al., ICLR 2021)."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import inf, log

from adwhy.core.frozen_model import FrozenModel
from adwhy.preprocessing.tokenization import Word, is_stop_word, normalize_word

_MAX_PHRASE_LENGTH = 4
_MIN_DOCUMENT_FREQUENCY = 4
_MIN_NORMALIZED_PMI = 0.55
_MAX_DOCUMENT_FRACTION = 0.8
"""A more frequent word belongs to the texts' template, and would form a phrase with any adjacent word."""
_BONUS_PER_WORD = 0.05
"""Among overlapping phrases of similar PMI, prefer more content words and fewer function words."""
_MAX_SAMPLE_WORD_COUNT = 500_000
_DETERMINERS = frozenset({"my", "our", "your", "his", "her", "its", "their", "this", "that", "these", "those"})
"""Like stop words, these precede almost any word."""

Ngram = tuple[str, ...]


def compute_pmi(ngram: Ngram, counts: Mapping[Ngram, int], word_count: int) -> float:
    """Return log(p(ngram) / prod p(segment)), minimized over segmentations, where p is a count over `word_count`."""

    def compute_best_split_log_probability(sub_ngram: Ngram) -> float:
        splits = ((sub_ngram[:index], sub_ngram[index:]) for index in range(1, len(sub_ngram)))
        return max(
            (
                compute_log_probability(first)
                + max(compute_log_probability(rest), compute_best_split_log_probability(rest))
                for first, rest in splits
            ),
            default=-inf,
        )

    def compute_log_probability(sub_ngram: Ngram) -> float:
        return log(counts[sub_ngram] / word_count)

    return compute_log_probability(ngram) - compute_best_split_log_probability(ngram)


def _is_function_word(word: str) -> bool:
    return is_stop_word(word) or word in _DETERMINERS


def iterate_ngrams(normalized_words: Sequence[str], length: int) -> Iterator[Ngram]:
    return zip(*(normalized_words[start:] for start in range(length)), strict=False)


def count_ngrams(
    texts: Collection[Sequence[str]], max_length: int, min_document_count: int
) -> tuple[Counter[Ngram], Counter[Ngram]]:
    """Count occurrences and texts, of each n-gram whose suffix is in `min_document_count` texts."""
    counts: Counter[Ngram] = Counter()
    document_counts: Counter[Ngram] = Counter()
    for length in range(1, max_length + 1):
        for words in texts:
            ngrams = [
                ngram
                for ngram in iterate_ngrams(words, length)
                if length == 1 or document_counts[ngram[1:]] >= min_document_count
            ]
            counts.update(ngrams)
            document_counts.update(dict.fromkeys(ngrams).keys())
    return counts, document_counts


class PhraseSegmenter(FrozenModel):
    normalized_pmi: dict[str, float] = {}  # noqa: RUF012 (pydantic copies a default)
    """By space-joined normalized words: the PMI over its maximum, which is 1 for words that always co-occur."""

    @classmethod
    def fit(cls, texts: Sequence[list[Word]]) -> "PhraseSegmenter":
        """Fit to distinct texts, or to an evenly spaced sample of a large corpus."""
        sample = texts[:: 1 + sum(map(len, texts)) // _MAX_SAMPLE_WORD_COUNT]
        normalized_texts = [[normalize_word(word.text) for word in words] for words in sample]
        counts, document_counts = count_ngrams(normalized_texts, _MAX_PHRASE_LENGTH, _MIN_DOCUMENT_FREQUENCY)
        word_count = sum(map(len, normalized_texts))

        def is_phrase_candidate(ngram: Ngram) -> bool:
            is_alphanumeric = all(any(map(str.isalnum, word)) for word in ngram)
            is_template = max(document_counts[(word,)] for word in ngram) > _MAX_DOCUMENT_FRACTION * len(
                normalized_texts
            )
            return is_alphanumeric and not (is_template or _is_function_word(ngram[0]) or _is_function_word(ngram[-1]))

        recurring = (
            ngram for ngram, count in document_counts.items() if count >= _MIN_DOCUMENT_FREQUENCY and len(ngram) > 1
        )
        scores = {
            ngram: compute_pmi(ngram, counts, word_count) / log(word_count / counts[ngram])
            for ngram in filter(is_phrase_candidate, recurring)
        }
        return cls(
            normalized_pmi={
                " ".join(ngram): round(score, 3) for ngram, score in scores.items() if score >= _MIN_NORMALIZED_PMI
            }
        )

    def segment_words(self, words: Sequence[str]) -> list[range]:
        """Return the word indices of each phrase, and of each word outside a phrase, in order."""
        normalized_words, candidates = list(map(normalize_word, words)), []
        for length in range(2, _MAX_PHRASE_LENGTH + 1):
            for start, ngram in enumerate(iterate_ngrams(normalized_words, length)):
                if pmi := self.normalized_pmi.get(" ".join(ngram)):
                    bonus = _BONUS_PER_WORD * sum(-2 if _is_function_word(word) else 1 for word in ngram)
                    candidates.append((-pmi - bonus, start, length))
        segment_by_word = [range(index, index + 1) for index in range(len(words))]
        for _, start, length in sorted(candidates):
            if all(len(segment) == 1 for segment in segment_by_word[start : start + length]):
                segment_by_word[start : start + length] = [range(start, start + length)] * length
        return list(dict.fromkeys(segment_by_word))
