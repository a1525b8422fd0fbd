"""Cubic B-splines, without the import of `scipy.interpolate`, which takes longer than a search for interactions."""

import numpy as np

from adwhy.stats.arrays import Floats

_DEGREE = 3


def build_spline_basis(values: Floats, knots: Floats) -> Floats:
    """Evaluate de Boor's recurrence, shape (value_count, knot_count + 2). `knots` increase and span `values`."""
    intervals = np.searchsorted(knots[1:-1], values, side="right")
    padded_knots = np.pad(knots, _DEGREE, mode="edge")
    weights = np.ones((1, len(values)))
    for degree in range(1, _DEGREE + 1):
        ends = intervals + _DEGREE + 1 + np.arange(degree)[:, None]
        shares = (values - padded_knots[ends - degree]) / (padded_knots[ends] - padded_knots[ends - degree])
        weights = np.pad(weights * (1 - shares), [(0, 1), (0, 0)]) + np.pad(weights * shares, [(1, 0), (0, 0)])
    basis = np.zeros((len(values), len(knots) + _DEGREE - 1), dtype=np.float32)
    basis[np.arange(len(values)), intervals + np.arange(_DEGREE + 1)[:, None]] = weights
    return basis
