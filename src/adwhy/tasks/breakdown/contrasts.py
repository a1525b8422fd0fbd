"""Compare a group's rate with the other groups' within strata, with clusters as the units of evidence.

A cell is one cluster's rows in one stratum and group. Its outcome over its expected outcome has variance
`between_variance + dispersion / expected`, so a huge ad counts little more than a medium one.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.student_t import compute_t_inflation, compute_t_p_value

_ITERATION_COUNT = 8
_MIN_ESTIMATED_CLUSTER_COUNT = 2
_MIN_TESTED_CLUSTER_COUNT = 4
_MIN_UNSKEWED_CLUSTER_COUNT = 15
_MAX_RATIO = 4
"""A cell's outcome is winsorized at this multiple of its expected outcome, so that outliers hide no other effect."""
_PSEUDOCOUNT = 0.25
_PRIOR_SCALE = 0.2
"""The scale of the half-Cauchy prior on the standard deviation of a dimension's log effects."""
_PRIOR_GRID = np.geomspace(0.005, 5, 40)


class Contrast(NamedTuple):
    log_ratio: float
    standard_error: float
    """Inflated, so that a normal interval has the coverage of the t interval."""
    p_value: float | None
    """Unadjusted. None if there are too few clusters to test."""
    cluster_scores: Floats | None
    """By cluster code. None if they cannot estimate the correlation with other metrics."""


@dataclass(frozen=True)
class CellModel:
    """The fit without group effects. Arrays have shape (cell_count,)."""

    strata: Ints
    clusters: Ints
    groups: Ints
    weights: Floats
    ratios: Floats
    """Outcomes over expected outcomes, whose weighted mean is 1 in each stratum."""
    leverages: Floats
    """Each cell's share of its stratum's weight; zero if the stratum has one cluster, which needs no correction."""
    shared_variance: float
    """The covariance of two cells in one cluster."""
    degrees_of_freedom: int

    def estimate_contrast(self, group: int) -> Contrast | None:
        """Return the Mantel-Haenszel ratio and a score test, or None if either side has too few clusters."""
        weights, is_member = self.weights, self.groups == group
        shares = (np.bincount(self.strata, weights * is_member) / np.bincount(self.strata, weights))[self.strata]
        deviations = is_member - shares
        is_informative = np.abs(deviations) > 1e-9
        cluster_count = min(
            np.count_nonzero(np.bincount(self.clusters[is_informative & side])) for side in (is_member, ~is_member)
        )
        if cluster_count < _MIN_ESTIMATED_CLUSTER_COUNT:
            return None
        informations = weights * deviations**2
        scores = weights * deviations * (self.ratios - 1)
        score, information = float(scores.sum()), float(informations.sum())

        # Rates are skewed. The model's variance guards against a few ads that are all low, and the cluster-robust
        # one against a single outlier and a wrong model. A small group has to pass with both.
        loadings = weights * deviations
        covariance = self.shared_variance * ((np.bincount(self.clusters, loadings) ** 2).sum() - (loadings**2).sum())
        cluster_scores = np.bincount(self.clusters, scores / np.sqrt(1 - self.leverages)).astype(float)
        robust_variance = (cluster_scores**2).sum()
        effective_count = information * np.dot(informations, 1 - self.leverages)
        effective_count /= (np.bincount(self.clusters, informations) ** 2).sum()
        tests = [
            _studentize_score(score, information + max(covariance, 0), self.degrees_of_freedom),
            _studentize_score(score, robust_variance, effective_count),
        ]
        p_values = [compute_t_p_value(score / deviation, freedom) for deviation, freedom in tests]
        p_value = max(p_values) if cluster_count < _MIN_UNSKEWED_CLUSTER_COUNT else math.sqrt(math.prod(p_values))

        weighted_outcomes = weights * self.ratios * np.abs(deviations)
        member_total, other_total = (weighted_outcomes[side].sum() + _PSEUDOCOUNT for side in (is_member, ~is_member))
        log_ratio = math.log(member_total / other_total)
        # The slope converts the score's scale to that of the log ratio.
        slope = abs(log_ratio / score) if abs(score) > 1e-6 * information else 1 / information
        standard_error = slope * max(deviation * compute_t_inflation(max(freedom, 2)) for deviation, freedom in tests)
        return Contrast(
            log_ratio,
            standard_error,
            p_value if cluster_count >= _MIN_TESTED_CLUSTER_COUNT else None,
            cluster_scores if cluster_count >= _MIN_UNSKEWED_CLUSTER_COUNT else None,
        )


def _studentize_score(score: float, null_variance: float, unit_count: float) -> tuple[float, float]:
    """Remove the effect's own share from a variance that was estimated without effects, as a one-sample t-test does.

    Return the score's standard deviation and its degrees of freedom.
    """
    unit_count = max(unit_count, 2)
    # The lower bound applies where unequal weights make `unit_count` too small for the subtraction.
    variance = max(null_variance - score**2 / unit_count, null_variance / unit_count, 1e-12)
    return math.sqrt(variance * unit_count / (unit_count - 1)), unit_count - 1


def fit_cell_model(
    outcomes: Floats, exposures: Floats, strata: Ints, clusters: Ints, groups: Ints, dispersion: float
) -> CellModel | None:
    """Fit each stratum's rate and the variance between cells (Paule and Mandel 1982). Arguments are by cell.

    `dispersion` is the outcome's variance over its mean: 1 for a count. Return None if nothing can be compared.
    """
    is_kept = (exposures > 0) & (outcomes >= 0)
    is_kept &= ((np.bincount(strata, outcomes * is_kept) > 0) & (np.bincount(strata, is_kept) > 1))[strata]
    if not is_kept.any():
        return None
    outcomes, exposures, clusters, groups = (
        outcomes[is_kept] / dispersion,
        exposures[is_kept],
        clusters[is_kept],
        groups[is_kept],
    )
    strata = np.unique(strata[is_kept], return_inverse=True)[1]
    degrees_of_freedom = len(strata) - int(strata.max()) - 1
    expected = exposures * (np.bincount(strata, outcomes) / np.bincount(strata, exposures))[strata]
    between_variance = 0.1
    for _ in range(_ITERATION_COUNT):
        weights = 1 / (between_variance + 1 / expected)
        outcomes = np.minimum(outcomes, _MAX_RATIO * (expected + 1))
        stratum_weights = np.bincount(strata, weights)
        expected = expected * (np.bincount(strata, weights * outcomes / expected) / stratum_weights)[strata]
        ratios = outcomes / expected
        squares = weights * (ratios - 1) ** 2
        # Newton's step on the inverse of the sum of squares, which is nearly linear in the variance.
        step = (squares.sum() / degrees_of_freedom - 1) * squares.sum() / max(np.dot(weights, squares), 1e-12)
        between_variance = max(between_variance + step, 0)

    residuals = weights * (ratios - 1)
    cross_products, pair_weights = (
        (np.bincount(clusters, values) ** 2).sum() - (values**2).sum() for values in (residuals, weights)
    )
    shared_variance = float(np.clip(cross_products / max(pair_weights, 1e-9), 0, between_variance))
    mean_clusters = np.bincount(strata, clusters) / np.bincount(strata)
    has_several_clusters = np.bincount(strata, clusters != mean_clusters[strata]) > 0
    leverages = np.minimum(weights / stratum_weights[strata], 1 - 1e-9) * has_several_clusters[strata]
    return CellModel(strata, clusters, groups, weights, ratios, leverages, shared_variance, degrees_of_freedom)


def shrink_log_ratios(log_ratios: Floats, standard_errors: Floats) -> tuple[Floats, Floats]:
    """Return the posterior means and standard deviations under a normal prior around zero, whose scale is learned."""
    prior_variances = _PRIOR_GRID[:, None] ** 2
    total_variances = prior_variances + standard_errors**2
    log_likelihoods = -0.5 * (np.log(total_variances) + log_ratios**2 / total_variances).sum(axis=1)
    posterior = np.exp(log_likelihoods - log_likelihoods.max()) * _PRIOR_GRID / (1 + (_PRIOR_GRID / _PRIOR_SCALE) ** 2)
    posterior /= posterior.sum()
    factors = prior_variances / total_variances
    means = posterior @ (factors * log_ratios)
    return means, np.sqrt(posterior @ (factors * standard_errors**2 + (factors * log_ratios - means) ** 2))
