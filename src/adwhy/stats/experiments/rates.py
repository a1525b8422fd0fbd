"""Estimate the rates of arms, and compare them in pairs."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtr, stdtrit

from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum, divide_or_default
from adwhy.stats.families import FAMILIES, FamilyName


@dataclass(frozen=True)
class ArmRates:
    """Every array has shape (arms,)."""

    family: FamilyName
    rate: Floats
    exposure: Floats
    """0 for an arm without data."""
    dispersion: Floats
    """For counts, their variance over the sampling variance. For values, the variance per unit of exposure."""
    degrees_of_freedom: Floats
    """For values, the degrees of freedom of that variance."""
    irreducible_variance: Floats
    """For values, the variance that more traffic does not reduce: a surrogate's error."""
    min_rate: float = 0.0
    """The lowest possible rate."""
    lower_is_better: bool = False

    def select_arms(self, arm_indices: Ints) -> "ArmRates":
        return replace(
            self,
            rate=self.rate[arm_indices],
            exposure=self.exposure[arm_indices],
            dispersion=self.dispersion[arm_indices],
            degrees_of_freedom=self.degrees_of_freedom[arm_indices],
            irreducible_variance=self.irreducible_variance[arm_indices],
        )

    @property
    def signed_rate(self) -> Floats:
        """The rate, signed so that higher is better."""
        return -self.rate if self.lower_is_better else self.rate

    def orient_margins(self, lower_margin: Floats, upper_margin: Floats) -> tuple[Floats, Floats]:
        """Order the margins as (toward worse, toward better)."""
        return (upper_margin, lower_margin) if self.lower_is_better else (lower_margin, upper_margin)

    def replace_totals(self, total: Floats, exposure: Floats) -> "ArmRates":
        """Return the same arms with other totals, such as those of one segment."""
        return replace(self, rate=divide_or_default(total, exposure), exposure=exposure)

    def replace_dispersion(self, dispersion: Floats) -> "ArmRates":
        return replace(self, dispersion=dispersion)

    def compute_sampling_variance(self, rate: Floats) -> Floats:
        """Return the variance of each estimate if `rate` were the true rate."""
        unit_variance = FAMILIES[self.family].compute_unit_variance(rate)
        return divide_or_default(self.dispersion * unit_variance, self.exposure, np.inf)

    def compute_margins(self, critical_z: Floats) -> tuple[Floats, Floats]:
        """Return the distances from each rate to its lower and upper bounds. Jeffreys bounds are accurate for few
        events.
        """
        tail_probability, has_exposure = ndtr(-critical_z), self.exposure > 0
        if self.family == "normal":
            t_quantile = -stdtrit(np.maximum(self.degrees_of_freedom, 1), tail_probability)
            variance = np.where(has_exposure, self.compute_sampling_variance(self.rate), 0) + self.irreducible_variance
            margin = np.where(self.degrees_of_freedom >= 1, t_quantile, 1e9) * np.sqrt(variance)
            return np.minimum(margin, self.rate - self.min_rate), margin
        trials = np.where(has_exposure, self.exposure / self.dispersion, 1)
        events = self.rate * trials + 0.5
        levels = (tail_probability, 1 - tail_probability)
        if self.family == "poisson":
            low, high = (gammaincinv(events, level) / trials for level in levels)
        else:
            low, high = (betaincinv(events, np.maximum(trials + 1 - events, 0.5), level) for level in levels)
        return np.maximum(self.rate - low, 0), np.maximum(high - self.rate, 0)


def estimate_clustered_rates(
    family: FamilyName, total: Floats, exposure: Floats, unit_ids: Ints, arm_ids: Ints, test_ids: Ints
) -> ArmRates:
    """Estimate rates, with their dispersion between independent units by the delta method.

    `test_ids` has shape (arms,), and the other arrays (rows,). An arm's variance is at least its test's pooled
    variance, since a small arm without a rare large value would underestimate it. For the same reason, only nonzero
    units count as degrees of freedom.
    """
    arm_ids = arm_ids[np.unique(unit_ids, return_index=True)[1]]
    total, exposure = compute_group_sum(total, unit_ids), compute_group_sum(exposure, unit_ids)
    arm_exposure, unit_counts = compute_group_sum(exposure, arm_ids), compute_group_sum(exposure > 0, arm_ids)
    rate = divide_or_default(compute_group_sum(total, arm_ids), arm_exposure)
    sum_of_squares = compute_group_sum((total - rate[arm_ids] * exposure) ** 2, arm_ids)

    def sum_by_test(values: Floats) -> Floats:
        return compute_group_sum(values, test_ids)[test_ids]

    if family == "normal":
        sum_of_squares *= divide_or_default(unit_counts, unit_counts - 1)
        pooled_variance = divide_or_default(sum_by_test(sum_of_squares), sum_by_test(arm_exposure * (unit_counts > 1)))
        dispersion = np.maximum(divide_or_default(sum_of_squares, arm_exposure), pooled_variance)
    else:
        expected_squares = arm_exposure * FAMILIES[family].compute_unit_variance(rate)
        dispersion = divide_or_default(sum_by_test(sum_of_squares), sum_by_test(expected_squares))
    nonzero_unit_counts = compute_group_sum(total != 0, test_ids[arm_ids])[test_ids]
    degrees_of_freedom = np.minimum(sum_by_test(np.maximum(unit_counts - 1, 0)), nonzero_unit_counts)
    min_rate = -np.inf if total.min() < 0 else 0
    return ArmRates(family, rate, arm_exposure, dispersion, degrees_of_freedom, np.zeros_like(rate), min_rate)


@dataclass(frozen=True)
class LogRateRatio:
    """The log ratio of each arm's rate to a reference, continuity-corrected by half an event. NaN if undefined."""

    value: Floats
    variance: Floats
    irreducible_variance: Floats
    """The part of `variance` that more traffic does not reduce."""


def compute_log_rate_ratio(arm_rates: ArmRates, reference_rates: ArmRates) -> LogRateRatio:
    exposure = arm_rates.exposure + reference_rates.exposure
    total = arm_rates.rate * arm_rates.exposure + reference_rates.rate * reference_rates.exposure
    if arm_rates.family != "normal":
        total = np.clip(total, 0.5, np.maximum(exposure - 0.5, 0.5) if arm_rates.family == "binomial" else np.inf)
    is_defined = (
        (arm_rates.exposure > 0)
        & (reference_rates.exposure > 0)
        & (total > 0)
        & (np.minimum(arm_rates.rate, reference_rates.rate) >= 0)
    )
    pooled_rate = divide_or_default(np.where(is_defined, total, np.nan), exposure, np.nan)

    def correct_rate(rates: ArmRates) -> tuple[Floats, Floats]:
        """Return the continuity-corrected rate, and the variance of its log."""
        variance = np.maximum(rates.compute_sampling_variance(pooled_rate) / pooled_rate**2, 1e-14)
        return (rates.rate + pooled_rate * variance / 2) / (1 + variance / 2), variance

    arm_rate, arm_variance = correct_rate(arm_rates)
    reference_rate, reference_variance = correct_rate(reference_rates)
    irreducible_variance = (arm_rates.irreducible_variance + reference_rates.irreducible_variance) / pooled_rate**2
    variance = arm_variance + reference_variance + irreducible_variance
    return LogRateRatio(np.log(arm_rate / reference_rate), variance, irreducible_variance)


@dataclass(frozen=True)
class RateComparison:
    """The comparison of each arm with a reference. An undefined lift or bound is NaN."""

    lift: Floats
    low: Floats
    high: Floats
    is_worse: Bools
    """Whether the arm is significantly worse than the reference."""
    has_better_worst_case: Bools
    """Whether the arm's pessimistic bound is better than the reference's."""


def compare_rates(arm_rates: ArmRates, reference_rates: ArmRates, critical_z: Floats) -> RateComparison:
    """Combine the rates' own bounds by the method of variance estimates recovery (MOVER), which allows zero events."""
    rate, reference_rate = arm_rates.rate, reference_rates.rate
    lower_margin, upper_margin = arm_rates.compute_margins(critical_z)
    reference_lower_margin, reference_upper_margin = reference_rates.compute_margins(critical_z)
    has_exposure = (arm_rates.exposure > 0) & (reference_rates.exposure > 0)
    has_lift = has_exposure & (reference_rate > 0) & (rate >= 0)
    min_ratio = _compute_ratio_lower_bound(rate, lower_margin, reference_rate, reference_upper_margin)
    min_inverse_ratio = _compute_ratio_lower_bound(reference_rate, reference_lower_margin, rate, upper_margin)
    max_ratio = divide_or_default(np.ones_like(critical_z), min_inverse_ratio, np.nan)
    ratios = (divide_or_default(rate, reference_rate), min_ratio, max_ratio)
    lift, low, high = (np.where(has_lift, ratio - 1, np.nan) for ratio in ratios)

    downside, upside = arm_rates.orient_margins(lower_margin, upper_margin)
    reference_downside, _ = reference_rates.orient_margins(reference_lower_margin, reference_upper_margin)
    is_worse = reference_rates.signed_rate - arm_rates.signed_rate > np.hypot(upside, reference_downside)
    has_better_worst_case = arm_rates.signed_rate - downside > reference_rates.signed_rate - reference_downside
    return RateComparison(lift, low, high, has_exposure & is_worse, has_exposure & has_better_worst_case)


def _compute_ratio_lower_bound(
    numerator: Floats, numerator_lower_margin: Floats, denominator: Floats, denominator_upper_margin: Floats
) -> Floats:
    discriminant = (
        (numerator * denominator_upper_margin) ** 2
        + (denominator * numerator_lower_margin) ** 2
        - (numerator_lower_margin * denominator_upper_margin) ** 2
    )
    lower_bound = divide_or_default(
        numerator**2 - numerator_lower_margin**2, numerator * denominator + np.sqrt(np.maximum(discriminant, 0))
    )
    return np.where(discriminant >= 0, lower_bound, np.nan)
