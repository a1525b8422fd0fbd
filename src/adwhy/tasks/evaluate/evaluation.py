"""Evaluate a model on a table whose outcomes are known."""

from dataclasses import replace

import numpy as np

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.core.results import Evaluation, OutcomeEvaluation
from adwhy.data.creatives import MIN_CREATIVE_COUNT, aggregate_creatives
from adwhy.data.input_rows import find_text_header
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import HeldOutPredictions, resolve_outcomes
from adwhy.models.outcomes.preference import PreferenceOutcome
from adwhy.models.outcomes.within_group import RateOutcome
from adwhy.models.rationale_metrics import add_rationale_metrics
from adwhy.models.training_row_hashes import hash_rows

_ORDER_METRICS = ("pair_accuracy", "lift")


def run_evaluation(model: FittedModel, table: Table, within: tuple[str, ...] = ()) -> Evaluation:
    """Evaluate the main outcome, and each other outcome whose columns the table has.

    `within` names the comparison groups, for a model that was not fitted to this table's kind of counts.
    """
    table = replace(table, pairs=None)  # Beside counts, pairs are only trained on.
    missing_roles = _find_missing_optional_roles(model, table)
    roles = model.metadata.roles.replace(**dict.fromkeys(missing_roles))
    has_other_scale = isinstance(model.get_outcome(None), PreferenceOutcome) or model.metadata.backtest.is_pretrained
    needs_counts = has_other_scale and not table.has_pair_rows
    if within and not needs_counts and within != roles.within:
        raise InputError(Message("evaluate.groups_fixed"))
    if needs_counts:
        roles = _add_count_roles(table, roles, within)
    elif roles.within and not table.has_pair_rows and not any(map(table.find_column, roles.within)):
        raise InputError(Message("evaluate.group_column_missing", source=table.name, column=roles.within[-1]))
    creatives = aggregate_creatives(model.validate_media(table), roles, set(model.metadata.numeric_fields))

    seen_indices = np.flatnonzero(np.isin(hash_rows(creatives.rows, roles), model.training_row_hashes))
    # Exports overlap from week to week. A labeled table is evaluated as it is given.
    can_exclude = not roles.target_columns and len(creatives) - len(seen_indices) >= MIN_CREATIVE_COUNT
    seen_count, excluded_count = (0, len(seen_indices)) if can_exclude else (len(seen_indices), 0)
    if excluded_count:
        creatives = creatives.take(np.delete(np.arange(len(creatives)), seen_indices))

    model_output = model.predict_outputs(creatives.rows)
    evaluations = {}
    for outcome in model.metadata.outcomes[: 1 if table.has_pair_rows else None]:
        if isinstance(outcome, RateOutcome) and {outcome.event_metric, outcome.exposure_metric} & {*missing_roles}:
            continue
        held_out = outcome.predict_held_out(creatives, model_output.outputs[outcome.name])
        if needs_counts or table.has_pair_rows:
            outcome_evaluation = _evaluate_order(held_out, model.metadata.config, table)
        else:
            outcome_evaluation = outcome.evaluate_predictions(held_out)
        if seen_count:
            outcome_evaluation = _cap_significance(outcome_evaluation, model.metadata.backtest.outcomes[outcome.name])
        evaluations[outcome.name] = outcome_evaluation
    evaluation = Evaluation(evaluations, seen=seen_count, left_out=excluded_count)
    return add_rationale_metrics(evaluation, model_output.rationales, creatives)


def _add_count_roles(table: Table, roles: ColumnRoles, within: tuple[str, ...]) -> ColumnRoles:
    """Return the model's inputs, with the counts and the comparison groups that `table` has."""
    text_headers = tuple(find_text_header(table, roles, column) for column in roles.text)
    table_roles = resolve_roles(table, ColumnRoles(text=text_headers, within=within))
    return roles.replace(
        within=table_roles.within,
        date=table_roles.date,
        ad=table_roles.ad,
        **(table_roles.metric_columns | table_roles.play_columns),
    )


def _evaluate_order(held_out: HeldOutPredictions, config: ModelConfig, table: Table) -> OutcomeEvaluation:
    """Evaluate by the table's own outcome. Pairs and counts have no common scale, so only the order is judged."""
    table_outcome = resolve_outcomes(held_out.creatives, config.replace(outcome=None), table.name)[0]
    evaluation = table_outcome.evaluate_predictions(held_out)
    metrics = {name: metric for name, metric in evaluation.metrics.items() if name in _ORDER_METRICS}
    return replace(evaluation, metrics=metrics, calibration=())


def _find_missing_optional_roles(model: FittedModel, table: Table) -> list[str]:
    """Return the roles whose columns the table lacks, except those that the main outcome requires."""
    main_outcome, roles = model.metadata.outcomes[0], model.metadata.roles
    required_roles = (
        {main_outcome.event_metric, main_outcome.exposure_metric} if isinstance(main_outcome, RateOutcome) else set()
    )
    count_columns = roles.metric_columns | roles.play_columns
    for role, column in count_columns.items():
        if role in required_roles and not table.has_pair_rows:
            table.require_column(column)
    optional_columns = {role: column for role, column in count_columns.items() if role not in required_roles}
    optional_columns |= {role: roles.target_columns.get(role, "") for role in ("parent_label", "rationale")}
    return [role for role, column in optional_columns.items() if not table.find_column(column)]


def _cap_significance(evaluation: OutcomeEvaluation, backtest_evaluation: OutcomeEvaluation) -> OutcomeEvaluation:
    """Training rows bias an evaluation, so it is at most as significant as the backtest."""
    return replace(
        evaluation,
        beats_baseline=evaluation.beats_baseline and backtest_evaluation.beats_baseline,
        p_value=max(evaluation.p_value, backtest_evaluation.p_value),
    )
