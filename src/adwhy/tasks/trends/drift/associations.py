"""Find the associations that are forming and fading."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.trends.contrasts import WindowSums, estimate_association_changes, keep_significant_directions
from adwhy.tasks.trends.drift.facts import Facts, PairSet
from adwhy.tasks.trends.observations import Observations
from adwhy.tasks.trends.results import Association, Change

if TYPE_CHECKING:
    from adwhy.tasks.trends.drift.embeddings import EmbeddingState

_MAX_TESTED_COUNT = 200


class TestedPair(NamedTuple):
    source: int
    relation: int
    """The pair's most frequent relation."""
    target: int
    change: Change


def estimate_pair_changes(observations: Observations, facts: Facts) -> list[TestedPair]:
    """Test the largest pairs of the last two periods whose entities are present in both."""
    sums, max_count = WindowSums(observations), _MAX_TESTED_COUNT // len(facts.pair_sets)
    return [
        pair for pair_set in facts.pair_sets for pair in _estimate_set(observations, facts, pair_set, sums, max_count)
    ]


def apply_embedding_tests(
    pairs: Sequence[TestedPair], before: "EmbeddingState", after: "EmbeddingState"
) -> list[TestedPair]:
    """Replace each test by that of the change in the pair's distance, against the posteriors' variances."""
    tested_pairs = []
    for pair in pairs:
        distances = [
            np.linalg.norm(state.means[pair.source] + state.relation_vectors[pair.relation] - state.means[pair.target])
            for state in (before, after)
        ]
        variance = sum(state.variances[[pair.source, pair.target]].sum() for state in (before, after))
        z = float(distances[0] - distances[1]) / math.sqrt(variance)
        change = replace(pair.change, p_value=math.erfc(abs(z) / math.sqrt(2)), direction=int(np.sign(z)))
        tested_pairs.append(pair._replace(change=change))
    return tested_pairs


def select_associations(pairs: Sequence[TestedPair], facts: Facts) -> tuple[Association, ...]:
    """Return the significant pairs, the most certain first."""
    changes = keep_significant_directions([pair.change for pair in pairs])
    associations = (
        Association(facts.entities[pair.source], facts.entities[pair.target], change)
        for pair, change in zip(pairs, changes, strict=True)
        if change.direction
    )
    return tuple(sorted(associations, key=lambda association: association.change.p_value))


def _estimate_set(
    observations: Observations, facts: Facts, pair_set: PairSet, sums: WindowSums, max_count: int
) -> Iterator[TestedPair]:
    windows, entity_count = observations.windows, len(facts.entities)
    weights = facts.weights * ((pair_set.sources >= 0) & (pair_set.targets >= 0))
    is_eligible = np.isin(windows, (0, 1)) & (weights > 0)
    for entity_ids in (pair_set.sources, pair_set.targets):
        for window in (0, 1):
            is_eligible &= np.isin(entity_ids, entity_ids[(windows == window) & (weights > 0)])
    keys = pair_set.sources * entity_count + pair_set.targets
    distinct_keys, key_indices = np.unique(keys[is_eligible], return_inverse=True)
    if not len(distinct_keys):
        return
    tested_keys = distinct_keys[np.argsort(-np.bincount(key_indices, weights[is_eligible]), kind="stable")[:max_count]]
    sources, targets = np.divmod(tested_keys, entity_count)

    def sum_matching_rows(row_values: Ints, tested_values: Ints) -> Floats:
        values, test_indices = np.unique(tested_values, return_inverse=True)
        rows = np.flatnonzero(np.isin(row_values, values) & (weights > 0))
        return sums.sum_members(weights, rows, np.searchsorted(values, row_values[rows]), len(values))[
            :, :, test_indices
        ]

    changes = estimate_association_changes(
        sum_matching_rows(keys, tested_keys),
        sum_matching_rows(pair_set.sources, sources),
        sum_matching_rows(pair_set.targets, targets),
        sums.sum_all(weights),
    )
    eligible_keys, eligible_relations = keys[is_eligible], pair_set.relations[is_eligible]
    for key, source, target, change in zip(tested_keys, sources.tolist(), targets.tolist(), changes, strict=True):
        if change.reference_before is not None and change.reference_after is not None:
            yield TestedPair(
                source, int(np.bincount(eligible_relations[eligible_keys == key]).argmax()), target, change
            )
