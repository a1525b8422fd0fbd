"""Stacking: fit the weights of an ensemble's label logits by their held-out likelihood."""

import numpy as np
import scipy  # Loads `scipy.optimize` lazily.
from scipy.special import log_softmax

from adwhy.stats.arrays import Floats, Ints

MIN_STACKING_WEIGHT = 0.05
"""Positive, so that the networks, whose attention is shown in explanations, always contribute to the score."""


def fit_stacking_weights(
    member_logits: Floats,
    labels: Ints,
    log_prior: Floats,
    *,
    weight_prior_mean: float,
    weight_prior_std: float,
    bias_prior_std: float,
) -> tuple[Floats, Floats]:
    """Fit weights, shape (members,), and biases, shape (labels,): logits = log_prior + weights x member_logits +
    biases.

    `member_logits` has shape (members, rows, labels). The priors are normal, and the biases' prior mean is 0.
    """
    row_indices, member_count = np.arange(len(labels)), len(member_logits)
    prior_means = np.append(np.full(member_count, weight_prior_mean), np.zeros(len(log_prior)))
    prior_stds = np.append(np.full(member_count, weight_prior_std), np.full(len(log_prior), bias_prior_std))

    def compute_loss_and_gradient(standardized_parameters: Floats) -> tuple[float, Floats]:
        weights, biases = np.split(prior_means + prior_stds * standardized_parameters, [member_count])
        log_probabilities = log_softmax(log_prior + biases + np.tensordot(weights, member_logits, 1), axis=1)
        logit_gradient = np.exp(log_probabilities)
        logit_gradient[row_indices, labels] -= 1
        gradient = np.append(np.tensordot(member_logits, logit_gradient, 2), logit_gradient.sum(axis=0))
        loss = standardized_parameters @ standardized_parameters / 2 - log_probabilities[row_indices, labels].sum()
        return loss, standardized_parameters + prior_stds * gradient

    min_standardized_weight = (MIN_STACKING_WEIGHT - weight_prior_mean) / weight_prior_std
    bounds = [(min_standardized_weight, None)] * member_count + [(None, None)] * len(log_prior)
    solution = scipy.optimize.minimize(
        compute_loss_and_gradient,
        np.zeros_like(prior_means),
        jac=True,
        bounds=bounds,
        options={"maxiter": 40, "ftol": 1e-5},
    )
    weights, biases = np.split(prior_means + prior_stds * solution.x, [member_count])
    return weights, biases
