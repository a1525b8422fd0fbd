"""A product of a catalog."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import takewhile
from typing import Literal

Availability = Literal["in_stock", "out_of_stock", "preorder", "backorder"]


@dataclass(frozen=True, eq=False)
class Product:
    """One item of a feed, which may be one variant of several. None and the empty string are unknown."""

    id: str
    title: str
    group_id: str
    description: str
    link: str
    price: float | None
    sale_price: float | None
    currency: str
    sale_start: date | None
    sale_end: date | None
    availability: Availability | None
    quantity: float | None
    shipping_costs: tuple[float, ...]
    attributes: Mapping[str, str]
    """Any other fact, such as `color`, `material`, `size` and `brand`."""

    def get_sale_price(self, day: date) -> float | None:
        """Return the sale price if the sale runs on `day`."""
        return self.sale_price if (self.sale_start or day) <= day <= (self.sale_end or day) else None

    def get_current_price(self, day: date) -> float | None:
        return self.get_sale_price(day) or self.price

    def get_upcoming_sale_price(self, day: date) -> float | None:
        return self.sale_price if self.sale_start and day < self.sale_start else None


def get_common_title(products: Sequence[Product]) -> str:
    """Return the words with which all titles start, which leaves out their variants, or else the first title."""
    columns = zip(*(product.title.split() for product in products), strict=False)
    words = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    return " ".join(words).rstrip(" -–—|/,(") if len(words) > 1 else products[0].title
