"""The result of comparing two periods."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal

import polars as pl

from adwhy.tasks.changes.config import MetricName


@dataclass(frozen=True)
class PeriodTotals:
    first_day: date
    last_day: date
    sums: Mapping[str, float | None]
    """Spend, impressions, clicks, conversions and revenue. None is unknown."""

    @property
    def day_count(self) -> int:
        return (self.last_day - self.first_day).days + 1

    def compute_ratio(self, numerator: str, denominator: str) -> float | None:
        dividend, divisor = self.sums[numerator], self.sums[denominator]
        return dividend / divisor if dividend is not None and divisor else None

    def compute_metric(self, metric: MetricName) -> float | None:
        return self.compute_ratio("spend", "conversions") if metric == "cpa" else self.compute_ratio("revenue", "spend")


@dataclass(frozen=True)
class Contribution:
    """A part of the change, in the metric's unit, with its 90% interval."""

    value: float | None = None
    """None if the metric is undefined in a period."""
    low: float | None = None
    high: float | None = None
    is_unusual: bool | None = None
    """Whether it exceeds the account's usual noise. None if there is too little data to measure that."""


@dataclass(frozen=True)
class Factor:
    """The contribution of the rate of `downstream` per unit of `upstream`."""

    upstream: str
    downstream: str
    contribution: Contribution


@dataclass(frozen=True)
class Exclusion:
    """Spend in the two periods that no figure includes."""

    reason: Literal["currency", "result_type", "unknown"]
    currency: str | None
    ad_count: int
    spend: float


@dataclass(frozen=True)
class Completeness:
    """What the latest days lack."""

    partial_day: date | None
    """The files' last day, if it seems partial and is in or just after the later period."""
    lag_day_count: int
    """The number of days of the later period whose conversions are still arriving."""
    projected_value: float | None
    """The later period's metric once they have arrived."""
    truncated_ad_count: int
    """The number of ads with spend whose files end before the later period does."""
    outage_days: tuple[date, ...]
    """The days of either period on which conversion tracking seems to have failed."""


@dataclass(frozen=True, eq=False)
class PeriodComparison:
    """The contributions of `factors`, `sources`, `campaigns` and `ads` each sum to that of `change`."""

    metric: MetricName
    currency: str | None
    result_type: str | None
    level: str
    """What a row of `ads` is: an ad, an ad group or a campaign."""
    before: PeriodTotals
    after: PeriodTotals
    change: Contribution
    factors: Mapping[str, Factor]
    """By `cpm`, `ctr`, `cvr` and `order_value`, without those that the data cannot separate."""
    sources: Mapping[str, Contribution]
    """By `own`, `mix`, `new` and `stopped`."""
    campaigns: pl.DataFrame
    """Like `ads`, for each campaign. Empty if the files name none."""
    ads: pl.DataFrame
    """A row for each ad with spend or outcomes, in descending order of absolute contribution."""
    is_shortened: bool
    """Whether the files are too short for the default periods."""
    completeness: Completeness
    exclusions: tuple[Exclusion, ...]
