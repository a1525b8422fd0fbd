"""Scale-free features of an ad's history: mostly its own trends, and ratios to its peers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adwhy.data.run_days import LANDMARK_WINDOW_DAYS, SERIES_CHANNELS, LandmarkWindows, RunDayIndex
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.forecast.config import SurvivalConfig

CHUNK_LANDMARK_COUNT = 8192
SERIES_DAY_COUNT = 10
_AGE_KNOTS = (1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60)
_MAX_Z_SCORE = 5
_ARRAY_FIELDS = ("features", "series", "is_delivering", "is_launched")

ChannelSums = dict[str, Floats]


@dataclass(frozen=True)
class LandmarkFeatures:
    """The inputs of the extended regression and the network, for some landmarks."""

    features: Floats
    """Shape (landmark_count, feature_count)."""
    feature_groups: tuple[str, ...]
    """Each feature's group, as explanations name it."""
    series: Floats
    """Shape (landmark_count, SERIES_DAY_COUNT, channel_count)."""
    is_delivering: Bools
    """Shape (landmark_count,): whether the ad delivered that day."""
    is_launched: Bools

    def select_rows(self, row_indices: Ints) -> "LandmarkFeatures":
        return replace(self, **{name: getattr(self, name)[row_indices] for name in _ARRAY_FIELDS})


@dataclass(frozen=True)
class Standardizer:
    """Converts features to clipped z-scores. NaN becomes the mean."""

    mean: Floats
    std: Floats

    @classmethod
    def fit(cls, features: Floats) -> "Standardizer":
        mean, std = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
        # A feature that never varied in training has untrained weights, so it stays at zero.
        return cls(mean.astype(np.float32), np.where(std > 1e-6, std, np.inf).astype(np.float32))

    def __call__(self, features: Floats) -> Floats:
        z_scores = ((features - self.mean) / self.std).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        return np.where(np.isnan(z_scores), 0, z_scores)


def compute_landmark_features(
    windows: LandmarkWindows, *, include_totals: bool = True, include_series: bool = True
) -> LandmarkFeatures:
    """Age is always included. The totals are lifetime metrics; the series is the recent days and their trends."""
    daily_channels = dict(
        zip(SERIES_CHANNELS, np.ascontiguousarray(windows.window_values.transpose(2, 0, 1)), strict=True)
    )

    def sum_channels(min_lag_days: int, max_lag_days: int) -> ChannelSums:
        days = slice(LANDMARK_WINDOW_DAYS - max_lag_days, LANDMARK_WINDOW_DAYS - min_lag_days)
        day_mask = np.zeros(LANDMARK_WINDOW_DAYS, dtype=np.float32)
        day_mask[days] = 1
        return {name: values @ day_mask for name, values in daily_channels.items()}  # Faster than short sums.

    lifetime_sums: ChannelSums = {
        name: values + windows.pre_window_totals[:, SERIES_CHANNELS.index(name)]
        for name, values in sum_channels(0, LANDMARK_WINDOW_DAYS).items()
    }
    blocks = [{"age": _compute_age_features(windows)}]
    if include_totals:
        peer_count, rank = windows.covariates.select("peers", "rank").to_numpy().T
        blocks += [_compute_level_features(lifetime_sums), {"conversions": [rank], "spend": [np.log1p(peer_count)]}]
    if include_series:
        three_day_sums, week_sums = sum_channels(0, 3), sum_channels(0, 7)
        blocks += [
            _compute_level_features(three_day_sums),
            _compute_level_features(week_sums),
            _compute_level_features(sum_channels(0, 14)),
            _compute_pause_features(daily_channels, windows),
            _compute_conversion_gap_features(daily_channels),
            _compute_trend_features(sum_channels(0, 1), sum_channels(1, 8)),
            _compute_trend_features(three_day_sums, sum_channels(3, 10)),
            _compute_trend_features(week_sums, lifetime_sums),
        ]
    columns = [(group, values) for block in blocks for group, features in block.items() for values in features]
    return LandmarkFeatures(
        features=np.stack([values.astype(np.float32) for _, values in columns], axis=1),
        feature_groups=tuple(group for group, _ in columns),
        series=_compute_daily_series(daily_channels, lifetime_sums) * np.float32(include_series),
        is_delivering=(daily_channels["delivered"][:, -1] > 0) & include_series,
        is_launched=daily_channels["live"][:, -1] > 0,
    )


def compute_log_ratio(numerator: Floats, denominator: Floats, pseudocount: float | Floats) -> Floats:
    """The result is near zero where both are small compared with `pseudocount`."""
    return np.log((numerator + pseudocount) / (denominator + pseudocount))


def _compute_daily_mean(channel_sums: ChannelSums, channel_name: str) -> Floats:
    return np.asarray(channel_sums[channel_name] / np.maximum(channel_sums["delivered"], 1))


def _compute_age_features(windows: LandmarkWindows) -> list[Floats]:
    """Advertisers review ads at fixed ages, so a piecewise linear basis accompanies the log age."""
    age, is_launch_known, is_relaunch = windows.covariates.select("age", "launch_known", "relaunch").to_numpy().T
    ramps = [
        np.clip((age - start) / (end - start), 0, 1) for start, end in zip((0, *_AGE_KNOTS), _AGE_KNOTS, strict=False)
    ]
    return [np.log1p(age), is_launch_known, is_relaunch, *ramps]


def _compute_level_features(channel_sums: ChannelSums) -> dict[str, list[Floats]]:
    cost, conversions, expected = channel_sums["cost"], channel_sums["conversions"], channel_sums["account_conversions"]
    return {
        "conversions": [
            compute_log_ratio(conversions, channel_sums["peer_conversions"], 1),
            compute_log_ratio(conversions, expected, 1),
            np.arcsinh((conversions - expected) / np.sqrt(expected + 1)),
            np.log1p(cost / (conversions + 0.5)),
            np.log1p(conversions),
            np.log1p(channel_sums["revenue"] / (cost + 1)),
        ],
        "clicks": [
            compute_log_ratio(channel_sums["clicks"], channel_sums["peer_clicks"], 5),
            np.log1p(cost / (channel_sums["clicks"] + 1)),
        ],
        "spend": [
            np.log1p(_compute_daily_mean(channel_sums, "cost")),
            compute_log_ratio(cost, channel_sums["peer_cost"], 0.05 * channel_sums["peer_cost"] + 1e-6),
        ],
    }


def _compute_trend_features(recent_sums: ChannelSums, earlier_sums: ChannelSums) -> dict[str, list[Floats]]:
    """The spend trends are zero where either period had no delivery."""
    has_delivery = (recent_sums["delivered"] > 0) & (earlier_sums["delivered"] > 0)

    def compute_log_rate_change(event_channel: str, exposure_channel: str, pseudocount: float) -> Floats:
        expected_events = (
            recent_sums[exposure_channel]
            * (earlier_sums[event_channel] + pseudocount)
            / (earlier_sums[exposure_channel] + pseudocount)
        )
        return compute_log_ratio(recent_sums[event_channel], expected_events, pseudocount)

    cost_change, peer_cost_change = (
        compute_log_ratio(_compute_daily_mean(recent_sums, name), _compute_daily_mean(earlier_sums, name), 1e-3)
        for name in ("cost", "peer_cost")
    )
    return {
        "conversions": [compute_log_rate_change("conversions", "account_conversions", 1)],
        "clicks": [
            compute_log_rate_change("clicks", "peer_clicks", 5),
            compute_log_rate_change("clicks", "impressions", 5),
        ],
        "spend": [
            np.where(has_delivery, np.clip(change, -2, 2), 0)
            for change in (cost_change, cost_change - peer_cost_change)
        ],
    }


def mask_days_since_last_event(event_counts: Floats) -> Floats:
    """Return 1 on the days after the last event and 0 elsewhere, shape (landmark_count, day_count)."""
    return np.asarray(np.cumsum(event_counts[:, ::-1] > 0, axis=1)[:, ::-1] == 0, dtype=np.float32)


def _compute_conversion_gap_features(daily_channels: ChannelSums) -> dict[str, list[Floats]]:
    gap_mask = mask_days_since_last_event(daily_channels["conversions"].round())
    return {
        "conversions": [
            np.log1p((gap_mask * daily_channels[name]).sum(axis=1)) for name in ("delivered", "account_conversions")
        ]
    }


def _compute_pause_features(daily_channels: ChannelSums, windows: LandmarkWindows) -> dict[str, list[Floats]]:
    """Days without delivery say little if the ad's peers share them, or if it paused on those weekdays before."""
    is_live, is_delivered = daily_channels["live"], daily_channels["delivered"]
    current_pause = mask_days_since_last_event(is_delivered) * is_live
    past_pauses = is_live - is_delivered - current_pause
    age, weekday = windows.covariates.select("age", "weekday").to_numpy().T
    is_workday = (weekday[:, None] + np.arange(1 - LANDMARK_WINDOW_DAYS, 1)) % 7 < 5
    pause_masks = (
        current_pause,
        current_pause * is_workday,
        current_pause[:, 7:] * is_delivered[:, :-7],
        current_pause * (1 - daily_channels["peers_silent"]),
    )
    return {
        "pauses": [
            *(np.minimum(mask.sum(axis=1), max_days) for mask in pause_masks for max_days in (1, 3)),
            (current_pause[:, 7:] * past_pauses[:, :-7]).sum(axis=1),
            past_pauses.sum(axis=1) / np.maximum(is_live.sum(axis=1), 1),
            daily_channels["peers_silent"][:, -1],
        ],
        "weekday": [(weekday == index) & (age > 0) for index in range(7)],
    }


def _compute_daily_series(daily_channels: ChannelSums, lifetime_sums: ChannelSums) -> Floats:
    recent = {name: values[:, -SERIES_DAY_COUNT:] for name, values in daily_channels.items()}
    mean_cost = _compute_daily_mean(lifetime_sums, "cost")[:, None]
    channels = [
        recent["live"],
        recent["live"] - recent["delivered"],
        recent["delivered"] * compute_log_ratio(recent["cost"], mean_cost, 0.1 * mean_cost + 1e-6),
        2 * compute_log_ratio(recent["clicks"], recent["peer_clicks"], 5),
        2 * compute_log_ratio(recent["conversions"], recent["peer_conversions"], 1),
        np.log1p(recent["account_conversions"]) / 2,
    ]
    return np.stack(channels, axis=2)


def featurize_windows(windows: LandmarkWindows, config: SurvivalConfig) -> LandmarkFeatures:
    return compute_landmark_features(
        windows, include_totals="totals" not in config.without, include_series="series" not in config.without
    )


def featurize_landmarks(timeline: RunDayIndex, landmark_indices: Ints, config: SurvivalConfig) -> LandmarkFeatures:
    """Work in chunks, so that the windows of all landmarks are never in memory at once."""
    index_chunks = np.array_split(landmark_indices, len(landmark_indices) // CHUNK_LANDMARK_COUNT + 1)
    chunks = [featurize_windows(timeline.build_windows(indices), config) for indices in index_chunks]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(chunk, name) for chunk in chunks]) for name in _ARRAY_FIELDS
    }
    return replace(chunks[0], **arrays)
