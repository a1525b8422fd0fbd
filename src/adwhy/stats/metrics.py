"""Evaluation metrics for each kind of outcome, with the baseline's. A metric that is undefined is omitted."""

from collections.abc import Callable
from functools import partial

import numpy as np

from adwhy.core.results import Estimate, EvaluationMetric
from adwhy.stats import intervals
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.stats.concordance import compute_concordance_index
from adwhy.stats.families import Observations
from adwhy.stats.ranking import compute_ndcg, estimate_pair_accuracy, estimate_top_pick_lift, select_ndcg_subsets


def _collect_available_metrics(**candidates: tuple[Estimate | None, float]) -> dict[str, EvaluationMetric]:
    return {
        name: EvaluationMetric.from_estimate(estimate, baseline)
        for name, (estimate, baseline) in candidates.items()
        if estimate
    }


def _bootstrap_in_range(
    statistic: Callable[[Ints], float], row_count: int, min_value: float, max_value: float = np.inf
) -> Estimate:
    return intervals.clip_interval(intervals.compute_bootstrap_estimate(statistic, row_count), min_value, max_value)


def _compute_ndcg_metric(gains: Floats, predicted: Floats, baseline: Floats) -> EvaluationMetric:
    estimate = _bootstrap_in_range(lambda indices: compute_ndcg(gains[indices], predicted[indices]), len(gains), 0, 1)
    return EvaluationMetric.from_estimate(estimate, compute_ndcg(gains, baseline))


def compute_rate_metrics(
    observed: Observations, scores: Floats, predicted: Floats, baseline: Floats
) -> dict[str, EvaluationMetric]:
    """`scores` order creatives within a group; `predicted` and `baseline` include the group's intercept."""
    lift = estimate_top_pick_lift(observed, scores)
    within_group_metrics = _collect_available_metrics(
        pair_accuracy=(estimate_pair_accuracy(observed, scores), 0.5),
        lift=(lift and intervals.clip_interval(lift, -1), 0.0),
    )
    return within_group_metrics | {
        name: _compute_ndcg_metric(observed.total[indices], predicted[indices], baseline[indices])
        for name, indices in select_ndcg_subsets(observed.total).items()
    }


def compute_value_metrics(
    observed: Observations, scores: Floats, predicted: Floats, baseline: Floats
) -> dict[str, EvaluationMetric]:
    """Take the arguments of `compute_rate_metrics`, in the outcome's own units."""
    values, weights = observed.total, observed.weights

    def compute_rmse(predictions: Floats, indices: Ints) -> float:
        return float(np.sqrt(np.average((values[indices] - predictions[indices]) ** 2, weights=weights[indices])))

    def compute_correlation(predictions: Floats, indices: Ints) -> float:
        has_variance = np.ptp(predictions[indices]) > 0 and np.ptp(values[indices]) > 0
        return float(np.corrcoef(values[indices], predictions[indices])[0, 1]) if has_variance else 0.0

    row_count, all_indices = len(values), np.arange(len(values))
    rmse = _bootstrap_in_range(partial(compute_rmse, predicted), row_count, 0)
    mae = intervals.clip_interval(intervals.estimate_ratio(weights * np.abs(values - predicted), weights), 0)
    correlation = _bootstrap_in_range(partial(compute_correlation, predicted), row_count, -1, 1)
    return _collect_available_metrics(
        rmse=(rmse, compute_rmse(baseline, all_indices)),
        mae=(mae, float(np.average(np.abs(values - baseline), weights=weights))),
        correlation=(correlation, compute_correlation(baseline, all_indices)),
        pair_accuracy=(estimate_pair_accuracy(observed, scores), 0.5),
    )


def compute_macro_f1(labels: Ints, predicted_labels: Ints) -> float:
    """Return the mean F1 over the labels that occur or are predicted."""
    label_count = max(labels.max(), predicted_labels.max()) + 1
    occurrences = np.bincount(labels, minlength=label_count) + np.bincount(predicted_labels, minlength=label_count)
    true_positives = np.bincount(labels[labels == predicted_labels], minlength=label_count)
    return float(np.mean(2 * true_positives[occurrences > 0] / occurrences[occurrences > 0]))


def estimate_auc(positive_mask: Bools, scores: Floats) -> Estimate | None:
    """Estimate the probability that a positive row outscores a negative one. Return None if a class is absent."""

    def compute_auc(indices: Ints) -> float:
        concordance = compute_concordance_index(
            positive_mask[indices].astype(int), ~positive_mask[indices], scores[indices]
        )
        return 0.5 if concordance is None else concordance

    row_count = len(positive_mask)
    return _bootstrap_in_range(compute_auc, row_count, 0, 1) if 0 < positive_mask.sum() < row_count else None


def compute_label_metrics(
    labels: Ints, log_probabilities: Floats, log_prior: Floats, predicted_labels: Ints | None = None
) -> dict[str, EvaluationMetric]:
    """`log_probabilities` has shape (rows, labels). A label past its last column is unseen, and counts as an error."""
    predicted_labels = log_probabilities.argmax(axis=1) if predicted_labels is None else predicted_labels
    majority_labels = np.full_like(labels, log_prior.argmax())
    is_correct = (predicted_labels == labels).astype(float)
    accuracy = intervals.estimate_proportion(is_correct, np.ones_like(is_correct))
    macro_f1 = _bootstrap_in_range(
        lambda indices: compute_macro_f1(labels[indices], predicted_labels[indices]), len(labels), 0, 1
    )
    known_indices = np.flatnonzero(labels < len(log_prior))
    known_labels = labels[known_indices]
    log_loss = intervals.clip_interval(intervals.estimate_mean(-log_probabilities[known_indices, known_labels]), 0)
    auc = estimate_auc(known_labels == 1, log_probabilities[known_indices, 1]) if len(log_prior) == 2 else None
    return _collect_available_metrics(
        accuracy=(accuracy, float(np.mean(majority_labels == labels))),
        macro_f1=(macro_f1, compute_macro_f1(labels, majority_labels)),
        log_loss=(log_loss, float(-log_prior[known_labels].mean())),
        auc=(auc, 0.5),
    )
