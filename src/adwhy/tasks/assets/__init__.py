"""Assets: the headlines and descriptions of Google's asset report, ranked within their type and ad group."""

from adwhy.tasks.assets.results import AssetGroup, AssetRanking, RankedAsset

__all__ = ["AssetGroup", "AssetRanking", "RankedAsset"]
