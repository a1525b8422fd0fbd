"""The attribution algorithms on games with known values."""

from itertools import permutations
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from adwhy.core.results import Part
from adwhy.explain.game import Query
from adwhy.explain.grouped_game import GroupedGame
from adwhy.explain.lime import compute_kernel_weights, compute_lime_effects, sample_neighborhood
from adwhy.explain.passages import group_into_passages
from adwhy.explain.removal import compute_leave_one_out_effects, compute_removal_effects
from adwhy.explain.shapley import compute_shapley_values
from adwhy.tasks.audit.faithfulness import compute_faithfulness


class MaskGame:
    """One row of one-letter words, scored by any function of the keep mask."""

    def __init__(self, part_count, score_mask):
        self.parts = [[Part("text", "a", 2 * index, 2 * index + 1) for index in range(part_count)]]
        self.score_mask, self.query_count = score_mask, 0

    def score_masked(self, queries):
        self.query_count += len(queries)
        indices = np.arange(len(self.parts[0]))
        return np.array([self.score_mask(~np.isin(indices, query.masked_indices)) for query in queries], dtype=float)


class ProductGame:
    """Rows of numbers, scored by the product of those that are not masked."""

    def __init__(self, rows):
        self.rows, self.parts = rows, [[Part("x", str(number)) for number in row] for row in rows]

    def score_masked(self, queries):
        return np.array([prod(np.delete(self.rows[index], masked).tolist()) for index, masked in queries], dtype=float)


def make_rng():
    return np.random.default_rng(0)


def group_words(game, max_part_count):
    word_count = len(game.parts[0])
    word_ranges = [range(index, index + 1) for index in range(word_count)]
    return group_into_passages(GroupedGame(game, [{"text": "a " * word_count}], [word_ranges]), [max_part_count])


def test_removal_effects_are_drops_in_any_score():
    game = ProductGame([[2, 3, 5], [], [7]])
    assert [effects.tolist() for effects in compute_leave_one_out_effects(game)] == [[15, 20, 24], [], [6]]
    assert compute_removal_effects(game, [Query(0, (0, 1))]).tolist() == [25]


@given(st.integers(0, 5), st.integers(0, 99))
def test_shapley_values_equal_the_mean_over_every_order(part_count, seed):
    scores = np.random.default_rng(seed).normal(size=2**part_count)
    orders, expected = list(permutations(range(part_count))), np.zeros(part_count)
    for order in orders:
        expected[list(order)] += np.diff(scores[np.cumsum([0, *(2**index for index in order)])]) / len(orders)
    game = MaskGame(part_count, lambda mask: scores[mask @ 2 ** np.arange(part_count)])
    assert compute_shapley_values(game, 0, 64, make_rng()) == pytest.approx(expected)


def test_sampled_shapley_values_split_a_product_equally_and_preserve_the_sum():
    coefficients = make_rng().normal(size=20)
    game = MaskGame(20, lambda mask: mask @ coefficients + 3 * mask[:3].all())
    values = compute_shapley_values(game, 0, 1000, make_rng())
    assert values == pytest.approx(coefficients + (np.arange(20) < 3), abs=0.15)
    assert values.sum() == pytest.approx(coefficients.sum() + 3)
    assert game.query_count <= 1002


def test_lime_matches_weighted_linear_regression():
    coefficients = make_rng().normal(size=15)
    game = MaskGame(15, lambda mask: np.tanh(mask @ coefficients))
    keep_mask, weights = sample_neighborhood(15, 500, make_rng())
    expected = LinearRegression().fit(keep_mask, np.tanh(keep_mask @ coefficients), weights).coef_
    assert compute_lime_effects(game, 0, 500, make_rng()) == pytest.approx(expected, abs=1e-3)


def test_lime_effects_of_constant_score_are_zero():
    assert compute_lime_effects(MaskGame(15, lambda _: 7), 0, 500, make_rng()) == pytest.approx(np.zeros(15), abs=1e-9)


def test_lime_kernel_decays_with_cosine_distance():
    weights = compute_kernel_weights(np.array([[1, 1, 1, 1], [1, 0, 0, 0]], bool))
    assert weights == pytest.approx([1, np.exp(-(0.5**2) / 0.25**2) ** 0.5])


@given(st.integers(1, 400), st.integers(24, 200))
def test_passages_cover_the_text_within_the_budget(word_count, max_part_count):
    game = MaskGame(word_count, lambda mask: mask.sum())
    passage_game = group_words(game, max_part_count)
    (effects,) = compute_leave_one_out_effects(passage_game)
    assert [index for indices in passage_game.part_ranges[0] for index in indices] == list(range(word_count))
    assert effects.tolist() == [len(part.text.split()) for part in passage_game.parts[0]]
    assert game.query_count <= max_part_count + 2
    assert word_count > max_part_count or len(effects) == word_count


def test_strongest_passage_is_split_into_words():
    passage_game = group_words(MaskGame(600, lambda mask: 5 * mask[417]), 100)
    ranges_and_effects = zip(passage_game.part_ranges[0], compute_leave_one_out_effects(passage_game)[0], strict=True)
    assert [(indices, effect) for indices, effect in ranges_and_effects if effect] == [(range(417, 418), 5)]


def test_faithfulness_of_additive_score_sums_the_top_effects():
    effects = np.arange(10.0)
    game = MaskGame(10, lambda mask: mask @ effects)
    comprehensiveness, sufficiency = compute_faithfulness(game, [effects], np.asarray)
    top_effect = np.mean([9, 9, 9, 9 + 8, 9 + 8 + 7 + 6 + 5])
    assert (comprehensiveness, sufficiency) == (pytest.approx([top_effect]), pytest.approx([45 - top_effect]))
