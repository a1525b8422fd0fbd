"""A right-censored duration, modeled by discrete-time hazards."""

from typing import Literal, Self

import numpy as np
import polars as pl

from adwhy.core.results import OutcomeEvaluation
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.models.outcomes.base import HeldOutPredictions, Outcome
from adwhy.models.outcomes.head_spec import HeadSpec
from adwhy.stats.arrays import Floats, factorize_values
from adwhy.stats.score_test import ScoreTestResult, run_hazard_score_test
from adwhy.stats.survival import (
    SurvivalCurves,
    SurvivalData,
    build_hazard_basis,
    compute_survival_metrics,
    fit_linear_hazards,
)

_MAX_INTERVAL_COUNT, _EVENTS_PER_INTERVAL = 16, 10


def extract_lifetimes(creatives: Creatives) -> SurvivalData:
    """Without an event column, no duration is censored."""
    metrics = creatives.metrics
    event_mask = metrics["event"].to_numpy() > 0 if "event" in metrics else np.ones(len(metrics), dtype=bool)
    return SurvivalData(metrics["duration"].to_numpy(), event_mask)


class DurationOutcome(Outcome):
    """hazard logits = baseline + shrinkage x output x time basis. The score is the log of the expected duration."""

    kind: Literal["duration"] = "duration"
    name: str = "duration"
    interval_edges: tuple[float, ...]
    """The last is the longest training duration, which no prediction exceeds."""
    marginal_logits: tuple[float, ...]
    """The hazard logits of all rows pooled."""
    baseline_logits: tuple[float, ...]

    @classmethod
    def from_lifetimes(cls, lifetimes: SurvivalData) -> "DurationOutcome":
        """Choose intervals that hold equal numbers of events."""
        event_times = lifetimes.durations[lifetimes.event_mask]
        interval_count = int(np.clip(len(event_times) // _EVENTS_PER_INTERVAL, 2, _MAX_INTERVAL_COUNT))
        quantiles = np.append(
            np.quantile(event_times, np.arange(1, interval_count + 1) / (interval_count + 0.25)),
            lifetimes.durations.max(),
        )
        edges = tuple(np.unique(quantiles[quantiles > 0]))
        marginal_logits = tuple(lifetimes.compute_life_table_logits(edges))
        return cls(interval_edges=edges, marginal_logits=marginal_logits, baseline_logits=marginal_logits)

    def _compute_model_effect(self, output: Floats) -> Floats:
        return self.shrinkage * output @ build_hazard_basis(len(self.interval_edges))

    def build_survival_curves(self, output: Floats) -> SurvivalCurves:
        return SurvivalCurves.from_logits(
            self.interval_edges, self.baseline_logits + self._compute_model_effect(output)
        )

    def build_head_spec(self) -> HeadSpec:
        time_basis = build_hazard_basis(len(self.interval_edges))
        return HeadSpec(
            "hazard", len(time_basis), {"baseline_logits": np.array(self.marginal_logits), "time_basis": time_basis}
        )

    def build_targets(self, creatives: Creatives, offset: Floats) -> Floats:
        return np.hstack(extract_lifetimes(creatives).discretize_durations(self.interval_edges))

    def fit_intercepts(self, creatives: Creatives, output: Floats) -> Self:
        discretized = extract_lifetimes(creatives).discretize_durations(self.interval_edges)
        (shift,) = fit_linear_hazards(
            np.ones((len(output), 1)),
            self.marginal_logits + self._compute_model_effect(output),
            *discretized,
            penalty=1,
        )
        return self.replace(baseline_logits=tuple((self.marginal_logits + shift).tolist()))

    def predict_held_out(self, creatives: Creatives, output: Floats) -> HeldOutPredictions:
        predicted = self.baseline_logits + self._compute_model_effect(output)
        baseline = np.broadcast_to(self.marginal_logits, predicted.shape)
        return HeldOutPredictions(creatives, predicted - baseline, baseline, predicted)

    def _run_score_test(self, held_out: HeldOutPredictions) -> ScoreTestResult:
        discretized = extract_lifetimes(held_out.creatives).discretize_durations(self.interval_edges)
        duplicate_group_ids = held_out.creatives.duplicate_group_ids
        return run_hazard_score_test(
            *discretized,
            held_out.baseline,
            held_out.model_effect,
            duplicate_group_ids,
            is_cross_fitted=held_out.is_cross_validated,
        )

    def evaluate_predictions(self, held_out: HeldOutPredictions) -> OutcomeEvaluation:
        creatives, score_test = held_out.creatives, self._run_score_test(held_out)
        predicted, baseline = (
            SurvivalCurves.from_logits(self.interval_edges, logits)
            for logits in (held_out.predicted, held_out.baseline)
        )
        middle_edge = self.interval_edges[(len(self.interval_edges) - 1) // 2]
        metrics = compute_survival_metrics(
            extract_lifetimes(creatives),
            predicted,
            baseline,
            middle_edge,
            factorize_values(creatives.duplicate_group_ids),
        )
        return OutcomeEvaluation(len(creatives), score_test.is_significant, score_test.p_value, metrics)

    def calibrate_outcome(self, held_out: HeldOutPredictions) -> Self:
        return self.replace(shrinkage=self._run_score_test(held_out).compute_shrinkage_factor())

    def compute_scores(self, rows: InputRows, output: Floats, unmasked_output: Floats) -> Floats:
        return np.log(self.build_survival_curves(output).compute_restricted_mean())

    def build_prediction_columns(self, rows: InputRows, output: Floats) -> dict[str, pl.Series]:
        return {"expected_duration": pl.Series(self.build_survival_curves(output).compute_restricted_mean())}

    def compute_noise_std(self) -> float:
        return 1.0  # With a constant hazard, a duration's standard deviation equals its mean.
