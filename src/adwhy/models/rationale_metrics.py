"""Compare extracted rationales with annotated ones, word by word."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from adwhy.core.results import Evaluation, EvaluationMetric
from adwhy.data.creatives import Creatives
from adwhy.data.rationale_spans import CharacterSpan, compute_rationale_mask
from adwhy.models.outputs import Rationale
from adwhy.preprocessing.tokenization import Word
from adwhy.stats import intervals
from adwhy.stats.agreement import compute_precision_recall_areas
from adwhy.stats.arrays import Bools, Floats

EvaluationT = TypeVar("EvaluationT", bound=Evaluation)


def build_annotation_mask(words: Sequence[Word], spans: Sequence[CharacterSpan]) -> Bools:
    return compute_rationale_mask([(word.start, word.end) for word in words], spans)


def compute_word_f1(predicted_masks: Sequence[Bools], annotated_masks: Sequence[Bools]) -> Floats:
    """Return the word-level F1 of each text that has an annotated word."""
    pairs = zip(predicted_masks, annotated_masks, strict=True)
    return np.array(
        [
            2 * np.sum(predicted & annotated) / (predicted.sum() + annotated.sum())
            for predicted, annotated in pairs
            if annotated.any()
        ]
    )


def compute_word_auprc(word_scores: Sequence[Floats], annotated_masks: Sequence[Bools]) -> Floats:
    """Return the area under the precision-recall curve of each text that has an annotated word.

    The area is the average precision: trapezoids would reward tied scores, which a sentence's words have.
    """
    pairs = zip(word_scores, annotated_masks, strict=True)
    return np.array([compute_precision_recall_areas(mask, scores)[1] for scores, mask in pairs if mask.any()])


def add_rationale_metrics(
    evaluation: EvaluationT, rationales: Sequence[Rationale], creatives: Creatives
) -> EvaluationT:
    """Add `span_f1` and `span_auprc` to the main outcome's metrics, if there are annotations.

    Their baseline selects every word.
    """
    spans_by_text = creatives.metrics.get_column("rationale", default=pl.Series()).to_list()
    pairs = zip(rationales, spans_by_text, strict=False)
    annotated_masks = [build_annotation_mask(rationale.words, spans) for rationale, spans in pairs]
    if not any(map(np.any, annotated_masks)):
        return evaluation
    annotated_shares = np.array([mask.mean() for mask in annotated_masks if mask.any()])
    f1_scores = compute_word_f1([rationale.word_mask for rationale in rationales], annotated_masks)
    areas = compute_word_auprc([rationale.probabilities for rationale in rationales], annotated_masks)
    metrics = {
        "span_f1": _build_metric(f1_scores, 2 * annotated_shares / (1 + annotated_shares)),
        "span_auprc": _build_metric(areas, annotated_shares),
    }
    name, main_outcome = next(iter(evaluation.outcomes.items()))
    main_outcome = replace(main_outcome, metrics=main_outcome.metrics | metrics)
    return replace(evaluation, outcomes=evaluation.outcomes | {name: main_outcome})


def _build_metric(values: Floats, baseline_values: Floats) -> EvaluationMetric:
    estimate = intervals.clip_interval(intervals.estimate_mean(values), 0, 1)
    return EvaluationMetric.from_estimate(estimate, float(baseline_values.mean()))
