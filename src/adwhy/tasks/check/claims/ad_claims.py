"""All claims of one ad, whose texts share their product and their conditions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from adwhy.core.messages import Message
from adwhy.tasks.check.claims.ad_text import AdText, Subject, merge_subjects
from adwhy.tasks.check.claims.attribute_claims import check_attribute_claims
from adwhy.tasks.check.claims.catalog import Catalog
from adwhy.tasks.check.claims.graph_claims import check_graph_claims
from adwhy.tasks.check.claims.offer_claims import check_offer_claims
from adwhy.tasks.check.claims.stock_claims import SOLD_OUT_CODE, check_implied_stock, check_stock_claims
from adwhy.tasks.check.findings import Finding

_PART_PATTERN = re.compile(r"(?s)\A\Z|.{1,1500}\Z|.{1,1500}(?:[.!?]\s|[。\n])|.{1,1500}")
"""Linking takes time quadratic in a text's length, so a long cell is read in parts that end with a sentence."""


def parse_ad_texts(cells: Sequence[str], catalog: Catalog, day: date, references: Sequence[str] = ()) -> list[AdText]:
    """Link each cell to its products. `references` are the ad's product IDs and landing pages."""
    texts = [
        AdText(match[0], catalog, day, cell_index, match.start())
        for cell_index, cell in enumerate(cells)
        for match in _PART_PATTERN.finditer(cell)
    ]
    referenced = next(filter(None, map(catalog.product_index.find_referenced_products, references)), [])
    ad_text = "\n".join(text.text for text in texts)
    for text in texts:
        named_subjects = [
            Subject(mention.products, True, mention.related_products)
            for other in texts
            for mention in other.mentions
            if other is not text and mention.is_certain
        ]
        text.default_subject = merge_subjects([Subject(tuple(referenced), True)] * bool(referenced) + named_subjects)
        text.ad_text = ad_text
    return texts


def is_about_product(texts: Sequence[AdText]) -> bool:
    return any(
        text.default_subject.is_certain or any(mention.is_certain for mention in text.mentions) for text in texts
    )


def check_ad_claims(texts: Sequence[AdText]) -> list[list[Finding]]:
    """Return the findings of each cell. A sold-out product is reported once."""
    findings = [list(_check_stated_claims(text)) for text in texts]
    reported_products = {finding.product for found in findings for finding in found if is_sold_out_finding(finding)}
    names_product = any(mention.is_certain for text in texts for mention in text.mentions)
    for text, found in zip(texts, findings, strict=True):
        includes_default = bool(text.text) and not names_product
        for finding in check_implied_stock(text, includes_default=includes_default):
            if finding.product not in reported_products:
                reported_products.add(finding.product)
                found.append(finding)
    findings_by_cell: dict[int, list[Finding]] = {text.cell_index: [] for text in texts}
    for text, found in zip(texts, findings, strict=True):
        for finding in found:
            remedy = Message("check.remedy_sold_out") if is_sold_out_finding(finding) else finding.remedy
            start, end = finding.start + text.offset, finding.end + text.offset
            findings_by_cell[text.cell_index].append(replace(finding, start=start, end=end, remedy=remedy))
    return list(findings_by_cell.values())


def is_sold_out_finding(finding: Finding) -> bool:
    return finding.verdict == "contradicted" and finding.evidence.code == SOLD_OUT_CODE


def _check_stated_claims(text: AdText) -> Iterator[Finding]:
    catalog = text.catalog
    if catalog.products:
        yield from check_offer_claims(text)
        yield from check_stock_claims(text)
        yield from check_attribute_claims(text)
        yield from _check_other_attributes(text)
    if catalog.triples:
        yield from check_graph_claims(text, catalog.graph)


def _check_other_attributes(text: AdText) -> Iterator[Finding]:
    """Check the feed's other columns, such as the brand or the origin, in an ad that is about one product."""
    subject = text.find_subject((len(text.text), len(text.text)))
    id_by_title = {product.title: product.id for product in subject.products}
    if not subject.is_certain or not any(map(text.catalog.product_graph.objects.get, id_by_title)):
        return
    excluded = [(money.start, money.end) for money in text.money]
    excluded += [(measure.start, measure.end) for measure in text.measures]
    excluded += [(mention.start, mention.end) for mention in text.mentions if mention.is_certain]
    for finding in check_graph_claims(text, text.catalog.product_graph, list(id_by_title), excluded):
        yield replace(finding, product=id_by_title[finding.product or ""])
