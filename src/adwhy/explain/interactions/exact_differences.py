"""Exact mixed finite differences of a game at the unmasked row."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from adwhy.explain.game import Game, Query
from adwhy.explain.interactions.sets import IndexSet, iterate_subsets


def list_sets_up_to_pairs(part_count: int) -> list[IndexSet]:
    """List the 1 + p + p(p - 1)/2 masked sets that the second differences of p parts need."""
    return [index_set for size in range(3) for index_set in combinations(range(part_count), size)]


def score_masked_sets(game: Game, row_index: int, masked_index_sets: Sequence[IndexSet]) -> dict[IndexSet, float]:
    """Return the row's score with each set of parts masked."""
    scores = game.score_masked([Query(row_index, index_set) for index_set in masked_index_sets])
    return dict(zip(masked_index_sets, scores.tolist(), strict=True))


def compute_mixed_difference(scores: Mapping[IndexSet, float], index_set: IndexSet) -> float:
    """Return the joint effect of `index_set` beyond that of its proper subsets. `scores` are by masked set."""
    return sum(-scores[subset] if len(subset) % 2 else scores[subset] for subset in iterate_subsets(index_set))
