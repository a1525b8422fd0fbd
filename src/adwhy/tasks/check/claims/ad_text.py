"""One text of an ad, with the products that it names, and the product that each of its claims is about."""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from adwhy.core.messages import Message
from adwhy.tasks.check.claims.catalog import Catalog
from adwhy.tasks.check.claims.lexicon import (
    ATTRIBUTE_NOUNS,
    COLORS,
    FEATURES,
    FILLER_WORDS,
    FUNCTION_WORDS,
    MATERIALS,
    VARIANT_PREFIXES,
    VARIANT_SUFFIXES,
    has_cue,
)
from adwhy.tasks.check.claims.measures import find_measures
from adwhy.tasks.check.claims.money import find_money
from adwhy.tasks.check.claims.product_index import ProductMention
from adwhy.tasks.check.claims.products import Product
from adwhy.tasks.check.claims.verdicts import build_claim_finding
from adwhy.tasks.check.findings import Finding, Verdict
from adwhy.tasks.check.folded_text import FoldedText, Span, Token, list_token_keys

_PERCENT_PATTERN = re.compile(r"\d[\d.]* ?%")
_CLAUSE_BREAK_PATTERN = re.compile(r"[;、•・]|,(?!\d)|\s[-+&/]\s|\b(?:and|plus|but|or|while|with)\b", re.ASCII)
_MONEY_BEFORE_PATTERN = re.compile(r"\d\w* for(?: the| our| an?)? $", re.ASCII)
_LINK_WORDS = frozenset(("on", "off", "for", "the", "our", "all", "new", "a", "an", "now", "の", "な", "製", "色"))
_ATTRIBUTE_KEYS = COLORS.keys | MATERIALS.keys | FEATURES.keys | ATTRIBUTE_NOUNS
_CONTEXT_LENGTH = 60


class Subject(NamedTuple):
    """What a claim is about."""

    products: tuple[Product, ...] = ()
    is_certain: bool = False
    related_products: tuple[Product, ...] = ()
    mention: ProductMention | None = None
    """None where the product is not named in the claim's clause."""


class AdText(FoldedText):
    """A cell, or the part of a long cell that starts at `offset`."""

    def __init__(self, original: str, catalog: Catalog, day: date, cell_index: int, offset: int) -> None:
        super().__init__(original)
        self.cell_index, self.offset = cell_index, offset
        self.catalog, self.day = catalog, day
        self.money = list(find_money(self.text))
        self.measures = list(find_measures(self.text))
        number_spans = [money[:2] for money in self.money] + [
            match.span() for match in _PERCENT_PATTERN.finditer(self.text)
        ]
        self._words = [
            token for token in self.tokens if not any(start <= token.start < end for start, end in number_spans)
        ]
        self.mentions = list(map(self._qualify_mention, catalog.product_index.find_mentions(self, self._words)))
        self.default_subject = Subject()
        """The product of the ad's ID or landing page, or the ones that its other texts name."""
        self.ad_text = self.text
        """All of the ad's texts, folded."""

    def get_context(self, span: Span) -> tuple[str, str]:
        """Return the text before and after `span`, within its sentence."""
        start, end = self.get_sentence_span(span[0])
        return self.text[max(start, span[0] - _CONTEXT_LENGTH) : span[0]], self.text[
            span[1] : min(end, span[1] + _CONTEXT_LENGTH)
        ]

    def get_sentence(self, span: Span) -> str:
        return self.text[slice(*self.get_sentence_span(span[0]))]

    def get_clause_span(self, span: Span) -> Span:
        start, end = self.get_sentence_span(span[0])
        for match in _CLAUSE_BREAK_PATTERN.finditer(self.text, start, end):
            if self.find_mention(match.span()):
                continue
            if match.end() <= span[0]:
                start = match.end()
            elif match.start() >= span[1]:
                return start, match.start()
        return start, end

    def find_mention(self, span: Span) -> ProductMention | None:
        """Return the mention that contains `span`."""
        return next((mention for mention in self.mentions if mention.start <= span[0] and span[1] <= mention.end), None)

    def find_modified_mention(self, span: Span) -> ProductMention | None:
        """Return the mention that directly follows `span`: "20% off the Trail Boot", "red suede Trail Boot"."""
        mention = next((mention for mention in self.mentions if mention.start >= span[1]), None)
        if mention is None or mention.start >= self.get_clause_span(span)[1]:
            return None
        keys = {token.key for token in self._list_words(span[1], mention.start)}
        return mention if keys <= _LINK_WORDS | _ATTRIBUTE_KEYS else None

    def find_subject(self, span: Span) -> Subject:
        """Take the product in the claim's clause. Without one, take all that the claim could refer to."""
        clause_start, clause_end = self.get_clause_span(span)
        in_clause = [mention for mention in self.mentions if clause_start <= mention.start < clause_end]
        preceding = [mention for mention in in_clause if mention.end <= span[0]]
        if (
            mention := self.find_mention(span)
            or self.find_modified_mention(span)
            or next(iter(preceding[-1:] or in_clause), None)
        ):
            subject = self._resolve_anaphora(mention) or Subject(
                mention.products, mention.is_certain, mention.related_products
            )
            return subject._replace(mention=mention)
        sentence_start = self.get_sentence_span(span[0])[0]
        preceding = [mention for mention in self.mentions if mention.end <= span[0]]
        in_sentence = [mention for mention in preceding if mention.start >= sentence_start]
        subjects = [
            self._resolve_anaphora(mention) or Subject(mention.products, mention.is_certain, mention.related_products)
            for mention in in_sentence or preceding or self.mentions
        ]
        if self.default_subject.products and not in_sentence:
            subjects.append(self.default_subject)
        return merge_subjects(subjects)

    def has_other_noun(self, span: Span, subject: Subject) -> bool:
        """Return whether a claim's clause, which names no product, has words that may name one: "Socks only $9"."""
        if subject.mention:
            return False
        start, end = self.get_clause_span(span)
        words = (*self._list_words(start, span[0]), *self._list_words(span[1], end))
        keys = {token.key for token in words if not token.is_number} - FILLER_WORDS - _ATTRIBUTE_KEYS
        return bool(keys.difference(*(list_token_keys(product.title) for product in subject.products[:20])))

    def build_finding(
        self, span: Span, attribute: str, subject: Subject, verdict: Verdict, evidence: Message, product: Product
    ) -> Finding:
        """A contradiction needs a subject that is certain. Otherwise the verdict is unknown, with the same fact."""
        if verdict == "contradicted" and not subject.is_certain:
            verdict, evidence = "unknown", Message("check.uncertain_subject", evidence=evidence)
        return build_claim_finding(self, span, attribute, verdict, evidence, product.id)

    def build_unknown_finding(self, span: Span, attribute: str, subject: Subject) -> Finding:
        """Return the finding for a claim whose product or fact is not in the catalog."""
        if not subject.is_certain:
            return build_claim_finding(self, span, attribute, "unknown", Message("check.no_product"), None)
        product = subject.products[0]
        evidence = Message("check.no_fact", name=product.title, attribute=describe_attribute(attribute))
        return build_claim_finding(self, span, attribute, "unknown", evidence, product.id)

    def _list_words(self, start: int, end: int) -> list[Token]:
        return [token for token in self._words if start <= token.start < end]

    def _resolve_anaphora(self, mention: ProductMention) -> Subject | None:
        """Return the named or referenced product that a vaguer mention, such as "these boots", refers to."""
        if not self._is_unqualified(mention):
            return None
        candidates = set(mention.products)
        named_products = [
            product
            for other in self.mentions
            if other.is_certain and not mention.is_certain
            for product in other.products
        ]
        if self.default_subject.is_certain and not mention.is_certain:
            named_products += self.default_subject.products
        products = tuple(dict.fromkeys(product for product in named_products if product in candidates))
        return Subject(products, True, mention.related_products) if products else None

    def _is_unqualified(self, mention: ProductMention) -> bool:
        """Return whether no adjacent word narrows the mention to another product: "rain boots"."""
        previous = self._get_adjacent_word(mention.start, is_after=False)
        return previous is None or previous.key in FILLER_WORDS or previous.key in _ATTRIBUTE_KEYS

    def _get_adjacent_word(self, offset: int, *, is_after: bool) -> Token | None:
        for token in self._words:
            start, end = (offset, token.start) if is_after else (token.end, offset)
            if 0 <= end - start <= 1 and self.text[start:end] in " -":
                return token
        return None

    def _qualify_mention(self, mention: ProductMention) -> ProductMention:
        """Drop the candidates where the words around a name make it another product, or a mere reference to it."""
        before, after = self.get_context(mention[:2])
        previous = self._get_adjacent_word(mention.start, is_after=False)
        following = self._get_adjacent_word(mention.end, is_after=True)
        if (previous and previous.key in VARIANT_PREFIXES) or (following and self._extends_name(following, mention)):
            return mention._replace(products=(), related_products=(), is_certain=False)
        is_reference = has_cue("reference_before", before) and not _MONEY_BEFORE_PATTERN.search(before)
        if is_reference or has_cue("reference_after", after):
            return mention._replace(is_certain=False)
        is_one_word = len(self._list_words(mention.start, mention.end)) == 1
        if is_one_word and not mention.is_certain and not self._is_unqualified(mention):
            return mention._replace(products=(), related_products=())
        if is_one_word and mention.is_certain:
            return mention._replace(is_certain=self._is_marked_as_name(mention, [previous, following]))
        return mention

    def _is_marked_as_name(self, mention: ProductMention, neighbors: Sequence[Token | None]) -> bool:
        """A name of one word may be a common word. It is a name by its spelling, its capital, or standing alone."""
        spelling = self.get_original(mention.start, mention.end)
        if not spelling.isascii() or re.search("[a-z][A-Z]", spelling) or not any(neighbors):
            return "'" not in spelling
        if not self.is_sentence_case(mention.start):
            return False
        return neighbors[0] is not None or all(word is None or word.key in FILLER_WORDS for word in neighbors)

    def is_sentence_case(self, offset: int) -> bool:
        """Return whether the sentence has content words in lower case, so that a capital marks a name."""
        words = self._list_words(*self.get_sentence_span(offset))
        return any(
            word.key not in FUNCTION_WORDS and self.get_original(word.start, word.end).islower() for word in words
        )

    def _extends_name(self, token: Token, mention: ProductMention) -> bool:
        if any(token.key in list_token_keys(product.title) for product in mention.products[:20]):
            return False
        if token.is_number:
            has_counter = re.match(r"[\u4e00-\u9fff]", self.text[token.end :])
            return not has_counter and not any(measure.start == token.start for measure in self.measures)
        if token.key in VARIANT_SUFFIXES or token.key in self.catalog.product_index.head_nouns:
            return mention.is_certain or token.key in VARIANT_SUFFIXES
        is_known_word = token.key in FILLER_WORDS or token.key in _ATTRIBUTE_KEYS
        return not is_known_word and self.is_capitalized(token) and self.is_sentence_case(token.start)


def merge_subjects(subjects: Sequence[Subject]) -> Subject:
    """Return the union. Vague mentions are ignored beside a certain one, unless the last mention is vague."""
    certain_subjects = [subject for subject in subjects if subject.is_certain]
    selected = certain_subjects or subjects[-1:]
    return Subject(
        tuple(dict.fromkeys(product for subject in selected for product in subject.products)),
        bool(certain_subjects) and subjects[-1].is_certain,
        tuple(product for subject in selected for product in subject.related_products),
    )


def describe_attribute(attribute: str) -> Message:
    return Message(f"check.attribute_{attribute}")
