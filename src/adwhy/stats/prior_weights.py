"""The weights with which a fixed prior's scores and an account's own scores are added.

The hierarchical model is spike and slab: the prior is irrelevant to the account, or its scores correlate with the
creatives' true effects. Prior scores must have a within-group variance of one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from adwhy.stats.arrays import Bools, Floats, Ints, center_within_groups, compute_group_sum, factorize_values
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import compute_comparable_mask, linearize_within_groups

_CORRELATION_GRID = np.linspace(0.02, 0.98, 49)
_SLAB_LOG_DENSITY = np.log(softmax(1.5 * np.log(_CORRELATION_GRID) + 2 * np.log1p(-_CORRELATION_GRID)))
"""Beta(2.5, 3), for the correlation of a relevant prior with the true effects."""
_MIN_RELEVANCE = 0.25
"""A prior with a lower posterior probability of relevance gets no weight."""
_EXPLAINABLE_VARIANCE_FRACTION = 0.4
"""The fraction of the variance between creatives that a model with unlimited data is expected to explain."""
_MIN_OWN_WEIGHT, _OWN_WEIGHT_STD = 0.1, 0.25


@dataclass(frozen=True)
class StackingWeights:
    prior: float = 0.0
    own: float = 1.0


@dataclass(frozen=True)
class PriorPosterior:
    relevance: float = 0.0
    """The posterior probability that the prior is relevant."""
    slope: float = 0.0
    """The posterior mean slope of the link on the prior's scores, if it is relevant."""
    effect_std: float = 1.0
    """The within-group standard deviation of the creatives' true links."""
    is_contradicted: bool = False
    """Whether the outcomes fall as the prior's scores rise."""


@dataclass(frozen=True)
class _Residuals:
    """Working residuals from the group intercepts, of the rows that can test a prior."""

    row_indices: Ints
    values: Floats
    precision: Floats
    group_ids: Ints
    cluster_ids: Ints
    effect_std: float

    @classmethod
    def from_observations(cls, observed: Observations, duplicate_ids: Ints, is_unseen: Bools) -> "_Residuals | None":
        comparable_indices = np.flatnonzero(compute_comparable_mask(observed))
        if not len(comparable_indices):
            return None
        comparable = observed.select_rows(comparable_indices)
        values, precision, effect_std = linearize_within_groups(comparable, np.zeros(len(comparable_indices)))
        mask = is_unseen[comparable_indices]
        row_indices = comparable_indices[mask]
        group_ids, cluster_ids = map(factorize_values, (comparable.group_ids[mask], duplicate_ids[row_indices]))
        return cls(row_indices, values[mask], precision[mask], group_ids, cluster_ids, effect_std)

    def compute_score_and_information(self, regressor: Floats, offset: Floats) -> tuple[float, float]:
        """Return U and I of the log-likelihood `U b - I b**2 / 2` of the slope b of `regressor`, beside `offset`.

        Both are discounted where heavy tails or duplicated creatives make U more variable than I implies.
        """
        contrast, residual = (
            center_within_groups(values, self.precision, self.group_ids)
            for values in (regressor[self.row_indices], self.values - offset[self.row_indices])
        )
        information = float(self.precision @ contrast**2)
        if information < 1e-9:
            return 0.0, 0.0
        cluster_sums = compute_group_sum(self.precision * contrast * residual, self.cluster_ids)
        discount = information / max(information, float(cluster_sums @ cluster_sums))
        return discount * float(cluster_sums.sum()), discount * information


def estimate_prior_posterior(
    observed: Observations, prior_scores: Floats, duplicate_ids: Ints, is_unseen: Bools, initial_relevance: float
) -> PriorPosterior:
    """Update `initial_relevance` with the rows in `is_unseen`, which the prior was not trained on."""
    residuals = _Residuals.from_observations(observed, duplicate_ids, is_unseen)
    if residuals is None:
        return PriorPosterior()
    score, information = residuals.compute_score_and_information(prior_scores, np.zeros_like(prior_scores))
    slopes = _CORRELATION_GRID * residuals.effect_std
    log_weights = _SLAB_LOG_DENSITY + slopes * score - slopes**2 * information / 2
    relevance = float(expit(logit(initial_relevance) + logsumexp(log_weights)))
    return PriorPosterior(relevance, float(softmax(log_weights) @ slopes), residuals.effect_std, score < 0)


@dataclass(frozen=True)
class HeldOutScores:
    """Scores of rows that the account's own model was not trained on. Each array has shape (row_count,)."""

    observed: Observations
    own: Floats
    prior: Floats
    duplicate_ids: Ints
    is_unseen: Bools


def compute_stacking_weights(
    posterior: PriorPosterior, held_out: HeldOutScores, *, use_outcomes: bool
) -> StackingWeights:
    """Weight the prior by `posterior`, and the part of the own scores that is orthogonal to it by what is left.

    Without `use_outcomes` only the scores of `held_out` are read, so its outcomes can still test the result.
    """
    if posterior.relevance < _MIN_RELEVANCE or posterior.is_contradicted:
        return StackingWeights()
    group_ids = held_out.observed.group_ids
    own, prior = (
        center_within_groups(scores, np.ones(len(scores)), group_ids) for scores in (held_out.own, held_out.prior)
    )
    degrees_of_freedom = len(group_ids) - len(np.unique(group_ids))
    overlap = float(own @ prior / (prior @ prior + 1))
    orthogonal_variance = float(np.sum((own - overlap * prior) ** 2)) / max(degrees_of_freedom, 1)
    explainable_variance = max(
        _EXPLAINABLE_VARIANCE_FRACTION * posterior.effect_std**2, posterior.slope**2 + orthogonal_variance
    )
    own_weight = 1 - posterior.slope**2 / explainable_variance
    if use_outcomes and (
        residuals := _Residuals.from_observations(held_out.observed, held_out.duplicate_ids, held_out.is_unseen)
    ):
        score, information = residuals.compute_score_and_information(own - overlap * prior, posterior.slope * prior)
        own_weight = (own_weight + score * _OWN_WEIGHT_STD**2) / (1 + information * _OWN_WEIGHT_STD**2)
    own_weight = float(np.clip(own_weight, _MIN_OWN_WEIGHT, 1))
    prior_weight = max(posterior.slope - own_weight * overlap, 0.0)
    return StackingWeights(posterior.relevance * prior_weight, 1 - posterior.relevance * (1 - own_weight))
