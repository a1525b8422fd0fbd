"""Simulated inputs for `monitor`: an hourly export, and a series whose spikes have a precursor."""

import numpy as np
import polars as pl

from adwhy.simulate.stationary_account import simulate_stationary_account
from adwhy.stats.arrays import Ints

_FIRST_HOUR = np.datetime64("2026-03-02T00", "ms")
_SEGMENT_HOURS = 6


def simulate_hourly_account(
    seed: int, *, ad_count: int = 8, day_count: int = 21, daily_spend: float = 20_000
) -> pl.DataFrame:
    """Split a stationary account's days into hours, with a daily cycle of traffic and hourly noise in each metric."""
    rng = np.random.default_rng(seed)
    daily = simulate_stationary_account(seed, ad_count=ad_count, day_count=day_count, daily_spend=daily_spend)
    traffic = np.exp(np.sin((np.arange(24) - 9) * np.pi / 12)) * rng.lognormal(0, 0.15, (len(daily), 24))
    metrics = {}
    for column in ("Spend", "Impressions", "Clicks", "Conversions"):
        shares = traffic * rng.lognormal(0, 0.08, traffic.shape)
        shares /= shares.sum(axis=1, keepdims=True)
        totals = daily[column].to_numpy()
        metrics[column] = (totals[:, None] * shares).round(2) if column == "Spend" else rng.multinomial(totals, shares)
    rows = daily.select("Day", "Campaign", "Ad name")[np.repeat(np.arange(len(daily)), 24)]
    columns = {"Hour of day": np.tile(np.arange(24), len(daily))} | {
        name: item.ravel() for name, item in metrics.items()
    }
    return rows.hstack(pl.DataFrame(columns))


def simulate_spiking_series(
    seed: int, *, day_count: int = 120, precursor_share: float = 0.8
) -> tuple[pl.DataFrame, Ints]:
    """Return hourly `time` and `value`, and the index of each spike. A spike starts a six-hour segment.

    Mild dips and rises last a segment each. A share of the spikes follow a dip and then a rise; neither alone does.
    """
    rng, segment_count = np.random.default_rng(seed), day_count * 24 // _SEGMENT_HOURS
    shifts = rng.choice([0, -1, 1], segment_count, p=[0.8, 0.1, 0.1])
    shifts[1:] *= ~((shifts[:-1] < 0) & (shifts[1:] > 0))
    spike_segments = np.arange(30, segment_count - 20, 45)
    spike_segments += rng.integers(16, size=len(spike_segments))
    preceded_segments = spike_segments[rng.random(len(spike_segments)) < precursor_share]
    shifts[preceded_segments - 2], shifts[preceded_segments - 1] = -1, 1
    hours = np.arange(segment_count * _SEGMENT_HOURS)
    log_values = 0.3 * np.sin(hours * np.pi / 12) + 0.2 * np.repeat(shifts, _SEGMENT_HOURS)
    log_values += rng.normal(0, 0.06, len(hours))
    log_values[spike_segments * _SEGMENT_HOURS] += 1.5
    times = _FIRST_HOUR + hours.astype("timedelta64[h]")
    return pl.DataFrame({"time": times, "value": np.exp(log_values).round(4)}), spike_segments * _SEGMENT_HOURS
