"""Summarize one client's report, and order the clients by money at risk."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date

from adwhy.clients.results import Amounts, ClientSummary, ExchangeRates
from adwhy.core.messages import Message
from adwhy.reporting.api import Report
from adwhy.tasks.decide import DecisionDetails, count_actions, list_limitations
from adwhy.tasks.monitor import describe_account_event
from adwhy.tasks.scorecard.results import SPEND_ACTIONS

_RISK_ACTIONS = ("stop", "reduce", "review", "refresh")
_UNJUDGED_REASONS = ("short_period", "insufficient_spend", "unmeasured", "no_reference")
_MAX_DECISION_COUNT = 3
_MAX_DATA_AGE_DAYS = 7


def summarize_report(summary: ClientSummary, report: Report, today: date) -> ClientSummary:
    """Return `summary` with the report's figures."""
    details = report.details
    last_day, alerts = details.inspection.last_day, []
    if last_day and (age_days := (today - last_day).days) > _MAX_DATA_AGE_DAYS:
        alerts.append(Message("clients.old_data", day_count=age_days))
    summary = replace(summary, last_day=last_day, alerts=tuple(alerts))
    if changes := details.changes:
        before, after = (totals.compute_metric(changes.metric) for totals in (changes.before, changes.after))
        if before and after is not None:
            after = changes.completeness.projected_value or after
            summary = replace(summary, metric=changes.metric, metric_change=after / before - 1)
    if details.scorecard and (advised := details.scorecard.weeks[0].select_outcomes(*SPEND_ACTIONS)):
        summary = replace(summary, followed_counts=(sum(bool(item.is_followed) for item in advised), len(advised)))
    if details.decide is None:
        return replace(summary, alerts=(*summary.alerts, Message("clients.no_decisions")))
    return _add_decisions(summary, details.decide)


def _add_decisions(summary: ClientSummary, details: DecisionDetails) -> ClientSummary:
    decisions = details.decisions
    at_risk = [decision for decision in decisions if decision.action in _RISK_ACTIONS and decision.money_at_risk]
    is_judged = any(decision.weekly_spend and decision.reason_code not in _UNJUDGED_REASONS for decision in decisions)
    alerts = [describe_account_event(event) for event in details.events if not event.until]
    return replace(
        summary,
        weekly_spend=sum_amounts({decision.currency: decision.weekly_spend or 0} for decision in decisions),
        money_at_risk=sum_amounts({item.currency: item.money_at_risk or 0} for item in at_risk) if is_judged else None,
        has_target=any(decision.target for decision in decisions),
        action_counts=count_actions(details),
        riskiest_decisions=tuple(at_risk[:_MAX_DECISION_COUNT]),
        alerts=(*alerts, *summary.alerts, *(() if is_judged else list_limitations(details))),
    )


def sum_amounts(all_amounts: Iterable[Amounts]) -> Amounts:
    totals: dict[str | None, float] = {}
    for amounts in all_amounts:
        for currency, amount in amounts.items():
            totals[currency] = totals.get(currency, 0) + amount
    return {currency: total for currency, total in totals.items() if total}


def compute_risk_share(summary: ClientSummary) -> float:
    """Return the largest share of a currency's weekly spend that is at risk."""
    amounts = (summary.money_at_risk or {}).items()
    return max((amount / summary.weekly_spend[currency] for currency, amount in amounts), default=0)


def convert_money_at_risk(summaries: Sequence[ClientSummary], rates: ExchangeRates) -> list[float] | None:
    """Return each client's money at risk in one currency, or None if the amounts cannot be compared."""
    all_amounts = [summary.money_at_risk or {} for summary in summaries]
    currencies = sum_amounts(all_amounts).keys()
    # Two unstated currencies may differ.
    if len(currencies) <= 1 and sum(None in amounts for amounts in all_amounts) <= 1:
        return [sum(amounts.values()) for amounts in all_amounts]
    values = [value for amounts in all_amounts if (value := rates.convert(amounts)) is not None]
    return values if len(values) == len(summaries) else None


def rank_clients(summaries: Sequence[ClientSummary], rates: ExchangeRates) -> list[ClientSummary]:
    """Sort by money at risk or, if the amounts cannot be compared, by its share of spend. Unknown amounts go last."""
    values = convert_money_at_risk(summaries, rates) or list(map(compute_risk_share, summaries))
    pairs = sorted(zip(values, summaries, strict=True), key=lambda pair: (pair[1].money_at_risk is None, -pair[0]))
    return [summary for _, summary in pairs]
