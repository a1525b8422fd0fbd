"""The columns of each uploaded table with their roles, and the user's overrides of those roles."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from adwhy.core.errors import InputError
from adwhy.data.summaries import InspectionSummary
from adwhy.data.table import Table
from adwhy.data.vocabulary import MULTI_COLUMN_ROLES, fold_name
from adwhy.interfaces.web.workspace import Workspace

_INPUT_ROLES = ("text", "image", "video", "field")
ASSIGNABLE_ROLES = (
    *_INPUT_ROLES,
    *("impressions", "clicks", "conversions", "spend", "revenue"),
    *("date", "week", "month", "period_start", "period_end"),
    *("ad_id", "ad_name", "group", "group_id", "campaign", "campaign_id", "account"),
    *("status", "result_type", "currency"),
)
"""In the order of the page's options."""
_MAX_COLUMN_COUNT, _MAX_EXAMPLE_LENGTH, _EXAMPLE_ROW_COUNT = 300, 80, 200


class ColumnSummary(NamedTuple):
    header: str
    example: str
    role: str
    """Empty for an unused column."""
    is_inactive: bool
    """Whether the user assigned a role in which a fit would not use the column."""


class ColumnGroup(NamedTuple):
    """Files of one kind that have the same headers."""

    kind: str
    file_names: list[str]
    columns: list[ColumnSummary]


def list_column_groups(workspace: Workspace, inspection: InspectionSummary | None) -> list[ColumnGroup]:
    """Group the exports and joined tables by their headers.

    Each file is read alone, so that its columns can be corrected even when the files cannot be combined
    (`inspection` is None).
    """
    role_overrides = workspace.read_config().columns
    groups: dict[tuple[str, ...], ColumnGroup] = {}
    sources = [("exports", link.store.name, link.store)] if (link := workspace.read_store_link()) else []
    for kind in ("exports", "creatives"):
        sources += [(kind, name, workspace.root / kind / name) for name in workspace.list_file_names(kind)]
    for source_kind, name, path in sources:
        with suppress(InputError):  # Reading all files together reports the same error.
            table = workspace.read_unparsed_table(path, use_sheet=source_kind == "exports")
            if (key := (source_kind, *table.cells.columns)) not in groups:
                groups[key] = ColumnGroup(source_kind, [], _list_columns(table, inspection, role_overrides))
            groups[key].file_names.append(name)
    return list(groups.values())


def _list_columns(
    table: Table, inspection: InspectionSummary | None, role_overrides: Mapping[str, str]
) -> list[ColumnSummary]:
    """Keep the file's column order, so that no row of the page moves when a role changes."""
    headers_by_role = dict(table.columns_by_role)
    if inspection:  # Which columns are inputs depends on all files together.
        headers_by_role |= {role: inspection.roles.get(role, ()) for role in _INPUT_ROLES}
    active_roles = {fold_name(header): role for role in ASSIGNABLE_ROLES for header in headers_by_role.get(role, ())}
    overridden_roles = {fold_name(header): role for header, role in role_overrides.items()}
    columns = []
    for cells in table.cells.head(_EXAMPLE_ROW_COUNT):
        active_role = active_roles.get(fold_name(cells.name), "")
        role = overridden_roles.get(fold_name(cells.name), active_role)
        example = str(next(filter(None, cells.to_list()), "")).removesuffix(".0")[:_MAX_EXAMPLE_LENGTH]
        columns.append(ColumnSummary(cells.name, example, role, is_inactive=bool(role) and role != active_role))
    listed_columns = set(sorted(columns, key=lambda column: not column.role)[:_MAX_COLUMN_COUNT])
    return [column for column in columns if column in listed_columns]


def assign_role(
    role_overrides: Mapping[str, str], groups: Sequence[ColumnGroup], header: str, role: str
) -> dict[str, str]:
    """Return `role_overrides` with `header` in `role`, listed first so that it has priority.

    Where a file has one column for `role`, an earlier override with that role becomes unused, unless a file that lacks
    `header` still needs it.
    """
    header_sets = [{fold_name(column.header) for column in group.columns} for group in groups]
    updated_overrides = {header: role}
    for other_header, other_role in role_overrides.items():
        if fold_name(other_header) != fold_name(header):
            overlaps = [fold_name(header) in headers for headers in header_sets if fold_name(other_header) in headers]
            is_displaced = other_role == role and role not in MULTI_COLUMN_ROLES and bool(overlaps) and all(overlaps)
            updated_overrides[other_header] = "" if is_displaced else other_role
    return updated_overrides
