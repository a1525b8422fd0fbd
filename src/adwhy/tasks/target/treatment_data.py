"""Extract and validate the treatment, outcome and pre-treatment covariates of a table of users."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from adwhy.core.config import Config
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import Columns, Seed, define_column_option
from adwhy.data.ad_identity import extract_names
from adwhy.data.experiment_design import (
    ControlVariant,
    ExperimentDesign,
    LowerIsBetter,
    MetricColumn,
    VariantColumn,
    VariantName,
    define_design_option,
    fill_implicit_zeros,
    find_columns_by_keyword,
    find_variant,
    is_boolean_column,
    parse_outcome_column,
    resolve_metric_definition,
    resolve_variant_column,
    sort_variant_names,
)
from adwhy.data.feature_matrix import TabularFeatureEncoder
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.stats.arrays import Bools, Floats, Ints

MIN_ARM_USER_COUNT = 25
_MIN_USER_COUNT = 200
_MAX_LISTED_VARIANT_COUNT = 3
_MAX_IMBALANCE_Z_SCORE = 5
"""A covariate difference of more standard errors than this is inconsistent with randomization."""


class TreatmentDesign(Config):
    variant: VariantColumn = None
    control: ControlVariant = None
    treated: Annotated[
        VariantName | None, define_design_option("The treatment's variant; by default all but the control.", "NAME")
    ] = None
    proxy: Annotated[
        str | None, define_column_option("Without a test: a behavior that stands in for the treatment.")
    ] = None
    metric: MetricColumn = None
    lower_is_better: LowerIsBetter = None
    field: Annotated[Columns, define_column_option("What was known of a user before the treatment.")] = ()
    seed: Seed = 0


@dataclass(frozen=True)
class TreatmentData:
    metric: str
    lower_is_better: bool
    fields: tuple[str, ...]
    treated_name: Message
    control_name: str | Message
    row_indices: Ints
    """The table's rows that are in either arm and have an outcome."""
    is_treated: Bools
    outcome: Floats
    """Signed so that higher is better."""


def build_treatment_data(table: Table, design: TreatmentDesign) -> TreatmentData:
    if design.proxy and (design.variant or design.control or design.treated):
        raise InputError(Message("target.variant_and_proxy"))
    column = table.require_column(design.proxy) if design.proxy else resolve_variant_column(table, design.variant)
    key_columns = [column, *map(table.require_column, design.field)]
    metric_design = ExperimentDesign(metric=design.metric, lower_is_better=design.lower_is_better)
    metric, _ = resolve_metric_definition(table, metric_design, ColumnRoles(), key_columns)
    user_column = next(iter(find_columns_by_keyword(table, "user")), None)
    has_repeated_users = extract_names(table, user_column).drop_nulls().is_duplicated().any()
    if has_repeated_users or (metric.denominator_column and not user_column):
        raise InputError(Message("target.not_user_level", source=table.name))
    is_treated, treated_name, control_name = (
        _assign_treatment_by_proxy(table, column)
        if design.proxy
        else _assign_treatment_by_variant(table, column, design)
    )
    outcome = fill_implicit_zeros(parse_outcome_column(table, metric.numerator_column))
    outcome = -outcome if metric.lower_is_better else outcome
    row_indices = (is_treated.is_not_null() & outcome.is_not_null()).arg_true().to_numpy()
    data = TreatmentData(
        metric=metric.numerator_column,
        lower_is_better=metric.lower_is_better,
        fields=_resolve_covariate_columns(table, design, column, metric.numerator_column),
        treated_name=treated_name,
        control_name=control_name,
        row_indices=row_indices,
        is_treated=is_treated[row_indices].to_numpy(),
        outcome=outcome[row_indices].to_numpy(),
    )
    _check_sufficient_data(table, data)
    if not design.proxy:
        _check_covariate_balance(table.take(row_indices), data)
    return data


def _assign_treatment_by_proxy(table: Table, column: str) -> tuple[pl.Series, Message, str | Message]:
    """Return each row's treatment flag, and the names of the treated and control arms."""
    if not is_boolean_column(table, column):
        counts, unparsed_mask = table.try_parse_numbers(column)
        table.reject_invalid_cells(column, unparsed_mask | (counts < 0), "target.invalid_proxy")
    is_treated = fill_implicit_zeros(parse_outcome_column(table, column)) > 0
    return is_treated, Message("target.proxy_treated", column=column), Message("target.proxy_control")


def _assign_treatment_by_variant(
    table: Table, column: str, design: TreatmentDesign
) -> tuple[pl.Series, Message, str | Message]:
    """Return each row's treatment flag, which is null outside both arms, and the names of the arms."""
    cells = extract_names(table, column)
    names = sort_variant_names(cells)
    treated_names = [find_variant(table, names, design.treated, "treated")] if design.treated else []
    candidates = [name for name in names if name not in treated_names]
    control_names = [find_variant(table, candidates, design.control, "control")] if design.control else candidates[:1]
    treated_names = treated_names or [name for name in names if name not in control_names]
    flag_by_name = dict.fromkeys(treated_names, True) | dict.fromkeys(control_names, False)
    is_treated = cells.replace_strict(flag_by_name, default=None, return_dtype=pl.Boolean)
    return is_treated, _describe_variants(treated_names), "".join(control_names)


def _describe_variants(names: list[str]) -> Message:
    if (omitted_count := len(names) - _MAX_LISTED_VARIANT_COUNT) > 0:
        return Message("target.truncated_variant_names", names=names[:_MAX_LISTED_VARIANT_COUNT], count=omitted_count)
    return Message("target.variant_names", names=names)


def _resolve_covariate_columns(
    table: Table, design: TreatmentDesign, treatment_column: str, metric_column: str
) -> tuple[str, ...]:
    """Use the named or recognized fields. No other header is guessed: it may have been measured after the treatment."""
    reserved_columns = {treatment_column, metric_column}
    defaults = [column for column in table.list_role_columns("breakdown", "field") if column not in reserved_columns]
    fields = tuple(map(table.require_column, design.field)) or tuple(filter(table.has_values, defaults))
    if not fields:
        candidates = [repr(header[:60]) for header in table.cells.columns[:30] if header not in reserved_columns]
        raise InputError(
            Message("target.fields_required", source=table.name, columns=candidates or Message("target.no_columns"))
        )
    for column in reserved_columns & set(fields):
        raise InputError(Message("target.field_is_treatment_or_outcome", source=table.name, column=column))
    return fields


def _check_sufficient_data(table: Table, data: TreatmentData) -> None:
    treated_count = int(data.is_treated.sum())
    control_count = len(data.row_indices) - treated_count
    if treated_count + control_count < _MIN_USER_COUNT or min(treated_count, control_count) < MIN_ARM_USER_COUNT:
        raise InputError(
            Message(
                "target.too_few_users",
                source=table.name,
                treated_count=treated_count,
                control_count=control_count,
                min_count=_MIN_USER_COUNT,
                min_arm_count=MIN_ARM_USER_COUNT,
            )
        )
    if not np.ptp(data.outcome):
        raise InputError(Message("target.constant_outcome", source=table.name, metric=data.metric))


def _check_covariate_balance(table: Table, data: TreatmentData) -> None:
    """Require that the covariates are balanced between the arms, as randomization implies."""
    standardized_treatment = (data.is_treated - data.is_treated.mean()) / data.is_treated.std()
    for column in data.fields:
        features = TabularFeatureEncoder.fit(table, [column]).transform(table)
        imbalance = np.abs(standardized_treatment @ (features - features.mean(axis=0)))
        if np.any(imbalance > _MAX_IMBALANCE_Z_SCORE * np.sqrt(len(features)) * features.std(axis=0) + 1e-6):
            raise InputError(Message("target.covariate_imbalance", source=table.name, column=column))
