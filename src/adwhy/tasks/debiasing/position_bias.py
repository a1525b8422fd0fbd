"""Estimate items' relevance from a log of rankings, independently of the positions where they were shown."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from adwhy.core.config import Config
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import Columns
from adwhy.core.results import NORMAL_QUANTILE
from adwhy.data.ad_identity import extract_names, factorize_columns
from adwhy.data.column_conflicts import rename_conflicting_columns
from adwhy.data.connected_components import find_connected_rows
from adwhy.data.experiment_design import (
    ExperimentDesign,
    MetricDefinition,
    find_columns_by_keyword,
    parse_outcome_column,
    resolve_metric_definition,
)
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName, Table
from adwhy.stats.arrays import Floats, Ints, compute_group_sum
from adwhy.stats.position_bias import PositionBiasModel, PositionClickLog, bootstrap_position_bias, fit_position_bias

MAX_POSITION = 1000
Probabilities = tuple[Annotated[float, Field(ge=0, le=1)], ...]


class PositionBiasConfig(Config):
    """The columns of a log of rankings, and its position bias if that is known."""

    item: Columns = Field(min_length=1)
    position: str
    within: Columns = ()
    attention: Probabilities = ()
    trust: Probabilities = ()


@dataclass(frozen=True)
class RelevanceResult:
    items: pl.DataFrame
    """A row per item and comparison group: its `impressions`, `clicks`, and `relevance` with a 90% interval."""
    positions: pl.DataFrame
    """A row per position: its `attention` and `trust`, with 90% intervals where they were learned."""
    rows: pl.DataFrame
    """For `fit`: the columns that describe each item, its `relevance` and its `weight`."""


def estimate_relevance(table: Table, config: PositionBiasConfig, explicit_roles: ColumnRoles) -> RelevanceResult:
    key_columns = list(map(table.require_column, (*config.within, *config.item)))
    for column in key_columns:
        table.reject_invalid_cells(column, extract_names(table, column).is_null(), "debiasing.missing_key")
    if not table.list_role_columns("clicks", "conversions") and not find_columns_by_keyword(table, "response"):
        raise InputError(Message("debiasing.clicks_column_required", source=table.name))
    metric, _ = resolve_metric_definition(table, ExperimentDesign(), explicit_roles, [*key_columns, config.position])
    positions, position_indices = np.unique(_parse_positions(table, config.position), return_inverse=True)
    first_row_indices, item_indices = factorize_columns([extract_names(table, column) for column in key_columns])
    click_log = _aggregate_placements(table, metric, item_indices, position_indices)
    if config.attention or config.trust:
        bias, replicates = _build_explicit_bias(config, positions, table.name), []
    else:
        _check_bias_identifiable(click_log, positions, table.name)
        bias = fit_position_bias(click_log)
        replicates = bootstrap_position_bias(click_log, bias)

    item_columns = _build_item_columns(click_log, bias, [relevance for _, relevance in replicates])
    training_columns = {
        "relevance": item_columns["relevance"],
        "weight": pl.Series(bias.compute_reliability(click_log)),
    }
    excluded_columns = [table.require_column(config.position), metric.numerator_column, metric.denominator_column]
    attributes = _select_item_attributes(table, item_indices, first_row_indices, excluded_columns)
    return RelevanceResult(
        items=_append_columns(table.cells[first_row_indices].select(key_columns), item_columns),
        positions=_build_positions_frame(positions, bias, [replicate for replicate, _ in replicates]),
        rows=_append_columns(attributes, training_columns),
    )


def _append_columns(frame: pl.DataFrame, columns: dict[str, pl.Series]) -> pl.DataFrame:
    return rename_conflicting_columns(frame, set(columns)).with_columns(**columns)


def _build_item_columns(
    click_log: PositionClickLog, bias: PositionBiasModel, bootstrap_relevances: list[Floats]
) -> dict[str, pl.Series]:
    relevance, effective_impressions = bias.estimate_relevance(click_log)
    bootstrap_variance = np.var(bootstrap_relevances, axis=0) if bootstrap_relevances else 0
    standard_error = np.sqrt(bias.compute_relevance_variance(click_log) + bootstrap_variance)
    return {
        "impressions": pl.Series(compute_group_sum(click_log.impressions, click_log.item_ids)),
        "clicks": pl.Series(compute_group_sum(click_log.clicks, click_log.item_ids)),
        **_build_interval_columns("relevance", np.where(effective_impressions > 0, relevance, np.nan), standard_error),
    }


def _build_positions_frame(
    positions: Ints, bias: PositionBiasModel, bootstrap_biases: list[PositionBiasModel]
) -> pl.DataFrame:
    columns = {"position": pl.Series(positions)}
    for name, values in vars(bias).items():
        standard_error = np.std([getattr(replicate, name) for replicate in bootstrap_biases] or [values], axis=0)
        columns |= _build_interval_columns(name, values, np.where(standard_error > 1e-12, standard_error, np.nan))
    return pl.DataFrame(columns)


def _build_interval_columns(column_name: str, estimate: Floats, standard_error: Floats) -> dict[str, pl.Series]:
    margin = NORMAL_QUANTILE * standard_error
    columns = {column_name: estimate, f"{column_name}_low": estimate - margin, f"{column_name}_high": estimate + margin}
    return {name: pl.Series(values).fill_nan(None) for name, values in columns.items()}


def _parse_positions(table: Table, column: str) -> Ints:
    numbers = table.parse_nonnegative_numbers(column)
    invalid_mask = numbers.is_null() | (numbers % 1 != 0) | (numbers > MAX_POSITION)
    table.reject_invalid_cells(column, invalid_mask, "debiasing.invalid_position", max_position=MAX_POSITION)
    return numbers.cast(pl.Int64).to_numpy()


def _aggregate_placements(
    table: Table, metric: MetricDefinition, item_indices: Ints, position_indices: Ints
) -> PositionClickLog:
    clicks = parse_outcome_column(table, metric.numerator_column).fill_null(0)
    impressions = (
        table.parse_counts(metric.denominator_column).fill_null(0)
        if metric.denominator_column
        else pl.Series(np.ones(len(clicks)))
    )
    invalid_mask = (clicks < 0) | (clicks > impressions)
    table.reject_invalid_cells(metric.numerator_column, invalid_mask, "debiasing.clicks_out_of_range")
    if not impressions.sum():
        raise InputError(Message("debiasing.no_impressions", source=table.name))
    first_row_indices, cell_indices = factorize_columns([pl.Series(item_indices), pl.Series(position_indices)])
    return PositionClickLog(
        item_indices[first_row_indices],
        position_indices[first_row_indices],
        *(compute_group_sum(counts.to_numpy(), cell_indices) for counts in (clicks, impressions)),
    )


def _build_explicit_bias(config: PositionBiasConfig, positions: Ints, source_name: SourceName) -> PositionBiasModel:
    """Index `config.attention` and `config.trust`, which start at position 1, or at 0 if the log has that position."""
    indices = positions - min(positions[0], 1)
    attention, trust = np.array(config.attention), np.array(config.trust or [0.0] * len(config.attention))
    if not indices[-1] < len(attention) == len(trust) or not attention[indices].any():
        raise InputError(Message("debiasing.invalid_attention", source=source_name, count=int(indices[-1]) + 1))
    return PositionBiasModel(attention[indices], trust[indices])


def _check_bias_identifiable(click_log: PositionClickLog, positions: Ints, source_name: SourceName) -> None:
    """Require that clicked items shown at several positions connect every position to the first."""
    top_position = int(positions[0])
    if not click_log.clicks[click_log.position_indices == 0].any():
        raise InputError(Message("debiasing.no_top_position_clicks", source=source_name, position=top_position))
    item_has_clicks = compute_group_sum(click_log.clicks, click_log.item_ids) > 0
    cell_mask = item_has_clicks[click_log.item_ids] & (click_log.impressions > 0)
    position_indices, item_ids = click_log.position_indices[cell_mask], click_log.item_ids[cell_mask]
    component_ids = find_connected_rows([pl.Series(position_indices), pl.Series(len(positions) + item_ids)])
    is_disconnected = (component_ids != component_ids[position_indices == 0][0]) & (click_log.clicks[cell_mask] > 0)
    if is_disconnected.any():
        position = int(positions[position_indices[is_disconnected].min()])
        raise InputError(
            Message("debiasing.disconnected_position", source=source_name, position=position, top_position=top_position)
        )


def _select_item_attributes(
    table: Table, item_indices: Ints, first_row_indices: Ints, excluded_columns: list[str | None]
) -> pl.DataFrame:
    """Select the columns that are constant within each item, such as its headline."""
    candidates = [
        column for column in table.cells.columns if column not in excluded_columns and table.has_values(column)
    ]
    return table.cells[first_row_indices].select(
        column
        for column in candidates
        if table.cells[column].eq_missing(table.cells[column][first_row_indices[item_indices]]).all()
    )
