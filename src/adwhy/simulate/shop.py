"""A shop whose customers each have two interests, as an order log and as a storefront that answers with clicks."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from adwhy.stats.arrays import Bools, Floats, Ints

_CATEGORIES = ("tea", "coffee", "hiking", "yoga", "baking", "garden", "cycling", "painting")
_PRODUCTS = ("starter kit", "gift box", "guide", "bag", "refill", "travel set", "stand", "cleaner")
_REVIEWS = (
    "Broke at once, awful.",
    "Poor quality, disappointing.",
    "It is okay.",
    "Good value, works well.",
    "Excellent, I love it!",
)
_SUCCESSOR_PROBABILITY = 0.3
_DAY_COUNT = 360


@dataclass(frozen=True)
class SimulatedShop:
    orders: pl.DataFrame
    """`customer_id`, `sku`, `product_name`, `order_date`, `rating` and `review`."""
    catalog: pl.DataFrame
    """`sku`, `title`, and the true `category` and `successor`. Its last items, one for each category, are new."""


def simulate_shop(
    customers: int = 400, items: int = 80, categories: int = 4, events: float = 6, seed: int = 0
) -> SimulatedShop:
    """Simulate about `events` orders for each customer. An item is often followed by its own successor."""
    rng = np.random.default_rng(seed)
    indices, category_size = np.arange(items + categories), items // categories
    item_categories = indices % categories
    successors = rng.integers(category_size, size=len(indices)) * categories + item_categories
    users = np.repeat(np.arange(customers), rng.geometric(1 / events, customers))
    interests = rng.integers(categories, size=(customers, 2))[users, (rng.random(len(users)) < 0.3).astype(int)]
    appeal = 1 / (np.arange(category_size) + 3)
    chosen = rng.choice(category_size, len(users), p=appeal / appeal.sum()) * categories + interests
    follows = (np.diff(users, prepend=-1) == 0) & (rng.random(len(users)) < _SUCCESSOR_PROBABILITY)
    for row in np.flatnonzero(follows):
        chosen[row] = successors[chosen[row - 1]]
    minutes = rng.integers(_DAY_COUNT * 1440, size=len(users))
    minutes = minutes[np.lexsort((minutes, users))]
    satisfaction = 3.8 + rng.normal(0, 0.7, customers)[users] + rng.normal(0, 0.7, len(indices))[chosen]
    ratings, review_ratings = (
        np.clip(satisfaction + rng.normal(0, scale, len(users)), 1, 5).round().astype(int) for scale in (0.8, 0.3)
    )
    names = pl.Series(
        [_CATEGORIES[index] if index < len(_CATEGORIES) else f"hobby{index}" for index in range(categories)]
    )
    catalog = pl.DataFrame({"category": names[item_categories]}).with_columns(
        sku=pl.Series([f"SKU-{index:05}" for index in indices]),
        title=pl.format(
            "{} {} {}",
            pl.col("category").str.to_titlecase(),
            pl.Series(_PRODUCTS)[indices // categories % len(_PRODUCTS)],
            pl.Series(indices + 100),
        ),
    )
    orders = pl.DataFrame(
        {
            "customer_id": "C" + pl.Series(users + 700_000).cast(pl.String),
            "sku": catalog["sku"][chosen],
            "product_name": catalog["title"][chosen],
            "order_date": np.datetime64(datetime(2026, 1, 1)) + minutes.astype("timedelta64[m]"),
            "rating": ratings,
            "review": pl.Series(_REVIEWS)[review_ratings - 1],
        }
    )
    catalog = catalog.select("sku", "title", "category", successor=catalog["sku"][successors])
    return SimulatedShop(orders.sort("order_date", maintain_order=True), catalog)


class SimulatedStorefront:
    """Customers click on what suits them. Some follow fashion and others their niche, and fashions drift."""

    def __init__(self, customers: int = 1_500, items: int = 200, categories: int = 8, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self._is_interest = np.arange(items) % categories == self._rng.integers(categories, size=(customers, 1))
        self._fashion_weights = self._rng.random((customers, 1))
        self._appeal = self._rng.normal(size=items)
        self._is_clicked = np.zeros((customers, items), dtype=bool)
        self._clicks: list[pl.DataFrame] = []

    @property
    def clicks(self) -> pl.DataFrame:
        """`user`, `item` and `date` of every click so far."""
        return pl.concat(self._clicks)

    def compute_click_probabilities(self) -> Floats:
        """Return shape (customers, items). Nobody clicks on an item twice."""
        logits = -5 + 2 * self._fashion_weights * self._appeal + 4 * (1 - self._fashion_weights) * self._is_interest
        return np.asarray(~self._is_clicked / (1 + np.exp(-logits)))

    def run_week(self, users: Ints, items: Ints, browsed_item_count: int = 10) -> Bools:
        """Show each of `users` its item, and return which are clicked. Customers also browse items by themselves."""
        is_click = self._rng.random(self._is_clicked.shape) < self.compute_click_probabilities()
        is_seen = self._rng.random(is_click.shape) < browsed_item_count / is_click.shape[1]
        is_seen[users, items] = True
        self._is_clicked |= is_click & is_seen
        # Every week draws as many random numbers whatever is shown, so policies meet the same customers and fashions.
        click_seconds = self._rng.integers(604_800, size=is_click.shape)
        clicked_users, clicked_items = np.nonzero(is_click & is_seen)
        seconds = 1_767_225_600 + 604_800 * len(self._clicks) + click_seconds[clicked_users, clicked_items]
        self._clicks.append(pl.DataFrame({"user": clicked_users, "item": clicked_items, "date": seconds}))
        self._appeal = 0.95 * self._appeal + np.sqrt(1 - 0.95**2) * self._rng.normal(size=len(self._appeal))
        return np.asarray(is_click[users, items])
