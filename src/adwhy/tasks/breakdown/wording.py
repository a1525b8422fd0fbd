"""The sentences and cell texts that the command and the report share."""

from datetime import date

from adwhy.core.messages import Message, translate
from adwhy.core.results import Estimate
from adwhy.data.appeals import APPEAL_TAGS, describe_appeal
from adwhy.data.name_tags import describe_tag
from adwhy.rendering.formatters import (
    format_count,
    format_money,
    format_period,
    format_quoted_text,
    format_rate,
    format_relative_change,
)
from adwhy.rendering.view import Text
from adwhy.tasks.breakdown.dimensions import PERIODS, WEEKDAYS
from adwhy.tasks.breakdown.results import RATIO_BY_METRIC, TOP_AD_COUNT, Breakdown, BreakdownResult, Finding, Group

_BUILT_IN_DIMENSIONS = (*PERIODS, "campaign", "ad_set", "ad", "platform")
_MIN_CONCENTRATED_CONVERSION_COUNT = 100
_MAX_NAMED_EFFECT_COUNT = 2


def format_dimensions(names: tuple[str, ...]) -> str:
    return " × ".join(
        translate(f"breakdown.dimension_{name}") if name in _BUILT_IN_DIMENSIONS else str(describe_tag(name))
        for name in names
    )


def format_group(group: Group, names: tuple[str, ...]) -> str:
    labels = [
        translate(f"breakdown.weekday_{value.lower()}")
        if name == "weekday" and value in WEEKDAYS
        else str(describe_appeal(value))
        if name in APPEAL_TAGS and value
        else value or translate("breakdown.no_value")
        for name, value in zip(names, group.values, strict=True)
    ]
    return " / ".join(labels) + (f" ({group.result_type})" if group.result_type else "")


def format_metric(metric: str, value: float | None, currency: str | None) -> str:
    if RATIO_BY_METRIC[metric].is_cost:
        return "∞" if value is None else format_money(value, currency)
    return f"{value:.2f}" if metric == "roas" else format_rate(value)


def format_metric_interval(metric: str, estimate: Estimate, currency: str | None) -> str:
    low, high = (format_metric(metric, bound, currency) for bound in (estimate.low, estimate.high))
    return translate("rendering.interval", low=low, high=high)


def format_lift_interval(lift: Estimate) -> str:
    low, high = (format_relative_change(bound or 0) for bound in (lift.low, lift.high))
    return translate("rendering.interval", low=low, high=high)


def select_main_metric(result: BreakdownResult) -> str | None:
    """Return the CPA, else the best substitute that the export has."""
    metrics = {metric for breakdown in result.breakdowns for group in breakdown.groups for metric in group.metrics}
    return next((metric for metric in ("cpa", "roas", "ctr", "cvr", "cpc") if metric in metrics), None)


def describe_period(first_day: date | None, last_day: date | None) -> Text:
    if first_day is None or last_day is None:
        return Message("breakdown.undated")
    return format_period(first_day, last_day)


def describe_totals(group: Group) -> list[Text]:
    """List the spend and conversions, or the counts that stand in for those that are unknown."""
    roles = (
        "impressions" if group.spend is None else "spend",
        "clicks" if group.conversions is None else "conversions",
    )
    return [
        Message(
            f"breakdown.total_{role}",
            count=total,
            value=format_money(total, group.currency) if role == "spend" else format_count(total),
        )
        for role in roles
        if (total := getattr(group, role)) is not None
    ]


def describe_comparison(breakdown: Breakdown, level: str) -> Message:
    within = level.replace("ad group", "ad_set") if breakdown.compared_within == "ad" else breakdown.compared_within
    scope = Message(f"breakdown.within_{within}")
    return Message("breakdown.compared_by_format" if breakdown.is_format_matched else "breakdown.compared", scope=scope)


def describe_finding(finding: Finding) -> Message:
    """Name the most important differences, and say so if they do not include the CPA."""
    group = finding.group
    differences: list[Text] = [
        Message(
            "breakdown.higher" if effect.lift.value > 0 else "breakdown.lower",
            metric=Message(f"breakdown.metric_{effect.metric}"),
            size=abs(effect.lift.value),
            interval=format_lift_interval(effect.lift),
        )
        for effect in finding.effects[:_MAX_NAMED_EFFECT_COUNT]
    ]
    has_unclear_cost = group.get_effect("cpa") is not None and finding.effect.metric != "cpa"
    return Message(
        "breakdown.finding_with_unclear_cost" if has_unclear_cost else "breakdown.finding",
        dimension=format_dimensions(finding.dimensions),
        group=format_quoted_text(format_group(group, finding.dimensions), max_length=120),
        differences=differences,
        totals=describe_totals(group),
        period=describe_period(finding.first_day, finding.last_day),
    )


def describe_concentration(groups: list[Group], names: tuple[str, ...]) -> list[Message]:
    """Name the groups whose low CPA comes from a few ads, which is why they may show no effect."""
    return [
        Message(
            "breakdown.concentrated",
            group=format_quoted_text(format_group(group, names)),
            top_count=TOP_AD_COUNT,
            count=group.ads,
            conversion_share=conversion_share,
            spend_share=group.top_spend_share,
        )
        for group in groups
        if (group.conversions or 0) >= _MIN_CONCENTRATED_CONVERSION_COUNT
        and (conversion_share := group.top_conversion_share or 0) > max(0.5, 2 * (group.top_spend_share or 1))
    ]


def describe_no_findings(result: BreakdownResult) -> Message:
    has_effects = any(group.effects for breakdown in result.breakdowns for group in breakdown.groups)
    return Message("breakdown.no_findings" if has_effects else "breakdown.too_few_ads")
