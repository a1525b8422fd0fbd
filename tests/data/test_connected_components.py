import numpy as np
import polars as pl
import pytest
from scipy.sparse.csgraph import connected_components

from adwhy.data.connected_components import find_connected_rows


@pytest.mark.parametrize("value_count", [1, 100, 200, 1000])
def test_components_equal_scipy(value_count):
    rng = np.random.default_rng(value_count)
    cells = np.where(rng.random((2, 150)) < 0.1, np.nan, rng.integers(value_count, size=(2, 150)))
    adjacency = (cells[:, None, :, None] == cells[None, :, None, :]).any(axis=(0, 1))

    component_ids = find_connected_rows([pl.Series(column, nan_to_null=True) for column in cells])

    assert component_ids.tolist() == connected_components(adjacency, directed=False)[1].tolist()
