"""Alerts as JSON records, a data frame and a webhook's message."""

from dataclasses import asdict
from datetime import date
from html import escape
from typing import Any

import polars as pl

from adwhy.rendering.dataclass_records import convert_to_record
from adwhy.tasks.monitor import wording
from adwhy.tasks.monitor.results import Alert, Monitoring, MonthForecast

_ALERT_SCHEMA = {
    **dict.fromkeys(("time", "metric", "scope", "name", "ad", "campaign", "account", "since"), str),
    **dict.fromkeys(("observed", "expected", "change", "money_at_stake", "daily_money_at_stake"), float),
    "total_money_at_stake": float,
    **dict.fromkeys(("currency", "status", "until", "message"), str),
}
_MAX_POSTED_ALERT_COUNT = 10


def build_monitoring_record(monitoring: Monitoring) -> dict[str, Any]:
    states = monitoring.states
    return {
        "alerts": list(map(_build_alert_record, monitoring.alerts)),
        "first_time": monitoring.first_time.isoformat(),
        "last_time": monitoring.last_time.isoformat(),
        "pacing": list(map(_build_forecast_record, monitoring.pacing)),
        "states": states
        and {
            **asdict(states),
            "states": [
                {"name": wording.name_state(state), "share": state.share, "deviations": dict(state.deviations)}
                for state in states.states
            ],
            "transitions": list(map(list, states.transitions)),
        },
    }


def build_alerts_frame(monitoring: Monitoring) -> pl.DataFrame:
    records = list(map(_build_alert_record, monitoring.alerts))
    return pl.DataFrame({name: [record[name] for record in records] for name in _ALERT_SCHEMA}, schema=_ALERT_SCHEMA)


def build_webhook_message(monitoring: Monitoring) -> dict[str, Any]:
    """`text` is what Slack, Mattermost and Google Chat show. It is escaped, so that a name cannot be a mention."""
    alerts = wording.rank_alerts(monitoring.alerts)[:_MAX_POSTED_ALERT_COUNT]
    lines = [str(wording.summarize_alerts(monitoring)), *map(wording.describe_alert, alerts)]
    return {"text": escape("\n".join(lines), quote=False), "alerts": list(map(_build_alert_record, alerts))}


def _build_alert_record(alert: Alert) -> dict[str, Any]:
    fields = {name: getattr(alert, name) for name in _ALERT_SCHEMA if name != "message"}
    fields = {name: value.isoformat() if isinstance(value, date) else value for name, value in fields.items()}
    return fields | {"related": dict(alert.related), "message": wording.describe_alert(alert)}


def _build_forecast_record(forecast: MonthForecast) -> dict[str, Any]:
    return convert_to_record(forecast) | {"message": wording.describe_forecast(forecast)}
