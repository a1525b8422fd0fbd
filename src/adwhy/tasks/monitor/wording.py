"""Messages about alerts, the month's end, states, account-wide events and creative fatigue."""

from collections.abc import Sequence
from datetime import date, datetime

from adwhy.core.messages import Message, translate
from adwhy.core.results import Estimate
from adwhy.rendering import formatters
from adwhy.stats.fatigue import MIN_FREQUENCY_RISE
from adwhy.tasks.monitor.results import (
    AccountEvent,
    Alert,
    FatigueResult,
    Monitoring,
    MonthForecast,
    State,
    StateSummary,
    StateWarning,
)

_TOTAL_DECLINE_THRESHOLD = 0.995
"""A larger decline would be rounded to 100%."""
_ACCOUNT_METRICS = ("spend", "cpm", "ctr", "cvr", "tracking", "volatility")
_MIN_STRONG_DEVIATION = 2
_MAX_NAME_LENGTH = 80


def describe_scope(level: str, name: str | None, account: str | None = None) -> Message | str:
    """Name a scope with its level, unless the name already starts with that."""
    if name is None:
        return Message("monitor.scope_named_account", name=account) if account else Message("monitor.scope_account")
    name, word = formatters.shorten_text(name, _MAX_NAME_LENGTH), translate(f"monitor.level_{level.replace(' ', '_')}")
    for prefix in (level, word):
        if name.casefold().startswith(prefix) and not (prefix.isascii() and name[len(prefix) :][:1].isalpha()):
            return Message("monitor.scope_name", name=name)
    return Message("monitor.scope_with_level", level=word, name=name)


def format_time(time: date) -> str:
    day = formatters.format_date(time)
    return f"{day} {time:%H:%M}" if isinstance(time, datetime) else day


def rank_alerts(alerts: Sequence[Alert]) -> list[Alert]:
    """Sort the ongoing alerts first, outages and then by money at stake, and then the others from the latest."""
    ongoing = [alert for alert in reversed(alerts) if alert.status == "ongoing"]
    ongoing.sort(key=lambda alert: (alert.metric != "tracking", -(alert.daily_money_at_stake or 0)))
    return [*ongoing, *(alert for alert in reversed(alerts) if alert.status != "ongoing")]


def summarize_alerts(monitoring: Monitoring) -> Message:
    first, last = format_time(monitoring.since or monitoring.first_time), format_time(monitoring.last_time)
    if monitoring.is_too_short:
        return Message("monitor.too_short")
    if monitoring.since and monitoring.since > monitoring.last_time:
        return Message("monitor.no_rows_since", first=first, last=last)
    if not monitoring.alerts:
        return Message("monitor.no_alerts", first=first, last=last)
    ongoing_count = sum(alert.status == "ongoing" for alert in monitoring.alerts)
    return Message("monitor.alert_counts", count=len(monitoring.alerts), ongoing=ongoing_count, first=first, last=last)


def build_alert_title(alert: Alert) -> Message:
    metric = alert.metric if alert.scope == "series" else Message(f"monitor.title_{alert.metric}")
    return Message("monitor.alert_title", time=format_time(alert.time), metric=metric)


def describe_status(alert: Alert) -> Message:
    if alert.until and alert.until < alert.time:
        return Message("monitor.status_over")
    return Message(f"monitor.status_{alert.status}", until=alert.until and format_time(alert.until))


def describe_alert(alert: Alert) -> str:
    change = alert.change
    parameters = {
        "scope": describe_scope(alert.scope, alert.name, alert.account),
        "metric": alert.metric if alert.scope == "series" else Message(f"monitor.metric_{alert.metric}"),
        "since": format_time(alert.since),
        "observed": format_alert_value(alert, alert.observed),
        "expected": format_alert_value(alert, alert.expected),
        "change": "" if change is None else Message("monitor.change", change=formatters.format_relative_change(change)),
    }
    kind = "series" if alert.scope == "series" else alert.metric if alert.metric in ("tracking", "spend") else "rate"
    sentences = [Message(f"monitor.alert_{kind}", **parameters)]
    sentences += [
        Message(
            "monitor.related", metric=_name_metric(metric), change=formatters.format_relative_change(related_change)
        )
        for metric, related_change in alert.related
    ]
    daily, total = (
        formatters.format_money(amount, alert.currency)
        for amount in (alert.daily_money_at_stake, alert.total_money_at_stake)
    )
    if alert.daily_money_at_stake and kind != "spend":
        suffix = "so_far" if alert.status == "ongoing" else "in_all"
        amount = total if daily == total else Message(f"monitor.amounts_{suffix}", daily=daily, total=total)
        sentences.append(Message("monitor.stake_untracked" if kind == "tracking" else "monitor.stake", amount=amount))
    return translate("core.separator_sentence").join(map(str, sentences))


def describe_chart(alert: Alert, expected: float) -> Message:
    is_daily = alert.scope != "series" and alert.metric in ("spend", "tracking")
    code = f"monitor.chart_{alert.metric}" if is_daily else "monitor.chart_rate"
    return Message(code, expected=format_alert_value(alert, expected))


def format_alert_value(alert: Alert, value: float) -> str:
    if alert.scope == "series":
        return formatters.format_magnitude(value)
    if alert.metric in ("spend", "cpm"):
        return formatters.format_money(value, alert.currency)
    return formatters.format_count(round(value, 1)) if alert.metric == "tracking" else formatters.format_rate(value)


def _name_metric(metric: str) -> Message | str:
    return Message(f"monitor.metric_{metric}") if metric in _ACCOUNT_METRICS else metric


def describe_forecast(forecast: MonthForecast) -> str:
    def format_amount(value: float | None) -> str:
        return formatters.format_money(value, forecast.currency)

    def format_bounds(estimate: Estimate, *, is_money: bool) -> dict[str, str]:
        return {name: format_amount(value) if is_money else f"{value:,.0f}" for name, value in vars(estimate).items()}

    period = formatters.format_period(forecast.first_day, forecast.last_day)
    scope, to_date = describe_scope("campaign", forecast.campaign, None), format_amount(forecast.spend_to_date)
    if not forecast.is_informative and not forecast.budget:
        return translate("monitor.month_uncertain", period=period, scope=scope, to_date=to_date)
    spend = format_bounds(forecast.spend, is_money=True)
    sentences = [Message("monitor.month_spend", period=period, scope=scope, to_date=to_date, **spend)]
    if forecast.conversions:
        results = forecast.result_type or Message("monitor.conversions")
        conversions = format_bounds(forecast.conversions, is_money=False)
        to_date = formatters.format_count(forecast.conversions_to_date)
        sentences.append(Message("monitor.month_conversions", results=results, to_date=to_date, **conversions))
    if forecast.budget:
        code = "monitor.pace_spent" if forecast.spend_to_date >= forecast.budget else f"monitor.pace_{forecast.pace}"
        parameters = {
            "budget": format_amount(forecast.budget),
            "difference": format_amount(abs(forecast.spend.value - forecast.budget)),
            "daily": format_amount(forecast.daily_spend_for_budget),
            "day_count": forecast.remaining_day_count,
            "probability": formatters.format_probability(forecast.overspend_probability or 0),
        }
        sentences.append(Message(code, **parameters))
        if forecast.first_day.day > 1:
            sentences.append(Message("monitor.month_incomplete", day=formatters.format_date(forecast.first_day)))
    return translate("core.separator_sentence").join(map(str, sentences))


def name_state(state: State) -> str:
    parts = [
        translate(
            f"monitor.state_{'very_' * (abs(deviation) >= _MIN_STRONG_DEVIATION)}{'high' if deviation > 0 else 'low'}",
            metric=_name_metric(metric),
        )
        for metric, deviation in state.deviations
    ]
    return translate("core.separator_list").join(parts) or translate("monitor.state_usual")


def describe_warning(summary: StateSummary, warning: StateWarning) -> Message:
    return Message(
        "monitor.warning",
        hours=summary.segment_hours,
        probability=formatters.format_probability(warning.probability),
        base_rate=formatters.format_probability(warning.base_rate),
        previous=name_state(summary.states[summary.previous_state]),
        current=name_state(summary.states[summary.current_state]),
        event_count=warning.event_count,
        transition_count=warning.transition_count,
    )


def describe_account_event(event: AccountEvent) -> Message:
    since, decline, scope = event.since, -event.change, describe_scope("campaign", event.campaign, event.account)
    if event.kind != "tracking":
        code = "monitor.campaign_drop" if event.campaign else "monitor.account_drop"
        return Message(code, since=since, rate=Message(f"monitor.rate_{event.kind}"), decline=decline, scope=scope)
    if event.until:
        return Message("monitor.past_outage", since=since, until=event.until, scope=scope, decline=decline)
    if decline > _TOTAL_DECLINE_THRESHOLD:
        return Message("monitor.tracking_outage", since=since, scope=scope)
    return Message("monitor.tracking_drop", since=since, scope=scope, decline=decline)


def describe_fatigue(fatigue: FatigueResult) -> Message:
    """Return a clause about an ad that has a `fatigued_metric`."""
    rate = Message(f"monitor.rate_{fatigue.fatigued_metric}")
    if fatigue.decline > _TOTAL_DECLINE_THRESHOLD:
        return Message("monitor.total_fatigue", rate=rate)
    if (rise := fatigue.frequency_change or 0) > MIN_FREQUENCY_RISE:
        return Message("monitor.fatigue_with_frequency", rate=rate, decline=fatigue.decline, rise=rise)
    return Message("monitor.fatigue", rate=rate, decline=fatigue.decline)
