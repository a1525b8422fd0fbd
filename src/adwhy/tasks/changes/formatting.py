"""Formats of a comparison's amounts, rates and periods."""

from adwhy.core.messages import translate
from adwhy.rendering import formatters
from adwhy.tasks.changes.results import Factor, PeriodComparison, PeriodTotals


def format_metric(comparison: PeriodComparison, value: float | None) -> str:
    if comparison.metric == "cpa" or value is None:
        return formatters.format_money(value, comparison.currency, exact=True)
    return f"{value:,.2f}"


def format_contribution(comparison: PeriodComparison, value: float | None) -> str:
    if value is None:
        return "–"
    magnitude, zero = (format_metric(comparison, amount) for amount in (round(abs(value), 2), 0))
    return ("±" if magnitude == zero else "+" if value > 0 else "−") + magnitude


def format_sum(comparison: PeriodComparison, stage: str, value: float | None) -> str:
    if stage in ("spend", "revenue") or value is None:
        return formatters.format_money(value, comparison.currency, exact=True)
    return formatters.format_exact_number(value)


def format_period(totals: PeriodTotals) -> str:
    return formatters.format_period(totals.first_day, totals.last_day)


def format_transition(before: str, after: str) -> str:
    return f"{before} → {after}"


def format_ratio_change(before: float | None, after: float | None) -> str:
    return formatters.format_relative_change(after / before - 1) if before and after is not None else "–"


def format_factor_name(factor: Factor) -> str:
    return translate(f"changes.rate_{factor.upstream}_to_{factor.downstream}")


def compute_factor_level(factor: Factor, totals: PeriodTotals) -> float | None:
    """Return the rate as platforms show it: spend is a cost per event, or per 1,000 impressions."""
    if factor.upstream != "spend" or factor.downstream == "revenue":
        return totals.compute_ratio(factor.downstream, factor.upstream)
    cost = totals.compute_ratio("spend", factor.downstream)
    return cost and cost * (1000 if factor.downstream == "impressions" else 1)


def format_factor_level(comparison: PeriodComparison, factor: Factor, totals: PeriodTotals) -> str:
    level, stages = compute_factor_level(factor, totals), {factor.upstream, factor.downstream}
    if stages == {"spend", "revenue"}:
        return format_metric(comparison, level)
    if stages & {"spend", "revenue"}:
        return formatters.format_money(level, comparison.currency, exact=True)
    return formatters.format_rate(level)
