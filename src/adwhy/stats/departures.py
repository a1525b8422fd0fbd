"""Each account's departure from the effects that all accounts share, in a hierarchical ridge regression.

A shared model that was fitted to an account's rows has absorbed their residuals, so those show no departure. Each
account is therefore compared with a regression on the other accounts alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # Loads `scipy.sparse.linalg` lazily.
from scipy.special import softmax

from adwhy.stats.arrays import Floats
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import linearize_within_groups, whiten_within_groups

_SHARED_VARIANCE_FRACTION, _REMAINING_VARIANCE_FRACTION = 0.5, 0.3
"""Of the variance between creatives: that of the shared effects, before and after the other accounts are seen."""
_DEPARTURE_VARIANCE_FRACTIONS = np.array([0, 0.15, 0.15, 0.5, 0.5, 1.5])
_SLOPE_VARIANCES = np.array([0, 0.1, 2, 0.25, 2, 2])
"""Each index is a hypothesis: the variance of new effects, and that of the factor of the shared effects."""
_INITIAL_PROBABILITIES = np.array([0.55, 0.2, 0.1, 0.07, 0.05, 0.03])
_PSEUDO_ACCOUNT_COUNT = 5
"""The weight of `_INITIAL_PROBABILITIES` against the accounts' own evidence."""
_MAX_STANDARDIZED_RESIDUAL = 4
_ITERATION_COUNT = 10


@dataclass(frozen=True)
class AccountRegression:
    """One account's rows, centered within groups and scaled to unit variance."""

    design: Floats
    """(row_count, feature_count)"""
    response: Floats
    degrees_of_freedom: int
    weight_variance: float
    """The variance of each weight at which the features would explain all the variance between creatives."""

    @classmethod
    def from_observations(cls, observed: Observations, offset: Floats, features: Floats) -> "AccountRegression":
        """Every creative must be in `compute_comparable_mask`."""
        group_ids = observed.group_ids
        residual, precision, random_effect_std = linearize_within_groups(observed, offset)
        response = whiten_within_groups(residual[:, None], precision, group_ids)[:, 0]
        degrees_of_freedom = len(group_ids) - len(np.unique(group_ids))
        contrasts = whiten_within_groups(features, np.ones(len(features)), group_ids)
        feature_variance = max(float(np.vdot(contrasts, contrasts)) / degrees_of_freedom, 0.1)
        return cls(
            whiten_within_groups(features, precision, group_ids),
            np.clip(response, -_MAX_STANDARDIZED_RESIDUAL, _MAX_STANDARDIZED_RESIDUAL),
            degrees_of_freedom,
            random_effect_std**2 / feature_variance,
        )


def fit_departures(accounts: Sequence[AccountRegression]) -> list[Floats]:
    """Return for each account the weights, shape (feature_count,), to add to those of a model of all accounts.

    How often accounts depart is estimated from all of them.
    """
    if len(accounts) < 2:
        return [np.zeros(account.design.shape[1]) for account in accounts]
    weights, log_evidence = zip(*map(_fit_hypotheses, accounts, _fit_other_accounts(accounts)), strict=True)
    probabilities = _INITIAL_PROBABILITIES
    for _ in range(_ITERATION_COUNT):
        posteriors = softmax(np.array(log_evidence) + np.log(probabilities), axis=1)
        probabilities = posteriors.sum(axis=0) + _PSEUDO_ACCOUNT_COUNT * _INITIAL_PROBABILITIES
    # The first hypothesis is no departure, so its weights are what the model of all accounts has learned already.
    return [posterior @ (candidates - candidates[0]) for posterior, candidates in zip(posteriors, weights, strict=True)]


def _fit_other_accounts(accounts: Sequence[AccountRegression]) -> Floats:
    """Return shape (account_count, feature_count): in row i, the ridge regression on every account but i."""
    shape = (len(accounts), accounts[0].design.shape[1])
    penalty = 1 / (_SHARED_VARIANCE_FRACTION * np.median([account.weight_variance for account in accounts]))
    is_other = 1 - np.eye(len(accounts), dtype=np.float32)

    def apply_normal_equations(flat_weights: Floats) -> Floats:
        weights = flat_weights.reshape(shape).astype(np.float32)
        products = penalty * flat_weights.reshape(shape)
        for account, mask in zip(accounts, is_other, strict=True):
            products += (mask[:, None] * (weights @ account.design.T)) @ account.design
        return np.asarray(products.ravel())

    moments = (is_other @ np.array([account.response @ account.design for account in accounts])).ravel()
    operator = scipy.sparse.linalg.LinearOperator((len(moments), len(moments)), apply_normal_equations, dtype=float)
    return np.asarray(scipy.sparse.linalg.cg(operator, moments, rtol=1e-2, maxiter=60)[0].reshape(shape))


def _fit_hypotheses(account: AccountRegression, shared_weights: Floats) -> tuple[Floats, Floats]:
    """Return the weights beyond `shared_weights`, shape (hypothesis_count, feature_count), and the log evidence."""
    eigenvalues, eigenvectors = np.linalg.eigh(account.design @ account.design.T)
    shared_effects = account.design @ shared_weights @ eigenvectors
    residual = account.response @ eigenvectors - shared_effects
    weight_variances = account.weight_variance * (_REMAINING_VARIANCE_FRACTION + _DEPARTURE_VARIANCE_FRACTIONS[:, None])
    variances = 1 + weight_variances * np.maximum(eigenvalues, 0)
    # The factor of the shared effects adds a rank-one term to the covariance (Sherman-Morrison).
    determinant_factors = 1 + _SLOPE_VARIANCES * np.sum(shared_effects**2 / variances, axis=1)
    slopes = _SLOPE_VARIANCES * np.sum(shared_effects * residual / variances, axis=1) / determinant_factors
    dual_coefficients = (residual - slopes[:, None] * shared_effects) / variances
    log_determinants = np.log(variances).sum(axis=1) + np.log(determinant_factors)
    # The scale of the covariance is profiled out.
    log_evidence = -0.5 * (log_determinants + account.degrees_of_freedom * np.log(dual_coefficients @ residual + 1e-9))
    weights = (weight_variances * dual_coefficients) @ eigenvectors.T @ account.design
    return weights + slopes[:, None] * shared_weights, log_evidence
