"""Each computation against brute force or another library."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.special import log_softmax
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score

import adwhy
from adwhy.data.event_log import EventColumns
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import read_event_log
from adwhy.tasks.recommend import ratings
from adwhy.tasks.recommend.accuracy import measure_lists
from adwhy.tasks.recommend.exposure import ExposureController, merge_lists
from adwhy.tasks.recommend.fitting import build_training_sequences
from adwhy.tasks.recommend.item_graph import fit_item_graph
from adwhy.tasks.recommend.long_tail import compute_rank_correlations, select_later_events
from adwhy.tasks.recommend.ranker import RankerWeights, compute_gradients
from adwhy.tasks.recommend.scorers import Candidates, TransitionScorer
from adwhy.tasks.recommend.sequences import remove_targets, select_test_queries
from adwhy.tasks.recommend.torch_naecf import fit_naecf


def read_sequences(frame):
    return build_training_sequences(read_event_log(frame, EventColumns(), ReaderConfig()))


@pytest.fixture(scope="module")
def sequences(shop):
    return read_sequences(shop.orders)


@pytest.fixture(scope="module")
def graph(sequences):
    return fit_item_graph(sequences, neighbor_count=200)


def test_ease_weights_equal_ridge_regression(sequences, graph):
    interactions = sequences.build_final_queries(np.arange(sequences.user_count)).seen_matrix.toarray()
    expected = Ridge(alpha=300, fit_intercept=False).fit(interactions[:, 1:], interactions[:, 0]).coef_
    assert graph.ease.toarray()[1:, 0] == pytest.approx(expected, abs=1e-5)


def test_transitions_equal_weighted_pair_counts(sequences, graph):
    counts = np.zeros((sequences.item_count,) * 2)
    for items in np.split(sequences.items, sequences.starts[1:-1]):
        for first, second in product(range(len(items)), repeat=2):
            if 0 < second - first <= 10:
                counts[items[first], items[second]] += 1 / (second - first)
    assert graph.forward.toarray() == pytest.approx(counts / (counts.sum(axis=1, keepdims=True) + 10), abs=1e-5)


def test_retrieval_equals_dense_search(sequences, graph):
    scorer, queries = TransitionScorer(graph), sequences.build_final_queries(np.arange(60))
    is_allowed = np.arange(graph.item_count) % 3 > 0
    scores = (queries.weigh_history(0.8) @ scorer.matrix).toarray() * is_allowed * (queries.seen_matrix.toarray() == 0)
    retrieved_scores = np.take_along_axis(scores, scorer.retrieve_items(queries, 5, is_allowed), axis=1)
    assert np.sort(retrieved_scores) == pytest.approx(np.sort(scores)[:, -5:], abs=1e-4)


def test_popularity_at_a_query_counts_only_earlier_events():
    days = [0, 100, 200, *[300] * 50]
    sequences = read_sequences(
        pl.DataFrame({"user": range(53), "item": ["a"] * 3 + ["b"] * 50, "time": np.array(days) * 86_400 + 10**9})
    )
    graph = fit_item_graph(sequences, 10)
    at_first_event, at_last_event, now = graph.trends[
        graph.find_trend_rows(np.array([*sequences.seconds[[0, -1]], np.inf])), 1
    ]
    assert at_last_event <= at_first_event < now


def test_backtest_holds_out_whole_last_order():
    rows = [
        (user, f"{user}-{step // 2}", item, step // 2) for user in range(4) for step, item in enumerate("abcdefghij")
    ]
    queries = select_test_queries(
        read_sequences(pl.DataFrame(rows, ["user", "order_id", "item", "time"], orient="row"))
    )

    assert queries.target_matrix.toarray().tolist() == [[0] * 8 + [1] * 2] * 4
    assert remove_targets(queries).items.tolist() == list(range(8)) * 4


def test_ndcg_equals_scikit_learn(sequences):
    rng = np.random.default_rng(0)
    queries = select_later_events(sequences, rng)
    scores = rng.random((len(queries), sequences.item_count))
    ndcg = measure_lists(queries, np.argsort(-scores)[:, :10]).ndcg
    assert ndcg.mean() == pytest.approx(ndcg_score(queries.target_matrix.toarray(), scores, k=10))


def test_ranker_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    weights = RankerWeights(rng.normal(size=(4, 3)), rng.normal(size=4), rng.normal(size=4))
    features, targets = rng.normal(size=(6, 3, 5)), np.eye(5)[rng.integers(5, size=6)]

    def compute_loss(weights):
        return -(targets * log_softmax(weights.output_weights @ weights.compute_hidden(features), axis=1)).sum() / 6

    for name, gradient in compute_gradients(weights, features, targets, np.zeros((6, 5)))._asdict().items():
        direction = 1e-6 * rng.normal(size=gradient.shape)
        moved = weights._replace(**{name: getattr(weights, name) + direction})
        assert compute_loss(moved) - compute_loss(weights) == pytest.approx((gradient * direction).sum(), rel=1e-3)


def test_pru_and_pri_equal_scipy():
    rng = np.random.default_rng(0)
    users, items, counts = np.repeat([0, 1], 6), np.tile(np.arange(6), 2), rng.permutation(6) + 1.0
    ranks = rng.permutation(40)[:12]
    expected_pru = -np.mean([spearmanr(counts, user_ranks).statistic for user_ranks in ranks.reshape(2, 6)])
    expected_pri = -spearmanr(counts, ranks.reshape(2, 6).mean(axis=0)).statistic
    assert compute_rank_correlations(users, items, ranks, counts) == pytest.approx((expected_pru, expected_pri))


def test_rescoring_lowers_bias_within_its_budget(shop):
    plain, rescored = (
        adwhy.recommend(shop.orders, method="transitions", interests=4, long_tail=share) for share in (None, 0.1)
    )
    curve = rescored.model.summary.long_tail
    before, after = curve.points[0], next(point for point in curve.points if point.strength == curve.strength)

    assert abs(after.pri) < before.pri / 2
    assert after.pru < before.pru
    assert after.ndcg >= 0.9 * before.ndcg
    assert rescored.lists.popular_share < plain.lists.popular_share - 0.03


def make_candidates(rng, user_count, scale):
    scores = -np.sort(-scale * rng.random((user_count, 1)) * rng.random((user_count, 4)))
    return Candidates(np.zeros(scores.shape, dtype=int), scores)


def test_exposure_choice_equals_exhaustive_search():
    rng = np.random.default_rng(0)
    popular, tail = make_candidates(rng, 4, scale=4), make_candidates(rng, 4, scale=1)

    def sum_scores(counts):
        return merge_lists(popular, tail, np.array(counts)).scores.sum()

    expected = max((counts for counts in product(range(5), repeat=4) if sum(counts) <= 4), key=sum_scores)
    assert tuple(ExposureController(0.25).choose_popular_counts(popular, tail)) == expected
    assert sum_scores(expected) > sum_scores([1] * 4)


def test_exposure_limit_holds_over_single_users_as_popularity_shifts():
    rng, controller = np.random.default_rng(0), ExposureController(0.25)
    for scale in (2, 8, 1):
        counts = [
            controller.choose_popular_counts(make_candidates(rng, 1, scale), make_candidates(rng, 1, 1))
            for _ in range(1_000)
        ]
        assert 0.18 < np.mean(counts) / 4 < 0.25 + 0.02
        assert np.std(counts) > 0.5


@pytest.mark.parametrize("limit", [0, 0.1, 1])
def test_lists_respect_popular_share(shop, recommendations, limit):
    result = recommendations.model.recommend(shop.orders, max_popular_share=limit)

    assert len(result.table) == 4_000
    assert result.lists.popular_share == pytest.approx(min(limit, recommendations.lists.popular_share), abs=0.01)
    assert result.lists.popular_share <= limit


def test_review_text_improves_ratings(shop):
    log = read_event_log(shop.orders, EventColumns(), ReaderConfig())
    biases, stacked, naecf = ratings.fit_rating_model(ratings.read_ratings(log, "rating", ("review",)), seed=0)[
        1
    ].methods

    assert max(stacked.rmse, naecf.rmse) < biases.rmse - 0.02
    assert np.sqrt(np.mean(np.square(biases.rmse_by_quarter))) == pytest.approx(biases.rmse, abs=0.005)


def test_naecf_learns_taste_that_only_reviews_state():
    """A user likes the items of its own kind, so no bias explains any rating."""
    rng = np.random.default_rng(0)
    users, items = np.tile(np.arange(200), 6), rng.integers(40, size=1_200)
    values = 2.0 + 2 * (users % 2 == items % 2)
    reviews = [
        [("jazz", "metal")[user % 2], "player", ("soft", "loud")[item % 2], "amp"]
        for user, item in zip(users, items, strict=True)
    ]
    data = ratings.Ratings(users, items, values, reviews, 200, 40)
    model = fit_naecf(
        data, ratings.RatingModel.from_biases(data, np.zeros(200), np.zeros(40)), values - values.mean(), seed=0
    )

    new_items = rng.integers(40, size=1_200)
    errors = model.predict_ratings(users, new_items) - (2 + 2 * (users % 2 == new_items % 2))
    assert np.sqrt(np.mean(errors**2)) < 0.6
