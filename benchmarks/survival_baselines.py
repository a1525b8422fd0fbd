"""Forecast baselines: models of engineered trailing-window features, on the same landmarks as adwhy."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl

from adwhy.data.run_days import RunDayIndex
from adwhy.stats.survival import SurvivalCurves

INTERVAL_EDGES = (3, 5, 7, 10, 30, 60, 90, 120)
_LIGHTGBM_OPTIONS = {
    "learning_rate": 0.03,
    "num_leaves": 15,
    "min_child_samples": 50,
    "colsample_bytree": 0.6,
    "verbose": -1,
}


def compute_trailing_features(timeline: RunDayIndex) -> np.ndarray:
    """Return conventional trailing-window features, shape (run_day_count, feature_count)."""
    metric_names = ("impressions", "clicks", "conversions", "spend")
    frame = pl.DataFrame(
        {name: timeline.get_metric(name) for name in metric_names}
        | {
            "run": timeline.run_indices,
            "day": timeline.epoch_days,
            "age": timeline.age_days,
            "inactive_days": timeline.inactive_day_counts,
        }
        | {"campaign": timeline.history.compute_group_ids("campaign")[timeline.ad_indices]}
    ).with_columns(pause=(pl.col("impressions") == 0).cast(pl.Float64))
    features = [pl.col("age").log1p(), pl.col("inactive_days"), (pl.col("day") + 3) % 7, (pl.col("day") + 3) % 7 >= 5]
    for days in (3, 7, 14, 10_000):
        sums = {name: pl.col(name).rolling_sum(days, min_samples=1).over("run") for name in (*metric_names, "pause")}
        frame = frame.with_columns(total.clip(0).alias(f"{name}{days}") for name, total in sums.items())
        impressions, clicks, conversions, spend, pauses = (pl.col(f"{name}{days}") for name in sums)
        campaign_conversions_per_spend = (conversions.sum().over("campaign", "day") + 1) / (
            spend.sum().over("campaign", "day") + 1
        )
        features += [spend.log1p(), conversions.log1p(), pauses.log1p(), ((clicks + 1) / (impressions + 100)).log()]
        features += [
            ((spend + 1) / (conversions + 0.5)).log(),
            ((conversions + 1) / (spend * campaign_conversions_per_spend + 1)).log(),
        ]
    features += [((pl.col("spend3") + 1) / (pl.col("spend14") + 1)).log()]
    features += [((pl.col("clicks7") + 1) / (pl.col("impressions7") + 100) * (impressions + 100) / (clicks + 1)).log()]
    return frame.select(feature.cast(pl.Float64).alias(str(index)) for index, feature in enumerate(features)).to_numpy()


def _fit_with_early_stopping(model, features, target, ad_indices, weights=None):
    """Fit `model` with early stopping on 20% of the ads."""
    validation_mask = ad_indices % 5 == 0
    weights = np.ones(len(target)) if weights is None else weights
    return model.fit(
        features[~validation_mask],
        target[~validation_mask],
        sample_weight=weights[~validation_mask],
        eval_set=[(features[validation_mask], target[validation_mask])],
        eval_sample_weight=[weights[validation_mask]],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )


def predict_with_hazard_trees(timeline: RunDayIndex, features: np.ndarray, test_features: np.ndarray) -> SurvivalCurves:
    landmarks = timeline.find_landmark_indices()
    events, survived = timeline.compute_lifetimes(landmarks).discretize_durations(INTERVAL_EDGES)
    row_indices, interval_indices = np.nonzero(events + survived)
    trees = _fit_with_early_stopping(
        lightgbm.LGBMClassifier(n_estimators=1000, **_LIGHTGBM_OPTIONS),
        np.column_stack([features[landmarks[row_indices]], interval_indices]),
        events[row_indices, interval_indices],
        timeline.ad_indices[landmarks[row_indices]],
        (events + survived)[row_indices, interval_indices],
    )
    logits = [
        trees.predict(np.column_stack([test_features, np.full(len(test_features), interval_index)]), raw_score=True)
        for interval_index in range(len(INTERVAL_EDGES))
    ]
    return SurvivalCurves.from_logits(INTERVAL_EDGES, np.column_stack(logits))


def predict_baselines(
    timeline: RunDayIndex, test_features: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray | None, np.ndarray | None]]:
    """Fit each baseline on `timeline`, and predict from `test_features`.

    Returns, by name, a score that increases with lifetime, and the probabilities of a stop in 7 and 30 days.
    """
    from lifelines import CoxPHFitter

    features, landmarks = compute_trailing_features(timeline), timeline.find_landmark_indices()
    train_features, ad_indices = features[landmarks], timeline.ad_indices[landmarks]
    lifetimes = timeline.compute_lifetimes(landmarks)

    cox_table = pd.DataFrame(train_features).assign(duration=lifetimes.durations, ended=lifetimes.event_mask)
    cox = CoxPHFitter(penalizer=0.01).fit(cox_table, "duration", "ended")
    cox_probabilities = 1 - cox.predict_survival_function(pd.DataFrame(test_features), times=[7, 30]).to_numpy()

    curves = predict_with_hazard_trees(timeline, features, test_features)
    week_targets, weights = lifetimes.compute_ipcw_targets(7)
    observed_mask = weights > 0
    classifier = lightgbm.LGBMClassifier(n_estimators=1000, **_LIGHTGBM_OPTIONS)
    week_probabilities = _fit_with_early_stopping(
        classifier, train_features[observed_mask], week_targets[observed_mask], ad_indices[observed_mask]
    ).predict_proba(test_features)[:, 1]
    event_mask = lifetimes.event_mask
    regressor = lightgbm.LGBMRegressor(n_estimators=1000, **_LIGHTGBM_OPTIONS)
    log_durations = _fit_with_early_stopping(
        regressor, train_features[event_mask], np.log(lifetimes.durations[event_mask]), ad_indices[event_mask]
    ).predict(test_features)
    return {
        "Cox (lifelines)": (-cox_probabilities[0], *cox_probabilities),
        "LightGBM hazards": (
            -curves.compute_event_probability(30),
            curves.compute_event_probability(7),
            curves.compute_event_probability(30),
        ),
        "LightGBM, classifying a stop in 7 days": (-week_probabilities, week_probabilities, None),
        "LightGBM, regressing the stop day": (log_durations, None, None),
    }
