"""Plan tests for a table of drafts, against the account's best ads or against an average draft."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.ad_identity import extract_names
from adwhy.data.table import Table
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes.within_group import RateOutcome
from adwhy.stats.arrays import center_within_groups, factorize_values
from adwhy.tasks import drafts
from adwhy.tasks.drafts import Candidate, PlannedTest, PlanOptions


@dataclass(frozen=True)
class ExperimentPlan:
    outcome: str
    beats_baseline: bool
    """Whether the model's backtest did. Otherwise the drafts are chosen mostly for their variety."""
    tests: tuple[PlannedTest, ...]


def build_experiment_plan(
    model: FittedModel, table: Table, past_table: Table | None, options: PlanOptions
) -> ExperimentPlan:
    outcome = drafts.get_planned_outcome(model)
    if past_table is None:
        candidates, audience_columns = _compare_with_average_ad(model, table)
    else:
        candidates, audience_columns = _compare_with_past_ads(model, table, past_table)
    if not (tests := drafts.plan_tests(model, candidates, audience_columns, options)):
        raise InputError(Message("plan.no_new_drafts", source=table.name))
    if not model.metadata.roles.text:
        names = extract_names(table, table.get_role_column("ad_name"))
        tests = [_use_ad_names(test, names) for test in tests]
    return ExperimentPlan(outcome.name, model.metadata.backtest.beats_baseline, tuple(tests))


def _use_ad_names(test: PlannedTest, names: pl.Series) -> PlannedTest:
    named_drafts = (replace(draft, title=names[draft.row_number - 1] or draft.title) for draft in test.drafts)
    return replace(test, drafts=tuple(named_drafts))


def _compare_with_average_ad(model: FittedModel, table: Table) -> tuple[list[Candidate], tuple[str, ...]]:
    """Take each audience's control to be as good as its average draft, since a model holds no past ads."""
    outcome, rows = drafts.get_planned_outcome(model), model.extract_rows(table)
    output = model.predict_outputs(rows).outputs[outcome.name]
    scores, cells = outcome.compute_scores(rows, output, output), drafts.to_row_cells(rows)
    model_effects = scores - outcome.intercepts.predict_intercepts(rows)[0]
    audience_columns = drafts.find_audience_columns(model, table)
    audience_ids = factorize_values(np.array([repr([*map(row.get, audience_columns)]) for row in cells]))
    effects = center_within_groups(model_effects, np.ones(len(rows)), audience_ids)
    is_rate = isinstance(outcome, RateOutcome)
    rates = outcome.family.apply_inverse_link(scores - effects).tolist() if is_rate else [None] * len(rows)
    return list(map(Candidate, range(len(rows)), cells, effects.tolist(), rates)), audience_columns


def _compare_with_past_ads(
    model: FittedModel, table: Table, past_table: Table
) -> tuple[list[Candidate], tuple[str, ...]]:
    if not past_table.is_export:
        raise InputError(Message("plan.past_without_metrics", source=past_table.name))
    reference_ads = drafts.build_reference_ads(model, past_table, drafts.rank_past_ads(model, past_table))
    rows = drafts.parse_drafts(model, reference_ads, table)
    return drafts.compare_with_best_ads(model, reference_ads, rows)[1], reference_ads.audience_columns
