"""Explain a long text within a query budget: group it into passages, and split only the strongest ones."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from math import ceil

import numpy as np

from adwhy.core.results import Part
from adwhy.explain.game import Query
from adwhy.explain.grouped_game import GroupedGame
from adwhy.explain.removal import compute_removal_effects
from adwhy.stats.arrays import Floats

Passage = Sequence[range]
"""The word ranges of its phrases."""


def group_into_passages(game: GroupedGame, max_part_counts: Sequence[int]) -> GroupedGame:
    """Coarsen each row that has more parts than its entry in `max_part_counts`.

    A third of that budget scores the row's passages, which leaves two thirds as the number of its parts.
    """
    passages_by_row = {
        row_index: _split_passages(parts, game.part_ranges[row_index], max(max_part_counts[row_index] // 3, 1))
        for row_index, parts in enumerate(game.parts)
        if len(parts) > max_part_counts[row_index]
    }
    if not passages_by_row:
        return game
    part_ranges = list(game.part_ranges)
    removals: list[Query] = []
    for row_index, passages in passages_by_row.items():
        part_ranges[row_index] = list(map(_merge_ranges, passages))
        removals += [Query(row_index, (index,)) for index in range(len(passages))]
    effects = compute_removal_effects(replace(game, part_ranges=part_ranges), removals)
    effects_by_row = np.split(effects, np.cumsum([len(passages) for passages in passages_by_row.values()])[:-1])
    for (row_index, passages), row_effects in zip(passages_by_row.items(), effects_by_row, strict=True):
        extra_part_budget = max_part_counts[row_index] - 2 * len(passages)
        part_ranges[row_index] = _refine_strongest_passages(passages, row_effects, extra_part_budget)
    return replace(game, part_ranges=part_ranges)


def _split_passages(parts: Sequence[Part], part_ranges: Sequence[range], passage_count: int) -> list[Passage]:
    """Split into about `passage_count` passages, each within one cell. Parts that are not words stay single."""
    passage_size = ceil(len(parts) / passage_count)
    passages: list[Passage] = []
    for (_, is_text), indices in groupby(range(len(parts)), lambda index: (parts[index].column, parts[index].is_word)):
        cell_ranges, step = [part_ranges[index] for index in indices], passage_size if is_text else 1
        passages += [cell_ranges[start : start + step] for start in range(0, len(cell_ranges), step)]
    return passages


def _merge_ranges(passage: Passage) -> range:
    return range(passage[0].start, passage[-1].stop)


def _refine_strongest_passages(passages: Sequence[Passage], effects: Floats, extra_part_budget: int) -> list[range]:
    """Split passages into their phrases, strongest first, while that adds at most `extra_part_budget` parts."""
    sorted_indices = np.argsort(-np.abs(effects), kind="stable")
    extra_part_counts = np.cumsum([len(passages[index]) - 1 for index in sorted_indices])
    refined_indices = set(sorted_indices[extra_part_counts <= extra_part_budget].tolist())
    return [
        part_range
        for index, passage in enumerate(passages)
        for part_range in (passage if index in refined_indices else [_merge_ranges(passage)])
    ]
