"""GLIDER (Tsang et al., ICLR 2020): the interactions that recur across a model's predictions."""

from collections import Counter
from heapq import nlargest
from itertools import combinations

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.explain.game import Game
from adwhy.explain.interactions.exact_differences import (
    compute_mixed_difference,
    list_sets_up_to_pairs,
    score_masked_sets,
)
from adwhy.explain.interactions.results import RecurringInteraction
from adwhy.explain.interactions.sets import IndexSet, generate_superset_candidates, select_top_maximal_sets

_MAX_PAIR_COUNT = 8
_MIN_RELATIVE_STRENGTH = 0.2
"""Relative to the row's largest second difference."""
_ROUNDING_TOLERANCE = 1e-4
"""Relative to the sum of the row's absolute first differences."""
_MIN_TRIPLE_STRENGTH = 0.75
"""Relative to the triple's strongest pair."""


def find_exact_interactions(game: Game, row_index: int) -> list[IndexSet]:
    """Return the row's strongest pairs by exact second differences, merged into triples by third differences."""
    part_count = len(game.parts[row_index])
    scores = score_masked_sets(game, row_index, list_sets_up_to_pairs(part_count))
    unmasked_score, masked_scores = scores[()], [scores[(index,)] for index in range(part_count)]
    strengths = {
        (i, j): abs(unmasked_score - masked_scores[i] - masked_scores[j] + scores[i, j])
        for i, j in combinations(range(part_count), 2)
    }
    min_strength = max(
        _MIN_RELATIVE_STRENGTH * max(strengths.values()),
        _ROUNDING_TOLERANCE * sum(abs(unmasked_score - score) for score in masked_scores),
    )
    strongest_pairs = nlargest(_MAX_PAIR_COUNT, strengths, key=strengths.__getitem__)
    pairs: list[IndexSet] = [pair for pair in strongest_pairs if strengths[pair] > min_strength]
    if triples := generate_superset_candidates(pairs):
        scores |= score_masked_sets(game, row_index, triples)

    def is_three_way_interaction(triple: IndexSet) -> bool:
        max_pair_strength = max(strengths[pair] for pair in combinations(triple, 2))
        return abs(compute_mixed_difference(scores, triple)) > _MIN_TRIPLE_STRENGTH * max_pair_strength

    interactions = [*pairs, *filter(is_three_way_interaction, triples)]
    return list(select_top_maximal_sets(dict.fromkeys(interactions, 1.0), _MAX_PAIR_COUNT))


def run_glider(game: Game, max_interaction_count: int) -> list[RecurringInteraction]:
    """Return the most frequent interactions first. Every row must have the same parts."""
    row_count = len(game.parts)
    counts: Counter[IndexSet] = Counter()
    with progress.track_progress(Message("crosses.search_progress"), row_count) as advance:
        for row_index in range(row_count):
            counts.update(find_exact_interactions(game, row_index))
            advance(1)
    return [
        RecurringInteraction(tuple(game.parts[0][index].column for index in index_set), count / row_count)
        for index_set, count in select_top_maximal_sets(counts, max_interaction_count).items()
    ]
