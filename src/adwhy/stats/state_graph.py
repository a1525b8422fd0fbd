"""An evolutionary state graph: the recurring states of a series' segments, and the transitions between them."""

from dataclasses import dataclass
from math import comb

import numpy as np

from adwhy.stats.arrays import Floats

_ITERATION_COUNT = 30
_MIN_VARIANCE = 0.05
_PRIOR_SEGMENT_COUNT = 4
"""The weight with which a transition's event rate is shrunk to the base rate."""


@dataclass(frozen=True)
class StateMixture:
    """A Gaussian mixture with diagonal covariances. `means` and `variances` have shape (state_count, feature_count)."""

    weights: Floats
    means: Floats
    variances: Floats

    def compute_probabilities(self, segments: Floats) -> Floats:
        """Return each segment's state probabilities, shape (segment_count, state_count)."""
        squared_distances = ((segments[:, None] - self.means) ** 2 / self.variances).sum(axis=2)
        log_densities = np.log(self.weights) - (squared_distances + np.log(self.variances).sum(axis=1)) / 2
        densities = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
        return np.asarray(densities / densities.sum(axis=1, keepdims=True))


def fit_states(segments: Floats, state_count: int) -> StateMixture:
    """Fit by EM from a farthest-point start. `segments` are standardized, shape (segment_count, feature_count)."""
    means = np.median(segments, axis=0)[None]
    while len(means) < state_count:
        distances = ((segments[:, None] - means) ** 2).sum(axis=2).min(axis=1)
        means = np.vstack([means, segments[np.argsort(distances)[int(0.98 * len(segments))]]])
    mixture = StateMixture(np.ones(state_count), means, np.ones(means.shape))
    for _ in range(_ITERATION_COUNT):
        probabilities = mixture.compute_probabilities(segments)
        counts = probabilities.sum(axis=0)[:, None] + 1e-6
        means = probabilities.T @ segments / counts
        variances = (probabilities.T @ segments**2 - counts * means**2 + 1) / (counts + 1)
        mixture = StateMixture(counts[:, 0] / counts.sum(), means, variances.clip(_MIN_VARIANCE))
    order = np.argsort(-mixture.weights, kind="stable")
    return StateMixture(mixture.weights[order], mixture.means[order], mixture.variances[order])


def build_graphs(probabilities: Floats) -> Floats:
    """Return the graph from each segment to the next, shape (segment_count - 1, state_count, state_count)."""
    return np.asarray(probabilities[:-1, :, None] * probabilities[1:, None, :])


def estimate_transitions(graphs: Floats) -> Floats:
    counts = graphs.sum(axis=0) + 1 / graphs.shape[1]
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def compute_surprises(graphs: Floats, transitions: Floats) -> Floats:
    """Return how rare each graph's transition is, as its negative log probability."""
    return np.asarray(-np.log((graphs * transitions).sum(axis=(1, 2))))


def predict_event_probabilities(graphs: Floats, labels: Floats) -> Floats:
    """Predict whether an event follows each graph from its transitions' event rates. `labels` cover the first ones."""
    known_graphs = graphs[: len(labels)]
    event_counts = np.tensordot(labels, known_graphs, 1) + _PRIOR_SEGMENT_COUNT * labels.mean()
    return np.asarray((graphs * event_counts / (known_graphs.sum(axis=0) + _PRIOR_SEGMENT_COUNT)).sum(axis=(1, 2)))


def compute_enrichment_p_value(event_count: int, draw_count: int, labels: Floats) -> float:
    """Return the probability that `draw_count` random segments hold at least `event_count` of the events."""
    total_events, total = int(labels.sum()), len(labels)
    counts = range(event_count, min(draw_count, total_events) + 1)
    tail_count = sum(comb(total_events, count) * comb(total - total_events, draw_count - count) for count in counts)
    return tail_count / comb(total, draw_count)
