"""LIME (Ribeiro, Singh and Guestrin, KDD 2016): a linear model of the score, fitted to rows with parts masked."""

from typing import NamedTuple

import numpy as np
from scipy.special import comb

from adwhy.explain.game import Game, Query
from adwhy.stats.arrays import Bools, Floats

_KERNEL_WIDTH = 0.25
_RIDGE_PENALTY = 1e-4


class WeightedMasks(NamedTuple):
    keep_mask: Bools
    """Distinct masks, shape (mask_count, part_count)."""
    weights: Floats
    """Shape (mask_count,), summing to one."""


def sample_masks(
    size_weights: Floats, max_mask_count: int, rng: np.random.Generator, *, is_paired: bool = False
) -> WeightedMasks:
    """Draw at most `max_mask_count` masks. `size_weights[k]` is the relative probability that k parts are masked.

    If `max_mask_count` allows every mask, each is taken once and weighted by its probability, so there is no sampling
    error. With `is_paired`, each mask is drawn together with its complement.
    """
    part_count = len(size_weights) - 1
    if 2**part_count <= max_mask_count:
        keep_mask = (np.arange(2**part_count)[:, None] >> np.arange(part_count)) % 2 == 0
        masked_counts = part_count - keep_mask.sum(axis=1)
        weights = size_weights[masked_counts] / comb(part_count, masked_counts)
    else:
        draw_count = max_mask_count // 2 if is_paired else max_mask_count
        masked_counts = rng.choice(part_count + 1, draw_count, p=size_weights / size_weights.sum())
        draws = rng.permuted(np.arange(part_count) >= masked_counts[:, None], axis=1)
        keep_mask, weights = np.unique(np.vstack([draws, ~draws]) if is_paired else draws, axis=0, return_counts=True)
    return WeightedMasks(keep_mask, weights / weights.sum())


def compute_kernel_weights(keep_mask: Bools) -> Floats:
    """Apply LIME's kernel to each mask's cosine distance from the unmasked row, giving shape (mask_count,)."""
    distance = 1 - np.sqrt(keep_mask.sum(axis=1) / max(keep_mask.shape[1], 1))
    return np.asarray(np.exp(-((distance / _KERNEL_WIDTH) ** 2) / 2))


def sample_neighborhood(part_count: int, max_mask_count: int, rng: np.random.Generator) -> WeightedMasks:
    """Draw masks whose number of masked parts is uniform, weighted by their proximity to the unmasked row."""
    keep_mask, weights = sample_masks(np.ones(part_count + 1), max_mask_count, rng)
    weights = weights * compute_kernel_weights(keep_mask)
    return WeightedMasks(keep_mask, weights / weights.sum())


def score_masks(game: Game, row_index: int, keep_mask: Bools) -> Floats:
    """Score one row under each mask, giving shape (mask_count,)."""
    return game.score_masked([Query(row_index, tuple(np.flatnonzero(~mask).tolist())) for mask in keep_mask])


def fit_weighted_ridge(design_matrix: Floats | Bools, scores: Floats, weights: Floats) -> tuple[Floats, float]:
    """Return the coefficients, shape (column_count,), and the intercept. The penalty only resolves collinearity."""
    weights = weights / weights.sum()
    column_means = weights @ design_matrix
    centered = design_matrix - column_means
    weighted = centered.T * weights
    gram_matrix = weighted @ centered + _RIDGE_PENALTY * np.eye(len(column_means))
    coefficients = np.linalg.solve(gram_matrix, weighted @ scores)
    return coefficients, float(weights @ scores - column_means @ coefficients)


def compute_lime_effects(game: Game, row_index: int, max_query_count: int, rng: np.random.Generator) -> Floats:
    """Return the coefficients of the local linear model, shape (part_count,)."""
    keep_mask, weights = sample_neighborhood(len(game.parts[row_index]), max_query_count, rng)
    return fit_weighted_ridge(keep_mask, score_masks(game, row_index, keep_mask), weights)[0]
