"""Predict the outcomes of a table's rows."""

import math

import polars as pl
from scipy.special import softmax

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.column_conflicts import rename_conflicting_columns
from adwhy.data.input_rows import InputRows
from adwhy.data.table import Table
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes.label import LabelOutcome
from adwhy.models.outcomes.within_group import RateOutcome


def run_prediction(
    model: FittedModel, table: Table, *, outcome_name: str | None, at_impressions: float | None, budget: float | None
) -> pl.DataFrame:
    """Return the table's columns, `score`, each outcome's predictions, and expected counts if a scale is given."""
    scored_outcome = model.get_outcome(outcome_name)
    rows, inverse_indices = model.extract_rows(table).deduplicate_rows()
    impressions = _resolve_impressions(model, rows, at_impressions, budget)
    model_output = model.predict_outputs(rows)
    outputs = model_output.outputs
    columns = {
        "score": pl.Series(
            scored_outcome.compute_scores(rows, outputs[scored_outcome.name], outputs[scored_outcome.name])
        )
    }
    for outcome in model.metadata.outcomes:
        columns |= outcome.build_prediction_columns(rows, outputs[outcome.name])
    if model_output.rationales:
        columns["reason"] = pl.Series([rationale.join_spans(" … ") for rationale in model_output.rationales])
        columns["reason_spans"] = pl.Series(
            [rationale.spans for rationale in model_output.rationales], dtype=pl.List(pl.List(pl.Int64))
        )
    if impressions is not None:
        columns |= _compute_expected_counts(model, columns, impressions)
    return rename_conflicting_columns(table.cells, set(columns)).hstack(pl.DataFrame(columns)[inverse_indices])


def _resolve_impressions(
    model: FittedModel, rows: InputRows, at_impressions: float | None, budget: float | None
) -> pl.Series | None:
    """Return each row's impressions. Counts scale with the budget, so without one the result is None."""
    scales = [scale for scale in (at_impressions, budget) if scale is not None]
    if not scales:
        return None
    if len(scales) > 1 or not 0 < scales[0] < math.inf:
        raise InputError(Message("predict.invalid_scale", values=scales))
    if not any(
        isinstance(outcome, RateOutcome) and outcome.exposure_metric == "impressions"
        for outcome in model.metadata.outcomes
    ):
        raise InputError(Message("predict.no_impression_rate"))
    if budget is None:
        return pl.Series([float(scales[0])] * len(rows))
    if (costs := model.metadata.impression_costs) is None:
        raise InputError(Message("predict.no_costs"))
    cost_by_group = dict(costs.group_costs)
    return pl.Series([budget / cost_by_group.get(key, costs.account_cost) for key in rows.group_keys])


def _compute_expected_counts(
    model: FittedModel, rates: dict[str, pl.Series], impressions: pl.Series
) -> dict[str, pl.Series]:
    counts = {"impressions": impressions}
    for rate in model.metadata.outcomes:
        if isinstance(rate, RateOutcome):
            counts[rate.event_metric] = counts[rate.exposure_metric] * rates[rate.name]
    return {f"expected_{name}": values for name, values in counts.items()}


def predict_label_probabilities(model: FittedModel, table: Table) -> pl.DataFrame:
    """Return one column of probabilities for each label."""
    if not isinstance(label := model.get_outcome(None), LabelOutcome):
        raise InputError(Message("predict.no_label"))
    rows, inverse_indices = model.extract_rows(table).deduplicate_rows()
    probabilities = softmax(label.compute_logits(model.predict_outputs(rows).outputs[label.name]), axis=1)
    return pl.DataFrame(probabilities[inverse_indices], schema=list(label.frequencies), orient="row")
