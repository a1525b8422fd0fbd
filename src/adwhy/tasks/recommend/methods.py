"""Learn each method's parameters, and join them with an item graph into a scorer."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from adwhy.core.distributed import NamedArrays
from adwhy.stats.arrays import Bools, Floats
from adwhy.tasks.recommend.accuracy import BACKTEST_LIST_LENGTH, find_targets, measure_scorer
from adwhy.tasks.recommend.config import MethodName
from adwhy.tasks.recommend.item_graph import ItemGraph, fit_item_graph
from adwhy.tasks.recommend.ranker import RankerScorer, RankerWeights, compute_features, fit_ranker
from adwhy.tasks.recommend.scorers import PopularityScorer, Scorer, TransitionScorer, map_batches
from adwhy.tasks.recommend.sequences import Queries, Sequences

_FOLD_COUNT = 5
_MAX_TRAINING_QUERY_COUNT, _MAX_TUNING_QUERY_COUNT = 32_000, 1_500
_MIN_TUNING_QUERY_COUNT, _MIN_RANKER_QUERY_COUNT = 50, 200
_MAX_TARGET_AGE = 40
"""Only a user's last events are training targets, so that long histories do not dominate."""
_DECAYS, _BACKWARD_WEIGHTS = (0.8, 0.5, 0.95), (0.5, 0.0, 1.0)
_NEIGHBOR_BUDGET, _NEIGHBOR_COUNT_RANGE = 20_000_000, (40, 200)
"""Scoring time is proportional to events x neighbors, so a larger log keeps fewer neighbors for each item."""


@dataclass(frozen=True)
class MethodParameters:
    """What the methods learn besides the item graph. An empty set of weights means that its method was not fitted."""

    neighbor_count: int
    decay: float = _DECAYS[0]
    backward_weight: float = _BACKWARD_WEIGHTS[0]
    ranker_weights: NamedArrays = field(default_factory=dict)
    sine_weights: NamedArrays = field(default_factory=dict)

    @property
    def candidate_count(self) -> int:
        return max(self.neighbor_count // 2, 4 * BACKTEST_LIST_LENGTH)

    def list_methods(self) -> list[MethodName]:
        """Return the fitted methods, simplest first."""
        is_fitted: dict[MethodName, bool] = {"ranker": bool(self.ranker_weights), "sine": bool(self.sine_weights)}
        return ["popularity", "transitions", *filter(is_fitted.__getitem__, is_fitted)]

    def build_scorer(self, method: MethodName, graph: ItemGraph) -> Scorer:
        if method == "popularity":
            return PopularityScorer(graph)
        if method == "sine":
            from adwhy.tasks.recommend.torch_sine import SineScorer

            return SineScorer(graph, self.sine_weights)
        retriever = TransitionScorer(graph, self.decay, self.backward_weight)
        return RankerScorer(graph, retriever, RankerWeights(**self.ranker_weights)) if method == "ranker" else retriever

    def project_items(self, projection: sparse.csr_array) -> Self:
        weights = self.sine_weights
        return replace(
            self,
            sine_weights={
                name: projection.T @ array if name.startswith("item_") else array for name, array in weights.items()
            },
        )


class Fold(NamedTuple):
    """Some users' queries, with the events and the graph of all other users."""

    queries: Queries
    sequences: Sequences
    graph: ItemGraph


def choose_neighbor_count(sequences: Sequences) -> int:
    return int(np.clip(_NEIGHBOR_BUDGET // len(sequences.users), *_NEIGHBOR_COUNT_RANGE))


def fit_method_parameters(sequences: Sequences, rng: np.random.Generator, *, fits_ranker: bool) -> MethodParameters:
    """Tune the transition model and train the ranker, each on users that the item graph has not seen."""
    parameters = MethodParameters(choose_neighbor_count(sequences))
    examples: list[tuple[Floats, Bools, Bools]] = []
    for fold, (queries, _, graph) in enumerate(iterate_folds(sequences, parameters.neighbor_count, rng)):
        if fold == 0 and len(queries) >= _MIN_TUNING_QUERY_COUNT:
            parameters = _tune_transitions(parameters, graph, queries.sample(_MAX_TUNING_QUERY_COUNT, rng))
        if not fits_ranker:
            break
        examples += _build_examples(parameters.build_scorer("transitions", graph), queries, parameters.candidate_count)
    if sum(len(features) for features, _, _ in examples) < _MIN_RANKER_QUERY_COUNT:
        return parameters
    features, is_target, is_candidate = map(np.concatenate, zip(*examples, strict=True))
    return replace(parameters, ranker_weights=fit_ranker(features, is_target, is_candidate, rng)._asdict())


def iterate_folds(sequences: Sequences, neighbor_count: int, rng: np.random.Generator) -> Iterator[Fold]:
    """Yield folds until there are enough queries."""
    queries = sequences.build_step_queries()
    queries = queries.take(sequences.starts[queries.users + 1] - queries.ends <= _MAX_TARGET_AGE)
    user_folds = rng.permutation(sequences.user_count) % _FOLD_COUNT
    remaining_count = _MAX_TRAINING_QUERY_COUNT
    for fold in range(_FOLD_COUNT):
        fold_queries = queries.take(user_folds[queries.users] == fold).sample(remaining_count, rng)
        remaining_count -= len(fold_queries)
        if len(fold_queries):
            other_sequences = sequences.select_events(user_folds[sequences.users] != fold)
            yield Fold(fold_queries, other_sequences, fit_item_graph(other_sequences, neighbor_count))


def _tune_transitions(parameters: MethodParameters, graph: ItemGraph, queries: Queries) -> MethodParameters:
    def compute_ndcg(trial: MethodParameters) -> float:
        return float(
            measure_scorer(trial.build_scorer("transitions", graph), queries, BACKTEST_LIST_LENGTH).ndcg.mean()
        )

    grid = product(_DECAYS, _BACKWARD_WEIGHTS)
    return max((replace(parameters, decay=decay, backward_weight=weight) for decay, weight in grid), key=compute_ndcg)


def _build_examples(retriever: Scorer, queries: Queries, candidate_count: int) -> list[tuple[Floats, Bools, Bools]]:
    """Return the features, target mask and candidate mask of the queries whose candidates hold a target."""
    is_allowed = np.ones(retriever.graph.item_count, dtype=bool)

    def build_batch(batch: Queries) -> tuple[Floats, Bools, Bools]:
        items = retriever.retrieve_items(batch, candidate_count, is_allowed)
        is_target = find_targets(batch, items)
        rows = np.flatnonzero(is_target.any(axis=1))
        return compute_features(retriever.graph, batch.take(rows), items[rows]), is_target[rows], items[rows] >= 0

    return map_batches(build_batch, queries, candidate_count)
