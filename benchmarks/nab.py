"""The Numenta Anomaly Benchmark's series and its standard score."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

UNSCORED_SHARE, MAX_UNSCORED_COUNT = 0.15, 750
FALSE_ALARM_COST = 0.11


class LabeledSeries(NamedTuple):
    name: str
    times: np.ndarray
    values: np.ndarray
    windows: list[tuple[int, int]]
    """The first and last index of each anomaly window."""


class Tally(NamedTuple):
    score: float
    found_count: int
    window_count: int
    false_alarm_count: int


def load_series(data_directory: Path) -> list[LabeledSeries]:
    rows = pl.read_csv(data_directory / "nab" / "series.csv.gz", try_parse_dates=True)
    windows = pl.read_csv(data_directory / "nab" / "windows.csv.gz", try_parse_dates=True)
    all_series = []
    for (name,), frame in rows.group_by("series", maintain_order=True):
        times = frame["time"].to_numpy()
        bounds = np.searchsorted(times, windows.filter(series=name).select("start", "end").to_numpy())
        all_series.append(LabeledSeries(name, times, frame["value"].to_numpy(), list(map(tuple, bounds.tolist()))))
    return all_series


def score_alarms(pairs: Iterable[tuple[LabeledSeries, Sequence[int]]]) -> Tally:
    """Score each series' alarm indices with the standard profile."""

    def compute_weight(position: float) -> float:
        return 2 / (1 + np.exp(min(5 * position, 50))) - 1

    total, found_count, window_count, false_alarm_count = 0.0, 0, 0, 0
    for series, alarms in pairs:
        first_index = min(int(UNSCORED_SHARE * len(series.values)), MAX_UNSCORED_COUNT)
        alarms = [index for index in alarms if index >= first_index]
        for first, last in series.windows:
            hits = [index for index in alarms if first <= index <= last]
            total += compute_weight(-(last - hits[0] + 1) / (last - first + 1)) / compute_weight(-1) if hits else -1
            found_count, window_count = found_count + bool(hits), window_count + 1
        for index in alarms:
            if not any(first <= index <= last for first, last in series.windows):
                earlier = [(index - last) / (last - first) for first, last in series.windows if last < index]
                total += FALSE_ALARM_COST * (compute_weight(earlier[-1]) if earlier else -1)
                false_alarm_count += 1
    return Tally(100 * (total + window_count) / (2 * window_count), found_count, window_count, false_alarm_count)
