"""Backtest the methods on later events, and refit the winner on the whole log."""

from dataclasses import replace

import numpy as np

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.core.progress import track_progress
from adwhy.data.event_log import EventColumns, EventLog
from adwhy.stats.arrays import Floats, Ints, factorize_values
from adwhy.stats.intervals import clip_interval, estimate_mean, estimate_proportion
from adwhy.tasks.recommend import long_tail
from adwhy.tasks.recommend.accuracy import measure_scorer, split_quarters
from adwhy.tasks.recommend.catalog import Catalog
from adwhy.tasks.recommend.config import FitConfig, MethodName
from adwhy.tasks.recommend.interests import assign_items, fit_concepts, name_interests
from adwhy.tasks.recommend.item_graph import ItemGraph, fit_item_graph
from adwhy.tasks.recommend.methods import MethodParameters, fit_method_parameters
from adwhy.tasks.recommend.model import FittedRecommender
from adwhy.tasks.recommend.ratings import fit_rating_model, hash_user_ids, read_ratings
from adwhy.tasks.recommend.results import Backtest, FitSummary, LongTailCurve, MethodAccuracy
from adwhy.tasks.recommend.sequences import Queries, Sequences, remove_targets, select_test_queries

MIN_TEST_QUERY_COUNT = 20
_SINE_CONCEPT_COUNT = 10


def fit_recommender(log: EventLog, catalog: Catalog, config: FitConfig) -> FittedRecommender:
    sequences = build_training_sequences(log)
    ratings = read_ratings(log, config.rating, config.review) if config.rating else None
    rng = np.random.default_rng(config.seed)
    test_queries = select_test_queries(sequences)
    is_testable = len(test_queries) >= MIN_TEST_QUERY_COUNT
    with track_progress(Message("recommend.fitting"), 3) as advance:
        training = remove_targets(test_queries) if is_testable else sequences
        graph, parameters = fit_methods(training, config, rng)
        advance(2)
        backtest = _run_backtest(graph, parameters, test_queries) if is_testable else None
        method = _choose_method(config, backtest, parameters, log)
        graph = fit_item_graph(sequences, parameters.neighbor_count) if is_testable else graph
        advance(1)
    if method == "sine":
        parameters = _add_sine(parameters, sequences, graph, config, rng) if is_testable else parameters
        vectors, concepts = parameters.sine_weights["item_inputs"], parameters.sine_weights["concepts"]
    else:
        parameters = replace(parameters, sine_weights={})
        vectors, concepts = graph.vectors, fit_concepts(graph, config.interests, rng)
    item_interests = factorize_values(_assign_interests(vectors, concepts, graph))
    names, texts = catalog.describe_items(log.item_ids, log.item_names)
    rating_model, rating_backtest = fit_rating_model(ratings, config.seed) if ratings else (None, None)
    summary = FitSummary(
        columns=EventColumns(**{role: log.header_by_role[role] for role in EventColumns.model_fields}),
        event_count=len(log.times),
        user_count=len(log.user_ids),
        item_count=len(log.item_ids),
        method=method,
        interest_names=tuple(
            name_interests(item_interests, graph.current_popularity, names.to_list(), texts.to_list())
        ),
        backtest=backtest,
        long_tail=_trace_long_tail(sequences, config, method, rng) if backtest else None,
        ratings=rating_backtest,
    )
    user_keys = hash_user_ids(log.user_ids) if ratings else None
    return FittedRecommender(
        summary, log.item_ids, names, item_interests, graph.drop_past_trends(), parameters, rating_model, user_keys
    )


def build_training_sequences(log: EventLog) -> Sequences:
    if len(log.item_ids) < 2:
        raise InsufficientDataError(
            Message("recommend.single_item", source=log.table.name, column=log.header_by_role["item"])
        )
    return Sequences.from_log(log, np.arange(len(log.item_ids)), len(log.item_ids))


def fit_methods(
    sequences: Sequences, config: FitConfig, rng: np.random.Generator
) -> tuple[ItemGraph, MethodParameters]:
    """Fit the two baselines, and the methods that `config.method` asks for."""
    parameters = fit_method_parameters(sequences, rng, fits_ranker=config.method in ("auto", "all", "ranker"))
    graph = fit_item_graph(sequences, parameters.neighbor_count)
    if config.method in ("all", "sine") and len(sequences.build_step_queries()):
        parameters = _add_sine(parameters, sequences, graph, config, rng)
    return graph, parameters


def _add_sine(
    parameters: MethodParameters, sequences: Sequences, graph: ItemGraph, config: FitConfig, rng: np.random.Generator
) -> MethodParameters:
    from adwhy.tasks.recommend.torch_sine import fit_sine

    concepts = fit_concepts(graph, config.interests or _SINE_CONCEPT_COUNT, rng)
    return replace(parameters, sine_weights=fit_sine(sequences, graph, concepts, rng))


def _assign_interests(vectors: Floats, concepts: Floats, graph: ItemGraph) -> Ints:
    """Number the interests by descending event count."""
    interests = assign_items(vectors, concepts)
    return np.asarray(np.argsort(np.argsort(-np.bincount(interests, graph.counts), kind="stable"))[interests])


def _run_backtest(graph: ItemGraph, parameters: MethodParameters, queries: Queries) -> Backtest:
    accuracies = {
        method: measure_scorer(parameters.build_scorer(method, graph), queries, parameters.candidate_count)
        for method in parameters.list_methods()
    }
    quarters = split_quarters(queries.weigh_history(1.0) @ np.log1p(graph.counts))
    methods = (
        MethodAccuracy(
            method=method,
            hit_rate=estimate_proportion(hits, np.ones(len(hits))),
            ndcg=clip_interval(estimate_mean(ndcg), 0, 1),
            ndcg_gain=estimate_mean(ndcg - accuracies["popularity"].ndcg),
            hit_rate_by_quarter=tuple(hits[rows].mean() for rows in quarters),
        )
        for method, (hits, ndcg) in accuracies.items()
    )
    return Backtest(user_count=len(queries), methods=tuple(methods))


def _choose_method(
    config: FitConfig, backtest: Backtest | None, parameters: MethodParameters, log: EventLog
) -> MethodName:
    if config.method == "auto" or config.method == "all":
        return max(backtest.methods, key=lambda accuracy: accuracy.ndcg.value).method if backtest else "transitions"
    if config.method not in parameters.list_methods():
        raise InsufficientDataError(
            Message("recommend.too_few_events_for_method", source=log.table.name, method=config.method)
        )
    return config.method


def _trace_long_tail(
    sequences: Sequences, config: FitConfig, method: MethodName, rng: np.random.Generator
) -> LongTailCurve | None:
    """Fit again on each user's earlier events, since PRU needs several held-out items for a user."""
    if config.long_tail is None:
        return None
    queries = long_tail.select_later_events(sequences, rng)
    graph, parameters = fit_methods(remove_targets(queries), config.replace(method=method), rng)
    scorer = parameters.build_scorer(method if method in parameters.list_methods() else "transitions", graph)
    points = long_tail.measure_bias(scorer, queries)
    return LongTailCurve(points=points, strength=long_tail.choose_strength(points, config.long_tail))
