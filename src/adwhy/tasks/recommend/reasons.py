"""Find the past items behind each recommendation."""

import numpy as np

from adwhy.stats.arrays import Ints
from adwhy.tasks.recommend.model import FittedRecommender
from adwhy.tasks.recommend.scorers import TransitionScorer, map_batches
from adwhy.tasks.recommend.sequences import Queries

_REASON_COUNT, _HISTORY_LENGTH = 2, 12
_SIMILARITY_WEIGHT = 1e-4
"""Small enough that similar vectors count only where no transition does."""
_MIN_RELATIVE_CONTRIBUTION = 0.2


def find_reasons(model: FittedRecommender, queries: Queries, lists: Ints) -> Ints:
    """Return the past items that contribute most to each item's transition score, shape (*lists.shape, 2).

    -1 pads. An item that is recommended for its popularity alone has no reason.
    """
    if model.summary.method == "popularity":
        return np.full((*lists.shape, _REASON_COUNT), -1)
    vectors, decay = model.graph.vectors, model.parameters.decay
    matrix = TransitionScorer(model.graph, decay, model.parameters.backward_weight).matrix.sorted_indices()
    lists_by_user = np.full((queries.sequences.user_count, lists.shape[1]), -1)
    lists_by_user[queries.users] = lists

    def find_batch_reasons(batch: Queries) -> Ints:
        history, items = batch.pad_history(_HISTORY_LENGTH), lists_by_user[batch.users]
        contributions = _SIMILARITY_WEIGHT * (vectors[items] @ vectors[history].transpose(0, 2, 1)).clip(min=0)
        rows, lags = np.nonzero(history >= 0)
        if len(rows):
            shares = matrix[np.repeat(history[rows, lags], items.shape[1]), items[rows].ravel()]
            contributions[rows, :, lags] += shares.reshape(len(rows), -1)
        contributions *= ((history >= 0) * decay ** np.arange(_HISTORY_LENGTH))[:, None]
        order = np.argsort(-contributions, axis=2)[:, :, :_REASON_COUNT]
        strongest = np.take_along_axis(contributions, order, axis=2)
        is_reason = strongest > _MIN_RELATIVE_CONTRIBUTION * strongest[:, :, :1]
        return np.where(is_reason, np.take_along_axis(history[:, None], order, axis=2), -1)

    return np.concatenate(map_batches(find_batch_reasons, queries, lists.shape[1]))
