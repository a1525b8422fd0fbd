"""Claims about prices, discounts and shipping. Numbers are compared by rule."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Literal, NamedTuple

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_money
from adwhy.tasks.check.claims.ad_text import AdText, Subject
from adwhy.tasks.check.claims.attribute_claims import select_claimed_variants
from adwhy.tasks.check.claims.lexicon import get_cue_pattern, has_cue
from adwhy.tasks.check.claims.money import Money, are_currencies_compatible
from adwhy.tasks.check.claims.products import Product, get_common_title
from adwhy.tasks.check.findings import Finding, Verdict
from adwhy.tasks.check.folded_text import Span

PriceRole = Literal["other", "saving", "regular", "upper_bound", "lowest", "current"]


_CUED_ROLES: tuple[PriceRole, ...] = ("saving", "other", "regular", "upper_bound", "lowest")
"""In order of precedence."""
_MAX_CITED_TITLE_COUNT = 3
_JAPANESE_TAX_RATES = (0.08, 0.10)
_JOINED_NAMES_PATTERN = re.compile(r" ?(?:\+|&|and|plus|with|と)(?: the| an?| our)? ?$")
_MAX_ROUNDING_PERCENT, _MAX_UNDERSTATEMENT_PERCENT = 1.0, 5.0
_MAX_PLAUSIBLE_PRICE_RATIO = 2.0
_HALF_CENT = 0.005


class _Offer(NamedTuple):
    """A claimed price or discount."""

    span: Span
    attribute: str
    matches: Callable[[float, float], bool]
    """Takes a product's current and regular price."""
    currency: str = ""
    is_range: bool = False
    role: str = "discount"
    amount: float | None = None

    def matches_product(self, product: Product, current_price: float | None) -> bool:
        return current_price is not None and self.matches(current_price, product.price or current_price)


def check_offer_claims(text: AdText) -> Iterator[Finding]:
    offers = [offer for money in text.money if (offer := _parse_money_claim(text, money))]
    offers += (_parse_percent_claim(text, match) for match in get_cue_pattern("percent_discount").finditer(text.text))
    findings = [_check_offer(text, offer, len(offers)) for offer in offers]
    supported = {
        (offer.role, finding.product)
        for offer, finding in zip(offers, findings, strict=True)
        if finding.verdict == "supported"
    }
    for offer, finding in zip(offers, findings, strict=True):
        # Beside the right price, a second one is that of something else.
        if finding.verdict == "contradicted" and (offer.role, finding.product) in supported:
            evidence = Message("check.uncertain_subject", evidence=finding.evidence)
            yield replace(finding, verdict="unknown", evidence=evidence, remedy=Message("check.remedy_unknown"))
        else:
            yield finding
    yield from (
        _check_free_shipping(text, match.span()) for match in get_cue_pattern("free_shipping").finditer(text.text)
    )


def _classify_amount(text: AdText, money: Money) -> PriceRole:
    before, after = text.get_context(money[:2])
    following = next((other for other in text.money if other.start >= money.end), None)
    if following and re.fullmatch(
        r",? ?(?:(?:down )?to|now)?(?: only| just)? ?", text.text[money.end : following.start]
    ):
        return "regular" if following.amount < money.amount else "lowest"
    for role in _CUED_ROLES:
        if has_cue(f"{role}_amount_before", before) or has_cue(f"{role}_amount_after", after):
            return role
    return "current"


def _parse_money_claim(text: AdText, money: Money) -> _Offer | None:
    role, amount = _classify_amount(text, money), money.amount
    if role == "other" or not amount:
        return None
    before, after = text.get_context(money[:2])
    is_range = role in ("lowest", "upper_bound") or has_cue("range_before", before)
    tax_rates = _JAPANESE_TAX_RATES if has_cue("before_tax", before[-6:] + after[:12]) else ()

    def is_equal(price: float) -> bool:
        """An ad may round a price up: $60 for $59.99."""
        is_taxed_price = any(abs(amount * (1 + rate) - price) <= 1 for rate in tax_rates)
        return abs(price - amount) < _HALF_CENT or math.ceil(price) == amount or is_taxed_price

    def matches(current: float, regular: float) -> bool:
        if role == "saving":
            return abs(regular - current - amount) < 1
        if role == "regular":
            return is_equal(regular) or math.floor(regular) == amount
        return current <= amount if role == "upper_bound" else is_equal(current) or is_equal(regular)

    attribute = "discount" if role == "saving" else "price"
    return _Offer(money[:2], attribute, matches, money.currency, is_range, role, amount)


def _parse_percent_claim(text: AdText, match: re.Match[str]) -> _Offer:
    percent = float(match["percent"] or match["saved"] or match["negative"] or 10 * int(match["tenths"] or 5))
    is_range = has_cue("range_before", text.get_context(match.span())[0]) or "up to" in match[0]

    def matches(current: float, regular: float) -> bool:
        """An ad may round a discount down: 30% for 33%."""
        excess = 100 * (1 - current / regular) - percent
        return excess > -_MAX_ROUNDING_PERCENT and (is_range or excess < _MAX_UNDERSTATEMENT_PERCENT)

    return _Offer(match.span(), "discount", matches, is_range=is_range)


def _check_offer(text: AdText, offer: _Offer, offer_count: int) -> Finding:
    subject, day = text.find_subject(offer.span), text.day
    candidates = select_claimed_variants(text, subject, offer.span)
    candidates = (*candidates, *subject.related_products) if offer.is_range else candidates
    products = [product for product in candidates if product.get_current_price(day)]
    comparable = [product for product in products if are_currencies_compatible(offer.currency, product.currency)]
    for product in comparable:
        if offer.matches_product(product, product.get_current_price(day)):
            evidence = _describe_prices([product], day)
            return text.build_finding(offer.span, offer.attribute, subject, "supported", evidence, product)
    is_vague = not subject.is_certain and len({product.title for product in products}) > _MAX_CITED_TITLE_COUNT
    if not products or is_vague or len(products) < len(candidates):
        return text.build_unknown_finding(offer.span, offer.attribute, subject)
    evidence, cited_product = _describe_prices(comparable or products, day), (comparable or products)[0]
    if code := _find_doubt(text, offer, comparable):
        evidence = Message(code, evidence=evidence)
    elif _may_concern_other_product(text, offer, subject, offer_count):
        subject = subject._replace(is_certain=False)
    verdict: Verdict = "unknown" if code else "contradicted"
    return text.build_finding(offer.span, offer.attribute, subject, verdict, evidence, cited_product)


def _find_doubt(text: AdText, offer: _Offer, products: Sequence[Product]) -> str | None:
    """Return the message code of a reason why an offer that matches none of `products` may still be true."""
    if not products:
        return "check.other_currency"
    if any(offer.matches_product(product, product.get_upcoming_sale_price(text.day)) for product in products):
        return "check.true_once_sale_starts"
    if not text.catalog.lists_sale_prices and (offer.attribute == "discount" or offer.role == "regular"):
        return "check.no_sale_prices"
    return "check.conditional_offer" if offer.role != "regular" and _is_conditional(text, offer.span) else None


def _is_conditional(text: AdText, span: Span) -> bool:
    sentence = text.get_sentence(span)
    return has_cue("condition", sentence) or has_cue("before_tax", sentence) or has_cue("coupon", text.ad_text)


def _may_concern_other_product(text: AdText, offer: _Offer, subject: Subject, offer_count: int) -> bool:
    clause = text.text[slice(*text.get_clause_span(offer.span))]
    if mention := subject.mention:
        # "Boot + Jacket for $199" is one price for both.
        previous_ends = (other.end for other in text.mentions if other.end <= mention.start)
        return offer.attribute == "price" and any(
            _JOINED_NAMES_PATTERN.match(text.text[end : mention.start]) for end in previous_ends
        )
    if offer.is_range and offer.attribute == "discount":
        return True
    if not text.has_other_noun(offer.span, subject):
        return False
    # "Stay dry all winter for $79" is about the named product if no other offer competes and the price is near its own.
    prices = [price for product in subject.products if (price := product.get_current_price(text.day))]
    is_plausible = offer.attribute == "price" and any(
        abs(math.log((offer.amount or 1) / price)) < math.log(_MAX_PLAUSIBLE_PRICE_RATIO) for price in prices
    )
    has_purpose = re.search(r"\bfor (?:just |only )?$", text.get_context(offer.span)[0]) and len(clause.split()) > 4
    return not (is_plausible and has_purpose and offer_count == 1 and not has_cue("add_on", clause))


def _describe_prices(products: Sequence[Product], day: date) -> Message:
    product = min(products, key=lambda product: product.get_current_price(day) or 0)

    def format_price(price: float | None) -> str:
        if product.currency in ("$", "¥"):
            return product.currency + format_money(price, "JPY" if product.currency == "¥" else "USD", exact=True)[1:]
        return format_money(price, product.currency, exact=True)

    name, price, sale_price = get_common_title(products), format_price(product.price), format_price(product.sale_price)
    current_prices = {product.get_current_price(day) or 0 for product in products}
    if len(current_prices) > 1:
        return Message(
            "check.price_range",
            name=name,
            low=format_price(min(current_prices)),
            high=format_price(max(current_prices)),
        )
    if not product.sale_price or not product.price:
        return Message("check.price", name=name, price=format_price(product.get_current_price(day)))
    if product.get_sale_price(day):
        discount = 1 - product.sale_price / product.price
        return Message("check.sale_price", name=name, price=price, sale_price=sale_price, discount=discount)
    if product.get_upcoming_sale_price(day):
        return Message(
            "check.sale_upcoming", name=name, price=price, sale_price=sale_price, day=str(product.sale_start)
        )
    return Message("check.sale_ended", name=name, price=price, sale_price=sale_price, day=str(product.sale_end))


def _check_free_shipping(text: AdText, span: Span) -> Finding:
    subject = text.find_subject(span)
    if not subject.is_certain or not all(product.shipping_costs for product in subject.products):
        return text.build_unknown_finding(span, "shipping", subject)
    product = min(subject.products, key=lambda product: min(product.shipping_costs))
    cost = min(product.shipping_costs)
    evidence = Message("check.shipping_cost", name=product.title, cost=format_money(cost, product.currency, exact=True))
    before, after = text.get_context(span)
    has_threshold = re.search(r"\d|order|select|eligible|available|\*", after) or re.search(r"\d\+|order", before)
    if cost and (has_threshold or _is_conditional(text, span)):
        return text.build_finding(
            span, "shipping", subject, "unknown", Message("check.conditional_offer", evidence=evidence), product
        )
    return text.build_finding(span, "shipping", subject, "contradicted" if cost else "supported", evidence, product)
