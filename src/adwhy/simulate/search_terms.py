"""A simulated search-term report, with optional planted trends."""

from datetime import date, timedelta
from itertools import product

import numpy as np
import polars as pl

PRODUCTS = (
    *("fan", "umbrella", "boots", "lamp", "backpack", "kettle", "blanket", "tent", "desk", "helmet"),
    *("jacket", "blender", "camera", "scarf", "stroller", "towel", "candle", "speaker", "wallet", "rug"),
)
MODIFIERS = (
    *("", "cheap", "sale", "gift", "kids", "luxury", "review", "warranty", "travel", "eco", "best", "buy", "online"),
    *("small", "large", "black", "wooden", "portable", "used", "waterproof"),
)
CAMPAIGNS = ("Brand", "Generic", "Competitors")
LAST_DAY = date(2026, 6, 28)
PERIOD_DAY_COUNT = 28


def simulate_search_terms(
    seed: int = 0,
    *,
    day_count: int = 112,
    query_count: int = 300,
    rising_term: str | None = None,
    cause: str = "heatwave",
    gift_share_lift: float = 0,
    is_gift_seasonal: bool = False,
    price_click_lift: float = 0,
    kids_campaign_lift: float = 0,
) -> pl.DataFrame:
    """Return a row for each search term and day. The planted trends are in the last 28 days.

    Sizes are heavy-tailed, and each query and word has noise by day and a slower drift. `rising_term`, one of
    `PRODUCTS`, gains new queries, about half of which have `cause`. The lifts are relative: of the impressions of
    `gift` queries (a year earlier too if `is_gift_seasonal`), of the click rate of `cheap` and `sale` queries,
    and of the impressions of `kids` queries in the campaign `Generic`.
    """
    generator = np.random.default_rng(seed)
    combinations = np.array(list(product(MODIFIERS, MODIFIERS[:1] + MODIFIERS[10:], PRODUCTS)))
    combinations = combinations[(combinations[:, 0] != combinations[:, 1]) | (combinations[:, 0] == "")]
    words = generator.permutation(combinations)[:query_count]
    sizes = generator.lognormal(np.log(40), 1.2, len(words))
    is_new = np.zeros(len(words), np.bool_)
    if rising_term:
        first_words = [cause if index % 2 else str(generator.choice(MODIFIERS)) for index in range(12)]
        new_words = np.array([(word, generator.choice(MODIFIERS[10:]), rising_term) for word in first_words])
        new_sizes = 2 * sizes.sum() / len(PRODUCTS) * generator.dirichlet(np.full(len(new_words), 3))
        words, sizes = np.vstack([words, new_words]), np.append(sizes, new_sizes)
        is_new = np.arange(len(words)) >= len(is_new)
    campaigns = generator.choice(CAMPAIGNS, len(words))
    ages = np.arange(day_count)[::-1]
    is_recent, is_last_year = ages < PERIOD_DAY_COUNT, (ages >= 364) & (ages < 364 + PERIOD_DAY_COUNT)

    def draw_noise(daily_sd: float, drift_sd: float) -> np.ndarray:
        word_ids = np.unique(words[:, 0], return_inverse=True)[1]
        drifts = generator.normal(0, drift_sd, (len(words), day_count // 14 + 1))[:, ages // 14]
        shared = generator.normal(0, daily_sd / 3, (word_ids.max() + 1, day_count))[word_ids]
        return np.asarray(np.exp(generator.normal(0, daily_sd, drifts.shape) + drifts + shared))

    def plant_lift(lift: float, is_query: np.ndarray, is_day: np.ndarray) -> np.ndarray:
        return np.asarray(1 + lift * np.outer(is_query, is_day))

    means = (
        sizes[:, None] * draw_noise(0.5, 0.2) * generator.lognormal(0, 0.2, day_count) * ~np.outer(is_new, ~is_recent)
    )
    means *= plant_lift(gift_share_lift, words[:, 0] == "gift", is_recent | (is_last_year & is_gift_seasonal))
    means *= plant_lift(kids_campaign_lift, (words[:, 0] == "kids") & (campaigns == "Generic"), is_recent)
    impressions = generator.poisson(means)
    rates = generator.lognormal(np.log(0.05), 0.4, (len(words), 1)) * draw_noise(0.2, 0.1)
    rates *= plant_lift(price_click_lift, np.isin(words[:, 0], ("cheap", "sale")), is_recent)
    clicks = generator.binomial(impressions, np.minimum(rates, 1))
    queries, days = np.nonzero(impressions)
    return (
        pl.DataFrame(
            {
                "Day": pl.Series([LAST_DAY - timedelta(int(age)) for age in ages]).gather(days),
                "Search term": pl.Series([" ".join(filter(None, row)) for row in words.tolist()]).gather(queries),
                "Campaign": campaigns[queries],
                "Impressions": impressions[queries, days],
                "Clicks": clicks[queries, days],
                "Conversions": generator.binomial(clicks, 0.05)[queries, days],
            }
        )
        .group_by("Day", "Search term", "Campaign", maintain_order=True)
        .sum()
        .with_columns(Cost=(pl.col("Clicks") * 0.8).round(2))
    )
