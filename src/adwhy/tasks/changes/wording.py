"""Sentences about a comparison: what happened, why, and what limits it."""

import polars as pl

from adwhy.core.messages import Message
from adwhy.rendering import formatters
from adwhy.tasks.changes import formatting
from adwhy.tasks.changes.results import Contribution, PeriodComparison

_MIN_RELATIVE_CHANGE = 0.005
_MIN_EXPLAINED_CHANGE = 0.05
"""A smaller relative change within the usual noise gets no sentence about its causes."""
_MIN_MENTIONED_SHARE = 0.25
"""An ad is mentioned if it accounts for this share of the change."""
_MIN_OFFSETTING_SHARE = 0.5
"""A part in the opposite direction is mentioned if it is this large, relative to the change."""


def get_metric_name(comparison: PeriodComparison) -> str:
    return comparison.metric.upper()


def is_improvement(comparison: PeriodComparison, contribution: float) -> bool:
    return (contribution < 0) == (comparison.metric == "cpa")


def describe_change(comparison: PeriodComparison) -> list[Message]:
    """Say what happened, with both periods' dates, spend and outcomes, and whether it exceeds the usual noise."""
    outcome = "conversions" if comparison.metric == "cpa" else "revenue"
    periods = {"before": comparison.before, "after": comparison.after}
    parameters: dict[str, object] = {"metric": get_metric_name(comparison)}
    for name, totals in periods.items():
        parameters[name] = formatting.format_metric(comparison, totals.compute_metric(comparison.metric))
        parameters[f"{name}_period"] = formatting.format_period(totals)
        parameters[f"{name}_sums"] = Message(
            f"changes.sums_{outcome}",
            spend=formatting.format_sum(comparison, "spend", totals.sums["spend"]),
            outcome=formatting.format_sum(comparison, outcome, totals.sums[outcome]),
            count=totals.sums[outcome],
        )
    before, after = (totals.compute_metric(comparison.metric) for totals in periods.values())
    if before is None or after is None:
        return [Message("changes.headline_undefined", **parameters)]
    relative_change = after / before - 1 if before else None
    if relative_change is None or abs(relative_change) < _MIN_RELATIVE_CHANGE:
        direction = "neutral"
    else:
        direction = "rose" if relative_change > 0 else "fell"
    verdict = {True: "unusual", False: "usual", None: "unknown"}[comparison.change.is_unusual]
    headline = Message(f"changes.headline_{direction}", share=abs(relative_change or 0), **parameters)
    return [headline, Message(f"changes.verdict_{verdict}")]


def describe_causes(comparison: PeriodComparison) -> list[Message]:
    """Name the largest factor, source and ad in the direction of the change, and what offsets them."""
    change, before = comparison.change.value, comparison.before.compute_metric(comparison.metric)
    if change is None:
        return []
    is_changed = bool(comparison.change.is_unusual) or abs(change) > _MIN_EXPLAINED_CHANGE * (before or 0)
    factors = sorted(comparison.factors.values(), key=lambda factor: -(factor.contribution.value or 0) * change)
    sentences = []
    for index, factor in enumerate(factors):
        is_largest, part = is_changed and index == 0, factor.contribution
        if len(factors) > 1 and (is_largest or part.is_unusual or (is_changed and _is_offsetting(part, change))):
            role = "largest" if is_largest else "adding" if (part.value or 0) * change > 0 else "offsetting"
            sentences.append(
                Message(
                    f"changes.factor_{role}",
                    name=formatting.format_factor_name(factor),
                    before=formatting.format_factor_level(comparison, factor, comparison.before),
                    after=formatting.format_factor_level(comparison, factor, comparison.after),
                    contribution=formatting.format_contribution(comparison, part.value),
                    metric=get_metric_name(comparison),
                )
            )
    return sentences + (_describe_origin(comparison, change) if is_changed and len(comparison.ads) > 1 else [])


def _is_offsetting(part: Contribution, change: float) -> bool:
    return -(part.value or 0) / change >= _MIN_OFFSETTING_SHARE


def _describe_origin(comparison: PeriodComparison, change: float) -> list[Message]:
    sources = sorted(comparison.sources.items(), key=lambda item: (item[1].value or 0) * change)
    (opposite_source, opposite_part), *_, (source, part) = sources
    sentences = [
        Message(
            f"changes.origin_{source}",
            units=describe_units(comparison),
            contribution=formatting.format_contribution(comparison, part.value),
            change=formatting.format_contribution(comparison, change),
        )
    ]
    if _is_offsetting(opposite_part, change):
        sentences.append(
            Message(
                f"changes.offsetting_{opposite_source}",
                contribution=formatting.format_contribution(comparison, opposite_part.value),
            )
        )
    leading_ads = comparison.ads.filter(pl.col("contribution") / change >= _MIN_MENTIONED_SHARE)
    for label, contribution in leading_ads.select("label", "contribution").head(1).rows():
        contribution_text = formatting.format_contribution(comparison, contribution)
        sentences.append(Message("changes.leading_ad", name=label, contribution=contribution_text))
    return sentences


def describe_units(comparison: PeriodComparison) -> Message:
    """Return the plural noun for the rows of `ads`."""
    return Message(f"changes.units_{comparison.level.replace(' ', '_')}")


def describe_lag(comparison: PeriodComparison) -> Message | None:
    completeness = comparison.completeness
    if not completeness.lag_day_count:
        return None
    if completeness.projected_value is None:
        return Message("changes.lag", count=completeness.lag_day_count)
    return Message(
        "changes.lag_projected",
        count=completeness.lag_day_count,
        metric=get_metric_name(comparison),
        value=formatting.format_metric(comparison, completeness.projected_value),
    )


def describe_outage(comparison: PeriodComparison) -> Message | None:
    if not (days := comparison.completeness.outage_days):
        return None
    return Message("changes.outage", count=len(days), day=formatters.format_date(days[0]))


def list_caveats(comparison: PeriodComparison) -> list[Message]:
    completeness, after, units = comparison.completeness, comparison.after, describe_units(comparison)
    caveats = [describe_outage(comparison), describe_lag(comparison)]
    if comparison.is_shortened:
        caveats.append(Message("changes.shortened", count=after.day_count))
    if day := completeness.partial_day:
        treatment = "included" if day <= after.last_day else "excluded"
        caveats.append(Message(f"changes.partial_day_{treatment}", day=formatters.format_date(day)))
    if completeness.truncated_ad_count:
        caveats.append(Message("changes.truncated_files", count=completeness.truncated_ad_count, units=units))
    caveats += [
        Message(
            f"changes.excluded_{exclusion.reason}",
            spend=formatters.format_money(exclusion.spend, exclusion.currency, exact=True),
            currency=comparison.currency or "–",
            result_type=comparison.result_type or Message("changes.stage_conversions"),
        )
        for exclusion in comparison.exclusions
    ]
    return list(filter(None, caveats))
