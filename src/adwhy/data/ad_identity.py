"""Identify each row's ad: by its intact ID; else by campaign, ad set and name; else by those and its copy."""

from dataclasses import replace

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.data.vocabulary import IDENTITY_ROLES
from adwhy.stats.arrays import Ints

ROLES_BY_REPORT_LEVEL = {
    "ad": ("ad_id", "ad_name", "text", "image", "video"),
    "ad group": ("group_id", "group"),
    "campaign": ("campaign_id", "campaign"),
    "account": (),
}
_PARENT_ROLES = tuple(role for role in IDENTITY_ROLES if role not in ROLES_BY_REPORT_LEVEL["ad"])
"""The roles that identify an ad's account, campaign and ad set."""
_SPREADSHEET_PRECISION_DIGITS = 15
_ESCAPED_ID_PATTERN = r"""^(?:="|'|\[|[a-z]{1,2}:)?(\d+)(?:\.0|"|\])?$"""
"""Exports protect IDs from spreadsheets in several ways: ="1", '1, [1], a:1."""


def factorize_columns(columns: list[pl.Series]) -> tuple[Ints, Ints]:
    """Return the first row index of each distinct combination of values, and each row's index into those."""
    keys = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    first_indices = keys.with_row_index("row").select(pl.col("row").min().over(keys.columns)).to_series()
    is_first = first_indices == pl.int_range(len(first_indices), eager=True)
    codes = (is_first.cum_sum().cast(pl.Int64) - 1)[first_indices]
    return is_first.arg_true().cast(pl.Int64).to_numpy(), codes.to_numpy()


def detect_report_level(table: Table) -> str:
    """Return the finest key of `ROLES_BY_REPORT_LEVEL` that the table has values for."""
    return next(
        level
        for level, roles in ROLES_BY_REPORT_LEVEL.items()
        if not roles or any(map(table.has_values, table.list_role_columns(*roles)))
    )


def extract_names(table: Table, column: str | None) -> pl.Series:
    """Return the stripped cells. A placeholder is null, as is every row if `column` is None."""
    if column is None:
        return pl.repeat(None, len(table.cells), dtype=pl.String, eager=True)
    cells = table.get_texts(column).str.strip_chars()
    is_blank = cells.is_in(["", "--", "-", "–", "—"])
    return cells.set(is_blank, None) if is_blank.any() else cells


def normalize_names(table: Table, column: str | None) -> pl.Series:
    """Return the names in NFKC, with each run of whitespace as one space."""
    names = extract_names(table, column)
    distinct_names = names.unique().drop_nulls()
    normalized_names = distinct_names.str.normalize("NFKC").str.replace_all(r"\s+", " ")
    return names if normalized_names.equals(distinct_names) else names.replace(distinct_names, normalized_names)


def extract_platforms(table: Table) -> pl.Series:
    """Return each row's platform, or the empty string where it is unknown."""
    return table.source_indices.replace_strict(dict(enumerate(source.platform or "" for source in table.sources)))


def normalize_id_columns(table: Table) -> Table:
    """Convert IDs to plain strings. An ID that a spreadsheet has rounded becomes null."""
    for role in ("campaign_id", "group_id", "ad_id"):
        if (column := table.get_role_column(role)) is not None:
            table = _normalize_id_column(table, role, column)
    return table


def _normalize_id_column(table: Table, role: str, column: str) -> Table:
    cells = table.get_texts(column)
    distinct_cells = cells.unique()
    ids = distinct_cells.str.strip_chars().str.replace(_ESCAPED_ID_PATTERN, "$1")
    is_rounded = _detect_rounded_ids(ids)
    if is_rounded.any():
        row_index = cells.is_in(distinct_cells.filter(is_rounded).implode()).arg_true()[0]
        parameters = {"location": table.locate_row(row_index), "column": column, "value": cells[row_index]}
        if role == "ad_id" and not any(map(table.has_values, table.list_role_columns("ad_name", "text"))):
            raise InputError(Message("data.rounded_ids_without_names", **parameters))
        table = table.add_notices(Message("data.rounded_ids", **parameters))
    if is_rounded.any() or not ids.equals(distinct_cells):
        cells = cells.replace_strict(distinct_cells, ids.set(is_rounded, None))
    table = replace(table, cells=table.cells.with_columns(cells))
    if table.has_values(column):
        return table
    other_roles = {other_role: columns for other_role, columns in table.columns_by_role.items() if other_role != role}
    return replace(table, columns_by_role=other_roles)


def _detect_rounded_ids(ids: pl.Series) -> pl.Series:
    is_long = ids.str.contains(r"^\d{17,}$")
    long_ids = ids.filter(is_long).head(1000).to_list()
    are_zero_padded = all(not digits[_SPREADSHEET_PRECISION_DIGITS:].strip("0") for digits in long_ids)
    are_floats = len(long_ids) > 3 and all(
        len(digits) < 30 and int(float(digits)) == int(digits) for digits in long_ids
    )
    is_scientific = ids.str.contains(r"^\d[.,]\d+[eE]\+?\d\d$|^\d[eE]\+\d\d$")
    return is_scientific | (is_long & (are_zero_padded or are_floats))


def compute_ad_keys(table: Table) -> pl.Series:
    """Number the rows' ads from 0, in order of appearance. In a coarser export, number the ad sets or campaigns."""
    content_columns = [
        column for column in table.list_role_columns("text", "image", "video") if table.has_values(column)
    ]
    first_indices, inverse_indices = factorize_columns(
        [table.source_indices, *(table.cells[column] for column in _list_identifying_columns(table))]
    )
    distinct_rows = table.take(first_indices)  # Normalizing only these is much faster.
    platforms = extract_platforms(distinct_rows)
    names = normalize_names(distinct_rows, table.get_role_column("ad_name"))
    parents = [normalize_names(distinct_rows, column) for column in table.list_role_columns(*_PARENT_ROLES, "within")]
    contents = [normalize_names(distinct_rows, column).set(names.is_not_null(), None) for column in content_columns]
    ids = _impute_ad_ids(distinct_rows, platforms, names)
    fallback_keys = pl.Series(factorize_columns([platforms, *parents, names, *contents])[1])
    _, ad_keys = factorize_columns([platforms, ids, fallback_keys.set(ids.is_not_null(), None)])
    return pl.Series("key", ad_keys[inverse_indices])


def _list_identifying_columns(table: Table) -> list[str]:
    """List the columns that can distinguish ads. If every row has an ID, that column suffices."""
    columns = table.list_role_columns("ad_id")
    if not columns or extract_names(table, columns[0]).has_nulls():
        columns = table.list_role_columns(*IDENTITY_ROLES, "within")
        if extract_names(table, table.get_role_column("ad_name")).has_nulls():
            columns += table.list_role_columns("text", "image", "video")
    return list(filter(table.has_values, columns))


def _impute_ad_ids(table: Table, platforms: pl.Series, names: pl.Series) -> pl.Series:
    """Fill in a missing ID where exactly one ID has the same names, so that files with and without IDs combine."""
    shared_roles = [role for role in _PARENT_ROLES if all(role in source.columns_by_role for source in table.sources)]
    parents = [normalize_names(table, column) for column in table.list_role_columns(*shared_roles)]
    _, name_group_ids = factorize_columns([platforms, names, *parents])
    ads = pl.DataFrame({"id": normalize_names(table, table.get_role_column("ad_id")), "name_group": name_group_ids})
    known_ids = pl.col("id").drop_nulls()
    unique_id = pl.when(known_ids.n_unique() == 1).then(known_ids.first()).over("name_group")
    return ads.select(pl.col("id").fill_null(pl.when(names.is_not_null()).then(unique_id))).to_series()
