"""Rows that create paused ads from a table of drafts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.data.text_limits import EMOJI_PATTERN, measure_text_width
from adwhy.rendering.formatters import shorten_text
from adwhy.tasks.bulk.decisions import get_unescaped_texts
from adwhy.tasks.bulk.entities import Entity, list_entities
from adwhy.tasks.bulk.formats import LEVELS, TIKTOK_FORMAT, BulkFormat
from adwhy.tasks.bulk.results import OmissionError, Row
from adwhy.tasks.bulk.sheets import Sheet

_MAX_NAME_LENGTH = 60


@dataclass(frozen=True)
class Draft:
    name: str
    placement: Entity
    """The IDs and names that say where it goes. An ad ID names the ad whose other settings it takes."""
    texts: Mapping[str, str]
    """By the bulk format's header."""


def iterate_drafts(table: Table, bulk_format: BulkFormat) -> Iterator[Draft]:
    columns = {
        field.header: get_unescaped_texts(table, column)
        for field in bulk_format.draft_fields
        if (column := next(filter(None, map(table.find_column, (field.header, *field.aliases))), None))
    }
    copy_headers = [field.header for field in bulk_format.draft_fields if field.is_copy]
    if columns.keys().isdisjoint(copy_headers):
        raise InputError(Message("bulk.copy_columns_required", source=table.name, headers=copy_headers[:3]))
    if not table.list_role_columns("group", "group_id", "ad_id"):
        raise InputError(Message("bulk.ad_set_column_required", source=table.name))
    for index, placement in enumerate(list_entities(table)):
        texts = {header: cells[index] for header, cells in columns.items() if cells[index]}
        first_text = next((texts[header] for header in copy_headers if header in texts), str(table.locate_row(index)))
        yield Draft(placement.names["ad"] or shorten_text(first_text, _MAX_NAME_LENGTH), placement, texts)


def find_source_ad(draft: Draft, ads: list[Entity]) -> Entity:
    """Return the first of `ads` in the draft's ad set, which must be the only one that fits."""
    ids, names = draft.placement.ids, draft.placement.names
    if not (ids["ad"] or ids["ad group"] or names["ad group"]):
        raise OmissionError(Message("bulk.reason_no_ad_set"))
    for level in LEVELS:
        if ids[level] and any(ad.ids[level] for ad in ads):
            ads = [ad for ad in ads if ad.ids[level] == ids[level]]
        elif level != "ad" and names[level] and (level == "ad group" or any(ad.names[level] for ad in ads)):
            ads = [ad for ad in ads if ad.names[level] == names[level]]
        elif ids[level] and level != "campaign":
            ads = []
    ad_sets = {(ad.ids["ad group"], ad.names["campaign"], ad.names["ad group"]) for ad in ads}
    if len({ad_set[0] or ad_set for ad_set in ad_sets}) != 1:
        raise OmissionError(Message("bulk.reason_ambiguous_ad_set" if ads else "bulk.reason_unknown_ad_set"))
    return ads[0]


def build_draft_row(draft: Draft, source_ad: Entity, sheet: Sheet) -> Row:
    bulk_format, ad_headers = sheet.bulk_format, sheet.bulk_format.levels["ad"]
    new_cells = {**draft.texts, ad_headers.status: bulk_format.paused_status}
    if ad_headers.name:
        new_cells[ad_headers.name] = draft.name
    row = {
        **sheet.build_draft_cells(source_ad),
        **{sheet.resolve_header(header): sheet.escape_text(text) for header, text in new_cells.items()},
    }
    _check_texts(draft, row, bulk_format)
    return row


def _check_texts(draft: Draft, row: Row, bulk_format: BulkFormat) -> None:
    if not any(field.is_copy and field.header in draft.texts for field in bulk_format.draft_fields):
        raise OmissionError(Message("bulk.reason_no_copy"))
    for field in bulk_format.draft_fields:
        width = measure_text_width(draft.texts.get(field.header, ""))
        if field.max_width and width > field.max_width:
            raise OmissionError(
                Message("bulk.reason_too_long", header=field.header, width=width, limit=field.max_width)
            )
    for prefix, min_count in bulk_format.min_text_counts.items():
        if sum(header.startswith(prefix) and bool(cell) for header, cell in row.items()) < min_count:
            raise OmissionError(Message("bulk.reason_too_few_texts", header=prefix, count=min_count))
    if bulk_format is TIKTOK_FORMAT and EMOJI_PATTERN.search(draft.texts["Text"]):
        raise OmissionError(Message("bulk.reason_emoji"))
