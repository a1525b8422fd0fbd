"""Ridge regression within comparison groups, with a separate penalty for each block of columns.

The penalties maximize the marginal likelihood (MacKay 1992), so none is tuned by hand, and an uninformative block is
shrunk to zero.
"""

from collections.abc import Sequence

import numpy as np
import scipy  # Loads its submodules lazily.

from adwhy.stats.arrays import Floats
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import (
    compute_comparable_mask,
    find_step_size,
    linearize_within_groups,
    whiten_within_groups,
)

_MAX_PENALTY_SAMPLE_SIZE = 800
"""Selecting the penalties takes cubic time in the row count, and this many rows suffice."""
_ITERATION_COUNT = 25


def fit_ridge_effects(observed: Observations, offset: Floats, blocks: Sequence[Floats]) -> list[Floats]:
    """Return the posterior mean effects beyond `offset`, on the link scale, of each block (creatives, columns)."""
    row_indices = np.flatnonzero(compute_comparable_mask(observed))
    if not len(row_indices):
        return [np.zeros(block.shape[1]) for block in blocks]
    observed, offset = observed.select_rows(row_indices), offset[row_indices]
    group_ids = observed.group_ids
    residual, precision, random_effect_std = linearize_within_groups(observed, offset)
    response = whiten_within_groups(residual[:, None], precision, group_ids)[:, 0].astype(np.float32)
    blocks = [whiten_within_groups(block[row_indices].astype(np.float32), precision, group_ids) for block in blocks]

    rng = np.random.default_rng(0)
    shuffled_indices = np.lexsort((rng.random(len(row_indices)), rng.permutation(group_ids.max() + 1)[group_ids]))
    sample_indices = shuffled_indices[:_MAX_PENALTY_SAMPLE_SIZE]
    intercept_count = len(np.unique(group_ids[sample_indices]))
    scales = _estimate_prior_scales(
        [block[sample_indices] for block in blocks], response[sample_indices], intercept_count
    )
    design = np.hstack([block * np.float32(scale) for block, scale in zip(blocks, scales, strict=True)])
    effects = scipy.sparse.linalg.lsqr(design, response, damp=1.0)[0]
    # `design` is whitened, so dividing by the root of the precision gives the effect on the link scale.
    effects *= find_step_size(observed, offset, design @ effects / np.sqrt(precision), random_effect_std)
    effects_by_block = np.split(effects, np.cumsum([block.shape[1] for block in blocks])[:-1])
    return [block_effects * scale for block_effects, scale in zip(effects_by_block, scales, strict=True)]


def _estimate_prior_scales(blocks: list[Floats], response: Floats, intercept_count: int) -> Floats:
    """Return each block's prior standard deviation over the noise's, after `intercept_count` fitted intercepts."""
    kernels = np.stack([block @ block.T for block in blocks]).astype(float).reshape(len(blocks), -1)
    mean_diagonals, row_count = kernels[:, :: len(response) + 1].mean(axis=1), len(response)
    noise_variance = float(np.mean(response**2)) + 1e-12
    variances = np.where(
        mean_diagonals > 1e-9, 0.3 * noise_variance / len(blocks) / np.maximum(mean_diagonals, 1e-9), 0
    )
    for _ in range(_ITERATION_COUNT):
        inverse = np.linalg.inv(
            (variances @ kernels).reshape(row_count, row_count) + noise_variance * np.eye(row_count)
        )
        dual = inverse @ response
        quadratic_forms = np.maximum(kernels @ np.outer(dual, dual).ravel(), 0)
        variances *= quadratic_forms / np.maximum(kernels @ inverse.ravel(), 1e-12)
        degrees_of_freedom = max(noise_variance * float(np.trace(inverse)) - intercept_count, 0)
        # One pseudo-observation of unit variance keeps the noise variance positive after a perfect fit.
        noise_variance = float(noise_variance**2 * (dual @ dual) + 1) / (degrees_of_freedom + 1)
    return np.asarray(np.sqrt(variances / noise_variance))
