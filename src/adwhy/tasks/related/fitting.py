"""Train and backtest the network and its trigger, and list every item's suggestions."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

import numpy as np
import polars as pl

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.core.results import Estimate
from adwhy.data.event_log import EventLog
from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum, factorize_values
from adwhy.stats.intervals import clip_interval, estimate_ratio
from adwhy.stats.metrics import estimate_auc
from adwhy.tasks import recommend
from adwhy.tasks.recommend import Candidates, Catalog, ItemGraph, Queries, Sequences
from adwhy.tasks.related.config import ExpertName, RelatedConfig
from adwhy.tasks.related.features import ItemFields, PairInputs, build_pair_inputs
from adwhy.tasks.related.results import RelatedAccuracy, RelatedItems, RelatedSummary, TriggerAccuracy
from adwhy.tasks.related.suggesting import PairScorer, Suggester, build_similarity_scorer
from adwhy.tasks.related.trigger import Trigger, build_trigger_features

if TYPE_CHECKING:
    from adwhy.tasks.related.torch_m3oe import M3oeNetwork

_NEGATIVE_COUNT, _TEST_NEGATIVE_COUNT = 5, 20
_TEST_STEPS_PER_USER, _MIN_TEST_QUERY_COUNT = 3, 20
_MAX_TRIGGER_QUERY_COUNT = 1_500
"""For each fold."""
_BASELINE, _NETWORK = "similarity", "m3oe"


@dataclass(frozen=True)
class _Method:
    """Item-to-item similarity if it has no network."""

    fields: ItemFields
    network: "M3oeNetwork | None" = None

    def build_scorer(self, sequences: Sequences, graph: ItemGraph, *, ranks_lists: bool) -> PairScorer:
        """Negatives are drawn by popularity, so the network's logit needs the log popularity back to rank a list."""
        if (network := self.network) is None:
            return build_similarity_scorer(sequences)
        offsets = ranks_lists * np.log(graph.counts + 1)
        return lambda seeds, items: (
            network.score_pairs(build_pair_inputs(graph, self.fields, seeds, items)) + offsets[items]
        )


def find_related_items(log: EventLog, catalog: Catalog, config: RelatedConfig) -> RelatedItems:
    # Each line of an order is a step of its own, since items that are bought together are related too.
    sequences = recommend.build_training_sequences(log)
    sequences = replace(sequences, steps=np.arange(len(sequences.steps)))
    queries = recommend.select_test_queries(sequences, _TEST_STEPS_PER_USER)
    if len(queries) < _MIN_TEST_QUERY_COUNT:
        raise InsufficientDataError(
            Message("related.too_few_events", source=log.table.name, count=len(sequences.build_step_queries()))
        )
    rng, training = np.random.default_rng(config.seed), recommend.remove_targets(queries)
    neighbor_count = recommend.choose_neighbor_count(training)
    graph = recommend.fit_item_graph(training, neighbor_count)
    names, texts = catalog.describe_items(log.item_ids, log.item_names)
    interests = recommend.assign_items(graph.vectors, recommend.fit_concepts(graph, None, rng))
    fields = ItemFields.from_items(interests, graph.counts, recommend.vectorize_texts(texts))
    suggester = Suggester(catalog.find_offered(log.item_ids), recommend.group_duplicates(names), config.count)
    folds = list(recommend.iterate_folds(training, neighbor_count, rng))
    methods = _fit_methods(folds, fields, config, rng)
    accuracies = _backtest_methods(methods, suggester, training, graph, queries, rng)
    best = max(accuracies[:2], key=lambda accuracy: accuracy.take_rate)
    method = methods[best.method]
    fold_examples = (
        _observe_lists(
            method, suggester, fold.sequences, fold.graph, fold.queries.sample(_MAX_TRIGGER_QUERY_COUNT, rng)
        )
        for fold in folds
    )
    trigger = Trigger(*map(np.concatenate, zip(*fold_examples, strict=True)))
    features, is_taken = _observe_lists(method, suggester, training, graph, queries)
    trigger_accuracy = _measure_trigger(trigger.predict_take_rates(features), is_taken, config.min_take_rate)

    graph, seeds = recommend.fit_item_graph(sequences, neighbor_count), np.arange(sequences.item_count)
    lists = suggester.suggest_items(graph, method.build_scorer(sequences, graph, ranks_lists=True), seeds)
    take_rates = trigger.predict_take_rates(build_trigger_features(graph, seeds, lists.items))
    table = _build_table(log.item_ids, names, lists, take_rates, config.min_take_rate)
    summary = RelatedSummary(
        method=best.method,
        beats_baseline=(best.auc_gain.low or 0) > 0,
        test_event_count=len(queries),
        methods=tuple(accuracies),
        trigger=trigger_accuracy,
        item_count=len(seeds),
        shown_item_count=table.filter("show")["item"].n_unique(),
    )
    return RelatedItems(table, summary)


def _sample_pairs(
    graph: ItemGraph, queries: Queries, negative_count: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Return each query's seed, and the item taken next followed by negatives, which are never the seed."""
    items, shares = queries.sequences.items, (graph.counts.astype(float) + 1) / (graph.counts.astype(float) + 1).sum()
    seeds, negatives = items[queries.ends - 1], rng.choice(graph.item_count, (len(queries), negative_count), p=shares)
    while (is_seed := negatives == seeds[:, None]).any():
        negatives[is_seed] = rng.choice(graph.item_count, is_seed.sum(), p=shares)
    return seeds, np.column_stack([items[queries.ends], negatives])


def _fit_methods(
    folds: list[recommend.Fold], fields: ItemFields, config: RelatedConfig, rng: np.random.Generator
) -> dict[str, _Method]:
    from adwhy.tasks.related.torch_m3oe import fit_m3oe

    fold_inputs = (
        build_pair_inputs(fold.graph, fields, *_sample_pairs(fold.graph, fold.queries, _NEGATIVE_COUNT, rng))
        for fold in folds
    )
    inputs = PairInputs(*map(np.concatenate, zip(*fold_inputs, strict=True)))
    all_experts: list[ExpertName] = list(get_args(ExpertName))
    experts_by_method = {_NETWORK: all_experts}
    if config.ablations:
        experts_by_method |= {
            f"without_{name}": [other for other in all_experts if other != name] for name in all_experts
        }
    code_count = int(fields.codes.max()) + 1
    networks = {
        name: _Method(fields, fit_m3oe(inputs, code_count, experts, config.seed))
        for name, experts in experts_by_method.items()
    }
    return {_BASELINE: _Method(fields), **networks}


def _backtest_methods(
    methods: dict[str, _Method],
    suggester: Suggester,
    training: Sequences,
    graph: ItemGraph,
    queries: Queries,
    rng: np.random.Generator,
) -> list[RelatedAccuracy]:
    seeds, candidates = _sample_pairs(graph, queries, _TEST_NEGATIVE_COUNT, rng)
    users = factorize_values(queries.users)

    def estimate_mean(values: Floats) -> Estimate:
        """A user's events are not independent."""
        return estimate_ratio(compute_group_sum(values, users), compute_group_sum(np.ones(len(users)), users))

    aucs, accuracies = {}, []
    for name, method in methods.items():
        scores = method.build_scorer(training, graph, ranks_lists=False)(seeds, candidates)
        aucs[name] = (1 + np.sign(scores[:, :1] - scores[:, 1:]).mean(axis=1, dtype=float)) / 2
        take_rate = _observe_lists(method, suggester, training, graph, queries)[1].mean()
        auc, gain = clip_interval(estimate_mean(aucs[name]), 0, 1), estimate_mean(aucs[name] - aucs[_BASELINE])
        accuracies.append(RelatedAccuracy(method=name, auc=auc, auc_gain=gain, take_rate=take_rate))
    return accuracies


def _observe_lists(
    method: _Method, suggester: Suggester, training: Sequences, graph: ItemGraph, queries: Queries
) -> tuple[Floats, Bools]:
    """Return the trigger's features of each query's list, and whether the list holds the item taken next."""
    seeds, indices = np.unique(queries.sequences.items[queries.ends - 1], return_inverse=True)
    lists = suggester.suggest_items(graph, method.build_scorer(training, graph, ranks_lists=True), seeds).items
    is_taken = (lists[indices] == queries.sequences.items[queries.ends, None]).any(axis=1)
    return build_trigger_features(graph, seeds, lists)[indices], is_taken


def _measure_trigger(take_rates: Floats, is_taken: Bools, min_take_rate: float) -> TriggerAccuracy:
    is_shown = take_rates >= min_take_rate
    shown_rate, hidden_rate = (is_taken[mask].mean() if mask.any() else None for mask in (is_shown, ~is_shown))
    return TriggerAccuracy(
        auc=estimate_auc(is_taken, take_rates),
        shown_share=is_shown.mean(),
        shown_take_rate=shown_rate,
        hidden_take_rate=hidden_rate,
    )


def _build_table(
    item_ids: pl.Series, names: pl.Series, lists: Candidates, take_rates: Floats, min_take_rate: float
) -> pl.DataFrame:
    seeds, columns = np.nonzero(lists.items >= 0)
    items = lists.items[seeds, columns]
    table = pl.DataFrame(
        {
            "item": item_ids[seeds],
            "related_item": item_ids[items],
            "rank": columns + 1,
            "score": lists.scores[seeds, columns],
            "take_rate": take_rates[seeds].round(4),
            "show": take_rates[seeds] >= min_take_rate,
        }
    )
    return (
        table if names.equals(item_ids) else table.with_columns(item_name=names[seeds], related_item_name=names[items])
    )
