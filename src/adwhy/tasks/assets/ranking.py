"""Rank assets within their group. Different assets' rows overlap, so they are compared and never summed."""

from typing import Any

import numpy as np
import polars as pl

from adwhy.core.results import Estimate
from adwhy.data.period_totals import UNIT_COLUMNS, list_period_totals, sum_period_rows
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.rate_comparison import compare_counts, estimate_dispersion, find_significance_threshold
from adwhy.tasks.assets.reading import GROUP_COLUMNS
from adwhy.tasks.assets.results import AssetGroup, AssetMetric, AssetRanking, RankedAsset

_PRIOR_COUNT = 16
"""The weight of the group's median in a ranking, in events: a prior standard deviation of 25%."""
_COPY_TYPE_PATTERN = r"(?i)headline|description|見出し|説明文|t[ií]t(ul|r|el|ol)|descri|beschreibung"
_GROUP_KEYS = (*GROUP_COLUMNS, "currency")


def rank_assets(rows: pl.DataFrame, metric: AssetMetric | None) -> AssetRanking:
    """`rows` come from `build_asset_rows`."""
    keys = (*GROUP_COLUMNS, "text")
    rows = rows.with_row_index().with_columns(
        key=pl.min("index").over(*keys, *UNIT_COLUMNS), count=pl.col(metric) if metric else pl.lit(None, pl.Float64)
    )
    known_rows = rows.drop_nulls("count")
    attributes = rows.group_by("key").agg(
        pl.col("pinned_position", "performance_label").sort_by("last_day", "index").last(),
        count=pl.sum("count"),
        base=pl.col("impressions").filter(pl.col("count").is_not_null()).sum(),
        squared_base=(pl.col("impressions").filter(pl.col("count").is_not_null()) ** 2).sum(),
    )
    assets = sum_period_rows(rows, "key", *keys).join(attributes, on="key").sort("key")
    assets = assets.with_columns(group=pl.min("key").over(_GROUP_KEYS))
    dispersion = estimate_dispersion(*(known_rows[name].to_numpy() for name in ("count", "impressions", "key")))
    assets, ratios = _compare_assets(assets, dispersion)
    is_copy = pl.col("asset_type").str.contains(_COPY_TYPE_PATTERN).fill_null(False)
    sort_keys = (~is_copy, -pl.max("impressions").over("group"), "group", -pl.col("score"), -pl.col("impressions"))
    assets = assets.with_row_index().sort(*sort_keys, "text", nulls_last=True)
    assets = assets.with_columns(rank=pl.int_range(1, pl.len() + 1).over("group"))
    fields = assets.select(name for name in RankedAsset.__annotations__ if name in assets.columns)
    members_by_group: dict[tuple[Any, ...], list[RankedAsset]] = {}
    for (index, *group), record, totals in zip(
        assets.select("index", *_GROUP_KEYS).iter_rows(),
        fields.iter_rows(named=True),
        list_period_totals(assets),
        strict=True,
    ):
        asset = RankedAsset(**record, ratio=ratios.get(index), totals=totals)
        members_by_group.setdefault(tuple(group), []).append(asset)
    groups = (
        AssetGroup(campaign, ad_group, asset_type, level, tuple(members))
        for (campaign, ad_group, asset_type, level, _), members in members_by_group.items()
    )
    return AssetRanking(metric, tuple(groups))


def _compare_assets(assets: pl.DataFrame, dispersion: float) -> tuple[pl.DataFrame, dict[int, Estimate]]:
    """Add `rate`, `peer_rate`, `score` and `verdict`. Also return the ratios of the tested assets, by row index."""
    counts, bases, squared_bases = (assets[name].to_numpy() for name in ("count", "base", "squared_base"))
    rates = np.divide(counts, bases, out=np.full(len(assets), np.nan), where=bases > 0)
    peer_indices, median_rates = np.full(len(assets), -1), np.full(len(assets), np.nan)
    for indices in assets.with_row_index().filter(pl.col("base") > 0).group_by("group").agg("index")["index"]:
        sorted_indices = indices.to_numpy()[np.argsort(rates[indices.to_numpy()], kind="stable")]
        median_rates[sorted_indices] = rates[_find_weighted_median(sorted_indices, bases)]
        for index in sorted_indices if len(sorted_indices) > 1 else ():
            peer_indices[index] = _find_weighted_median(sorted_indices[sorted_indices != index], bases)
    peer_rates = np.where(peer_indices >= 0, rates[peer_indices], np.nan)
    tested = np.flatnonzero(peer_rates > 0)
    peers = peer_indices[tested]
    # Shared impressions correlate two assets' rates positively, so treating them as independent is conservative.
    concentrations = squared_bases / np.maximum(bases, 1) ** 2
    variances = dispersion * (concentrations[tested] + concentrations[peers]) + 1 / counts[peers]
    comparison = compare_counts(counts[tested], bases[tested] * peer_rates[tested], variances)
    significant = tested[comparison.p_values <= find_significance_threshold(comparison.p_values)]
    verdicts = np.full(len(assets), "unclear")
    verdicts[significant] = np.where(rates[significant] > peer_rates[significant], "above", "below")
    scores = (counts + _PRIOR_COUNT) / (bases * median_rates + _PRIOR_COUNT)
    columns = {"rate": rates, "peer_rate": peer_rates, "score": scores}
    assets = assets.with_columns(
        *(pl.Series(name, values, nan_to_null=True) for name, values in columns.items()), verdict=pl.Series(verdicts)
    )
    return assets, dict(zip(tested.tolist(), comparison.ratios, strict=True))


def _find_weighted_median(sorted_indices: Ints, weights: Floats) -> int:
    cumulative_weights = np.cumsum(weights[sorted_indices])
    return int(sorted_indices[np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2)])
