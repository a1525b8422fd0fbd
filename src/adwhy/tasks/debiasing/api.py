"""Correct logs that were not collected at random, so that `fit` can learn from them."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import ColumnNames
from adwhy.data.column_conflicts import rename_conflicting_columns
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import Sources, read_table
from adwhy.tasks.debiasing.position_bias import PositionBiasConfig, RelevanceResult, estimate_relevance
from adwhy.tasks.debiasing.selection_bias import compute_clipped_propensity_weights, fit_weights_from_sample


def correct_positions(
    data: Sources,
    *,
    item: str | Sequence[str],
    position: str,
    within: ColumnNames = None,
    clicks: str | None = None,
    impressions: str | None = None,
    attention: Sequence[float] | None = None,
    trust: Sequence[float] | None = None,
    **reader_options: Any,
) -> RelevanceResult:
    """Estimate each item's relevance from a log of rankings, corrected for position bias.

    The click model is `P(click) = attention[position] * relevance[item] + trust[position]`.

    Parameters
    ----------
    data : path, DataFrame or list of these
        A row for each impression, or counts for each item and position.
    item : str or list of str
        The columns that identify an item.
    position : str
        The column of integer positions, which start at 0 or 1.
    within : str or list of str, optional
        The columns of the query or page on which relevance depends.
    clicks, impressions : str, optional
        The columns of these counts, if their headers are not recognized.
    attention : sequence of float, optional
        The measured examination probability of each position. By default `attention` and `trust` are estimated,
        and relevance is the click rate at the first position.
    trust : sequence of float, optional
        The measured trust bias of each position. It requires `attention`, and is then 0 by default.
    **reader_options
        Options for reading files, such as `encoding`.

    Returns
    -------
    RelevanceResult
        The tables `items` and `positions`, and the training table `rows`.

    Examples
    --------
    >>> result = adwhy.correct_positions("log.csv", item="item", position="position")
    >>> model = adwhy.fit(result.rows, value="relevance", row_weight="weight")
    """
    config = PositionBiasConfig.from_matching_options(locals())
    explicit_roles = ColumnRoles.from_options(
        clicks=clicks, impressions=impressions, within=(*config.within, *config.item, position)
    )
    return estimate_relevance(read_table(data, explicit_roles, **reader_options), config, explicit_roles)


def correct_selection(
    data: Sources,
    *,
    propensity: str | None = None,
    sample: "Sources | None" = None,
    value: str | None = None,
    field: ColumnNames = None,
    **reader_options: Any,
) -> pl.DataFrame:
    """Add row weights that correct a log for selection bias.

    Give either `propensity`, or `sample` and `value`.

    Parameters
    ----------
    data : path, DataFrame or list of these
        The log.
    propensity : str, optional
        The column of each row's probability of being logged. The result omits it.
    sample : path, DataFrame or list of these, optional
        A small random sample of rows, from which the weights are learned.
    value : str, optional
        The outcome's column, in both `data` and `sample`.
    field : str or list of str, optional
        The columns that predict the outcome, in both `data` and `sample`.
    **reader_options
        Options for reading files, such as `encoding`.

    Returns
    -------
    polars.DataFrame
        The rows in their original order, with a `weight` column of mean 1.

    Examples
    --------
    >>> weighted = adwhy.correct_selection("log.csv", propensity="probability_logged")
    >>> model = adwhy.fit(weighted, value="rating", row_weight="weight")
    """
    table = read_table(data, keep_all_rows=True, **reader_options)
    if propensity and sample is None:
        cells = table.cells.drop(table.require_column(propensity))
        weights = compute_clipped_propensity_weights(table, propensity)
    elif sample is not None and value and not propensity:
        random_sample = read_table(sample, keep_all_rows=True, **reader_options)
        field_columns = ColumnRoles.from_options(field=field).field
        cells, weights = table.cells, fit_weights_from_sample(table, random_sample, value, field_columns)
    else:
        raise InputError(Message("debiasing.propensity_or_sample_required"))
    return rename_conflicting_columns(cells, {"weight"}).with_columns(weight=weights)
