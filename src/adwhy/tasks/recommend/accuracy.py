"""Ranking metrics over all items, without sampled negatives."""

from typing import NamedTuple

import numpy as np

from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend.scorers import CandidateIndex, Scorer, map_batches
from adwhy.tasks.recommend.sequences import Queries

BACKTEST_LIST_LENGTH = 10


class Accuracy(NamedTuple):
    """Both arrays have shape (queries,)."""

    hits: Floats
    """1 where the list holds a target."""
    ndcg: Floats


def find_targets(queries: Queries, items: Ints) -> Bools:
    return CandidateIndex(items, queries.sequences.item_count).gather(queries.target_matrix) > 0


def measure_lists(queries: Queries, items: Ints) -> Accuracy:
    """`items` holds each query's list in order, shape (queries, list length)."""
    is_target = find_targets(queries, items)
    discounts = 1 / np.log2(np.arange(items.shape[1]) + 2)
    ideal_gains = np.cumsum(discounts)[np.minimum(queries.target_ends - queries.ends, items.shape[1]) - 1]
    return Accuracy(is_target.any(axis=1).astype(float), is_target @ discounts / ideal_gains)


def measure_scorer(scorer: Scorer, queries: Queries, candidate_count: int) -> Accuracy:
    def measure_batch(batch: Queries) -> Accuracy:
        return measure_lists(
            batch, scorer.score_candidates(batch, candidate_count).select_top(BACKTEST_LIST_LENGTH).items
        )

    return Accuracy(*map(np.concatenate, zip(*map_batches(measure_batch, queries, candidate_count), strict=True)))


def split_quarters(values: Floats) -> list[Ints]:
    """Return the indices of each quarter of `values`, lowest first."""
    return np.array_split(np.argsort(values, kind="stable"), 4)
