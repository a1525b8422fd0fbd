"""Predict a response from the variant and the fields alone, as for a subject who has no rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from adwhy.stats.arrays import Floats, Ints, compute_group_mean, factorize_values
from adwhy.stats.learners import Regressor, build_boosting_regressor, build_ridge_regressor
from adwhy.tasks.personalize.response_data import ResponseRows

_MAX_TRAINING_ROW_COUNT, _MAX_PRODUCT_COUNT = 8000, 400
_CLIPPED_SHARE = 0.01
_PRODUCT_SCALE = 0.3
"""The prior standard deviation of an interaction, relative to a main effect's."""
_TREE_COUNT = 40


@dataclass(frozen=True)
class LinearDesign:
    """Clipped features, and the variant-by-field products that the linear model uses."""

    lower_bounds: Floats
    upper_bounds: Floats
    means: Floats
    product_indices: Ints
    """The two features of each product, shape (2, products)."""
    product_means: Floats

    def transform(self, features: Floats) -> Floats:
        centered = np.clip(features, self.lower_bounds, self.upper_bounds) - self.means
        products = centered[:, self.product_indices[0]] * centered[:, self.product_indices[1]]
        return np.hstack([centered, _PRODUCT_SCALE * (products - self.product_means)])


@dataclass(frozen=True)
class PopulationModel:
    """The mean of a ridge regression with interactions, boosted trees and extremely randomized trees."""

    design: LinearDesign
    linear_model: Regressor
    tree_models: tuple[Regressor, ...]
    mean_outcome: float

    @classmethod
    def fit(cls, rows: ResponseRows) -> Self:
        from sklearn.ensemble import ExtraTreesRegressor

        rows = rows.take(np.sort(np.random.default_rng(0).permutation(len(rows.outcomes))[:_MAX_TRAINING_ROW_COUNT]))
        features, mean_outcome = np.hstack([rows.variants, rows.fields]), np.average(rows.outcomes, 0, rows.weights)
        targets, min_leaf_size = rows.outcomes - mean_outcome, max(5, len(features) // 300)
        design = _fit_linear_design(features, rows.variants.shape[1], targets)
        tree_models = (
            build_boosting_regressor(iteration_count=50, max_leaf_count=4, learning_rate=0.15),
            ExtraTreesRegressor(_TREE_COUNT, min_samples_leaf=min_leaf_size, max_features=0.4, random_state=0),
        )
        for tree_model in tree_models:
            tree_model.fit(features, targets, sample_weight=rows.weights)
        linear_model = _fit_random_intercept_ridge(design.transform(features), targets, rows)
        return cls(design, linear_model, tree_models, float(mean_outcome))

    def predict(self, variants: Floats, fields: Floats) -> Floats:
        features = np.hstack([variants, fields])
        linear_predictions = self.linear_model.predict(self.design.transform(features))
        tree_predictions = np.mean([tree_model.predict(features) for tree_model in self.tree_models], axis=0)
        return np.asarray(self.mean_outcome + (linear_predictions + 2 * tree_predictions) / 3)


def _fit_linear_design(features: Floats, variant_feature_count: int, targets: Floats) -> LinearDesign:
    """Keep the products that covary most with `targets`."""
    lower_bounds, upper_bounds = np.quantile(features, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], axis=0)
    means = np.clip(features, lower_bounds, upper_bounds).mean(axis=0)
    variants, fields = np.hsplit(np.clip(features, lower_bounds, upper_bounds) - means, [variant_feature_count])
    covariances = np.abs((variants * targets[:, None]).T @ fields)
    strongest_indices = np.argsort(-covariances, axis=None, kind="stable")[:_MAX_PRODUCT_COUNT]
    variant_indices, field_indices = np.divmod(strongest_indices, max(fields.shape[1], 1))
    product_indices = np.array([variant_indices, field_indices + variant_feature_count])
    product_means = (variants.T @ fields).ravel()[strongest_indices] / len(features)
    return LinearDesign(lower_bounds, upper_bounds, means, product_indices, product_means)


def _fit_random_intercept_ridge(features: Floats, targets: Floats, rows: ResponseRows) -> Regressor:
    """Subtract part of each subject's means (generalized least squares), so that a subject's rows count less.

    Otherwise a few fields would memorize the subjects' levels, which are given a quarter of the noise variance.
    """
    subject_ids = factorize_values(rows.subject_ids)
    removed_shares = (1 - (1 + np.bincount(subject_ids, rows.weights) / 4) ** -0.5)[subject_ids]
    columns = [
        column - removed_shares * compute_group_mean(column, rows.weights, subject_ids)[subject_ids]
        for column in (targets, *features.T)
    ]
    return build_ridge_regressor().fit(np.column_stack(columns[1:]), columns[0], sample_weight=rows.weights)
