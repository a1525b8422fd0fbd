"""Read a table of winner and loser pairs as one row for each side, so that its inputs are parsed like any ad's."""

import re
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from adwhy.data.definitions import load_languages
from adwhy.data.role_resolution import SUFFIX_PATTERN_BY_MEDIA_TYPE
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import HeaderVocabulary, fold_name
from adwhy.readers.exports.column_roles import has_metrics, recognize_columns
from adwhy.readers.exports.source_metadata import update_source_metadata

_SIDE_ROLES = ("winner", "loser")


class _PairedColumn(NamedTuple):
    """One input, which has a column for each side."""

    winner: str
    loser: str
    name: str
    role: str


def stack_pair_table(table: Table, explicit_roles: ColumnRoles, vocabulary: HeaderVocabulary) -> Table:
    """Return each winner's row followed by its loser's. A table without pairs is returned as it is."""
    paired_columns = _find_paired_columns(table, explicit_roles, vocabulary)
    if not paired_columns:
        return table
    names = [column.name for column in paired_columns]
    replaced_headers = {*table.list_role_columns(*_SIDE_ROLES), *map(table.find_column, names)}
    shared_cells = [cells for cells in table.cells if cells.name not in replaced_headers]
    sides = [
        pl.DataFrame(
            [*shared_cells, *(table.get_texts(getattr(column, role)).alias(column.name) for column in paired_columns)]
        )
        for role in _SIDE_ROLES
    ]
    row_count = len(table.cells)
    stacked_indices = np.arange(2 * row_count).reshape(2, row_count).T.ravel()
    row_metadata = table.row_metadata[stacked_indices % row_count].with_columns(
        is_winner=pl.Series(stacked_indices < row_count)
    )
    stacked = replace(table, cells=pl.concat(sides)[stacked_indices], row_metadata=row_metadata)
    columns_by_role = recognize_columns(stacked, vocabulary)
    for column in paired_columns:
        columns_by_role[column.role] = tuple(dict.fromkeys([*columns_by_role.get(column.role, ()), column.name]))
    side_headers = {role: tuple(getattr(column, role) for column in paired_columns) for role in _SIDE_ROLES}
    return update_source_metadata(
        replace(stacked, columns_by_role=columns_by_role), columns_by_role={**table.columns_by_role, **side_headers}
    )


def _find_paired_columns(
    table: Table, explicit_roles: ColumnRoles, vocabulary: HeaderVocabulary
) -> list[_PairedColumn]:
    if explicit_roles.winner and all(map(table.find_column, (*explicit_roles.winner, *explicit_roles.loser))):
        header_pairs = [
            (table.require_column(winner), table.require_column(loser))
            for winner, loser in zip(explicit_roles.winner, explicit_roles.loser, strict=True)
        ]
    elif has_metrics(table):
        return []
    else:
        header_pairs = _match_side_headers(table, vocabulary)
    columns = [_name_paired_column(table, *headers, explicit_roles, vocabulary) for headers in header_pairs]
    names = [column.name for column in columns]
    return [
        column._replace(name=column.winner) if column.name in names[:index] else column
        for index, column in enumerate(columns)
    ]


def _match_side_headers(table: Table, vocabulary: HeaderVocabulary) -> list[tuple[str, str]]:
    """Match the headers that name one input. `Winner CTR` and `Loser CTR` would give away the outcome."""
    winners, losers = (table.list_role_columns(role) for role in _SIDE_ROLES)
    if set(winners) <= set(vocabulary.custom_headers.get("winner", ())) and len(winners) == len(losers):
        return list(zip(winners, losers, strict=True))
    loser_by_name = {fold_name(_strip_side_keyword(header)): header for header in losers}
    return [
        (header, loser_by_name[fold_name(name)])
        for header in winners
        if fold_name(name := _strip_side_keyword(header)) in loser_by_name
        and (not name or _find_input_role(table, header, name, vocabulary))
    ]


def _name_paired_column(
    table: Table, winner: str, loser: str, explicit_roles: ColumnRoles, vocabulary: HeaderVocabulary
) -> _PairedColumn:
    """Name `Winning headline` and `Losing headline` as `headline`, and a bare `Winner` after its role."""
    name = _strip_side_keyword(winner)
    name = name if fold_name(name) == fold_name(_strip_side_keyword(loser)) else ""
    role = _find_input_role(table, winner, name, vocabulary) or "text"
    explicit_names: tuple[str, ...] = getattr(explicit_roles, role, ())
    return _PairedColumn(winner, loser, name or (explicit_names[0] if len(explicit_names) == 1 else role), role)


def _find_input_role(table: Table, header: str, name: str, vocabulary: HeaderVocabulary) -> str | None:
    cells = table.get_categories(header).drop_nulls()
    for media_type, suffix_pattern in SUFFIX_PATTERN_BY_MEDIA_TYPE.items():
        if cells.str.contains(suffix_pattern).sum() > len(cells) / 2:
            return media_type
    return next((role for role in ("text", "field", "ad_name") if vocabulary.find_role_headers(role, [name])), None)


def _strip_side_keyword(header: str) -> str:
    return _compile_side_keyword_pattern().sub("", header).strip(" _-:.()（）の")


@cache
def _compile_side_keyword_pattern() -> re.Pattern[str]:
    keywords = {
        entry.strip("* ()")
        for language in load_languages().values()
        for role in _SIDE_ROLES
        for entry in language.headers.get(role, ())
    }
    return re.compile("|".join(map(re.escape, sorted(keywords, key=len, reverse=True))), re.IGNORECASE)
