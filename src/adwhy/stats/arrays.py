"""Array types, and reductions over groups whose IDs are consecutive integers from 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def factorize_values(values: NDArray[Any]) -> Ints:
    """Number the distinct values from 0, without gaps."""
    return np.unique(values, return_inverse=True)[1]


def compute_group_sum(values: NDArray[Any], group_ids: Ints) -> Floats:
    """Sum `values`, shape (rows,), by group. The result has shape (groups,)."""
    return np.bincount(group_ids, values).astype(float)


def compute_group_mean(values: Floats, weights: Floats, group_ids: Ints) -> Floats:
    """Return each group's weighted mean, shape (groups,)."""
    return compute_group_sum(values * weights, group_ids) / compute_group_sum(weights, group_ids)


def center_within_groups(values: Floats, weights: Floats, group_ids: Ints) -> Floats:
    """Subtract from each value the weighted mean of its group."""
    return values - compute_group_mean(values, weights, group_ids)[group_ids]


def compute_ranks(values: NDArray[Any]) -> Floats:
    """Rank from 1, averaging ties. This avoids `scipy.stats.rankdata`, whose import takes 0.25 s."""
    _, inverse_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[inverse_indices])


def concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate the ranges [start, start + length)."""
    return np.asarray(np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum()))


def divide_or_default(numerators: Floats, denominators: Floats, default: float = 0.0) -> Floats:
    """Divide elementwise, giving `default` where the denominator is not positive."""
    return np.asarray(
        np.divide(numerators, denominators, out=np.full(denominators.shape, float(default)), where=denominators > 0)
    )


def compute_group_argmax(values: Floats, group_ids: Ints) -> Ints:
    """Return the index of each group's maximum, shape (groups,). Ties take the lowest index."""
    sorted_indices = np.lexsort((-values, group_ids))
    _, group_starts = np.unique(group_ids[sorted_indices], return_index=True)
    return sorted_indices[group_starts]


def fit_two_way_rates(
    total: Floats, exposure: Floats, row_ids: Ints, column_ids: Ints, iteration_count: int = 20
) -> tuple[Floats, Floats]:
    """Fit the Poisson model rate = row factor x column factor by iterative proportional fitting."""
    column_factors: Floats = np.ones(column_ids.max() + 1)
    row_totals, column_totals = compute_group_sum(total, row_ids), compute_group_sum(total, column_ids)
    for _ in range(iteration_count):
        row_factors = divide_or_default(row_totals, compute_group_sum(exposure * column_factors[column_ids], row_ids))
        column_factors = divide_or_default(
            column_totals, compute_group_sum(exposure * row_factors[row_ids], column_ids)
        )
    return row_factors, column_factors


def widen_float16(values: Floats) -> Floats:
    """Convert finite float16 `values` to float32, exactly and about four times as fast as `astype`."""
    bits = np.left_shift(values.view(np.int16), 13, dtype=np.int32)
    bits &= ~0x70000000  # Sign extension set these exponent bits.
    widened = bits.view(np.float32)
    widened *= np.float32(2.0**112)  # The exponent biases are 127 and 15.
    return widened
