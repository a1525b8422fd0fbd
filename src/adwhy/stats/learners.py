"""Cross-fitted regressors for tabular features."""

from collections.abc import Callable
from typing import Protocol, cast

import numpy as np

from adwhy.stats.arrays import Floats, Ints

CROSS_FIT_FOLD_COUNT = 5


class Regressor(Protocol):
    def fit(self, x: Floats, y: Floats, sample_weight: Floats | None = None) -> "Regressor": ...

    def predict(self, x: Floats) -> Floats: ...


def build_boosting_regressor(
    *, iteration_count: int = 30, max_leaf_count: int = 8, learning_rate: float = 0.2, min_leaf_size: int = 20
) -> Regressor:
    from sklearn.ensemble import HistGradientBoostingRegressor

    regressor = HistGradientBoostingRegressor(
        max_iter=iteration_count,
        max_leaf_nodes=max_leaf_count,
        learning_rate=learning_rate,
        min_samples_leaf=min_leaf_size,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    return cast(Regressor, regressor)


def build_ridge_regressor() -> Regressor:
    """Build a ridge regressor with a leave-one-out choice of penalty. The columns should have similar scales."""
    from sklearn.linear_model import RidgeCV

    return cast(Regressor, RidgeCV(alphas=np.geomspace(1, 1e6, 13)))


def assign_random_folds(row_count: int, rng: np.random.Generator) -> Ints:
    return rng.permutation(row_count) % CROSS_FIT_FOLD_COUNT


def cross_fit_regressors(
    build_regressor: Callable[[], Regressor],
    features: Floats,
    targets: Floats,
    fold_ids: Ints,
    row_weights: Floats | None = None,
) -> tuple[Floats, list[Regressor]]:
    """Return each row's out-of-fold prediction, and the regressor of each fold."""
    predictions, regressors = np.zeros(len(targets)), []
    for fold_id in range(fold_ids.max() + 1):
        train_mask = fold_ids != fold_id
        train_weights = None if row_weights is None else row_weights[train_mask]
        regressor = build_regressor().fit(features[train_mask], targets[train_mask], sample_weight=train_weights)
        predictions[~train_mask] = regressor.predict(features[~train_mask])
        regressors.append(regressor)
    return predictions, regressors


def average_predictions(regressors: list[Regressor], features: Floats) -> Floats:
    return np.asarray(np.mean([regressor.predict(features) for regressor in regressors], axis=0))


def predict_out_of_fold_blend(features: Floats, targets: Floats, fold_ids: Ints, row_weights: Floats) -> Floats:
    """Return the convex combination of out-of-fold ridge and boosting predictions with the least squared error."""
    ridge_predictions, _ = cross_fit_regressors(build_ridge_regressor, features, targets, fold_ids, row_weights)
    boosting_predictions, _ = cross_fit_regressors(build_boosting_regressor, features, targets, fold_ids, row_weights)
    difference = boosting_predictions - ridge_predictions
    covariance = (row_weights * difference) @ (targets - ridge_predictions)
    boosting_share = np.clip(covariance / max(float(row_weights @ difference**2), 1e-300), 0, 1)
    return np.asarray(ridge_predictions + difference * boosting_share)
