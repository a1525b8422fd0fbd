"""Replay stop probabilities: cut an account's rows at several days, forecast, and compare with what happened.

Usage: python benchmarks/stop_replay.py [DAILY_CSV]. The file needs the columns Day and Ad ID.
"""

import sys
from collections.abc import Iterable, Iterator
from datetime import timedelta

import polars as pl
from common import print_table

import adwhy
from adwhy.simulate import SimulationConfig

HEADINGS = ("Account", "Ads", "Forecasts", "Mean stop_7d", "Stopped", "AUC", "Brier")


def replay_account(rows: pl.DataFrame, day_counts: Iterable[int]) -> Iterator[pl.DataFrame]:
    """Yield the forecasts after each of `day_counts`, with whether the ad's run ended within 7 days."""
    runs = adwhy.forecast(rows, without=["text", "fields"]).lifetimes
    for day_count in day_counts:
        cutoff_date = rows["Day"].min() + timedelta(day_count - 1)
        ads = adwhy.forecast(rows.filter(pl.col("Day") <= cutoff_date)).ads.drop_nulls("stop_7d")
        last_days = runs.filter(pl.col("first_day") <= cutoff_date).group_by("ad").agg(pl.max("last_day"))
        is_stopped = pl.col("last_day") < cutoff_date + timedelta(7)
        yield ads.join(last_days, on="ad").select("stop_7d", "silent_days", is_stopped=is_stopped)


def format_rows(name: str, frames: Iterable[pl.DataFrame]) -> Iterator[list[str]]:
    all_ads = pl.concat(frames)
    for subset_name, ads in (("all", all_ads), ("delivering", all_ads.filter(silent_days=0))):
        if not len(ads):
            continue
        probabilities, is_stopped = ads["stop_7d"].to_numpy(), ads["is_stopped"].to_numpy()
        differences = probabilities[is_stopped, None] - probabilities[~is_stopped]
        auc = (differences > 0).mean() + (differences == 0).mean() / 2
        metrics = (probabilities.mean(), is_stopped.mean(), auc, ((probabilities - is_stopped) ** 2).mean())
        yield [name, subset_name, str(len(ads)), *(f"{value:.2f}" for value in metrics)]


def replay_simulated_accounts() -> Iterator[list[str]]:
    for ad_count, day_count, cutoffs in ((150, 60, (21, 31, 41)), (40, 120, (51, 73, 96))):
        accounts = (
            adwhy.simulate_account(ads=ad_count, days=day_count, habits=SimulationConfig(), seed=seed)
            for seed in range(100, 108)
        )
        frames = (frame for account in accounts for frame in replay_account(account.daily, cutoffs))
        yield from format_rows(f"Simulated, {ad_count} ads", frames)


def replay_file(path: str) -> Iterator[list[str]]:
    """An outcome is confirmed 13 days after its cutoff. Later cutoffs count a shorter inactivity as a stop."""
    rows = pl.read_csv(path, try_parse_dates=True)
    day_count = (rows["Day"].max() - rows["Day"].min()).days + 1
    cutoffs = range(14, day_count - 6)
    frames = dict(zip(cutoffs, replay_account(rows, cutoffs), strict=True))
    for cutoff, frame in frames.items():
        yield from format_rows(f"Day {cutoff}", [frame])
    yield from format_rows("Confirmed days", (frame for cutoff, frame in frames.items() if cutoff <= day_count - 13))
    yield from format_rows("All days", frames.values())


if __name__ == "__main__":
    print_table(HEADINGS, replay_file(sys.argv[1]) if sys.argv[1:] else replay_simulated_accounts())
