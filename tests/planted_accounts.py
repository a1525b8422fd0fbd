"""Small simulated accounts whose click rates rest on planted words and tags."""

import numpy as np
import polars as pl
from scipy.special import expit

WORDS = ["free", "new", "sale", "today", "shop", "boots", "made", "last"]
WORD_EFFECTS = dict(zip(WORDS, [0.4, 0.3, 0.15, 0, 0, -0.15, -0.3, -0.4], strict=True))


def make_planted_account(ad_count, seed, *, sign=1.0, name="a", is_prior=False):
    """Ads in tests of four. `truth` is the planted log-odds effect: `sign` times the sum of `WORD_EFFECTS`."""
    rng = np.random.default_rng(seed)
    words = [rng.choice(WORDS, 3, replace=False).tolist() for _ in range(ad_count)]
    # No text of a prior's ads occurs among the others.
    words = [row if (row[0] < row[-1]) == is_prior else row[::-1] for row in words]
    truth = sign * np.array([sum(map(WORD_EFFECTS.get, row)) for row in words])
    return pl.DataFrame(
        {
            "test": [f"{name}-{index // 4}" for index in range(ad_count)],
            "headline": list(map(" ".join, words)),
            "impressions": 5000,
            "clicks": rng.binomial(5000, expit(-4 + truth + rng.normal(0, 0.15, ad_count))),
            "truth": truth,
        }
    )


def correlate_with_truth(model, table):
    return np.corrcoef(model.predict(table)["score"], table["truth"])[0, 1]
