"""Assess whether a table has enough data for each task, and what to export if it has not."""

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.ad_days import has_daily_rows, select_daily_files
from adwhy.data.creatives import MIN_CREATIVE_COUNT, normalize_ad_text
from adwhy.data.roles import ColumnRoles
from adwhy.data.summaries import TaskReadiness
from adwhy.data.table import Table

_MIN_CONVERSION_COUNT = 100
_MIN_DAY_COUNT = 14

_Assessment = tuple[bool, Message]
"""Whether the data suffices, and the reason."""


def assess_readiness(
    table: Table, periods: Table, roles: ColumnRoles, ad_keys: pl.Series | None, conversion_count: float | None
) -> tuple[TaskReadiness, ...]:
    """Assess click prediction, conversion prediction, explanation and forecasting, in that order.

    `ad_keys` is None unless the table is an export at the ad level. `periods` has the rows' date ranges.
    """
    click_assessment = _assess_click_prediction(table, roles, ad_keys)
    return (
        TaskReadiness(Message("inspect.task_clicks"), *click_assessment),
        TaskReadiness(Message("inspect.task_conversions"), *_assess_conversion_prediction(conversion_count, ad_keys)),
        TaskReadiness(Message("inspect.task_explanation"), *_assess_explanation(table, roles, click_assessment)),
        TaskReadiness(Message("inspect.task_forecast"), *_assess_forecast(periods, ad_keys)),
    )


def assess_model_free_readiness(table: Table, level: str | None) -> tuple[TaskReadiness, ...]:
    """Assess decisions, changes and breakdowns, which accept campaign rows and rows that cover a period."""
    jobs = [Message(f"inspect.task_{name}") for name in ("decisions", "changes", "breakdown")]
    if level is None or table.has_ambiguous_day_order:
        reason = Message("inspect.metrics_required" if level is None else "inspect.day_order_required")
        return tuple(TaskReadiness(job, False, reason) for job in jobs)
    if level == "account":
        return tuple(TaskReadiness(job, False, Message("inspect.campaign_level_required")) for job in jobs)
    level_name = Message(f"inspect.unit_{level.replace(' ', '_')}")
    ready: _Assessment = True, Message("inspect.ready_without_model", level=level_name)
    has_costs = table.get_role_column("spend") and table.list_role_columns("conversions", "revenue", "clicks")
    decisions = ready if has_costs else (False, Message("inspect.spend_required"))
    has_periods = table.row_metadata["last_day"].drop_nulls().n_unique() > 1
    changes = decisions if has_periods else (False, Message("inspect.two_periods_required"))
    assessments = (decisions, changes, ready)
    return tuple(TaskReadiness(job, *assessment) for job, assessment in zip(jobs, assessments, strict=True))


def _assess_click_prediction(table: Table, roles: ColumnRoles, ad_keys: pl.Series | None) -> _Assessment:
    if not roles.impressions or not roles.clicks:
        return False, Message("inspect.clicks_required")
    if ad_keys is None:
        return False, Message("inspect.ad_identity_required")
    if not roles.inputs:
        return False, Message("inspect.inputs_required")
    delivered_keys = ad_keys.set(table.parse_counts(roles.impressions).fill_null(0) == 0, None)
    ad_table = table.take(delivered_keys.is_first_distinct() & delivered_keys.is_not_null())
    ad_count = _count_distinct_ads(ad_table, roles)
    if ad_count < MIN_CREATIVE_COUNT:
        return False, Message("inspect.too_few_ads", count=ad_count, min_count=MIN_CREATIVE_COUNT)
    return True, Message("inspect.enough_ads", count=ad_count)


def _count_distinct_ads(ad_table: Table, roles: ColumnRoles) -> int:
    """Count the ads that differ in text; without text, in media; and without either, in name or ID."""
    key_columns = roles.text or roles.media or ad_table.list_role_columns("ad_name", "ad_id")
    cells = ad_table.cells.with_columns(normalize_ad_text(ad_table.get_texts(column)) for column in roles.text)
    return cells.select(key_columns).n_unique() if key_columns and len(cells) else len(cells)


def _assess_conversion_prediction(conversion_count: float | None, ad_keys: pl.Series | None) -> _Assessment:
    if conversion_count is None:
        return False, Message("inspect.conversions_required")
    if conversion_count < _MIN_CONVERSION_COUNT:
        return False, Message("inspect.too_few_conversions", count=conversion_count)
    if ad_keys is None:
        return False, Message("inspect.ad_level_required")
    return True, Message("inspect.enough_conversions", count=conversion_count)


def _assess_explanation(table: Table, roles: ColumnRoles, click_assessment: _Assessment) -> _Assessment:
    copy_columns = [column for column in roles.text if column not in table.list_role_columns("ad_name")]
    if not copy_columns:
        return False, Message("inspect.copy_required_with_tags" if roles.tags else "inspect.copy_required")
    can_fit_model, _ = click_assessment  # Explaining words requires a model.
    return (True, Message("inspect.enough_copy", count=len(copy_columns))) if can_fit_model else click_assessment


def _assess_forecast(table: Table, ad_keys: pl.Series | None) -> _Assessment:
    if table.has_ambiguous_day_order:
        return False, Message("inspect.day_order_required")
    if not has_daily_rows(table):
        return False, Message("inspect.daily_rows_required")
    if ad_keys is None:
        return False, Message("inspect.ad_level_required")
    day_count = select_daily_files(table).row_metadata["first_day"].n_unique()
    if day_count < _MIN_DAY_COUNT:
        return False, Message("inspect.too_few_days", count=day_count)
    if not table.get_role_column("ad_id"):
        return True, Message("inspect.enough_days_without_ad_id", count=day_count)
    return True, Message("inspect.enough_days", count=day_count)
