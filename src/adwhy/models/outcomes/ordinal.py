"""An ordinal label."""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import softmax

from adwhy.core.results import EvaluationMetric, OutcomeEvaluation
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.models.outcomes.base import HeldOutPredictions
from adwhy.models.outcomes.head_spec import HeadSpec
from adwhy.models.outcomes.label import LabelOutcome
from adwhy.stats import intervals
from adwhy.stats.arrays import Floats, Ints


class OrdinalOutcome(LabelOutcome):
    """Predicts the median level, which minimizes the mean absolute error. The score is the expected level."""

    kind: Literal["level"] = "level"  # type: ignore[assignment]
    name: str = "level"
    level_values: dict[str, float]
    """By level, lowest first as in `frequencies`: its numeric value, or its rank. It may include unobserved levels."""

    @property
    def _observed_level_values(self) -> Floats:
        return np.array([self.level_values[level] for level in self.frequencies])

    @property
    def label_embeddings(self) -> Floats:
        """A level's side of each ordinal threshold, so that distant levels differ more."""
        return self.readout_matrix.T - 0.5

    @property
    def readout_matrix(self) -> Floats:
        """A level scores above the previous one when the prediction is above the threshold between them."""
        return np.tri(len(self.frequencies), len(self.frequencies) - 1, -1).T

    def predict_label_indices(self, logits: Floats) -> Ints:
        return np.asarray(np.argmax(softmax(logits, axis=1).cumsum(axis=1) >= 0.5, axis=1))

    def build_head_spec(self) -> HeadSpec:
        return replace(super().build_head_spec(), kind="ordinal")

    def evaluate_predictions(self, held_out: HeldOutPredictions) -> OutcomeEvaluation:
        """A level of unknown value counts as an error in the accuracy, and is excluded from the mean absolute error."""
        evaluation, true_values = super().evaluate_predictions(held_out), self._extract_true_values(held_out.creatives)
        is_known = np.isfinite(true_values)
        if not is_known.any():
            return evaluation
        model_errors, baseline_errors = (
            np.abs(self._observed_level_values[self.predict_label_indices(logits)] - true_values)[is_known]
            for logits in (held_out.predicted, held_out.baseline)
        )
        estimate = intervals.clip_interval(intervals.estimate_mean(model_errors), 0)
        metric = EvaluationMetric.from_estimate(estimate, float(baseline_errors.mean()))
        return replace(evaluation, metrics={"mae": metric} | evaluation.metrics)

    def _extract_true_values(self, creatives: Creatives) -> Floats:
        """Return the value of each creative's level, or NaN if it is unknown."""
        labels = creatives.metrics["label"]
        fallback_values = labels.replace_strict(self.level_values, default=None, return_dtype=pl.Float64)
        if all(level.isdecimal() for level in self.level_values):
            fallback_values = fallback_values.fill_null(labels.cast(pl.Float64, strict=False))
        values = np.append(self._observed_level_values, np.nan)[self.encode_labels(creatives)]
        return np.where(np.isnan(values), fallback_values.to_numpy(), values)

    def compute_scores(self, rows: InputRows, output: Floats, unmasked_output: Floats) -> Floats:
        return np.asarray(softmax(self.compute_logits(output), axis=1) @ self._observed_level_values)

    def get_scored_labels(self, rows: InputRows, output: Floats) -> None:
        return None

    def compute_noise_std(self) -> float:
        return float(np.cov(self._observed_level_values, aweights=list(self.frequencies.values()), ddof=0) ** 0.5)
