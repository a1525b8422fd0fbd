"""Sets of features or parts, as tuples of indices in ascending order."""

from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

IndexSet = tuple[int, ...]


def iterate_subsets(index_set: IndexSet) -> Iterator[IndexSet]:
    """Yield all subsets by increasing size, from the empty set to `index_set` itself."""
    return (subset for size in range(len(index_set) + 1) for subset in combinations(index_set, size))


def generate_superset_candidates(index_sets: Collection[IndexSet]) -> list[IndexSet]:
    """Given sets of size k, return the sets of size k + 1 whose subsets of size k are all given, as in Apriori."""
    last_indices = sorted({index_set[-1] for index_set in index_sets})
    supersets = (
        (*index_set, index) for index_set in sorted(index_sets) for index in last_indices if index > index_set[-1]
    )
    return [
        superset
        for superset in supersets
        if all(subset in index_sets for subset in combinations(superset, len(superset) - 1))
    ]


def select_top_maximal_sets(strengths: Mapping[IndexSet, float], max_set_count: int) -> dict[IndexSet, float]:
    """Select sets by descending strength, skipping any subset of a set that is already selected."""
    selected: dict[IndexSet, float] = {}
    for index_set in sorted(strengths, key=lambda candidate: (-strengths[candidate], -len(candidate))):
        if len(selected) < max_set_count and not any(set(index_set) <= set(other) for other in selected):
            selected[index_set] = strengths[index_set]
    return selected
