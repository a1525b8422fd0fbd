"""Group rows that share a value, directly or through other rows."""

import numpy as np
import polars as pl

from adwhy.stats.arrays import Ints, factorize_values


def find_connected_rows(columns: list[pl.Series]) -> Ints:
    """Return each row's component ID, shape (row_count,). Equal cells connect rows, even across columns."""
    row_count, cells = len(columns[0]), pl.concat(columns)
    row_nodes = cells.is_not_null().arg_true().to_numpy() % row_count
    value_nodes = row_count + factorize_values(cells.drop_nulls().to_numpy())
    return factorize_values(_find_root_nodes(row_nodes, value_nodes, row_count + len(cells))[:row_count])


def _find_root_nodes(source_nodes: Ints, target_nodes: Ints, node_count: int) -> Ints:
    """Return the lowest node of each node's component, shape (node_count,), given edges of shape (edge_count,).

    This vectorized union-find avoids `scipy.sparse.csgraph`, whose import takes longer than reading a large export.
    """
    parents = np.arange(node_count)
    while not np.array_equal(source_roots := parents[source_nodes], target_roots := parents[target_nodes]):
        np.minimum.at(parents, np.maximum(source_roots, target_roots), np.minimum(source_roots, target_roots))
        while not np.array_equal(grandparents := parents[parents], parents):
            parents = grandparents
    return parents
