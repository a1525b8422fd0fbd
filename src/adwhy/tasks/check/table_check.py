"""Run every check that applies on the rows of a table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.data.text_limits import infer_copy_field
from adwhy.readers.config import ReaderConfig
from adwhy.tasks.check.ad_copy import AdCopy, CopyTable, read_copy
from adwhy.tasks.check.claims.catalog import Catalog
from adwhy.tasks.check.columns import AUTHOR_HEADERS, find_columns, read_example_labels, read_side_texts
from adwhy.tasks.check.config import CheckConfig
from adwhy.tasks.check.findings import Finding
from adwhy.tasks.check.limits import check_limits
from adwhy.tasks.check.results import CellFinding, CheckedRow, CheckSummary
from adwhy.tasks.check.sponsorship.disclosures import MIN_LABELED_COUNT, mask_disclosures
from adwhy.tasks.check.testimonials.reviews import Reviews
from adwhy.tasks.check.testimonials.testimonial_check import check_testimonials
from adwhy.tasks.side_tables import read_side_table

if TYPE_CHECKING:
    from adwhy.tasks.check.skill import Skill


def check_table(
    table: Table, config: CheckConfig, catalog: Catalog | None, reader_config: ReaderConfig
) -> CheckSummary:
    """Equal rows, such as an ad's days, are checked once."""
    checker = _TableChecker(table, read_copy(table, config), config, reader_config)
    row_count = len(table.cells)
    machine_scores: dict[str, float | None] = {}
    sponsorship_scores: Sequence[float | None] = [None] * row_count
    if checker.copy.has_only_names:
        checker.notices.append(Message("check.only_names", source=table.name))
    else:
        checker.check_testimonials()
        machine_scores = checker.check_machine_text()
        sponsorship_scores = checker.check_sponsorship() or sponsorship_scores
        if not any(ad.platform for ad in checker.copy.ads):
            checker.notices.append(Message("check.platform_unknown"))
    rows_by_ad = {
        ad: CheckedRow(
            checker.copy.locate_findings(ad, checker.check_ad(ad, catalog)),
            machine_score=max(
                (score for score in map(machine_scores.get, ad.cells) if score is not None), default=None
            ),
        )
        for ad in dict.fromkeys(checker.copy.ads)
    }
    rows = [
        row
        if score is None
        else replace(row, findings=row.findings + checker.post_findings.get(index, ()), sponsorship_score=score)
        for index, (row, score) in enumerate(
            zip(map(rows_by_ad.__getitem__, checker.copy.ads), sponsorship_scores, strict=True)
        )
    ]
    return CheckSummary(tuple(rows), tuple(table.row_metadata["row"]), tuple(checker.notices))


class _TableChecker:
    def __init__(self, table: Table, copy: CopyTable, config: CheckConfig, reader_config: ReaderConfig) -> None:
        self.table, self.copy, self.config = table, copy, config
        self.reviews, self.sponsored_examples, self.machine_examples = (
            None if source is None else read_side_table(source, reader_config)
            for source in (config.reviews, config.sponsored_examples, config.machine_examples)
        )
        self.fields = [config.copy_field or infer_copy_field(column) for column in copy.columns]
        self.texts = list(dict.fromkeys(cell for ad in copy.ads for cell in ad.cells))
        self.findings_by_text: dict[str, list[Finding]] = defaultdict(list)
        self.post_findings: dict[int, tuple[CellFinding, ...]] = {}
        self.notices: list[Message] = []

    def check_ad(self, ad: AdCopy, catalog: Catalog | None) -> list[list[Finding]]:
        """Return each cell's findings: its limits, its claims, and those that depend on its text alone."""
        findings = self.copy.check_claims(ad.parse_texts(catalog, self.config)) if catalog else [[] for _ in ad.cells]
        for found, cell, field in zip(findings, ad.cells, self.fields, strict=True):
            found += self.findings_by_text[cell]
            if ad.platform and not self.copy.has_only_names:
                found += check_limits(cell, ad.platform, field)
        return findings

    def check_testimonials(self) -> None:
        self._add_text_findings(check_testimonials(self.texts, Reviews(self.reviews) if self.reviews else None))

    def check_machine_text(self) -> dict[str, float | None]:
        """Return the scores by text."""
        language_model, table = self.config.get_language_model(), self.machine_examples
        if table is None and language_model is None:
            return {}
        from adwhy.tasks.check.machine_text import machine_text_check as module

        examples = None
        if table:
            labels = np.array(read_example_labels(table, ("machine",), module.MIN_EXAMPLE_COUNT))
            examples = module.Examples(read_side_texts(table, self.copy.columns), labels)
        result = module.check_machine_text(self.texts, examples, language_model)
        self._add_text_findings(result.findings)
        self._add_skill_notice("machine_text", result.skill)
        if count := sum(bool(text) and score is None for text, score in zip(self.texts, result.scores, strict=True)):
            self.notices.append(Message("check.texts_not_judged", count=count, min_count=module.MIN_WORD_COUNT))
        return dict(zip(self.texts, result.scores, strict=True))

    def check_sponsorship(self) -> list[float] | None:
        """Return the rows' scores, or None if the table does not hold creators' posts with enough disclosures."""
        has_authors = bool(find_columns(self.table, AUTHOR_HEADERS, self.config.author))
        is_ad_export = any(source.platform for source in self.table.sources) and not has_authors
        if self.sponsored_examples is None and is_ad_export:
            return None
        texts = ["\n".join(ad.cells) for ad in self.copy.ads]
        if self.sponsored_examples is None:
            distinct_texts = set(texts)
            tagged_count = sum(mask_disclosures(text) != text for text in distinct_texts)
            if min(tagged_count, len(distinct_texts) - tagged_count) < MIN_LABELED_COUNT:
                if has_authors or tagged_count:
                    self.notices.append(
                        Message("check.too_few_disclosures", count=tagged_count, min_count=MIN_LABELED_COUNT)
                    )
                return None
        from adwhy.tasks.check.sponsorship.posts import read_posts
        from adwhy.tasks.check.sponsorship.sponsorship_check import check_sponsorship

        result = check_sponsorship(read_posts(self.table, texts, self.sponsored_examples, self.config), len(texts))
        self.post_findings = {
            index: self._locate_post_finding(self.copy.ads[index], finding)
            for index, finding in result.findings.items()
        }
        self._add_skill_notice("sponsorship", result.skill)
        return result.scores

    def _locate_post_finding(self, ad: AdCopy, finding: Finding) -> tuple[CellFinding, ...]:
        """Convert offsets into the cells joined by line breaks to offsets into one cell."""
        offset, findings_by_cell = 0, []
        for cell in ad.cells:
            is_inside = offset <= finding.start < offset + len(cell)
            findings_by_cell.append(
                [replace(finding, start=finding.start - offset, end=finding.end - offset)] * is_inside
            )
            offset += len(cell) + 1
        return self.copy.locate_findings(ad, findings_by_cell)

    def _add_text_findings(self, findings_by_text: Sequence[Sequence[Finding]]) -> None:
        for text, findings in zip(self.texts, findings_by_text, strict=True):
            self.findings_by_text[text] += findings

    def _add_skill_notice(self, kind: str, skill: "Skill | None") -> None:
        if skill:
            code = "check.skill_sufficient" if skill.is_sufficient else "check.skill_insufficient"
            self.notices.append(Message(code, kind=Message(f"check.kind_{kind}"), auc=skill.auc))
