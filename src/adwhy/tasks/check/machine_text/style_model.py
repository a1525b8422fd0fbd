"""A kernel ridge classifier on style statistics and words, trained on the user's examples."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import linalg, sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

from adwhy.preprocessing.tokenization import normalize_word, split_words
from adwhy.stats.arrays import Bools, Floats, factorize_values
from adwhy.stats.splits import build_grouped_folds

_COMMON_WORD_COUNT = 150
_STYLE_GAMMA, _WORD_KERNEL_WEIGHT, _RIDGE_PENALTY = 0.025, 3.0, 0.3
_MAX_Z_SCORE = 3.0
_FOLD_COUNT, _OPENING_WORD_COUNT = 5, 10
_NEIGHBOR_COUNT, _OUTLIER_SHARE = 20, 0.05
_CHUNK_SIZE = 2000
_SENTENCE_END_PATTERN, _CLAUSE_END_PATTERN = re.compile(r"[.!?。]"), re.compile(r"[.!?。,;:、]")


class StyleModel:
    """No feature depends on how often a word occurs in other texts, which would give away repeated examples."""

    def __init__(self, texts: Sequence[str], labels: Bools) -> None:
        words = list(map(_split_normalized_words, texts))
        counts = Counter(word for text_words in words for word in dict.fromkeys(text_words))
        self._common_words = {word for word, _ in counts.most_common(_COMMON_WORD_COUNT)}
        self._scaler = StandardScaler().fit(list(map(self._measure_style, texts, words)))
        self._style, self._terms = self._build_features(texts)
        kernel, targets = self._compute_kernel(self._style, self._terms), labels - labels.mean()
        self._coefficients = _solve_ridge(kernel, targets)
        opening_ids = factorize_values(np.array([" ".join(text_words[:_OPENING_WORD_COUNT]) for text_words in words]))
        self.held_out_scores = np.zeros(len(texts))
        """The examples' scores by cross-validation. Texts with the same opening share a fold."""
        similarities = np.zeros(len(texts))
        for fold in build_grouped_folds(opening_ids, opening_ids, _FOLD_COUNT, np.random.default_rng(0)):
            train, test = fold.train_indices, fold.test_indices
            test_kernel = kernel[np.ix_(test, train)]
            self.held_out_scores[test] = test_kernel @ _solve_ridge(kernel[np.ix_(train, train)], targets[train])
            similarities[test] = _compute_neighbor_similarities(test_kernel)
        self._min_similarity = np.quantile(similarities, _OUTLIER_SHARE)

    def compute_scores(self, texts: Sequence[str]) -> tuple[Floats, Bools]:
        """Return the scores, and whether each text resembles the examples. A threshold holds only for those that do."""
        scores, similarities = [], []
        for start in range(0, len(texts), _CHUNK_SIZE):
            kernel = self._compute_kernel(*self._build_features(texts[start : start + _CHUNK_SIZE]))
            scores.append(kernel @ self._coefficients)
            similarities.append(_compute_neighbor_similarities(kernel))
        return np.concatenate(scores), np.concatenate(similarities) >= self._min_similarity

    def _compute_kernel(self, style: Floats, terms: sparse.csr_matrix) -> Floats:
        return np.asarray(rbf_kernel(style, self._style, gamma=_STYLE_GAMMA) + (terms @ self._terms.T).toarray())

    def _build_features(self, texts: Sequence[str]) -> tuple[Floats, sparse.csr_matrix]:
        words = list(map(_split_normalized_words, texts))
        style = self._scaler.transform(list(map(self._measure_style, texts, words))).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        blocks = [
            np.sqrt(_WORD_KERNEL_WEIGHT) * _hash_terms(partial(_list_ngrams, max_length=2), words),
            _hash_terms(lambda text_words: _list_ngrams(self._mask_content_words(text_words), 3), words),
        ]
        return style, sparse.hstack(blocks, format="csr")

    def _mask_content_words(self, words: list[str]) -> list[str]:
        """Keep the common words, and of any other word only whether the text has used it before."""
        first_indices = {word: index for index, word in reversed(list(enumerate(words)))}
        return [
            word if word in self._common_words else "NEW" if first_indices[word] == index else "REPEATED"
            for index, word in enumerate(words)
        ]

    def _measure_style(self, text: str, tokens: list[str]) -> list[float]:
        words = [token for token in tokens if token[0].isalpha()] or [" "]
        word_lengths, encoded = np.array(list(map(len, words))), text.encode(errors="replace")
        sentences, clauses = _split_at(tokens, _SENTENCE_END_PATTERN), _split_at(tokens, _CLAUSE_END_PATTERN)
        sentence_lengths, clause_lengths = np.array(list(map(len, sentences))), np.array(list(map(len, clauses)))
        mark_counts = np.array(list(Counter(token for token in tokens if not token[0].isalnum()).values()) or [1])
        mark_shares = mark_counts / mark_counts.sum()
        return [
            *np.log([sentence_lengths.mean(), sentence_lengths.min(), sentence_lengths.max(), clause_lengths.mean()]),
            *(lengths.std() / lengths.mean() for lengths in (sentence_lengths, clause_lengths)),
            np.abs(np.diff(sentence_lengths)).sum() / sentence_lengths.sum(),
            *(word_lengths.mean(), word_lengths.std(), (word_lengths > 7).mean(), (word_lengths < 4).mean()),
            *(
                _compute_distinct_share(list(zip(*(words[shift:] for shift in range(size)), strict=False)))
                for size in (1, 2, 3)
            ),
            _compute_distinct_share([word for word in words if len(word) > 3]),
            _compute_distinct_share([sentence[0] for sentence in sentences]),
            len(zlib.compress(encoded)) / max(len(encoded), 1),
            sum(word in self._common_words for word in words) / len(words),
            sum(word.endswith("ing") for word in words) / len(words),
            (tokens.count(",") + tokens.count("、")) / len(words),
            sum(map(str.isupper, text)) / len(words),
            sum(token[0].isdigit() for token in tokens) / len(words),
            len(mark_counts),
            -(mark_shares @ np.log(mark_shares)),
        ]


def _split_normalized_words(text: str) -> list[str]:
    """The style of quotation marks is that of the editor and not of the writer."""
    return [
        normalize_word(word.text).strip() or " " for word in split_words(re.sub("[“”]", '"', text).replace("‘", "'"))
    ]


def _split_at(tokens: list[str], separator_pattern: re.Pattern[str]) -> list[list[str]]:
    """Return at least one non-empty run of words."""
    runs: list[list[str]] = [[]]
    for token in tokens:
        if separator_pattern.match(token):
            runs.append([])
        elif token[0].isalnum():
            runs[-1].append(token)
    return list(filter(None, runs)) or [[""]]


def _compute_distinct_share(items: Sequence[object]) -> float:
    return len(set(items)) / len(items) if items else 1.0


def _list_ngrams(words: list[str], max_length: int) -> list[str]:
    return [
        " ".join(words[start : start + size])
        for size in range(1, max_length + 1)
        for start in range(len(words) - size + 1)
    ]


def _hash_terms(list_terms: Callable[[list[str]], list[str]], words: list[list[str]]) -> sparse.csr_matrix:
    return HashingVectorizer(analyzer=list_terms, binary=True, alternate_sign=False).transform(words)


def _solve_ridge(kernel: Floats, targets: Floats) -> Floats:
    return np.asarray(linalg.solve(kernel + _RIDGE_PENALTY * np.eye(len(kernel)), targets, assume_a="pos"))


def _compute_neighbor_similarities(kernel: Floats) -> Floats:
    return np.asarray(np.sort(kernel, axis=1)[:, -_NEIGHBOR_COUNT:].mean(axis=1))
