"""Event counts and their exposure as arrays of rows by days, and the statistics that their detectors share."""

from dataclasses import dataclass

import numpy as np

from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum, divide_or_default

_ITERATION_COUNT = 12
_PSEUDOCOUNT = 10
"""Shrinks the factor of a segment with few events towards 1."""


@dataclass(frozen=True)
class RateSeries:
    """Both arrays have shape (row_count, day_count), and are zero where the rate is unknown."""

    events: Floats
    exposure: Floats

    def select_cells(self, mask: Bools) -> "RateSeries":
        return self if mask.all() else RateSeries(self.events * mask, self.exposure * mask)

    def scale_exposure(self, factors: Floats) -> "RateSeries":
        return RateSeries(self.events, self.exposure * factors)

    def fit_row_and_day_effects(self, row_weights: Floats) -> tuple[Floats, Floats]:
        """Fit events = exposure x row rate x day effect. `row_weights` apply to the day effects, whose mean is 1."""
        row_totals, day_totals = self.events.sum(axis=1), row_weights @ self.events
        pooled_rate = (row_totals.sum() + 0.5) / (self.exposure.sum() + 0.5)
        day_effects: Floats = np.ones(len(day_totals))
        for _ in range(_ITERATION_COUNT):
            row_rates = (row_totals + 0.1) / (self.exposure @ day_effects + 0.1 / pooled_rate)
            expected_totals = (row_weights * row_rates) @ self.exposure
            day_effects = (day_totals + 0.5) / (expected_totals + 0.5)
        scale = (day_totals.sum() + 0.5) / (expected_totals.sum() + 0.5)
        return row_rates * scale, day_effects / scale

    def compute_row_weights(self, overdispersion: float) -> Floats:
        """Return inverse-variance weights, with which no large row dominates a day's effect."""
        day_counts = np.count_nonzero(self.exposure, axis=1).clip(1)
        return np.asarray(1 / (1 + overdispersion * self.events.sum(axis=1) / day_counts))


def compute_prefix_sums(values: Floats) -> Floats:
    """Return the sums of the first 0 to day_count days, shape (row_count, day_count + 1)."""
    sums = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(values, axis=1, out=sums[:, 1:])
    return sums


def estimate_overdispersion(observed: Floats, expected: Floats) -> Floats:
    """Estimate each row's extra-Poisson daily variance of observed / expected. Differencing removes trends."""
    inverses = divide_or_default(np.ones(1), expected)
    sampling_variances = inverses[:, 1:] + inverses[:, :-1]
    excesses = np.diff(observed * inverses) ** 2 - sampling_variances
    weights = (inverses[:, 1:] * inverses[:, :-1] > 0) / (sampling_variances + 0.05) ** 2
    return np.asarray(np.einsum("ij,ij->i", weights, excesses) / (2 * weights.sum(axis=1) + 1e-9)).clip(0.03**2)


def compute_log_likelihood_term(count: Floats, mean: Floats) -> Floats:
    """Return count x log(count / mean), which is 0 where `count` is 0."""
    return np.asarray(count * np.log((count + 1e-12) / (mean + 1e-12)))


def compare_periods(
    latest: tuple[Floats, Floats], baseline: tuple[Floats, Floats], drift_variance: Floats | float
) -> tuple[Floats, Floats]:
    """Return the rate ratio of two (observed, expected) pairs, and its z-score allowing for `drift_variance`."""
    total = latest[0] + baseline[0]
    share = (latest[1] + 1e-9) / (latest[1] + baseline[1] + 2e-9)
    ratio = (latest[0] + 1e-9) / (baseline[0] + 1e-9) * (1 - share) / share
    deviance = 2 * (
        compute_log_likelihood_term(latest[0], total * share)
        + compute_log_likelihood_term(baseline[0], total * (1 - share))
    )
    return ratio, np.sign(ratio - 1) * np.sqrt(deviance.clip(0) / (1 + drift_variance * total * share * (1 - share)))


def standardize_exposure(events: Floats, exposure: Floats, cell_ids: Ints, segmentations: list[Ints]) -> Floats:
    """Multiply each row's exposure by its segment's relative rate. All arrays have shape (row_count,).

    Segments are compared within cells, so a change over time in a cell's rate is not attributed to its segments. Each
    of `segmentations` refines the factors of those before it.
    """
    cell_events = compute_group_sum(events, cell_ids)
    for segment_ids in segmentations:
        segment_events = compute_group_sum(events, segment_ids) + _PSEUDOCOUNT
        for _ in range(3):
            expected = exposure * divide_or_default(cell_events, compute_group_sum(exposure, cell_ids))[cell_ids]
            exposure = (
                exposure * (segment_events / (compute_group_sum(expected, segment_ids) + _PSEUDOCOUNT))[segment_ids]
            )
    return exposure
