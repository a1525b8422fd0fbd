"""Sentences about decisions: each ad's reason, and the summary of them all."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import get_args

from adwhy.core.messages import Message, translate
from adwhy.rendering.formatters import compute_optional_ratio, format_count, format_date, format_money
from adwhy.tasks.decide.results import Action, Decision, DecisionDetails, ExpectedGain, TrackRecord
from adwhy.tasks.monitor import describe_fatigue

_MAX_LISTED_NAME_COUNT = 5
_CUT_ACTIONS = ("stop", "reduce")
_DEEP_CUT_SHARE, _TARGET_TOLERANCE = 0.5, 0.05


def get_action_label(action: Action) -> Message:
    return Message(f"decide.action_{action}")


def format_metric(decision: Decision, value: float | None) -> str:
    """Format `value` as the decision's CPA or ROAS."""
    return f"{value:.2f}" if decision.metric == "roas" and value is not None else format_money(value, decision.currency)


def describe_decision(decision: Decision) -> str:
    sentences = []
    reference = ""
    if (expected := decision.expected) and decision.reason_code != "tracking_outage":
        value, low, high = (format_metric(decision, bound) for bound in (expected.value, expected.low, expected.high))
        sentences.append(translate(f"decide.expected_{decision.metric}", value=value, low=low, high=high))
    if decision.target:
        reference = translate("decide.target", amount=format_metric(decision, decision.target))
    elif decision.peer_value:
        reference = translate("decide.peers", amount=format_metric(decision, decision.peer_value))
    if decision.reason_code != "fatigued":
        sentences.append(translate(f"decide.reason_{decision.reason_code}", reference=reference))
    if decision.fatigue.fatigued_metric:
        fatigue = translate("decide.fatigue", change=describe_fatigue(decision.fatigue))
        sentences.insert(0 if decision.reason_code == "fatigued" else len(sentences), fatigue)
    return translate("decide.sentence_separator").join([*sentences, *_describe_recent_totals(decision)])


def _describe_recent_totals(decision: Decision) -> Iterator[str]:
    recent = decision.recent
    result = recent.revenue if decision.metric == "roas" else recent.conversions
    if recent.spend and result is not None:
        day_count = (recent.last_day - recent.first_day).days + 1 if recent.first_day and recent.last_day else None
        yield translate(
            f"decide.recent_{decision.metric}",
            period=translate("decide.last_days", count=day_count) if day_count else translate("decide.whole_file"),
            spend=format_money(recent.spend, decision.currency),
            revenue=format_money(result, decision.currency),
            conversions=format_count(result),
            count=result,
        )


def count_actions(details: DecisionDetails) -> dict[Action, int]:
    """Count the actions that occur, in the order of display."""
    counts = Counter(decision.action for decision in details.decisions)
    return {action: counts[action] for action in get_args(Action) if counts[action]}


def list_limitations(details: DecisionDetails) -> Iterator[Message]:
    """Yield why most spend is cut, and why nothing could be judged or else which ads have no target."""
    if deep_cut := describe_deep_cut(details):
        yield deep_cut
    decisions = details.decisions
    reason_codes = {decision.reason_code for decision in decisions}
    if not decisions:
        yield Message("decide.nothing_running")
    elif details.missing_metric:
        yield Message(f"decide.missing_{details.missing_metric}")
    elif reason_codes <= {"short_period", "insufficient_spend", "unmeasured"}:
        cause = next(code for code in ("short_period", "insufficient_spend", "unmeasured") if code in reason_codes)
        yield Message(f"decide.unjudged_{cause}", day_count=details.day_count)
    elif all(decision.target is None for decision in decisions):
        yield Message("decide.no_target")
    elif untargeted := [decision for decision in decisions if decision.target is None]:
        targeted = [decision for decision in decisions if decision.target is not None]
        yield Message(
            "decide.partial_target",
            targeted=_name_groups(targeted),
            count=len(untargeted),
            names=_name_groups(untargeted),
        )


def describe_deep_cut(details: DecisionDetails) -> Message | None:
    """Say why most spend is cut although the ads together meet their one target. Return None in any other case."""
    decisions = [item for item in details.decisions if item.target and item.weekly_spend and item.recent.spend]
    if len({(item.metric, item.target, item.currency) for item in decisions}) != 1:
        return None
    first, spend = decisions[0], sum(item.weekly_spend or 0 for item in decisions)
    cut_share = 1 - sum(item.suggested_weekly_spend or 0 for item in decisions) / spend
    cut, kept = ([item for item in decisions if (item.action in _CUT_ACTIONS) == is_cut] for is_cut in (True, False))
    total_value, cut_value, kept_value = map(_compute_recent_metric, (decisions, cut, kept))
    if cut_share <= _DEEP_CUT_SHARE or not total_value or not cut_value or not kept_value or not first.target:
        return None
    cost_ratio = first.target / total_value if first.metric == "roas" else total_value / first.target
    if cost_ratio > 1 + _TARGET_TOLERANCE:
        return None
    return Message(
        "decide.deep_cut",
        metric=first.metric.upper(),
        share=cut_share,
        count=len(cut),
        total=format_metric(first, total_value),
        cut=format_metric(first, cut_value),
        kept=format_metric(first, kept_value),
    )


def _compute_recent_metric(decisions: list[Decision]) -> float | None:
    spend = sum(item.recent.spend or 0 for item in decisions)
    if decisions and decisions[0].metric == "roas":
        return compute_optional_ratio(sum(item.recent.revenue or 0 for item in decisions), spend)
    return compute_optional_ratio(spend, sum(item.recent.conversions or 0 for item in decisions))


def _name_groups(decisions: list[Decision]) -> list[str]:
    names = dict.fromkeys(decision.result_type or decision.campaign or decision.label for decision in decisions)
    return list(names)[:_MAX_LISTED_NAME_COUNT]


def describe_gain(gain: ExpectedGain) -> Message:
    def format_amount(value: float | None) -> str:
        return ("−" if value and value < 0 else "") + format_money(abs(value or 0), gain.currency)

    message = partial(
        Message,
        spend=format_amount(gain.weekly_spend),
        suggested=format_amount(gain.suggested_weekly_spend),
        gain=format_amount(gain.gain.value),
        low=format_amount(gain.gain.low),
        high=format_amount(gain.gain.high),
    )
    unspent = gain.budget - gain.suggested_weekly_spend
    if unspent > 0.01 * gain.budget:
        return message("decide.gain_with_unspent", unspent=format_amount(unspent))
    return message("decide.gain")


def describe_record(record: TrackRecord | None) -> Message:
    if record is None:
        return Message("decide.no_record")
    return Message(
        "decide.record_at_average" if record.uses_average_cpa else "decide.record",
        first_day=format_date(record.first_day),
        last_day=format_date(record.last_day),
        avoided=record.avoided_share,
        rule_avoided=record.rule_avoided_share,
    )
