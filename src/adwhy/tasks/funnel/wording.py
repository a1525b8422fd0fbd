"""Sentences about one ad's funnel."""

from collections.abc import Iterable

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_count, format_money, format_rate
from adwhy.rendering.period_totals import format_cost_cells, format_totals_period
from adwhy.tasks.funnel.results import AdFunnel, FunnelStep

_LOW_RATE = 0.1


def get_step_label(name: str) -> Message:
    return Message(f"funnel.step_{name}")


def format_step_rate(rate: float | None) -> str:
    return format_rate(rate) if rate is None or rate < _LOW_RATE else f"{rate:.1%}"


def describe_weakest_step(ad: AdFunnel) -> Message:
    if (step := ad.get_step(ad.weakest_step)) is None:
        return Message("funnel.no_weak_step")
    return Message(
        "funnel.weakest_step",
        step=get_step_label(step.name),
        rate=format_step_rate(step.rate),
        peer_rate=format_step_rate(step.peer_rate),
        count=format_count(step.count),
        base_count=format_count(step.base_count),
    )


def describe_advice(ad: AdFunnel) -> list[Message]:
    """Return what to try for the weakest step, or nothing if no step is weak."""
    if ad.weakest_step is None:
        return []
    hold_step = ad.get_step("hold")
    has_good_hold = hold_step is not None and hold_step.ratio is not None and hold_step.ratio.value >= 1
    key = "hook_with_good_hold" if ad.weakest_step == "hook" and has_good_hold else ad.weakest_step
    advice = [Message(f"funnel.advice_{key}")]
    if ad.has_lower_cpa:
        advice.append(Message("funnel.lower_cpa", peer_cpa=format_money(ad.peer_cpa, ad.totals.currency)))
    return advice


def describe_totals(ad: AdFunnel) -> str:
    spend, conversions, cpa = format_cost_cells(ad.totals)
    totals = Message("funnel.totals", spend=spend, conversions=conversions, cpa=cpa)
    return " · ".join(filter(None, [format_totals_period(ad.totals), str(totals)]))


def describe_context(ad: AdFunnel) -> str:
    """Name the comparable ads, and give the frequency."""
    parts = [Message(f"funnel.peers_{ad.peer_scope}", count=ad.peer_count)]
    if ad.frequency is not None:
        code = "funnel.row_frequency" if ad.is_frequency_per_row else "funnel.frequency"
        parts.append(Message(code, frequency=ad.frequency))
    if not ad.is_running:
        parts.append(Message("funnel.not_running"))
    return " · ".join(map(str, parts))


def describe_definitions(steps: Iterable[FunnelStep]) -> list[Message]:
    """Define each distinct step by the counts that it divides."""
    definitions = dict.fromkeys((step.name, step.count_role, step.base_role) for step in steps)
    return [
        Message(
            "funnel.definition",
            step=get_step_label(name),
            count=Message(f"funnel.role_{count_role}"),
            base=Message(f"funnel.role_{base_role}"),
        )
        for name, count_role, base_role in definitions
    ]
