"""Tag the sentences that are a long text's rationale (after Zhang, Marshall and Wallace, EMNLP 2016).

A softmax regression classifies each sentence as evidence for one of the labels, or for none. A text's summed evidence
gives its label, and a sentence's probability is that of being evidence for this label.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from adwhy.core.distributed import NamedArrays
from adwhy.core.progress import ProgressCallback
from adwhy.models.scorers.kernels import normalize_embeddings
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.encoded_sentences import EncodedSentences, encode_sentences
from adwhy.preprocessing.ngrams import NgramVectorizer
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.stats.softmax_regression import compute_softmax_logits, fit_softmax_regression
from adwhy.stats.splits import Fold

_STATE_SCALE, _NGRAM_SCALE = 2.0, 1.5
_POSITION_CENTERS, _POSITION_WIDTH = np.array([0, 0.25, 0.5, 0.75, 0.9, 1]), 0.15
_TYPICAL_WORD_COUNT = 20
_MAX_NGRAM_WEIGHT_COUNT = 600_000
_EVIDENCE_EXPONENT = 4
"""A label's probability is proportional to this power of its evidence."""


@dataclass(frozen=True)
class SentenceTagger:
    """Implements `RationaleTagger`. All words of a sentence get one probability."""

    ngram_vectorizer: NgramVectorizer
    standardizer: Floats
    """(2, state_size): the mean and standard deviation of the sentences' states."""
    evidence_frequencies: Floats
    """(annotated_label_count,): the fraction of the training sentences that are evidence for each label."""
    weights: Floats
    """(feature_count, annotated_label_count + 1), where the last class is no evidence."""

    def compute_features(self, sentences: EncodedSentences) -> tuple[Floats, sparse.csr_array]:
        dense_features = np.column_stack(
            [
                _STATE_SCALE * normalize_embeddings(sentences.mean_states, *self.standardizer),
                np.exp(-np.square((sentences.positions[:, None] - _POSITION_CENTERS) / _POSITION_WIDTH)),
                np.log(sentences.word_counts / _TYPICAL_WORD_COUNT),
                np.ones(len(sentences.texts)),
            ]
        )
        return dense_features.astype(np.float32), _NGRAM_SCALE * self.ngram_vectorizer.transform(sentences.texts)

    def decode_logits(self, logits: Floats, sentences: EncodedSentences, row_count: int) -> list[Floats]:
        """Convert the sentences' logits to each row's word probabilities."""
        evidence, row_ids = softmax(logits.astype(float), axis=1)[:, :-1], sentences.row_ids
        text_evidence = np.zeros((row_count, evidence.shape[1]))
        np.add.at(text_evidence, row_ids, evidence / self.evidence_frequencies)
        label_probabilities = softmax(_EVIDENCE_EXPONENT * np.log(text_evidence[row_ids]), axis=1)
        word_probabilities = np.repeat(np.vecdot(evidence, label_probabilities), sentences.word_counts)
        row_word_counts = np.bincount(row_ids, sentences.word_counts, minlength=row_count).astype(int)
        return np.split(word_probabilities, np.cumsum(row_word_counts)[:-1])

    def predict_probabilities(self, encoded_rows: EncodedRows, row_indices: Ints) -> list[Floats]:
        sentences = encode_sentences(encoded_rows, row_indices)
        if not sentences.texts:
            return [np.zeros(0) for _ in row_indices]
        logits = compute_softmax_logits(*self.compute_features(sentences), self.weights)
        return self.decode_logits(logits, sentences, len(row_indices))

    def export_weights(self) -> NamedArrays:
        return {
            "ngram_keys": self.ngram_vectorizer.keys,
            "ngram_weights": self.ngram_vectorizer.idf_weights,
            "standardizer": self.standardizer,
            "evidence_frequencies": self.evidence_frequencies,
            "weights": self.weights,
        }

    @classmethod
    def from_weights(cls, arrays: NamedArrays) -> Self:
        vectorizer = NgramVectorizer(arrays["ngram_keys"], arrays["ngram_weights"])
        return cls(vectorizer, arrays["standardizer"], arrays["evidence_frequencies"], arrays["weights"])


def fit_sentence_tagger(
    encoded_rows: EncodedRows,
    annotation_masks: Sequence[Bools],
    label_ids: Ints,
    folds: Sequence[Fold],
    advance: ProgressCallback,
) -> tuple[SentenceTagger, list[Floats]]:
    """Return the tagger, which averages the folds' weights, and each row's out-of-fold word probabilities."""
    sentences = encode_sentences(encoded_rows, np.arange(len(encoded_rows)))
    is_annotated = np.array([mask.any() for mask in annotation_masks])
    annotated_label_ids, sentence_label_ids = np.unique(label_ids[is_annotated]), label_ids[sentences.row_ids]
    class_count = len(annotated_label_ids) + 1
    sentence_starts = np.cumsum(sentences.word_counts) - sentences.word_counts
    is_evidence = np.logical_or.reduceat(np.concatenate(annotation_masks), sentence_starts)
    class_ids = np.where(is_evidence, np.searchsorted(annotated_label_ids, sentence_label_ids), class_count - 1)
    # An unannotated text has no evidence if its label never has any, as for approved copy. Otherwise it is unknown.
    is_observed = is_annotated[sentences.row_ids] | ~np.isin(sentence_label_ids, annotated_label_ids)

    states = sentences.mean_states
    tagger = SentenceTagger(
        NgramVectorizer.fit(sentences.texts, _MAX_NGRAM_WEIGHT_COUNT // class_count),
        np.stack([states.mean(axis=0, dtype=float), states.std(axis=0, dtype=float).clip(1e-2)], dtype=np.float32),
        np.bincount(class_ids[is_evidence]) / is_observed.sum(),
        np.zeros((0, class_count), dtype=np.float32),
    )
    dense_features, ngram_features = tagger.compute_features(sentences)
    logits, fold_weights = np.zeros((len(class_ids), class_count)), []
    for fold in folds:
        is_held_out = np.isin(sentences.row_ids, fold.test_indices)
        is_train = is_observed & ~is_held_out
        weights = fit_softmax_regression(
            dense_features[is_train], ngram_features[is_train], class_ids[is_train], class_count
        )
        logits[is_held_out] = compute_softmax_logits(dense_features[is_held_out], ngram_features[is_held_out], weights)
        fold_weights.append(weights)
        advance(1)
    probabilities = tagger.decode_logits(logits, sentences, len(encoded_rows))
    return replace(tagger, weights=np.mean(fold_weights, axis=0)), probabilities
