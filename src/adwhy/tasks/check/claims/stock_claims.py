"""Claims about stock. An ad for a product implies that the product can be bought."""

from collections.abc import Iterator, Sequence

from adwhy.core.messages import Message
from adwhy.tasks.check.claims.ad_text import AdText, Subject
from adwhy.tasks.check.claims.attribute_claims import select_claimed_variants
from adwhy.tasks.check.claims.lexicon import get_cue_pattern, has_cue
from adwhy.tasks.check.claims.product_index import ProductMention
from adwhy.tasks.check.claims.products import Product, get_common_title
from adwhy.tasks.check.findings import Finding, Verdict
from adwhy.tasks.check.folded_text import Span

SOLD_OUT_CODE = "check.availability_out_of_stock"


def check_stock_claims(text: AdText) -> Iterator[Finding]:
    if has_cue("unavailable", text.ad_text):
        return
    for match in get_cue_pattern("in_stock").finditer(text.text):
        yield _check_availability(text, match.span(), accepts_orders=bool(match["orderable"]))
    for match in get_cue_pattern("quantity").finditer(text.text):
        yield _check_quantity(text, match.span(), int(match[1] or match[2]))


def check_implied_stock(text: AdText, *, includes_default: bool) -> Iterator[Finding]:
    """Yield a finding for each sold-out product that is named, or with `includes_default`, that the ad links to."""
    if has_cue("unavailable", text.ad_text):
        return
    subjects = [
        (mention[:2], text.find_subject(mention[:2])) for mention in text.mentions if _is_advertised(text, mention)
    ]
    if includes_default:
        subjects.append(((0, len(text.text)), text.default_subject))
    for span, subject in subjects:
        if subject.is_certain and _is_sold_out(products := select_claimed_variants(text, subject, span)):
            yield _build_stock_finding(text, span, subject, "contradicted", products[0])


def _is_advertised(text: AdText, mention: ProductMention) -> bool:
    """In title case, a part of a name may be any phrase."""
    is_japanese = not text.text[mention.start : mention.end].isascii()
    return mention.is_certain and (mention.has_name_ends or is_japanese or text.is_sentence_case(mention.start))


def _is_sold_out(products: Sequence[Product]) -> bool:
    return all(product.availability == "out_of_stock" for product in products)


def _build_stock_finding(text: AdText, span: Span, subject: Subject, verdict: Verdict, product: Product) -> Finding:
    variants, color = select_claimed_variants(text, subject, span), product.attributes.get("color", "")
    name = get_common_title([variant for variant in variants if variant.availability == product.availability])
    name = f"{name} ({color})" if len(variants) < len(subject.products) and color not in name else name
    evidence = Message(f"check.availability_{product.availability}", name=name)
    return text.build_finding(span, "stock", subject, verdict, evidence, product)


def _find_stock_subject(text: AdText, span: Span) -> Subject:
    subject = text.find_subject(span)
    return subject._replace(is_certain=subject.is_certain and not text.has_other_noun(span, subject))


def _check_availability(text: AdText, span: Span, *, accepts_orders: bool) -> Finding:
    subject = _find_stock_subject(text, span)
    products = select_claimed_variants(text, subject, span)
    valid_values = ("in_stock", "preorder", "backorder") if accepts_orders else ("in_stock",)
    if available_product := next((product for product in products if product.availability in valid_values), None):
        return _build_stock_finding(text, span, subject, "supported", available_product)
    if not products or not all(product.availability for product in products):
        return text.build_unknown_finding(span, "stock", subject)
    return _build_stock_finding(text, span, subject, "contradicted", products[0])


def _check_quantity(text: AdText, span: Span, claimed_count: int) -> Finding:
    """Stock changes by the hour, so a count is contradicted only if it is off by more than a factor of two."""
    subject = _find_stock_subject(text, span)
    products = select_claimed_variants(text, subject, span)
    if products and _is_sold_out(products):
        return _build_stock_finding(text, span, subject, "contradicted", products[0])
    quantities = [product.quantity for product in products if product.quantity is not None]
    if not quantities or len(quantities) < len(products):
        return text.build_unknown_finding(span, "quantity", subject)
    total = sum(quantities)
    verdict: Verdict = (
        "supported" if 0 < total <= claimed_count else "contradicted" if total > 2 * claimed_count else "unknown"
    )
    evidence = Message("check.quantity", name=get_common_title(products), count=int(total))
    return text.build_finding(span, "quantity", subject, verdict, evidence, products[0])
