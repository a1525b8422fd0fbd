"""When an experiment's rows were delivered, and whether they show that its variants ran together."""

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.data.experiment_data import ExperimentData
from adwhy.data.experiment_design import ExperimentDesign, find_columns_by_keyword, is_platform_export
from adwhy.stats.arrays import Bools, Floats, compute_group_sum

MAX_CONCURRENT_PERIOD_DAYS = 7
"""Two ads with traffic in one period of at most this many days are taken to have run together."""


def has_delivery_days(data: ExperimentData) -> bool:
    """Return whether the day labels are days of delivery. If each arm has one and they differ, it is a launch date."""
    if data.day_labels is None:
        return False
    if is_platform_export(data.table) or data.day_labels.n_unique() == 1:
        return True
    return pl.DataFrame({"arm": data.arm_indices, "day": data.day_labels}).n_unique() > len(data.test_indices)


def count_row_days(data: ExperimentData) -> Floats:
    """Return the number of days that each row covers, which is 1 if unknown."""
    if not data.table.is_export:
        return np.ones(len(data.arm_indices))
    day_count = (pl.col("last_day") - pl.col("first_day")).dt.total_days() + 1
    return data.table.row_metadata.select(day_count.fill_null(1).cast(pl.Float64)).to_series().to_numpy()


def parse_row_dates(data: ExperimentData) -> pl.Series | None:
    """Return each row's last day, or None if the day labels are not dates of delivery."""
    if data.day_labels is None or not has_delivery_days(data):
        return None
    if data.day_labels.dtype == pl.Date:
        return data.day_labels
    try:
        return data.table.parse_dates(data.day_column) if data.day_column else None
    except InputError:  # Labels such as "Week 1" are valid strata.
        return None


def detect_unknown_overlap(data: ExperimentData, design: ExperimentDesign) -> Bools:
    """Find the tests of ads whose rows are totals over a long or unknown period, shape (tests,).

    A randomized split, a column of variants and `design.concurrent` each state that the variants ran together.
    """
    is_ad_table = bool(data.table.list_role_columns("ad_id", "ad_name"))
    is_declared = (
        design.concurrent or design.randomised or design.split or find_columns_by_keyword(data.table, "variant")
    )
    names_tests = design.variant or find_columns_by_keyword(data.table, "test")
    if is_declared or data.is_user_level or not is_ad_table or (data.is_randomized and names_tests):
        return np.zeros(len(data.test_names), bool)
    is_total = (count_row_days(data) > MAX_CONCURRENT_PERIOD_DAYS) | (data.day_labels is None)
    return compute_group_sum(is_total & (data.exposures > 0), data.row_test_indices) > 0
