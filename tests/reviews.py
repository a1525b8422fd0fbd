"""Simulated reviews, in each of which one planted word determines the label."""

import numpy as np
import polars as pl

PLANTED = {"great": "good", "superb": "good", "awful": "bad", "dire": "bad"}
FILLER_WORDS = ["the", "film", "plot", "was", "cast", "and", "score", "very", "ending", "quite", "this", "scene"]


def make_reviews(count, seed=0, max_word_count=8):
    rng = np.random.default_rng(seed)
    rows = []
    for reason in rng.choice(list(PLANTED), count).tolist():
        words = rng.permutation([reason, *rng.choice(FILLER_WORDS, rng.integers(3, max_word_count))])
        rows.append({"text": " ".join(words), "label": PLANTED[reason], "reason": reason})
    return pl.DataFrame(rows)
