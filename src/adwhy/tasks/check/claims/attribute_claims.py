"""Claims about color, material, size, measures and features."""

import math
import re
from collections.abc import Iterator, Sequence

from adwhy.core.messages import Message
from adwhy.tasks.check.claims.ad_text import AdText, Subject, describe_attribute
from adwhy.tasks.check.claims.lexicon import (
    ATTRIBUTE_NOUNS,
    COLORS,
    FEATURES,
    FILLER_WORDS,
    MATERIALS,
    PART_NOUNS,
    Taxonomy,
    Term,
    get_cue_pattern,
    has_cue,
)
from adwhy.tasks.check.claims.measures import Measure, find_measures
from adwhy.tasks.check.claims.products import Product, get_common_title
from adwhy.tasks.check.findings import Finding, Verdict
from adwhy.tasks.check.folded_text import FoldedText, Span, fold_text, list_token_keys

_LIST_SEPARATOR_PATTERN = re.compile(r",? ?(?:and|or|&|/|と|や|、|・)? ?")
_NEUTRAL_KEYS = FILLER_WORDS | ATTRIBUTE_NOUNS | COLORS.keys | MATERIALS.keys
_DENIAL_BEFORE_PATTERN = re.compile(r"\b(?:not|non|isn't)[ -](?:fully )?$")
_DENIAL_AFTER_PATTERN = re.compile("では(?:な|あり)|非対応")
_SIZE_SYNONYMS = {"small": "s", "medium": "m", "large": "l", "2xl": "xxl", "3xl": "xxxl"}
_NEGATIVE_VALUES = ("no", "false", "0", "なし", "非対応", "いいえ")
_MEASURE_TOLERANCE = 0.03
_MAX_CITED_VALUE_COUNT = 8


def check_attribute_claims(text: AdText) -> Iterator[Finding]:
    """A word for an attribute is a claim only in an ad for a known product."""
    if not text.mentions and not text.default_subject.products:
        return
    yield from _check_terms(text, "color", COLORS)
    yield from _check_terms(text, "material", MATERIALS)
    yield from _check_features(text)
    yield from _check_sizes(text)
    yield from filter(None, (_check_measure(text, measure) for measure in text.measures))


def select_claimed_variants(text: AdText, subject: Subject, span: Span) -> Sequence[Product]:
    """Return the subject's variants in the colors that the sentence of `span` names, or all of them."""
    colors = COLORS.parse_terms(text.get_sentence(span))
    if not colors or not subject.is_certain:
        return subject.products
    variants = [
        product
        for product in subject.products
        if any(color.is_implied_by(term) for color in colors for term in _get_terms(product, "color", COLORS))
    ]
    return variants or subject.products


def _get_terms(product: Product, attribute: str, taxonomy: Taxonomy) -> frozenset[Term]:
    """Return the terms of the product's attribute, or if it has none, those of its title."""
    return taxonomy.parse_terms(product.attributes.get(attribute) or product.title)


def _is_negated(text: AdText, span: Span) -> bool:
    before, after = text.get_context(span)
    return has_cue("negation_before", before) or has_cue("negation_after", after)


def _check_terms(text: AdText, attribute: str, taxonomy: Taxonomy) -> Iterator[Finding]:
    previous_end = None
    for span, term in taxonomy.find_terms(text):
        subject = text.find_subject(span)
        if not subject.is_certain or _is_negated(text, span) or _is_in_brand(text.text[slice(*span)], subject):
            continue
        continues_list = previous_end is not None and _LIST_SEPARATOR_PATTERN.fullmatch(
            text.text[previous_end : span[0]]
        )
        is_attached = _is_attached(text, span, subject, continues_list=bool(continues_list), attribute=attribute)
        previous_end = span[1] if is_attached else None
        finding = _judge_term(text, span, attribute, taxonomy, term, subject)
        if is_attached or finding.verdict == "supported":
            yield finding


def _is_in_brand(spelling: str, subject: Subject) -> bool:
    return spelling in fold_text(subject.products[0].attributes.get("brand", ""))


def _is_attached(text: AdText, span: Span, subject: Subject, *, continues_list: bool, attribute: str) -> bool:
    """Return whether the term describes the product, and not a part of it or something else: "rubber sole"."""
    before, after = text.get_context(span)
    if text.find_mention(span) or (text.find_modified_mention(span) and not re.match(r" (?:on|for|off)\b", after)):
        return True
    next_key = next(iter(list_token_keys(after)), "") if re.match(r"[ -]?[^\W\d]", after) else ""
    if (next_key and next_key not in _NEUTRAL_KEYS) or re.match(r"[のな]|[ -](?:on|inside|of|to)\b", after):
        return False
    preceding_keys = {token.key for token in text.list_tokens(text.get_clause_span(span)[0], span[0])}
    if preceding_keys & PART_NOUNS.difference(list_token_keys(subject.products[0].title)):
        return False
    mention = subject.mention
    follows_name = (
        mention is not None and mention.end <= span[0] and not text.text[mention.end : span[0]].strip(" のは")
    )
    is_marked = has_cue(f"{attribute}_before", before) or next_key in ATTRIBUTE_NOUNS or _claims_purity(text, span)
    return continues_list or follows_name or is_marked


def _claims_purity(text: AdText, span: Span) -> bool:
    before, after = text.get_context(span)
    return has_cue("purity_before", before) or re.match(r" ?100 ?%", after) is not None


def _judge_term(text: AdText, span: Span, attribute: str, taxonomy: Taxonomy, term: Term, subject: Subject) -> Finding:
    products = text.catalog.product_index.list_variants(subject.products)
    claims_purity = attribute == "material" and _claims_purity(text, span)

    def build_finding(verdict: Verdict, cited: Sequence[Product]) -> Finding:
        return text.build_finding(span, attribute, subject, verdict, _describe_values(cited, attribute), cited[0])

    for product in products:
        terms = _get_terms(product, attribute, taxonomy)
        if any(map(term.is_implied_by, terms)) and not (claims_purity and _is_blend(product, term, terms)):
            return build_finding("supported", [product])
    if not claims_purity:
        for product in products:
            if any(map(term.is_implied_by, taxonomy.parse_terms(_join_statements(product)))):
                evidence = Message("check.stated", name=product.title, value=text.get_original(*span))
                return text.build_finding(span, attribute, subject, "unknown", evidence, product)
    if not all(product.attributes.get(attribute) or _get_terms(product, attribute, taxonomy) for product in products):
        return text.build_unknown_finding(span, attribute, subject)
    is_excluded = all(
        _is_blend(product, term, terms) if claims_purity else terms and all(map(term.excludes, terms))
        for product in products
        for terms in [_get_terms(product, attribute, taxonomy)]
    )
    return build_finding("contradicted" if is_excluded else "unknown", products)


def _is_blend(product: Product, term: Term, terms: frozenset[Term]) -> bool:
    """Return whether the product has another material, and no part of it is stated to be purely `term`."""
    has_pure_part = re.search(r"100 ?[%％]", product.attributes.get("material", "")) and any(
        map(term.is_implied_by, terms)
    )
    return any(map(term.excludes, terms)) and not has_pure_part


def _describe_values(products: Sequence[Product], attribute: str) -> Message:
    values = list(dict.fromkeys(filter(None, (product.attributes.get(attribute) for product in products))))
    if not values:
        return Message("check.title_fact", name=products[0].title)
    values = values if len(values) <= _MAX_CITED_VALUE_COUNT else [*values[:_MAX_CITED_VALUE_COUNT], "…"]
    return Message(
        "check.fact", name=get_common_title(products), attribute=describe_attribute(attribute), values=values
    )


def _check_features(text: AdText) -> Iterator[Finding]:
    for span, term in FEATURES.find_terms(text):
        subject = text.find_subject(span)
        if not subject.is_certain or _is_negated(text, span):
            continue
        statements = [(product, _read_feature(product, term)) for product in subject.products]
        product, has_feature = max(statements, key=lambda statement: {True: 2, None: 1, False: 0}[statement[1]])
        code = {True: "check.feature_stated", False: "check.feature_denied", None: "check.feature_absent"}[has_feature]
        verdict: Verdict = "unknown" if has_feature is None else "supported" if has_feature else "contradicted"
        evidence = Message(code, name=product.title, value=text.get_original(*span))
        yield text.build_finding(span, "feature", subject, verdict, evidence, product)


def _read_feature(product: Product, term: Term) -> bool | None:
    """Return whether the catalog states or denies the feature, or None if it does neither."""
    for name, value in product.attributes.items():
        if term in FEATURES.parse_terms(name):
            return value.lower() not in _NEGATIVE_VALUES
    statements = FoldedText(_join_statements(product))
    affirmations = [
        not _DENIAL_BEFORE_PATTERN.search(statements.text, max(start - 20, 0), start)
        and not _DENIAL_AFTER_PATTERN.match(statements.text, end)
        for (start, end), found_term in FEATURES.find_terms(statements)
        if found_term == term
    ]
    return any(affirmations) if affirmations else None


def _join_statements(product: Product) -> str:
    return " ; ".join([product.title, product.description, *product.attributes.values()])


def _check_sizes(text: AdText) -> Iterator[Finding]:
    """A feed may leave out sizes or use another system, so a size is contradicted only within the listed system."""
    for match in get_cue_pattern("size").finditer(text.text):
        subject = text.find_subject(match.span())
        products = text.catalog.product_index.list_variants(subject.products) if subject.is_certain else []
        if not products or not all("size" in product.attributes for product in products):
            yield text.build_unknown_finding(match.span(), "size", subject)
            continue
        cells = (fold_text(product.attributes["size"]) for product in products)
        sizes = {_SIZE_SYNONYMS.get(size, size) for cell in cells for size in re.split(r"\s*[,/]\s*", cell)}
        claimed_sizes = {_SIZE_SYNONYMS.get(size, size) for size in match.groups() if size}
        is_lettered = all(re.fullmatch(r"x*[sl]|m", size) for size in sizes | claimed_sizes)
        verdict: Verdict = "supported" if claimed_sizes <= sizes else "contradicted" if is_lettered else "unknown"
        yield text.build_finding(
            match.span(), "size", subject, verdict, _describe_values(products, "size"), products[0]
        )


def _check_measure(text: AdText, measure: Measure) -> Finding | None:
    """Only a measure beside the name, where the title or size has one of the same kind, can be contradicted."""
    span = measure[:2]
    subject = text.find_subject(span)
    if not subject.is_certain:
        return None
    products = text.catalog.product_index.list_variants(subject.products)

    def list_measures(statements: Sequence[str]) -> list[tuple[str, float]]:
        folded = fold_text(" ; ".join(statements))
        measures = (other for other in find_measures(folded) if other.dimension == measure.dimension)
        return [(folded[other.start : other.end], other.value) for other in measures]

    for product in products:
        for spelling, value in list_measures([_join_statements(product)]):
            if math.isclose(value, measure.value, rel_tol=_MEASURE_TOLERANCE):
                evidence = Message("check.feature_stated", name=product.title, value=spelling)
                return text.build_finding(span, "measure", subject, "supported", evidence, product)
    names = ("size", "capacity", "volume", "weight", "product weight", "容量")
    listed = [
        list_measures([product.title, *(product.attributes.get(name, "") for name in names)]) for product in products
    ]
    mention = subject.mention
    is_beside_name = mention is not None and (
        text.find_modified_mention(span) is not None
        or re.fullmatch(r"[ (:,の]*|(?: in| holds| weighs)(?: just| only)? ", text.text[mention.end : span[0]])
    )
    if not all(listed) or not is_beside_name:
        return text.build_unknown_finding(span, "measure", subject)
    spellings = list(dict.fromkeys(spelling for measures in listed for spelling, _ in measures))
    evidence = Message(
        "check.fact", name=get_common_title(products), attribute=describe_attribute("measure"), values=spellings
    )
    return text.build_finding(span, "measure", subject, "contradicted", evidence, products[0])
