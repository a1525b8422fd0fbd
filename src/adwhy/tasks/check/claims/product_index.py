"""Find the products that a text names, or that an ad's product ID or landing page identifies."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from adwhy.tasks.check.claims.lexicon import COLORS, FILLER_WORDS, FUNCTION_WORDS, MATERIALS, OPTIONAL_WORDS
from adwhy.tasks.check.claims.measures import MEASURE_PATTERN
from adwhy.tasks.check.claims.name_index import NameIndex, NameSpan
from adwhy.tasks.check.claims.products import Product
from adwhy.tasks.check.folded_text import FoldedText, Token, fold_text, list_token_keys

_MIN_PARTIAL_COVERAGE = 0.4
_MAX_PARTIAL_FAMILY_COUNT = 3
_MAX_PARTIAL_CANDIDATE_COUNT = 200
_TITLE_TAIL_PATTERN = re.compile(r"\s[-|/]\s|[,|(、]|:\s|\s(?:with|for|in|by)\s")
_TITLE_LABEL_PATTERN = re.compile(r"【[^】]*】|\[[^\]]*\]")
_PACK_SIZE_PATTERN = re.compile(r"\b\d+[ -]?(?:ct|count|pack)\b")
_TRACKING_PARAMETER_PATTERN = re.compile(r"utm_|\w*clid$|ref$|srsltid$")
_VARIANT_ATTRIBUTES = ("color", "material", "size", "brand")


class ProductMention(NamedTuple):
    start: int
    end: int
    products: tuple[Product, ...]
    """Every product that the span could mean."""
    is_certain: bool
    """Whether the span is a name. A generic or partial description never leads to a contradiction."""
    related_products: tuple[Product, ...] = ()
    """All products whose titles have the span's words, for a claim about a range: "boots from $59"."""
    has_name_ends: bool = False
    """Whether the span has a name's first word, and its last word or its model number."""


class _Title(NamedTuple):
    keys: frozenset[str]
    name_keys: tuple[str, ...]
    """The words that name the product: no brand, variant attribute or trailing description."""
    is_one_word: bool
    """Whether one word is the whole name. "Tote" is not the name of the "Leather Tote"."""


class ProductIndex:
    def __init__(self, products: Sequence[Product]) -> None:
        self._products = products
        self._titles = list(map(_parse_title, products))
        self._index = NameIndex(
            [title.keys | _get_attribute_keys(product) for product, title in zip(products, self._titles, strict=True)]
        )
        self._variants: dict[object, list[Product]] = defaultdict(list)
        self._family_by_product: dict[Product, object] = {}
        self._indices_by_name: dict[frozenset[str], set[int]] = defaultdict(set)
        for index, (product, title) in enumerate(zip(products, self._titles, strict=True)):
            name = frozenset(title.name_keys)
            self._family_by_product[product] = family = product.group_id or (name, product.attributes.get("brand"))
            self._variants[family].append(product)
            self._indices_by_name[name].add(index)
        self.head_nouns = (
            frozenset(
                next((key for key in reversed(title.name_keys) if not key[0].isdigit()), "") for title in self._titles
            )
            - FILLER_WORDS
        )
        """The last words of the names, such as `boot`."""
        self._matches: dict[frozenset[str], tuple[int, set[int]]] = {}

    def list_variants(self, products: Sequence[Product]) -> list[Product]:
        """Return `products` and their other colors and sizes."""
        families = dict.fromkeys(self._family_by_product[product] for product in products)
        return [variant for family in families for variant in self._variants[family]]

    def find_referenced_products(self, reference: str) -> list[Product]:
        """Return the products with this ID, group ID, title or landing page."""
        reference = reference.strip()
        if products := self._products_by_reference.get(reference.casefold()):
            return products
        keys = _normalize_url(reference) if "/" in reference else ()
        products = next((found for key in keys if (found := self._products_by_reference.get(key))), [])
        return products if self._count_families(products) == 1 else []

    def find_mentions(self, text: FoldedText, tokens: Sequence[Token]) -> list[ProductMention]:
        """Return mentions that do not overlap, in order. A whole name outranks a longer part of another name."""
        spans = [(span, *self._match_keys(span)) for span in self._index.iterate_spans(text, tokens)]
        mentions: list[ProductMention] = []
        for span, rank, indices in sorted(spans, key=lambda item: (-item[1], -len(item[0].keys))):
            if any(span.start < mention.end and mention.start < span.end for mention in mentions):
                continue
            if rank == 0 and len(span.keys) == 1 and span.keys.isdisjoint(self.head_nouns):
                continue
            for longer_span, _, _ in spans:
                added_keys = longer_span.keys - span.keys - COLORS.keys - MATERIALS.keys
                if added_keys and longer_span.start <= span.start and span.end <= longer_span.end:
                    indices = indices | longer_span.name_indices
            is_lowercase = text.get_original(span.start, span.end).islower() and not text.original.islower()
            is_certain = rank > 0 and not (is_lowercase and (rank == 1 or len(span.keys) == 1))
            products, related_products = map(self._get_products, (indices, span.name_indices))
            has_name_ends = is_certain and any(self._has_name_ends(span.keys, index) for index in indices)
            mentions.append(ProductMention(span.start, span.end, products, is_certain, related_products, has_name_ends))
        return sorted(mentions, key=lambda mention: mention.start)

    def _get_products(self, indices: set[int]) -> tuple[Product, ...]:
        return tuple(map(self._products.__getitem__, sorted(indices)))

    def _count_families(self, products: Sequence[Product]) -> int:
        return len({self._family_by_product[product] for product in products})

    def _match_keys(self, span: NameSpan) -> tuple[int, set[int]]:
        """Return a rank and the candidates: 2 for a whole name, 1 for a distinctive part of one, and 0 otherwise."""
        if span.keys not in self._matches:
            self._matches[span.keys] = self._compute_match(span.keys, span.name_indices)
        return self._matches[span.keys]

    def _compute_match(self, keys: frozenset[str], indices: set[int]) -> tuple[int, set[int]]:
        is_few = len(indices) <= _MAX_PARTIAL_CANDIDATE_COUNT
        whole_indices = {
            index
            for index in (indices if is_few else indices & self._indices_by_name.get(keys, set()))
            if keys.issuperset((title := self._titles[index]).name_keys)
            and (len(keys & title.keys) > 1 or title.is_one_word)
        }
        if whole_indices and not keys <= FILLER_WORDS | OPTIONAL_WORDS:
            return 2, whole_indices
        is_distinctive = (
            is_few
            and self._count_families(self._get_products(indices)) <= _MAX_PARTIAL_FAMILY_COUNT
            and any(self._is_distinctive_part(keys, index) for index in indices)
        )
        return int(is_distinctive), indices

    def _has_name_ends(self, keys: frozenset[str], index: int) -> bool:
        first_key, *other_keys = self._titles[index].name_keys or ("",)
        end_keys = [*other_keys[-1:], *(key for key in other_keys if key[0].isdigit())]
        return first_key in keys and (not other_keys or not keys.isdisjoint(end_keys))

    def _is_distinctive_part(self, keys: frozenset[str], index: int) -> bool:
        """A title starts with its model name, and goes on with words that any competitor might use."""
        name_keys, compute_weight = self._titles[index].name_keys, self._index.compute_weight
        shared_keys = keys.intersection(name_keys)
        if not shared_keys or len(keys - COLORS.keys - OPTIONAL_WORDS - FILLER_WORDS) < 2:
            return False
        has_model_name = name_keys[0] in keys or any(
            compute_weight([key]) > compute_weight(name_keys[:1]) or key[0].isdigit() for key in shared_keys
        )
        coverage = compute_weight(shared_keys) / compute_weight(name_keys)
        return has_model_name and (coverage >= _MIN_PARTIAL_COVERAGE or keys.issuperset(name_keys[:2]))

    @cached_property
    def _products_by_reference(self) -> dict[str, list[Product]]:
        products_by_reference = defaultdict(list)
        for product in self._products:
            references = {product.id.casefold(), product.group_id.casefold(), product.title.casefold()}
            for reference in references.union(_normalize_url(product.link)) - {""}:
                products_by_reference[reference].append(product)
        return dict(products_by_reference)


def _get_attribute_keys(product: Product) -> frozenset[str]:
    return frozenset(key for name in _VARIANT_ATTRIBUTES for key in list_token_keys(product.attributes.get(name, "")))


def _parse_title(product: Product) -> _Title:
    optional_keys = _get_attribute_keys(product) | OPTIONAL_WORDS
    folded = _PACK_SIZE_PATTERN.sub(" ", _TITLE_LABEL_PATTERN.sub(" ", fold_text(product.title)))
    name_keys: list[str] = []
    for part in _TITLE_TAIL_PATTERN.split(MEASURE_PATTERN.sub(" ", folded)):
        keys = [key for key in list_token_keys(part) if key not in optional_keys]
        if name_keys := [key for key in keys if key not in MATERIALS.keys and key not in COLORS.keys] or keys:
            break
    title_keys = [key for key in list_token_keys(product.title) if key not in FUNCTION_WORDS]
    is_one_word = len(name_keys) == len(list_token_keys(re.split(" [-|] ", folded)[0])) == 1
    return _Title(frozenset(title_keys), tuple(dict.fromkeys(name_keys or title_keys)), is_one_word)


def _normalize_url(url: str) -> tuple[str, str]:
    """Return the page with and without its query, which may select a variant. Tracking parameters are dropped."""
    page, _, query = unquote(url.casefold().partition("#")[0]).partition("?")
    page = re.sub(r"^(?:https?://)?(?:www\.)?", "", page).rstrip("/")
    parameters = sorted(
        f"{name}={value}" for name, value in parse_qsl(query) if not _TRACKING_PARAMETER_PATTERN.match(name)
    )
    return "?".join([page, *parameters]), page
