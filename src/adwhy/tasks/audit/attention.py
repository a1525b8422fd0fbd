"""Audit a model's attention: its agreement with gradients, and its sensitivity to an adversarial shift."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from adwhy.core.results import EvaluationMetric
from adwhy.explain.attribution import AttributionProblem
from adwhy.stats.agreement import compute_pearson_correlation, compute_spearman_correlation
from adwhy.stats.arrays import Floats
from adwhy.stats.intervals import clip_interval, estimate_mean, estimate_proportion
from adwhy.tasks.audit.measures import MIN_WORD_COUNT, estimate_clipped_mean, get_score_transform, is_label_outcome
from adwhy.tasks.audit.results import AttentionAudit

if TYPE_CHECKING:
    from adwhy.tasks.audit.torch_attention import WordSaliencies


def audit_attention(problem: AttributionProblem) -> AttentionAudit:
    from adwhy.tasks.audit.torch_attention import ATTACK_NORM, probe_attention

    saliencies, (random_output, adversarial_output) = probe_attention(problem)
    saliencies = [row for row in saliencies if len(row.attention) >= MIN_WORD_COUNT]
    return AttentionAudit(
        pearson=_measure_agreement(saliencies, compute_pearson_correlation),
        rank=_measure_agreement(saliencies, compute_spearman_correlation),
        attack=_measure_score_drop(problem, random_output, adversarial_output),
        flipped=_measure_label_flips(problem, random_output, adversarial_output) if is_label_outcome(problem) else None,
        attack_length=ATTACK_NORM,
    )


def _measure_agreement(
    saliencies: "Sequence[WordSaliencies]", correlate: Callable[[Floats, Floats], float]
) -> EvaluationMetric:
    correlations = np.array([correlate(row.attention, row.gradient) for row in saliencies])
    null_correlations = np.array([correlate(row.attention, row.untrained_gradient) for row in saliencies])
    return EvaluationMetric.from_estimate(estimate_clipped_mean(correlations, -1), float(null_correlations.mean()))


def _measure_score_drop(
    problem: AttributionProblem, random_output: Floats, adversarial_output: Floats
) -> EvaluationMetric:
    original_output, transform_scores = problem.word_game.output, get_score_transform(problem)
    scores, random_scores, adversarial_scores = (
        transform_scores(problem.outcome.compute_scores(problem.rows, output, original_output))
        for output in (original_output, random_output, adversarial_output)
    )
    score_drop = clip_interval(estimate_mean(scores - adversarial_scores), 0, np.inf)
    return EvaluationMetric.from_estimate(score_drop, float(np.abs(scores - random_scores).mean()))


def _measure_label_flips(
    problem: AttributionProblem, random_output: Floats, adversarial_output: Floats
) -> EvaluationMetric:
    labels, *shifted_labels = (
        next(iter(problem.outcome.build_prediction_columns(problem.rows, output).values()))
        for output in (problem.word_game.output, random_output, adversarial_output)
    )
    random_flips, flips = ((new_labels != labels).to_numpy().astype(float) for new_labels in shifted_labels)
    return EvaluationMetric.from_estimate(estimate_proportion(flips, np.ones_like(flips)), float(random_flips.mean()))
