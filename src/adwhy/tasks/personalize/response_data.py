"""Encode repeated rows for each subject, the tables of subjects and the candidate variants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.data.ad_identity import extract_names, factorize_columns, normalize_names
from adwhy.data.experiment_design import fill_implicit_zeros, find_columns_by_keyword, parse_outcome_column
from adwhy.data.feature_matrix import TabularFeatureEncoder
from adwhy.data.table import Table
from adwhy.data.vocabulary import is_keyword
from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum
from adwhy.tasks.personalize.design import PersonalizationConfig

MAX_ROW_COUNT, MAX_CANDIDATE_COUNT = 200_000, 200
MIN_SUBJECT_COUNT, MIN_ROW_COUNT = 6, 40
_DEFAULT_CANDIDATE_COUNT = 20
_MAX_UNSCREENED_COLUMN_COUNT = 30


@dataclass(frozen=True)
class ResponseRows:
    """Rows in time order."""

    variants: Floats
    """Shape (rows, variant_features)."""
    fields: Floats
    """Shape (rows, field_features)."""
    outcomes: Floats
    weights: Floats
    subject_ids: Ints

    def take(self, selector: Bools | Ints) -> Self:
        return replace(self, **{name: values[selector] for name, values in vars(self).items()})


@dataclass(frozen=True)
class ResponseData:
    rows: ResponseRows
    metric: str
    denominator: str | None
    is_denominator_assigned: bool
    """False for clicks, spend and the like, which depend on the variant, so that a test cannot plan them."""
    lower_is_better: bool
    subject_keys: pl.DataFrame
    """The key columns of each subject. Subjects without rows come last."""
    subject_fields: Floats
    """Each subject's mean fields, shape (subjects, field_features)."""
    variant_names: Sequence[str]
    field_names: Sequence[str]
    """With `variant_names`, the column behind each feature."""
    wide_features: Floats
    """The features that must pass screening, shape (subjects, wide_features)."""
    wide_names: Sequence[str]
    candidate_cells: pl.DataFrame
    candidates: Floats
    """Shape (candidates, variant_features)."""


def build_response_data(
    table: Table, config: PersonalizationConfig, subject_tables: Sequence[Table], candidate_table: Table | None
) -> ResponseData:
    key_columns = list(map(table.require_column, config.subject)) or find_columns_by_keyword(table, "user")[:1]
    variant_columns = list(map(table.require_column, config.variant)) or find_columns_by_keyword(table, "variant")[:1]
    if not (key_columns and variant_columns and config.metric):
        raise InputError(Message("personalize.roles_required", source=table.name))
    metric, field_columns = table.require_column(config.metric), list(map(table.require_column, config.field))
    named_columns = [*key_columns, *variant_columns, metric, *field_columns]
    for column in {column for column in named_columns if named_columns.count(column) > 1} - set(key_columns):
        raise InputError(Message("personalize.column_with_two_roles", source=table.name, column=column))
    if len(table.cells) > MAX_ROW_COUNT:
        raise InputError(Message("personalize.too_many_rows", source=table.name, max_count=MAX_ROW_COUNT))
    table, outcomes, weights = _select_usable_rows(table, config, key_columns, metric)

    keys = [_read_keys(source, key_columns) for source in (table, *subject_tables)]
    all_keys = pl.concat(keys)
    first_indices, key_ids = factorize_columns(all_keys.get_columns())
    subject_ids, *ids_by_table = np.split(key_ids, np.cumsum([len(frame) for frame in keys[:-1]]))
    _check_sufficient_data(table, subject_ids, outcomes, metric)
    fields, field_names = _encode_columns(table, field_columns, table)
    subject_fields = _average_by_subject(fields, subject_ids, len(first_indices))
    wide_features, wide_names = np.zeros((len(first_indices), 0)), list[str]()
    for subject_table, table_ids in zip(subject_tables, ids_by_table, strict=True):
        _check_subject_table(subject_table, table_ids, subject_ids, table)
        excluded_columns = {subject_table.find_column(column) for column in named_columns}
        columns = [column for column in subject_table.cells.columns if column not in excluded_columns]
        is_wide = len(columns) > _MAX_UNSCREENED_COLUMN_COUNT
        if is_wide:
            features, names = _encode_wide_columns(subject_table, columns)
        else:
            features, names = _encode_columns(subject_table, columns, subject_table)
        features = _average_by_subject(features, table_ids, len(first_indices))
        if is_wide:
            wide_features, wide_names = np.hstack([wide_features, features]), wide_names + names
        else:
            fields, field_names = np.hstack([fields, features[subject_ids]]), field_names + names
            subject_fields = np.hstack([subject_fields, features])

    variants, variant_names = _encode_columns(table, variant_columns, table)
    candidate_table = candidate_table or _select_common_variants(table, variant_columns, subject_ids)
    _check_candidates(candidate_table, table, variant_columns)
    denominator = table.require_column(config.per) if config.per else None
    return ResponseData(
        rows=ResponseRows(variants, fields, outcomes, weights, subject_ids),
        metric=metric,
        denominator=denominator,
        is_denominator_assigned=denominator not in table.list_role_columns("clicks", "conversions", "spend", "revenue"),
        lower_is_better=is_keyword("unwanted", metric) if config.lower_is_better is None else config.lower_is_better,
        subject_keys=all_keys[first_indices],
        subject_fields=subject_fields,
        variant_names=variant_names,
        field_names=field_names,
        wide_features=wide_features,
        wide_names=wide_names,
        candidate_cells=pl.DataFrame([candidate_table.get_texts(column) for column in variant_columns]),
        candidates=_encode_columns(table, variant_columns, candidate_table)[0],
    )


def _select_usable_rows(
    table: Table, config: PersonalizationConfig, key_columns: Sequence[str], metric: str
) -> tuple[Table, Floats, Floats]:
    """Return the rows that have a subject and an outcome, in time order, with their outcomes and weights."""
    exposures = table.parse_counts(config.per) if config.per else pl.repeat(1.0, len(table.cells), eager=True)
    totals = table.parse_counts(metric) if config.per else fill_implicit_zeros(parse_outcome_column(table, metric))
    if config.per:
        table.reject_invalid_cells(metric, totals != totals.round(), "personalize.fractional_count")
    has_subject = pl.select(pl.any_horizontal(extract_names(table, name).is_not_null() for name in key_columns))
    is_complete = has_subject.to_series() & totals.is_not_null()
    if skipped_count := int((~is_complete).sum()):
        log_warning(Message("personalize.rows_skipped", source=table.name, count=skipped_count))
    indices = (is_complete & (exposures > 0)).arg_true().cast(pl.Int64).to_numpy()
    if date_column := config.date or table.get_role_column("date"):
        indices = indices[np.argsort(table.parse_dates(date_column).to_numpy()[indices], kind="stable")]
    sizes = exposures[indices].cast(pl.Float64).to_numpy()
    # Large rows have noise that exposure does not reduce, so their weight saturates.
    weights = sizes / (sizes + sizes.sum() / max(len(sizes), 1))
    return table.take(indices), totals[indices].to_numpy() / sizes, 2 * weights


def _read_keys(table: Table, key_columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame({column: normalize_names(table, table.require_column(column)) for column in key_columns})


def _encode_columns(training_table: Table, columns: Sequence[str], table: Table) -> tuple[Floats, list[str]]:
    blocks = [TabularFeatureEncoder.fit(training_table, [column]).transform(table) for column in columns]
    names = [column for column, block in zip(columns, blocks, strict=True) for _ in block.T]
    return np.hstack([np.zeros((len(table.cells), 0)), *blocks]), names


def _encode_wide_columns(table: Table, columns: Sequence[str]) -> tuple[Floats, list[str]]:
    """Cast the columns of integers at once: the encoder takes milliseconds for each of thousands."""
    integers = table.cells.select(columns).cast(pl.String).cast(pl.Int64, strict=False).to_numpy().astype(float)
    is_integer = ~np.isnan(integers).any(axis=0)
    integers, names = integers[:, is_integer], np.array(columns, dtype=object)
    others, other_names = _encode_columns(table, names[~is_integer].tolist(), table)
    standardized = (integers - integers.mean(axis=0)) / np.maximum(integers.std(axis=0), 1e-9)
    return np.hstack([standardized, others]), [*names[is_integer], *other_names]


def _average_by_subject(features: Floats, subject_ids: Ints, subject_count: int) -> Floats:
    """Return shape (subject_count, feature_count). A subject without rows gets the overall mean."""
    sums = np.zeros((subject_count, features.shape[1]))
    np.add.at(sums, subject_ids, features)
    counts = np.bincount(subject_ids, minlength=subject_count)[:, None]
    return np.where(counts > 0, sums / np.maximum(counts, 1), features.mean(axis=0))


def _select_common_variants(table: Table, variant_columns: Sequence[str], subject_ids: Ints) -> Table:
    first_indices, variant_ids = factorize_columns([table.get_categories(column) for column in variant_columns])
    pair_indices, _ = factorize_columns([pl.Series(variant_ids), pl.Series(subject_ids)])
    subject_counts = compute_group_sum(np.ones(len(pair_indices)), variant_ids[pair_indices])
    has_values = ~np.all([table.get_categories(column)[first_indices].is_null() for column in variant_columns], axis=0)
    for is_unknown in _find_unknown_categories(table, variant_columns, table).values():
        has_values &= ~is_unknown[first_indices].to_numpy()
    order = np.argsort(-subject_counts, kind="stable")
    order = order[(subject_counts[order] > 1) & has_values[order]][:_DEFAULT_CANDIDATE_COUNT]
    if len(order) < 2:
        raise InputError(Message("personalize.no_shared_variants", source=table.name, columns=variant_columns))
    return table.take(first_indices[order])


def _check_sufficient_data(table: Table, subject_ids: Ints, outcomes: Floats, metric: str) -> None:
    subject_count = len(np.unique(subject_ids))
    if subject_count < MIN_SUBJECT_COUNT or len(outcomes) < MIN_ROW_COUNT:
        counts = {"subject_count": subject_count, "row_count": len(outcomes)}
        limits = {"min_subject_count": MIN_SUBJECT_COUNT, "min_row_count": MIN_ROW_COUNT}
        raise InputError(Message("personalize.too_few_rows", source=table.name, **counts, **limits))
    if not np.ptp(outcomes):
        raise InputError(Message("personalize.constant_outcome", source=table.name, metric=metric))


def _check_subject_table(subject_table: Table, table_ids: Ints, subject_ids: Ints, table: Table) -> None:
    if len(np.unique(table_ids)) < len(table_ids):
        raise InputError(Message("personalize.repeated_subject", source=subject_table.name))
    if not np.isin(table_ids, subject_ids).any():
        raise InputError(Message("personalize.no_shared_subject", source=subject_table.name, other=table.name))


def _check_candidates(candidate_table: Table, table: Table, variant_columns: Sequence[str]) -> None:
    if not 2 <= len(candidate_table.cells) <= MAX_CANDIDATE_COUNT:
        source = candidate_table.name
        raise InputError(Message("personalize.candidate_count", source=source, max_count=MAX_CANDIDATE_COUNT))
    for column, is_unknown in _find_unknown_categories(table, variant_columns, candidate_table).items():
        candidate_table.reject_invalid_cells(column, is_unknown, "personalize.unseen_candidate")


def _find_unknown_categories(training_table: Table, columns: Sequence[str], table: Table) -> dict[str, pl.Series]:
    """Return a mask for each categorical column, of the values that are too rare to have a feature."""
    return {
        column: ~table.get_categories(column).fill_null("").is_in(categories)
        for column, categories in TabularFeatureEncoder.fit(training_table, columns).categories_by_column.items()
    }
