"""The inputs of the three experts, for a seed item and its candidates."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.recommend import ItemGraph

_SHARE_FLOOR = 3e-4


class PairInputs(NamedTuple):
    """Each array's shape starts with (seeds, candidates), but that of `seed_features` with (seeds,)."""

    seed_fields: Ints
    candidate_fields: Ints
    similarities: Floats
    information_gains: Floats
    seed_features: Floats

    def take(self, rows: Ints | slice) -> "PairInputs":
        arrays: list[Any] = [array[rows] for array in self]
        return PairInputs(*arrays)


@dataclass(frozen=True)
class ItemFields:
    """What describes an item in every fold of users."""

    codes: Ints
    """The item, its interest and its popularity level, numbered in one range: shape (items, 3)."""
    words: sparse.csr_array
    """TF-IDF vectors of unit length."""

    @classmethod
    def from_items(cls, interests: Ints, counts: Floats, words: sparse.csr_array) -> "ItemFields":
        columns = np.column_stack([np.arange(len(counts)), interests, np.log2(counts + 1).astype(int)])
        sizes = columns.max(axis=0) + 1
        return cls(columns + np.cumsum(sizes) - sizes, words)


def build_pair_inputs(graph: ItemGraph, fields: ItemFields, seeds: Ints, candidates: Ints) -> PairInputs:
    """`seeds` has shape (seeds,), and `candidates` (seeds, candidates)."""
    rows, columns = np.repeat(seeds, candidates.shape[1]), candidates.ravel()

    def look_up(matrix: sparse.csr_array) -> Floats:
        return np.asarray(matrix.sorted_indices()[rows, columns]).reshape(candidates.shape)

    log_counts, seed_fields = np.log1p(graph.counts), fields.codes[seeds][:, None]
    log_shares = np.log(graph.counts / graph.counts.sum() + _SHARE_FLOOR)[candidates]
    shared_words = fields.words[rows] * fields.words[columns]
    known_word_mass = (shared_words.sign() * fields.words[columns].power(2)).sum(axis=1)
    similarities = [
        (graph.vectors[candidates] @ graph.vectors[seeds][:, :, None])[:, :, 0],
        50 * look_up(graph.ease),
        shared_words.sum(axis=1).reshape(candidates.shape),
    ]
    information_gains = [
        # What the seed says about the candidate beyond its popularity: their pointwise mutual information.
        *(
            np.log(look_up(matrix) + _SHARE_FLOOR) - log_shares
            for matrix in (graph.forward, graph.backward, graph.simultaneous)
        ),
        1 - known_word_mass.reshape(candidates.shape),
        fields.codes[candidates, 1] != seed_fields[:, :, 1],
        log_counts[candidates] - log_counts[seeds][:, None],
        log_counts[candidates] - log_counts.mean(),
    ]
    seed_features = [log_counts[seeds] - log_counts.mean(), graph.forward.sum(axis=1)[seeds]]
    return PairInputs(
        seed_fields,
        fields.codes[candidates],
        *(np.stack(arrays, axis=-1, dtype=np.float32) for arrays in (similarities, information_gains, seed_features)),
    )
