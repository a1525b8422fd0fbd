"""Simulated creators' posts, of which some are paid, and some of those disclose it."""

from datetime import date, timedelta

import numpy as np
import polars as pl

_BRAND_COUNT, _PAYING_BRAND_COUNT = 30, 10
_ORGANIC_POST_COUNT, _CAMPAIGN_POST_COUNT, _CAMPAIGN_DAY_COUNT = 16, 4, 12
_OPENINGS = (
    *("Slow morning at home.", "Back from the coast.", "Long week, short run.", "Dinner with friends tonight."),
    *("Rain again.", "Packing for the weekend.", "Finally some sun!", "New month, same routine."),
)
_ORGANIC_SENTENCES = (
    *("Still wearing my old @{} pair.", "Stopped by @{} on the way.", "My sister got me this from @{}."),
    *("Found @{} at the market.", "Spilled coffee on my @{} bag."),
)
_PAID_SENTENCES = (
    *("Use my code at @{} for a discount!", "So excited to team up with @{}.", "Shop the new @{} range, link in bio."),
    *("Thank you @{} for keeping me going.", "You need to try the latest from @{}."),
)
_TAGS = ("#ad", "#sponsored", "#PR", "【広告】")


def simulate_creator_posts(
    author_count: int = 20, seed: int = 0, *, text_signal: float = 0.6, disclosure_rate: float = 0.6
) -> pl.DataFrame:
    """Return `author`, `date`, `text` and the truth, `is_paid`.

    Paid posts come in campaigns of one author and one brand. A share `text_signal` of them has a promotional sentence,
    as do 3% of the others.
    """
    rng, rows = np.random.default_rng(seed), []
    for author in range(author_count):
        favorite_brands = rng.choice(_BRAND_COUNT, 4, replace=False)
        posts = [(False, rng.choice(favorite_brands), rng.integers(360)) for _ in range(_ORGANIC_POST_COUNT)]
        for _ in range(rng.integers(4)):
            brand = rng.integers(_PAYING_BRAND_COUNT) if rng.random() < 0.5 else rng.choice(favorite_brands)
            days = rng.integers(350) + rng.integers(_CAMPAIGN_DAY_COUNT, size=_CAMPAIGN_POST_COUNT)
            posts += [(True, brand, day) for day in days]
        for is_paid, brand, day in posts:
            sentences = _PAID_SENTENCES if rng.random() < (text_signal if is_paid else 0.03) else _ORGANIC_SENTENCES
            words = [*rng.choice(_OPENINGS, 2, replace=False), str(rng.choice(sentences)).format(f"brand{brand}")]
            words += [rng.choice(_TAGS)] if is_paid and rng.random() < disclosure_rate else []
            rows.append((f"creator{author}", date(2026, 1, 1) + timedelta(int(day)), " ".join(words), is_paid))
    return pl.DataFrame(rows, ["author", "date", "text", "is_paid"], orient="row")
