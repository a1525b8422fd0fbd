"""Each part's contribution in the metric's unit, with its interval and whether it exceeds the usual noise."""

import numpy as np
import polars as pl

from adwhy.core.results import CONFIDENCE_LEVEL
from adwhy.stats.arrays import Floats, divide_or_default
from adwhy.tasks.changes.config import MetricName
from adwhy.tasks.changes.decomposition import (
    SOURCES,
    compute_step_rates,
    split_efficiency_change,
    split_product_change,
)
from adwhy.tasks.changes.noise import ChangeStatistics, NoiseEstimate, compute_critical_t

_FAMILY_ALPHA = 0.05
"""The false positive rate of each family of parts: the total, the factors, the sources, the campaigns and the ads."""
_MIN_STATISTIC = 1e-9
"""Smaller relative changes are rounding errors."""


def split_change(metric: MetricName, statistics: ChangeStatistics, sums: Floats) -> tuple[Floats, Floats]:
    """Return the contributions of the total and each step, and those by source and ad. NaN if a CPA is undefined."""
    rates = compute_step_rates(sums.sum(axis=2), statistics.steps)
    efficiency_changes = split_efficiency_change(sums[:, 0], sums[:, statistics.steps[-1].downstream])
    if metric == "cpa":
        rates = 1 / rates if rates.all() else np.full_like(rates, np.nan)
        efficiency_changes *= -rates.prod()  # 1/b - 1/a = -(b - a) / ab
    return np.array([np.diff(rates.prod(axis=1))[0], *split_product_change(rates)]), efficiency_changes


def assess_parts(
    statistics: ChangeStatistics,
    contributions: Floats,
    mean_level: float,
    sums: Floats,
    projected_sums: Floats,
    noise: NoiseEstimate | None,
) -> pl.DataFrame:
    """Return `contribution`, its bounds and `is_unusual`, in the order of `statistics`.

    A part is unusual only if it also is in `projected_sums`, which include the conversions that have yet to arrive.
    """
    values, projected_values = map(statistics.compute_values, (sums, projected_sums))
    margins, is_unusual = np.full(len(values), np.nan), pl.lit(None, pl.Boolean)
    if noise:
        errors, degrees_of_freedom = noise
        is_nonzero = np.abs(values) > _MIN_STATISTIC
        scales = divide_or_default(np.abs(contributions), np.abs(values) * is_nonzero, mean_level)
        margins = scales * errors * compute_critical_t(np.array(1 - CONFIDENCE_LEVEL), degrees_of_freedom)
        thresholds = errors * compute_critical_t(_allocate_alpha(statistics, sums[:, 0]), degrees_of_freedom)
        magnitudes = np.minimum(np.abs(values), projected_values * np.sign(values))
        is_unusual = pl.lit(pl.Series(is_nonzero & (magnitudes > thresholds)))
    columns = {
        "contribution": contributions + 0.0,  # Adding zero turns -0.0 into 0.0.
        "contribution_low": contributions - margins,
        "contribution_high": contributions + margins,
    }
    return pl.DataFrame(columns).fill_nan(None).with_columns(is_unusual=is_unusual)


def _allocate_alpha(statistics: ChangeStatistics, spend: Floats) -> Floats:
    """Apply Bonferroni's correction. Campaigns and ads are weighted by spend, so many small ads hide no large one."""
    step_count, ad_shares = len(statistics.steps), spend.sum(axis=0) / spend.sum()
    equal_shares = [1, *[1 / step_count] * step_count, *[1 / len(SOURCES)] * len(SOURCES)]
    shares = np.concatenate([equal_shares, np.bincount(statistics.campaign_ids, ad_shares), ad_shares])
    return np.asarray(_FAMILY_ALPHA * shares)
