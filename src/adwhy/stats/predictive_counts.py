"""How surprising a count is under a forecast whose rate is itself uncertain."""

from functools import cache
from math import erfc, sqrt

import numpy as np

from adwhy.stats.arrays import Floats

_NODE_COUNT = 201
_MAX_EXACT_COUNT = 2000
"""Above this, the Poisson noise is treated as lognormal too."""


def compute_tail_probability(count: int, mean: float, log_std: float) -> float:
    """Return the smaller of P(X < count) and P(X > count), plus half of P(X = count), for a Poisson-lognormal X.

    The half makes a threshold of 5% reject about 10% of small counts too.
    """
    if count > _MAX_EXACT_COUNT:
        deviation = np.log(count / mean) + log_std**2 / 2
        return erfc(abs(deviation) / sqrt(2 * (log_std**2 + 1 / count))) / 2
    nodes, weights = _build_normal_grid()
    log_rates = np.log(mean) - log_std**2 / 2 + log_std * nodes
    counts = np.arange(count + 1)
    log_factorials = np.cumsum(np.log(np.maximum(counts, 1)))
    masses = np.exp(np.outer(counts, log_rates) - np.exp(log_rates) - log_factorials[:, None]) @ weights
    lower_tail = float(masses.sum() - masses[-1] / 2)
    return min(lower_tail, 1 - lower_tail)


@cache
def _build_normal_grid() -> tuple[Floats, Floats]:
    nodes = np.linspace(-5, 5, _NODE_COUNT)
    densities = np.exp(-(nodes**2) / 2)
    return nodes, densities / densities.sum()
