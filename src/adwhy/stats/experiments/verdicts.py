"""Find the leading arm of each test, and decide whether the test is conclusive.

Over all interim analyses, each bound of a comparison errs with probability at most FALSE_WINNER_RATE / 2. An arm that
is significantly better than every other wins without a multiplicity correction (Hung and Fithian). Declaring only some
arms inferior selects among comparisons, so that uses FALSE_WINNER_RATE / the number of arms.
"""

from dataclasses import dataclass

import numpy as np

from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_argmax, compute_group_sum, divide_or_default
from adwhy.stats.experiments.best_arm import estimate_best_arms
from adwhy.stats.experiments.rates import ArmRates, RateComparison, compare_rates, compute_log_rate_ratio
from adwhy.stats.experiments.sequential import compute_critical_z, compute_planned_critical_z, compute_required_variance
from adwhy.stats.experiments.strata import StratifiedCounts

FALSE_WINNER_RATE = 0.05
_MAX_LEADER_ITERATION_COUNT = 5


@dataclass(frozen=True)
class ArmRanking:
    lift: RateComparison
    """Each arm against its test's control, unadjusted."""
    stratified_lift: RateComparison
    """The same at a common mix of strata. The remaining fields are based on stratified rates."""
    is_inferior: Bools
    """Shape (arms,): significantly worse than the leader."""
    is_equivalent: Bools
    """Shape (arms,): not inferior, and with an interval inside the equivalence margin around the leader."""
    is_disjoint_from_leader: Bools
    """Shape (arms,): has exposure, but shares no stratum with the leader."""
    probability_best: Floats
    """Shape (arms,). NaN for an arm that cannot be compared, as is `expected_loss`."""
    expected_loss: Floats
    """Shape (arms,): the expected shortfall from the best rate, as a share of that rate."""
    leader_indices: Ints
    """Shape (tests,), as are the remaining fields."""
    is_conclusive: Bools
    """Every other arm with exposure is inferior or equivalent."""
    has_winner: Bools
    required_traffic_multiplier: Floats
    """The multiple of the traffic that would be conclusive at the current rates. NaN if none would be."""


def rank_arms(
    rates: ArmRates,
    cells: StratifiedCounts,
    test_ids: Ints,
    control_indices: Ints,
    equivalence_margin: float,
    plan_fractions: Floats,
) -> ArmRanking:
    """Compare each arm with its leader and its control.

    `test_ids` has shape (arms,). `control_indices` and `plan_fractions`, the completed fraction of each test's plan or
    NaN without one, have shape (tests,).
    """
    fractions = plan_fractions[test_ids]
    has_exposure = rates.exposure > 0
    arm_counts = compute_group_sum(has_exposure, test_ids)
    alpha = np.full(len(test_ids), FALSE_WINNER_RATE / 2)
    leader_indices, arm_rates, leader_rates, comparison = _compare_with_leaders(
        rates, cells, test_ids, alpha, fractions
    )

    is_rival = has_exposure & (np.arange(len(test_ids)) != leader_indices[test_ids])
    leader_beats_all = compute_group_sum(is_rival & ~comparison.is_worse, test_ids) == 0
    retest_indices = np.flatnonzero(comparison.is_worse & ~leader_beats_all[test_ids])
    corrected_alpha = FALSE_WINNER_RATE / arm_counts[test_ids[retest_indices]]
    is_inferior = comparison.is_worse.copy()
    is_inferior[retest_indices] = _compare_sequentially(
        arm_rates.select_arms(retest_indices),
        leader_rates.select_arms(retest_indices),
        corrected_alpha,
        fractions[retest_indices],
    ).is_worse
    is_within_margin = (comparison.low > -equivalence_margin) & (comparison.high < equivalence_margin)
    is_equivalent = is_rival & ~is_inferior & is_within_margin
    is_undecided = is_rival & ~is_inferior & ~is_equivalent
    is_conclusive = (arm_counts > 1) & (compute_group_sum(is_undecided, test_ids) == 0)

    multipliers = _compute_required_traffic_multiplier(arm_rates, leader_rates, alpha, equivalence_margin)
    multipliers = np.where(is_undecided, multipliers, 1)
    max_multipliers = multipliers[compute_group_argmax(np.nan_to_num(multipliers, nan=np.inf), test_ids)]
    lift = stratified_lift = _compare_sequentially(
        rates, rates.select_arms(control_indices[test_ids]), alpha, fractions
    )
    if cells.stratum_ids.max() > test_ids.max():  # Some test has more than one stratum.
        stratified_rates = cells.compute_stratified_rates(rates, test_ids, control_indices)
        stratified_lift = _compare_sequentially(*stratified_rates, alpha, fractions)
    probability_best, expected_loss = estimate_best_arms(rates, arm_rates, leader_rates, test_ids, leader_indices)
    return ArmRanking(
        lift=lift,
        stratified_lift=stratified_lift,
        is_inferior=is_inferior,
        is_equivalent=is_equivalent,
        is_disjoint_from_leader=is_rival & (arm_rates.exposure == 0),
        probability_best=probability_best,
        expected_loss=expected_loss,
        leader_indices=leader_indices,
        is_conclusive=is_conclusive,
        has_winner=is_conclusive & (leader_beats_all | is_inferior[control_indices]),
        required_traffic_multiplier=np.where(arm_counts > 1, max_multipliers, np.nan),
    )


def _compare_sequentially(
    arm_rates: ArmRates, reference_rates: ArmRates, alpha: Floats, plan_fractions: Floats
) -> RateComparison:
    variance = np.nan_to_num(compute_log_rate_ratio(arm_rates, reference_rates).variance, nan=1)
    critical_z = np.where(
        np.isnan(plan_fractions), compute_critical_z(variance, alpha), compute_planned_critical_z(plan_fractions, alpha)
    )
    return compare_rates(arm_rates, reference_rates, critical_z)


def _compare_with_leaders(
    rates: ArmRates, cells: StratifiedCounts, test_ids: Ints, alpha: Floats, plan_fractions: Floats
) -> tuple[Ints, ArmRates, ArmRates, RateComparison]:
    """Return each test's leader, the stratified rates of each arm and of its leader, and their comparison."""
    # The leader has the best pessimistic bound: any winner does, and an arm with 1 click in 3 impressions does not.
    downside, _ = rates.orient_margins(*rates.compute_margins(np.full(len(test_ids), 3.0)))
    leader_indices = compute_group_argmax(np.where(rates.exposure > 0, rates.signed_rate - downside, -np.inf), test_ids)
    for iteration in range(1, _MAX_LEADER_ITERATION_COUNT + 1):  # At a common mix of strata, another arm may be ahead.
        arm_rates, leader_rates = cells.compute_stratified_rates(rates, test_ids, leader_indices)
        comparison = _compare_sequentially(arm_rates, leader_rates, alpha, plan_fractions)
        advantage = arm_rates.signed_rate - leader_rates.signed_rate
        is_ahead = comparison.has_better_worst_case & (advantage > 0)
        if not is_ahead.any() or iteration == _MAX_LEADER_ITERATION_COUNT:
            break
        challenger_indices = compute_group_argmax(np.where(is_ahead, advantage, -np.inf), test_ids)
        leader_indices = np.where(is_ahead[challenger_indices], challenger_indices, leader_indices)
    return leader_indices, arm_rates, leader_rates, comparison


def _compute_required_traffic_multiplier(
    arm_rates: ArmRates, reference_rates: ArmRates, alpha: Floats, equivalence_margin: float
) -> Floats:
    """Return the multiple of the traffic at which the interval first excludes 0 or fits in the equivalence margin."""
    log_ratio = compute_log_rate_ratio(arm_rates, reference_rates)
    distance = np.abs(np.nan_to_num(log_ratio.value))
    margin = np.maximum(distance, -np.log1p(-equivalence_margin) - distance)
    required_variance = compute_required_variance(margin, alpha) - log_ratio.irreducible_variance
    sampling_variance = log_ratio.variance - log_ratio.irreducible_variance
    return np.maximum(divide_or_default(sampling_variance, required_variance, np.nan), 1.1)
