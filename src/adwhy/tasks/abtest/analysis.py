"""Analyze a table of one or many A/B tests, and give each test a verdict."""

from dataclasses import replace

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.experiment_data import ExperimentData, build_experiment_data
from adwhy.data.experiment_design import ExperimentDesign
from adwhy.data.experiment_timing import has_delivery_days
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.stats.arrays import compute_group_argmax
from adwhy.stats.experiments.strata import IMBALANCE_ALPHA
from adwhy.stats.experiments.verdicts import rank_arms
from adwhy.tasks.abtest.arm_rates import estimate_arm_rates
from adwhy.tasks.abtest.data_warnings import generate_data_warnings
from adwhy.tasks.abtest.experiment_results import build_experiment_results
from adwhy.tasks.abtest.plan import apply_plan
from adwhy.tasks.abtest.results import (
    AbtestResult,
    CovariateImbalance,
)
from adwhy.tasks.abtest.surrogate import predict_with_surrogate


def run_abtest(
    table: Table, design: ExperimentDesign, explicit_roles: ColumnRoles, past_table: Table | None = None
) -> AbtestResult:
    """Analyze every test in `table`. By default, each ad set of an export is a test of its ads' click rates."""
    data, plan_fractions = apply_plan(build_experiment_data(table, design, explicit_roles), design, explicit_roles)
    surrogate = None
    if design.surrogate:
        past_design = design.replace(control=None, segment=())
        past_data = build_experiment_data(past_table, past_design, explicit_roles) if past_table else None
        data, rates, surrogate = predict_with_surrogate(data, past_data, design)
    elif past_table:
        raise InputError(Message("abtest.past_without_surrogate"))
    else:
        rates = estimate_arm_rates(data)
    metric = data.metric_definition
    rates = replace(rates, lower_is_better=metric.lower_is_better)
    imbalances, stratum_labels = _detect_covariate_imbalances(data)
    cells, _ = data.aggregate_by_stratum(stratum_labels)
    ranking = rank_arms(rates, cells, data.test_indices, data.control_arm_indices, design.min_lift, plan_fractions)
    has_one_row_per_unit = data.unit_indices.max() + 1 == len(data.unit_indices)
    denominator_name = metric.denominator_column or ("user" if has_one_row_per_unit else "row")
    return AbtestResult(
        metric=metric.numerator_column,
        per=denominator_name,
        is_share=data.is_proportion,
        lower_is_better=rates.lower_is_better,
        traffic="users" if data.is_user_level else metric.assignment_column or denominator_name,
        randomised=data.is_randomized,
        min_lift=design.min_lift,
        tests=tuple(build_experiment_results(data, design, rates, ranking, imbalances, surrogate, plan_fractions)),
        surrogate=surrogate,
        notices=(*data.notices, *generate_data_warnings(data, design)),
    )


def _detect_covariate_imbalances(data: ExperimentData) -> tuple[list[list[CovariateImbalance]], list[pl.Series]]:
    """Return each test's imbalances, and each covariate's stratum labels, which are 0 in tests where it is balanced."""
    imbalances: list[list[CovariateImbalance]] = [[] for _ in data.test_names]
    stratum_labels = []
    for labels in [
        *data.segment_labels,
        *([data.day_labels] if data.day_labels is not None and has_delivery_days(data) else []),
    ]:
        cells, _ = data.aggregate_by_stratum([labels])
        p_values = cells.compute_imbalance_p_values()
        is_imbalanced = p_values < IMBALANCE_ALPHA
        distances = cells.compute_total_variation_distance(data.control_arm_indices)
        max_distances = distances[compute_group_argmax(distances, data.test_indices)]
        for test_index in np.flatnonzero(is_imbalanced):
            imbalance = CovariateImbalance(labels.name, float(p_values[test_index]), float(max_distances[test_index]))
            imbalances[test_index].append(imbalance)
        imbalanced_row_mask = pl.Series(is_imbalanced[data.row_test_indices])
        stratum_labels.append(labels.rank("dense") * imbalanced_row_mask.cast(pl.UInt32))
    return imbalances, stratum_labels
