"""The texts of the last period and of the quiet periods before it, as sparse matrices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from adwhy.data.ad_identity import factorize_columns
from adwhy.stats.arrays import Bools, Floats
from adwhy.tasks.trends.observations import Observations
from adwhy.tasks.trends.rising.terms import extract_terms

QUIET_PERIOD_COUNT = 6
_MIN_REFERENCE_TERM_COUNT, _REFERENCE_TERM_COUNT = 10, 100


@dataclass(frozen=True)
class Corpus:
    texts: pl.Series
    terms: pl.Series
    incidence: sparse.csr_array
    """Shape (text_count, term_count): 1 where a text has a term."""
    daily_volumes: sparse.csr_array
    """Shape (text_count, day_count), for the days that have any volume."""
    is_recent: Bools
    """Shape (day_count,)."""
    day_count_ratio: float
    """The length of the last period over that of the quiet ones."""

    @cached_property
    def recent_volumes(self) -> Floats:
        return np.asarray(self.daily_volumes @ self.is_recent.astype(float))

    @cached_property
    def quiet_volumes(self) -> Floats:
        return np.asarray(self.daily_volumes @ (~self.is_recent).astype(float))

    @cached_property
    def typical_growth(self) -> float:
        """The median ratio of recent to quiet volume of the largest terms. A large rise inflates that of totals."""
        recent, quiet = self.texts_by_term @ self.recent_volumes, self.texts_by_term @ self.quiet_volumes
        largest = np.argsort(-recent - quiet, kind="stable")[:_REFERENCE_TERM_COUNT]
        recent_fraction = float(np.median(recent[largest] / (recent + quiet)[largest]))
        if len(largest) < _MIN_REFERENCE_TERM_COUNT or not 0 < recent_fraction < 1:
            return float(self.recent_volumes.sum() / self.quiet_volumes.sum())
        return recent_fraction / (1 - recent_fraction)

    @cached_property
    def expected_volumes(self) -> Floats:
        """Each text's recent volume if it had grown like the typical term."""
        return self.quiet_volumes * self.typical_growth

    @cached_property
    def texts_by_term(self) -> sparse.csr_array:
        """The transpose of `incidence`."""
        return sparse.csr_array(self.incidence.T)


def build_corpus(observations: Observations, texts: pl.Series) -> Corpus | None:
    """Return None unless the last period and the quiet ones both have texts."""
    rows = pl.DataFrame({"text": texts, "day": observations.days, "volume": observations.volumes})
    rows = rows.with_columns(group=observations.groups).filter(pl.col("text").is_not_null(), pl.col("volume") > 0)
    if not observations.weighs_texts_by_volume:
        # A text counts once, on its first day, and as one with the variants that were launched beside it.
        rows = rows.sort("day", "text", "group").unique("text", keep="first", maintain_order=True)
        launches = rows.group_by(
            "day", launch=pl.coalesce(pl.col("group").cast(pl.String), "text"), maintain_order=True
        )
        rows = launches.agg(pl.col("text").str.join("\n")).with_columns(volume=1.0)
    bounds = observations.periods.bounds[-QUIET_PERIOD_COUNT - 2 :]
    rows = rows.filter(pl.col("day") >= bounds[0])
    days, day_indices = np.unique(rows["day"].to_numpy(), return_inverse=True)
    if (is_recent := days >= bounds[-2]).all() or not is_recent.any():
        return None
    first_rows, text_indices = factorize_columns([rows["text"]])
    distinct_texts = rows["text"][first_rows]
    if (pairs := extract_terms(distinct_texts)).is_empty():
        return None
    terms = pairs["term"].unique().sort()
    pair_indices = pairs["text_index"].to_numpy(), terms.search_sorted(pairs["term"]).to_numpy().astype(np.int64)
    return Corpus(
        distinct_texts,
        terms,
        sparse.csr_array((np.ones(len(pairs)), pair_indices), shape=(len(first_rows), len(terms))),
        sparse.csr_array((rows["volume"].to_numpy(), (text_indices, day_indices)), shape=(len(first_rows), len(days))),
        is_recent,
        float((bounds[-1] - bounds[-2]) / (bounds[-2] - bounds[0])),
    )
