"""The parent category of a label."""

from typing import Literal

import numpy as np
import polars as pl
from scipy.special import log_softmax

from adwhy.core.results import OutcomeEvaluation
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.models.outcomes.base import HeldOutPredictions
from adwhy.models.outcomes.label import LabelOutcome, compute_log_odds
from adwhy.stats.arrays import Floats, Ints


class ParentLabelOutcome(LabelOutcome):
    """Reads the same output as the label, which `join_outputs` makes, so the two levels are consistent.

    A parent's probability is the sum of its labels', and the one predicted is the predicted label's. The score is that
    parent's log-odds. `frequencies` are still the labels'.
    """

    kind: Literal["parent"] = "parent"  # type: ignore[assignment]
    name: str = "parent"
    parent_by_label: dict[str, str]
    """By label, in the order of `frequencies`."""

    @property
    def _parent_indices(self) -> Ints:
        """(label_count,)"""
        return np.unique(list(self.parent_by_label.values()), return_inverse=True)[1]

    @property
    def _parent_level_outcome(self) -> LabelOutcome:
        """An outcome whose labels are the parents."""
        frequencies = np.bincount(self._parent_indices, list(self.frequencies.values())).tolist()
        return LabelOutcome(frequencies=dict(zip(sorted(set(self.parent_by_label.values())), frequencies, strict=True)))

    def _aggregate_parent_logits(self, logits: Floats) -> Floats:
        """Map shape (row_count, label_count) to (row_count, parent_count)."""
        order = np.argsort(self._parent_indices, kind="stable")
        starts = np.flatnonzero(np.diff(self._parent_indices[order], prepend=-1))
        return np.asarray(np.logaddexp.reduceat(logits[:, order], starts, axis=1))

    def _predict_parent_indices(self, logits: Floats) -> Ints:
        return self._parent_indices[self.predict_label_indices(logits)]

    def join_outputs(self, label_output: Floats, parent_output: Floats) -> Floats:
        """Merge both heads' outputs into one, shape (row_count, label_count).

        The parent head gives each parent's probability, and the label head divides it among that parent's labels.
        """
        implied_log_probabilities = self._aggregate_parent_logits(log_softmax(label_output + self.log_prior, axis=1))
        correction = log_softmax(parent_output + self.class_log_prior, axis=1) - implied_log_probabilities
        return np.asarray(label_output + correction[:, self._parent_indices])

    @property
    def readout_matrix(self) -> Floats:
        return self._parent_level_outcome.label_embeddings[self._parent_indices]

    @property
    def class_log_prior(self) -> Floats:
        return self._parent_level_outcome.log_prior

    def encode_classes(self, creatives: Creatives) -> Ints:
        return self._parent_indices[self.encode_labels(creatives)]

    def evaluate_predictions(self, held_out: HeldOutPredictions) -> OutcomeEvaluation:
        """Evaluate against the table's parents, or where it has none, against the parents of its labels."""
        implied_parents = np.append(list(self.parent_by_label.values()), "")[self.encode_labels(held_out.creatives)]
        explicit_parents = held_out.creatives.metrics.get_column(
            "parent_label", default=pl.Series([None], dtype=pl.String)
        )
        true_parents = pl.select(pl.coalesce(explicit_parents, pl.Series(implied_parents))).to_series()
        creatives, parent_outcome = held_out.creatives.replace_labels(true_parents), self._parent_level_outcome
        predicted, baseline = map(self._aggregate_parent_logits, (held_out.predicted, held_out.baseline))
        parent_predictions = HeldOutPredictions(
            creatives, predicted - baseline, baseline, predicted, held_out.is_cross_validated
        )
        return parent_outcome.evaluate_labels(parent_predictions, self._predict_parent_indices(held_out.predicted))

    def compute_scores(self, rows: InputRows, output: Floats, unmasked_output: Floats) -> Floats:
        return compute_log_odds(
            self._aggregate_parent_logits(self.compute_logits(output)),
            self._predict_parent_indices(self.compute_logits(unmasked_output)),
        )

    def build_prediction_columns(self, rows: InputRows, output: Floats) -> dict[str, pl.Series]:
        logits = self.compute_logits(output)
        names, probabilities = self._parent_level_outcome.decode_labels(
            self._aggregate_parent_logits(logits), self._predict_parent_indices(logits)
        )
        return {"predicted_parent": names, "parent_probability": probabilities}
