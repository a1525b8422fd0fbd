"""Nested groups of consecutive rows, such as accounts, their campaigns and their ads."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adwhy.stats.arrays import Floats, Ints, divide_or_default

MIN_ROW_SHARE = 0.05
"""The share of its top-level group's size from which a single row is screened by itself."""


class Scope(NamedTuple):
    """The rows from `start` to before `stop`. Depth 0 is the top level."""

    depth: int
    start: int
    stop: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    def contains(self, other: "Scope") -> bool:
        return self.depth <= other.depth and self.start <= other.start < self.stop


@dataclass(frozen=True)
class ScopeHierarchy:
    starts_by_depth: tuple[Ints, ...]
    """Each group's first row. There are two levels or three, and the last has one group for each row."""
    sizes: Floats
    """Shape (period_count, row_count): each row's weight, such as its spend."""
    share_period_count: int
    """The number of latest periods over which shares of `sizes` are taken."""

    def get_scope(self, depth: int, row_index: int) -> Scope:
        starts = self.starts_by_depth[depth]
        index = int(np.searchsorted(starts, row_index, side="right"))
        return Scope(depth, int(starts[index - 1]), int(starts[index]) if index < len(starts) else self.sizes.shape[1])

    def list_child_starts(self, scope: Scope, depth: int) -> Ints:
        starts = self.starts_by_depth[depth]
        return np.asarray(starts[(scope.start <= starts) & (starts < scope.stop)])

    @cached_property
    def screened_scopes(self) -> list[Scope]:
        """All groups of the first two levels, and then the rows that are ever large."""
        starts_by_depth = (*self.starts_by_depth[:2], self._large_rows)
        return [self.get_scope(depth, start) for depth, starts in enumerate(starts_by_depth) for start in starts]

    @cached_property
    def screened_root_indices(self) -> Ints:
        """The index of each screened scope's top-level group."""
        starts = [scope.start for scope in self.screened_scopes]
        return np.searchsorted(self.starts_by_depth[0], starts, side="right") - 1

    @cached_property
    def screened_shares(self) -> Floats:
        """Shape (period_count, scope_count). It is 0 for a row while that is not large."""
        shares = self.sum_screened_scopes(self._row_shares)
        row_shares = shares[:, shares.shape[1] - len(self._large_rows) :]
        row_shares *= row_shares >= MIN_ROW_SHARE
        return shares

    def sum_screened_scopes(self, values: Floats) -> Floats:
        """Sum the last axis from rows into `screened_scopes`."""
        sums = [np.add.reduceat(values, starts, axis=-1) for starts in self.starts_by_depth[:2]]
        return np.concatenate([*sums, values[..., self._large_rows]], axis=-1)

    def repeat_for_rows(self, values: Floats, depth: int) -> Floats:
        """Repeat the last axis from the groups at `depth` to their rows."""
        return np.repeat(values, np.diff(self.starts_by_depth[depth], append=self.sizes.shape[1]), axis=-1)

    @cached_property
    def _row_shares(self) -> Floats:
        sums = np.cumsum(self.sizes, axis=0)
        sums[self.share_period_count :] -= sums[: -self.share_period_count].copy()
        return divide_or_default(sums, self.repeat_for_rows(np.add.reduceat(sums, self.starts_by_depth[0], axis=1), 0))

    @cached_property
    def _large_rows(self) -> Ints:
        has_row_level = len(self.starts_by_depth) > 2
        return np.flatnonzero((self._row_shares.max(axis=0) >= MIN_ROW_SHARE) & has_row_level)
