"""Preference: which of two creatives wins, where nothing tells their rates."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
import polars as pl
from scipy.special import expit

from adwhy.core.results import NORMAL_QUANTILE, EvaluationMetric, OutcomeEvaluation
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.models.outcomes.base import HeldOutPredictions
from adwhy.models.outcomes.within_group import WithinGroupOutcome
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.families import FamilyName, Observations
from adwhy.stats.ranking import estimate_winner_accuracy

_PRIOR_LOGIT_SCALE = 1.2
"""The log-odds of winning per unit of difference between two standard normal ratings, by the probit approximation."""


class PreferenceOutcome(WithinGroupOutcome):
    """A creative's rating from its pairs. The difference of two scores is the log-odds that the first wins."""

    kind: Literal["preference"] = "preference"
    name: str = "preference"
    family_name: FamilyName = "normal"
    logit_scale: float = _PRIOR_LOGIT_SCALE
    """The score per unit of the shrunk rating."""

    def _extract_totals_and_exposures(self, creatives: Creatives) -> tuple[Floats, Floats]:
        return self.preference_scale * creatives.metrics["preference"].to_numpy(), np.ones(len(creatives))

    def extract_observations(self, creatives: Creatives) -> tuple[Ints, Observations]:
        return self.extract_measured_observations(creatives)

    def _compute_metrics(
        self, observed: Observations, score: Floats, predicted: Floats, baseline: Floats
    ) -> dict[str, EvaluationMetric]:
        return {}

    def fit_intercepts(self, creatives: Creatives, output: Floats) -> Self:
        """The ratings of every group sum to zero, so there is no intercept."""
        return self.replace(output_mean=float(output.mean()))

    def predict_held_out(self, creatives: Creatives, output: Floats) -> HeldOutPredictions:
        model_effect = self._compute_model_effect(output)
        return HeldOutPredictions(creatives, model_effect, np.zeros_like(model_effect), model_effect)

    def evaluate_predictions(self, held_out: HeldOutPredictions) -> OutcomeEvaluation:
        creatives = held_out.creatives
        accuracy = estimate_winner_accuracy(*creatives.list_pair_indices(), creatives.group_ids, held_out.model_effect)
        metrics = {"pair_accuracy": EvaluationMetric.from_estimate(accuracy, 0.5)} if accuracy else {}
        return replace(super().evaluate_predictions(held_out), metrics=metrics)

    def calibrate_outcome(self, held_out: HeldOutPredictions) -> Self:
        """Also fit `logit_scale` to the held-out pairs, by Newton's method with a unit normal prior."""
        calibrated = super().calibrate_outcome(held_out)
        winner_indices, loser_indices = held_out.creatives.list_pair_indices()
        margins = calibrated.shrinkage * (held_out.model_effect[winner_indices] - held_out.model_effect[loser_indices])
        scale = _PRIOR_LOGIT_SCALE
        for _ in range(8):
            probabilities = expit(scale * margins)
            gradient = margins @ (1 - probabilities) - (scale - _PRIOR_LOGIT_SCALE)
            scale = max(scale + gradient / (margins**2 @ (probabilities * (1 - probabilities)) + 1), 0.1)
        return calibrated.replace(logit_scale=float(scale))

    def _to_response_scale(self, link: Floats) -> Floats:
        return np.asarray(expit(self.logit_scale * link))

    def compute_scores(self, rows: InputRows, output: Floats, unmasked_output: Floats) -> Floats:
        return self.logit_scale * self._compute_model_effect(output)

    def build_prediction_columns(self, rows: InputRows, output: Floats) -> dict[str, pl.Series]:
        """Return the probability of winning against the average training creative."""
        link, margin = self._compute_model_effect(output), NORMAL_QUANTILE * (self.random_effect_std or 1)
        links = {"win_probability": link, "win_probability_low": link - margin, "win_probability_high": link + margin}
        return {column: pl.Series(self._to_response_scale(values)) for column, values in links.items()}

    def compute_noise_std(self) -> float:
        return self.logit_scale * (self.random_effect_std or 1)
