"""Recommend items to each user from a log of events. `related` builds on the names that are exported here."""

from adwhy.tasks.recommend.catalog import Catalog, read_catalog
from adwhy.tasks.recommend.config import CatalogConfig
from adwhy.tasks.recommend.duplicates import group_duplicates
from adwhy.tasks.recommend.fitting import build_training_sequences
from adwhy.tasks.recommend.interests import assign_items, fit_concepts
from adwhy.tasks.recommend.item_graph import ItemGraph, fit_item_graph
from adwhy.tasks.recommend.methods import Fold, choose_neighbor_count, iterate_folds
from adwhy.tasks.recommend.scorers import Candidates, TransitionScorer, map_batches
from adwhy.tasks.recommend.sequences import Queries, Sequences, remove_targets, select_test_queries
from adwhy.tasks.recommend.terms import vectorize_texts

__all__ = [
    "Candidates",
    "Catalog",
    "CatalogConfig",
    "Fold",
    "ItemGraph",
    "Queries",
    "Sequences",
    "TransitionScorer",
    "assign_items",
    "build_training_sequences",
    "choose_neighbor_count",
    "fit_concepts",
    "fit_item_graph",
    "group_duplicates",
    "iterate_folds",
    "map_batches",
    "read_catalog",
    "remove_targets",
    "select_test_queries",
    "vectorize_texts",
]
