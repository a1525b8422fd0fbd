"""Gaussian process regression within comparison groups."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy  # Loads its submodules lazily.

from adwhy.stats.arrays import Floats, center_within_groups
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import add_fitted_intercepts, find_step_size, linearize_within_groups

KernelOperator = Callable[[Floats], Floats]
"""Multiplies a vector of shape (creatives,) by the kernel matrix."""
_PROBE_COUNT = 8
_HEAVY_TAIL_STD = 0.7
"""Beyond this, rates differ tenfold or more, and the working residuals of the few highest would decide the fit."""


def fit_dual_coefficients(
    observed: Observations, offset: Floats, kernels: Sequence[KernelOperator], variance_shares: Sequence[float]
) -> Floats:
    """Fit dual coefficients, shape (kernels, creatives). A prediction is their dot product with the kernel values.

    Each kernel's prior variance is its share of the within-group variance that `offset` leaves. Every creative must be
    in `compute_comparable_mask`.
    """
    group_ids, row_count = observed.group_ids, len(offset)
    residual, precision, random_effect_std = linearize_within_groups(observed, offset)
    sqrt_precision = np.sqrt(precision)
    if observed.family.is_count and random_effect_std > _HEAVY_TAIL_STD:
        linear_predictor = add_fitted_intercepts(observed, offset, random_effect_std)
        scores = observed.compute_normal_scores(linear_predictor, random_effect_std)
        residual = scores * np.sqrt(observed.weights) / sqrt_precision

    # Estimate each kernel's within-group variance from its trace along random contrasts (Hutchinson's estimator).
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBE_COUNT, row_count))
    probes = [center_within_groups(row, np.ones(row_count), group_ids) for row in signs]
    traces = np.array([sum(probe @ kernel(probe) for probe in probes) for kernel in kernels])
    variances = traces / np.sum(np.square(probes))
    scales = np.where(
        variances > 1e-4, np.array(variance_shares) * random_effect_std**2 / np.maximum(variances, 1e-4), 0
    )

    def to_dual_coefficients(whitened_values: Floats) -> Floats:
        return precision * center_within_groups(whitened_values / sqrt_precision, precision, group_ids)

    def apply_covariance(whitened_values: Floats) -> Floats:
        coefficients = to_dual_coefficients(whitened_values)
        effects = np.sum([scale * kernel(coefficients) for scale, kernel in zip(scales, kernels, strict=True)], axis=0)
        return whitened_values + sqrt_precision * center_within_groups(effects, precision, group_ids)

    operator = scipy.sparse.linalg.LinearOperator((row_count, row_count), apply_covariance, dtype=float)
    whitened_residual = sqrt_precision * center_within_groups(residual, precision, group_ids)
    solution, _ = scipy.sparse.linalg.cg(operator, whitened_residual, rtol=1e-3, maxiter=200)
    weights = np.outer(scales, to_dual_coefficients(solution))
    effect = np.sum([kernel(row) for kernel, row in zip(kernels, weights, strict=True)], axis=0)
    return weights * find_step_size(observed, offset, effect, random_effect_std)
