"""A comparison as the object that `--json` prints."""

from dataclasses import asdict
from typing import Any

from adwhy.tasks.changes.results import Contribution, PeriodComparison, PeriodTotals

_FACTORS_BY_METRIC = {"cpa": ("cpm", "ctr", "cvr"), "roas": ("cpm", "ctr", "cvr", "order_value")}


def build_comparison_record(comparison: PeriodComparison) -> dict[str, Any]:
    """A factor that the data cannot separate is 0, and `factor_rates` shows which rate includes it."""
    factors = {name: factor.contribution for name, factor in comparison.factors.items()}
    absent_factor = Contribution(None if comparison.change.value is None else 0.0)
    completeness = comparison.completeness
    partial_day = completeness.partial_day and completeness.partial_day.isoformat()
    outage_days = [day.isoformat() for day in completeness.outage_days]
    parts = {"change": comparison.change, **factors, **comparison.sources}
    return {
        "metric": comparison.metric,
        "currency": comparison.currency,
        "result_type": comparison.result_type,
        "before": _build_period_record(comparison.before),
        "after": _build_period_record(comparison.after),
        "change": comparison.change.value,
        "factors": {name: factors.get(name, absent_factor).value for name in _FACTORS_BY_METRIC[comparison.metric]},
        "factor_rates": {name: [factor.upstream, factor.downstream] for name, factor in comparison.factors.items()},
        "sources": {name: contribution.value for name, contribution in comparison.sources.items()},
        "uncertainty": {name: asdict(contribution) for name, contribution in parts.items()},
        "completeness": asdict(completeness) | {"partial_day": partial_day, "outage_days": outage_days},
        "exclusions": list(map(asdict, comparison.exclusions)),
        "campaigns": comparison.campaigns.to_dicts(),
        "ads": comparison.ads.to_dicts(),
    }


def _build_period_record(totals: PeriodTotals) -> dict[str, Any]:
    cost_per_impression = totals.compute_ratio("spend", "impressions")
    return {
        "first_day": totals.first_day.isoformat(),
        "last_day": totals.last_day.isoformat(),
        **totals.sums,
        "cpa": totals.compute_metric("cpa"),
        "roas": totals.compute_metric("roas"),
        "cpm": cost_per_impression and 1000 * cost_per_impression,
        "ctr": totals.compute_ratio("clicks", "impressions"),
        "cvr": totals.compute_ratio("conversions", "clicks"),
        "order_value": totals.compute_ratio("revenue", "conversions"),
    }
