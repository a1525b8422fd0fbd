"""Fit one Gaussian process to all of a row's features, and convert its posterior mean to scorers.

It finds many small effects with less data than a network needs. Each feature block has a linear kernel, except that
the backbone states have a Gaussian kernel where its quadratic cost is affordable.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from adwhy.models.backend import ModelSpec
from adwhy.models.network_selection import needs_networks
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import Scorer
from adwhy.models.scorers.linear import (
    FeatureBlock,
    LinearScorer,
    build_feature_block,
    center_features,
    iterate_block_names,
)
from adwhy.models.scorers.text_kernel import GaussianKernel, TextKernelScorer
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.families import Observations
from adwhy.stats.gaussian_process import KernelOperator, fit_dual_coefficients
from adwhy.stats.group_intercepts import compute_comparable_mask

_PRIOR_VARIANCE_FRACTIONS = {"states": 0.4, "lexicon": 0.07, "copy": 0.02, "categories": 0.15, "numbers": 0.05}
"""The fraction of the between-creative variance that each block is expected to explain."""
_JAPANESE_VARIANCE_FRACTIONS = {"states": 0.12, "lexicon": 0.12, "characters": 0.33, "copy": 0.1}
"""These replace the above where there are character n-grams."""
_MIN_TOTAL_FRACTION = 0.5
"""Where the inputs have few blocks, each is expected to explain more."""
_GAUSSIAN_KERNEL_ROW_COUNTS = range(2500, 20_001)
"""A small account keeps a linear kernel, which stores no embeddings. Time and memory are quadratic in the rows."""
_GAUSSIAN_VARIANCE_FACTOR = 2.5
"""Much of that kernel's variance is particular to each text, and acts as noise."""
_MIN_STATE_STD = 1e-2


def fit_joint_regression(
    spec: ModelSpec,
    encoded_rows: EncodedRows,
    row_indices: Ints,
    observed: Mapping[str, tuple[Ints, Observations]],
    offsets: Scores,
) -> list[Scorer]:
    """`observed` has each outcome's indices into `row_indices`. `offsets` have shape (row_count, 1)."""
    blocks, means, scales = {}, {}, {}
    # Networks fit a numeric field smoothly, and would have to undo the steps of its bins.
    has_networks = needs_networks(spec, len(encoded_rows)) and not spec.config.training.is_aligned
    for name in iterate_block_names(spec.preprocessor, include_fields=not has_networks):
        blocks[name] = block = build_feature_block(name, spec.preprocessor, encoded_rows, row_indices)
        if isinstance(block, np.ndarray):
            known_counts = np.maximum((~np.isnan(block)).sum(axis=0), 1)
            means[name] = (np.nansum(block, axis=0, dtype=float) / known_counts).astype(np.float32)
            blocks[name] = center_features(block, means[name])
    if not blocks:
        return []
    if "states" in blocks:
        stds = np.sqrt(np.einsum("ij,ij->j", blocks["states"], blocks["states"]) / len(row_indices))
        scales["states"] = 1 / np.maximum(stds, _MIN_STATE_STD)[:, None]
        blocks["states"] *= scales["states"].T
    kernels: dict[str, KernelOperator] = {name: partial(_apply_linear_kernel, block) for name, block in blocks.items()}
    gaussian_kernel = None
    if "states" in blocks and len(row_indices) in _GAUSSIAN_KERNEL_ROW_COUNTS:
        scale = scales["states"][:, 0] / (2 * len(stds)) ** 0.5
        gaussian_kernel = GaussianKernel(encoded_rows.compute_mean_states(row_indices), scale)
        del blocks["states"], means["states"]
        kernels["states"] = gaussian_kernel.compute_similarities(gaussian_kernel.support_embeddings).dot

    fractions = _PRIOR_VARIANCE_FRACTIONS | (_JAPANESE_VARIANCE_FRACTIONS if "characters" in blocks else {})
    if gaussian_kernel:
        fractions["states"] *= _GAUSSIAN_VARIANCE_FACTOR
    total_fraction = sum(fractions[name] for name in kernels)
    fractions = {name: fractions[name] * max(1, _MIN_TOTAL_FRACTION / total_fraction) for name in kernels}
    coefficients = [_fit_outcome(kernels, fractions, *observed[name], offsets[name][:, 0]) for name in observed]
    coefficients_by_block = dict(zip(kernels, np.stack(coefficients, axis=2), strict=True))
    weights = {
        name: (scales.get(name, 1) * (block.T @ coefficients_by_block[name])).astype(np.float32)
        for name, block in blocks.items()
    }
    scorers: list[Scorer] = [LinearScorer(spec.preprocessor, tuple(observed), weights, means)]
    if gaussian_kernel:
        scorers.append(TextKernelScorer(tuple(observed), gaussian_kernel, coefficients_by_block["states"]))
    return scorers


def _apply_linear_kernel(features: FeatureBlock, values: Floats) -> Floats:
    return np.asarray(features @ (features.T @ values))


def _fit_outcome(
    kernels: Mapping[str, KernelOperator],
    variance_fractions: Mapping[str, float],
    observed_indices: Ints,
    observations: Observations,
    offset: Floats,
) -> Floats:
    """Return the dual coefficients, shape (kernel_count, row_count), which are zero for rows that are not compared."""
    is_comparable = compute_comparable_mask(observations)
    indices, coefficients = observed_indices[is_comparable], np.zeros((len(kernels), len(offset)), dtype=np.float32)

    def apply_to_compared_rows(kernel: KernelOperator, values: Floats) -> Floats:
        return kernel(np.bincount(indices, values, len(offset)).astype(np.float32))[indices]

    if len(indices):
        coefficients[:, indices] = fit_dual_coefficients(
            observations.select_rows(is_comparable),
            offset[indices],
            [partial(apply_to_compared_rows, kernel) for kernel in kernels.values()],
            [variance_fractions[name] for name in kernels],
        )
    return coefficients
