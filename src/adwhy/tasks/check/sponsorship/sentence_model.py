"""A text's score as a soft maximum over its sentences, since one sentence makes a post an ad."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer

from adwhy.preprocessing.tokenization import normalize_word, split_words
from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.check.folded_text import Span

_SENTENCE_PATTERN = re.compile(r"\S(?:[^\n.!?。！？]|[.!?](?=\S))*[.!?。！？]*")
_NAME_PATTERN = re.compile(r"(?<=\s)[A-Z][\w'&]*(?: [A-Z][\w'&]*)*|@\w+")
_ASCII_WORD_PATTERN = re.compile(r"\w+|\S")
_MAX_WHOLE_WORD_LENGTH, _SUFFIX_LENGTH = 5, 3
_L2_PENALTY = 0.01
_MAX_ITERATION_COUNT = 80


class SentenceFeatures:
    """Word pairs of each sentence. Names are masked, so that the model carries over to other brands."""

    def __init__(self, texts: Sequence[str]) -> None:
        spans_by_text = [[match.span() for match in _SENTENCE_PATTERN.finditer(text)] or [(0, 0)] for text in texts]
        self._spans = [span for spans in spans_by_text for span in spans]
        self._counts = np.array(list(map(len, spans_by_text)))
        self._starts = np.cumsum(self._counts) - self._counts
        sentences = (text[start:end] for text, spans in zip(texts, spans_by_text, strict=True) for start, end in spans)
        self._matrix = TfidfVectorizer(analyzer=_list_terms, min_df=2, sublinear_tf=True).fit_transform(sentences)

    def fit_weights(self, text_indices: Ints, labels: Floats) -> Floats:
        """Fit a logistic regression on the log-sum-exp of the sentences' scores. The last weight is the intercept."""
        counts = self._counts[text_indices]
        starts = np.cumsum(counts) - counts
        matrix = self._matrix[np.arange(counts.sum()) + np.repeat(self._starts[text_indices] - starts, counts)]
        transposed = sparse.csr_array(matrix.T)

        def compute_loss(parameters: Floats) -> tuple[float, Floats]:
            weights = parameters[:-1]
            scores = matrix @ weights
            pooled = np.logaddexp.reduceat(scores, starts)
            logits = pooled + parameters[-1]
            residuals = expit(logits) - labels
            loss = (np.logaddexp(0, logits) - labels * logits).sum() + _L2_PENALTY * weights @ weights / 2
            sentence_residuals = np.exp(scores - np.repeat(pooled, counts)) * np.repeat(residuals, counts)
            return loss, np.append(transposed @ sentence_residuals + _L2_PENALTY * weights, residuals.sum())

        initial_parameters = np.zeros(matrix.shape[1] + 1)
        options = {"maxiter": _MAX_ITERATION_COUNT}
        return np.asarray(minimize(compute_loss, initial_parameters, jac=True, method="L-BFGS-B", options=options).x)

    def compute_logits(self, weights: Floats) -> Floats:
        """Return shape (text_count,)."""
        return np.asarray(np.logaddexp.reduceat(self._matrix @ weights[:-1], self._starts) + weights[-1])

    def find_top_sentence(self, text_index: int, weights: Floats) -> Span:
        start = int(self._starts[text_index])
        scores = self._matrix[start : start + self._counts[text_index]] @ weights[:-1]
        return self._spans[start + int(scores.argmax())]


def _list_terms(sentence: str) -> list[str]:
    """Return words and word pairs, each also with long words cut to their suffix, which marks the grammar."""
    masked = _NAME_PATTERN.sub("NAME", sentence)
    if masked.isascii():
        words = _ASCII_WORD_PATTERN.findall(masked.lower())
    else:
        words = [normalize_word(word.text) for word in split_words(masked)]
    shapes = [word if len(word) <= _MAX_WHOLE_WORD_LENGTH else f"~{word[-_SUFFIX_LENGTH:]}" for word in words]
    terms = [*words, *map(" ".join, pairwise(words))]
    return ["", *terms, *shapes, *map("+".join, pairwise(shapes))]
