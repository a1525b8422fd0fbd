"""Harrell's concordance index in O(n log n) time and O(n) memory."""

import numpy as np

from adwhy.stats.arrays import Bools, Floats, Ints, factorize_values


def compute_concordance_index(durations: Floats | Ints, event_mask: Bools, scores: Floats) -> float | None:
    """Return the share of comparable pairs in which the row that survives longer has the higher score.

    Tied scores count half. Two simultaneous events are not comparable, and a row censored at that time outlasts both.
    Return None if no pair is comparable.
    """
    row_count = len(durations)
    if not event_mask.any():
        return None
    ranks = factorize_values(scores)
    time_ranks = 2 * factorize_values(durations) + ~event_mask
    # Scores descend within a time, so that two simultaneous events never count as concordant.
    keys = np.sort(time_ranks * row_count + (row_count - 1 - ranks))
    time_ranks, ranks, event_mask = keys // row_count, row_count - 1 - keys % row_count, keys // row_count % 2 == 0
    pair_count = int((row_count - _find_run_ends(time_ranks))[event_mask].sum())
    if not pair_count:
        return None
    score_keys = np.sort(ranks * row_count + np.arange(row_count - 1, -1, -1))
    score_order = row_count - 1 - score_keys % row_count
    later_tie_counts = np.arange(row_count) - (row_count - _find_run_ends(score_keys[::-1] // row_count))[::-1]
    simultaneous_tie_counts = _find_run_ends(keys) - np.arange(row_count) - 1
    tie_count = int(later_tie_counts[event_mask[score_order]].sum() - simultaneous_tie_counts[event_mask].sum())
    ranks[score_order] = np.arange(row_count)  # Break ties: of two equal scores, the later ranks lower.
    return (_count_ascending_pairs(ranks, event_mask) + tie_count / 2) / pair_count


def _find_run_ends(values: Ints) -> Ints:
    """Return, for each index, the exclusive end of its run of equal values."""
    ends = np.append(np.flatnonzero(values[1:] != values[:-1]) + 1, len(values))
    return np.repeat(ends, np.diff(ends, prepend=0))


def _count_ascending_pairs(ranks: Ints, event_mask: Bools) -> int:
    """Count the pairs of an event row and a later row of higher rank. `ranks` must be a permutation.

    Each pair is counted at the highest bit in which its ranks differ. A stable partition by each bit in turn keeps the
    ranks with a common prefix in one block, in order, and padding to a power of two makes the blocks equal.
    """
    bit_count = max(1, (len(ranks) - 1).bit_length())
    padding = np.arange(len(ranks), 2**bit_count)
    values = np.concatenate([2 * padding, 2 * ranks + event_mask]).astype(np.uint32)
    low_offsets = np.arange(len(values) // 2)
    pair_count = 0
    for bit in reversed(range(bit_count)):
        high_mask = (values & (2 << bit)) != 0
        low_indices = np.flatnonzero(~high_mask)
        low_values = values[low_indices]
        highs_to_block_end = ((low_offsets >> bit) + 1) << bit
        pair_count += int(((highs_to_block_end - (low_indices - low_offsets)) * (low_values & 1)).sum())
        values = np.concatenate([low_values, values.compress(high_mask)])
    return pair_count
