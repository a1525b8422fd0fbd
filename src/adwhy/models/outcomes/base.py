"""The base class of outcomes."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from adwhy.core.frozen_model import FrozenModel
from adwhy.core.results import OutcomeEvaluation
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.models.outcomes.head_spec import HeadSpec
from adwhy.stats.arrays import Floats


@dataclass(frozen=True)
class HeldOutPredictions:
    """Predictions for creatives that a model was not trained on. Each array has a row per creative."""

    creatives: Creatives
    model_effect: Floats
    """The ensemble's contribution, which is added to `baseline`."""
    baseline: Floats
    """The prediction from the group intercepts or the label frequencies alone, on the same scale."""
    predicted: Floats
    is_cross_validated: bool = False
    """Whether these come from folds that were trained on each other's rows."""


class Outcome(FrozenModel):
    """One target of a model: how it is trained, evaluated, calibrated and reported.

    `output` is always the ensemble's, shape (row_count, output_size).
    """

    name: str
    shrinkage: float = 1.0
    """The calibration factor of `output`, estimated by the backtest."""

    @abstractmethod
    def build_head_spec(self) -> HeadSpec: ...

    @abstractmethod
    def build_targets(self, creatives: Creatives, offset: Floats) -> Floats:
        """Return the targets of the head's loss, given the earlier scorers' `offset`, shape (creative_count, 1)."""

    @abstractmethod
    def fit_intercepts(self, creatives: Creatives, output: Floats) -> Self:
        """Return a copy whose baseline is fitted to the training creatives."""

    @abstractmethod
    def predict_held_out(self, creatives: Creatives, output: Floats) -> HeldOutPredictions: ...

    @abstractmethod
    def evaluate_predictions(self, held_out: HeldOutPredictions) -> OutcomeEvaluation: ...

    @abstractmethod
    def calibrate_outcome(self, held_out: HeldOutPredictions) -> Self:
        """Return a copy with the shrinkage and the uncertainty that the backtest supports."""

    @abstractmethod
    def compute_scores(self, rows: InputRows, output: Floats, unmasked_output: Floats) -> Floats:
        """Return shape (row_count,). `unmasked_output` selects the label that a label's score refers to."""

    def get_scored_labels(self, rows: InputRows, output: Floats) -> list[str] | None:
        """Return the label that each row's score refers to, or None if scores do not refer to labels."""
        return None

    @abstractmethod
    def build_prediction_columns(self, rows: InputRows, output: Floats) -> dict[str, pl.Series]:
        """Return the columns that `predict` adds."""

    @abstractmethod
    def compute_noise_std(self) -> float:
        """Return the standard deviation of one creative's observed outcome, in units of the score."""


def get_output_sizes(outcomes: Sequence[Outcome]) -> dict[str, int]:
    return {outcome.name: outcome.build_head_spec().output_size for outcome in outcomes}
