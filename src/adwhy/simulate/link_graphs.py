"""A simulated site whose articles link mostly to articles, and whose product pages link mostly to product pages."""

import numpy as np
import polars as pl


def simulate_site_links(
    seed: int = 0, *, page_count: int = 200, links_per_page: int = 6, crossing_probability: float = 0.05
) -> pl.DataFrame:
    """Return `Source` and `Destination`. Half of the addresses contain `/products/`, and popularity is heavy-tailed."""
    generator = np.random.default_rng(seed)
    group_size = page_count // 2
    names = pl.Series([f"/{group}/{index}" for group in ("articles", "products") for index in range(group_size)])
    sources = np.repeat(np.arange(len(names)), links_per_page)
    popularity = 1 / np.arange(2, group_size + 2)
    target_groups = (sources // group_size) ^ (generator.random(len(sources)) < crossing_probability)
    targets = target_groups * group_size + generator.choice(group_size, len(sources), p=popularity / popularity.sum())
    return pl.DataFrame({"Source": names[sources], "Destination": names[targets]})
