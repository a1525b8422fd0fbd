"""The copy in a table's rows, with each row's platform and product."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.header_patterns import fold_name
from adwhy.data.table import Table
from adwhy.data.text_limits import PLATFORM_LIMITS, CopyPlatform, find_copy_platform
from adwhy.tasks.check.claims.ad_claims import check_ad_claims, is_sold_out_finding, parse_ad_texts
from adwhy.tasks.check.claims.ad_text import AdText
from adwhy.tasks.check.claims.catalog import Catalog
from adwhy.tasks.check.columns import PRODUCT_HEADERS, TEXT_HEADERS, find_columns, read_optional_cells
from adwhy.tasks.check.config import CheckConfig
from adwhy.tasks.check.findings import Finding
from adwhy.tasks.check.results import CellFinding

_MAX_TEXT_LENGTH = 50_000
_PLATFORM_BY_NAME: dict[str, CopyPlatform] = {
    **{fold_name(name): platform for platform, limits in PLATFORM_LIMITS.items() for name in (platform, limits.name)},
    **{"facebook": "meta", "instagram": "meta", "twitter": "x", "bing": "microsoft"},
}


class AdCopy(NamedTuple):
    cells: tuple[str, ...]
    references: tuple[str, ...]
    """Product IDs and landing pages."""
    platform: CopyPlatform | None

    def parse_texts(self, catalog: Catalog, config: CheckConfig) -> list[AdText]:
        return parse_ad_texts(self.cells, catalog, config.day or date.today(), self.references)


@dataclass(frozen=True)
class CopyTable:
    columns: Sequence[str]
    ads: Sequence[AdCopy]
    """One for each row."""
    has_only_names: bool
    """Whether the table has no copy, so that the ads' names stand in for it. They make no claim but their product."""

    def check_claims(self, texts: Sequence[AdText]) -> list[list[Finding]]:
        findings = check_ad_claims(texts)
        return [list(filter(is_sold_out_finding, found)) for found in findings] if self.has_only_names else findings

    def locate_findings(self, ad: AdCopy, findings_by_cell: Sequence[Sequence[Finding]]) -> tuple[CellFinding, ...]:
        """Return the findings in order of column and start."""
        return tuple(
            CellFinding(column, cell[finding.start : finding.end], finding)
            for column, cell, findings in zip(self.columns, ad.cells, findings_by_cell, strict=True)
            for finding in sorted(findings, key=lambda finding: finding.start)
        )


def read_copy(table: Table, config: CheckConfig) -> CopyTable:
    """Raise `InsufficientDataError` if the table has no copy, unless a catalog can be matched to its ads' names."""
    columns = list(map(table.require_column, config.roles.text))
    columns = columns or [*table.list_role_columns("text"), *find_columns(table, ("Path 1", "Path 2"))]
    columns = columns or find_columns(table, TEXT_HEADERS)[:1]
    name_columns = table.list_role_columns("ad_name", "group", "campaign")[:1] if config.catalog is not None else []
    if not columns and not name_columns:
        raise InsufficientDataError(Message("check.copy_required", source=table.name))
    for column in columns:
        is_too_long = table.get_texts(column).str.len_chars() > _MAX_TEXT_LENGTH
        table.reject_invalid_cells(column, is_too_long, "check.text_too_long", max_length=_MAX_TEXT_LENGTH)
    cells = zip(*map(table.get_texts, columns or name_columns), strict=True)
    reference_columns = find_columns(table, PRODUCT_HEADERS, config.product)
    references = (
        zip(*map(table.get_texts, reference_columns), strict=True) if reference_columns else [()] * len(table.cells)
    )
    source_platforms = [find_copy_platform(source.platform) for source in table.sources]
    platforms = [
        config.platform or _PLATFORM_BY_NAME.get(fold_name(cell)) or source_platforms[source_index]
        for cell, source_index in zip(
            read_optional_cells(table, ("platform", "媒体")), table.source_indices, strict=True
        )
    ]
    return CopyTable(columns or name_columns, list(map(AdCopy, cells, references, platforms)), not columns)
