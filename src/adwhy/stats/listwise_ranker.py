"""A learned ranker: a network with one hidden layer, fitted by softmax cross-entropy over each query's candidates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from adwhy.stats.adam import Adam

Floats32 = NDArray[np.float32]
BATCH_SIZE = 64
MIN_STEP_COUNT = 200
LEARNING_RATE = 0.01
L2_PENALTY = 1.0
"""The precision of each weight's Gaussian prior, on standardized features."""


@dataclass(frozen=True)
class ListwiseRanker:
    feature_means: Floats32
    feature_scales: Floats32
    linear_weights: Floats32
    hidden_weights: Floats32
    hidden_biases: Floats32
    output_weights: Floats32

    def compute_scores(self, features: Floats32) -> Floats32:
        """Return the logits, shape (query_count, candidate_count), of `features` with a third axis of features."""
        return self._forward(self._standardize(features))[0].reshape(features.shape[:-1])

    def _standardize(self, features: Floats32) -> Floats32:
        return (features.reshape(-1, features.shape[-1]) - self.feature_means) / self.feature_scales

    def _forward(self, inputs: Floats32) -> tuple[Floats32, Floats32]:
        hidden = np.maximum(inputs @ self.hidden_weights + self.hidden_biases, 0)
        return inputs @ self.linear_weights + hidden @ self.output_weights, hidden


def fit_listwise_ranker(
    features: Floats32,
    relevances: NDArray[np.floating],
    is_candidate: NDArray[np.bool_],
    hidden_size: int,
    epoch_count: int,
    seed: int,
) -> ListwiseRanker:
    """Fit a ranker, which is linear if `hidden_size` is 0.

    `features` has shape (query_count, candidate_count, feature_count). `relevances`, which are not negative, and
    `is_candidate`, which masks padding, have its first two axes. At least one query must have a relevant candidate.
    """
    generator = np.random.default_rng(seed)
    relevances = relevances * is_candidate
    query_indices = np.flatnonzero(relevances.sum(axis=1) > 0)
    sample = features[query_indices[:2000]][is_candidate[query_indices[:2000]]]
    feature_count, deviations = features.shape[-1], sample.std(axis=0)
    ranker = ListwiseRanker(
        sample.mean(axis=0),
        np.where(deviations > 1e-3, deviations, np.float32(1)),
        np.zeros(feature_count, np.float32),
        generator.standard_normal((feature_count, hidden_size), np.float32) / np.float32(feature_count**0.5),
        np.zeros(hidden_size, np.float32),
        np.zeros(hidden_size, np.float32),
    )
    parameters = [ranker.linear_weights, ranker.hidden_weights, ranker.hidden_biases, ranker.output_weights]
    step_count = max(MIN_STEP_COUNT, epoch_count * len(query_indices) // BATCH_SIZE)
    optimizer = Adam(parameters, LEARNING_RATE, step_count)
    for _ in range(step_count):
        batch = generator.choice(query_indices, BATCH_SIZE)
        inputs = ranker._standardize(features[batch])
        logits, hidden = ranker._forward(inputs)
        probabilities = compute_masked_softmax(logits.reshape(BATCH_SIZE, -1), is_candidate[batch])
        targets = relevances[batch] / relevances[batch].sum(axis=1, keepdims=True)
        errors = ((probabilities - targets) / BATCH_SIZE).astype(np.float32).ravel()
        hidden_errors = np.outer(errors, ranker.output_weights) * (hidden > 0)
        gradients = [errors @ inputs, inputs.T @ hidden_errors, hidden_errors.sum(axis=0), errors @ hidden]
        decay = L2_PENALTY / len(query_indices)
        optimizer.apply_gradients([item + decay * value for item, value in zip(gradients, parameters, strict=True)])
    return ranker


def compute_masked_softmax(logits: Floats32, is_candidate: NDArray[np.bool_]) -> Floats32:
    """Return each row's softmax over its candidates; a row without any is all zeros."""
    masked_logits = np.where(is_candidate, logits, np.float32(-1e30))
    weights = np.exp(masked_logits - masked_logits.max(axis=1, keepdims=True)) * is_candidate
    probabilities: Floats32 = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
    return probabilities
