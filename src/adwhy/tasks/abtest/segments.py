"""Estimate each variant's traffic share and lift in every segment."""

from math import isfinite

import numpy as np
import polars as pl

from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.data.experiment_data import ExperimentData
from adwhy.stats.arrays import Bools, Floats, compute_group_sum, divide_or_default
from adwhy.stats.experiments.rates import ArmRates, compute_log_rate_ratio
from adwhy.stats.experiments.segments import shrink_segment_lifts
from adwhy.stats.experiments.strata import StratifiedCounts
from adwhy.tasks.abtest.results import SegmentResult


def build_lift_estimates(
    values: Floats, lower_bounds: Floats, upper_bounds: Floats, include_mask: Bools
) -> list[Estimate | None]:
    """Build an estimate for each included, finite value, and None for the others. A non-finite bound becomes None."""
    return [
        Estimate(value, *(bound if isfinite(bound) else None for bound in bounds))
        if is_included and isfinite(value)
        else None
        for is_included, value, *bounds in zip(
            include_mask, values.tolist(), lower_bounds.tolist(), upper_bounds.tolist(), strict=True
        )
    ]


def estimate_segments_by_arm(data: ExperimentData, rates: ArmRates) -> list[tuple[SegmentResult, ...]]:
    segments_by_arm: list[list[SegmentResult]] = [[] for _ in data.variant_names]
    for labels in data.segment_labels:
        cells, first_row_indices = data.aggregate_by_stratum([labels])
        cell_rates = rates.select_arms(cells.arm_ids).replace_totals(cells.total, cells.exposure)
        control_rates = rates.select_arms(data.control_arm_indices[cells.test_ids]).replace_totals(
            *cells.get_reference_totals(data.control_arm_indices)
        )
        log_ratio = compute_log_rate_ratio(cell_rates, control_rates)
        has_lift = np.isfinite(log_ratio.value) & (cells.arm_ids != data.control_arm_indices[cells.test_ids])
        mean, std = np.zeros((2, len(first_row_indices)))
        if has_lift.any():
            mean[has_lift], std[has_lift] = shrink_segment_lifts(
                log_ratio.value[has_lift], log_ratio.variance[has_lift], cells.arm_ids[has_lift]
            )
        low, high = (np.expm1(np.minimum(mean + sign * NORMAL_QUANTILE * std, 50)) for sign in (-1, 1))
        shrunk_lifts = build_lift_estimates(np.expm1(mean), low, high, has_lift)
        raw_lifts = np.where(
            has_lift, divide_or_default(cell_rates.rate, control_rates.rate, np.nan) - 1, np.nan
        ).tolist()
        cell_labels, shares = labels[first_row_indices], _estimate_traffic_shares(cells)
        rows = list(zip(cell_labels, shares, cell_rates.rate.tolist(), raw_lifts, shrunk_lifts, strict=True))
        for cell_index in _argsort_labels(cell_labels):
            value, share, rate, raw_lift, lift = rows[cell_index]
            if cells.exposure[cell_index] > 0:
                segment = SegmentResult(labels.name, value, share, rate, raw_lift if isfinite(raw_lift) else None, lift)
                segments_by_arm[cells.arm_ids[cell_index]].append(segment)
    return list(map(tuple, segments_by_arm))


def _argsort_labels(labels: pl.Series) -> pl.Series:
    """Return the indices that sort `labels`, numerically for those that start with a number."""
    leading_number = labels.str.extract(r"^(-?\d+\.?\d*)").cast(pl.Float64, strict=False)
    return labels.to_frame().select(pl.arg_sort_by(leading_number, labels, nulls_last=True)).to_series()


def _estimate_traffic_shares(cells: StratifiedCounts) -> list[Estimate]:
    arm_traffic, ones = (
        compute_group_sum(cells.assigned_counts, cells.arm_ids)[cells.arm_ids],
        np.ones(len(cells.arm_ids)),
    )
    share = divide_or_default(cells.assigned_counts, arm_traffic)
    lower_margin, upper_margin = ArmRates("binomial", share, arm_traffic, ones, ones, 0 * ones).compute_margins(
        NORMAL_QUANTILE * ones
    )
    return [Estimate(*row) for row in np.column_stack([share, share - lower_margin, share + upper_margin]).tolist()]
