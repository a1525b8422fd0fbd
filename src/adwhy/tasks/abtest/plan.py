"""Apply a planned size or end date: measure each test's progress, and exclude the rows after its end."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.experiment_data import ExperimentData, build_experiment_data
from adwhy.data.experiment_design import ExperimentDesign
from adwhy.data.experiment_timing import count_row_days, parse_row_dates
from adwhy.data.roles import ColumnRoles
from adwhy.stats.arrays import Floats, compute_group_sum


def apply_plan(
    data: ExperimentData, design: ExperimentDesign, explicit_roles: ColumnRoles
) -> tuple[ExperimentData, Floats]:
    """Return the rows within the plan, and each test's completed fraction of it, which is NaN without a plan.

    The final analysis spends all the remaining error rate, so later rows must not change its verdict.
    """
    if design.planned_size and design.planned_end:
        raise InputError(Message("abtest.conflicting_plans"))
    if not (design.planned_size or design.planned_end):
        return data, np.full(len(data.test_names), np.nan)
    dates = parse_row_dates(data)
    if design.planned_end:
        if dates is None:
            raise InputError(Message("abtest.plan_dates_required", source=data.table.name))
        is_late = dates > design.planned_end
        if is_late.all():
            raise InputError(Message("abtest.plan_ends_before_rows", source=data.table.name, day=design.planned_end))
    elif dates is not None:
        is_late = _find_rows_after_size(data, dates, design.planned_size or 0)
    else:
        is_late = pl.Series([False])
    if is_late.any():
        notice = Message("abtest.rows_after_plan_excluded", count=is_late.sum())
        planned_data = build_experiment_data(data.table.take(~is_late), design, explicit_roles)
        data = replace(planned_data, notices=(*data.notices, notice))
    if design.planned_end and dates is not None:
        return data, _compute_elapsed_fractions(data, dates, is_late, design.planned_end)
    traffic = compute_group_sum(data.row_traffic, data.row_test_indices)
    return data, np.minimum(traffic.round(6) / (design.planned_size or 1), 1)


def _find_rows_after_size(data: ExperimentData, dates: pl.Series, planned_size: float) -> pl.Series:
    """Return a mask of the rows after the day on which their test reached `planned_size`."""
    rows = pl.DataFrame({"test": data.row_test_indices, "day": dates, "traffic": data.row_traffic})
    days = rows.group_by("test", "day").sum().sort("day")
    earlier_traffic = pl.col("traffic").cum_sum().over("test") - pl.col("traffic")
    days = days.select("test", "day", is_late=earlier_traffic.round(6) >= planned_size)
    return rows.join(days, on=["test", "day"], how="left", maintain_order="left")["is_late"].fill_null(False)


def _compute_elapsed_fractions(data: ExperimentData, dates: pl.Series, is_late: pl.Series, planned_end: date) -> Floats:
    """Return the elapsed share of the days from each test's first traffic to `planned_end`.

    `dates` and `is_late` also cover the rows that `data` excludes.
    """
    remaining_days = (planned_end - dates).dt.total_days().cast(pl.Float64)
    planned_days = remaining_days.filter(~is_late).to_numpy() + count_row_days(data)
    test_day_counts = np.ones(len(data.test_names))
    np.maximum.at(test_day_counts, data.row_test_indices, planned_days * (data.row_traffic > 0))
    return np.asarray(np.clip(1 - remaining_days.to_numpy().min() / test_day_counts, 0, 1))
