"""The results of the `breakdown` task."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from adwhy.core.results import Estimate


class Ratio(NamedTuple):
    """A metric, as an outcome per unit of exposure or, for a cost, the inverse."""

    outcome: str
    exposure: str
    is_cost: bool = False


RATIO_BY_METRIC = {
    "cpa": Ratio("conversions", "spend", is_cost=True),
    "roas": Ratio("revenue", "spend"),
    "cvr": Ratio("conversions", "clicks"),
    "ctr": Ratio("clicks", "impressions"),
    "cpc": Ratio("clicks", "spend", is_cost=True),
}
TESTED_METRICS = ("cpa", "roas", "cvr", "ctr")
"""In order of importance."""
TOP_AD_COUNT = 3


@dataclass(frozen=True)
class Effect:
    """How a group's metric differs from that of the other, comparable ads. It is an association, not a cause."""

    metric: str
    lift: Estimate
    """The relative difference, shrunk toward zero: -0.2 for a CPA that is 20% lower."""
    p_value: float
    """Adjusted for every group, metric and dimension of the result."""
    verdict: Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class Group:
    """The rows that share a value of each dimension, a currency and a result type. None is unknown."""

    values: tuple[str | None, ...]
    currency: str | None
    result_type: str | None
    """None unless the export has several."""
    ads: int
    impressions: float | None
    clicks: float | None
    spend: float | None
    conversions: float | None
    revenue: float | None
    metrics: dict[str, Estimate]
    """Ratios of plain sums, by key of `RATIO_BY_METRIC`. One whose denominator is zero is absent."""
    top_conversion_share: float | None
    top_spend_share: float | None
    """The shares of the `TOP_AD_COUNT` ads with the most conversions."""
    effects: tuple[Effect, ...] = ()

    @property
    def label(self) -> str | None:
        return " / ".join(value or "–" for value in self.values) if any(self.values) else None

    def get_effect(self, metric: str) -> Effect | None:
        return next((effect for effect in self.effects if effect.metric == metric), None)


@dataclass(frozen=True)
class Breakdown:
    """The groups of one dimension or of two crossed ones: by period, else by descending spend."""

    dimensions: tuple[str, ...]
    groups: tuple[Group, ...]
    compared_within: str
    """What the groups are compared within: ad, ad_set, campaign or account."""
    is_format_matched: bool
    """Whether they are also compared within one format."""


@dataclass(frozen=True)
class Finding:
    """A group that differs significantly in at least one metric."""

    dimensions: tuple[str, ...]
    group: Group
    first_day: date | None
    last_day: date | None

    @property
    def effects(self) -> list[Effect]:
        """The significant effects, the most important metric first."""
        return [effect for effect in self.group.effects if effect.verdict != "unclear"]

    @property
    def effect(self) -> Effect:
        return self.effects[0]


@dataclass(frozen=True)
class BreakdownResult:
    breakdowns: tuple[Breakdown, ...]
    level: str
    """What `Group.ads` counts: ad, ad group or campaign."""
    first_day: date | None
    last_day: date | None
    lexicon_path: Path | None = None

    @property
    def findings(self) -> list[Finding]:
        """By importance of the metric, then by p-value. Of two groups that mirror each other, only one is listed."""
        findings = []
        for breakdown in self.breakdowns:
            candidates = (
                Finding(breakdown.dimensions, group, self.first_day, self.last_day) for group in breakdown.groups
            )
            significant = [finding for finding in candidates if finding.effects and finding.group.label]
            if len(breakdown.groups) == 2:
                significant = sorted(significant, key=lambda finding: finding.effect.verdict != "better")[:1]
            findings += significant
        return sorted(findings, key=_compute_rank_key)


def _compute_rank_key(finding: Finding) -> tuple[int, float]:
    """The p-value is rounded, so that the order of summation cannot reorder groups that mirror each other."""
    return TESTED_METRICS.index(finding.effect.metric), float(f"{finding.effect.p_value:.6g}")
