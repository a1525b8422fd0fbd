"""A multiclass label."""

from typing import Literal, Self

import numpy as np
import polars as pl
from scipy.special import log_softmax, logsumexp, softmax

from adwhy.core.results import OutcomeEvaluation
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.models.outcomes.base import HeldOutPredictions, Outcome
from adwhy.models.outcomes.head_spec import HeadSpec
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.metrics import compute_label_metrics
from adwhy.stats.score_test import ScoreTestResult, run_label_score_test

_MAX_CALIBRATION_SLOPE = 2.0
"""Averaged networks are underconfident, so calibration may also scale the output up."""


def compute_log_odds(logits: Floats, label_indices: Ints) -> Floats:
    """Return the log-odds of each row's label `label_indices` against all other labels, shape (row_count,)."""
    is_chosen = np.arange(logits.shape[1]) == label_indices[:, None]
    return np.asarray(logits[is_chosen] - logsumexp(np.where(is_chosen, -np.inf, logits), axis=1))


class LabelOutcome(Outcome):
    """logits = log frequency + shrinkage x output. The score is the predicted label's log-odds."""

    kind: Literal["label"] = "label"
    name: str = "label"
    frequencies: dict[str, float]

    @property
    def log_prior(self) -> Floats:
        return np.log(list(self.frequencies.values()))

    @property
    def label_embeddings(self) -> Floats:
        """(label_count, code_size): the kernel ridge regression's targets. Similar labels are close together."""
        return np.eye(len(self.frequencies))

    @property
    def readout_matrix(self) -> Floats:
        """(code_size, class_count): maps a predicted label embedding to a score for each class of the head."""
        return self.label_embeddings

    @property
    def class_log_prior(self) -> Floats:
        return self.log_prior

    def encode_classes(self, creatives: Creatives) -> Ints:
        return self.encode_labels(creatives)

    def encode_labels(self, creatives: Creatives) -> Ints:
        """Return label indices, where an unseen label gets the label count. The labels "1.0" and "1" are equal."""
        index_by_label = {label: index for index, label in enumerate(self.frequencies)}
        index_by_label = {label.removesuffix(".0"): index for label, index in index_by_label.items()} | index_by_label
        labels = creatives.metrics["label"]
        return np.array(
            [
                index_by_label.get(label, index_by_label.get(label.removesuffix(".0"), len(self.frequencies)))
                for label in labels
            ]
        )

    def compute_logits(self, output: Floats) -> Floats:
        return self.log_prior + self.shrinkage * output

    def predict_label_indices(self, logits: Floats) -> Ints:
        """Return the index of each row's predicted label."""
        return np.asarray(logits.argmax(axis=1))

    def build_head_spec(self) -> HeadSpec:
        log_prior = self.class_log_prior
        return HeadSpec("label", len(log_prior), {"log_prior": log_prior})

    def build_targets(self, creatives: Creatives, offset: Floats) -> Floats:
        return self.encode_classes(creatives)[:, None].astype(float)

    def fit_intercepts(self, creatives: Creatives, output: Floats) -> Self:
        return self

    def predict_held_out(self, creatives: Creatives, output: Floats) -> HeldOutPredictions:
        baseline = np.broadcast_to(self.log_prior, output.shape)
        return HeldOutPredictions(creatives, self.shrinkage * output, baseline, self.compute_logits(output))

    def _run_score_test(self, held_out: HeldOutPredictions) -> ScoreTestResult:
        labels = self.encode_labels(held_out.creatives)
        is_known = labels < len(self.frequencies)
        if not is_known.any():
            return ScoreTestResult()
        model_effect, duplicate_group_ids = (
            held_out.model_effect[is_known],
            held_out.creatives.duplicate_group_ids[is_known],
        )
        return run_label_score_test(
            labels[is_known],
            self.log_prior,
            model_effect,
            duplicate_group_ids,
            is_cross_fitted=held_out.is_cross_validated,
        )

    def evaluate_predictions(self, held_out: HeldOutPredictions) -> OutcomeEvaluation:
        return self.evaluate_labels(held_out, self.predict_label_indices(held_out.predicted))

    def evaluate_labels(self, held_out: HeldOutPredictions, predicted_indices: Ints) -> OutcomeEvaluation:
        labels, score_test = self.encode_labels(held_out.creatives), self._run_score_test(held_out)
        metrics = compute_label_metrics(
            labels, log_softmax(held_out.predicted, axis=1), self.log_prior, predicted_indices
        )
        return OutcomeEvaluation(len(labels), score_test.is_significant, score_test.p_value, metrics)

    def calibrate_outcome(self, held_out: HeldOutPredictions) -> Self:
        return self.replace(shrinkage=self._run_score_test(held_out).compute_shrinkage_factor(_MAX_CALIBRATION_SLOPE))

    def compute_scores(self, rows: InputRows, output: Floats, unmasked_output: Floats) -> Floats:
        return compute_log_odds(
            self.compute_logits(output), self.predict_label_indices(self.compute_logits(unmasked_output))
        )

    def get_scored_labels(self, rows: InputRows, output: Floats) -> list[str] | None:
        names, _ = self.build_prediction_columns(rows, output).values()
        return names.cast(pl.String).to_list()

    def build_prediction_columns(self, rows: InputRows, output: Floats) -> dict[str, pl.Series]:
        logits = self.compute_logits(output)
        labels, probabilities = self.decode_labels(logits, self.predict_label_indices(logits))
        return {"predicted": labels, "probability": probabilities}

    def decode_labels(self, logits: Floats, label_indices: Ints) -> tuple[pl.Series, pl.Series]:
        """Return the labels `label_indices`, as integers if all labels are integers, and their probabilities."""
        labels = pl.Series(list(self.frequencies))
        integer_labels = labels.cast(pl.Int64, strict=False)
        if integer_labels.cast(pl.String).equals(labels):
            labels = integer_labels
        return labels[label_indices], pl.Series(softmax(logits, axis=1)[np.arange(len(label_indices)), label_indices])

    def compute_noise_std(self) -> float:
        return 2.0  # The standard error of the log-odds from one Bernoulli trial with p = 0.5.
