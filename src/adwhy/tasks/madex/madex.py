"""MADEX (Tsang et al., ICLR 2020): the interactions in one prediction of any model.

Candidates come from exact differences or from a surrogate network. Those that improve a local linear model are kept,
and their coefficients in it are the signed effects.
"""

from collections.abc import Mapping, Sequence
from heapq import nlargest
from itertools import combinations

import numpy as np

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.results import Part
from adwhy.explain.game import Game, Query
from adwhy.explain.interactions.exact_differences import (
    compute_mixed_difference,
    list_sets_up_to_pairs,
    score_masked_sets,
)
from adwhy.explain.interactions.results import JointEffect, LocalInteractions
from adwhy.explain.interactions.sets import IndexSet, generate_superset_candidates
from adwhy.explain.lime import WeightedMasks, fit_weighted_ridge, sample_neighborhood
from adwhy.stats.arrays import Bools, Floats
from adwhy.stats.splits import Fold
from adwhy.tasks.madex.config import MadexConfig

MAX_PART_COUNT = 300
_MIN_MASK_COUNT_PER_PART, _MASK_COUNT_PER_PART = 8, 32
_CANDIDATE_PAIR_COUNT, _SEED_PAIR_COUNT, _MAX_INTERACTION_COUNT = 40, 15, 20
_MAX_REJECTION_COUNT = 3
_MIN_RELATIVE_GAIN = 0.03
"""Relative to the remaining held-out error."""
_ROUNDING_TOLERANCE = 1e-7
"""Relative to the variance of the scores."""
_MIN_RELATIVE_EFFECT = 0.01
"""Relative to the strongest interaction. A weaker one was superseded by a set that was selected later."""
_NOISE_REPEAT_COUNT, _MIN_Z_SCORE = 15, 4.5
"""The unmasked row is scored repeatedly, to measure the noise of a stochastic model."""


def run_madex(game: Game, row_index: int, config: MadexConfig) -> LocalInteractions:
    parts, rng = tuple(game.parts[row_index]), np.random.default_rng(config.seed)
    method, required_sets, mask_count = _plan_queries(len(parts), config)
    masks = sample_neighborhood(len(parts), mask_count, rng)
    sampled_sets = [tuple(np.flatnonzero(~mask).tolist()) for mask in masks.keep_mask]
    score_by_masked_set = score_masked_sets(game, row_index, list(dict.fromkeys([(), *required_sets, *sampled_sets])))
    scores = np.array([score_by_masked_set[index_set] for index_set in sampled_sets])
    repeated_scores = game.score_masked([Query(row_index, ())] * _NOISE_REPEAT_COUNT)
    noise_variance = float(np.var([score_by_masked_set[()], *repeated_scores], ddof=1))
    fold = _split_masks(len(sampled_sets), len(parts), rng)

    candidates: list[IndexSet]
    if len(parts) < 2 or not np.ptp(scores):
        candidates = []
    elif method == "exact":
        candidates = _find_exact_candidates(score_by_masked_set, masks, scores, fold)
    else:
        candidates = _find_surrogate_candidates(method, masks, scores, fold, rng)
    selected_sets, additive_fit, fit = _select_interactions(candidates, masks, scores, fold, noise_variance)
    design_matrix = _build_design_matrix(masks.keep_mask, selected_sets)
    coefficients = fit_weighted_ridge(design_matrix, scores, masks.weights)[0].tolist()
    return LocalInteractions(
        score=score_by_masked_set[()],
        parts=parts,
        effects=tuple(coefficients[: len(parts)]),
        interactions=_rank_joint_effects(parts, selected_sets, coefficients[len(parts) :]),
        fit=fit,
        additive_fit=additive_fit,
        method=method,
        queries=len(score_by_masked_set) + _NOISE_REPEAT_COUNT,
    )


def _plan_queries(part_count: int, config: MadexConfig) -> tuple[str, list[IndexSet], int]:
    """Return the method, the masked sets that it requires, and the number of masks to sample."""
    if part_count > MAX_PART_COUNT:
        raise InputError(Message("madex.too_many_parts", count=part_count, max_count=MAX_PART_COUNT))
    exact_sets, budget = list_sets_up_to_pairs(part_count), config.queries - _NOISE_REPEAT_COUNT
    min_mask_count, max_mask_count = _MIN_MASK_COUNT_PER_PART * part_count, 2**part_count
    exact_cost = min(len(exact_sets) + min_mask_count, max_mask_count)
    method = config.method or ("exact" if exact_cost <= budget else "gradient")
    cost = exact_cost if method == "exact" else min(min_mask_count, max_mask_count) + 1
    if cost > budget:
        raise InputError(
            Message("madex.too_few_queries", part_count=part_count, min_query_count=cost + _NOISE_REPEAT_COUNT)
        )
    if method != "exact":
        return method, [], budget - 1
    mask_count = min(_MASK_COUNT_PER_PART * part_count, budget - len(exact_sets))
    return method, exact_sets, max_mask_count if max_mask_count <= len(exact_sets) + mask_count else mask_count


def _split_masks(mask_count: int, part_count: int, rng: np.random.Generator) -> Fold:
    """Hold out a quarter of the masks, unless every possible mask is scored and there is nothing to generalize to."""
    indices, test_count = rng.permutation(mask_count), mask_count // 4
    return Fold(indices, indices) if mask_count == 2**part_count else Fold(indices[test_count:], indices[:test_count])


def _find_exact_candidates(
    score_by_masked_set: Mapping[IndexSet, float], masks: WeightedMasks, scores: Floats, fold: Fold
) -> list[IndexSet]:
    """Propose sets from the second differences, and the pairs that covary most with the additive model's residuals.

    The latter are needed because noise or saturation can hide an interaction at the unmasked row.
    """
    keep_mask, weights = masks.keep_mask[fold.train_indices], masks.weights[fold.train_indices]
    train_scores = scores[fold.train_indices]
    coefficients, intercept = fit_weighted_ridge(keep_mask, train_scores, weights)
    residuals = train_scores - intercept - keep_mask @ coefficients
    centered = keep_mask - np.average(keep_mask, axis=0, weights=weights)
    covariances = np.abs((centered.T * weights * residuals) @ centered)
    pairs: list[IndexSet] = list(combinations(range(keep_mask.shape[1]), 2))
    pair_strengths = {pair: abs(compute_mixed_difference(score_by_masked_set, pair)) for pair in pairs}
    residual_pairs = nlargest(_SEED_PAIR_COUNT, pairs, key=covariances.__getitem__)
    return list(dict.fromkeys(_expand_pair_candidates(pair_strengths) + residual_pairs))


def _expand_pair_candidates(pair_strengths: Mapping[IndexSet, float]) -> list[IndexSet]:
    """Return the strongest pairs, and the cliques that the strongest of those form."""
    candidates = nlargest(_CANDIDATE_PAIR_COUNT, pair_strengths, key=pair_strengths.__getitem__)
    cliques = candidates[:_SEED_PAIR_COUNT]
    while cliques := generate_superset_candidates(cliques):
        candidates += cliques
    return candidates


def _find_surrogate_candidates(
    method: str, masks: WeightedMasks, scores: Floats, fold: Fold, rng: np.random.Generator
) -> list[IndexSet]:
    from adwhy.tasks.madex.torch_surrogates import SURROGATE_METHODS

    pair_strengths, proposed_sets = SURROGATE_METHODS[method](masks, scores, fold, rng)
    return list(dict.fromkeys([*proposed_sets, *_expand_pair_candidates(pair_strengths)]))


def _build_design_matrix(keep_mask: Bools, index_sets: Sequence[IndexSet]) -> Floats:
    """Return indicators that each part, and all parts of each set, are kept: (mask_count, part_count + set_count)."""
    set_columns = (keep_mask[:, index_set].all(axis=1) for index_set in index_sets)
    return np.column_stack([keep_mask, *set_columns]).astype(float)


def _select_interactions(
    candidates: Sequence[IndexSet], masks: WeightedMasks, scores: Floats, fold: Fold, noise_variance: float
) -> tuple[list[IndexSet], float, float]:
    """Run forward selection while the held-out error falls. Also return the held-out R² before and after it."""
    part_count, mask_indices = masks.keep_mask.shape[1], np.arange(len(scores))
    train_weights = masks.weights * np.isin(mask_indices, fold.train_indices)
    test_weights = masks.weights * np.isin(mask_indices, fold.test_indices)
    columns = np.column_stack([np.ones(len(scores)), _build_design_matrix(masks.keep_mask, candidates), scores])
    # `residuals` has a column per candidate and a last one for the scores, each orthogonal to the selected columns.
    additive, residuals = np.split(columns, [part_count + 1], axis=1)
    weighted = additive.T * train_weights
    residuals = residuals - additive @ np.linalg.lstsq(weighted @ additive, weighted @ residuals)[0]
    variance = float(test_weights @ (scores - np.average(scores, weights=train_weights)) ** 2) + 1e-20
    additive_error = error = float(test_weights @ residuals[:, -1] ** 2)
    selected_sets: list[IndexSet] = []
    rejection_count = 0
    while candidates and rejection_count < _MAX_REJECTION_COUNT and len(selected_sets) < _MAX_INTERACTION_COUNT:
        squared_norms = train_weights @ residuals[:, :-1] ** 2 + 1e-12
        squared_products = ((train_weights * residuals[:, -1]) @ residuals[:, :-1]) ** 2
        best_index = int(np.argmax(squared_products / squared_norms))
        best_column = residuals[:, best_index]
        noise_threshold = _MIN_Z_SCORE**2 * noise_variance * (train_weights**2 @ best_column**2)
        projection = np.outer(best_column, (train_weights * best_column) @ residuals / squared_norms[best_index])
        new_residuals = residuals - projection
        new_error = float(test_weights @ new_residuals[:, -1] ** 2)
        max_error = (1 - _MIN_RELATIVE_GAIN) * error - _ROUNDING_TOLERANCE * variance
        if squared_products[best_index] > noise_threshold and new_error < max_error:
            residuals, error = new_residuals, new_error
            selected_sets.append(candidates[best_index])
        else:
            residuals[:, best_index] = 0
            rejection_count += 1
    return selected_sets, 1 - additive_error / variance, 1 - error / variance


def _rank_joint_effects(
    parts: Sequence[Part], index_sets: Sequence[IndexSet], effects: Sequence[float]
) -> tuple[JointEffect, ...]:
    min_effect = _MIN_RELATIVE_EFFECT * max(map(abs, effects), default=0)
    joint_effects = [
        JointEffect(tuple(parts[index] for index in index_set), effect)
        for index_set, effect in zip(index_sets, effects, strict=True)
        if abs(effect) > min_effect
    ]
    return tuple(sorted(joint_effects, key=lambda joint_effect: -abs(joint_effect.effect)))
