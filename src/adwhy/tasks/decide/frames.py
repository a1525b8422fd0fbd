"""Decisions as data frames and a JSON record."""

from dataclasses import asdict
from typing import Any

import polars as pl

from adwhy.tasks.decide.results import Decision, DecisionDetails
from adwhy.tasks.decide.wording import describe_decision, list_limitations
from adwhy.tasks.monitor import describe_account_event

_BUDGET_SCHEMA = {
    **dict.fromkeys(("campaign", "ad_set", "currency"), str),
    **dict.fromkeys(("weekly_spend", "suggested_weekly_spend"), float),
}


def build_decisions_frame(details: DecisionDetails) -> pl.DataFrame:
    metrics = ("cpa", "roas") if any(decision.metric == "roas" for decision in details.decisions) else ("cpa",)
    metric_columns = [column for metric in metrics for column in _list_metric_columns(metric)]
    schema = {
        **dict.fromkeys(("ad", "name", "campaign", "ad_set", "action", "reason"), str),
        **dict.fromkeys((*metric_columns, "weekly_spend", "suggested_weekly_spend", "money_at_risk"), float),
        **dict.fromkeys(("recent_first_day", "recent_last_day"), pl.Date),
        **dict.fromkeys(("recent_spend", "recent_conversions", "recent_revenue"), float),
        **{"wearing_out": bool, "result_type": str, "currency": str},
    }
    return build_frame([_build_cells(decision) for decision in details.decisions], schema)


def build_budgets_frame(details: DecisionDetails) -> pl.DataFrame:
    return build_frame([vars(move) for move in details.moves], _BUDGET_SCHEMA)


def build_summary_record(details: DecisionDetails) -> dict[str, Any]:
    scalar_fields = ("as_of", "level", "inactive_ad_count", "conversion_lag")
    return {name: getattr(details, name) for name in scalar_fields} | {
        "ads": build_decisions_frame(details).to_dicts(),
        "budgets": build_budgets_frame(details).to_dicts(),
        "gains": list(map(asdict, details.gains)),
        "record": details.record and asdict(details.record),
        "hyperparameters": details.hyperparameters and asdict(details.hyperparameters),
        "events": [asdict(event) | {"message": str(describe_account_event(event))} for event in details.events],
        "notes": list(map(str, list_limitations(details))),
    }


def build_frame(rows: list[dict[str, Any]], schema: dict[str, Any]) -> pl.DataFrame:
    frame = pl.DataFrame({name: [row.get(name) for row in rows] for name in schema}, schema=schema)
    # 13 digits drop the rounding error of sums and keep every digit of an amount of money.
    return frame.with_columns(pl.col(pl.Float64).round_sig_figs(13))


def _list_metric_columns(metric: str) -> list[str]:
    return [f"expected_{metric}", f"expected_{metric}_low", f"expected_{metric}_high", f"target_{metric}"]


def _build_cells(decision: Decision) -> dict[str, Any]:
    expected = decision.expected
    bounds = (expected.value, expected.low, expected.high) if expected else (None, None, None)
    return {
        **vars(decision),
        **{f"recent_{name}": value for name, value in vars(decision.recent).items()},
        **dict(zip(_list_metric_columns(decision.metric), (*bounds, decision.target), strict=True)),
        "action": decision.action,
        "reason": describe_decision(decision),
        "wearing_out": bool(decision.fatigue.fatigued_metric),
    }
