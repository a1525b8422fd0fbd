"""Rates and values: outcomes that compare a creative with the others in its comparison group."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl

from adwhy.core.model_config import LossName
from adwhy.core.results import NORMAL_QUANTILE, EvaluationMetric, OutcomeEvaluation
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.models.outcomes.base import HeldOutPredictions, Outcome
from adwhy.models.outcomes.group_intercepts import GroupIntercepts
from adwhy.models.outcomes.head_spec import HeadSpec
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.calibration import compute_lift_calibration_bins
from adwhy.stats.families import FAMILIES, Family, FamilyName, Observations
from adwhy.stats.group_intercepts import add_fitted_intercepts, compute_comparable_mask, estimate_random_effect_std
from adwhy.stats.metrics import compute_rate_metrics, compute_value_metrics
from adwhy.stats.score_test import ScoreTestResult, run_within_group_score_test

_MIN_TIME_SPLIT_ROW_COUNT = 80
_PAIR_GROUP_LINK = -4.0
_PAIR_EXPOSURE = 1e6
"""Neither matters: a group's intercept is free, and this exposure leaves only the random effect as noise."""


class WithinGroupOutcome(Outcome):
    """link = group intercept + shrinkage x (output - output_mean)"""

    prediction_column: ClassVar[str | None] = None
    """The name of the prediction column, if it differs from the outcome's."""

    family_name: FamilyName
    output_mean: float = 0.0
    intercepts: GroupIntercepts = GroupIntercepts()
    random_effect_std: float | None = None
    """The standard deviation of true links around the predicted ones, within a group."""
    residual_std: float = 1.0
    """The same for observed outcomes, sampling noise included."""
    preference_scale: float = 0.0
    """The link per unit of a creative's rating from pairs. With 0, pairs are not trained on."""

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @abstractmethod
    def _extract_totals_and_exposures(self, creatives: Creatives) -> tuple[Floats, Floats]:
        """Return each creative's total and exposure. The exposure is zero where the outcome is unknown."""

    @abstractmethod
    def _compute_metrics(
        self, observed: Observations, score: Floats, predicted: Floats, baseline: Floats
    ) -> dict[str, EvaluationMetric]: ...

    def extract_observations(self, creatives: Creatives) -> tuple[Ints, Observations]:
        """Return the indices and the observations to train on. A rating from pairs becomes an exactly known rate."""
        total, exposure = self._extract_totals_and_exposures(creatives)
        if self.preference_scale and (is_from_pairs := creatives.is_from_pairs).any():
            link = _PAIR_GROUP_LINK + self.preference_scale * creatives.metrics["preference"].to_numpy()
            total = np.where(is_from_pairs, _PAIR_EXPOSURE * self.family.apply_inverse_link(link), total)
            exposure = np.where(is_from_pairs, _PAIR_EXPOSURE, exposure)
        return self._select_observations(creatives, total, exposure)

    def extract_measured_observations(self, creatives: Creatives) -> tuple[Ints, Observations]:
        """Return the indices and the observations of the creatives whose own outcome is known."""
        return self._select_observations(creatives, *self._extract_totals_and_exposures(creatives))

    def _select_observations(self, creatives: Creatives, total: Floats, exposure: Floats) -> tuple[Ints, Observations]:
        row_indices = np.flatnonzero(exposure > 0)
        observations = Observations(self.family, total, exposure, creatives.group_ids, creatives.weights)
        return row_indices, observations.select_rows(row_indices)

    def build_head_spec(self) -> HeadSpec:
        return HeadSpec(self.family_name)

    def build_targets(self, creatives: Creatives, offset: Floats) -> Floats:
        """Return totals and exposures, scaled down to their effective sizes given the random effects."""
        row_indices, observed = self.extract_observations(creatives)
        is_comparable = compute_comparable_mask(observed)
        row_indices, observed = row_indices[is_comparable], observed.select_rows(is_comparable)
        random_effect_std = estimate_random_effect_std(observed, offset[row_indices, 0])
        link = add_fitted_intercepts(observed, offset[row_indices, 0], random_effect_std)
        _, precision = observed.compute_working_residuals(link, random_effect_std)
        effective_exposure = precision / self.family.compute_unit_variance(self.family.apply_inverse_link(link))
        targets = np.zeros((len(creatives), 2))
        targets[row_indices] = np.column_stack([observed.rate * effective_exposure, effective_exposure])
        return targets

    def fit_intercepts(self, creatives: Creatives, output: Floats) -> Self:
        row_indices, observed = self.extract_measured_observations(creatives)
        centered = self.replace(output_mean=float(output.mean()))
        if not len(row_indices):
            return centered.replace(
                intercepts=GroupIntercepts(group_columns=tuple(creatives.rows.group_columns.columns))
            )
        offset = centered._compute_model_effect(output)[row_indices]
        random_effect_std = self.random_effect_std or estimate_random_effect_std(observed, offset)
        intercepts = GroupIntercepts.fit(creatives.take(row_indices), observed, offset, random_effect_std)
        link = intercepts.predict_intercepts(creatives.rows)[0][row_indices] + offset
        _, precision = observed.compute_working_residuals(link, random_effect_std)
        return centered.replace(
            intercepts=intercepts, random_effect_std=random_effect_std, residual_std=float(precision.mean() ** -0.5)
        )

    def _compute_model_effect(self, output: Floats) -> Floats:
        return self.shrinkage * (output[:, 0] - self.output_mean)

    def predict_held_out(self, creatives: Creatives, output: Floats) -> HeldOutPredictions:
        intercept, model_effect = (
            self.intercepts.predict_intercepts(creatives.rows)[0],
            self._compute_model_effect(output),
        )
        return HeldOutPredictions(creatives, model_effect, intercept, intercept + model_effect)

    def _run_score_test(self, held_out: HeldOutPredictions) -> ScoreTestResult:
        row_indices, observed = self.extract_measured_observations(held_out.creatives)
        duplicate_group_ids = held_out.creatives.duplicate_group_ids[row_indices]
        return run_within_group_score_test(
            observed,
            held_out.model_effect[row_indices],
            duplicate_group_ids,
            is_cross_fitted=held_out.is_cross_validated,
        )

    def evaluate_predictions(self, held_out: HeldOutPredictions) -> OutcomeEvaluation:
        row_indices, observed = self.extract_measured_observations(held_out.creatives)
        score_test = self._run_score_test(held_out)
        links = (held_out.model_effect[row_indices], held_out.predicted[row_indices], held_out.baseline[row_indices])
        metrics = self._compute_metrics(observed, *links) if len(row_indices) else {}
        return OutcomeEvaluation(len(row_indices), score_test.is_significant, score_test.p_value, metrics)

    def calibrate_outcome(self, held_out: HeldOutPredictions) -> Self:
        row_indices, observed = self.extract_measured_observations(held_out.creatives)
        shrinkage = self._run_score_test(held_out).compute_shrinkage_factor()
        # The later half was predicted from nearly as much data as the final model has, so its errors are used.
        days = held_out.creatives.launch_days
        if days is not None and not held_out.is_cross_validated and len(row_indices) >= _MIN_TIME_SPLIT_ROW_COUNT:
            is_recent = days[row_indices] >= np.median(days[row_indices])
            row_indices, observed = row_indices[is_recent], observed.select_rows(is_recent)
        return self.replace(
            shrinkage=shrinkage,
            random_effect_std=estimate_random_effect_std(observed, shrinkage * held_out.model_effect[row_indices]),
        )

    def _predict_link_and_margin(self, rows: InputRows, output: Floats) -> tuple[Floats, Floats]:
        intercept, variance = self.intercepts.predict_intercepts(rows)
        margin = NORMAL_QUANTILE * np.sqrt(variance + (self.random_effect_std or 0) ** 2)
        return intercept + self._compute_model_effect(output), margin

    @abstractmethod
    def _to_response_scale(self, link: Floats) -> Floats: ...

    def build_prediction_columns(self, rows: InputRows, output: Floats) -> dict[str, pl.Series]:
        link, margin = self._predict_link_and_margin(rows, output)
        name = self.prediction_column or self.name
        links = {name: link, f"{name}_low": link - margin, f"{name}_high": link + margin}
        return {column: pl.Series(self._to_response_scale(values)) for column, values in links.items()}


class RateOutcome(WithinGroupOutcome):
    """Events per unit of exposure. The score is the log-odds of a click, or the log of conversions per click."""

    kind: Literal["rate"] = "rate"
    event_metric: Literal["clicks", "conversions", "hook_plays", "hold_plays"]
    exposure_metric: Literal["impressions", "clicks", "hook_plays"]
    loss: LossName = "likelihood"
    daily_noise_std: float = 0.0
    """The standard deviation of a creative's daily link beyond sampling noise, or 0 if no daily rows showed it."""

    def _extract_totals_and_exposures(self, creatives: Creatives) -> tuple[Floats, Floats]:
        metrics = creatives.metrics
        # Only the rows whose events are known count as exposure.
        exposures = metrics.get_column(
            f"{self.exposure_metric}_with_{self.event_metric}", default=metrics[self.exposure_metric]
        )
        events = metrics[self.event_metric]
        total, exposure = events.fill_null(0).to_numpy(), (exposures * events.is_not_null()).fill_null(0).to_numpy()
        # Platforms can count a click on a day with no impression.
        return np.minimum(total, exposure) if self.family_name == "binomial" else total, exposure

    def build_head_spec(self) -> HeadSpec:
        return HeadSpec("log_count") if self.loss != "likelihood" else super().build_head_spec()

    def build_targets(self, creatives: Creatives, offset: Floats) -> Floats:
        if self.loss == "likelihood":
            return super().build_targets(creatives, offset)
        if self.loss == "log-rates":
            log_values = self.family.compute_initial_predictor(*self._extract_totals_and_exposures(creatives))
            return np.asarray(log_values - log_values.mean())[:, None]
        log_values = np.log1p(self._extract_totals_and_exposures(creatives)[0])
        return np.asarray((log_values - log_values.mean()) / (log_values.std() or 1))[:, None]

    def _compute_metrics(
        self, observed: Observations, score: Floats, predicted: Floats, baseline: Floats
    ) -> dict[str, EvaluationMetric]:
        return compute_rate_metrics(observed, score, predicted, baseline)

    def evaluate_predictions(self, held_out: HeldOutPredictions) -> OutcomeEvaluation:
        row_indices, observed = self.extract_measured_observations(held_out.creatives)
        return replace(
            super().evaluate_predictions(held_out),
            calibration=compute_lift_calibration_bins(observed, held_out.model_effect[row_indices]),
        )

    def _to_response_scale(self, link: Floats) -> Floats:
        return self.family.apply_inverse_link(link)

    def compute_scores(self, rows: InputRows, output: Floats, unmasked_output: Floats) -> Floats:
        return self._predict_link_and_margin(rows, output)[0]

    def compute_noise_std(self) -> float:
        return self.residual_std


class ValueOutcome(WithinGroupOutcome):
    """A number, standardized inside the model. The score is in its own units."""

    kind: Literal["value"] = "value"
    prediction_column: ClassVar[str | None] = "predicted"
    name: str = "value"
    family_name: FamilyName = "normal"
    mean: float
    std: float

    def _extract_totals_and_exposures(self, creatives: Creatives) -> tuple[Floats, Floats]:
        return (creatives.metrics["value"].to_numpy() - self.mean) / self.std, np.ones(len(creatives))

    def _compute_metrics(
        self, observed: Observations, score: Floats, predicted: Floats, baseline: Floats
    ) -> dict[str, EvaluationMetric]:
        values = replace(observed, total=self._to_response_scale(observed.total))
        return compute_value_metrics(
            values, score, self._to_response_scale(predicted), self._to_response_scale(baseline)
        )

    def _to_response_scale(self, link: Floats) -> Floats:
        return self.mean + self.std * link

    def compute_scores(self, rows: InputRows, output: Floats, unmasked_output: Floats) -> Floats:
        return self._to_response_scale(self._predict_link_and_margin(rows, output)[0])

    def compute_noise_std(self) -> float:
        return self.std * self.residual_std
