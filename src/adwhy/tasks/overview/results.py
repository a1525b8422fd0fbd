"""The result of the `overview` task."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from adwhy.tasks.decide import Decision


@dataclass(frozen=True)
class AdPreview:
    """The texts and the thumbnail that identify an ad to a reader."""

    texts: tuple[str, ...]
    thumbnail: bytes | None = field(repr=False)
    """A small JPEG."""


@dataclass(frozen=True)
class MetricTrend:
    metric: Literal["ctr", "impressions", "spend", "clicks"]
    daily_values: tuple[float | None, ...]
    """Up to the last complete day. None on a day without delivery."""
    overall_value: float | None
    """The rate, or the sum, over all those days."""
    clicks: float
    impressions: float
    """The sums behind a click rate."""


@dataclass(frozen=True)
class RunningAd:
    decision: Decision
    preview: AdPreview
    trend: MetricTrend | None
    """None without daily rows."""


@dataclass(frozen=True)
class AdTotals:
    """The metrics of an ad over the whole period, or of a campaign or account in an export at that level."""

    ad_index: int | None
    """That of its `Decision`. None if no decisions were made, or its rows identify no ad."""
    name: str
    label: str
    """Its name, made distinct from every other ad's."""
    ad_id: str | None
    campaign: str | None
    ad_set: str | None
    currency: str | None
    preview: AdPreview | None
    """None for an ad that the page does not list."""
    totals: dict[str, float | None]
    measured_spend: float
    """The spend of the rows whose conversions are known."""
    cost_per_conversion: float | None
    result_type: str | None
    """What its conversions count, where ads differ in that."""


@dataclass(frozen=True)
class Overview:
    weekly_totals: dict[date, dict[str, float]]
    """The account's metrics in each recent complete week, by its last day. Empty without daily rows."""
    trend_period: tuple[date, date] | None
    """The first and last day of each `MetricTrend`."""
    running_ads: tuple[RunningAd, ...]
    """The first decisions of each action, in their order."""
    ad_totals: tuple[AdTotals, ...]
    """In descending order of spend. Empty if a forecast lists the running ads."""
