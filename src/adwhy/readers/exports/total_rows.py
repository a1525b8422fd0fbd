"""Detection of the rows of an export that are totals of other rows.

An ad may be called "Total Gym", and a total may have no label, so a word alone decides nothing: a total also lacks
what ads have, or equals the sum of the rows that it covers.
"""

import polars as pl

from adwhy.data.numbers import is_placeholder
from adwhy.data.table import Table
from adwhy.data.vocabulary import IDENTITY_ROLES, METRIC_ROLES, build_keyword_pattern
from adwhy.readers.exports.subtotals import SubtotalCandidates, find_outline_totals, find_subtotals

_BLANK_CELL, _ALL_VALUES_CELL, _POSSIBLE_TOTAL_CELL, _TOTAL_CELL, _DEFINITE_TOTAL_CELL, _DATA_CELL = range(6)
_TOTAL_CELL_TYPES = [_TOTAL_CELL, _DEFINITE_TOTAL_CELL]
_KEYWORD_BY_CELL_TYPE = {
    _ALL_VALUES_CELL: "everything",
    _POSSIBLE_TOTAL_CELL: "like_total",
    _TOTAL_CELL: "total",
    _DEFINITE_TOTAL_CELL: "sure_total",
}
_NON_NAME_ROLES = ("date", "week", "month", "period_start", "status", "ad_id", "group_id", "campaign_id")
_DATE_ROLES = ("date", "week", "month")
_IDENTIFIER_ROLES = (*_DATE_ROLES, "ad_id", "group_id", "campaign_id")
_DATE_PATTERN = r"\d{4}[-/.]\d\d?[-/.]\d|\d[-/.]\d\d?[-/.]\d{4}"
_AMOUNT_PATTERN = r"^(?:[A-Z]{1,3}\p{Sc}|[A-Z]{3}|Rp|kr)\s?[\d.,]+$|^[\d\s.,]+\p{L}{1,3}\.?$"
_BLANK_VALUES = ["", " ", "-", "--", " --", "—", "–"]
LEADING_COLUMN_COUNT = 3
_MAX_LABEL_COLUMN_COUNT = 12
_MAX_KEY_PATTERN_COUNT = 32
_SAMPLE_ROW_COUNT = 200
_ROUNDING_TOLERANCE = 0.011
"""The maximum rounding error of each row's money."""


def find_total_rows(table: Table, *, keep_all_rows: bool) -> tuple[pl.Series, dict[str, float]]:
    """Return whether each row is a total, and the platform's grand total by metric."""
    name_columns = table.list_role_columns(*IDENTITY_ROLES[1:]) or table.list_role_columns("account")
    date_columns = table.list_role_columns(*_DATE_ROLES)
    ad_columns = table.list_role_columns("ad_id", "ad_name")
    copy_columns = [] if ad_columns else table.list_role_columns("text")
    key_columns = [*name_columns, *date_columns]
    dimensions = [*key_columns, *table.list_role_columns("breakdown", "within"), *copy_columns]
    dimensions = dimensions or table.list_role_columns("period_start")
    cell_types = _classify_label_cells(table, dimensions, key_columns)
    metrics = parse_metric_columns(table)
    if cell_types.is_empty() or not _match_any_condition([pl.all() != _DATA_CELL], cell_types).any():
        is_total = _find_totals_by_arithmetic(table, metrics, pl.repeat(True, len(metrics), eager=True))
        return is_total, _extract_reported_totals(metrics, _find_grand_totals(metrics, is_total), ~is_total)
    dimensions = [column for column in cell_types.columns if column in dimensions]
    is_labeled = _match_any_condition([pl.all().is_in(_TOTAL_CELL_TYPES)], cell_types)
    lacks_names = _find_rows_without_data([column for column in dimensions if column not in date_columns], cell_types)
    lacks_dimensions = _find_rows_without_data(dimensions, cell_types) & bool(dimensions)
    has_blank_key = _find_rows_with_blank_key(key_columns, cell_types)

    # A label is enough in a column that holds no names, or where the row lacks a date or a name that others have.
    is_total = _match_any_condition([pl.col(column).is_in(_TOTAL_CELL_TYPES) for column in date_columns], cell_types)
    non_name_columns = [column for column in table.list_role_columns(*_NON_NAME_ROLES) if column in cell_types]
    is_total |= lacks_names & _match_any_condition(
        [pl.col(column) == _TOTAL_CELL for column in non_name_columns], cell_types
    )
    is_total |= lacks_dimensions & is_labeled & has_blank_key
    if (lacks_names & _match_any_condition([pl.all() == _DEFINITE_TOTAL_CELL], cell_types)).any():
        is_total |= lacks_names & is_labeled  # The other labeled rows belong to the same block of totals.

    is_total |= _find_totals_by_arithmetic(table, metrics, ~is_total)
    finest_columns = ad_columns or copy_columns or name_columns[-1:] or date_columns
    finest_columns = [column for column in finest_columns if column in cell_types]
    is_candidate = (
        lacks_dimensions
        | is_labeled
        | _match_any_condition([pl.all() == _ALL_VALUES_CELL], cell_types)
        | (_find_rows_without_data(finest_columns, cell_types) & bool(finest_columns))
    )
    is_total |= _find_group_sum_rows(table, cell_types.select(dimensions), metrics, is_candidate & ~is_total, ~is_total)
    if not keep_all_rows:
        is_total |= _find_oversized_boundary_totals(
            metrics, lacks_dimensions & has_blank_key, lacks_dimensions & is_labeled, ~is_total
        )
    is_grand_total = is_total & lacks_dimensions
    if not is_grand_total.any():
        is_grand_total = _find_grand_totals(metrics, is_total)
    return is_total, _extract_reported_totals(metrics, is_grand_total, ~is_total)


def parse_metric_columns(table: Table) -> pl.DataFrame:
    """Return the metrics by role, null where a cell is not a number."""
    return pl.DataFrame(
        {
            role: table.try_parse_numbers(column, is_integer=role in ("impressions", "clicks"))[0]
            for role in METRIC_ROLES
            if (column := table.get_role_column(role))
        }
    )


def find_data_cells(table: Table, column: str) -> pl.Series:
    """Return whether each cell is neither blank nor a possible label of a total."""
    return _classify_column_cells(table, column) == _DATA_CELL


def _find_totals_by_arithmetic(table: Table, metrics: pl.DataFrame, is_counted: pl.Series) -> pl.Series:
    """Return which of the counted rows are totals, using no vocabulary of labels."""
    is_total = pl.repeat(False, len(metrics), eager=True)
    roles = [role for role in ("impressions", "clicks", "spend") if role in metrics and metrics[role].sum() > 0]
    headers = _find_label_headers(table)
    if not roles or not headers:
        return is_total
    # Aliases keep a user's header from clashing with a metric's name.
    aliases = {header: f"label {index}" for index, header in enumerate(headers)}
    labels = pl.DataFrame(
        {alias: _replace_blanks_with_null(table.get_texts(header)) for header, alias in aliases.items()}
    )

    def list_aliases(*label_roles: str) -> list[str]:
        return [aliases[header] for header in table.list_role_columns(*label_roles) if header in aliases]

    identifier_aliases, name_aliases = list_aliases(*_IDENTIFIER_ROLES), list_aliases(*IDENTITY_ROLES, *_DATE_ROLES)
    primary_aliases = {*name_aliases, *list_aliases("breakdown", "within")} | {
        alias for alias in labels.columns[:LEADING_COLUMN_COUNT] if not labels[alias].str.contains(_DATE_PATTERN).any()
    }
    additive_metrics = metrics.select(roles).fill_null(0)
    # A total may fill a column without being limited to that value, as with the report's first day.
    subsets = tuple(labels.columns), tuple(alias for alias in labels.columns if alias in primary_aliases)
    for subset in filter(None, dict.fromkeys(subsets)):
        is_remaining = is_counted & ~is_total
        candidates = SubtotalCandidates(labels.select(subset), additive_metrics, identifier_aliases, name_aliases)
        is_total.scatter(is_remaining.arg_true().filter(find_subtotals(candidates.filter_rows(is_remaining))), True)
    if len(headers) == 1 and not identifier_aliases and not is_total.any():
        is_total.scatter(is_counted.arg_true().filter(find_outline_totals(additive_metrics.filter(is_counted))), True)
    return is_total


def _find_label_headers(table: Table) -> list[str]:
    """Return the columns that identify a row, recognized or not."""
    known_headers = table.list_role_columns(*IDENTITY_ROLES, *_DATE_ROLES, "breakdown", "within")
    metric_headers = table.list_role_columns(*METRIC_ROLES)
    sample = (
        table.cells[:, : 3 * _MAX_LABEL_COLUMN_COUNT]
        .head(_SAMPLE_ROW_COUNT)
        .select(pl.col(pl.String).replace(_BLANK_VALUES, None))
    )
    is_text = sample.select(
        (pl.all().str.contains(rf"\p{{L}}|{_DATE_PATTERN}") & ~pl.all().str.contains(_AMOUNT_PATTERN)).mean() > 0.5
    )
    text_headers = [column.name for column in is_text if column.item() and column.name not in metric_headers]
    headers = list(dict.fromkeys([*filter(table.has_values, known_headers), *text_headers]))[:_MAX_LABEL_COLUMN_COUNT]
    return sorted(headers, key=table.cells.columns.index)


def _replace_blanks_with_null(cells: pl.Series) -> pl.Series:
    return cells.set(cells.is_in(_BLANK_VALUES), None)


def _find_grand_totals(metrics: pl.DataFrame, is_total: pl.Series) -> pl.Series:
    sizes = metrics.to_series().fill_null(0)
    return is_total & (sizes == sizes.filter(~is_total).sum())


def _classify_label_cells(table: Table, dimension_columns: list[str], name_and_date_columns: list[str]) -> pl.DataFrame:
    """Return the cell types of the dimension columns and of the leading columns, which may also hold a label."""
    metric_columns, non_name_columns = table.list_role_columns(*METRIC_ROLES), table.list_role_columns(*_NON_NAME_ROLES)
    scalar_columns = {
        name for name, dtype in table.cells.schema.items() if not dtype.is_nested() and dtype != pl.Object
    }
    cell_types = pl.DataFrame(
        {
            column: _classify_column_cells(table, column)
            for column in dict.fromkeys([*dimension_columns, *table.cells.columns[:LEADING_COLUMN_COUNT]])
            if column in scalar_columns and column not in metric_columns
        }
    )
    has_blank_key = _find_rows_with_blank_key(name_and_date_columns, cell_types)
    return cell_types.with_columns(
        pl.when(pl.col(column) != _POSSIBLE_TOTAL_CELL)
        .then(column)
        .otherwise(pl.when(has_blank_key | (column in non_name_columns)).then(_TOTAL_CELL).otherwise(_DATA_CELL))
        .cast(pl.Int8)
        for column in cell_types.columns
    )


def _classify_column_cells(table: Table, column: str) -> pl.Series:
    cells = table.get_texts(column)
    values = cells.unique()
    normalized_values = values.str.normalize("NFKC")
    cell_types = pl.repeat(_DATA_CELL, len(values), dtype=pl.Int8, eager=True)
    for cell_type, keyword in _KEYWORD_BY_CELL_TYPE.items():
        cell_types = cell_types.set(normalized_values.str.contains(build_keyword_pattern(keyword)), cell_type)
    cell_types = cell_types.set(is_placeholder(normalized_values), _BLANK_CELL)
    if not (is_special := cell_types != _DATA_CELL).any():
        return pl.repeat(_DATA_CELL, len(cells), dtype=pl.Int8, eager=True)
    return cells.replace_strict(
        values.filter(is_special), cell_types.filter(is_special), default=_DATA_CELL, return_dtype=pl.Int8
    )


def _match_any_condition(conditions: list[pl.Expr], cell_types: pl.DataFrame) -> pl.Series:
    return cell_types.select(pl.any_horizontal(*conditions, pl.repeat(False, pl.len()))).to_series()


def _find_rows_without_data(columns: list[str], cell_types: pl.DataFrame) -> pl.Series:
    return ~_match_any_condition([pl.col(column) == _DATA_CELL for column in columns], cell_types)


def _find_rows_with_blank_key(key_columns: list[str], cell_types: pl.DataFrame) -> pl.Series:
    """Return whether each row is blank in one of `key_columns` in which other rows have data."""
    columns = [column for column in key_columns if column in cell_types and (cell_types[column] == _DATA_CELL).any()]
    return _match_any_condition([pl.col(column) == _BLANK_CELL for column in columns], cell_types)


def _find_group_sum_rows(
    table: Table, cell_types: pl.DataFrame, metrics: pl.DataFrame, is_candidate: pl.Series, is_counted: pl.Series
) -> pl.Series:
    """Return the candidates that equal the sum of the rows that agree with them in each of their data cells."""
    is_total = pl.repeat(False, len(is_candidate), eager=True)
    if not is_candidate.any() or cell_types.is_empty():
        return is_total
    roles = [role for role in ("impressions", "clicks") if role in metrics] or metrics.columns[:1]
    column_by_key = {f"key {index}": column for index, column in enumerate(cell_types.columns)}
    rows = metrics.select(roles).fill_null(0)
    rows = rows.with_columns(**{key: table.cells[column] for key, column in column_by_key.items()}, constant=pl.lit(0))
    rows = rows.with_row_index("row")
    key_masks = cell_types.select((pl.col(column) == _DATA_CELL).alias(key) for key, column in column_by_key.items())
    has_blank = _match_any_condition([pl.all() == _BLANK_CELL], cell_types)
    is_labeled = _match_any_condition([pl.all().is_in([_ALL_VALUES_CELL, *_TOTAL_CELL_TYPES])], cell_types)
    tolerance = _ROUNDING_TOLERANCE * pl.col("addend_count") * (roles[0] not in ("impressions", "clicks"))
    # A group's sum includes its total row, and so is twice that row.
    is_equal = pl.all_horizontal((2 * pl.col(role) - pl.col(f"{role} sum")).abs() <= tolerance for role in roles)
    # The finest first, so that subtotals are removed before their total is checked.
    patterns = sorted(key_masks.filter(is_candidate).unique().rows(), key=lambda pattern: (-sum(pattern), pattern))
    for pattern in patterns[:_MAX_KEY_PATTERN_COUNT]:
        is_filled = dict(zip(column_by_key, pattern, strict=True))
        pattern_condition = pl.all_horizontal(pl.col(key) == is_filled[key] for key in column_by_key)
        has_pattern = is_candidate & key_masks.select(pattern_condition).to_series()
        group_keys = ["constant", *(key for key in column_by_key if is_filled[key])]
        is_finer = _match_any_condition([pl.col(key) for key in column_by_key if not is_filled[key]], key_masks)
        # An ad whose name looks like a label has this pattern too, and is one of the rows that a total covers.
        is_covered = is_counted & ~is_total & (is_finer | has_pattern)
        sums = (
            rows.filter(is_covered)
            .group_by(group_keys)
            .agg(pl.col(roles).sum().name.suffix(" sum"), addend_count=pl.len() - 1)
        )
        compared_rows = rows.filter(has_pattern).join(sums, on=group_keys).filter(pl.col(roles[0]) > 0)
        matches = compared_rows.filter(is_equal).sort("row").unique(group_keys, keep="last")
        # An unlabeled row that matches a small part of the table is more likely an ad without a name.
        is_small_part = matches[roles[0]].sum() * 2 < rows.filter(is_covered & is_finer)[roles[0]].sum()
        if len(group_keys) > 1 and is_small_part and not is_labeled[matches["row"]].any():
            continue
        has_evidence = (matches["addend_count"] > 1).any() or has_blank[matches["row"]].any()
        if has_evidence and len(matches) * 2 > compared_rows.n_unique(group_keys):
            is_total.scatter(matches["row"], True)
    return is_total


def _find_oversized_boundary_totals(
    metrics: pl.DataFrame, is_blank: pl.Series, is_labeled: pl.Series, is_counted: pl.Series
) -> pl.Series:
    """Find a first or last row that is a total but exceeds the other rows' sum, since it counts deleted ads."""
    is_total, sizes = pl.repeat(False, len(is_counted), eager=True), metrics.to_series().fill_null(0)
    counted_indices = is_counted.arg_true()
    for index in (counted_indices[0], counted_indices[-1]) if len(counted_indices) > 1 else ():
        other_sum = sizes.filter(is_counted).sum() - sizes[index]
        is_blank_total = is_blank[index] and sizes[index] >= 0.9 * other_sum
        is_labeled_total = is_labeled[index] and len(counted_indices) > 2 and sizes[index] > other_sum
        if is_blank_total or is_labeled_total:
            is_total[index] = True
    return is_total


def _extract_reported_totals(
    metrics: pl.DataFrame, is_grand_total: pl.Series, is_counted: pl.Series
) -> dict[str, float]:
    """Return the grand total nearest to the rows' sum, since an account's total covers more than the file shows."""
    if not is_grand_total.any():
        return {}
    totals, counted_sum = metrics.filter(is_grand_total), metrics.to_series().filter(is_counted).sum()
    if len(totals) > 1 and totals.to_series().sum() == counted_sum:
        totals = totals.sum()  # Exports pasted one under another.
    nearest_index = (totals.to_series() - counted_sum).abs().arg_min() or 0
    return {role: total for role, total in totals.row(nearest_index, named=True).items() if total is not None}
