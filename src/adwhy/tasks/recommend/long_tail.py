"""Popularity-opportunity bias (Zhu et al., WSDM 2021): how much higher a liked item ranks for being popular."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from adwhy.stats.agreement import compute_spearman_correlation
from adwhy.stats.arrays import Floats, Ints, compute_group_mean, factorize_values
from adwhy.tasks.recommend.accuracy import find_targets, measure_lists
from adwhy.tasks.recommend.exposure import find_popular_items
from adwhy.tasks.recommend.results import BiasPoint
from adwhy.tasks.recommend.scorers import Candidates, Scorer, concatenate_candidates, map_batches
from adwhy.tasks.recommend.sequences import Queries, Sequences

RESCORED_CANDIDATE_COUNT = 2_000
STRENGTHS = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0)
_PREFERENCE_WEIGHT = 0.5
"""The paper's beta: how much of the compensation depends on the user's own score."""
_BUDGET_SHARE = 0.5
"""Accuracy falls steeply past some strength, which moves with the data, so only this share of the budget is spent."""
_HELD_OUT_SHARE, _MAX_USER_COUNT, _LIST_LENGTH = 0.2, 1_000, 20


def rescore_candidates(candidates: Candidates, counts: Floats, strength: float) -> Candidates:
    """Add a compensation that falls with popularity, whose norm is `strength` times that of the user's scores."""
    scores = candidates.scores
    preferences = scores / np.maximum(scores.max(axis=1, keepdims=True), 1e-30)
    compensations = _PREFERENCE_WEIGHT * preferences + 1 - _PREFERENCE_WEIGHT
    compensations *= (candidates.items >= 0) / np.maximum(counts[candidates.items], 1)
    score_norms, compensation_norms = (
        np.linalg.norm(array, axis=1, keepdims=True) for array in (scores, compensations)
    )
    return Candidates(candidates.items, scores + strength * compensations * score_norms / (compensation_norms + 1e-30))


def select_later_events(sequences: Sequences, rng: np.random.Generator) -> Queries:
    """Return a query for each of some users, whose targets are the last fifth of the user's events."""
    queries = sequences.build_step_queries()
    user_ends = sequences.starts[queries.users + 1]
    is_late = user_ends - queries.ends <= np.ceil(_HELD_OUT_SHARE * (user_ends - sequences.starts[queries.users]))
    queries = replace(queries, target_ends=user_ends).take(is_late | (queries.target_ends == user_ends))
    return queries.take(np.unique(queries.users, return_index=True)[1]).sample(_MAX_USER_COUNT, rng)


def measure_bias(scorer: Scorer, queries: Queries, strengths: Sequence[float] = STRENGTHS) -> tuple[BiasPoint, ...]:
    """Rank the targets among all unseen items, at each strength. Targets without earlier events are left out."""
    counts, candidate_count = scorer.graph.counts, min(RESCORED_CANDIDATE_COUNT, scorer.graph.item_count)
    batches = map_batches(lambda batch: scorer.score_candidates(batch, candidate_count), queries, candidate_count)
    items, scores = concatenate_candidates(batches)
    candidates = Candidates(np.where(counts[items] > 0, items, -1), scores)
    is_popular = find_popular_items(counts)
    points = []
    for strength in strengths:
        ranked_items = rescore_candidates(candidates, counts, strength).select_top(candidate_count).items
        query_indices, ranks = np.nonzero(find_targets(queries, ranked_items))
        lists = ranked_items[:, :_LIST_LENGTH]
        pru, pri = compute_rank_correlations(query_indices, ranked_items[query_indices, ranks], ranks, counts)
        ndcg, tail_share = (
            measure_lists(queries, lists).ndcg.mean(),
            1 - is_popular[lists[lists >= 0]].sum() / lists.size,
        )
        points.append(BiasPoint(strength=strength, ndcg=ndcg, pru=pru, pri=pri, tail_share=tail_share))
    return tuple(points)


def compute_rank_correlations(users: Ints, items: Ints, ranks: Ints, counts: Floats) -> tuple[float, float]:
    """Return PRU and PRI from the rank of each held-out item. PRU leaves out users with one such item."""
    if not len(users):
        return 0.0, 0.0
    rows = pl.DataFrame({"user": users, "count": counts[items], "rank": ranks})
    correlations = rows.group_by("user", maintain_order=True).agg(pru=-pl.corr("count", "rank", method="spearman"))
    pru = correlations.select(pl.col("pru").fill_nan(None).mean().fill_null(0)).item()
    mean_ranks = compute_group_mean(1.0 * ranks, np.ones(len(ranks)), factorize_values(items))
    return pru, compute_spearman_correlation(counts[np.unique(items)], -mean_ranks)


def choose_strength(points: Sequence[BiasPoint], max_ndcg_loss: float) -> float:
    """Return the strength with the least item-side bias among those that keep the accuracy. The first point's is 0."""
    min_ndcg = (1 - _BUDGET_SHARE * max_ndcg_loss) * points[0].ndcg
    return min((point for point in points if point.ndcg >= min_ndcg), key=lambda point: abs(point.pri)).strength
