"""Student's t distribution by Wallace's (1959) normal approximation, since importing SciPy would slow the command."""

import math

from adwhy.core.results import NORMAL_QUANTILE


def compute_t_p_value(statistic: float, degrees_of_freedom: float) -> float:
    """Return the two-sided p-value."""
    z = math.sqrt(degrees_of_freedom * math.log1p(statistic**2 / degrees_of_freedom))
    return math.erfc(z * _compute_correction(degrees_of_freedom) / math.sqrt(2))


def compute_t_inflation(degrees_of_freedom: float) -> float:
    """Return the width of a t interval relative to a normal one."""
    z = NORMAL_QUANTILE / _compute_correction(degrees_of_freedom)
    return math.sqrt(degrees_of_freedom * math.expm1(z**2 / degrees_of_freedom)) / NORMAL_QUANTILE


def _compute_correction(degrees_of_freedom: float) -> float:
    return (8 * degrees_of_freedom + 1) / (8 * degrees_of_freedom + 3)
