"""DualTPP's inference (Deshpande et al., WSDM 2021): future event times that agree with a forecast of their counts."""

from typing import NamedTuple

import numpy as np

from adwhy.stats.arrays import Floats, Ints

_MEMORY_EVENT_COUNT = 100
_GAP_CORRELATION = 0.1
"""A bin's gaps share the error of one stale state, so many of them are little more evidence than ten."""
_WEEKDAY_PSEUDOCOUNT = 30


class GapModel(NamedTuple):
    """A linear recurrent model: the next gap is Gaussian, with the moments of the exponentially weighted past gaps."""

    mean: float
    variance: float

    @classmethod
    def from_times(cls, times: Floats, default_mean: float) -> "GapModel":
        gaps = np.append(default_mean, np.diff(times))
        weights = (1 - 1 / _MEMORY_EVENT_COUNT) ** np.arange(len(gaps))[::-1]
        mean = float(np.average(gaps, weights=weights))
        # Times that are known only by day look more regular than they are, so the variance is at least Poisson's.
        return cls(mean, max(float(np.average((gaps - mean) ** 2, weights=weights)), mean**2))

    def update(self, gap: float, count: int) -> "GapModel":
        """Return the state after `count` further gaps of length `gap`."""
        mean = gap + (self.mean - gap) * (1 - 1 / _MEMORY_EVENT_COUNT) ** count
        return GapModel(mean, self.variance * (mean / self.mean) ** 2)


def solve_bin(gaps: GapModel, count_mean: float, count_variance: float, end: float) -> tuple[int, float]:
    """Return the count and gap that maximize both log-likelihoods, in a bin that ends `end` after the last event.

    For each count, the gaps must fit in the bin while one more does not. With equal variances, the quadratic program's
    solution is the predicted gap, clipped to the range that those constraints leave.
    """
    counts = np.arange(int(max(count_mean, end / gaps.mean) * 1.5) + 3)
    lengths = np.clip(gaps.mean, end / (counts + 1), end / np.maximum(counts, 1e-9))
    costs = np.maximum(counts, 1) * (lengths - gaps.mean) ** 2 / gaps.variance / (1 + _GAP_CORRELATION * counts)
    count = int(np.argmin(costs + (counts - count_mean) ** 2 / count_variance))
    return count, float(lengths[count])


def predict_event_times(gaps: GapModel, bin_ends: Floats, bin_counts: Floats) -> Floats:
    """Return times after 0, bin by bin. A bin inherits what the earlier ones left of the forecast count."""
    times, last_time, start, shortfall = [np.zeros(0)], 0.0, 0.0, 0.0
    for end, expected_count in zip(bin_ends.tolist(), bin_counts.tolist(), strict=True):
        count, gap = solve_bin(gaps, expected_count + shortfall, expected_count + 0.1, end - last_time)
        if count:
            times.append(np.linspace(max(last_time + gap, start), max(last_time + count * gap, start), count))
            last_time, gaps = float(times[-1][-1]), gaps.update(gap, count)
        start, shortfall = end, shortfall + expected_count - count
    return np.concatenate(times)


def spread_within_days(days: Ints) -> Floats:
    """Space the events of each of the sorted `days` evenly."""
    _, first_indices, inverse, counts = np.unique(days, return_index=True, return_inverse=True, return_counts=True)
    return np.asarray(days + (np.arange(len(days)) - first_indices[inverse] + 0.5) / counts[inverse])


def apply_weekday_rhythm(times: Floats, past_days: Ints) -> Floats:
    """Warp `times` within each week, so that each weekday gets its share of `past_days`. Both count from one origin."""
    shares = np.bincount(past_days % 7, minlength=7) + _WEEKDAY_PSEUDOCOUNT
    bounds = 7 * np.append(0, np.cumsum(shares)) / shares.sum()
    return np.asarray(times // 7 * 7 + np.interp(times % 7, bounds, np.arange(8)))
