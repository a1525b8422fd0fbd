"""The results of `assets`. An impression counts for every asset that it showed, so assets have no common total."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from adwhy.core.results import Estimate
from adwhy.data.period_totals import PeriodTotals

AssetMetric = Literal["clicks", "conversions"]


@dataclass(frozen=True)
class RankedAsset:
    text: str
    rank: int
    """From 1, by the rate shrunk toward the group's median, so that a few lucky impressions do not rank first."""
    rate: float | None
    """The metric per impression."""
    peer_rate: float | None
    """The impression-weighted median rate of the group's other assets."""
    ratio: Estimate | None
    """`rate` over `peer_rate`."""
    verdict: Literal["below", "above", "unclear"]
    pinned_position: str | None
    performance_label: str | None
    """Google's own rating."""
    totals: PeriodTotals
    """The sums of this asset's rows, over its days and ads."""


@dataclass(frozen=True)
class AssetGroup:
    """The assets of one type that compete in one ad group or asset group."""

    campaign: str | None
    ad_group: str | None
    asset_type: str | None
    level: str | None
    assets: tuple[RankedAsset, ...]


@dataclass(frozen=True)
class AssetRanking:
    metric: AssetMetric | None
    """None if the report has only impressions, by which the assets are then ranked."""
    groups: tuple[AssetGroup, ...]
    """Headlines and descriptions first; then in descending order of the largest asset's impressions."""

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each asset of each group."""
        records = [
            {name: value for name, value in (vars(group) | vars(asset)).items() if name not in _NESTED_FIELDS}
            | {f"ratio_{name}": getattr(asset.ratio, name, None) for name in ("value", "low", "high")}
            | vars(asset.totals)
            for group in self.groups
            for asset in group.assets
        ]
        return pl.DataFrame(records, infer_schema_length=None)


_NESTED_FIELDS = ("assets", "ratio", "totals")
