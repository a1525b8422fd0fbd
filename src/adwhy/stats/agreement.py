"""Measures of agreement between two sets of scores, such as two attributions of one text."""

import numpy as np

from adwhy.stats.arrays import Bools, Floats, compute_ranks


def compute_pearson_correlation(first_values: Floats, second_values: Floats) -> float:
    """Return the correlation, or 0 if either input is constant and so gives no ordering."""
    if any(np.ptp(values) <= 1e-6 * np.abs(values).max() for values in (first_values, second_values)):
        return 0.0
    return float(np.corrcoef(first_values, second_values)[0, 1])


def compute_spearman_correlation(first_values: Floats, second_values: Floats) -> float:
    return compute_pearson_correlation(compute_ranks(first_values), compute_ranks(second_values))


def compute_precision_recall_areas(positive_mask: Bools, scores: Floats) -> tuple[float, float]:
    """Return the area under the precision-recall curve by trapezoids (AUPRC) and by steps (average precision)."""
    # scikit-learn's function takes a second to import and a millisecond for each text.
    threshold_ids = np.unique(-scores, return_inverse=True)[1]
    positive_counts = np.bincount(threshold_ids, positive_mask)
    precision = np.append(1, positive_counts.cumsum() / np.bincount(threshold_ids).cumsum())
    recall_steps = positive_counts / positive_counts.sum()
    return float(recall_steps @ (precision[:-1] + precision[1:]) / 2), float(recall_steps @ precision[1:])
