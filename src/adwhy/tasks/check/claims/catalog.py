"""A catalog: products with typed facts, and a graph of all other facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from adwhy.tasks.check.claims.graph import FactGraph, Triple
from adwhy.tasks.check.claims.product_index import ProductIndex
from adwhy.tasks.check.claims.products import Product

_RULE_ATTRIBUTES = (
    "color",
    "material",
    "size",
    "condition",
    "gender",
    "age group",
    "product highlight",
    "product detail",
)
"""These are checked by their own rules, or only read as statements of features."""


@dataclass(frozen=True, eq=False)
class Catalog:
    """The indices are built on first use."""

    products: Sequence[Product] = ()
    triples: Sequence[Triple] = ()
    """The facts whose subject is not a product."""

    @cached_property
    def product_index(self) -> ProductIndex:
        return ProductIndex(self.products)

    @cached_property
    def product_graph(self) -> FactGraph:
        """Its subjects are product titles."""
        triples = (
            Triple(product.title, relation, value)
            for product in self.products
            for relation, value in product.attributes.items()
            if relation not in _RULE_ATTRIBUTES
        )
        return FactGraph(triples, links_subjects=False)

    @cached_property
    def graph(self) -> FactGraph:
        return FactGraph(self.triples)

    @cached_property
    def lists_sale_prices(self) -> bool:
        """Whether a product without a sale price can be taken to sell at its full price."""
        return any(product.sale_price for product in self.products)
