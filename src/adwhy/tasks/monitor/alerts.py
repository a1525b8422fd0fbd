"""Turn an account's incidents into alerts: harmful, material, and one for each cause."""

from dataclasses import replace
from typing import get_args

import numpy as np

from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.stats.arrays import divide_or_default
from adwhy.tasks.monitor.detection import SETTLING_DAYS, AccountDetector, RateName
from adwhy.tasks.monitor.events import is_lasting_outage
from adwhy.tasks.monitor.findings import Finding
from adwhy.tasks.monitor.results import Alert, AlertChart, AlertStatus

_METRIC_PRIORITY = ("tracking", "cpm", "ctr", "cvr", "spend")
"""Of the metrics that shift together, the first names the alert."""
_SAME_CAUSE_DAYS, _RELAPSE_DAYS, _REPEAT_DAYS = 2, 3, 7
_ESCALATION_RATIO = 0.7
"""A repeated drop to this ratio of the already lowered level is a new alert."""
_CHART_PERIODS_BEFORE, _CHART_PERIODS_AFTER = 21, 10
_HOURLY_CHART_SCALE = 4


def list_account_alerts(detector: AccountDetector) -> list[Alert]:
    findings = [
        finding
        for name in get_args(RateName)
        for incident in detector.find_incidents(name)
        if (finding := Finding(name, incident, detector.grid)).is_material
    ]
    findings.sort(key=lambda finding: (finding.incident.alert_index, _get_priority(finding), finding.incident.scope))
    causes: list[tuple[Finding, Alert]] = []
    for finding in findings:
        index = next((index for index, (cause, _) in enumerate(causes) if _explains(cause, finding)), None)
        if index is None:
            causes.append((finding, _build_alert(finding, detector)))
            continue
        cause, alert = causes[index]
        if cause.incident.scope == finding.incident.scope:
            causes[index] = cause, _merge_alerts(alert, _build_alert(finding, detector))
    return [alert for _, alert in causes]


def _merge_alerts(alert: Alert, other: Alert) -> Alert:
    """Add to `alert` a simultaneous symptom, or a relapse, of the same scope."""
    if other.metric != alert.metric:
        is_related = other.time == alert.time and alert.metric != "tracking"
        return replace(alert, related=(*alert.related, (other.metric, other.change or 0.0))) if is_related else alert
    if alert.until is None or other.since <= alert.until:
        return alert
    total = alert.total_money_at_stake and alert.total_money_at_stake + (other.total_money_at_stake or 0)
    return replace(alert, status=other.status, until=other.until, total_money_at_stake=total)


def _get_priority(finding: Finding) -> int:
    return _METRIC_PRIORITY.index(finding.metric)


def _explains(cause: Finding, finding: Finding) -> bool:
    """Return whether `finding` repeats the earlier alert `cause`, or is another symptom of it."""
    earlier, later, grid = cause.incident, finding.incident, cause.grid
    is_within = earlier.scope.contains(later.scope)
    if cause.metric == "tracking":
        return is_within and finding.rate_name == "cvr" and later.window.start < earlier.periods.stop
    if cause.rate_name == finding.rate_name:
        is_recent = later.alert_index - earlier.alert_index <= grid.count_periods(_REPEAT_DAYS)
        is_worse = later.ratio < _ESCALATION_RATIO and finding.metric != "spend" and not _is_relapse(cause, finding)
        is_escalation = later.is_outage or is_worse
        return is_within and is_recent and (earlier.ratio < 1) == (later.ratio < 1) and not is_escalation
    is_nested = is_within or (later.scope.contains(earlier.scope) and later.alert_index == earlier.alert_index)
    is_concurrent = abs(later.window.start - earlier.window.start) <= grid.count_periods(_SAME_CAUSE_DAYS)
    return is_nested and is_concurrent and _get_priority(cause) < _get_priority(finding)


def _is_relapse(cause: Finding, finding: Finding) -> bool:
    """Return whether the same scope is back at about the level of its alert, after a brief apparent recovery."""
    earlier, later = cause.incident, finding.incident
    is_soon = later.window.start - earlier.alert_index <= cause.grid.count_periods(_RELAPSE_DAYS)
    worse, better = (cause.observed, finding.observed) if cause.metric == "cpm" else (finding.observed, cause.observed)
    return earlier.scope == later.scope and is_soon and worse >= _ESCALATION_RATIO * better


def _build_alert(finding: Finding, detector: AccountDetector) -> Alert:
    grid, incident, scope = finding.grid, finding.incident, finding.incident.scope
    first_ad, has_spend = grid.ads.row(scope.start, named=True), grid.rates.panel.has_metric("spend")
    return Alert(
        time=grid.get_end_time(incident.alert_index),
        metric=finding.metric,
        scope=("account", "campaign", grid.rates.panel.ad_rows.level)[scope.depth],
        since=grid.get_start_time(incident.window.start),
        observed=finding.observed,
        expected=finding.expected,
        name=first_ad["label"] if scope.depth == 2 else grid.get_campaign_name(scope),
        ad=first_ad["ad"] if scope.depth == 2 else None,
        campaign=grid.get_campaign_name(scope),
        account=grid.get_account_name(scope),
        money_at_stake=finding.stake if has_spend else None,
        daily_money_at_stake=finding.stake / finding.day_count if has_spend else None,
        currency=first_ad["currency"],
        total_money_at_stake=finding.compute_total_stake() if has_spend else None,
        status=_find_status(finding, detector),
        until=None if incident.recovery_index is None else grid.get_end_time(incident.recovery_index - 1),
        chart=_build_chart(finding),
    )


def _find_status(finding: Finding, detector: AccountDetector) -> AlertStatus:
    grid, incident = finding.grid, finding.incident
    if incident.recovery_index is not None:
        return "recovered"
    is_recent = grid.period_count - incident.window.start <= grid.count_periods(SETTLING_DAYS)
    is_recent |= grid.period_count - incident.alert_index <= grid.count_periods(_REPEAT_DAYS)
    has_delivery = grid.hierarchy.sizes[-grid.count_periods(INACTIVITY_THRESHOLD_DAYS) :, incident.scope.rows].any()
    if not has_delivery and not (finding.metric == "spend" and incident.ratio < 1 and is_recent):
        return "stopped"
    is_outage = finding.metric == "tracking" and is_lasting_outage(incident, detector)
    return "ongoing" if is_recent or is_outage else "new_level"


def _build_chart(finding: Finding) -> AlertChart:
    grid, window = finding.grid, finding.incident.window
    scale = _HOURLY_CHART_SCALE if grid.period_hours == 1 else 1
    start = max(window.start - scale * _CHART_PERIODS_BEFORE, 0)
    stop = min(window.stop + scale * _CHART_PERIODS_AFTER, grid.period_count)
    numerators, denominators = finding.metric_terms
    values = divide_or_default(numerators[start:stop], denominators[start:stop], np.nan).tolist()
    return AlertChart(
        grid.get_start_time(start),
        grid.get_end_time(stop - 1),
        tuple(None if np.isnan(value) else value for value in values),
        slice(window.start - start, window.stop - start),
        finding.expected / finding.day_count if finding.metric == "tracking" else finding.expected,
    )
