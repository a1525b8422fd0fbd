"""The features of the hazard regression: few enough to be learned from a dozen stops."""

from dataclasses import dataclass, replace

import numpy as np

from adwhy.data.run_days import LANDMARK_WINDOW_DAYS, SERIES_CHANNELS, LandmarkWindows
from adwhy.stats.arrays import Floats
from adwhy.tasks.forecast.config import SurvivalConfig
from adwhy.tasks.forecast.features import compute_log_ratio, mask_days_since_last_event

_PAUSE_PRIOR_COEFFICIENTS = np.array([0.0, 2.0, -2.0, 0.0, 0.0])
"""A priori, inactivity that outlasts a weekend is a stop, and inactivity that recurs weekly is a schedule."""


@dataclass(frozen=True)
class RegressionFeatures:
    values: Floats
    """Shape (landmark_count, feature_count). NaN where unknown, as for a draft's metrics."""
    feature_groups: tuple[str, ...]
    """Each feature's group, as explanations name it."""
    pause_values: Floats
    """Shape (landmark_count, 5): whether the ad is inactive, for how long, whether it was a week earlier too, the
    share of its earlier days without delivery, and the share of its ad set that is inactive."""

    @property
    def pause_prior_logits(self) -> Floats:
        return np.asarray(self.pause_values @ _PAUSE_PRIOR_COEFFICIENTS)

    def mask_group(self, group: str) -> "RegressionFeatures":
        values = np.where(np.array(self.feature_groups) == group, np.nan, self.values)
        return replace(self, values=values, pause_values=self.pause_values * (group != "pauses"))


def compute_regression_features(windows: LandmarkWindows, config: SurvivalConfig) -> RegressionFeatures:
    daily = dict(zip(SERIES_CHANNELS, windows.window_values.transpose(2, 0, 1), strict=True))
    age, is_launch_known = windows.covariates.select("age", "launch_known").to_numpy().T
    current_pause = mask_days_since_last_event(daily["delivered"]) * daily["live"]
    past_pauses = daily["live"] - daily["delivered"] - current_pause
    inactive_days = current_pause.sum(axis=1)
    past_pause_share = past_pauses.sum(axis=1) / (daily["live"].sum(axis=1) - inactive_days + 3)

    def sum_channel(name: str, day_count: int = LANDMARK_WINDOW_DAYS) -> Floats:
        return np.asarray(daily[name][:, -day_count:].sum(axis=1))

    # The last day with delivery, so that the spend features do not repeat the inactivity.
    last_day_indices = LANDMARK_WINDOW_DAYS - 1 - inactive_days.astype(int)
    last_values = {name: daily[name][np.arange(len(age)), last_day_indices] for name in ("cost", "impressions")}
    peak_cost, mean_cost = daily["cost"].max(axis=1), sum_channel("cost", 7) / sum_channel("delivered", 7).clip(1)
    metric_features = []
    if "totals" not in config.without:
        metric_features += [
            ("spend", np.log1p(last_values["impressions"])),
            ("spend", compute_log_ratio(sum_channel("cost"), sum_channel("peer_cost"), 0.05 * peak_cost + 1e-6)),
            ("conversions", np.log1p(sum_channel("conversions", 7) / sum_channel("live", 7).clip(1))),
            ("conversions", compute_log_ratio(sum_channel("conversions"), sum_channel("account_conversions"), 1)),
            ("clicks", compute_log_ratio(sum_channel("clicks"), sum_channel("peer_clicks"), 5)),
        ]
    if "series" not in config.without:
        metric_features += [
            ("spend", compute_log_ratio(last_values["cost"], peak_cost, 0.02 * peak_cost + 1e-6)),
            ("spend", compute_log_ratio(last_values["cost"], mean_cost, 0.05 * mean_cost + 1e-6)),
            ("pauses", past_pause_share),
        ]
    columns = [
        ("age", np.where(is_launch_known, np.log1p(age), np.nan)),
        ("age", is_launch_known),
        ("age", is_launch_known * (age < 3)),
        *((group, np.where(age > 0, values, np.nan)) for group, values in metric_features),
    ]
    pause_columns = [
        inactive_days > 0,
        np.clip((inactive_days - 1) / 2, 0, 1.5),
        (current_pause[:, 7:] * past_pauses[:, :-7]).sum(axis=1) / inactive_days.clip(1),
        past_pause_share,
        daily["peers_silent"][:, -1],
    ]
    return RegressionFeatures(
        np.column_stack([values for _, values in columns]).astype(float),
        tuple(group for group, _ in columns),
        np.column_stack(pause_columns).astype(float) * ("series" not in config.without),
    )
