"""Fit and explain the model of the time until an ad is stopped."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from adwhy.core.option_types import DeviceName
from adwhy.core.results import Part, PartEffect
from adwhy.data.run_days import LandmarkWindows, RunDayIndex
from adwhy.explain.removal import compute_leave_one_out_effects
from adwhy.stats.arrays import Ints
from adwhy.stats.survival import SurvivalCurves
from adwhy.tasks.forecast import availability
from adwhy.tasks.forecast.config import HORIZON_DAYS, ForecastMethod, SurvivalConfig
from adwhy.tasks.forecast.extended_regression import ExtendedRegression
from adwhy.tasks.forecast.features import featurize_landmarks, featurize_windows
from adwhy.tasks.forecast.game import METRICS_COLUMN, FeatureForecaster, ForecastGame
from adwhy.tasks.forecast.hazard_regression import HazardRegression
from adwhy.tasks.forecast.results import SurvivalForecast


@dataclass(frozen=True)
class SurvivalModel:
    timeline: RunDayIndex
    config: SurvivalConfig
    method: ForecastMethod
    forecaster: FeatureForecaster[Any] | HazardRegression
    encoded_rows: object = None
    """The result of the forecaster's `encode_inputs` for the history's ads."""

    @classmethod
    def fit(
        cls,
        timeline: RunDayIndex,
        method: ForecastMethod,
        config: SurvivalConfig,
        device: DeviceName = "cpu",
        *,
        is_backtest: bool = False,
    ) -> "SurvivalModel":
        if method == "regression":
            return cls(timeline, config, method, HazardRegression.fit(timeline, config))
        if method == "extended":
            regression = ExtendedRegression.fit(timeline, config)
            return cls(timeline, config, method, regression, regression.encode_inputs(timeline.history.inputs))
        from adwhy.models.backend import load_backend
        from adwhy.tasks.forecast.torch_trainer import fit_network_forecaster

        network, encoded_rows = fit_network_forecaster(timeline, config, load_backend(device), is_backtest=is_backtest)
        return cls(timeline, config, method, network, encoded_rows)

    def predict_curves(self, landmark_indices: Ints) -> SurvivalCurves:
        """Predict survival from the end of each landmark's day."""
        if isinstance(self.forecaster, HazardRegression):
            return self.forecaster.predict_windows(self.timeline.build_windows(landmark_indices))
        features = featurize_landmarks(self.timeline, landmark_indices, self.config)
        return self.forecaster.predict_curves(features, self.encoded_rows, self.timeline.ad_indices[landmark_indices])

    def forecast_runs(self, run_indices: Ints) -> list[SurvivalForecast]:
        """Forecast from each run's last observed day. A partial day shows only which ads are still running."""
        timeline, history = self.timeline, self.timeline.history
        if not len(run_indices):
            return []
        last_days = history.last_observed_days[timeline.runs["key"][run_indices]]
        landmark_indices = timeline.get_entry_indices(run_indices, last_days)
        delivered_on_partial_day = timeline.runs["last"].to_numpy()[run_indices] > history.last_complete_day
        landmark_indices = landmark_indices - delivered_on_partial_day * timeline.inactive_day_counts[landmark_indices]
        landmark_days = timeline.epoch_days[landmark_indices]
        survived_days = delivered_on_partial_day * (history.last_day - landmark_days).astype(float)
        curves = self.predict_curves(landmark_indices).condition_on_survival(survived_days)
        inputs = history.inputs[timeline.ad_indices[landmark_indices]] if history.inputs.width else history.inputs
        return self._build_forecasts(curves, inputs, timeline.build_windows(landmark_indices), landmark_days)

    def forecast_drafts(self, inputs: pl.DataFrame) -> list[SurvivalForecast]:
        """Forecast from the day before launch."""
        zeros, windows = np.zeros(len(inputs), dtype=int), LandmarkWindows.build_pre_launch(len(inputs))
        if isinstance(self.forecaster, HazardRegression):
            curves = self.forecaster.predict_windows(windows)
        else:
            features, encoded_rows = featurize_windows(windows, self.config), self.forecaster.encode_inputs(inputs)
            curves = self.forecaster.predict_curves(features, encoded_rows, np.arange(len(inputs)))
        return self._build_forecasts(curves, inputs, windows, zeros)

    def _build_forecasts(
        self, curves: SurvivalCurves, inputs: pl.DataFrame, windows: LandmarkWindows, landmark_days: Ints
    ) -> list[SurvivalForecast]:
        probabilities = {days: curves.compute_event_probability(days) for days in self.config.horizon_days}
        part_effects = self._compute_part_effects(inputs, windows, landmark_days)
        forecasts = [
            SurvivalForecast(
                {days: float(probabilities[days][index]) for days in probabilities},
                float(expected_days),
                part_effects[index],
            )
            for index, expected_days in enumerate(curves.compute_restricted_mean())
        ]
        day_count = self.timeline.observed_day_count
        return [availability.mask_unobserved_horizons(forecast, day_count) for forecast in forecasts]

    def _compute_part_effects(
        self, inputs: pl.DataFrame, windows: LandmarkWindows, landmark_days: Ints
    ) -> list[dict[str, tuple[PartEffect, ...]]]:
        """Return each row's leave-one-out effects, by head."""
        if isinstance(self.forecaster, HazardRegression):
            groups, group_effects = self.forecaster.compute_group_effects(windows)
            parts_by_row = [[Part(METRICS_COLUMN, group) for group in groups] for _ in landmark_days]
            effects_by_row = list(group_effects)
        else:
            game = ForecastGame(self.forecaster, self.timeline.history.roles, inputs, windows, landmark_days)
            parts_by_row, effects_by_row = game.parts, compute_leave_one_out_effects(game)
        return [
            {
                head: tuple(
                    PartEffect(**vars(part), effect=effect) for part, effect in zip(parts, head_effects, strict=True)
                )
                for head, head_effects in zip(HORIZON_DAYS, effects.T.tolist(), strict=True)
            }
            for parts, effects in zip(parts_by_row, effects_by_row, strict=True)
        ]
