"""Select columns that correlate with a target, with the false discovery rate controlled."""

import numpy as np
from scipy.special import ndtri, stdtr

from adwhy.stats.arrays import Bools, Floats
from adwhy.stats.rate_comparison import find_significance_threshold

_FALSE_DISCOVERY_RATE = 0.1
_MIN_MINORITY_COUNT = 3
"""A column that differs from its median in fewer rows is not tested."""


def screen_columns(columns: Floats, targets: Floats) -> Bools:
    """Return a mask of `columns`, shape (rows, column_count), that correlate with any of `targets`, (rows, count).

    Targets become normal scores, for which the t-test is valid however skewed a column is.
    """
    row_count = len(columns)
    is_testable = (columns != np.median(columns, axis=0)).sum(axis=0) >= _MIN_MINORITY_COUNT
    targets = targets[:, np.ptp(targets, axis=0) > 0]
    scores = ndtri((targets.argsort(axis=0).argsort(axis=0) + 0.5) / row_count)
    centered = columns[:, is_testable] - columns[:, is_testable].mean(axis=0)
    correlations = (centered / np.linalg.norm(centered, axis=0)).T @ (scores / np.linalg.norm(scores, axis=0))
    t_values = np.abs(correlations) * np.sqrt((row_count - 2) / np.maximum(1 - correlations**2, 1e-12))
    p_values, is_selected = 2 * stdtr(row_count - 2, -t_values), is_testable.copy()
    threshold = find_significance_threshold(p_values.ravel(), _FALSE_DISCOVERY_RATE)
    is_selected[is_testable] = (p_values <= threshold).any(axis=1)
    return np.asarray(is_selected)
