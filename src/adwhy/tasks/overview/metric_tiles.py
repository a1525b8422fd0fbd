"""The tiles that show an account's totals, in the report and in the workbench."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from adwhy.core.messages import Message
from adwhy.rendering import formatters

DISPLAYED_METRICS = ("spend", "impressions", "clicks", "ctr", "conversions", "cpa", "revenue")

MetricValues = Mapping[str, float | None]


class MetricTile(NamedTuple):
    label: str
    total_text: str
    last_week_text: str | None
    weekly_values: list[float | None]


def get_metric_label(metric: str) -> Message:
    return Message(f"overview.metric_{metric}")


def build_metric_tiles(
    totals: MetricValues, currency: str | None, weekly_totals: Sequence[MetricValues]
) -> list[MetricTile]:
    """Build a tile for each known metric. `cpa` must be given, since it omits spend with unknown conversions."""
    totals, weeks = _add_click_rate(totals), list(map(_add_click_rate, weekly_totals))
    return [
        MetricTile(
            str(get_metric_label(metric)),
            _format_metric(metric, totals[metric], currency, is_total=True),
            _format_metric(metric, weeks[-1].get(metric), currency) if weeks else None,
            [week.get(metric) for week in weeks],
        )
        for metric in DISPLAYED_METRICS
        if totals.get(metric) is not None
    ]


def _format_metric(metric: str, value: float | None, currency: str | None, *, is_total: bool = False) -> str:
    """A total of money keeps its decimals, so that it can be compared with the platform's."""
    if metric in ("spend", "revenue", "cpa"):
        return formatters.format_money(value, currency, exact=is_total and metric != "cpa")
    return formatters.format_rate(value) if metric == "ctr" else formatters.format_count(value)


def _add_click_rate(totals: MetricValues) -> MetricValues:
    return {**totals, "ctr": formatters.compute_optional_ratio(totals.get("clicks"), totals.get("impressions"))}
