"""The subject of each item of a brief, and the sentences of its evidence."""

from adwhy.core.messages import Message, translate
from adwhy.data.name_tags import describe_tag
from adwhy.data.period_totals import PeriodTotals
from adwhy.rendering.formatters import format_count, format_money, format_period, format_quoted_text
from adwhy.rendering.view import Text
from adwhy.tasks.breakdown import Finding, describe_finding
from adwhy.tasks.brief.results import Evidence, FatiguedAd, JudgedConcept, PastWinner, UntestedConcept, UntestedPair
from adwhy.tasks.decide import Decision, RecentTotals, describe_decision, format_metric
from adwhy.tasks.funnel import AdFunnel, describe_advice, describe_weakest_step
from adwhy.tasks.monitor import describe_fatigue


def get_subject(item: Evidence) -> str:
    match item:
        case Finding():
            return _name_values(item.dimensions, item.group.values)
        case UntestedPair():
            return _name_values(item.dimensions, item.values)
        case JudgedConcept() | PastWinner() | UntestedConcept():
            return item.concept.name
        case FatiguedAd():
            return item.decision.label
    return item.label


def describe_evidence(item: Evidence) -> str:
    return translate("core.separator_sentence").join(map(str, _list_sentences(item)))


def _name_values(dimensions: tuple[str, ...], values: tuple[str | None, ...]) -> str:
    return " × ".join(f"{describe_tag(name)}: {value}" for name, value in zip(dimensions, values, strict=True))


def _list_sentences(item: Evidence) -> list[Text]:
    match item:
        case Finding():
            return [describe_finding(item)]
        case Decision():
            return [describe_decision(item)]
        case FatiguedAd():
            fatigue = Message("decide.fatigue", change=describe_fatigue(item.decision.fatigue))
            return [fatigue, _describe_totals(item.decision.recent, item.decision.currency)]
        case AdFunnel():
            return [
                describe_weakest_step(item),
                *describe_advice(item),
                _describe_totals(item.totals, item.totals.currency),
            ]
        case JudgedConcept() | PastWinner() | UntestedConcept():
            totals = item.concept.totals
            return [_describe_concept(item), _describe_totals(totals, totals.currency)]
    (first, second), (first_count, second_count) = map(format_quoted_text, item.values), item.ad_counts
    return [Message("brief.no_pair", first=first, second=second, first_count=first_count, second_count=second_count)]


def _describe_concept(item: JudgedConcept | PastWinner | UntestedConcept) -> Message:
    if isinstance(item, JudgedConcept):
        return _describe_forecast(item)
    totals = item.concept.totals
    account_cpa = format_money(item.account_cpa, totals.currency)
    if isinstance(item, PastWinner):
        return Message("brief.past_winner", cpa=format_money(totals.cpa, totals.currency), account_cpa=account_cpa)
    return Message("brief.low_spend", cpa=account_cpa)


def _describe_forecast(item: JudgedConcept) -> Message:
    decision = item.decisions[0]
    value, low, high = (format_metric(decision, getattr(decision.expected, name)) for name in ("value", "low", "high"))
    amount = format_metric(decision, decision.target or decision.peer_value)
    forecast = Message(
        "brief.forecast",
        metric=decision.metric.upper(),
        value=value,
        low=low,
        high=high,
        reference=Message("decide.target" if decision.target else "decide.peers", amount=amount),
    )
    if item.running_ad_count == 1:
        return Message("brief.only_ad", forecast=forecast)
    return Message(
        "brief.several_ads",
        count=len(item.decisions),
        running_count=item.running_ad_count,
        name=format_quoted_text(decision.label),
        forecast=forecast,
    )


def _describe_totals(totals: PeriodTotals | RecentTotals, currency: str | None) -> Message:
    first_day, last_day = totals.first_day, totals.last_day
    return Message(
        "brief.totals",
        period=format_period(first_day, last_day) if first_day and last_day else Message("decide.whole_file"),
        spend=format_money(totals.spend, currency),
        conversions=format_count(totals.conversions),
        count=totals.conversions or 0,
    )
