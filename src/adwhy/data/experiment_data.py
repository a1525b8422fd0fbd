"""Index an experiment's table by test, arm and unit, whether its rows are users, days or entire arms."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.ad_identity import extract_names, factorize_columns
from adwhy.data.dates import strip_time_of_day
from adwhy.data.experiment_design import (
    ExperimentDesign,
    MetricDefinition,
    fill_implicit_zeros,
    find_columns_by_keyword,
    find_variant,
    is_platform_export,
    parse_outcome_column,
    resolve_metric_definition,
    resolve_test_columns,
    resolve_variant_column,
    sort_variant_names,
)
from adwhy.data.experiment_segments import find_splitting_columns
from adwhy.data.result_types import list_result_types
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import MONETARY_ROLES, build_keyword_pattern, is_keyword
from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_argmax, compute_group_sum
from adwhy.stats.experiments.strata import StratifiedCounts
from adwhy.stats.families import FamilyName

MAX_VARIANT_COUNT = 1000
"""Per test."""
_USER_LEVEL_ROW_COUNT_THRESHOLD = 100
"""With more rows than this per arm, day and segment, each row is taken to be a user."""
_MAX_LEVEL_COUNT, _QUANTILE_BIN_COUNT = 12, 4


@dataclass(frozen=True)
class ExperimentData:
    """An arm is one variant of one test. The arms of a test have consecutive indices."""

    table: Table
    """Without the rows that name no test or variant."""
    metric_definition: MetricDefinition
    family: FamilyName
    is_proportion: bool
    is_randomized: bool
    test_names: list[str]
    """In order of appearance."""
    variant_names: list[str]
    """By arm."""
    test_indices: Ints
    """Shape (arm_count,)."""
    control_arm_indices: Ints
    """Shape (test_count,)."""
    arm_indices: Ints
    """Shape (row_count,), like all the arrays below."""
    unit_indices: Ints
    """The independent unit: a user within an arm, else the row."""
    outcome_totals: Floats
    exposures: Floats
    """Zero where the outcome is unknown."""
    assigned_counts: Floats
    """The traffic that was split among the arms. The rows of one user sum to one."""
    is_user_level: bool
    user_ids: pl.Series
    """Null where the table has none."""
    day_column: str | None
    day_labels: pl.Series | None
    segment_labels: list[pl.Series]
    unadjusted_columns: list[str]
    """In a user-level table, unused columns that may be segments, but may also be effects of the variant."""
    notices: tuple[Message, ...]

    @property
    def row_test_indices(self) -> Ints:
        return self.test_indices[self.arm_indices]

    @property
    def row_traffic(self) -> Floats:
        """The assigned traffic, or the exposure if the table has none."""
        return self.assigned_counts if self.assigned_counts.any() else self.exposures

    def aggregate_by_stratum(self, stratum_columns: list[pl.Series]) -> tuple[StratifiedCounts, Ints]:
        """Sum by arm and combination of `stratum_columns`. Also return each such cell's first row index."""
        test_indices = self.row_test_indices
        _, stratum_indices = factorize_columns([pl.Series(test_indices), *stratum_columns])
        first_indices, cell_indices = factorize_columns([pl.Series(self.arm_indices), pl.Series(stratum_indices)])
        counts = StratifiedCounts(
            test_indices[first_indices],
            self.arm_indices[first_indices],
            stratum_indices[first_indices],
            compute_group_sum(self.outcome_totals, cell_indices),
            compute_group_sum(self.exposures, cell_indices),
            compute_group_sum(self.assigned_counts, cell_indices),
        )
        return counts, first_indices


@dataclass(frozen=True)
class _Arms:
    """The distinct pairs of test and variant, sorted by test."""

    test_indices: Ints
    """Shape (arm_count,)."""
    variant_indices: Ints
    """Indices into `distinct_names`, shape (arm_count,)."""
    distinct_names: list[str]
    indices_by_row: Ints
    """Each row's arm, shape (row_count,)."""

    @property
    def variant_names(self) -> list[str]:
        return [self.distinct_names[index] for index in self.variant_indices]


def build_experiment_data(table: Table, design: ExperimentDesign, explicit_roles: ColumnRoles) -> ExperimentData:
    test_columns = resolve_test_columns(table, design)
    variant_column = resolve_variant_column(table, design.variant, test_columns)
    if variant_column in test_columns:
        raise InputError(Message("data.variant_is_test_column", source=table.name, column=variant_column))
    arm_columns = [*test_columns, variant_column]
    table, notices = _drop_unnamed_rows(table, arm_columns)
    user_column = _resolve_user_column(table, design)
    key_columns = [*arm_columns, *filter(None, [user_column]), *table.list_role_columns("breakdown", "date")]
    metric, metric_notices = resolve_metric_definition(table, design, explicit_roles, [*key_columns, *design.segment])
    notices += metric_notices
    outcome_totals, exposures = _parse_outcomes_and_exposures(table, metric, is_outcome_pending=bool(design.surrogate))
    if (is_total_row := _detect_total_rows(table, test_columns, variant_column, outcome_totals)).any():
        row_indices = np.flatnonzero(~is_total_row)
        table, outcome_totals, exposures = table.take(row_indices), outcome_totals[row_indices], exposures[row_indices]

    test_names, row_test_indices = _index_tests(table, test_columns)
    _check_result_types_match(table, metric, row_test_indices)
    arms = _index_arms(table, variant_column, row_test_indices)
    arm_indices = arms.indices_by_row
    is_randomized = design.randomised
    if is_randomized is None:
        is_randomized = bool(design.split) or not is_platform_export(table)
    control_arm_indices = _select_control_arms(table, design, arms, exposures, is_randomized=is_randomized)

    day_column = _resolve_day_column(table, explicit_roles)
    day_labels = _extract_day_labels(table, day_column)
    segment_labels = list(_iterate_segment_labels(table, design, arm_columns))
    user_ids = extract_names(table, user_column)
    unit_indices = _index_units(arm_indices, user_ids)
    stratum_labels = [*segment_labels, *([] if day_labels is None else [day_labels])]
    _, cell_indices = factorize_columns([pl.Series(arm_indices), *stratum_labels])
    is_user_level = bool(user_column) or not metric.denominator_column or _has_user_level_rows(table, cell_indices)
    used_columns = [*key_columns, *(labels.name for labels in segment_labels), *design.surrogate, day_column]
    used_columns += [metric.numerator_column, metric.denominator_column, metric.assignment_column]
    splitting_columns = find_splitting_columns(table, used_columns, cell_indices, is_user_level=is_user_level)
    if not is_user_level:
        segment_labels += [build_segment_labels(table, column) for column in splitting_columns]
    assigned_counts = _compute_assigned_counts(table, metric, unit_indices, is_user_level=is_user_level)

    is_pending = np.isnan(outcome_totals)
    if is_pending.any() and not design.surrogate:
        count = int(is_pending.sum())
        notices.append(Message("data.pending_rows_excluded", count=count, column=metric.numerator_column))
    outcome_totals, exposures = np.nan_to_num(outcome_totals), exposures * ~is_pending
    family = _infer_distribution_family(table, metric, outcome_totals, exposures, arm_indices)
    return ExperimentData(
        table=table,
        metric_definition=metric,
        family=family,
        is_proportion=family != "normal" and metric.denominator_column not in table.list_role_columns(*MONETARY_ROLES),
        is_randomized=is_randomized,
        test_names=test_names,
        variant_names=arms.variant_names,
        test_indices=arms.test_indices,
        control_arm_indices=control_arm_indices,
        arm_indices=arm_indices,
        unit_indices=unit_indices,
        outcome_totals=outcome_totals,
        exposures=exposures,
        assigned_counts=assigned_counts,
        is_user_level=is_user_level,
        user_ids=user_ids,
        day_column=day_column,
        day_labels=day_labels,
        segment_labels=segment_labels,
        unadjusted_columns=splitting_columns if is_user_level else [],
        notices=tuple(notices),
    )


def _drop_unnamed_rows(table: Table, columns: list[str]) -> tuple[Table, list[Message]]:
    notices = []
    for column in columns:
        has_name = extract_names(table, column).is_not_null()
        if not has_name.any():
            raise InputError(Message("data.empty_design_column", source=table.name, column=column))
        if not has_name.all():
            notices.append(Message("data.unnamed_rows_excluded", count=(~has_name).sum(), column=column))
        table = table.take(has_name)
    return table, notices


def _resolve_user_column(table: Table, design: ExperimentDesign) -> str | None:
    if design.user:
        return table.require_column(design.user)
    return next(iter(find_columns_by_keyword(table, "user")), None)


def _parse_outcomes_and_exposures(
    table: Table, metric: MetricDefinition, *, is_outcome_pending: bool
) -> tuple[Floats, Floats]:
    """Return each row's outcome total, NaN where it is unknown, and its exposure."""
    numerator, denominator = metric.numerator_column, metric.denominator_column
    if is_outcome_pending and not table.find_column(numerator):
        return np.full(len(table.cells), np.nan), np.ones(len(table.cells))
    totals = parse_outcome_column(table, numerator)
    if not is_outcome_pending and not totals.count():
        raise InputError(Message("data.empty_metric_column", source=table.name, column=numerator))
    if denominator is None:
        return (totals if is_outcome_pending else fill_implicit_zeros(totals)).to_numpy(), np.ones(len(totals))
    if not table.is_export:
        is_missing = table.parse_nonnegative_numbers(denominator).is_null() & (totals.fill_null(0) != 0)
        table.reject_invalid_cells(denominator, is_missing, "data.missing_denominator", numerator=numerator)
    # In a metric that the reader parsed, blanks are already zero and null means unknown.
    if not (table.is_export and numerator in table.list_role_columns("clicks", "conversions", *MONETARY_ROLES)):
        totals = totals.fill_null(0)
    return totals.to_numpy(), table.parse_counts(denominator).fill_null(0).to_numpy()


def _detect_total_rows(table: Table, test_columns: list[str], variant_column: str, outcome_totals: Floats) -> Bools:
    """Find the rows that are labeled as a total and equal the rest of their test. The reader does so only for ads."""
    names = extract_names(table, variant_column).str.normalize("NFKC")
    is_labeled = names.str.contains(build_keyword_pattern("total", "everything")).to_numpy()
    if not is_labeled.any():
        return is_labeled
    _, test_indices = _index_tests(table, test_columns)
    labeled_sums, other_sums = (
        compute_group_sum(np.nan_to_num(outcome_totals) * mask, test_indices) for mask in (is_labeled, ~is_labeled)
    )
    has_total = np.isclose(labeled_sums, other_sums) & (compute_group_sum(~is_labeled, test_indices) > 1)
    return np.asarray(is_labeled & has_total[test_indices])


def _index_tests(table: Table, test_columns: list[str]) -> tuple[list[str], Ints]:
    """Return the tests' names, and each row's test index."""
    labels = [extract_names(table, column) for column in test_columns]
    labels = labels or [pl.repeat("all", len(table.cells), eager=True)]
    first_indices, test_indices = factorize_columns(labels)
    name_parts = zip(*(label[first_indices] for label in labels), strict=True)
    return [" / ".join(parts) for parts in name_parts], test_indices


def _check_result_types_match(table: Table, metric: MetricDefinition, test_indices: Ints) -> None:
    """Require one result type per test: a results column may count purchases for one ad and clicks for the next."""
    uses_conversions = table.get_role_column("conversions") in (metric.numerator_column, metric.denominator_column)
    if not uses_conversions or len(list_result_types(table)) < 2:
        return
    column, result_type = table.list_role_columns("result_type")[0], pl.col("result_type")
    rows = pl.DataFrame({"test": test_indices, "result_type": table.get_categories(column)})
    is_mismatch = rows.select(result_type != result_type.drop_nulls().first().over("test")).to_series()
    table.reject_invalid_cells(column, is_mismatch, "data.mixed_result_types_in_test")


def _index_arms(table: Table, variant_column: str, row_test_indices: Ints) -> _Arms:
    names = extract_names(table, variant_column)
    distinct_names = sort_variant_names(names)
    row_codes = row_test_indices * len(distinct_names) + names.cast(pl.Enum(distinct_names)).to_physical().to_numpy()
    arm_codes, indices_by_row = np.unique(row_codes, return_inverse=True)
    test_indices, variant_indices = np.divmod(arm_codes, len(distinct_names))
    if (count := int(np.bincount(test_indices).max())) > MAX_VARIANT_COUNT:
        raise InputError(
            Message(
                "data.too_many_variants",
                source=table.name,
                column=variant_column,
                count=count,
                max_count=MAX_VARIANT_COUNT,
            )
        )
    return _Arms(test_indices, variant_indices, distinct_names, indices_by_row)


def _select_control_arms(
    table: Table, design: ExperimentDesign, arms: _Arms, exposures: Floats, *, is_randomized: bool
) -> Ints:
    """Prefer `design.control`, then a name that means control, then the first arm (the largest if not randomized)."""
    # A lift over an ad that the platform barely delivered would be uninformative.
    priorities = (
        np.zeros(len(arms.test_indices)) if is_randomized else compute_group_sum(exposures, arms.indices_by_row)
    )
    is_control_name = np.array([is_keyword("control", name) for name in arms.distinct_names])
    priorities[is_control_name[arms.variant_indices]] = np.finfo(float).max
    if design.control is not None:
        control_name = find_variant(table, arms.distinct_names, design.control, "control")
        priorities[[name == control_name for name in arms.variant_names]] = np.inf
    return compute_group_argmax(priorities, arms.test_indices)


def _resolve_day_column(table: Table, explicit_roles: ColumnRoles) -> str | None:
    if explicit_roles.date:
        return table.find_column(explicit_roles.date) if table.is_export else table.require_column(explicit_roles.date)
    return next(iter(table.sources[0].columns_by_role.get("date", ())), None)


def _extract_day_labels(table: Table, column: str | None) -> pl.Series | None:
    """Return labels that distinguish days or weeks. They need not be dates."""
    if table.is_export and not table.row_metadata["last_day"].has_nulls():
        return table.row_metadata["last_day"].alias("day")
    if column is None or not table.find_column(column):
        return None
    labels = strip_time_of_day(extract_names(table, column)).alias("day")
    return None if labels.has_nulls() else labels


def _iterate_segment_labels(table: Table, design: ExperimentDesign, key_columns: list[str]) -> Iterator[pl.Series]:
    breakdown_columns = [
        column
        for column in table.list_role_columns("breakdown")
        if column not in key_columns and table.has_values(column)
    ]
    for column in dict.fromkeys([*map(table.require_column, design.segment), *breakdown_columns]):
        yield build_segment_labels(table, column)


def build_segment_labels(table: Table, column: str) -> pl.Series:
    """Return each row's category. A numeric column with many distinct values is binned into quartiles."""
    labels = table.get_categories(column)
    if labels.n_unique() > _MAX_LEVEL_COUNT and table.is_numeric(column):
        numbers = table.parse_numbers(column)
        bin_indices = (numbers.rank("min") - 1) * _QUANTILE_BIN_COUNT // numbers.count()
        bins = pl.DataFrame({"bin": bin_indices, "number": numbers}).drop_nulls().group_by("bin")
        rounded_number = pl.col("number").round_sig_figs(4)
        bounds = bins.agg(low=rounded_number.min(), high=rounded_number.max())
        label_by_bin = {index: f"{low:.12g} to {high:.12g}" for index, low, high in bounds.iter_rows()}
        labels = bin_indices.replace_strict(label_by_bin, default=None, return_dtype=pl.String)
    return labels.fill_null("(blank)").alias(column)


def _index_units(arm_indices: Ints, user_ids: pl.Series) -> Ints:
    """Number the users of each arm. A row without a user ID is its own unit."""
    anonymous_row_indices = pl.Series(np.arange(len(arm_indices))).set(user_ids.is_not_null(), None)
    return factorize_columns([pl.Series(arm_indices), user_ids, anonymous_row_indices])[1]


def _has_user_level_rows(table: Table, cell_indices: Ints) -> bool:
    cell_count = int(cell_indices.max()) + 1
    return len(cell_indices) > _USER_LEVEL_ROW_COUNT_THRESHOLD * cell_count and not is_platform_export(table)


def _compute_assigned_counts(
    table: Table, metric: MetricDefinition, unit_indices: Ints, *, is_user_level: bool
) -> Floats:
    if is_user_level:
        return np.asarray(1 / np.bincount(unit_indices)[unit_indices])
    if metric.assignment_column:
        return table.parse_counts(metric.assignment_column).fill_null(0).to_numpy()
    return np.zeros(len(unit_indices))


def _infer_distribution_family(
    table: Table, metric: MetricDefinition, outcome_totals: Floats, exposures: Floats, arm_indices: Ints
) -> FamilyName:
    numerator, denominator = metric.numerator_column, metric.denominator_column
    if denominator is None:
        return "binomial" if np.isin(outcome_totals, (0, 1)).all() else "normal"
    are_integers = bool(np.all((outcome_totals >= 0) & (outcome_totals % 1 == 0)))
    is_count = are_integers and numerator not in table.list_role_columns(*MONETARY_ROLES)
    if not is_count and numerator not in table.list_role_columns("conversions"):
        return "normal"
    exceeds_exposure = compute_group_sum(outcome_totals, arm_indices) > compute_group_sum(exposures, arm_indices)
    is_click_rate = (numerator, denominator) == (table.get_role_column("clicks"), table.get_role_column("impressions"))
    # A platform can count a few clicks on a day without impressions.
    if is_click_rate and (outcome_totals.sum() > exposures.sum() or not is_platform_export(table)):
        invalid_mask = pl.Series(exceeds_exposure[arm_indices] & (outcome_totals > exposures))
        table.reject_invalid_cells(numerator, invalid_mask, "data.clicks_exceed_impressions")
    is_unbounded = exceeds_exposure.any() or denominator in table.list_role_columns("clicks", *MONETARY_ROLES)
    return "poisson" if is_unbounded else "binomial"
