"""The report's section on recent alerts. An account with none, and no warning, gets only a line on its month."""

from collections.abc import Sequence
from datetime import timedelta

from markupsafe import Markup

from adwhy.core.messages import Message
from adwhy.rendering.sections import Section, SectionTable, SummaryLine, render_section_template
from adwhy.tasks.monitor import wording
from adwhy.tasks.monitor.charts import render_alert_chart
from adwhy.tasks.monitor.config import convert_to_datetime
from adwhy.tasks.monitor.records import build_alerts_frame
from adwhy.tasks.monitor.results import AccountEvent, Alert, Monitoring
from adwhy.tasks.monitor.view import build_states_table

_MAX_AGE = timedelta(days=14)
_MAX_CARD_COUNT, _MAX_LINE_COUNT = 6, 2
_EVENT_METRICS = ("tracking", "ctr", "cvr")


def build_monitoring_section(monitoring: Monitoring, events: Sequence[AccountEvent]) -> Section:
    """`events` are those that the report already names with its decisions."""
    alerts = [
        alert
        for alert in wording.rank_alerts(monitoring.alerts)
        if alert.status == "ongoing" or monitoring.last_time - alert.time < _MAX_AGE
    ]
    lines = [
        SummaryLine("alert", wording.describe_alert(alert))
        for alert in alerts
        if alert.status == "ongoing" and not any(_is_same_cause(alert, event) for event in events)
    ][:_MAX_LINE_COUNT]
    states = monitoring.states
    warning = wording.describe_warning(states, states.warning) if states and states.warning else None
    lines += [SummaryLine("alert", warning)] if warning else []
    lines += [SummaryLine("budget", wording.describe_forecast(item)) for item in monitoring.pacing if item.budget]
    body = Markup()
    if alerts or warning:
        body = render_section_template(
            "monitor/section.html",
            alerts=alerts[:_MAX_CARD_COUNT],
            omitted_count=len(alerts) - _MAX_CARD_COUNT,
            warning=warning,
            states=build_states_table(states) if states and warning else None,
            alert_wording=wording,
            render_alert_chart=render_alert_chart,
        )
    findings = [
        SummaryLine("note", wording.describe_forecast(item))
        for item in monitoring.pacing
        if not item.budget and item.first_day.day == 1 and item.spend_to_date and item.is_informative
    ]
    tables = [SectionTable(Message("monitor.section_title"), build_alerts_frame(monitoring))]
    return Section(body, recommendations=lines, findings=findings, tables=tables)


def _is_same_cause(alert: Alert, event: AccountEvent) -> bool:
    is_same_rate = alert.metric in _EVENT_METRICS and (alert.metric == "ctr") == (event.kind == "clicks")
    is_concurrent = abs(convert_to_datetime(alert.since).date() - event.since) <= _MAX_AGE
    return is_same_rate and is_concurrent and not event.until and not alert.ad and alert.campaign == event.campaign
