"""The protocol of a recommendation method, and the two baselines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from adwhy.core.threads import get_thread_count
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend.item_graph import ItemGraph
from adwhy.tasks.recommend.sequences import Queries

ResultT = TypeVar("ResultT")

_POPULARITY_WEIGHT = 1e-3
"""Small enough that popularity orders only the items that no transition reaches."""
_EXCLUSION_SCORE = -1e6
_BATCH_CANDIDATE_COUNT, _BATCH_CELL_COUNT = 25_000, 20_000_000


class Candidates(NamedTuple):
    """Items that the users have not had. Both arrays have shape (queries, candidates)."""

    items: Ints
    """-1 pads a row."""
    scores: Floats

    def select_top(self, count: int) -> "Candidates":
        """Return the best candidates in descending order of score."""
        scores = np.where(self.items >= 0, self.scores, -np.inf)
        columns = np.argsort(-scores, axis=1, kind="stable")[:, :count]
        return Candidates(np.take_along_axis(self.items, columns, 1), np.take_along_axis(self.scores, columns, 1))


class Scorer(ABC):
    graph: ItemGraph

    @abstractmethod
    def retrieve_items(self, queries: Queries, count: int, is_allowed: Bools) -> Ints:
        """Return the likeliest unseen items among `is_allowed`, in any order: (queries, count), padded with -1."""

    @abstractmethod
    def compute_logits(self, queries: Queries, items: Ints) -> Floats:
        """Return each item's log-probability of being next, up to a constant for each query."""

    def score_items(self, queries: Queries, items: Ints) -> Candidates:
        """Score each item by its probability of being next, given that one of the row's items is."""
        logits = np.where(items >= 0, self.compute_logits(queries, items), -1e30)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True)) * (items >= 0)
        return Candidates(items, weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30))

    def score_candidates(self, queries: Queries, count: int) -> Candidates:
        is_allowed = np.ones(self.graph.item_count, dtype=bool)
        return self.score_items(queries, self.retrieve_items(queries, count, is_allowed))


@dataclass(frozen=True)
class PopularityScorer(Scorer):
    """What was popular shortly before the query, for every user alike."""

    graph: ItemGraph

    def retrieve_items(self, queries: Queries, count: int, is_allowed: Bools) -> Ints:
        return _retrieve_from_matrix(self.graph, queries, queries.seen_matrix * 0, count, is_allowed)

    def compute_logits(self, queries: Queries, items: Ints) -> Floats:
        return np.log(gather_popularity(self.graph, queries, items))


@dataclass(frozen=True)
class TransitionScorer(Scorer):
    """The items that followed, or preceded, the user's recent ones."""

    graph: ItemGraph
    decay: float = 0.8
    """The weight of a past item relative to the next."""
    backward_weight: float = 0.5

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return self.graph.forward + self.graph.backward * np.float32(self.backward_weight)

    def retrieve_items(self, queries: Queries, count: int, is_allowed: Bools) -> Ints:
        scores = queries.weigh_history(self.decay) @ self.matrix
        return _retrieve_from_matrix(self.graph, queries, scores, count, is_allowed)

    def compute_logits(self, queries: Queries, items: Ints) -> Floats:
        scores = CandidateIndex(items, self.graph.item_count).gather(queries.weigh_history(self.decay) @ self.matrix)
        return np.log(scores + _POPULARITY_WEIGHT * gather_popularity(self.graph, queries, items))


class CandidateIndex:
    """Reads sparse rows at each query's candidates, in time linear in the rows' entries."""

    def __init__(self, items: Ints, item_count: int) -> None:
        query_count, self._width = items.shape
        self._row_size = item_count + 1
        # Column 0 of the result collects every entry that is no candidate. Padding indexes the spare last column.
        self._columns = np.zeros((query_count, self._row_size), dtype=np.min_scalar_type(self._width))
        self._columns[np.arange(query_count)[:, None], items] = np.arange(1, self._width + 1)

    def gather(self, matrix: sparse.csr_array) -> Floats:
        """Return `matrix`, shape (queries, items), at the candidates."""
        rows = np.repeat(np.arange(len(self._columns), dtype=np.int32), np.diff(matrix.indptr))
        columns = self._columns.ravel().take(rows * self._row_size + matrix.indices)
        values = np.zeros((len(self._columns), self._width + 1), dtype=np.float32)
        values.ravel()[rows * (self._width + 1) + columns] = matrix.data
        return values[:, 1:]


def gather_popularity(graph: ItemGraph, queries: Queries, items: Ints) -> Floats:
    return np.asarray(graph.trends[graph.find_trend_rows(queries.seconds)[:, None], items])


def select_largest(items: Ints, scores: Floats, count: int) -> Ints:
    """Return each row's `count` items of largest score, padded with -1. A score of -inf excludes an item."""
    if scores.shape[1] > count:
        columns = np.argpartition(scores, -count, axis=1)[:, -count:]
        items, scores = np.take_along_axis(items, columns, 1), np.take_along_axis(scores, columns, 1)
    return np.pad(np.where(scores > -np.inf, items, -1), ((0, 0), (0, count - scores.shape[1])), constant_values=-1)


def map_batches(function: Callable[[Queries], ResultT], queries: Queries, candidate_count: int) -> list[ResultT]:
    """Apply `function` to consecutive batches in threads, since the sparse kernels use one core each."""
    batch_size = min(_BATCH_CANDIDATE_COUNT // candidate_count, _BATCH_CELL_COUNT // queries.sequences.item_count)
    with threadpool_limits(1), ThreadPoolExecutor(get_thread_count()) as executor:
        return list(executor.map(function, queries.split_batches(max(batch_size, 1))))


def concatenate_candidates(batches: Iterable[Candidates]) -> Candidates:
    return Candidates(*map(np.concatenate, zip(*batches, strict=True)))


def _retrieve_from_matrix(
    graph: ItemGraph, queries: Queries, scores: sparse.csr_array, count: int, is_allowed: Bools
) -> Ints:
    """Take the largest `scores`, shape (queries, items), and fill each row with popular items."""
    fill_scores = _build_fill_matrix(graph, queries, count, is_allowed)
    scores = scores + (fill_scores + queries.seen_matrix * np.float32(_EXCLUSION_SCORE))
    lengths = np.diff(scores.indptr)
    is_entry = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    items, values = np.zeros(is_entry.shape, np.int32), np.full(is_entry.shape, -np.inf, np.float32)
    items[is_entry] = scores.indices
    values[is_entry] = np.where((scores.data > 0) & is_allowed[scores.indices], scores.data, -np.inf)
    return select_largest(items, values, count)


def _build_fill_matrix(graph: ItemGraph, queries: Queries, count: int, is_allowed: Bools) -> sparse.csr_array:
    """Return enough popular items for each query that `count` of them are unseen."""
    trend_rows, row_indices = np.unique(graph.find_trend_rows(queries.seconds), return_inverse=True)
    popularity = graph.trends[trend_rows] * is_allowed
    width = min(count + int(queries.lengths.max()), graph.item_count)
    items = np.argpartition(-popularity, width - 1, axis=1)[:, :width]
    items = np.take_along_axis(items, np.argsort(-np.take_along_axis(popularity, items, 1), axis=1), 1)
    lengths = np.minimum(count + queries.lengths, width)
    is_entry = np.arange(width) < lengths[:, None]
    values = np.take_along_axis(popularity, items, 1)[row_indices][is_entry] * np.float32(_POPULARITY_WEIGHT)
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    entries = values, items.astype(np.int32)[row_indices][is_entry], offsets
    return sparse.csr_array(entries, shape=(len(queries), graph.item_count))
