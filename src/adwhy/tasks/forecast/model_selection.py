"""Choose the account's stop model: the cheapest one, unless a costlier one is significantly better in the backtest."""

from dataclasses import replace

import polars as pl

from adwhy.core.messages import Message, log_warning
from adwhy.core.option_types import DeviceName
from adwhy.data.roles import ColumnRoles
from adwhy.data.run_days import RunDayIndex
from adwhy.stats.survival import SurvivalCurves
from adwhy.tasks.forecast import backtest
from adwhy.tasks.forecast.availability import MIN_STOPPED_AD_COUNT
from adwhy.tasks.forecast.config import ForecastMethod, SurvivalConfig
from adwhy.tasks.forecast.kaplan_meier import compute_kaplan_meier_curves
from adwhy.tasks.forecast.survival_model import SurvivalModel

_MIN_LARGE_STOPPED_AD_COUNT, _MIN_LARGE_DAY_COUNT = 30, 42
"""The larger models train on confirmed outcomes alone, and a shorter period has few of those for 30 days ahead."""
_MIN_LARGE_BACKTEST_STOPPED_AD_COUNT = 10


def list_candidate_methods(timeline: RunDayIndex, config: SurvivalConfig, roles: ColumnRoles) -> list[ForecastMethod]:
    """Return the methods to backtest, by increasing time to fit. Only the network reads media."""
    if not _is_large_account(timeline):
        if config.method not in ("auto", "regression"):
            counts = {"required_ad_count": _MIN_LARGE_STOPPED_AD_COUNT, "required_day_count": _MIN_LARGE_DAY_COUNT}
            log_warning(Message("forecast.method_unavailable", method=config.method, **counts))
        return ["regression"]
    if config.method != "auto":
        return [config.method]
    if config.has_network_options:
        return ["network"]
    return ["extended", "regression", "network"] if roles.media else ["extended", "regression"]


def select_model(
    timeline: RunDayIndex, methods: list[ForecastMethod], config: SurvivalConfig, device: DeviceName
) -> tuple[SurvivalModel, backtest.Backtest | None]:
    """Refit each method on earlier days, evaluate it on later ones, and fit the chosen one on all days.

    The backtest is None if either period has too few stops.
    """
    if is_large := _is_large_account(timeline):
        folds, min_count = backtest.select_holdout_fold(timeline), _MIN_LARGE_BACKTEST_STOPPED_AD_COUNT
    else:
        timeline = _count_campaign_ends_as_stops(timeline)
        folds, min_count = backtest.select_rolling_folds(timeline), MIN_STOPPED_AD_COUNT

    def predict_fold(fold: backtest.BacktestFold) -> list[SurvivalCurves] | None:
        training_timeline = RunDayIndex.from_history(timeline.history.truncate_after(fold.cutoff_day))
        if training_timeline.stopped_ad_count < min_count:
            return None
        if not is_large:
            training_timeline = _count_campaign_ends_as_stops(training_timeline)
        indices = fold.test_indices
        baseline_curves = compute_kaplan_meier_curves(
            training_timeline, timeline.age_days[indices], timeline.inactive_day_counts[indices], config.horizon_days
        )
        models = (SurvivalModel.fit(training_timeline, method, config, device, is_backtest=True) for method in methods)
        return [baseline_curves, *(replace(model, timeline=timeline).predict_curves(indices) for model in models)]

    result = backtest.evaluate_folds(timeline, folds, predict_fold, min_count)
    return SurvivalModel.fit(timeline, methods[result.model_index if result else 0], config, device), result


def _is_large_account(timeline: RunDayIndex) -> bool:
    return (
        timeline.stopped_ad_count >= _MIN_LARGE_STOPPED_AD_COUNT and timeline.observed_day_count >= _MIN_LARGE_DAY_COUNT
    )


def _count_campaign_ends_as_stops(timeline: RunDayIndex) -> RunDayIndex:
    """Where campaigns have few ads each, ending the campaign is the usual way to stop them."""
    return replace(timeline, runs=timeline.runs.with_columns(pl.col("state").replace("ended_with_campaign", "stopped")))
