"""Evaluate short-term stop probabilities on days later than those that the model was fitted on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from adwhy.core.results import OutcomeEvaluation
from adwhy.data.run_days import RunDayIndex
from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.stats.arrays import Ints, compute_group_sum, factorize_values
from adwhy.stats.calibration import compute_probability_calibration_bins
from adwhy.stats.intervals import estimate_ratio
from adwhy.stats.score_test import ScoreTestResult, run_loss_difference_test
from adwhy.stats.survival import SurvivalCurves, SurvivalData, compute_survival_metrics
from adwhy.tasks.forecast.config import HORIZON_DAYS

_MAX_LANDMARK_COUNT = 50_000
_MIN_TRAINING_DAY_COUNT, _FOLD_COUNT = 14, 4
_MAX_CALIBRATION_GAP = 0.1


@dataclass(frozen=True)
class BacktestFold:
    cutoff_day: int
    """The last day of the training rows."""
    test_indices: Ints
    """Landmarks on or after `cutoff_day`."""


@dataclass(frozen=True)
class Backtest:
    first_day: int
    evaluation: OutcomeEvaluation
    model_index: int
    """The candidate that was chosen, and that `evaluation` is about."""
    has_failed: bool
    """Whether the mean probability was significantly more than 10 points off, or the ranking worse than random."""


def select_holdout_fold(timeline: RunDayIndex) -> list[BacktestFold]:
    """Hold out the last quarter of the landmarks, which suffices in a large account."""
    indices, days = _find_launched_landmarks(timeline)
    cutoff_day = int(np.quantile(days, 0.75))
    return [BacktestFold(cutoff_day, _sample_indices(indices[days >= cutoff_day], _MAX_LANDMARK_COUNT))]


def select_rolling_folds(timeline: RunDayIndex) -> list[BacktestFold]:
    """Split the later half of the days whose outcome is confirmed into consecutive folds. A short period has none."""
    indices, days = _find_launched_landmarks(timeline)
    end_day = timeline.history.last_complete_day + 1
    unconfirmed_day = end_day - HORIZON_DAYS["short"] - INACTIVITY_THRESHOLD_DAYS + 1
    start_day = end_day - timeline.observed_day_count
    test_days = np.arange(
        max(start_day + _MIN_TRAINING_DAY_COUNT - 1, (start_day + unconfirmed_day) // 2), unconfirmed_day
    )
    return [
        BacktestFold(int(fold_days[0]), _sample_indices(test_indices, _MAX_LANDMARK_COUNT // _FOLD_COUNT))
        for fold_days in np.array_split(test_days, _FOLD_COUNT)
        if len(test_indices := indices[np.isin(days, fold_days)])
    ]


def evaluate_folds(
    timeline: RunDayIndex,
    folds: Sequence[BacktestFold],
    predict_fold: Callable[[BacktestFold], Sequence[SurvivalCurves] | None],
    min_stopped_ad_count: int,
) -> Backtest | None:
    """`predict_fold` returns the baseline's curves and then each candidate's, or None after too few training stops.

    A candidate replaces an earlier one only if its Brier score is significantly lower.
    Return None if fewer than `min_stopped_ad_count` tested ads were stopped.
    """
    predictions = [(fold, curves) for fold in folds if (curves := predict_fold(fold))]
    if not predictions:
        return None
    indices = np.concatenate([fold.test_indices for fold, _ in predictions])
    lifetimes, ad_ids = timeline.compute_lifetimes(indices), factorize_values(timeline.ad_indices[indices])
    if len(np.unique(ad_ids[lifetimes.event_mask])) < min_stopped_ad_count:
        return None
    baseline_curves, *candidate_curves = (
        SurvivalCurves(parts[0].edges, np.vstack([part.hazard_rates for part in parts]))
        for parts in zip(*(curves for _, curves in predictions), strict=True)
    )
    model_index = 0
    for index in range(1, len(candidate_curves)):
        if _compare_curves(lifetimes, candidate_curves[index], candidate_curves[model_index], ad_ids).is_significant:
            model_index = index
    first_day = predictions[0][0].cutoff_day
    result = evaluate_curves(first_day, lifetimes, candidate_curves[model_index], baseline_curves, ad_ids)
    return replace(result, model_index=model_index)


def _compare_curves(
    lifetimes: SurvivalData, curves: SurvivalCurves, reference_curves: SurvivalCurves, ad_ids: Ints
) -> ScoreTestResult:
    """Test that `curves` have the lower short-term Brier score."""
    days = HORIZON_DAYS["short"]
    losses, reference_losses = (
        lifetimes.compute_brier_losses(item.compute_event_probability(days), days)
        for item in (curves, reference_curves)
    )
    return run_loss_difference_test(reference_losses - losses, ad_ids)


def evaluate_curves(
    first_day: int, lifetimes: SurvivalData, curves: SurvivalCurves, baseline_curves: SurvivalCurves, ad_ids: Ints
) -> Backtest:
    """Compare the short-term stop probabilities with the baseline's. `ad_ids` clusters the landmarks."""
    days = HORIZON_DAYS["short"]
    probabilities = curves.compute_event_probability(days)
    test = _compare_curves(lifetimes, curves, baseline_curves, ad_ids)
    metrics = compute_survival_metrics(lifetimes, curves, baseline_curves, days, ad_ids)
    calibration_bins = compute_probability_calibration_bins(lifetimes, probabilities, days, ad_ids)
    evaluation = OutcomeEvaluation(int(ad_ids.max()) + 1, test.is_significant, test.p_value, metrics, calibration_bins)

    has_event, weights = lifetimes.compute_ipcw_targets(days)
    residuals = weights * (has_event - probabilities)
    gap = estimate_ratio(compute_group_sum(residuals, ad_ids), compute_group_sum(weights, ad_ids))
    is_miscalibrated = max(gap.low or 0, -(gap.high or 0)) > _MAX_CALIBRATION_GAP
    concordance = metrics.get("concordance")
    is_inverted = concordance is not None and concordance.high is not None and concordance.high < 0.5
    return Backtest(first_day, evaluation, 0, is_miscalibrated or is_inverted)


def _find_launched_landmarks(timeline: RunDayIndex) -> tuple[Ints, Ints]:
    """Return the indices of the landmarks after launch, and their days."""
    indices = timeline.find_landmark_indices()
    indices = indices[timeline.age_days[indices] > 0]
    return indices, timeline.epoch_days[indices]


def _sample_indices(indices: Ints, max_count: int) -> Ints:
    return np.random.default_rng(0).permutation(indices)[:max_count]
