"""Divide a result's error rate among its dimensions and correlated metrics."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from adwhy.stats.arrays import Floats

_FORMAT_WEIGHT = 3
"""The weight of the Format tag relative to any other dimension: it is the main choice in making a creative."""
_MIN_P_VALUE = 1e-15


def compute_dimension_weight(names: Sequence[str]) -> int:
    """Return a breakdown's weight in a weighted Bonferroni correction. No outcome affects it."""
    return _FORMAT_WEIGHT if "Format" in names else 1


def correlate_metrics(cluster_scores: Sequence[Floats | None]) -> list[float]:
    """Return each metric's largest absolute correlation with an earlier metric, for all metrics but the first.

    Each array holds one group's scores by cluster code; omitted trailing clusters are zero. None is uncorrelated.
    """
    return [
        max(_correlate_scores(scores, earlier_scores) for earlier_scores in cluster_scores[:index])
        for index, scores in enumerate(cluster_scores)
        if index > 0
    ]


def _correlate_scores(first: Floats | None, second: Floats | None) -> float:
    if first is None or second is None:
        return 0.0
    norm_product = math.sqrt((first @ first) * (second @ second))
    return min(abs(float(first[: len(second)] @ second[: len(first)])) / max(norm_product, 1e-12), 1.0)


def count_effective_tests(p_value: float, correlations: Sequence[float]) -> float:
    """Bound the probability that any of several normal tests reaches the two-sided `p_value`, as a multiple of it.

    `correlations` are the edges of a spanning tree of the tests (Hunter 1976), each bounded as by Efron (1997).
    The result is between 1, for identical tests, and the number of tests, which is the Bonferroni factor.
    """
    normal = NormalDist()
    p_value = min(max(p_value, _MIN_P_VALUE), 0.5)
    z = -normal.inv_cdf(p_value / 2)
    tail_ratio = 2 * normal.pdf(z) / z / p_value
    return 1 + sum(
        min(tail_ratio * (2 * normal.cdf(z * math.acos(correlation) / 2) - 1), 1) if correlation else 1
        for correlation in correlations
    )
