"""Batches that keep comparison groups intact, since creatives are compared only within their group."""

from math import inf

import numpy as np

from adwhy.stats.arrays import Ints, factorize_values


def sample_group_batches(
    row_indices: Ints, group_ids: Ints, batch_size: int, rng: np.random.Generator, max_row_count: float = inf
) -> list[Ints]:
    """Shuffle `row_indices` into batches of `batch_size` to twice that many rows. The last may be smaller.

    Only a group larger than `batch_size` is split, at random. Sampling stops once `max_row_count` rows are reached.
    """
    group_ids = factorize_values(group_ids)
    group_positions = rng.permutation(group_ids.max() + 1)[group_ids]
    order = np.lexsort((rng.random(len(row_indices)), group_positions))
    group_ends = np.cumsum(np.bincount(group_positions))[group_positions[order]]
    batches, start = [], 0
    while start < min(len(row_indices), max_row_count):
        end = min(start + batch_size, len(row_indices))
        if group_ends[end - 1] <= end + batch_size:
            end = group_ends[end - 1]
        batches.append(row_indices[order[start:end]])
        start = end
    return batches
