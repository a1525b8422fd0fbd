"""Non-fatal checks of an experiment table. None is conclusive enough to raise an error."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from adwhy.core.messages import Message
from adwhy.data.experiment_data import ExperimentData, build_segment_labels
from adwhy.data.experiment_design import ExperimentDesign, resolve_test_columns
from adwhy.data.vocabulary import fold_name
from adwhy.stats.experiments.strata import IMBALANCE_ALPHA

_MIN_INCREASING_DAY_COUNT = 5
_MAX_AD_COUNT_WITHOUT_AD_SETS = 10


def generate_data_warnings(data: ExperimentData, design: ExperimentDesign) -> Iterator[Message]:
    if user_count := _count_multi_variant_users(data):
        yield Message("abtest.multi_variant_users", count=user_count)
    for first_name, second_name in islice(_find_similar_variant_names(data), 1):
        yield Message("abtest.similar_variant_names", first_name=first_name, second_name=second_name)
    if _has_cumulative_metrics(data):
        yield Message("abtest.cumulative_metrics")
    has_many_ads = data.table.get_role_column("spend") and len(data.variant_names) > _MAX_AD_COUNT_WITHOUT_AD_SETS
    if has_many_ads and not (design.variant or data.is_randomized or resolve_test_columns(data.table, design)):
        yield Message("abtest.ads_form_one_test", count=len(data.variant_names))
    for column in data.unadjusted_columns:
        cells, _ = data.aggregate_by_stratum([build_segment_labels(data.table, column)])
        if cells.compute_imbalance_p_values().min() < IMBALANCE_ALPHA / len(data.test_names):
            yield Message("abtest.possible_segment", column=column)
    if design.control is not None:
        control_names = (data.variant_names[arm_index] for arm_index in data.control_arm_indices)
        if test_count := sum(fold_name(name) != fold_name(design.control) for name in control_names):
            yield Message("abtest.control_missing", count=test_count, control=design.control)


def _count_multi_variant_users(data: ExperimentData) -> int:
    columns = {"test": data.row_test_indices, "user": data.user_ids, "unit": data.unit_indices}
    assignments = pl.DataFrame(columns).drop_nulls().unique()
    if assignments.is_empty():
        return 0
    return assignments.filter(pl.len().over("test", "user") > 1).n_unique(["test", "user"])


def _find_similar_variant_names(data: ExperimentData) -> Iterator[tuple[str, str]]:
    folded_names = {name: fold_name(name) for name in set(data.variant_names)}
    spellings: dict[tuple[int, str], str] = {}
    for test_index, name in zip(data.test_indices.tolist(), data.variant_names, strict=True):
        if (first_name := spellings.setdefault((test_index, folded_names[name]), name)) != name:
            yield first_name, name


def _has_cumulative_metrics(data: ExperimentData) -> bool:
    """Return whether every arm's metrics never decrease from day to day, and its exposure more than doubles."""
    if data.day_labels is None or data.is_user_level or np.bincount(data.arm_indices).max() < _MIN_INCREASING_DAY_COUNT:
        return False
    day = data.day_labels.cast(pl.Float64, strict=False)
    rows = pl.DataFrame({"arm": data.arm_indices, "day": day, "total": data.outcome_totals, "exposure": data.exposures})
    daily_totals = rows.drop_nulls().group_by("arm", "day").sum().sort("day")
    is_nondecreasing = pl.all_horizontal(pl.col("total", "exposure").diff().min() >= 0)
    has_doubled = pl.col("exposure").last() > 2 * pl.col("exposure").first()
    arms = daily_totals.group_by("arm").agg(day_count=pl.len(), is_cumulative=is_nondecreasing & has_doubled)
    is_cumulative = arms.filter(pl.col("day_count") >= _MIN_INCREASING_DAY_COUNT)["is_cumulative"].to_numpy()
    return bool(len(is_cumulative) and np.all(is_cumulative))
