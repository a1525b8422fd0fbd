"""The results of `funnel`."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import polars as pl

from adwhy.core.results import Estimate
from adwhy.data.period_totals import PeriodTotals

StepName = Literal["hook", "hold", "click", "landing", "cart", "purchase"]
STEP_NAMES: tuple[StepName, ...] = get_args(StepName)


@dataclass(frozen=True)
class FunnelStep:
    """`count` of `count_role` per `base_count` of `base_role`, summed over the rows where both are known."""

    name: StepName
    count_role: str
    base_role: str
    count: float
    base_count: float
    rate: float
    peer_rate: float | None
    """The same ratio of the comparable ads' sums, without this ad."""
    ratio: Estimate | None
    """`rate` over `peer_rate`."""
    verdict: Literal["below", "above", "unclear"]


@dataclass(frozen=True)
class RetentionPoint:
    percent: int
    """The position in the video."""
    share: float
    """The fraction of impressions that reached it."""
    peer_share: float | None


@dataclass(frozen=True)
class AdFunnel:
    """One ad, or one ad set or campaign where the export has no ads."""

    ad: str
    label: str
    is_video: bool
    is_running: bool
    """Whether it delivered in the export's last seven days, and its status is not stopped."""
    peer_scope: Literal["ad_set", "campaign", "account"]
    peer_count: int
    peer_cpa: float | None
    steps: tuple[FunnelStep, ...]
    weakest_step: StepName | None
    """Of the steps whose verdict is `below`, the one whose ratio has the lowest upper bound."""
    retention: tuple[RetentionPoint, ...]
    frequency: float | None
    is_frequency_per_row: bool
    """Whether `frequency` is a mean over several rows. Reach does not add up, so the period's frequency is higher."""
    preview_url: str | None
    totals: PeriodTotals

    def get_step(self, name: str | None) -> FunnelStep | None:
        return next((step for step in self.steps if step.name == name), None)

    @property
    def has_lower_cpa(self) -> bool:
        """Whether its observed CPA is below that of the comparable ads."""
        return self.totals.cpa is not None and self.peer_cpa is not None and self.totals.cpa < self.peer_cpa


@dataclass(frozen=True)
class FunnelSummary:
    level: str
    """What each entry of `ads` is: `ad`, `ad group` or `campaign`."""
    ads: tuple[AdFunnel, ...]
    """The running ads first; then by currency, in descending order of spend."""

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each ad, with columns for each step that any ad has."""
        present_names = {step.name for ad in self.ads for step in ad.steps}
        step_names = [name for name in STEP_NAMES if name in present_names]
        percents = sorted({point.percent for ad in self.ads for point in ad.retention})
        return pl.DataFrame([_flatten_ad(ad, step_names, percents) for ad in self.ads], infer_schema_length=None)


def _flatten_ad(ad: AdFunnel, step_names: list[StepName], percents: list[int]) -> dict[str, Any]:
    record = {name: value for name, value in vars(ad).items() if name not in ("steps", "retention", "totals")}
    record |= vars(ad.totals)
    for name in step_names:
        step = ad.get_step(name)
        for field in ("count", "base_count", "rate", "peer_rate", "verdict"):
            record[f"{name}_{field}"] = getattr(step, field, None)
        for bound in ("low", "high"):
            record[f"{name}_ratio_{bound}"] = getattr(step and step.ratio, bound, None)
    share_by_percent = {point.percent: point.share for point in ad.retention}
    return record | {f"retention_{percent}": share_by_percent.get(percent) for percent in percents}
