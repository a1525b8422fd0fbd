"""Each user's items in order, and the points in those sequences at which the next items are predicted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from adwhy.data.event_log import EventLog
from adwhy.stats.arrays import Bools, Floats, Ints, concatenate_ranges

MAX_HISTORY_LENGTH = 100
_MIN_HISTORY_WEIGHT = 0.02
_MAX_TEST_SHARE, _MAX_TEST_QUERY_COUNT = 0.25, 5_000


@dataclass(frozen=True)
class Sequences:
    """The first event of each user and item, sorted by user and then by time. Arrays have shape (events,)."""

    users: Ints
    items: Ints
    seconds: Floats
    steps: Ints
    """Ascending IDs. The events of one order share a step, and any other event has its own."""
    user_count: int
    item_count: int

    @classmethod
    def from_log(cls, log: EventLog, item_indices: Ints, item_count: int) -> Self:
        """`item_indices` gives each of the log's items its index in the model, or -1 to leave it out."""
        items = item_indices[log.item_indices]
        rows = np.flatnonzero(items >= 0)
        rows = np.sort(rows[np.unique(log.user_indices[rows] * item_count + items[rows], return_index=True)[1]])
        rows = rows[np.argsort(log.user_indices[rows], kind="stable")]
        users = log.user_indices[rows]
        is_new_step = np.ones(len(rows), dtype=bool)
        if order_header := log.header_by_role.get("order"):
            orders = log.table.get_categories(order_header)[rows]
            is_new_step = (orders != orders.shift()).fill_null(True).to_numpy() | (np.diff(users, prepend=-1) != 0)
        return cls(users, items[rows], log.seconds[rows], np.cumsum(is_new_step), len(log.user_ids), item_count)

    @cached_property
    def starts(self) -> Ints:
        """The index of each user's first event, and then the event count: shape (user_count + 1,)."""
        return np.searchsorted(self.users, np.arange(self.user_count + 1))

    def select_events(self, mask: Bools) -> Self:
        return replace(
            self, users=self.users[mask], items=self.items[mask], seconds=self.seconds[mask], steps=self.steps[mask]
        )

    def build_step_queries(self) -> "Queries":
        """Return a query for each step but a user's first, whose items are its targets."""
        ends = np.flatnonzero((np.diff(self.steps) > 0) & (np.diff(self.users) == 0)) + 1
        target_ends = np.searchsorted(self.steps, self.steps[ends], side="right")
        return Queries(self, self.users[ends], ends, target_ends, self.seconds[ends])

    def build_final_queries(self, users: Ints) -> "Queries":
        """Return a query after each user's last event, as of now."""
        ends = self.starts[users + 1]
        return Queries(self, users, ends, ends, np.full(len(users), np.inf))


class History(NamedTuple):
    """The recent events of some queries, flattened."""

    query_indices: Ints
    event_indices: Ints
    lags: Ints
    """0 for a query's latest event."""


@dataclass(frozen=True)
class Queries:
    """Prediction points. A query sees its user's events before `ends`, and its targets run up to `target_ends`."""

    sequences: Sequences
    users: Ints
    ends: Ints
    target_ends: Ints
    seconds: Floats
    """The time of each prediction."""

    def __len__(self) -> int:
        return len(self.users)

    def take(self, index: Ints | Bools | slice) -> "Queries":
        return Queries(
            self.sequences, self.users[index], self.ends[index], self.target_ends[index], self.seconds[index]
        )

    def sample(self, max_count: int, rng: np.random.Generator) -> "Queries":
        return self.take(np.sort(rng.permutation(len(self))[:max_count]))

    def split_batches(self, batch_size: int) -> Iterator["Queries"]:
        return (self.take(slice(start, start + batch_size)) for start in range(0, len(self), batch_size))

    @cached_property
    def lengths(self) -> Ints:
        return self.ends - self.sequences.starts[self.users]

    @cached_property
    def history(self) -> History:
        lengths = np.minimum(self.lengths, MAX_HISTORY_LENGTH)
        query_indices = np.repeat(np.arange(len(self)), lengths)
        event_indices = concatenate_ranges(self.ends - lengths, lengths)
        return History(query_indices, event_indices, self.ends[query_indices] - 1 - event_indices)

    @cached_property
    def seen_matrix(self) -> sparse.csr_array:
        """1 for each item before the query, shape (queries, items)."""
        return self._build_range_matrix(self.ends - self.lengths, self.lengths)

    @cached_property
    def target_matrix(self) -> sparse.csr_array:
        return self._build_range_matrix(self.ends, self.target_ends - self.ends)

    def weigh_history(self, decay: float) -> sparse.csr_array:
        """Weigh past items by `decay ** lag`, normalized to sum to 1: shape (queries, items)."""
        return self.build_history_matrix((decay ** np.arange(MAX_HISTORY_LENGTH))[self.history.lags])

    def build_history_matrix(self, weights: Floats) -> sparse.csr_array:
        """`weights` is aligned with `history`. Negligible ones are dropped."""
        is_kept = weights >= _MIN_HISTORY_WEIGHT
        query_indices, weights = self.history.query_indices[is_kept], weights[is_kept]
        weights = weights / np.bincount(query_indices, weights, len(self))[query_indices]
        items = self.sequences.items[self.history.event_indices[is_kept]]
        return self._build_matrix(weights, items, np.bincount(query_indices, minlength=len(self)))

    def pad_history(self, length: int) -> Ints:
        """Return the last items, latest first and padded with -1: shape (queries, length)."""
        lags = np.arange(length)
        event_indices = np.maximum(self.ends[:, None] - 1 - lags, 0)
        return np.where(lags < self.lengths[:, None], self.sequences.items[event_indices], -1)

    def _build_range_matrix(self, starts: Ints, lengths: Ints) -> sparse.csr_array:
        items = self.sequences.items[concatenate_ranges(starts, lengths)]
        return self._build_matrix(np.ones(len(items)), items, lengths)

    def _build_matrix(self, values: Floats, items: Ints, lengths: Ints) -> sparse.csr_array:
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        arrays = values.astype(np.float32), items.astype(np.int32), offsets.astype(np.int32)
        return sparse.csr_array(arrays, shape=(len(self), self.sequences.item_count))


def select_test_queries(sequences: Sequences, steps_per_user: int = 1) -> Queries:
    """Return the latest of the users' last steps, leaving most steps to learn from."""
    queries = sequences.build_step_queries()
    max_count = min(int(_MAX_TEST_SHARE * len(queries)), _MAX_TEST_QUERY_COUNT)
    last_steps = sequences.steps[sequences.starts[queries.users + 1] - 1]
    queries = queries.take(last_steps - sequences.steps[queries.ends] < steps_per_user)
    return queries.take(np.sort(np.argsort(queries.seconds, kind="stable")[::-1][:max_count]))


def remove_targets(queries: Queries) -> Sequences:
    """Return the sequences without the queries' targets."""
    is_kept = np.ones(len(queries.sequences.users), dtype=bool)
    is_kept[concatenate_ranges(queries.ends, queries.target_ends - queries.ends)] = False
    return queries.sequences.select_events(is_kept)
