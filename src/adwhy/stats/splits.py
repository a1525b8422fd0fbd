"""Validation folds that keep the duplicates of a creative together."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from adwhy.stats.arrays import Ints, factorize_values

_SINGLE_FOLD_MIN_CREATIVE_COUNT = 1500
"""With this many creatives, one held-out quarter suffices. A smaller account needs most of its creatives tested."""
_GROUP_SPLIT_MIN_GROUP_COUNT = 15
_MIN_TRAINING_CREATIVE_COUNT = 6
_MIN_TIME_TESTED_SHARE, _SUFFICIENT_TESTED_COUNT, _SHORT_EXPORT_DAY_COUNT = 0.25, 100, 14
"""In a short export most ads already ran on its first day, and the few later ones have hardly been shown."""


@dataclass(frozen=True)
class Fold:
    train_indices: Ints
    test_indices: Ints
    cutoff_day: int | None = None
    """The first day that is excluded from training."""


def _compute_group_min(values: Ints, duplicate_ids: Ints) -> Ints:
    minima = np.full(duplicate_ids.max() + 1, values.max())
    np.minimum.at(minima, duplicate_ids, values)
    return minima


def build_grouped_folds(duplicate_ids: Ints, group_ids: Ints, fold_count: int, rng: np.random.Generator) -> list[Fold]:
    """Build random folds with equally many distinct creatives. If there are many groups, they stay together too."""
    duplicate_ids, group_ids = factorize_values(duplicate_ids), factorize_values(group_ids)
    ranks = rng.permutation(duplicate_ids.max() + 1)
    if group_ids.max() + 1 >= _GROUP_SPLIT_MIN_GROUP_COUNT:
        first_group_ranks = _compute_group_min(rng.permutation(group_ids.max() + 1)[group_ids], duplicate_ids)
        ranks = np.argsort(np.lexsort((ranks, first_group_ranks)))
    fold_count = min(fold_count, len(ranks))
    fold_ids = (ranks * fold_count // len(ranks))[duplicate_ids]
    return [
        Fold(np.flatnonzero(fold_ids != fold_id), np.flatnonzero(fold_ids == fold_id)) for fold_id in range(fold_count)
    ]


def build_time_folds(duplicate_ids: Ints, first_days: Ints) -> list[Fold]:
    """Build folds that each test the creatives launched in one period, after training on all earlier ones.

    Return no folds if too many creatives were launched on the same day.
    """
    duplicate_ids = factorize_values(duplicate_ids)
    launch_days = _compute_group_min(first_days, duplicate_ids)
    sorted_days = np.sort(launch_days)
    shares = [0.75] if len(launch_days) >= _SINGLE_FOLD_MIN_CREATIVE_COUNT else [0.3, 0.475, 0.65, 0.825]
    cutoffs = sorted({int(sorted_days[int(share * len(sorted_days))]) for share in shares})
    cutoffs = [day for day in cutoffs if (launch_days < day).sum() >= _MIN_TRAINING_CREATIVE_COUNT]
    if not cutoffs:
        return []
    row_launch_days = launch_days[duplicate_ids]
    return [
        Fold(
            np.flatnonzero(row_launch_days < start),
            np.flatnonzero((row_launch_days >= start) & (row_launch_days < end)),
            start,
        )
        for start, end in pairwise([*cutoffs, int(sorted_days[-1]) + 1])
    ]


def build_backtest_folds(
    duplicate_ids: Ints, group_ids: Ints, first_days: Ints | None, rng: np.random.Generator
) -> list[Fold]:
    """Build time folds if `first_days` allow it, else grouped folds."""
    distinct_count = len(np.unique(duplicate_ids))
    if first_days is not None and (folds := build_time_folds(duplicate_ids, first_days)):
        tested_count = sum(len(np.unique(duplicate_ids[fold.test_indices])) for fold in folds)
        has_enough_tested = tested_count >= min(_MIN_TIME_TESTED_SHARE * distinct_count, _SUFFICIENT_TESTED_COUNT)
        if has_enough_tested or np.ptp(first_days) >= _SHORT_EXPORT_DAY_COUNT:
            return folds
    folds = build_grouped_folds(duplicate_ids, group_ids, 4, rng)
    return folds[:1] if distinct_count >= _SINGLE_FOLD_MIN_CREATIVE_COUNT else folds
