"""Turn a method's scores into each seed item's list of suggestions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend import Candidates, ItemGraph, Sequences, TransitionScorer, map_batches

PairScorer = Callable[[Ints, Ints], Floats]
"""Maps seeds, shape (seeds,), and their candidates, shape (seeds, candidates), to scores."""

_MIN_CANDIDATE_COUNT = 30


@dataclass(frozen=True)
class Suggester:
    is_offered: Bools
    duplicate_groups: Ints
    count: int

    def suggest_items(self, graph: ItemGraph, score_pairs: PairScorer, seeds: Ints) -> Candidates:
        """Rank each seed's strongest transitions, keeping no duplicate of the seed or of a better suggestion."""
        indices = np.arange(len(seeds))
        queries = Sequences(
            indices, seeds, np.zeros(len(seeds)), indices, len(seeds), graph.item_count
        ).build_final_queries(indices)
        retriever, width = TransitionScorer(graph), max(_MIN_CANDIDATE_COUNT, 4 * self.count)
        items = np.concatenate(
            map_batches(lambda batch: retriever.retrieve_items(batch, width, self.is_offered), queries, width)
        )
        ranked = Candidates(items, score_pairs(seeds, np.maximum(items, 0))).select_top(width)
        groups = self.duplicate_groups[np.column_stack([seeds, ranked.items])]
        is_duplicate = np.tril(groups[:, :, None] == groups[:, None], -1).any(axis=2)[:, 1:]
        return Candidates(np.where(is_duplicate, -1, ranked.items), ranked.scores).select_top(self.count)


def build_similarity_scorer(sequences: Sequences) -> PairScorer:
    """The baseline: the cosine between two items' sets of users."""
    counts = np.bincount(sequences.items, minlength=sequences.item_count)
    entries = counts[sequences.items] ** -0.5, sequences.items, sequences.starts
    by_user = sparse.csr_array(entries, shape=(sequences.user_count, sequences.item_count), dtype=np.float32)
    by_item = by_user.T.tocsr()

    def score_pairs(seeds: Ints, candidates: Ints) -> Floats:
        batches = np.array_split(np.arange(len(seeds)), len(seeds) // 256 + 1)
        return np.concatenate(
            [np.take_along_axis((by_item[seeds[rows]] @ by_user).toarray(), candidates[rows], 1) for rows in batches]
        )

    return score_pairs
