"""Draft parsing for the editor, the JSON API and the report, consistent with `adwhy predict`."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import fold_name
from adwhy.models.fitted_model import FittedModel
from adwhy.preprocessing.fields import normalize_categories
from adwhy.tasks.drafts.reference_ads import build_draft_table, to_row_cells
from adwhy.tasks.drafts.results import ReferenceAds, RowCells


def select_model_columns(roles: ColumnRoles, draft: Mapping[str, str | float | None]) -> RowCells:
    """Return a cell for every input, null where `draft` lacks the column, and the group columns that it has.

    A draft may predate the model, so headers match in any spelling. An entirely blank group is omitted.
    """
    cells_by_key = {fold_name(column): value for column, value in draft.items()}

    def get_cell(column: str) -> str | float | None:
        return draft.get(column, cells_by_key.get(fold_name(column)))

    group_cells = {column: get_cell(column) for column in roles.within if fold_name(column) in cells_by_key}
    cells = {column: get_cell(column) for column in roles.inputs} | (group_cells if any(group_cells.values()) else {})
    if roles.tags and (ad_name := get_cell(roles.tags.column)):
        cells[roles.tags.column] = ad_name
    return cells


def list_unused_values(roles: ColumnRoles, draft: Mapping[str, str | float | None]) -> list[str]:
    """Return the non-blank cells of `draft` in columns that the model does not have."""
    model_keys = set(map(fold_name, (*roles.inputs, *roles.within)))
    return [str(value) for column, value in draft.items() if value and fold_name(column) not in model_keys]


def has_content(roles: ColumnRoles, cells: RowCells) -> bool:
    """Return whether a text or file is given; for a model with neither, a field."""
    return any(str(cells.get(column) or "").strip() for column in roles.text + roles.media or roles.field)


def parse_drafts(model: FittedModel, reference_ads: ReferenceAds, table: Table) -> list[RowCells]:
    """Parse each row, and spell its categories as the account does, so that its audience's best ad is found."""
    rows = model.extract_rows(table)
    fields = [
        _match_spelling(cells, reference_ads.categories_by_column[cells.name])
        for cells in rows.fields
        if cells.name in reference_ads.categories_by_column
    ]
    return to_row_cells(replace(rows, inputs=rows.inputs.with_columns(fields)))


def parse_draft(model: FittedModel, reference_ads: ReferenceAds, draft: RowCells) -> RowCells:
    """Parse one draft, which may lack any column. Media paths must be absolute."""
    return parse_drafts(model, reference_ads, build_draft_table([select_model_columns(model.metadata.roles, draft)]))[0]


def _match_spelling(cells: pl.Series, categories: tuple[str, ...]) -> pl.Series:
    spellings = pl.Series(categories, dtype=pl.String).reverse()  # The most common spelling of a key wins.
    category_by_key = dict(zip(normalize_categories(spellings), spellings, strict=True))
    values = cells.drop_nulls().unique()
    return cells.replace(
        {
            value: category_by_key.get(key, value)
            for value, key in zip(values, normalize_categories(values), strict=True)
            if value not in categories
        }
    )


def list_group_columns(roles: ColumnRoles) -> tuple[str, ...]:
    """Return the comparison group's columns that are not also inputs, coarsest first."""
    return tuple(column for column in roles.within if column not in roles.inputs)


def format_group_label(roles: ColumnRoles, cells: RowCells) -> str:
    """Join the ad set and the campaign, finest first. The result is empty for the account average."""
    return " · ".join(str(cells[column]) for column in reversed(list_group_columns(roles)) if cells.get(column))
