"""Check whether the winner of a test on another metric loses on cost."""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import ndtri

from adwhy.data.ad_days import get_result_types
from adwhy.data.experiment_data import ExperimentData
from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_argmax, compute_group_sum, divide_or_default
from adwhy.stats.experiments.verdicts import FALSE_WINNER_RATE
from adwhy.tasks.abtest.arm_rates import estimate_arm_rates
from adwhy.tasks.abtest.results import CostConflict

_MIN_REPORTED_Z = 1.0


def find_cost_conflicts(data: ExperimentData, leader_indices: Ints, min_lift: float) -> dict[int, CostConflict]:
    """Map the index of each test whose leader costs more than a rival to that comparison.

    The cost is per conversion, or per click in a test without comparable conversions.
    """
    table, metric = data.table, data.metric_definition
    spend_column = table.get_role_column("spend")
    metric_columns = {metric.numerator_column, metric.denominator_column}
    if not (table.is_export and spend_column) or table.get_role_column("revenue") in metric_columns:
        return {}
    spend = table.parse_counts(spend_column).to_numpy()
    is_unchecked = _has_single_value(data, table.row_metadata["currency"])
    conflicts: dict[int, CostConflict] = {}
    roles: tuple[Literal["conversions", "clicks"], ...] = ("conversions", "clicks")
    for role in roles:
        if not (column := table.get_role_column(role)):
            continue
        if metric_columns == {column, spend_column}:
            break
        counts = table.parse_counts(column).to_numpy()
        is_known = np.isfinite(counts + spend)
        cost_data = replace(
            data,
            family="poisson",
            outcome_totals=np.where(is_known, counts, 0),
            exposures=np.where(is_known, spend, 0),
        )
        is_checked = is_unchecked & (compute_group_sum(cost_data.outcome_totals, data.row_test_indices) > 0)
        if role == "conversions":
            is_checked &= _has_single_value(data, get_result_types(table))
        if is_checked.any():
            conflicts |= _compare_costs(cost_data, role, leader_indices, is_checked, min_lift)
        is_unchecked &= ~is_checked
    return conflicts


def _has_single_value(data: ExperimentData, values: pl.Series) -> Bools:
    rows = pl.DataFrame({"test": data.row_test_indices, "value": values})
    tests = rows.group_by("test").agg(pl.col("value").drop_nulls().n_unique()).sort("test")
    return np.asarray(tests["value"].to_numpy() <= 1)


def _compare_costs(
    data: ExperimentData,
    role: Literal["conversions", "clicks"],
    leader_indices: Ints,
    is_checked: Bools,
    min_lift: float,
) -> dict[int, CostConflict]:
    """Compare each leader with its most clearly cheaper rival, by a score test. The exposure of `data` is spend."""
    rates = estimate_arm_rates(data)
    leaders = rates.select_arms(leader_indices[data.test_indices])
    pooled_rate = divide_or_default(
        rates.rate * rates.exposure + leaders.rate * leaders.exposure, rates.exposure + leaders.exposure
    )
    variance = rates.compute_sampling_variance(pooled_rate) + leaders.compute_sampling_variance(pooled_rate)
    z: Floats = divide_or_default(rates.rate - leaders.rate, np.sqrt(variance))
    z *= rates.rate > (1 + min_lift) * leaders.rate
    rival_indices = compute_group_argmax(z, data.test_indices)
    critical_z = -ndtri(FALSE_WINNER_RATE / np.maximum(np.bincount(data.test_indices) - 1, 1))
    currencies = dict(zip(data.row_test_indices.tolist(), data.table.row_metadata["currency"], strict=True))
    return {
        test_index: CostConflict(
            per=role,
            currency=currencies[test_index],
            winner_spend=float(leaders.exposure[index]),
            winner_cost=float(1 / leaders.rate[index]) if leaders.rate[index] else None,
            rival=data.variant_names[index],
            rival_cost=float(1 / rates.rate[index]),
            is_significant=bool(z[index] > critical_z[test_index]),
        )
        for test_index, index in enumerate(rival_indices.tolist())
        if is_checked[test_index] and z[index] > _MIN_REPORTED_Z
    }
