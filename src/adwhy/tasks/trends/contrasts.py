"""Differences in differences of log ratios, with jackknife errors that respect lumpy units and shared days.

Arrays of sums end in the axes (test, window). `Periods.assign_windows` defines the windows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.stats.arrays import Bools, Floats, Ints, divide_or_default, factorize_values
from adwhy.stats.rate_comparison import find_significance_threshold
from adwhy.stats.student_t import compute_t_inflation, compute_t_p_value
from adwhy.tasks.trends.observations import Observations
from adwhy.tasks.trends.results import Change

WINDOW_COUNT = 4
_WINDOW_SIGNS = np.array([-1, 1, 1, -1])
_MAX_CLUSTER_COUNT = 400
"""More units are merged into this many groups, which leaves the variance estimate unbiased."""
_MIN_DAY_COUNT = 3
_PSEUDOCOUNT_UNITS = 0.25
_MIN_EXPECTED_OUTCOME = 5
_MIN_LOG2_CHANGE = 0.14
"""A smaller change, under 10%, is not worth reporting however certain it is."""


class WindowSums:
    """Sums the rows by cluster, test and window, for two clusterings: units, and days where there are enough."""

    def __init__(self, observations: Observations) -> None:
        self._windows = windows = observations.windows
        is_used, clusterings = windows >= 0, [observations.units]
        if len(np.unique(observations.days[windows == 1])) >= _MIN_DAY_COUNT:
            clusterings.append(observations.days)
        self._clusterings = np.zeros((len(clusterings), len(windows)), np.int64)
        self._clusterings[:, is_used] = [factorize_values(ids[is_used]) % _MAX_CLUSTER_COUNT for ids in clusterings]

    def sum_members(self, weights: Floats, row_indices: Ints, test_indices: Ints, test_count: int) -> Floats:
        """Return shape (clustering, cluster, test, window). Row `row_indices[i]` belongs to `test_indices[i]`."""
        is_used = self._windows[row_indices] >= 0
        rows, shape = row_indices[is_used], (self._clusterings.max() + 1, test_count, WINDOW_COUNT)
        cells = test_indices[is_used] * WINDOW_COUNT + self._windows[rows]
        return np.stack(
            [
                np.bincount(clusters[rows] * shape[1] * shape[2] + cells, weights[rows], np.prod(shape)).reshape(shape)
                for clusters in self._clusterings
            ]
        ).astype(float)

    def sum_all(self, weights: Floats) -> Floats:
        """Return the sums of all rows, as one test."""
        return self.sum_members(weights, np.arange(len(weights)), np.zeros(len(weights), np.int64), 1)


@dataclass(frozen=True)
class _Factor:
    """One factor of a contrast. `sums` are from `WindowSums`."""

    sums: Floats
    exponent: int
    pseudocounts: Floats
    """Shape (test, window): what keeps the logarithm finite when a cluster is left out."""


def estimate_share_changes(members: Floats, totals: Floats) -> list[Change]:
    """Compare each test's share of `totals` between the periods, and with last year where it had any volume then."""
    uses_last_year = np.asarray(_sum_clusters(members)[:, 2:].any(axis=1) & _sum_clusters(totals)[:, 2:].all())
    factors, variances = _build_volume_factors([(members, 1), (totals, -1)], totals, uses_last_year)
    return _build_changes(factors, variances, uses_last_year, _divide_sums(members, totals), None)


def estimate_association_changes(pairs: Floats, sources: Floats, targets: Floats, totals: Floats) -> list[Change]:
    """Compare each pair's odds ratio between the periods, so that the growth of either entity alone is no change."""
    cells = [(pairs, 1), (sources - pairs, -1), (targets - pairs, -1), (totals - sources - targets + pairs, 1)]
    uses_last_year = np.all([_sum_clusters(sums)[:, 2:].all(axis=1) for sums in (sources, targets)], axis=0)
    factors, variances = _build_volume_factors(cells, totals, uses_last_year)
    references = _divide_sums(targets - pairs, totals - sources)
    return _build_changes(factors, variances, uses_last_year, _divide_sums(pairs, sources), references)


def estimate_rate_changes(
    outcomes: Floats, exposures: Floats, total_outcomes: Floats, total_exposures: Floats
) -> list[Change | None]:
    """Compare each test's change of rate with that of all other rows. None stands for too little data."""
    other_outcomes, other_exposures = total_outcomes - outcomes, total_exposures - exposures
    overall_rates = np.nan_to_num(_divide_sums(total_outcomes, total_exposures))
    smaller_exposures = np.minimum(_sum_clusters(exposures), _sum_clusters(other_exposures))
    is_sufficient = smaller_exposures * overall_rates >= _MIN_EXPECTED_OUTCOME
    is_tested, uses_last_year = is_sufficient[:, 0] & is_sufficient[:, 1], is_sufficient[:, 2] & is_sufficient[:, 3]
    halves = np.full(is_sufficient.shape, 0.5)
    exposure_halves = halves / np.where(overall_rates > 0, overall_rates, 1)
    factors = [
        *(_Factor(outcomes, 1, halves), _Factor(exposures, -1, exposure_halves)),
        *(_Factor(other_outcomes, -1, halves), _Factor(other_exposures, 1, exposure_halves)),
    ]
    poisson_variances = 1 / (_sum_clusters(outcomes) + 0.5) + 1 / (_sum_clusters(other_outcomes) + 0.5)
    rates, references = _divide_sums(outcomes, exposures), _divide_sums(other_outcomes, other_exposures)
    changes = _build_changes(factors, None, uses_last_year, rates, references, poisson_variances)
    return [change if is_kept else None for change, is_kept in zip(changes, is_tested, strict=True)]


def keep_significant_directions(changes: Sequence[Change]) -> list[Change]:
    """Zero the directions that do not pass the false discovery rate over all of `changes`."""
    threshold = find_significance_threshold(np.array([change.p_value for change in changes]))
    return [change if change.p_value <= threshold else replace(change, direction=0) for change in changes]


def _sum_clusters(sums: Floats) -> Floats:
    # Differences of sums can be a rounding error away from zero.
    totals: Floats = np.round(sums[0].sum(axis=0), 6)
    return totals


def _divide_sums(numerators: Floats, denominators: Floats) -> Floats:
    numerator_sums, denominator_sums = np.broadcast_arrays(_sum_clusters(numerators), _sum_clusters(denominators))
    return divide_or_default(numerator_sums, denominator_sums, np.nan)


def _build_volume_factors(
    cells: Sequence[tuple[Floats, int]], totals: Floats, uses_last_year: Bools
) -> tuple[list[_Factor], Floats]:
    """Give each cell a fraction of its typical unit as an uncertain pseudocount. Also return that variance.

    Without it, a theme that goes from nothing to three ads would be an infinite change without any error.
    """
    window_totals = np.maximum(_sum_clusters(totals), 1e-9)
    is_used = _compute_signs(uses_last_year) != 0
    factors, variances = [], np.zeros(is_used.shape)
    for sums, exponent in cells:
        shares = np.maximum(sums[0], 0) / window_totals * is_used
        typical_shares = _PSEUDOCOUNT_UNITS * ((shares**2).sum(axis=(0, 2)) + 1e-18) / (shares.sum(axis=(0, 2)) + 1e-9)
        factors.append(_Factor(sums, exponent, typical_shares[:, None] * window_totals))
        variances += (typical_shares[:, None] / (shares.sum(axis=0) + typical_shares[:, None])) ** 2
    return factors, variances


def _compute_signs(uses_last_year: Bools) -> Ints:
    return np.where(uses_last_year[:, None], _WINDOW_SIGNS, _WINDOW_SIGNS * [1, 1, 0, 0])


def _build_changes(
    factors: Sequence[_Factor],
    added_variances: Floats | None,
    uses_last_year: Bools,
    values: Floats,
    references: Floats | None,
    min_variances: Floats | None = None,
) -> list[Change]:
    """Test the signed sum of the factors' logarithms. Variances, `values` and `references` are by test and window."""
    signs = _compute_signs(uses_last_year)
    smoothed, exact, deviations = np.zeros(len(signs)), np.zeros(len(signs)), np.zeros(1)
    for factor in factors:
        sums, weights = _sum_clusters(factor.sums), factor.exponent * signs
        smoothed += (weights * np.log(sums + factor.pseudocounts)).sum(axis=1)
        exact += np.where(signs != 0, weights * np.log(np.where(sums > 0, sums, np.nan)), 0).sum(axis=1)
        remainders = (np.maximum(sums - factor.sums, 0) + factor.pseudocounts) / (sums + factor.pseudocounts)
        deviations = deviations + (weights * np.log(remainders)).sum(axis=-1)
    jackknife_variances = (deviations**2).sum(axis=1)
    variances = jackknife_variances.max(axis=0)
    # Satterthwaite's approximation: a variance that rests on few clusters is itself uncertain.
    fourth_powers = np.take_along_axis((deviations**4).sum(axis=1), jackknife_variances.argmax(axis=0)[None], axis=0)[0]
    degrees_of_freedom = np.maximum(3 * variances**2 / np.maximum(fourth_powers, 1e-300), 2)
    if added_variances is not None:
        variances = variances + (added_variances * (signs != 0)).sum(axis=1)
    if min_variances is not None:
        variances = np.maximum(variances, (min_variances * (signs != 0)).sum(axis=1))
    changes = []
    for index, error in enumerate(np.sqrt(variances)):
        log2_change = float(exact[index] / np.log(2))
        margin = float(NORMAL_QUANTILE * compute_t_inflation(degrees_of_freedom[index]) * error / np.log(2))
        reference_values = np.full(2, np.nan) if references is None else references[index, :2]
        last_year_values = values[index, 2:] if uses_last_year[index] else np.full(2, np.nan)
        before, after, reference_before, reference_after, last_year_before, last_year_after = (
            None if np.isnan(value) else float(value)
            for value in (*values[index, :2], *reference_values, *last_year_values)
        )
        is_material = abs(smoothed[index]) >= _MIN_LOG2_CHANGE * np.log(2)
        changes.append(
            Change(
                *(before, after, reference_before, reference_after, last_year_before, last_year_after),
                None if np.isnan(log2_change) else Estimate(log2_change, log2_change - margin, log2_change + margin),
                compute_t_p_value(smoothed[index] / error, degrees_of_freedom[index]),
                int(np.sign(smoothed[index]) * is_material),
            )
        )
    return changes
