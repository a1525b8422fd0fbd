"""Predict a query's object by recency-weighted counts, by the embeddings, or by a ranker that learns from both."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from adwhy.stats.arrays import Floats
from adwhy.stats.listwise_ranker import Floats32, ListwiseRanker, fit_listwise_ranker
from adwhy.tasks.trends.drift.embeddings import EmbeddingState
from adwhy.tasks.trends.drift.graph import TemporalGraph
from adwhy.tasks.trends.drift.link_features import LinkFeaturizer, QueryChunk

LinkMethod = Literal["counts", "embeddings", "ranker"]
LINK_METHODS: tuple[LinkMethod, ...] = get_args(LinkMethod)
HIDDEN_SIZE, EPOCH_COUNT = 32, 8
TRAINING_PERIOD_COUNT, MAX_QUERIES_PER_PERIOD = 3, 8000


def fit_link_ranker(episodes: Iterable[tuple[LinkFeaturizer, TemporalGraph]], seed: int) -> ListwiseRanker | None:
    """Fit the ranker on pairs of a featurizer and facts unknown to it. Return None if no answer is a candidate."""
    features, relevances = [], []
    for featurizer, queries in episodes:
        for chunk in featurizer.iterate_chunks(queries):
            features.append(chunk.features)
            relevances.append(chunk.candidates == queries.objects[chunk.query_indices, None])
    if not any(item.any() for item in relevances):
        return None
    is_answer = np.concatenate(relevances)
    return fit_listwise_ranker(
        np.concatenate(features), is_answer.astype(np.float32), np.ones_like(is_answer), HIDDEN_SIZE, EPOCH_COUNT, seed
    )


def fit_forecast_ranker(graph: TemporalGraph, states: Sequence[EmbeddingState], seed: int) -> ListwiseRanker | None:
    """Fit the ranker to forecast each of the last periods that `states` covers from the periods before it."""
    generator = np.random.default_rng(seed)
    episodes = []
    for period in range(max(1, len(states) - TRAINING_PERIOD_COUNT), len(states)):
        known, indices = graph.select_facts(graph.periods < period), np.flatnonzero(graph.periods == period)
        if len(known) and len(indices):
            queries = graph.select_facts(generator.permutation(indices)[:MAX_QUERIES_PER_PERIOD])
            episodes.append((LinkFeaturizer(known, states[:period]), queries))
    return fit_link_ranker(episodes, seed)


def score_objects(chunk: QueryChunk, method: LinkMethod, ranker: ListwiseRanker | None) -> Floats32:
    """Return scores of shape (query_count, entity_count). Without a ranker, `ranker` uses the counts."""
    if method == "embeddings":
        return chunk.embedding_scores
    if method == "counts" or ranker is None:
        return chunk.count_scores
    logits, scores = ranker.compute_scores(chunk.features), chunk.retrieval_scores.copy()
    offsets = scores.max(axis=1, keepdims=True) + 1 - logits.min(axis=1, keepdims=True)
    np.put_along_axis(scores, chunk.candidates, logits + offsets, axis=1)
    return scores


def compute_filtered_ranks(
    featurizer: LinkFeaturizer, ranker: ListwiseRanker | None, queries: TemporalGraph, true_facts: TemporalGraph
) -> dict[LinkMethod, Floats]:
    """Return the rank of each query's object among all entities, by each method.

    Ties take their mean rank, and the query's other answers of the same day in `true_facts` are filtered out.
    """
    true_keys, query_keys = _build_query_keys(true_facts), _build_query_keys(queries)
    order = np.argsort(true_keys)
    starts, stops = (np.searchsorted(true_keys[order], query_keys, side) for side in ("left", "right"))
    ranks: dict[LinkMethod, Floats] = {method: np.empty(len(queries)) for method in LINK_METHODS}
    for chunk in featurizer.iterate_chunks(queries):
        is_rival = np.ones(chunk.count_scores.shape, np.bool_)
        for row, index in enumerate(chunk.query_indices):
            is_rival[row, true_facts.objects[order[starts[index] : stops[index]]]] = False
        for method in LINK_METHODS:
            scores = score_objects(chunk, method, ranker)
            answer_scores = np.take_along_axis(scores, queries.objects[chunk.query_indices, None], axis=1)
            higher_counts = np.count_nonzero((scores > answer_scores) & is_rival, axis=1)
            tie_counts = np.count_nonzero((scores == answer_scores) & is_rival, axis=1)
            ranks[method][chunk.query_indices] = 1 + higher_counts + tie_counts / 2
    return ranks


def _build_query_keys(facts: TemporalGraph) -> NDArray[np.int64]:
    query_ids = facts.days * facts.relation_count + facts.relations
    return np.asarray(query_ids * facts.entity_count + facts.subjects, np.int64)
