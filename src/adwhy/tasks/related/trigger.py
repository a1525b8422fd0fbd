"""Whether to show an item's suggestions: the probability that the user's next item is one of them."""

from typing import Any

import numpy as np

from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend import ItemGraph

_SHARE_FLOOR = 0.005


def build_trigger_features(graph: ItemGraph, seeds: Ints, lists: Ints) -> Floats:
    """Return each list's log share of the seed's transitions and of all events, and the seed's log count."""
    rows, columns = np.repeat(seeds, lists.shape[1]), np.maximum(lists, 0)
    shares = [matrix[rows, columns.ravel()].reshape(lists.shape) for matrix in (graph.forward, graph.backward)]
    shares.append(graph.counts[columns] / graph.counts.sum())
    totals = [np.log((share * (lists >= 0)).sum(axis=1) + _SHARE_FLOOR) for share in shares]
    return np.column_stack([*totals, np.log1p(graph.counts[seeds])])


class Trigger:
    def __init__(self, features: Floats, is_taken: Bools) -> None:
        from sklearn.linear_model import LogisticRegression

        # One average row of each class keeps the fit defined where every list is taken, or none.
        padded_features = np.vstack([features, *[features.mean(axis=0)] * 2])
        self._regression: Any = LogisticRegression(max_iter=500).fit(
            padded_features, np.append(is_taken, [False, True])
        )

    def predict_take_rates(self, features: Floats) -> Floats:
        return np.asarray(self._regression.predict_proba(features)[:, 1])
