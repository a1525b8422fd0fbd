"""Embed a table's entities period by period, and forecast the next period's links."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.results import NORMAL_QUANTILE
from adwhy.stats.arrays import Floats
from adwhy.stats.listwise_ranker import ListwiseRanker
from adwhy.tasks.trends.drift.embeddings import DIMENSION, EmbeddingState, fit_embeddings
from adwhy.tasks.trends.drift.facts import Facts
from adwhy.tasks.trends.drift.graph import TemporalGraph
from adwhy.tasks.trends.drift.link_features import LinkFeaturizer
from adwhy.tasks.trends.drift.link_prediction import (
    LINK_METHODS,
    LinkMethod,
    compute_filtered_ranks,
    fit_forecast_ranker,
    score_objects,
)
from adwhy.tasks.trends.observations import EPOCH, Observations
from adwhy.tasks.trends.periods import Periods
from adwhy.tasks.trends.results import Drift, LinkForecast, MethodScore, Movement

MAX_ENTITY_COUNT, MAX_RELATION_COUNT = 50_000, 500
_MAX_EVENT_COUNT, _MAX_COOCCURRENCE_COUNT = 10_000, 600
"""The facts that are sampled from each period. An account's repeat each other far more than events do."""
_MOVEMENT_Z_SCORE = 3
_MAX_BACKTEST_COUNT, _MAX_LISTED_COUNT = 4000, 20


@dataclass(frozen=True)
class EmbeddedGraph:
    facts: Facts
    periods: Periods
    graph: TemporalGraph
    """With the inverse facts."""
    states: Sequence[EmbeddingState]

    def to_frame(self) -> pl.DataFrame:
        """Return the posterior of each entity in each period in which it has facts."""
        frames = []
        for period, state in enumerate(self.states):
            indices = np.unique(self.graph.subjects[self.graph.periods == period])
            columns = {
                "dimension": pl.Series([self.facts.entities[index].dimension for index in indices], dtype=pl.String),
                "entity": pl.Series([self.facts.entities[index].value for index in indices], dtype=pl.String),
                "last_day": pl.repeat(
                    EPOCH + timedelta(int(self.periods.bounds[period + 1]) - 1), len(indices), eager=True
                ),
                "embedding_sd": np.sqrt(state.variances[indices]),
            }
            frames.append(
                pl.DataFrame(columns | {f"x{axis + 1}": state.means[indices, axis] for axis in range(DIMENSION)})
            )
        return pl.concat(frames)


def embed_facts(observations: Observations, facts: Facts, seed: int) -> EmbeddedGraph | None:
    """Return None unless each of the last two periods has facts."""
    entity_count, relation_count = len(facts.entities), len(facts.relation_names)
    if entity_count > MAX_ENTITY_COUNT or relation_count > MAX_RELATION_COUNT:
        limits = {"max_entity_count": MAX_ENTITY_COUNT, "max_relation_count": MAX_RELATION_COUNT}
        raise InputError(
            Message("trends.graph_too_large", entity_count=entity_count, relation_count=relation_count, **limits)
        )
    periods = observations.periods
    graph = _sample_graph(observations, facts, np.random.default_rng(seed)).add_inverse_facts()
    if not np.isin([len(periods) - 2, len(periods) - 1], graph.periods).all():
        return None
    return EmbeddedGraph(facts, periods, graph, fit_embeddings(graph, len(periods), seed))


def summarize_drift(embedded: EmbeddedGraph, seed: int) -> Drift:
    """Backtest the methods on the last period, and forecast by the counts unless another is significantly better."""
    graph, states = embedded.graph, embedded.states
    is_last = graph.periods == len(states) - 1
    ranker = fit_forecast_ranker(graph, states[:-1], seed)
    queries = graph.select_facts(np.random.default_rng(seed).permutation(np.flatnonzero(is_last))[:_MAX_BACKTEST_COUNT])
    ranks = compute_filtered_ranks(LinkFeaturizer(graph.select_facts(~is_last), states[:-1]), ranker, queries, graph)
    methods = [method for method in LINK_METHODS if ranker or method != "ranker"]
    gains = {method: _compute_gain_bound(1 / ranks[method] - 1 / ranks["counts"], queries) for method in methods}
    best_method = max(methods, key=gains.__getitem__)
    return Drift(
        _list_movements(embedded),
        tuple(_forecast_links(embedded, best_method, ranker)),
        best_method,
        tuple(MethodScore(method, float(np.mean(1 / ranks[method]))) for method in methods),
    )


def _sample_graph(observations: Observations, facts: Facts, generator: np.random.Generator) -> TemporalGraph:
    """Draw each period's facts in proportion to the rows' weights, by systematic sampling."""
    sources, relations, targets = (
        np.concatenate([getattr(pair_set, name) for pair_set in facts.pair_sets])
        for name in ("sources", "relations", "targets")
    )
    days = np.tile(observations.days, len(facts.pair_sets))
    weights = np.tile(facts.weights, len(facts.pair_sets)) * ((sources >= 0) & (targets >= 0))
    periods = observations.periods.assign_periods(days)
    max_count = _MAX_COOCCURRENCE_COUNT if observations.events is None else _MAX_EVENT_COUNT
    samples = []
    for period in range(len(observations.periods)):
        indices = np.flatnonzero((periods == period) & (weights > 0))
        # Sorting makes the sample stratified, and independent of the order of the rows.
        indices = indices[np.lexsort((days[indices], targets[indices], relations[indices], sources[indices]))]
        cumulative_weights = np.cumsum(weights[indices])
        total = weights[indices].sum()
        count = min(max_count, int(np.ceil(total)))
        positions = (np.arange(count) + generator.uniform(0.01, 0.99)) * total / max(count, 1)
        samples.append(indices[np.searchsorted(cumulative_weights, positions)])
    graph = TemporalGraph(sources, relations, targets, days, periods, len(facts.entities), len(facts.relation_names))
    return graph.select_facts(np.concatenate(samples))


def _compute_gain_bound(gains: Floats, queries: TemporalGraph) -> float:
    """Return the lower bound of the summed gain. Queries about one subject are one piece of evidence."""
    subject_gains = np.bincount(queries.subjects, gains)
    return float(subject_gains.sum() - NORMAL_QUANTILE * np.linalg.norm(subject_gains))


def _list_movements(embedded: EmbeddedGraph) -> tuple[Movement, ...]:
    (before, after), graph = embedded.states[-2:], embedded.graph
    is_earlier = graph.periods < len(embedded.states) - 1
    indices = np.intersect1d(graph.subjects[is_earlier], graph.subjects[~is_earlier])
    distances = np.linalg.norm(after.means[indices] - before.means[indices], axis=1)
    uncertainties = _MOVEMENT_Z_SCORE * np.sqrt(before.variances[indices] + after.variances[indices])
    return tuple(
        Movement(embedded.facts.entities[indices[index]], float(distances[index]), float(uncertainties[index]))
        for index in np.argsort(-distances / uncertainties, kind="stable")[:_MAX_LISTED_COUNT]
        if distances[index] > uncertainties[index]
    )


def _forecast_links(
    embedded: EmbeddedGraph, method: LinkMethod, ranker: ListwiseRanker | None
) -> Iterator[LinkForecast]:
    """Answer the last period's most frequent queries for the middle of the next period."""
    graph, facts, bounds = embedded.graph, embedded.facts, embedded.periods.bounds
    recent = graph.select_facts(
        (graph.periods == len(embedded.states) - 1) & (graph.relations < len(facts.relation_names))
    )
    keys = recent.subjects * graph.relation_count + recent.relations
    _, first_indices, counts = np.unique(keys, return_index=True, return_counts=True)
    indices = first_indices[np.argsort(-counts, kind="stable")[:_MAX_LISTED_COUNT]]
    next_day = bounds[-1] + (bounds[-1] - bounds[-2]) // 2
    queries = replace(recent.select_facts(indices), days=np.full(len(indices), next_day))
    targets = np.empty(len(indices), np.int64)
    for chunk in LinkFeaturizer(graph, embedded.states).iterate_chunks(queries):
        targets[chunk.query_indices] = score_objects(chunk, method, ranker).argmax(axis=1)
    for index, target in zip(indices, targets, strict=True):
        target_counts = np.bincount(recent.objects[keys == keys[index]], minlength=graph.entity_count)
        source, relation = facts.entities[recent.subjects[index]], facts.relation_names[recent.relations[index]]
        yield LinkForecast(source, relation, facts.entities[target], bool(target_counts[target] < target_counts.max()))
