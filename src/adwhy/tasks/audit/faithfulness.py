"""Faithfulness: whether the score depends on the words that an explanation ranks first (DeYoung et al., ACL 2020)."""

from collections.abc import Callable, Sequence
from math import ceil

import numpy as np

from adwhy.explain.game import Game, Query
from adwhy.stats.arrays import Floats

TOP_WORD_FRACTIONS = (0.01, 0.05, 0.1, 0.2, 0.5)
"""Fractions of a row's words. Each metric is the mean over these."""


def compute_faithfulness(
    game: Game, word_importances: Sequence[Floats], transform_scores: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """Return the drop in score without the top words (comprehensiveness) and with only them (sufficiency).

    Both have shape (row_count,). `word_importances` has one array per row for its words, which are its first parts.
    `transform_scores` maps scores to the scale of the drops.
    """
    queries = []
    for row_index, importances in enumerate(word_importances):
        ranking = tuple(np.argsort(-importances, kind="stable").tolist())
        for top_count in (ceil(fraction * len(ranking)) for fraction in TOP_WORD_FRACTIONS):
            queries += [Query(row_index, indices) for indices in ((), ranking[:top_count], ranking[top_count:])]
    distinct_queries = list(dict.fromkeys(queries))
    score_by_query = dict(zip(distinct_queries, transform_scores(game.score_masked(distinct_queries)), strict=True))
    scores = np.array([score_by_query[query] for query in queries]).reshape(len(word_importances), -1, 3)
    unmasked_scores, top_removed_scores, top_only_scores = scores.mean(axis=1).T
    return unmasked_scores - top_removed_scores, unmasked_scores - top_only_scores
