"""The rows that identify ads in a bulk file: built from the account's data, or taken from the user's template."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.header_patterns import fold_name
from adwhy.data.table import Table
from adwhy.tasks.bulk.entities import Budget, Entity, list_entities
from adwhy.tasks.bulk.formats import LEVELS, BulkFormat, Level
from adwhy.tasks.bulk.results import OmissionError, Row

ObjectKey = tuple[str | None, ...]
"""A campaign, ad set or ad: its level, and what identifies it there."""

_RESPONSIVE_SEARCH_AD_TYPE = "Responsive search ad"
_FORMULA_START_PATTERN = re.compile(r"\s*[=+\-@]")
_EXECUTABLE_FORMULA_PATTERN = re.compile(r"(?s)\s*(?:=|[+\-@].*[(|])")
"""Only a formula that calls a function or a program does harm. "-20% today" is at worst shown as an error."""


class SheetRow(NamedTuple):
    cells: Row
    object_keys: tuple[ObjectKey, ...]
    """The objects whose settings the row may state. An edit of one applies to all of its rows."""


class Sheet(ABC):
    def __init__(self, bulk_format: BulkFormat, entities: Sequence[Entity]) -> None:
        self.bulk_format, self.entities = bulk_format, entities

    def resolve_entity(self, entity: Entity, level: Level) -> Entity:
        """Return the sheet's own version of an entity of the account's data."""
        return entity

    def get_budget(self, entity: Entity) -> Budget | None:
        return entity.budget

    def get_object_key(self, entity: Entity, level: Level) -> ObjectKey:
        if entity.ids[level] is None:
            raise OmissionError(Message("bulk.reason_no_id" if level == "ad" else "bulk.reason_no_parent_id"))
        return level, entity.ids[level]

    def list_object_keys(self, entity: Entity) -> tuple[ObjectKey, ...]:
        return tuple((level, entity.ids[level]) for level in LEVELS if entity.ids[level])

    def escape_text(self, text: str) -> str:
        """Keep `text` from running as a formula if the file is opened in a spreadsheet."""
        if self.bulk_format.formula_escape:
            return self.bulk_format.formula_escape * bool(_FORMULA_START_PATTERN.match(text)) + text
        if _EXECUTABLE_FORMULA_PATTERN.match(text):
            raise OmissionError(Message("bulk.reason_formula", text=text[:60]))
        return text

    def resolve_header(self, header: str) -> str:
        return header

    @abstractmethod
    def build_row(self, entity: Entity, level: Level) -> SheetRow:
        """Return a row that selects the entity's object at `level`, and changes nothing."""

    def build_draft_cells(self, source_ad: Entity) -> Row:
        """Return the cells that a new ad takes from `source_ad`, which is in the same ad set."""
        self.get_object_key(source_ad, "ad group")
        return self.build_row(source_ad, "ad group").cells

    def list_headers(self, rows: Iterable[Row]) -> tuple[str, ...]:
        """Return the headers that some row has a value for, in the format's order."""
        used_headers = {header for row in rows for header, cell in row.items() if cell}
        level_headers = (
            header
            for item in self.bulk_format.levels.values()
            for header in (item.id, item.name, item.status, item.daily_budget)
        )
        headers = (*level_headers, "Ad type", *(field.header for field in self.bulk_format.draft_fields))
        ad_id_header = self.bulk_format.levels["ad"].id
        has_ads = self.bulk_format.levels["ad"].status in used_headers
        return tuple(
            header for header in headers if header and (header in used_headers or (header == ad_id_header and has_ads))
        )


class MetaSheet(Sheet):
    """A blank ID creates an object. So every row has each ID that any row has, and a name only beside its ID."""

    def __init__(self, bulk_format: BulkFormat, entities: Sequence[Entity]) -> None:
        super().__init__(bulk_format, entities)
        self._levels = [level for level in LEVELS if any(entity.ids[level] for entity in entities)]

    def build_row(self, entity: Entity, level: Level) -> SheetRow:
        return SheetRow(self._build_cells(entity, self._levels), self.list_object_keys(entity))

    def build_draft_cells(self, source_ad: Entity) -> Row:
        self.get_object_key(source_ad, "ad group")
        return self._build_cells(source_ad, [level for level in self._levels if level != "ad"])

    def _build_cells(self, entity: Entity, levels: Iterable[Level]) -> Row:
        cells = {}
        for level in levels:
            headers = self.bulk_format.levels[level]
            cells[str(headers.id)] = f"{headers.id_prefix}{self.get_object_key(entity, level)[1]}"
            cells[str(headers.name)] = self.escape_text(entity.names[level] or "")
        return cells


class GoogleSheet(Sheet):
    """Editor has a row for each object. It finds campaigns and ad groups by name, and an ad by its ID or whole copy."""

    def __init__(self, bulk_format: BulkFormat, entities: Sequence[Entity], template: Table | None) -> None:
        super().__init__(bulk_format, entities)
        template_entities = list_entities(template) if template else []
        self._budget_by_campaign = {item.names["campaign"]: item.budget for item in template_entities if item.budget}

    def get_budget(self, entity: Entity) -> Budget | None:
        return self._budget_by_campaign.get(entity.names["campaign"]) or entity.budget

    def get_object_key(self, entity: Entity, level: Level) -> ObjectKey:
        names = [entity.names[parent] for parent in LEVELS[: min(LEVELS.index(level) + 1, 2)]]
        if not all(names):
            raise OmissionError(Message("bulk.reason_no_parent_name"))
        if level != "campaign" and entity.get_cell("Ad type") == "ASSET_GROUP":
            raise OmissionError(Message("bulk.reason_asset_group"))
        return level, *names, *(super().get_object_key(entity, level) if level == "ad" else ())

    def build_row(self, entity: Entity, level: Level) -> SheetRow:
        key = self.get_object_key(entity, level)
        cells = {
            str(self.bulk_format.levels[parent].name): self.escape_text(entity.names[parent] or "")
            for parent in LEVELS[: min(LEVELS.index(level) + 1, 2)]
        }
        return SheetRow(cells | (self._build_ad_cells(entity) if level == "ad" else {}), (key,))

    def _build_ad_cells(self, ad: Entity) -> dict[str, str]:
        """Give the copy only if it is whole, since a part of it would describe another ad."""
        ad_type = ad.get_cell("Ad type").replace("_", " ").capitalize()
        cells = {"ID": str(ad.ids["ad"]), "Ad type": ad_type}
        texts = {field.header: ad.get_cell(field.header).strip() for field in self.bulk_format.draft_fields}
        texts = {header: text for header, text in texts.items() if text not in ("", "--")}
        is_whole = all(f"{name} {count}" in texts for name, count in (("Headline", 3), ("Description", 2)))
        if is_whole and "Final URL" in texts and ad_type in ("", _RESPONSIVE_SEARCH_AD_TYPE):
            cells |= {header: self.escape_text(text) for header, text in texts.items()}
            cells["Ad type"] = _RESPONSIVE_SEARCH_AD_TYPE
        return cells

    def build_draft_cells(self, source_ad: Entity) -> Row:
        cells = {"Ad type": _RESPONSIVE_SEARCH_AD_TYPE, "Final URL": self.escape_text(source_ad.get_cell("Final URL"))}
        return {**super().build_draft_cells(source_ad), **cells}


class TemplateSheet(Sheet):
    """The user's own bulk export. A row is written whole, with only the edited cells changed."""

    def __init__(self, bulk_format: BulkFormat, template: Table) -> None:
        required_headers = [header for item in bulk_format.levels.values() for header in (item.id, item.status)]
        if missing_headers := [header for header in required_headers if header and not template.find_column(header)]:
            raise InputError(
                Message(
                    "bulk.invalid_template", source=template.name, platform=bulk_format.name, headers=missing_headers
                )
            )
        super().__init__(bulk_format, list_entities(template))
        self._template = template
        self._entity_by_key = {key: entity for entity in self.entities for key in self.list_object_keys(entity)}

    def resolve_entity(self, entity: Entity, level: Level) -> Entity:
        if (template_entity := self._entity_by_key.get(self.get_object_key(entity, level))) is None:
            raise OmissionError(Message("bulk.reason_not_in_template"))
        return template_entity

    def resolve_header(self, header: str) -> str:
        if (column := self._template.find_column(header)) is None:
            raise OmissionError(Message("bulk.reason_column_missing", header=header))
        return column

    def build_row(self, entity: Entity, level: Level) -> SheetRow:
        for other_level in LEVELS:  # A damaged ID anywhere in the row would select the wrong object.
            if entity.get_cell(str(self.bulk_format.levels[other_level].id)).strip():
                self.get_object_key(entity, other_level)
        cells = {header: entity.get_cell(header) for header in self._template.cells.columns}
        return SheetRow(cells, self.list_object_keys(entity))

    def build_draft_cells(self, source_ad: Entity) -> Row:
        headers = (str(self.bulk_format.levels["ad"].id), *self.bulk_format.cleared_draft_headers)
        cleared_names = set(map(fold_name, headers))
        cells = super().build_draft_cells(source_ad)
        return {header: "" if fold_name(header) in cleared_names else cell for header, cell in cells.items()}

    def list_headers(self, rows: Iterable[Row]) -> tuple[str, ...]:
        return tuple(self._template.cells.columns)


def build_sheet(bulk_format: BulkFormat, entities: Sequence[Entity], template: Table | None) -> Sheet:
    if bulk_format.template_use == "budgets":
        return GoogleSheet(bulk_format, entities, template)
    if template is not None:
        return TemplateSheet(bulk_format, template)
    if bulk_format.template_use == "required":
        raise InputError(Message("bulk.template_required", platform=bulk_format.name))
    return MetaSheet(bulk_format, entities)
