"""Compute a survival forecast and a decision for every running ad, from an account's daily rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.history import AccountHistory, epoch_day_to_date, resolve_history_roles, summarize_ad_rows
from adwhy.data.input_rows import build_input_rows
from adwhy.data.roles import ColumnRoles
from adwhy.data.run_days import RunDayIndex
from adwhy.data.runs import ACTIVE_RUN_STATES
from adwhy.data.table import Table
from adwhy.tasks.base import TaskContext
from adwhy.tasks.decide import decide_actions, list_limitations, resolve_targets
from adwhy.tasks.forecast.availability import find_unavailable_reason
from adwhy.tasks.forecast.config import ForecastConfig
from adwhy.tasks.forecast.efficiency import measure_efficiency
from adwhy.tasks.forecast.model_selection import list_candidate_methods, select_model
from adwhy.tasks.forecast.results import AdForecast, AdRun, ForecastDetails, SurvivalForecast
from adwhy.tasks.monitor import diagnose_account


def run_forecast(context: TaskContext, drafts: Table | None, config: ForecastConfig) -> ForecastDetails:
    """`context` has only files with daily rows. Its `decide` result is used if there is one."""
    roles = _resolve_daily_roles(context.table, config)
    if config.survival.has_network_options:
        from adwhy.models.training_checks import check_training_options

        check_training_options(config.survival.hyperparameters, roles, context.table.name)
    panel = context.get_panel(config.roles)
    diagnostics = context.compute_once(diagnose_account, panel, config.decisions.conversion_lag)
    decision_details = context.results.get("decide") or decide_actions(panel, diagnostics, config.decisions)
    decision_by_ad = {decision.ad_index: decision for decision in decision_details.decisions}
    efficiencies = measure_efficiency(panel, diagnostics, *resolve_targets(panel.history, config.decisions))

    timeline = RunDayIndex.from_history(panel.history)
    unavailable_reason = find_unavailable_reason(timeline)
    methods = [] if unavailable_reason else list_candidate_methods(timeline, config.survival, roles)
    table, draft_table = context.table, drafts
    if "network" in methods and roles.media:
        table, draft_table = _validate_media(table, roles, config), drafts and _validate_media(drafts, roles, config)
    history = summarize_ad_rows(replace(panel.ad_rows, table=table), roles)
    draft_inputs = _read_draft_inputs(draft_table, history) if draft_table else None
    model, backtest = None, None
    if methods:
        imputed_timeline = replace(timeline, history=history.impute_delayed_conversions(diagnostics.lagging_fractions))
        model, backtest = select_model(imputed_timeline, methods, config.survival, config.device)
        unavailable_reason = "failed_backtest" if backtest and backtest.has_failed else None

    runs = timeline.runs.hstack(history.ads[timeline.runs["key"]])
    active_run_indices = np.flatnonzero(runs["state"].is_in(ACTIVE_RUN_STATES))
    if model and not unavailable_reason:
        run_forecasts = model.forecast_runs(active_run_indices)
        draft_forecasts = [] if draft_inputs is None else model.forecast_drafts(draft_inputs)
    else:
        empty_forecast = SurvivalForecast(dict.fromkeys(config.survival.horizon_days), None, {})
        run_forecasts = [empty_forecast] * len(active_run_indices)
        draft_forecasts = [] if draft_inputs is None else [empty_forecast] * len(draft_inputs)
    ads = [
        AdForecast(
            **ad_fields,
            survival=survival,
            decision=decision_by_ad.get(ad_fields["ad_index"]),
            fatigue=diagnostics.fatigue_results[ad_fields["ad_index"]],
            efficiency=efficiencies[ad_fields["ad_index"]],
        )
        for ad_fields, survival in zip(_list_ad_fields(runs[active_run_indices], history), run_forecasts, strict=True)
    ]
    return ForecastDetails(
        as_of=epoch_day_to_date(history.last_day),
        partial_last_day=history.last_complete_day < history.last_day,
        observed_day_count=timeline.observed_day_count,
        method=model.method if model else None,
        unavailable_reason=unavailable_reason,
        stop_count=(model.timeline if model else timeline).stop_count,
        horizon_days=config.survival.horizon_days,
        ads=tuple(sorted(ads, key=_get_risk_sort_key, reverse=True)),
        drafts=tuple(draft_forecasts),
        runs=_build_ad_runs(runs),
        events=diagnostics.events,
        conversion_lag=diagnostics.conversion_lag_days,
        limitations=tuple(list_limitations(decision_details)),
        backtest=backtest.evaluation if backtest else None,
        tested_from=epoch_day_to_date(backtest.first_day) if backtest else None,
        draft_cells=drafts.cells if drafts else None,
    )


def _resolve_daily_roles(table: Table, config: ForecastConfig) -> ColumnRoles:
    try:
        return resolve_history_roles(table, config.roles, config.survival.without)
    except InputError as error:
        if error.message.code != "data.multi_day_row":
            raise
        raise InputError(Message("forecast.multi_day_row", cause=error.message)) from None


def _validate_media(table: Table, roles: ColumnRoles, config: ForecastConfig) -> Table:
    from adwhy.models.backend import load_backend
    from adwhy.models.media_validation import validate_table_media

    hyperparameters, backend = config.survival.hyperparameters, load_backend(config.device)
    return validate_table_media(table, roles, hyperparameters, backend, skip_bad_media=config.skip_bad_media)


def _read_draft_inputs(drafts: Table, history: AccountHistory) -> pl.DataFrame:
    """Return a row per draft. If the ads have no input columns, only the number of rows matters."""
    if not history.roles.inputs:
        return drafts.cells
    numeric_columns = {column.name for column in history.inputs if column.dtype.is_numeric()}
    return build_input_rows(drafts, history.roles, numeric_columns).inputs


def _list_ad_fields(active_runs: pl.DataFrame, history: AccountHistory) -> list[dict[str, Any]]:
    """Return the descriptive fields of each run's `AdForecast`."""
    return active_runs.select(
        pl.col("ad", "name", "campaign", "ad_set", "currency", "result_type", "launch_known"),
        ad_index="key",
        age=history.last_day - pl.col("first") + 1,
        silent_days=(pl.min_horizontal("until", history.last_complete_day) - pl.col("last")).clip(0),
    ).to_dicts()


def _build_ad_runs(runs: pl.DataFrame) -> tuple[AdRun, ...]:
    dates = pl.col("first", "last").cast(pl.Date)
    rows = runs.select("ad", "campaign", "ad_set", dates, "launch_known", "relaunch", "state").iter_rows()
    return tuple(AdRun(*row) for row in rows)


def _get_risk_sort_key(ad: AdForecast) -> tuple[float, ...]:
    return (ad.decision.money_at_risk or 0, ad.decision.weekly_spend or 0) if ad.decision else (-1, -ad.silent_days)
