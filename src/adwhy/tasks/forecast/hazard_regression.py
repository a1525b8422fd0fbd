"""A ridge logistic regression of stop hazards on a few features, for accounts too short or small for the network."""

from dataclasses import dataclass, replace

import numpy as np

from adwhy.data.run_days import LandmarkWindows, RunDayIndex
from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.survival import SurvivalCurves, SurvivalData, fit_linear_hazards
from adwhy.tasks.forecast.config import HORIZON_DAYS, SurvivalConfig
from adwhy.tasks.forecast.regression_features import RegressionFeatures, compute_regression_features

_INTERVAL_ENDS = (1, 3, 7, 14, 30)
"""An ad that has been stopped already has its event in the first interval."""
_MAX_LANDMARK_COUNT = 8000
_MAX_Z_SCORE = 3
_FEATURE_PENALTY, _INTERCEPT_PENALTY, _PAUSE_PENALTY = 40, 4, 0.5
"""The first is large because all landmarks of a run share one stop."""
_MIN_HALF_LIFE_DAYS, _HALF_LIFE_SHARE = 7, 1 / 3
"""A landmark's weight halves over this share of the files' period, since an account's rate of stops drifts."""


@dataclass(frozen=True)
class HazardRegression:
    """Each interval has an intercept. The features' coefficients are shared, and decay with the interval's lead time.

    An inactive ad's first hazard, the probability that it has been stopped already, has coefficients of its own.
    """

    config: SurvivalConfig
    feature_means: Floats
    feature_stds: Floats
    daily_stop_rate: float
    coefficients: Floats

    @classmethod
    def fit(cls, timeline: RunDayIndex, config: SurvivalConfig) -> "HazardRegression":
        """Fit on the confirmed stops, then refit with one expectation-maximization step on the censored last week."""
        indices = _sample_landmarks(timeline)
        features = compute_regression_features(timeline.build_windows(indices), config)
        known_values = np.ma.masked_invalid(features.values[timeline.inactive_day_counts[indices] == 0])
        stds = known_values.std(axis=0).filled(0)
        model = cls(
            config,
            known_values.mean(axis=0).filled(0),
            np.where(stds > 1e-6, stds, np.inf),
            (timeline.stop_count + 0.5) / (len(timeline.history.delivery_rows) + 1),
            np.zeros(0),
        )
        days = timeline.epoch_days[indices]
        half_life_days = max(_MIN_HALF_LIFE_DAYS, _HALF_LIFE_SHARE * timeline.observed_day_count)
        weights = 0.5 ** ((timeline.history.last_day - days) / half_life_days)
        weights /= weights.mean()
        confirmed_targets = timeline.compute_lifetimes(indices).discretize_durations(model.interval_ends)
        design, offsets = model._build_design(features)
        penalties = np.repeat(
            [_INTERCEPT_PENALTY, _FEATURE_PENALTY, _PAUSE_PENALTY],
            [len(model.interval_ends), 2 * features.values.shape[1], features.pause_values.shape[1]],
        )

        def fit_coefficients(events: Floats, survived_fractions: Floats) -> "HazardRegression":
            columns = (offsets, weights[:, None] * events, weights[:, None] * survived_fractions)
            logits, events, survived_fractions = (values.reshape(-1, 1) for values in columns)
            coefficients = fit_linear_hazards(
                design.reshape(-1, len(penalties)), logits, events, survived_fractions, penalties
            )
            return replace(model, coefficients=coefficients[:, 0])

        return fit_coefficients(*fit_coefficients(*confirmed_targets)._impute_targets(timeline, indices))

    @property
    def interval_ends(self) -> tuple[int, ...]:
        return tuple(sorted({*_INTERVAL_ENDS, self.config.horizon_days[-1]}))

    def predict_windows(self, windows: LandmarkWindows) -> SurvivalCurves:
        return self._predict_curves(compute_regression_features(windows, self.config))

    def compute_group_effects(self, windows: LandmarkWindows) -> tuple[list[str], Floats]:
        """Return the feature groups and their effects on the log-odds of a stop, shape (landmarks, groups, heads)."""

        def compute_log_odds(features: RegressionFeatures) -> Floats:
            curves = self._predict_curves(features)
            return np.column_stack([curves.compute_event_log_odds(days) for days in HORIZON_DAYS.values()])

        features = compute_regression_features(windows, self.config)
        groups = list(dict.fromkeys(features.feature_groups))
        masked_log_odds = np.stack([compute_log_odds(features.mask_group(group)) for group in groups], axis=1)
        return groups, compute_log_odds(features)[:, None] - masked_log_odds

    def _predict_curves(self, features: RegressionFeatures) -> SurvivalCurves:
        """A feature that is NaN takes its mean."""
        design, offsets = self._build_design(features)
        return SurvivalCurves.from_logits(self.interval_ends, offsets + design @ self.coefficients)

    def _build_design(self, features: RegressionFeatures) -> tuple[Floats, Floats]:
        """Return the design, shape (landmark_count, interval_count, column_count), and the prior logits."""
        ends = np.array(self.interval_ends)
        z_scores: Floats = np.nan_to_num((features.values - self.feature_means) / self.feature_stds)
        pause_values = features.pause_values.astype(np.float32)
        is_inactive = pause_values[:, :1] * (ends == 1)
        z_scores = z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE).astype(np.float32)[:, None, :]
        decays = (1 - is_inactive / 2) / np.sqrt(1 + (ends - 1) / 7, dtype=np.float32)
        design = np.concatenate(
            [
                (1 - is_inactive)[:, :, None] * np.eye(len(ends), dtype=np.float32),
                decays[:, :, None] * z_scores,
                ((ends == 1) - is_inactive)[:, :, None] * z_scores,
                is_inactive[:, :, None] * pause_values[:, None, :],
            ],
            axis=2,
        )
        prior_logits = np.log(np.expm1(self.daily_stop_rate * np.diff(ends, prepend=0)))
        return design, np.where(is_inactive, features.pause_prior_logits[:, None], prior_logits)

    def _impute_targets(self, timeline: RunDayIndex, indices: Ints) -> tuple[Floats, Floats]:
        """Return the expected events and survived fractions through the last observed day.

        A run that has been inactive for less than a week counts as stopped with the probability that this model gives.
        """
        runs = timeline.runs
        last_days, observed_days = runs["last"].to_numpy(), timeline.history.last_observed_days[runs["key"]]
        is_unconfirmed = (last_days < observed_days) & (observed_days - last_days < INACTIVITY_THRESHOLD_DAYS)
        stop_probabilities = (runs["state"] == "stopped").to_numpy().astype(float)
        if is_unconfirmed.any():
            entries = timeline.get_entry_indices(np.flatnonzero(is_unconfirmed), observed_days[is_unconfirmed])
            curves = self.predict_windows(timeline.build_windows(entries))
            stop_probabilities[is_unconfirmed] = curves.compute_event_probability(1)

        run_indices, days = timeline.run_indices[indices], timeline.epoch_days[indices]
        is_event = np.ones(len(indices), dtype=bool)
        event_durations = np.maximum(last_days[run_indices] + 1 - days, 1)
        censoring_days = np.where(is_unconfirmed, observed_days, np.minimum(last_days, observed_days))
        events, stopped_fractions = SurvivalData(event_durations, is_event).discretize_durations(self.interval_ends)
        censored_lifetimes = SurvivalData(censoring_days[run_indices] - days, ~is_event)
        _, censored_fractions = censored_lifetimes.discretize_durations(self.interval_ends)
        probabilities = stop_probabilities[run_indices, None]
        return probabilities * events, probabilities * stopped_fractions + (1 - probabilities) * censored_fractions


def _sample_landmarks(timeline: RunDayIndex) -> Ints:
    """Sample the entries that have an observed next day, except those before an unobserved launch."""
    is_launch_known = timeline.runs["launch_known"].to_numpy()[timeline.run_indices]
    has_next_day = timeline.epoch_days < timeline.history.last_observed_days[timeline.ad_indices]
    indices = np.flatnonzero(has_next_day & (is_launch_known | (timeline.age_days > 0)))
    return np.random.default_rng(0).permutation(indices)[:_MAX_LANDMARK_COUNT]
