"""Interests: groups of items that the same people take, with a name and an audience for each."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.recommend.item_graph import ItemGraph, normalize_rows
from adwhy.tasks.recommend.sequences import Queries
from adwhy.tasks.recommend.terms import list_content_words

_MAX_INTEREST_COUNT, _MAX_CLUSTERED_ITEM_COUNT = 12, 3_000
_RESTART_COUNT, _ITERATION_COUNT = 3, 10
_MODULARITY_RESOLUTION = 1.75
"""Above 1, for audiences narrow enough to target; below 2, at which a homogeneous half of the items would be split."""
_HISTORY_DECAY, _MIN_MEMBER_WEIGHT = 0.95, 0.25
_NAMED_ITEM_COUNT, _MIN_WORD_SHARE, _MIN_WORD_LIFT = 60, 0.3, 2.0


def fit_concepts(graph: ItemGraph, count: int | None, rng: np.random.Generator) -> Floats:
    """Cluster the item vectors, and return the centers. Without `count`, the transitions' modularity chooses it."""
    items = np.argsort(-graph.counts, kind="stable")[:_MAX_CLUSTERED_ITEM_COUNT]
    vectors, weights = graph.vectors[items], np.sqrt(graph.counts[items] + 1)
    if count:
        return _cluster_vectors(vectors, weights, min(count, len(items)), rng)
    counts = range(min(2, len(items)), min(_MAX_INTEREST_COUNT, len(items)) + 1)
    trials = [_cluster_vectors(vectors, weights, count, rng) for count in counts]
    flows = sparse.diags_array(graph.counts[items]) @ graph.forward[items][:, items]
    return max(trials, key=lambda centers: _compute_modularity(flows, assign_items(vectors, centers)))


def assign_items(vectors: Floats, concepts: Floats) -> Ints:
    return np.asarray(np.argmax(vectors @ normalize_rows(concepts).T, axis=1))


def compute_memberships(queries: Queries, item_interests: Ints) -> tuple[Ints, Ints, Floats]:
    """Return the query, interest and weight of each user's strongest interest and of any other that is substantial."""
    weights = (queries.weigh_history(_HISTORY_DECAY) @ _encode_one_hot(item_interests)).toarray()
    is_member = weights >= _MIN_MEMBER_WEIGHT
    is_member[np.arange(len(weights)), weights.argmax(axis=1)] = True
    query_indices, interests = np.nonzero(is_member & (weights > 0))
    return query_indices, interests, weights[query_indices, interests]


def name_interests(item_interests: Ints, popularity: Floats, names: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Name each interest by the words that set its best items apart, else by those items."""
    order = np.argsort(-popularity, kind="stable")
    best_items = [
        order[item_interests[order] == index][:_NAMED_ITEM_COUNT] for index in range(item_interests.max() + 1)
    ]
    word_counts = [Counter(word for item in items for word in list_content_words(texts[item])) for items in best_items]
    total_counts, total_item_count = sum(word_counts, Counter()), sum(map(len, best_items))
    interest_names: list[str] = []
    for items, counts in zip(best_items, word_counts, strict=True):
        words = [
            word
            for word, count in counts.most_common()
            if count >= max(2, _MIN_WORD_SHARE * len(items))
            and count / len(items)
            >= _MIN_WORD_LIFT * (total_counts[word] - count) / max(total_item_count - len(items), 1)
            and not word.isdigit()
        ]
        name = ", ".join(words[:2])
        if not name or name in interest_names:
            name = " + ".join(names[item] for item in items[:2])
        interest_names.append(f"{name} ({len(interest_names) + 1})" if name in interest_names else name)
    return interest_names


def _encode_one_hot(labels: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1)))


def _cluster_vectors(vectors: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Spherical k-means, from k-means++ seeds."""

    def run_restart() -> Floats:
        centers, distances = np.zeros((count, vectors.shape[1]), np.float32), np.full(len(vectors), 2.0)
        for index in range(count):
            odds = weights * distances**2 + 1e-9
            centers[index] = vectors[rng.choice(len(vectors), p=odds / odds.sum())]
            distances = np.minimum(distances, 1 - vectors @ centers[index])
        for _ in range(_ITERATION_COUNT):
            centers = normalize_rows(
                ((assign_items(vectors, centers) == np.arange(count)[:, None]) * weights) @ vectors
            )
        return centers

    restarts = [run_restart() for _ in range(_RESTART_COUNT)]
    return max(restarts, key=lambda centers: weights @ (vectors @ centers.T).max(axis=1))


def _compute_modularity(flows: sparse.csr_array, labels: Ints) -> float:
    membership = _encode_one_hot(labels)
    shares = (membership.T @ flows @ membership).toarray() / max(flows.sum(), 1e-9)
    return float(np.trace(shares) - _MODULARITY_RESOLUTION * shares.sum(axis=0) @ shares.sum(axis=1))
