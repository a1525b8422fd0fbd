"""A small network that reorders the transition model's candidates from the item graph's features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend.item_graph import ItemGraph
from adwhy.tasks.recommend.scorers import CandidateIndex, Scorer, TransitionScorer, gather_popularity
from adwhy.tasks.recommend.sequences import Queries

_SHARE_FLOOR = 3e-4
_HIDDEN_SIZE, _BATCH_SIZE = 48, 64
_EPOCH_COUNT, _MIN_STEP_COUNT = 8, 100
_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 0.02


class RankerWeights(NamedTuple):
    hidden_weights: Floats
    """Shape (hidden, features)."""
    hidden_biases: Floats
    output_weights: Floats

    def compute_hidden(self, features: Floats) -> Floats:
        """Map (queries, features, candidates) to (queries, hidden, candidates)."""
        hidden = self.hidden_weights @ features
        hidden += self.hidden_biases[:, None]
        return np.maximum(hidden, 0, out=hidden)


@dataclass(frozen=True)
class RankerScorer(Scorer):
    graph: ItemGraph
    retriever: TransitionScorer
    weights: RankerWeights

    def retrieve_items(self, queries: Queries, count: int, is_allowed: Bools) -> Ints:
        return self.retriever.retrieve_items(queries, count, is_allowed)

    def compute_logits(self, queries: Queries, items: Ints) -> Floats:
        return self.weights.output_weights @ self.weights.compute_hidden(compute_features(self.graph, queries, items))


def compute_features(graph: ItemGraph, queries: Queries, items: Ints) -> Floats:
    """Return shape (queries, features, candidates). Saved weights depend on the features and their order."""
    seconds, history = queries.sequences.seconds, queries.history
    last_seconds = seconds[queries.ends - 1]
    last, short, medium, long, whole = map(queries.weigh_history, (0.0, 0.6, 0.8, 0.9, 1.0))
    tied = queries.build_history_matrix((seconds[history.event_indices] == last_seconds[history.query_indices]) * 1.0)
    index = CandidateIndex(items, graph.item_count)
    share_inputs = (last, graph.forward), (medium, graph.forward), (short, graph.backward), (tied, graph.simultaneous)
    user_vectors = np.stack([weights @ graph.vectors for weights in (last, short, long, whole)], axis=1)
    log_counts = np.log1p(graph.counts)
    recent_log_count = (short @ log_counts)[:, None]
    previous_seconds = seconds[queries.ends - np.minimum(queries.lengths, 2)]
    features = [
        *(np.log(index.gather(weights @ matrix) + _SHARE_FLOOR) for weights, matrix in share_inputs),
        *(index.gather(weights @ graph.ease) for weights in (short, long, queries.seen_matrix)),
        *(user_vectors @ graph.vectors[items].transpose(0, 2, 1)).transpose(1, 0, 2),
        log_counts[items],
        np.abs(log_counts[items] - recent_log_count),
        np.log(gather_popularity(graph, queries, items) * graph.counts.sum() + 1e-6) - log_counts[items],
        recent_log_count,
        (whole @ log_counts)[:, None],
        np.log(queries.lengths)[:, None],
        np.log(np.diff(tied.indptr))[:, None],
        np.log1p(last_seconds - previous_seconds)[:, None],
    ]
    return np.stack(np.broadcast_arrays(*features), axis=1, dtype=np.float32)


def fit_ranker(features: Floats, is_target: Bools, is_candidate: Bools, rng: np.random.Generator) -> RankerWeights:
    """Minimize the softmax loss by AdamW. Each query, a row of the masks, has a target. `features` is modified."""
    sample = features[:: max(len(features) // 2_000, 1)]
    means, scales = sample.mean(axis=(0, 2)), sample.std(axis=(0, 2))
    scales[scales < 1e-4] = np.inf  # A constant feature gets no weight.
    features -= means[:, None]
    features /= scales[:, None]
    targets = (is_target / is_target.sum(axis=1, keepdims=True)).astype(np.float32)
    padding_logits = np.where(is_candidate, np.float32(0), np.float32(-1e30))
    weights = RankerWeights(
        0.15 * rng.standard_normal((_HIDDEN_SIZE, features.shape[1]), dtype=np.float32),
        np.zeros(_HIDDEN_SIZE, np.float32),
        0.1 * rng.standard_normal(_HIDDEN_SIZE, dtype=np.float32),
    )
    moments = [(np.zeros_like(array), np.zeros_like(array)) for array in weights]
    step_count = max(_EPOCH_COUNT * len(features) // _BATCH_SIZE, _MIN_STEP_COUNT)
    for step in range(1, step_count + 1):
        rows = rng.integers(len(features), size=_BATCH_SIZE)
        gradients = compute_gradients(weights, features[rows], targets[rows], padding_logits[rows])
        for array, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            direction = mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8) + _WEIGHT_DECAY * array
            array -= _LEARNING_RATE * (1 - step / step_count) * direction
    hidden_weights = weights.hidden_weights / scales
    return RankerWeights(hidden_weights, weights.hidden_biases - hidden_weights @ means, weights.output_weights)


def compute_gradients(weights: RankerWeights, features: Floats, targets: Floats, offsets: Floats) -> RankerWeights:
    """Return the gradient of the mean cross-entropy of `targets`, shape (queries, candidates)."""
    hidden = weights.compute_hidden(features)
    errors = (softmax(weights.output_weights @ hidden + offsets, axis=1) - targets) / len(features)
    hidden_errors = (hidden > 0) * errors[:, None]
    return RankerWeights(
        (hidden_errors @ features.transpose(0, 2, 1)).sum(axis=0) * weights.output_weights[:, None],
        hidden_errors.sum(axis=0).sum(axis=1) * weights.output_weights,
        (hidden @ errors[:, :, None]).sum(axis=(0, 2)),
    )
