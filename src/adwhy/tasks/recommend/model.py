"""A fitted recommender. It holds no user's ID or history: those come from the log at each use."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from adwhy.stats.arrays import Ints
from adwhy.tasks.recommend.catalog import Catalog, build_placement, find_item_indices
from adwhy.tasks.recommend.item_graph import ItemGraph
from adwhy.tasks.recommend.methods import MethodParameters
from adwhy.tasks.recommend.ratings import RatingModel, hash_user_ids
from adwhy.tasks.recommend.results import FitSummary


@dataclass(frozen=True)
class FittedRecommender:
    summary: FitSummary
    item_ids: pl.Series
    item_names: pl.Series
    item_interests: Ints
    """Indices into `summary.interest_names`."""
    graph: ItemGraph
    parameters: MethodParameters
    rating_model: RatingModel | None = None
    rating_user_keys: Ints | None = None
    """The hashed ID of each of the rating model's users."""

    def find_rating_users(self, user_ids: pl.Series) -> Ints:
        """Return each user's index in the rating model, or -1."""
        return find_item_indices(pl.Series(hash_user_ids(user_ids)), pl.Series(self.rating_user_keys))

    def add_catalog(self, catalog: Catalog) -> Self:
        """Take the catalog's names, and append its unknown items, each as a mixture of known items of similar text."""
        new_ids = catalog.rows["item"].filter(find_item_indices(catalog.rows["item"], self.item_ids) < 0)
        item_ids = pl.concat([self.item_ids, new_ids])
        names, texts = catalog.describe_items(item_ids, pl.concat([self.item_names, new_ids]))
        if new_ids.is_empty():
            return replace(self, item_names=names)
        placement = build_placement(texts, self.graph.vectors)
        interest_weights = placement.T @ np.eye(len(self.summary.interest_names))[self.item_interests]
        rating_model = self.rating_model
        if rating_model:
            item_vectors = placement.T @ rating_model.item_vectors
            item_vectors[:, 0] = 1  # The user's bias applies in full.
            rating_model = rating_model._replace(item_vectors=item_vectors)
        return replace(
            self,
            item_ids=item_ids,
            item_names=names,
            item_interests=interest_weights.argmax(axis=1),
            graph=self.graph.project_items(placement),
            parameters=self.parameters.project_items(placement),
            rating_model=rating_model,
        )
