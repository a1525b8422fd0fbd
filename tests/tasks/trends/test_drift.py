from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.stats.listwise_ranker import fit_listwise_ranker
from adwhy.tasks.trends.drift.embeddings import _compute_softmax_gradients, fit_embeddings
from adwhy.tasks.trends.drift.graph import TemporalGraph
from adwhy.tasks.trends.drift.link_features import LinkFeaturizer
from adwhy.tasks.trends.drift.link_prediction import compute_filtered_ranks

EVENT_OPTIONS = {"source": "audience", "target": "product", "days": 7, "seed": 1}


def build_graph(facts, entity_count):
    """`facts` are (subject, relation, object, day), and a period has ten days."""
    subjects, relations, objects, days = np.array(facts).T
    return TemporalGraph(subjects, relations, objects, days, days // 10, entity_count, 2).add_inverse_facts()


@pytest.fixture(scope="module")
def events():
    """Each audience mostly buys its own product, until audience 0 turns to product 3 in the last of three weeks."""
    generator = np.random.default_rng(0)
    audiences, days = generator.integers(6, size=900), generator.integers(21, size=900)
    favorites = np.where((audiences == 0) & (days >= 14), 3, audiences)
    products = np.where(generator.random(900) < 0.8, favorites, generator.integers(6, size=900))
    return pl.DataFrame(
        {
            "Date": [date(2026, 6, 1) + timedelta(int(day)) for day in days],
            "audience": [f"audience {index}" for index in audiences],
            "product": [f"product {index}" for index in products],
        }
    )


@pytest.fixture(scope="module")
def result(events):
    return adwhy.trends(events, **EVENT_OPTIONS)


def test_planted_switch_forms_fades_and_is_forecast(result):
    trends = result.associations.select("source", "target", "trend").rows()
    forecasts = {forecast.source.value: forecast.target.value for forecast in result.drift.forecasts}

    assert {("audience 0", "product 3", "forming"), ("audience 0", "product 0", "fading")} <= set(trends)
    assert forecasts == {f"audience {index}": f"product {index or 3}" for index in range(6)}
    assert result.drift.movements[0].entity.value == "audience 0"
    assert min(score.mrr for score in result.drift.backtest) > 0.6


def test_embeddings_depend_on_no_later_period(events, result):
    earlier = adwhy.trends(events, until="2026-06-14", **EVENT_OPTIONS).embeddings
    columns = ["entity", "last_day", "embedding_sd", "x1"]

    assert earlier.select(columns).equals(
        result.embeddings.filter(pl.col("last_day") <= date(2026, 6, 14)).select(columns)
    )


def test_uncertainty_falls_with_facts_and_grows_without():
    facts = [(0, 0, 1, 0)] * 80 + [(2, 0, 3, 0)] * 80 + [(4, 0, 5, 0)]
    first, second = fit_embeddings(build_graph(facts, 6), 2, seed=0)

    assert first.variances[0] < first.variances[4]
    assert second.variances[0] > first.variances[0]
    assert np.array_equal(first.means, second.means)


def test_softmax_gradients_match_finite_differences():
    arrays = [np.random.default_rng(seed).normal(size=(3, 4)) / 2 for seed in range(3)]

    def compute_loss(queries, objects, negatives):
        distances = np.linalg.norm(queries - objects, axis=1)[:, None] - np.linalg.norm(
            queries[:, None] - negatives, axis=2
        )
        return np.log1p(2 * np.exp(3 * distances).sum(axis=1)).sum()

    for array, gradient in zip(arrays, _compute_softmax_gradients(*arrays, np.ones((3, 3), bool), 2), strict=True):
        loss = compute_loss(*arrays)
        array[1, 2] += 1e-6
        assert (compute_loss(*arrays) - loss) / 1e-6 == pytest.approx(gradient[1, 2], abs=1e-4)


def test_ranks_weigh_recency_and_filter_only_same_day_answers():
    known = build_graph([(0, 0, 1, 0), (0, 0, 1, 1), (0, 0, 2, 9), (0, 1, 3, 9)], 6)
    queries = build_graph([(0, 0, 1, 10), (0, 0, 1, 11), (0, 0, 2, 11), (0, 0, 5, 12)], 6)
    featurizer = LinkFeaturizer(known, fit_embeddings(known, 1, seed=0))

    # The last answer is behind the four entities that have facts, and ties with the other one.
    assert compute_filtered_ranks(featurizer, None, queries, queries)["counts"][:4].tolist() == [2, 1, 1, 5.5]


def test_ranker_needs_hidden_layer_for_interaction():
    features = np.random.default_rng(0).standard_normal((600, 5, 2), np.float32)
    best = features.prod(axis=2).argmax(axis=1)
    rankers = (
        fit_listwise_ranker(features[:400], np.eye(5)[best[:400]], np.ones((400, 5), bool), size, 30, 0)
        for size in (0, 16)
    )
    linear, network = (
        np.mean(ranker.compute_scores(features[400:]).argmax(axis=1) == best[400:]) for ranker in rankers
    )

    assert linear < 0.4 < 0.7 < network
