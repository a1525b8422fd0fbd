"""Segment daily rows into runs. A run is a period of an ad's delivery without a week of inactivity."""

import numpy as np
import polars as pl

from adwhy.data.history import AccountHistory, compute_weekdays
from adwhy.stats.arrays import Ints

INACTIVITY_THRESHOLD_DAYS = 7
"""The number of days without delivery after which an ad counts as stopped. A weekend's pause is no stop."""
ACTIVE_RUN_STATES = ("running", "quiet")
_WEEKEND_DAY_COUNT = 2
_MIN_BULK_STOP_COUNT, _MIN_BULK_STOP_SHARE = 10, 0.6


def segment_runs(history: AccountHistory) -> pl.DataFrame:
    """Return one row per run, sorted by ad and day.

    The columns are `key`, the `first` and `last` day of delivery, `launch_known`, `relaunch` and `state`.

    | State | The run | Survival outcome |
    |---|---|---|
    | running | delivered on the last complete day | censored |
    | quiet | has been inactive for less than a week | censored |
    | paused | delivered within the week, but the export marks its ad as paused or ended | censored |
    | ended_with_file | was active when its files ended, a week or more before the other files | censored |
    | ended_with_account, ended_with_campaign | ended in a bulk stop | censored |
    | stopped | was followed by a week of inactivity | event |
    """
    starts_run = (pl.col("key").diff() != 0) | (pl.col("day").diff() > INACTIVITY_THRESHOLD_DAYS)
    runs = (
        history.delivery_rows.group_by(starts_run.fill_null(True).cum_sum().alias("run"), maintain_order=True)
        .agg(pl.first("key"), first=pl.min("day"), last=pl.max("day"))
        .drop("run")
    )
    return runs.with_columns(
        launch_known=_is_launch_observed(history, runs),
        relaunch=~pl.col("key").is_first_distinct(),
        state=_classify_runs(history, runs),
    )


def _classify_runs(history: AccountHistory, runs: pl.DataFrame) -> pl.Expr:
    ad_indices = runs["key"].to_numpy()
    last_observed_day = pl.lit(pl.Series(history.last_observed_days[ad_indices]))
    inactive_days = last_observed_day - pl.col("last")
    is_recent = inactive_days < INACTIVITY_THRESHOLD_DAYS
    campaign_ids = history.compute_group_ids("campaign" if history.ads["campaign"].count() else "ad_set")[ad_indices]
    return (
        pl.when(is_recent & history.ads["halted"][ad_indices])
        .then(pl.lit("paused"))
        .when(is_recent & (history.last_complete_day - last_observed_day >= INACTIVITY_THRESHOLD_DAYS))
        .then(pl.lit("ended_with_file"))
        .when(inactive_days <= 0)
        .then(pl.lit("running"))
        .when(is_recent)
        .then(pl.lit("quiet"))
        .when(_detect_bulk_stops(runs, np.zeros_like(ad_indices)))
        .then(pl.lit("ended_with_account"))
        .when(_detect_bulk_stops(runs, campaign_ids))
        .then(pl.lit("ended_with_campaign"))
        .otherwise(pl.lit("stopped"))
    )


def _is_launch_observed(history: AccountHistory, runs: pl.DataFrame) -> pl.Series:
    """A run that is active on the first working day of the files, or after a gap between them, may be older."""
    days = history.daily_metrics["day"].unique().sort().to_numpy()
    period_starts = days[np.append(True, np.diff(days) > INACTIVITY_THRESHOLD_DAYS)]
    first_days = runs["first"].to_numpy()
    run_period_starts = period_starts[np.searchsorted(period_starts, first_days, side="right") - 1]
    weekdays = compute_weekdays(run_period_starts)
    return pl.Series(first_days > run_period_starts + np.where(weekdays >= 5, 7 - weekdays, 0))


def _detect_bulk_stops(runs: pl.DataFrame, group_ids: Ints) -> pl.Series:
    """Return whether each run ended with all the runs of its group, or with most of a large group's.

    An ad that pauses on weekends last delivers on the Friday before a stop on Sunday, so two days earlier count too.
    """
    group_offsets = group_ids * (1 << 32)  # One sorted array then serves all groups.
    first_days, last_days = group_offsets + runs["first"].to_numpy(), group_offsets + runs["last"].to_numpy()
    sorted_first_days, sorted_last_days = np.sort(first_days), np.sort(last_days)

    def count_started(day_offset: int) -> Ints:
        """Count the runs that started by `day_offset` days after each run's last day."""
        return np.asarray(np.searchsorted(sorted_first_days, last_days + day_offset, side="right"))

    def count_ended(day_offset: int) -> Ints:
        return np.asarray(np.searchsorted(sorted_last_days, last_days + day_offset, side="right"))

    ended_counts, started_counts = count_ended(0), count_started(0)
    recent_stop_counts = ended_counts - count_ended(-_WEEKEND_DAY_COUNT - 1)
    same_day_stop_counts = ended_counts - count_ended(-1)
    active_counts = started_counts - ended_counts
    # If new ads start within the week, the old ones were replaced, which is a decision about each of them.
    successor_counts = count_started(INACTIVITY_THRESHOLD_DAYS) - started_counts
    all_stopped = (recent_stop_counts > 1) & (active_counts + successor_counts == 0)
    majority_stopped = (same_day_stop_counts >= _MIN_BULK_STOP_COUNT) & (
        same_day_stop_counts >= _MIN_BULK_STOP_SHARE * (same_day_stop_counts + active_counts)
    )
    bulk_stop_days = np.append(np.unique(last_days[all_stopped | majority_stopped]), np.iinfo(np.int64).max)
    return pl.Series(bulk_stop_days[np.searchsorted(bulk_stop_days, last_days)] - last_days <= _WEEKEND_DAY_COUNT)
