"""Analyze a test before its outcome is observed, by predicting the outcome from early signals."""

from dataclasses import replace

import numpy as np

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.experiment_data import ExperimentData
from adwhy.data.experiment_design import ExperimentDesign
from adwhy.data.feature_matrix import TabularFeatureEncoder
from adwhy.stats.experiments.rates import ArmRates, estimate_clustered_rates
from adwhy.stats.experiments.surrogates import fit_surrogate_model
from adwhy.tasks.abtest.results import SurrogateSummary

_MIN_ROW_COUNT = 200
_VALIDITY_ALPHA = 0.05


def predict_with_surrogate(
    data: ExperimentData, past_data: ExperimentData | None, design: ExperimentDesign
) -> tuple[ExperimentData, ArmRates, SurrogateSummary]:
    """Return `data` with predicted outcomes, its arms' rates, and a summary of the surrogate.

    Without `past_data`, the surrogate is fitted to the rows of `data` whose outcome is known.
    """
    training_data, metric = past_data or data, data.metric_definition.numerator_column
    if metric in map(data.table.require_column, design.surrogate):
        raise InputError(Message("abtest.surrogate_is_metric", metric=metric))
    labeled_indices = np.flatnonzero(training_data.exposures > 0)
    arm_indices, outcomes = training_data.arm_indices[labeled_indices], training_data.outcome_totals[labeled_indices]
    has_comparisons = len(np.unique(arm_indices)) > len(np.unique(training_data.test_indices[arm_indices]))
    if len(outcomes) < _MIN_ROW_COUNT or not has_comparisons or not np.ptp(outcomes):
        raise InputError(
            Message(
                "abtest.too_few_surrogate_rows",
                source=training_data.table.name,
                count=len(outcomes),
                metric=metric,
                min_count=_MIN_ROW_COUNT,
            )
        )
    labeled_table = training_data.table.take(labeled_indices)
    encoder = TabularFeatureEncoder.fit(labeled_table, design.surrogate)
    model = fit_surrogate_model(
        encoder.transform(labeled_table), outcomes, arm_indices, training_data.test_indices[arm_indices]
    )
    predictions = model.predict(encoder.transform(data.table))
    if past_data is None:
        predictions[labeled_indices] = model.held_out_predictions
    if outcomes.min() >= 0:
        predictions = predictions.clip(min=0)
    data = replace(
        data,
        family="normal",
        is_proportion=training_data.is_proportion,
        outcome_totals=predictions,
        exposures=np.ones_like(predictions),
    )
    rates = estimate_clustered_rates(
        "normal", data.outcome_totals, data.exposures, data.unit_indices, data.arm_indices, data.test_indices
    )
    irreducible_variance = np.full(len(data.test_indices), model.arm_variance)
    summary = SurrogateSummary(
        signals=design.surrogate,
        learned_from=len(labeled_indices),
        explained=max(0.0, 1 - model.row_variance / float(outcomes.var())),
        validity="failed" if model.p_value < _VALIDITY_ALPHA else "passed",
        p_value=model.p_value,
        comparisons=model.comparison_count,
        variant_error=model.arm_variance**0.5,
    )
    rates = replace(rates, dispersion=rates.dispersion + model.row_variance, irreducible_variance=irreducible_variance)
    return data, rates, summary
