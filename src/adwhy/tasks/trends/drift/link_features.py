"""The candidates of a query (subject, relation, day), and the features by which the learned ranker orders them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from adwhy.stats.arrays import Ints
from adwhy.stats.listwise_ranker import Floats32
from adwhy.tasks.trends.drift.embeddings import EmbeddingState
from adwhy.tasks.trends.drift.graph import TemporalGraph

CANDIDATE_COUNT = 50
CHUNK_SIZE = 256
OTHER_RELATION_WEIGHT = 0.1
TIME_SCALES = (2, 10, 60)
"""The decay times of the exponential kernels, in days."""


@dataclass(frozen=True)
class QueryChunk:
    """The scores of some queries. Dense arrays have shape (query_count, entity_count)."""

    query_indices: Ints
    count_scores: Floats32
    """The baseline: recency-weighted counts, with ties broken by the relation's answers."""
    embedding_scores: Floats32
    retrieval_scores: Floats32
    """What selects the candidates, and orders all other entities after them."""
    candidates: Ints
    """Shape (query_count, candidate_count)."""
    features: Floats32
    """Shape (query_count, candidate_count, feature_count)."""


class LinkFeaturizer:
    """Describes queries by the `known` facts, inverses included, and by the embedding `states` of their periods."""

    def __init__(self, known: TemporalGraph, states: Sequence[EmbeddingState]) -> None:
        self._known = known = known.select_facts(np.lexsort((known.objects, known.subjects)))
        self._states = states
        self._subject_starts = np.searchsorted(known.subjects, np.arange(known.entity_count + 1))
        entity_count, relation_count = known.entity_count, known.relation_count
        self._relation_answers = _count_pairs(known.relations, known.objects, relation_count, entity_count).toarray()
        self._entity_totals = self._relation_answers.sum(axis=0)
        answer_shares = self._relation_answers + self._entity_totals / len(known)
        self._answer_shares = answer_shares / answer_shares.sum(axis=1, keepdims=True)
        self._known_days, day_indices = np.unique(known.days, return_inverse=True)
        self._daily_totals = _count_pairs(known.objects, day_indices, entity_count, len(self._known_days))
        adjacency = _count_pairs(known.subjects, known.objects, entity_count, entity_count).sqrt()
        self._transitions = sparse.csr_array(adjacency / np.maximum(adjacency.sum(axis=1), 1)[:, None])
        pair_ids = np.unique(known.subjects * entity_count + known.objects, return_inverse=True)[1]
        pair_day_ids = np.unique(pair_ids * len(self._known_days) + day_indices, return_inverse=True)[1]
        self._same_day_transfer = _compute_relation_transfer(pair_day_ids, known, normalizes_groups=False)
        self._pair_transfer = _compute_relation_transfer(pair_ids, known, normalizes_groups=True)

    def iterate_chunks(self, queries: TemporalGraph) -> Iterator[QueryChunk]:
        """Yield every query once. The queries' objects are not read."""
        query_days, day_indices = np.unique(queries.days, return_inverse=True)
        gaps = np.abs(self._known_days[:, None] - query_days)
        activity = np.stack([self._daily_totals @ kernel for kernel in _compute_kernels(gaps)[:-1]], axis=-1)
        order = np.argsort(queries.subjects, kind="stable")
        for start in range(0, len(order), CHUNK_SIZE):
            indices = order[start : start + CHUNK_SIZE]
            yield self._build_chunk(queries.select_facts(indices), indices, activity, day_indices[indices])

    def _build_chunk(self, queries: TemporalGraph, indices: Ints, activity: Floats32, day_indices: Ints) -> QueryChunk:
        subjects, subject_indices = np.unique(queries.subjects, return_inverse=True)
        two_hop = (self._transitions[subjects] @ self._transitions).toarray()[subject_indices]
        answer_shares, embedding_scores = self._answer_shares[queries.relations], self._score_embeddings(queries)
        count_scores = 1e-4 * answer_shares
        histories = []
        for subject_index, subject in enumerate(subjects):
            rows = np.flatnonzero(subject_indices == subject_index)
            neighbors, sums = self._sum_history(subject, queries.relations[rows], queries.days[rows])
            count_scores[rows[:, None], neighbors] += sums[0] + OTHER_RELATION_WEIGHT * sums[1]
            histories.append((rows, neighbors, sums))
        retrieval_scores = count_scores + 0.05 * two_hop + 0.02 * answer_shares
        candidate_count = min(CANDIDATE_COUNT, self._known.entity_count)
        candidates = np.argpartition(-retrieval_scores, candidate_count - 1, axis=1)[:, :candidate_count].copy()

        history_features = np.zeros((*candidates.shape, len(histories[0][2])), np.float32)
        history_totals = np.zeros_like(history_features[:, :1])
        for rows, neighbors, sums in histories:
            if len(neighbors):
                positions = np.minimum(np.searchsorted(neighbors, candidates[rows]), len(neighbors) - 1)
                values = sums.transpose(1, 2, 0)[np.arange(len(rows))[:, None], positions]
                history_features[rows] = values * (neighbors[positions] == candidates[rows])[..., None]
                history_totals[rows, 0] = sums.sum(axis=2).T
        candidate_embeddings = np.take_along_axis(embedding_scores, candidates, axis=1)
        columns = [
            np.log(np.take_along_axis(two_hop, candidates, axis=1) + 1e-5),
            np.log(np.take_along_axis(answer_shares, candidates, axis=1) + 1e-6),
            np.log(self._entity_totals[candidates] + 0.5),
            candidate_embeddings - candidate_embeddings.max(axis=1, keepdims=True),
            candidates == queries.subjects[:, None],
        ]
        blocks = [
            np.log(history_features + 0.003),
            np.broadcast_to(np.log(history_totals[..., :2] + 0.003), (*candidates.shape, 2)),
            np.log(activity[candidates, day_indices[:, None]] + 0.03),
            np.stack(columns, axis=-1),
        ]
        features = np.concatenate(blocks, axis=-1, dtype=np.float32)
        return QueryChunk(indices, count_scores, embedding_scores, retrieval_scores, candidates, features)

    def _score_embeddings(self, queries: TemporalGraph) -> Floats32:
        scores = np.empty((len(queries), self._known.entity_count), np.float32)
        periods = np.minimum(queries.periods, len(self._states) - 1)
        for period in np.unique(periods):
            rows = periods == period
            scores[rows] = self._states[period].score_objects(queries.subjects[rows], queries.relations[rows])
        return scores

    def _sum_history(self, subject: int, relations: Ints, days: Ints) -> tuple[Ints, Floats32]:
        """Return the subject's neighbors and their weighted counts, shape (sum_count, query_count, neighbor_count).

        The first two sums are the baseline's: the query's relation and every relation, by `1 / (1 + days apart)`.
        """
        facts = self._known.select_facts(slice(*self._subject_starts[subject : subject + 2]))
        neighbors, starts = np.unique(facts.objects, return_index=True)
        gaps = np.abs(days[:, None] - facts.days)
        is_same_relation = relations[:, None] == facts.relations
        relation_pairs = np.ix_(relations, facts.relations)
        pair_transfer = self._pair_transfer[relation_pairs]
        terms = [
            term
            for kernel in _compute_kernels(gaps)
            for term in (kernel * is_same_relation, kernel, kernel * pair_transfer)
        ]
        same_day_transfer = self._same_day_transfer[relation_pairs]
        terms += [
            same_day_transfer * (gaps == 0),
            same_day_transfer * terms[1],
            gaps == 0,
            is_same_relation & (gaps == 0),
        ]
        return neighbors, np.stack([np.add.reduceat(term, starts, axis=1, dtype=np.float32) for term in terms])


def _compute_kernels(gaps: Ints) -> list[Floats32]:
    """Return the weights of facts that are `gaps` days away: hyperbolic, exponential by `TIME_SCALES`, and flat."""
    values = gaps.astype(np.float32)
    decays = [np.exp(np.maximum(values / -scale, -30)) for scale in TIME_SCALES]
    return [1 / (1 + values), *decays, np.ones_like(values)]


def _count_pairs(rows: Ints, columns: Ints, row_count: int, column_count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(row_count, column_count))


def _compute_relation_transfer(group_ids: Ints, facts: TemporalGraph, normalizes_groups: bool) -> Floats32:
    """Return, at [r, q], how often another fact of a group has relation r, given a fact with relation q."""
    counts = _count_pairs(group_ids, facts.relations, group_ids.max() + 1, facts.relation_count)
    other_counts = counts.sum(axis=1) - 1
    weights = 1 / np.maximum(other_counts, 1) if normalizes_groups else np.ones_like(other_counts)
    cooccurrences = (counts.T @ (counts * weights[:, None])).toarray() - np.diag(counts.T @ weights)
    transfer: Floats32 = (np.maximum(cooccurrences, 0) / (counts.sum(axis=0) + 5)).astype(np.float32)
    # Dividing by each row's mean puts rare and frequent relations on one scale.
    return transfer / (transfer @ (counts.sum(axis=0) / len(facts)) + 1e-6)[:, None] if normalizes_groups else transfer
