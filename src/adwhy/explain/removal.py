"""Leave-one-out attribution: a part's effect is the drop in score when it is masked."""

from collections.abc import Sequence

import numpy as np

from adwhy.explain.game import Game, Query
from adwhy.stats.arrays import Floats


def compute_removal_effects(game: Game, removals: Sequence[Query]) -> Floats:
    """Return the unmasked score minus the masked score for each removal, shape (removal_count,)."""
    row_count = len(game.parts)
    scores = game.score_masked([*(Query(row_index, ()) for row_index in range(row_count)), *removals])
    unmasked_scores, masked_scores = np.split(scores, [row_count])
    return unmasked_scores[[removal.row_index for removal in removals]] - masked_scores


def compute_leave_one_out_effects(game: Game) -> list[Floats]:
    """Return one array per row, shape (part_count,)."""
    part_counts = [len(parts) for parts in game.parts]
    removals = [Query(row_index, (index,)) for row_index, count in enumerate(part_counts) for index in range(count)]
    return np.split(compute_removal_effects(game, removals), np.cumsum(part_counts)[:-1])
