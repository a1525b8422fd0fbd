"""How the share and the response of each need, appeal and tag changed (after Suh et al., WSDM 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.trends.contrasts import (
    WindowSums,
    estimate_rate_changes,
    estimate_share_changes,
    keep_significant_directions,
)
from adwhy.tasks.trends.observations import Observations
from adwhy.tasks.trends.results import Change, ThemeTrend

_MAX_VALUES_PER_DIMENSION = 30
_MIN_SHARE = 0.005
"""Smaller themes are not tested, and neither are those that leave less than this to the others."""


@dataclass(frozen=True)
class ThemeSet:
    """The values of one dimension. A row may have several, or none."""

    dimension: str
    memberships: pl.DataFrame
    """`row` and `value`."""
    is_known: Bools
    """Shape (row_count,). A blank cell could hold any value, so its row is in no share and no reference."""

    @classmethod
    def from_values(cls, dimension: str, values: pl.Series) -> "ThemeSet":
        memberships = pl.DataFrame({"row": np.arange(len(values)), "value": values}).filter(pl.col("value") != "")
        return cls(dimension, memberships, values.is_not_null().to_numpy())


def compute_theme_trends(observations: Observations, theme_sets: Sequence[ThemeSet]) -> tuple[ThemeTrend, ...]:
    """Return the largest themes first. All their tests share one false discovery rate."""
    sums = WindowSums(observations)
    themes = [theme for theme_set in theme_sets for theme in _estimate_set(observations, theme_set, sums)]
    themes.sort(key=lambda theme: -round((theme.share.before or 0) + (theme.share.after or 0), 9))
    changes = iter(keep_significant_directions([change for theme in themes for change in theme.changes.values()]))
    return tuple(
        ThemeTrend(
            theme.dimension, theme.value, next(changes), theme.ctr and next(changes), theme.cvr and next(changes)
        )
        for theme in themes
    )


def _estimate_set(observations: Observations, theme_set: ThemeSet, sums: WindowSums) -> list[ThemeTrend]:
    volumes, counts = observations.volumes * theme_set.is_known, observations.counts
    if not (values := _select_values(theme_set.memberships, volumes, observations.windows)):
        return []
    members = theme_set.memberships.filter(pl.col("value").is_in(values))
    test_indices = members["value"].replace_strict(values, range(len(values)), return_dtype=pl.Int64)
    indices = members["row"].to_numpy(), test_indices.to_numpy(), len(values)
    shares = estimate_share_changes(sums.sum_members(volumes, *indices), sums.sum_all(volumes))

    def estimate_rates(*roles: str) -> Sequence[Change | None]:
        if not counts.keys() >= set(roles):
            return [None] * len(values)
        is_known = theme_set.is_known & ~np.isnan(counts[roles[0]] + counts[roles[1]])
        operands = [np.where(is_known, counts[role], 0) for role in roles]
        return estimate_rate_changes(
            *(sums.sum_members(item, *indices) for item in operands), *map(sums.sum_all, operands)
        )

    columns = zip(
        values, shares, estimate_rates("clicks", "impressions"), estimate_rates("conversions", "clicks"), strict=True
    )
    return [ThemeTrend(theme_set.dimension, *fields) for fields in columns]


def _select_values(memberships: pl.DataFrame, volumes: Floats, windows: Ints) -> list[str]:
    """Select by the mean share of the last two periods, which does not depend on the direction of a change."""
    before, after = (volumes * (windows == window) for window in (0, 1))
    if not (before.any() and after.any()):
        return []
    shares = pl.Series((before / before.sum() + after / after.sum()) / 2)
    return (
        memberships.with_columns(share=shares.gather(memberships["row"]))
        .group_by("value")
        .agg(pl.sum("share"))
        .filter(pl.col("share").is_between(_MIN_SHARE, 1 - _MIN_SHARE))
        .sort("share", "value", descending=[True, False])["value"]
        .head(_MAX_VALUES_PER_DIMENSION)
        .to_list()
    )
