"""The ads of an export or a template, each with its parents and the budget that it draws on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from adwhy.data.ad_identity import extract_names, normalize_id_columns
from adwhy.data.table import Table
from adwhy.tasks.bulk.formats import LEVELS, Level

BudgetKind = Literal["daily", "lifetime", "shared"]

_ID_AND_NAME_ROLES: dict[Level, tuple[str, str]] = {
    "campaign": ("campaign_id", "campaign"),
    "ad group": ("group_id", "group"),
    "ad": ("ad_id", "ad_name"),
}
_BUDGET_COLUMNS: tuple[tuple[Level, str, BudgetKind | str], ...] = (
    ("ad group", "Ad set daily budget", "daily"),
    ("ad group", "Ad group daily budget", "daily"),
    ("ad group", "Ad set lifetime budget", "lifetime"),
    ("ad group", "Ad group lifetime budget", "lifetime"),
    ("ad group", "Ad set budget", "Ad set budget type"),
    ("ad group", "広告セットの予算", "広告セットの予算タイプ"),
    ("ad group", "Ad group budget amount", "Ad group budget type"),
    ("campaign", "Shared daily budget", "shared"),
    ("campaign", "Campaign daily budget", "daily"),
    ("campaign", "Campaign lifetime budget", "lifetime"),
    ("campaign", "Campaign budget amount", "Campaign budget type"),
    ("campaign", "Campaign budget", "Campaign budget type"),
    ("campaign", "Budget", "Budget type"),
    ("campaign", "予算", "予算タイプ"),
)
"""The owner, the amount's header, and the kind or the header that gives it. An amount of unknown kind is ignored.
Ad sets come first, since a TikTok campaign's budget may be only a cap on its ad groups' own."""
_SHARED_BUDGET_NAME_HEADERS = {"Budget": "Budget name", "予算": "予算名"}
_KIND_PATTERNS: dict[BudgetKind, str] = {"daily": r"(?i)daily|デイリー|日", "lifetime": r"(?i)lifetime|total|通算|合計"}


class Budget(NamedTuple):
    level: Level
    kind: BudgetKind
    amount: float


@dataclass(frozen=True, eq=False)
class Entity:
    """An ad; in an export without ads, an ad set or campaign."""

    ids: Mapping[Level, str | None]
    """Null where the ID is absent, or is not intact."""
    names: Mapping[Level, str | None]
    budget: Budget | None
    table: Table
    row_index: int

    def get_label(self, level: Level) -> str:
        return self.names[level] or self.ids[level] or "?"

    def get_cell(self, header: str) -> str:
        column = self.table.find_column(header)
        value = None if column is None else self.table.cells[column][self.row_index]
        return "" if value is None else str(value)


def list_entities(table: Table) -> list[Entity]:
    """Return an entity for each row of `table`."""
    id_table = table if table.is_export else normalize_id_columns(table)
    ids, names = (
        [extract_names(id_table, id_table.get_role_column(_ID_AND_NAME_ROLES[level][index])) for level in LEVELS]
        for index in (0, 1)
    )
    intact_ids = [cells.str.extract(r"^([0-9]+)$") for cells in ids]
    rows = zip(zip(*intact_ids, strict=True), zip(*names, strict=True), _read_budgets(table), strict=True)
    return [
        Entity(dict(zip(LEVELS, row_ids, strict=True)), dict(zip(LEVELS, row_names, strict=True)), budget, table, index)
        for index, (row_ids, row_names, budget) in enumerate(rows)
    ]


def _read_budgets(table: Table) -> list[Budget | None]:
    budgets: list[Budget | None] = [None] * len(table.cells)
    for level, header, kind_source in reversed(_BUDGET_COLUMNS):
        if not table.find_column(header):
            continue
        kind_texts = extract_names(table, table.find_column(kind_source))
        shared_names = extract_names(table, table.find_column(_SHARED_BUDGET_NAME_HEADERS.get(header, "")))
        amounts: pl.Series = table.try_parse_numbers(header)[0]
        for index, (amount, kind_text, shared_name) in enumerate(zip(amounts, kind_texts, shared_names, strict=True)):
            kind = "shared" if shared_name else _parse_budget_kind(kind_source, kind_text)
            if amount and amount > 0:
                budgets[index] = Budget(level, kind, amount) if kind else None
            elif kind and kind_text:  # The ad set has a budget, so the campaign's must not stand in for it.
                budgets[index] = None
    return budgets


def _parse_budget_kind(kind_source: str, cell: str | None) -> BudgetKind | None:
    kinds: tuple[BudgetKind, ...] = ("daily", "lifetime", "shared")
    matches = (kind for kind, pattern in _KIND_PATTERNS.items() if re.search(pattern, cell or ""))
    return next((kind for kind in kinds if kind == kind_source), None) or next(matches, None)
