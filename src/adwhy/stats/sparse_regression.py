"""Sparse Bayesian regression within comparison groups, by the sum of single effects (SuSiE, Wang et al. 2020).

Each effect belongs to one unknown column, or to none, and is divided among the columns by their posterior
probabilities. Words that always occur together therefore split an effect evenly, and noise gets none.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from adwhy.stats.arrays import Floats, Ints, center_within_groups, compute_group_sum
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import compute_comparable_mask, find_step_size, linearize_within_groups

_MAX_EFFECT_COUNT = 40
_SWEEP_COUNT = 4
_LINEARIZATION_COUNT = 2


def fit_sparse_effects(observed: Observations, design: sparse.csr_array, prior_probabilities: Floats) -> Floats:
    """Return the posterior mean effect of each column of `design`, shape (creatives, columns), on the link scale.

    `prior_probabilities` sum to 1, and give each column's probability of carrying an effect.
    """
    row_indices = np.flatnonzero(compute_comparable_mask(observed))
    observed, design = observed.select_rows(row_indices), design[row_indices]
    effects: Floats = np.zeros(design.shape[1])
    prior_std = None
    for _ in range(_LINEARIZATION_COUNT if len(row_indices) else 0):  # Linearize at zero, then at the estimate.
        offset = design @ effects
        residual, precision, random_effect_std = linearize_within_groups(observed, offset)
        prior_std = prior_std or random_effect_std  # A word's effect has the scale of creatives' differences.
        effects = _fit_susie(design, offset + residual, precision, observed.group_ids, prior_probabilities, prior_std)
        effects *= find_step_size(observed, np.zeros(len(row_indices)), design @ effects, random_effect_std)
    return effects


def _fit_susie(
    design: sparse.csr_array,
    response: Floats,
    precision: Floats,
    group_ids: Ints,
    prior_probabilities: Floats,
    prior_std: float,
) -> Floats:
    group_sums = sparse.csr_array((precision, (group_ids, np.arange(len(group_ids))))) @ design
    information = design.power(2).T @ precision - group_sums.power(2).T @ (1 / compute_group_sum(precision, group_ids))
    active_indices = np.flatnonzero((information > 1e-6 * precision.mean()) & (prior_probabilities > 0))
    columns, information, log_prior = (
        design[:, active_indices],
        information[active_indices],
        np.log(prior_probabilities[active_indices]),
    )
    degrees_of_freedom = len(group_ids) - group_ids.max() - 1

    residual, noise_variance = center_within_groups(response, precision, group_ids), 1.0
    single_effects: list[Floats] = []
    variance_terms: list[float] = []
    for _ in range(_SWEEP_COUNT):
        for index in range(_MAX_EFFECT_COUNT):
            is_update = index < len(single_effects)
            partial_residual = residual
            if is_update:
                partial_residual = residual + center_within_groups(
                    columns @ single_effects[index], precision, group_ids
                )
            variance = 1 / (information / noise_variance + prior_std**-2)
            mean = variance * (columns.T @ (precision * partial_residual)) / noise_variance
            log_odds = log_prior + 0.5 * (mean**2 / variance + np.log(variance / prior_std**2))
            probabilities = softmax(np.append(log_odds, 0.0))
            if not is_update and probabilities[-1] > 0.25:
                break
            single_effect = probabilities[:-1] * mean
            fitted = center_within_groups(columns @ single_effect, precision, group_ids)
            residual = partial_residual - fitted
            single_effects[index : index + 1] = [single_effect]
            expected_square = probabilities[:-1] * information @ (mean**2 + variance)
            variance_terms[index : index + 1] = [expected_square - precision @ fitted**2]
            noise_variance = float(precision @ residual**2 + sum(variance_terms) + 5) / (degrees_of_freedom + 5)
    effects = np.zeros(design.shape[1])
    effects[active_indices] = sum(single_effects)
    return effects
