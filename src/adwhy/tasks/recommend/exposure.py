"""Hold the popular items' share of exposure under a limit: the Lagrangian form of Ge et al., WSDM 2021."""

import numpy as np

from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend.scorers import Candidates

_POPULAR_SHARE = 0.2
_WINDOW_POSITION_COUNT = 1_000
"""The multiplier is solved over at least this many recent list positions, and repays an excess over as many."""


def find_popular_items(popularity: Floats) -> Bools:
    is_popular = np.zeros(len(popularity), dtype=bool)
    is_popular[np.argsort(-popularity, kind="stable")[: round(_POPULAR_SHARE * len(popularity))]] = True
    return is_popular


class ExposureController:
    """Maximizes expected clicks less `multiplier` for each popular item shown, over successive calls.

    A fixed quota gives every list the same number of popular items. This gives them to the users who gain most.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.multiplier = 0.0
        self.excess = 0.0
        """The popular positions shown beyond the limit so far, which later lists repay."""
        self._recent_gains: Floats = np.zeros(0)
        self._rng = np.random.default_rng(0)

    def choose_popular_counts(self, popular: Candidates, tail: Candidates) -> Ints:
        """Return how many popular items each list gets. Both inputs are sorted, and as wide as a list."""
        gains = compute_swap_gains(popular, tail)
        # The jitter breaks ties between users who have the same scores.
        gains = gains * (1 + 1e-6 * self._rng.random((len(gains), 1)))
        is_filled = (popular.items >= 0) | (tail.items[:, ::-1] >= 0)
        position_count = int(is_filled.sum())
        window_size = max(position_count, _WINDOW_POSITION_COUNT)
        self._recent_gains = np.concatenate([self._recent_gains, gains[is_filled]])[-window_size:]
        budget = int(max(self.limit - self.excess / window_size, 0) * len(self._recent_gains) + 1e-9)
        thresholds = np.append(np.sort(self._recent_gains)[::-1], 0)
        self.multiplier = float(np.clip(thresholds[budget], 0, np.finfo(np.float32).max))
        popular_counts: Ints = (gains > self.multiplier).sum(axis=1)
        self.excess = max(self.excess + popular_counts.sum() - self.limit * position_count, 0)
        return popular_counts


def compute_swap_gains(popular: Candidates, tail: Candidates) -> Floats:
    """Return what each further popular item gains over the tail item that it displaces, in descending order."""
    tail_scores = np.where(tail.items >= 0, tail.scores, -np.inf)[:, ::-1]
    return np.where(popular.items >= 0, popular.scores.astype(float) - tail_scores, -np.inf)


def merge_lists(popular: Candidates, tail: Candidates, popular_counts: Ints) -> Candidates:
    length = popular.items.shape[1]
    is_taken = np.arange(length) < popular_counts[:, None]
    items = np.hstack([np.where(is_taken, popular.items, -1), np.where(is_taken[:, ::-1], -1, tail.items)])
    return Candidates(items, np.hstack([popular.scores, tail.scores])).select_top(length)
