"""Calibration bins: predicted against observed values of held-out rows, in order of prediction."""

import numpy as np

from adwhy.core.results import CalibrationBin
from adwhy.stats import intervals
from adwhy.stats.arrays import Floats, Ints, compute_group_mean, compute_group_sum
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import compute_comparable_mask
from adwhy.stats.survival import SurvivalData

_MAX_BIN_COUNT, _MIN_BIN_SIZE = 5, 15
_PROBABILITY_BIN_EDGES = (0.05, 0.15, 0.35, 0.65)


def compute_lift_calibration_bins(observed: Observations, scores: Floats) -> tuple[CalibrationBin, ...]:
    """Bin by predicted lift: a rate over its group's rate, minus 1. `scores` are on the link scale."""
    if not len(scores):
        return ()
    comparable_mask = compute_comparable_mask(observed)
    observed, scores = observed.select_rows(comparable_mask), scores[comparable_mask]
    if (bin_count := min(_MAX_BIN_COUNT, len(scores) // _MIN_BIN_SIZE)) < 2:
        return ()
    group_ids, exposure = observed.group_ids, observed.exposure
    baseline_totals = exposure * compute_group_mean(observed.rate, exposure, group_ids)[group_ids]
    lift = np.exp(scores) / compute_group_mean(np.exp(scores), exposure, group_ids)[group_ids] - 1
    return tuple(
        CalibrationBin(
            float(np.average(lift[indices], weights=baseline_totals[indices])),
            intervals.estimate_ratio(observed.total[indices] - baseline_totals[indices], baseline_totals[indices]),
            len(indices),
        )
        for indices in np.array_split(np.argsort(lift, kind="stable"), bin_count)
    )


def compute_probability_calibration_bins(
    survival_data: SurvivalData, probabilities: Floats, horizon: float, cluster_ids: Ints
) -> tuple[CalibrationBin, ...]:
    """Bin by the predicted probability of an event by `horizon`. Intervals are clustered by `cluster_ids`."""
    event_mask, weights = survival_data.compute_ipcw_targets(horizon)
    bins = (
        np.flatnonzero((np.digitize(probabilities, _PROBABILITY_BIN_EDGES) == bin_index) & (weights > 0))
        for bin_index in range(_MAX_BIN_COUNT)
    )
    return tuple(
        CalibrationBin(
            float(np.average(probabilities[indices], weights=weights[indices])),
            intervals.estimate_proportion(
                compute_group_sum((event_mask * weights)[indices], cluster_ids[indices]),
                compute_group_sum(weights[indices], cluster_ids[indices]),
            ),
            cluster_count,
        )
        for indices in bins
        if (cluster_count := len(np.unique(cluster_ids[indices]))) >= _MIN_BIN_SIZE
    )
