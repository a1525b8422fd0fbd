"""Row weights, which correct a biased sample toward its population."""

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.stats.arrays import Ints


def apply_row_weights(daily_metrics: pl.DataFrame, table: Table, roles: ColumnRoles) -> pl.DataFrame:
    """Add each row's creative's `weight` to `daily_metrics`, which is aligned with `table`, if that has weights.

    A creative's weight is the mean over its rows, and each row's counts are scaled by its weight relative to that mean.
    The creatives' weights sum to Kish's effective sample size, so that uneven weights never overstate the evidence.
    """
    if not roles.row_weight or not table.find_column(roles.row_weight):
        return daily_metrics
    weights = table.parse_nonnegative_numbers(roles.row_weight)
    table.reject_invalid_cells(roles.row_weight, weights.is_null(), "data.missing_weight")
    if not weights.sum():
        raise InputError(Message("data.all_weights_zero", source=table.name, column=roles.row_weight))
    weight = pl.col("weight")
    mean_weight = weight.mean().over("creative")
    count_columns = [] if roles.target_columns else [name for name in daily_metrics.columns if name != "creative"]
    daily_metrics = daily_metrics.with_columns(weight=weights / weights.max()).with_columns(
        *((pl.col(column) * weight / mean_weight).fill_nan(0) for column in count_columns), mean_weight
    )
    creative_weights = weight.filter(pl.col("creative").is_first_distinct())
    return daily_metrics.with_columns(weight * creative_weights.sum() / (creative_weights**2).sum())


def resample_by_weight(metrics: pl.DataFrame, seed: int) -> Ints:
    """Draw `len(metrics)` creative indices in proportion to their weights, by systematic resampling.

    This weights the loss, the baseline and the backtest alike. The draws of one creative share a duplicate group, so
    they stay on one side of every split. Rates and values are not resampled: their regressions take weights exactly.
    """
    creative_count = len(metrics)
    if "weight" not in metrics or not {"label", "duration"} & set(metrics.columns):
        return np.arange(creative_count)
    rng = np.random.default_rng(seed)
    permutation = rng.permutation(creative_count)
    cumulative_weights = metrics["weight"].to_numpy()[permutation].cumsum()
    positions = (np.arange(creative_count) + rng.random()) * cumulative_weights[-1] / creative_count
    return np.sort(permutation[np.searchsorted(cumulative_weights, positions)])
