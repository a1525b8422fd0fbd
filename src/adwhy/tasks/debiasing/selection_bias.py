"""Row weights that correct a log for selection bias."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.data.experiment_design import parse_outcome_column
from adwhy.data.table import Table
from adwhy.stats.arrays import Floats, Ints, factorize_values
from adwhy.stats.selection_bias import (
    compute_leave_one_out_features,
    compute_outcome_level_weights,
    fit_selection_weights,
)

_MIN_SAMPLE_ROW_COUNT = 30
_MAX_UNSEEN_LEVEL_SHARE = 0.05
_MAX_LEVEL_COUNT, _QUANTILE_BIN_COUNT = 12, 6


def compute_clipped_propensity_weights(table: Table, propensity_column: str) -> Floats:
    """Compute inverse propensity weights, scaled to a mean of 1.

    They are clipped at their mean times the square root of the row count, so the bias vanishes as the log grows.
    """
    propensities = table.parse_nonnegative_numbers(propensity_column)
    invalid_mask = propensities.is_null() | (propensities > 1)
    table.reject_invalid_cells(propensity_column, invalid_mask, "debiasing.invalid_propensity")
    table.reject_invalid_cells(propensity_column, propensities == 0, "debiasing.zero_propensity")
    weights = propensities.to_numpy().min() / propensities.to_numpy()
    max_weight = weights.mean() * len(weights) ** 0.5
    if clipped_count := int((weights > max_weight).sum()):
        log_warning(Message("debiasing.weights_clipped", source=table.name, count=clipped_count))
    weights = np.minimum(weights, max_weight)
    return np.asarray(weights / weights.mean())


def fit_weights_from_sample(
    table: Table, random_sample: Table, outcome_column: str, field_columns: Sequence[str]
) -> Floats:
    """Fit the row weights under which the log best predicts `outcome_column` in `random_sample`."""
    if table.require_column(outcome_column) in map(table.require_column, field_columns):
        raise InputError(Message("debiasing.outcome_is_field", source=table.name, column=outcome_column))
    outcomes = _parse_required_outcomes(table, outcome_column)
    sample_outcomes = _parse_required_outcomes(random_sample, outcome_column)
    row_count = len(outcomes)
    if min(row_count, len(sample_outcomes)) < _MIN_SAMPLE_ROW_COUNT:
        raise InputError(
            Message(
                "debiasing.too_few_rows",
                source=table.name,
                count=row_count,
                sample_count=len(sample_outcomes),
                min_count=_MIN_SAMPLE_ROW_COUNT,
            )
        )
    level_ids, sample_level_ids = np.split(_discretize_values(np.concatenate([outcomes, sample_outcomes])), [row_count])
    if np.isin(sample_level_ids, level_ids, invert=True).mean() > _MAX_UNSEEN_LEVEL_SHARE:
        raise InputError(Message("debiasing.unlogged_outcomes", source=table.name, column=outcome_column))

    intercept_codes = np.zeros(row_count + len(sample_outcomes), dtype=int)
    field_codes = [_encode_field(table, random_sample, column) for column in field_columns]
    design = sparse.hstack([_encode_one_hot(codes) for codes in (intercept_codes, *field_codes)], format="csr")
    group_features = (
        compute_leave_one_out_features(outcomes, codes[:row_count])
        for codes in field_codes
        if np.ptp(codes[:row_count])
    )
    selection_features = sparse.hstack([_encode_one_hot(level_ids), *group_features], format="csr")
    initial_weights = compute_outcome_level_weights(level_ids, sample_level_ids)
    return fit_selection_weights(
        design[:row_count], outcomes, design[row_count:], sample_outcomes, selection_features, initial_weights
    )


def _parse_required_outcomes(table: Table, outcome_column: str) -> Floats:
    outcomes = parse_outcome_column(table, outcome_column)
    table.reject_invalid_cells(outcome_column, outcomes.is_null(), "debiasing.missing_outcome")
    return outcomes.to_numpy()


def _discretize_values(values: Floats) -> Ints:
    """Number the distinct values, or their quantile bins if there are many."""
    if len(np.unique(values)) <= _MAX_LEVEL_COUNT:
        return factorize_values(values)
    return factorize_values(
        np.searchsorted(np.quantile(values, np.arange(1, _QUANTILE_BIN_COUNT) / _QUANTILE_BIN_COUNT), values)
    )


def _encode_field(table: Table, random_sample: Table, column: str) -> Ints:
    """Return the codes of the log's rows followed by the sample's. Integers, such as IDs, are categories."""
    if table.is_numeric(column) and (table.parse_numbers(column) % 1).sum():
        numbers = pl.concat([table.parse_numbers(column), random_sample.parse_numbers(column)])
        return _discretize_values(numbers.fill_null(strategy="mean").to_numpy())
    categories = pl.concat([table.get_categories(column), random_sample.get_categories(column)])
    return factorize_values(categories.rank("dense").fill_null(0).to_numpy())


def _encode_one_hot(codes: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
