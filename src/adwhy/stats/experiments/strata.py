"""Arms' totals stratified by day or audience: tests of imbalance, and rates at a common mix of strata."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum, divide_or_default
from adwhy.stats.experiments.rates import ArmRates

IMBALANCE_ALPHA = 0.001
"""The significance level for a sample ratio mismatch or a covariate imbalance."""


@dataclass(frozen=True)
class StratifiedCounts:
    """A cell holds one arm's totals in one stratum, such as a day or an age group. Every array has shape (cells,)."""

    test_ids: Ints
    arm_ids: Ints
    stratum_ids: Ints
    """A stratum belongs to one test. Tests, arms and strata are numbered consecutively from 0."""
    total: Floats
    exposure: Floats
    assigned_counts: Floats
    """The units of assignment: users in a user-level table, else the exposure."""

    def _count_groups(self, group_ids: Ints, cell_mask: Bools) -> Floats:
        """Count the groups that have a cell in `cell_mask`, shape (tests,)."""
        first_indices = np.flatnonzero(cell_mask)[np.unique(group_ids[cell_mask], return_index=True)[1]]
        return np.bincount(self.test_ids[first_indices], minlength=self.test_ids.max() + 1).astype(float)

    def compute_imbalance_p_values(self) -> Floats:
        """Return the p-values of Pearson's test that all arms have the same mix of strata, shape (tests,)."""
        counts = self.assigned_counts
        arm_totals = compute_group_sum(counts, self.arm_ids)[self.arm_ids]
        stratum_totals = compute_group_sum(counts, self.stratum_ids)[self.stratum_ids]
        phi_squared = compute_group_sum(divide_or_default(counts**2, arm_totals * stratum_totals), self.test_ids) - 1
        arm_counts, stratum_counts = (self._count_groups(ids, counts > 0) for ids in (self.arm_ids, self.stratum_ids))
        degrees_of_freedom = np.maximum(arm_counts - 1, 0) * np.maximum(stratum_counts - 1, 0)
        return _compute_chi_square_p_values(compute_group_sum(counts, self.test_ids) * phi_squared, degrees_of_freedom)

    def compute_total_variation_distance(self, reference_indices: Ints) -> Floats:
        """Return the distance between each arm's mix of strata and its test's reference arm's, shape (arms,)."""
        arm_totals = compute_group_sum(self.assigned_counts, self.arm_ids)[self.arm_ids]
        shares = divide_or_default(self.assigned_counts, arm_totals)
        reference_shares = self._get_reference_values(shares, reference_indices)
        return compute_group_sum(np.maximum(shares - reference_shares, 0), self.arm_ids)

    def _get_reference_values(self, values: Floats, reference_indices: Ints) -> Floats:
        """Return, for each cell, the value of its test's reference arm in the same stratum."""
        is_reference = self.arm_ids == reference_indices[self.test_ids]
        return compute_group_sum(values * is_reference, self.stratum_ids)[self.stratum_ids]

    def get_reference_totals(self, reference_indices: Ints) -> tuple[Floats, Floats]:
        """Return, for each cell, the total and the exposure of its test's reference arm in the same stratum."""
        return self._get_reference_values(self.total, reference_indices), self._get_reference_values(
            self.exposure, reference_indices
        )

    def compute_stratified_rates(
        self, rates: ArmRates, test_ids: Ints, reference_indices: Ints
    ) -> tuple[ArmRates, ArmRates]:
        """Return each arm's rate, and that of its test's reference arm, over the strata that the two share.

        Strata have Mantel-Haenszel weights, and exposures become effective sample sizes. If the mixes already agree,
        nothing changes.
        """
        reference_total, reference_exposure = self.get_reference_totals(reference_indices)
        weights = divide_or_default(self.exposure * reference_exposure, self.exposure + reference_exposure)
        arm_weights = compute_group_sum(weights, self.arm_ids)

        def compute_weighted_rates(arm_rates: ArmRates, total: Floats, exposure: Floats) -> ArmRates:
            variance_factors = compute_group_sum(divide_or_default(weights**2, exposure), self.arm_ids)
            effective_exposure = divide_or_default(arm_weights**2, variance_factors)
            weighted_sums = compute_group_sum(weights * divide_or_default(total, exposure), self.arm_ids)
            rate = divide_or_default(weighted_sums, arm_weights)
            return arm_rates.replace_totals(rate * effective_exposure, effective_exposure)

        reference_rates = rates.select_arms(reference_indices[test_ids])
        return compute_weighted_rates(rates, self.total, self.exposure), compute_weighted_rates(
            reference_rates, reference_total, reference_exposure
        )


def compute_sample_ratio_p_values(assigned_counts: Floats, planned_shares: Floats, test_ids: Ints) -> Floats:
    """Return the p-values of Pearson's test that the arms follow `planned_shares`, shape (tests,)."""
    test_totals = compute_group_sum(assigned_counts, test_ids)[test_ids]
    expected = test_totals * planned_shares / compute_group_sum(planned_shares, test_ids)[test_ids]
    statistic = compute_group_sum(divide_or_default((assigned_counts - expected) ** 2, expected), test_ids)
    return _compute_chi_square_p_values(statistic, np.bincount(test_ids) - 1.0)


def _compute_chi_square_p_values(statistic: Floats, degrees_of_freedom: Floats) -> Floats:
    return np.where(degrees_of_freedom > 0, chdtrc(np.maximum(degrees_of_freedom, 1), np.maximum(statistic, 0)), 1)
