"""Index every day of every run as a landmark: the ad's history up to that day, and its remaining lifetime."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.data.history import AccountHistory, compute_weekdays
from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS, segment_runs
from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum, concatenate_ranges, factorize_values
from adwhy.stats.survival import SurvivalData

LANDMARK_WINDOW_DAYS = 21
"""The number of days, up to a landmark, that are kept individually. Earlier days are summed."""
SERIES_CHANNELS = (
    *("live", "delivered", "impressions", "clicks", "conversions", "revenue", "cost"),
    *("peer_clicks", "peer_conversions", "account_conversions", "peer_cost", "peers_silent"),
)
"""`cost` is spend, or impressions if spend is unknown. `peer_clicks`, `peer_conversions` and `account_conversions` are
the ad's expected counts at its campaign's or account's rates. `peer_cost` is the mean cost per ad in its ad set that
day, and `peers_silent` is the share of the ad set's other ads that did not deliver."""
_PEER_WINDOW_DAYS = 28
_PRIOR_EVENT_COUNT = 5


@dataclass(frozen=True)
class LandmarkWindows:
    """A forecast's inputs at some landmarks. No value comes from a later day."""

    window_values: Floats
    """Shape (landmark_count, LANDMARK_WINDOW_DAYS, channel_count). Ends on the landmark; zero before launch."""
    pre_window_totals: Floats
    """The sums over the run's days before the window, shape (landmark_count, channel_count)."""
    covariates: pl.DataFrame
    """One row per landmark: `age` in days, `weekday`, `launch_known`, `relaunch`, `peers` and the `rank` among them."""

    @classmethod
    def build_pre_launch(cls, draft_count: int) -> "LandmarkWindows":
        """Build the all-zero windows of drafts, which have no history."""
        covariates = {"launch_known": True, "relaunch": False, "age": 0, "weekday": 0, "peers": 0.0, "rank": 0.0}
        values = np.zeros((draft_count, LANDMARK_WINDOW_DAYS, len(SERIES_CHANNELS)), dtype=np.float32)
        return cls(values, values[:, 0], pl.DataFrame(covariates)[np.zeros(draft_count, dtype=int)])


@dataclass(frozen=True)
class RunDayIndex:
    """A run has an entry for the day before its launch, for each of its days, and for the inactive days that follow.

    Arrays have shape (entry_count,) unless stated otherwise.
    """

    history: AccountHistory
    runs: pl.DataFrame
    run_offsets: Ints
    """The index of each run's pre-launch entry, shape (run_count,)."""
    run_indices: Ints
    epoch_days: Ints

    @classmethod
    def from_history(cls, history: AccountHistory) -> "RunDayIndex":
        runs = segment_runs(history)
        pre_launch_days = runs["first"].to_numpy() - 1
        last_covered_days = np.minimum(history.ads["until"].to_numpy(), history.last_day)[runs["key"]]
        end_days = np.minimum(runs["last"].to_numpy() + INACTIVITY_THRESHOLD_DAYS - 1, last_covered_days)
        lengths = end_days - pre_launch_days + 1
        run_indices = np.repeat(np.arange(len(runs)), lengths)
        return cls(
            history, runs, np.cumsum(lengths) - lengths, run_indices, concatenate_ranges(pre_launch_days, lengths)
        )

    @cached_property
    def ad_indices(self) -> Ints:
        """Indices into `history.ads`."""
        return self.runs["key"].to_numpy()[self.run_indices]

    @cached_property
    def age_days(self) -> Ints:
        """0 on the day before a launch."""
        return self._all_indices - self.run_offsets[self.run_indices]

    @cached_property
    def inactive_day_counts(self) -> Ints:
        """The number of days since the ad last delivered."""
        is_active = (self.get_metric(self.history.find_available_metric()) > 0) | (self.age_days == 0)
        return self._all_indices - np.maximum.accumulate(self._all_indices * is_active)

    @property
    def stop_count(self) -> int:
        return int((self.runs["state"] == "stopped").sum())

    @property
    def stopped_ad_count(self) -> int:
        """Less than `stop_count` if ads were relaunched."""
        return self.runs.filter(state="stopped")["key"].n_unique()

    @cached_property
    def observed_day_count(self) -> int:
        """The length of the period from the first day with delivery to the last complete day."""
        first_day = self.runs["first"].to_numpy().min(initial=self.history.last_day)
        return self.history.last_complete_day - int(first_day) + 1

    def get_entry_indices(self, run_indices: Ints, epoch_days: Ints | int) -> Ints:
        return np.asarray(self.run_offsets[run_indices] + epoch_days - self.epoch_days[self.run_offsets[run_indices]])

    def get_metric(self, metric: str) -> Floats:
        return np.where(self._history_row_indices >= 0, self.history.get_metric(metric)[self._history_row_indices], 0)

    def compute_missing_mask(self, metric: str) -> Bools:
        """Return whether each entry has a row in which `metric` is unknown, as after an unmatched join."""
        has_row = self._history_row_indices >= 0
        if not self.history.has_metric(metric):
            return has_row
        is_null = self.history.daily_metrics[metric].is_null().to_numpy()
        return np.asarray(has_row & is_null[self._history_row_indices])

    def find_landmark_indices(self) -> Ints:
        """Return the indices of the entries that can be trained on."""
        is_unobserved_launch = (self.age_days == 0) & ~self.runs["launch_known"].to_numpy()[self.run_indices]
        return np.flatnonzero((self.compute_lifetimes(self._all_indices).durations > 0) & ~is_unobserved_launch)

    def compute_lifetimes(self, entry_indices: Ints) -> SurvivalData:
        """Count the days from each landmark to the run's first day without delivery; at least one for a stop.

        A stop is observable only after a week of inactivity, so the files' last week is censored for every ad. Counting
        that week only for the ads that delivered would bias lifetimes upward.
        """
        days, run_indices = self.epoch_days[entry_indices], self.run_indices[entry_indices]
        last_days = self.runs["last"].to_numpy()[run_indices]
        last_observed_days = self.history.last_observed_days[self.ad_indices[entry_indices]]
        censoring_days = last_observed_days - INACTIVITY_THRESHOLD_DAYS + 1
        event_mask = (self.runs["state"] == "stopped").to_numpy()[run_indices] & (days < censoring_days)
        event_durations = np.maximum(last_days + 1 - days, 1)
        durations = np.where(event_mask, event_durations, np.minimum(last_days, censoring_days) - days)
        return SurvivalData(durations.astype(float), event_mask)

    def compute_cumulative_totals(self, entry_indices: Ints) -> Floats:
        """Sum each channel over the run up to each entry, shape (len(entry_indices), channel_count)."""
        run_offsets = self.run_offsets[self.run_indices[entry_indices]]
        return np.asarray(self._cumulative_sums[entry_indices] - self._cumulative_sums[run_offsets])

    def build_windows(self, entry_indices: Ints) -> LandmarkWindows:
        run_indices = self.run_indices[entry_indices]
        run_offsets = self.run_offsets[run_indices]
        window_indices = entry_indices[:, None] + np.arange(1 - LANDMARK_WINDOW_DAYS, 1)
        window_values = self._channel_values[np.maximum(window_indices, run_offsets[:, None])]
        pre_window_totals = self.compute_cumulative_totals(
            np.maximum(entry_indices - LANDMARK_WINDOW_DAYS, run_offsets)
        )
        peer_counts, ranks = self._peer_counts_and_ranks
        covariates = self.runs.select("launch_known", "relaunch")[run_indices].with_columns(
            age=self.age_days[entry_indices],
            weekday=compute_weekdays(self.epoch_days[entry_indices]),
            peers=peer_counts[entry_indices],
            rank=ranks[entry_indices],
        )
        return LandmarkWindows(window_values, pre_window_totals.astype(np.float32), covariates)

    @property
    def _all_indices(self) -> Ints:
        return np.arange(len(self.run_indices))

    @cached_property
    def _history_row_indices(self) -> Ints:
        """Indices into `history.daily_metrics`, or -1 for an entry without a row."""
        daily_metrics = self.history.daily_metrics
        row_keys = _pack_keys(daily_metrics["key"].to_numpy(), daily_metrics["day"].to_numpy())
        entry_keys = _pack_keys(self.ad_indices, self.epoch_days)
        row_indices = np.minimum(np.searchsorted(row_keys, entry_keys), len(row_keys) - 1)
        return np.where((row_keys[row_indices] == entry_keys) & (self.age_days > 0), row_indices, -1)

    @cached_property
    def _cumulative_sums(self) -> Floats:
        return np.cumsum(self._channel_values, axis=0, dtype=float)

    @cached_property
    def _ad_set_day_ids(self) -> Ints:
        ad_set_ids = self.history.compute_group_ids("campaign", "ad_set")[self.ad_indices]
        return factorize_values(_pack_keys(ad_set_ids, self.epoch_days))

    @cached_property
    def _channel_values(self) -> Floats:
        """Shape (entry_count, channel_count)."""
        metrics = {name: self.get_metric(name) for name in ("impressions", "clicks", "conversions", "revenue")}
        cost = self.get_metric(self.history.find_available_metric("spend"))
        volume = self.get_metric(self.history.find_available_metric())
        is_live, is_delivered = self.age_days > 0, volume > 0
        is_inactive = is_live & ~is_delivered

        account_ids = self.history.compute_group_ids("result_type")[self.ad_indices]
        campaign_ids = self.history.compute_group_ids("result_type", "campaign")[self.ad_indices]
        conversions, measured_cost = metrics["conversions"], cost * ~self.compute_missing_mask("conversions")
        account_rate = self._compute_rolling_rate(conversions, measured_cost, account_ids)
        campaign_rate = self._compute_rolling_rate(conversions, measured_cost, campaign_ids, prior_rate=account_rate)
        campaign_click_rate = self._compute_rolling_rate(metrics["clicks"], volume, campaign_ids, window_days=1)

        def sum_by_ad_set_day(values: Floats) -> Floats:
            return compute_group_sum(values, self._ad_set_day_ids)[self._ad_set_day_ids]

        delivering_counts = np.maximum(sum_by_ad_set_day(is_delivered * 1.0), 1)
        peer_counts = np.maximum(sum_by_ad_set_day(is_live * 1.0) - 1, 1)
        channels = metrics | {
            "live": is_live,
            "delivered": is_delivered,
            "cost": cost,
            "peer_clicks": volume * campaign_click_rate,
            "peer_conversions": measured_cost * campaign_rate,
            "account_conversions": measured_cost * account_rate,
            "peer_cost": is_delivered * sum_by_ad_set_day(cost) / delivering_counts,
            "peers_silent": is_live * (sum_by_ad_set_day(is_inactive * 1.0) - is_inactive) / peer_counts,
        }
        return np.stack([channels[name].astype(np.float32) for name in SERIES_CHANNELS], axis=1)

    def _compute_rolling_rate(
        self,
        events: Floats,
        exposure: Floats,
        group_ids: Ints,
        *,
        window_days: int = _PEER_WINDOW_DAYS,
        prior_rate: Floats | None = None,
    ) -> Floats:
        """Return the rate of each entry's group over the last `window_days`, shrunk toward `prior_rate` if given."""
        group_days, group_day_indices = np.unique(_pack_keys(group_ids, self.epoch_days), return_inverse=True)
        window_starts = np.searchsorted(group_days, group_days - window_days + 1)

        def sum_over_window(values: Floats) -> Floats:
            cumulative_sums = np.append(0, np.cumsum(compute_group_sum(values, group_day_indices)))
            return np.asarray((cumulative_sums[1:] - cumulative_sums[window_starts])[group_day_indices])

        events, exposure = sum_over_window(events), sum_over_window(exposure)
        if prior_rate is None:
            return np.asarray(events / np.maximum(exposure, 1e-6))
        return np.asarray(prior_rate * (events + _PRIOR_EVENT_COUNT) / (prior_rate * exposure + _PRIOR_EVENT_COUNT))

    @cached_property
    def _peer_counts_and_ranks(self) -> tuple[Floats, Floats]:
        """The number of ads in the ad set that day, and the ad's rank among them by results so far, from -1 to 1."""
        totals = self.compute_cumulative_totals(self._all_indices)
        conversions, expected_conversions = (
            totals[:, SERIES_CHANNELS.index(name)] for name in ("conversions", "account_conversions")
        )
        is_live = self.age_days > 0
        scores = np.round((conversions + 1) / (expected_conversions + 1), 5)
        entries = pl.DataFrame({"group": np.where(is_live, self._ad_set_day_ids, -1), "score": scores})
        peer_counts, ranks = entries.select(pl.len().over("group"), pl.col("score").rank().over("group")).to_numpy().T
        return is_live * peer_counts, is_live * (2 * ranks - peer_counts - 1) / peer_counts


def _pack_keys(group_ids: Ints, epoch_days: Ints) -> Ints:
    """Combine both into one integer that sorts by group, then by day."""
    return (group_ids << 32) + epoch_days
