"""Shapley values: a part's marginal contribution, averaged over every order of the parts."""

import numpy as np

from adwhy.explain.game import Game
from adwhy.explain.lime import sample_masks, score_masks
from adwhy.stats.arrays import Floats


def compute_shapley_values(game: Game, row_index: int, max_query_count: int, rng: np.random.Generator) -> Floats:
    """Return shape (part_count,), summing to the unmasked score minus the fully masked score.

    The values solve a weighted regression on masks (Lundberg and Lee 2017), which are drawn in complementary pairs.
    They are exact if `max_query_count` allows every mask.
    """
    part_count = len(game.parts[row_index])
    full_score, empty_score = score_masks(game, row_index, np.array([[True], [False]]).repeat(part_count, axis=1))
    equal_shares = np.full(part_count, (full_score - empty_score) / max(part_count, 1))
    if part_count < 2:
        return equal_shares
    sizes = np.arange(1, part_count)
    size_weights = np.pad(1 / (sizes * (part_count - sizes)), 1)
    keep_mask, weights = sample_masks(size_weights, max_query_count, rng, is_paired=True)
    # Solving for deviations from equal shares, with each mask centered on its mean, preserves the sum exactly.
    design_matrix = keep_mask - keep_mask.mean(axis=1, keepdims=True)
    residuals = score_masks(game, row_index, keep_mask) - empty_score - keep_mask @ equal_shares
    root_weights = np.sqrt(weights)
    deviations = np.linalg.lstsq(design_matrix * root_weights[:, None], residuals * root_weights, rcond=1e-10)[0]
    return np.asarray(equal_shares + deviations)
