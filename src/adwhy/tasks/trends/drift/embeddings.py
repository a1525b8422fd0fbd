"""Dynamic Bayesian graph embeddings (DBKGE, Liao et al., WSDM 2021).

Each entity is an isotropic Gaussian whose prior is its previous state plus a random walk. A fact scores
`-||subject + relation - object||`. Each period maximizes the expected log-likelihood of its facts against sampled
negatives, less the KL divergence from the prior. The prior anchors the axes, so periods do not rotate against each
other, and a period's state depends on no later fact.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from adwhy.stats.adam import Adam
from adwhy.stats.arrays import Ints
from adwhy.stats.listwise_ranker import Floats32
from adwhy.tasks.trends.drift.graph import TemporalGraph

DIMENSION = 32
INITIAL_VARIANCE, TRANSITION_VARIANCE = 1.0, 0.05
BATCH_SIZE, NEGATIVE_COUNT = 1024, 128
EPOCH_COUNT, MIN_STEP_COUNT, LEARNING_RATE = 8, 60, 0.2
SCORE_SCALE = 3.0
"""The inverse temperature of the softmax over negative distances."""


@dataclass(frozen=True)
class EmbeddingState:
    """The posterior at the end of one period."""

    means: Floats32
    """Shape (entity_count, DIMENSION)."""
    variances: Floats32
    """Shape (entity_count,): the variance along each axis."""
    relation_vectors: Floats32
    """Shape (relation_count, DIMENSION)."""

    def score_objects(self, subjects: Ints, relations: Ints) -> Floats32:
        """Return the logit of every entity as the object, shape (query_count, entity_count)."""
        queries = self.means[subjects] + self.relation_vectors[relations]
        expected_noise = DIMENSION * self.variances
        return -SCORE_SCALE * _compute_distances(queries, self.means, expected_noise)


def fit_embeddings(graph: TemporalGraph, period_count: int, seed: int) -> list[EmbeddingState]:
    """Return the state after each period of `graph`, which must include its inverse facts."""
    generator = np.random.default_rng(seed)
    state = EmbeddingState(
        np.zeros((graph.entity_count, DIMENSION), np.float32),
        np.full(graph.entity_count, INITIAL_VARIANCE, np.float32),
        np.zeros((graph.relation_count, DIMENSION), np.float32),
    )
    states = []
    for period in range(period_count):
        prior_variances = np.minimum(state.variances + TRANSITION_VARIANCE, INITIAL_VARIANCE)
        state = EmbeddingState(state.means.copy(), prior_variances, state.relation_vectors.copy())
        if len(facts := graph.select_facts(graph.periods == period)):
            _update_state(state, facts, generator)
        states.append(state)
    return states


def _update_state(state: EmbeddingState, facts: TemporalGraph, generator: np.random.Generator) -> None:
    """Turn the prior `state` into the posterior given `facts`, in place, by reparameterized gradient descent."""
    entities, local_ids = np.unique(np.concatenate([facts.subjects, facts.objects]), return_inverse=True)
    subjects, objects = local_ids.reshape(2, -1)
    prior_means, prior_variances = state.means[entities], state.variances[entities]
    means, log_deviations = prior_means.copy(), np.log(np.minimum(prior_variances, 0.1)) / 2
    step_count = max(MIN_STEP_COUNT, EPOCH_COUNT * len(facts) // BATCH_SIZE)
    optimizer = Adam([means, log_deviations, state.relation_vectors], LEARNING_RATE, step_count)
    batch_size, negative_count = min(BATCH_SIZE, len(facts)), min(NEGATIVE_COUNT, len(entities))
    # A fact and its inverse are one observation.
    likelihood_weight = len(facts) / batch_size / 2
    for _ in range(step_count):
        batch = generator.choice(len(facts), batch_size, replace=False)
        negatives = generator.choice(len(entities), negative_count, replace=False)
        noise = generator.standard_normal(means.shape, np.float32) * np.exp(log_deviations)[:, None]
        vectors, relations = means + noise, facts.relations[batch]
        query_gradients, object_gradients, negative_gradients = _compute_softmax_gradients(
            vectors[subjects[batch]] + state.relation_vectors[relations],
            vectors[objects[batch]],
            vectors[negatives],
            is_negative=(objects[batch, None] != negatives) & (subjects[batch, None] != negatives),
            negative_weight=len(entities) / negative_count,
        )
        gradients = likelihood_weight * _sum_by_index(
            np.concatenate([subjects[batch], objects[batch], negatives]),
            np.concatenate([query_gradients, object_gradients, negative_gradients]),
            len(entities),
        )
        relation_gradients = likelihood_weight * _sum_by_index(relations, query_gradients, facts.relation_count)
        optimizer.apply_gradients(
            [
                gradients + (means - prior_means) / prior_variances[:, None],
                (gradients * noise).sum(axis=1) + DIMENSION * (np.exp(2 * log_deviations) / prior_variances - 1),
                relation_gradients + state.relation_vectors / INITIAL_VARIANCE,
            ]
        )
    state.means[entities], state.variances[entities] = means, np.exp(2 * log_deviations)


def _compute_softmax_gradients(
    queries: Floats32, objects: Floats32, negatives: Floats32, is_negative: np.ndarray, negative_weight: float
) -> tuple[Floats32, Floats32, Floats32]:
    """Return the gradients of the sampled softmax loss with respect to `queries`, `objects` and `negatives`."""
    differences = queries - objects
    object_distances = np.sqrt((differences * differences).sum(axis=1, keepdims=True) + 1e-6)
    distances = _compute_distances(queries, negatives, np.float32(0))
    odds = np.exp(np.clip(SCORE_SCALE * (object_distances - distances), -30, 30)) * is_negative
    odds_sums = odds.sum(axis=1, keepdims=True)
    normalizers = SCORE_SCALE / (1 / negative_weight + odds_sums)
    object_gradients = -differences * (normalizers * odds_sums / object_distances)
    weights = odds * normalizers / distances
    query_gradients = weights @ negatives - weights.sum(axis=1, keepdims=True) * queries - object_gradients
    return query_gradients, object_gradients, weights.T @ queries - weights.sum(axis=0)[:, None] * negatives


def _compute_distances(queries: Floats32, targets: Floats32, target_noise: Floats32 | np.float32) -> Floats32:
    """Return Euclidean distances, shape (query_count, target_count), with `target_noise` added to their squares."""
    squares = (-2 * queries) @ targets.T
    squares += (queries * queries).sum(axis=1, keepdims=True)
    squares += (targets * targets).sum(axis=1) + target_noise
    distances: Floats32 = np.sqrt(np.maximum(squares, 1e-4, out=squares), out=squares)
    return distances


def _sum_by_index(indices: Ints, rows: Floats32, row_count: int) -> Floats32:
    selector = sparse.csc_array(
        (np.ones(len(indices), np.float32), indices, np.arange(len(indices) + 1)), shape=(row_count, len(indices))
    )
    sums: Floats32 = selector @ rows
    return sums
