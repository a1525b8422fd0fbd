"""What the log says about items, in closed form: transitions, EASE weights, vectors and popularity over time."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, sparse

from adwhy.core.threads import get_thread_count
from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.recommend.sequences import Sequences

_MAX_LAG = 10
_TRANSITION_SHRINKAGE = 10.0
_EASE_PENALTY, _MAX_EASE_ITEM_COUNT = 300.0, 2_500
_EASE_NEIGHBOR_DIVISOR = 64
"""EASE gains from its weak weights, so it keeps more than the transitions where the log is small enough."""
_VECTOR_SIZE, _POWER_ITERATION_COUNT = 48, 5
_TIME_BIN_COUNT = 64
_MIN_HALF_LIFE_SECONDS = 14 * 86_400
_PRIOR_COUNTS = tuple(4.0**power for power in range(1, 11))


@dataclass(frozen=True)
class ItemGraph:
    """Each sparse matrix has shape (items, items), and a row holds the strongest neighbors of an item in a history."""

    forward: sparse.csr_array
    """The share of each item among those that followed."""
    backward: sparse.csr_array
    simultaneous: sparse.csr_array
    """The same for events with one timestamp, such as the lines of an order."""
    ease: sparse.csr_array
    """The weights of a ridge regression of each item on the others (Steck 2019)."""
    vectors: Floats
    """Unit vectors from the transitions' spectrum, shape (items, size); zero for an item without transitions."""
    counts: Floats
    """The number of users of each item."""
    trend_edges: Floats
    trends: Floats
    """Each item's share of recent events, shape (edges + 1, items). Row i + 1 counts only events before edge i."""

    @property
    def item_count(self) -> int:
        return len(self.counts)

    @property
    def current_popularity(self) -> Floats:
        return np.asarray(self.trends[-1])

    def find_trend_rows(self, seconds: Floats) -> Ints:
        return np.searchsorted(self.trend_edges, seconds, side="right")

    def drop_past_trends(self) -> Self:
        return replace(self, trend_edges=np.zeros(0), trends=self.trends[-1:])

    def project_items(self, projection: sparse.csr_array) -> Self:
        """Return the graph of items that are mixtures of this one's. `projection` has shape (items, new items)."""
        matrices = {
            name: sparse.csr_array(projection.T @ matrix @ projection)
            for name, matrix in vars(self).items()
            if sparse.issparse(matrix)
        }
        return replace(
            self,
            **matrices,
            vectors=normalize_rows(projection.T @ self.vectors),
            counts=self.counts @ projection,
            trends=np.maximum(self.trends @ projection, self.trends.min() / 2),
        )


def normalize_rows(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6), dtype=np.float32)


def fit_item_graph(sequences: Sequences, neighbor_count: int) -> ItemGraph:
    counts = np.bincount(sequences.items, minlength=sequences.item_count).astype(np.float32)
    # The steps are independent, and their sparse kernels use one core each.
    with ThreadPoolExecutor(max(get_thread_count() - 1, 1)) as executor:
        ease = executor.submit(_fit_ease, sequences, counts, neighbor_count**2 // _EASE_NEIGHBOR_DIVISOR)
        transitions, simultaneous = _count_pairs(sequences)
        vectors = executor.submit(_embed_items, transitions + transitions.T)
        forward, backward, simultaneous = (
            keep_largest_entries(_normalize_counts(matrix), neighbor_count)
            for matrix in (transitions, transitions.T.tocsr(), simultaneous + simultaneous.T)
        )
        trends = _compute_trends(sequences, counts)
    return ItemGraph(forward, backward, simultaneous, ease.result(), vectors.result(), counts, *trends)


def keep_largest_entries(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Keep the `count` entries of each row that are largest in magnitude. `matrix` is modified."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(np.abs(values), -count)[:-count]] = 0
    matrix.eliminate_zeros()
    return matrix.copy()  # Releases the dropped entries' memory.


def _count_pairs(sequences: Sequences) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return ordered pairs within `_MAX_LAG` events weighted by 1 / lag, and the count of those with one timestamp."""
    users, items, seconds = sequences.users, sequences.items.astype(np.int32), sequences.seconds
    earlier_by_lag = [np.flatnonzero(users[:-lag] == users[lag:]) for lag in range(1, _MAX_LAG + 1)]
    earlier = np.concatenate(earlier_by_lag)
    lags = np.repeat(np.arange(1, _MAX_LAG + 1, dtype=np.int8), list(map(len, earlier_by_lag)))
    later = earlier + lags
    sources, targets, is_tied = items[earlier], items[later], seconds[earlier] == seconds[later]
    shape = (sequences.item_count,) * 2
    return (
        sparse.csr_array((1 / lags.astype(np.float32), (sources, targets)), shape=shape),
        sparse.csr_array((np.ones(is_tied.sum(), np.float32), (sources[is_tied], targets[is_tied])), shape=shape),
    )


def _normalize_counts(counts: sparse.csr_array) -> sparse.csr_array:
    shares = counts.copy()
    shares.data /= np.repeat(counts.sum(axis=1) + _TRANSITION_SHRINKAGE, np.diff(counts.indptr))
    return shares


def _fit_ease(sequences: Sequences, counts: Floats, neighbor_count: int) -> sparse.csr_array:
    """The inverse is cubic in the item count, so only the most frequent items take part."""
    items = np.argsort(-counts, kind="stable")[:_MAX_EASE_ITEM_COUNT].astype(np.int32)
    entries = np.ones(len(sequences.users), np.float32), sequences.items, sequences.starts
    interactions = sparse.csr_array(entries, shape=(sequences.user_count, sequences.item_count))[:, items]
    gram = (interactions.T @ interactions).toarray()
    gram[np.diag_indices(len(items))] += _EASE_PENALTY
    weights = linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
    weights /= -np.diag(weights)
    np.fill_diagonal(weights, 0)
    count = min(neighbor_count, len(items))
    columns = np.argpartition(np.abs(weights), -count, axis=1)[:, -count:]
    values = np.take_along_axis(weights, columns, axis=1).ravel()
    return sparse.csr_array((values, (np.repeat(items, count), items[columns].ravel())), shape=(len(counts),) * 2)


def _embed_items(pair_counts: sparse.csr_array) -> Floats:
    """Take the leading eigenvectors of the degree-normalized counts, by subspace iteration."""
    scales = sparse.diags_array((pair_counts.sum(axis=1) + 2 * _TRANSITION_SHRINKAGE) ** -0.5)
    affinity = scales @ pair_counts @ scales
    basis = np.random.default_rng(0).standard_normal((affinity.shape[0], _VECTOR_SIZE), dtype=np.float32)
    for _ in range(_POWER_ITERATION_COUNT):
        basis = linalg.qr(affinity @ basis, mode="economic", check_finite=False)[0]
    products = affinity @ basis
    eigenvalues, rotation = np.linalg.eigh(basis.T @ products)
    # A negative eigenvalue would place items that follow each other on opposite sides.
    return normalize_rows((products @ rotation * (eigenvalues > 0))[:, ::-1])


def _compute_trends(sequences: Sequences, counts: Floats) -> tuple[Floats, Floats]:
    seconds, item_count = sequences.seconds, sequences.item_count
    first_second, last_second = (seconds.min(), seconds.max() + 1) if len(seconds) else (0.0, 1.0)
    edges = np.linspace(first_second, last_second, _TIME_BIN_COUNT + 1)[1:]
    cells = (np.searchsorted(edges, seconds, side="right") + 1) * item_count + sequences.items
    bin_counts = np.bincount(cells, minlength=(_TIME_BIN_COUNT + 1) * item_count).reshape(-1, item_count)
    bin_seconds = edges[1] - edges[0]
    retention = np.float32(0.5 ** (bin_seconds / max(_MIN_HALF_LIFE_SECONDS, bin_seconds)))
    trends = bin_counts.astype(np.float32)
    for row in range(1, len(trends)):
        trends[row] += retention * trends[row - 1]
    trends += _choose_prior_count(bin_counts, trends) * (counts + 1) / (counts + 1).sum()
    return edges, trends / trends.sum(axis=1, keepdims=True)


def _choose_prior_count(bin_counts: Ints, recent_counts: Floats) -> float:
    """Return the weight of long-run popularity, in events, that best predicts each period from the earlier ones."""
    rows, items = np.nonzero(bin_counts[1:])
    past_counts = bin_counts.cumsum(axis=0, dtype=np.float32) + 1
    past_shares = past_counts[rows, items] / past_counts.sum(axis=1)[rows]
    recent, recent_totals, observed = (
        recent_counts[rows, items],
        recent_counts.sum(axis=1)[rows],
        bin_counts[rows + 1, items],
    )
    return max(
        _PRIOR_COUNTS, key=lambda count: observed @ np.log((recent + count * past_shares) / (recent_totals + count))
    )
