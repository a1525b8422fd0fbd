"""Group the items that a customer would see as one product."""

import numpy as np
import polars as pl
from scipy import sparse

from adwhy.data.ad_identity import factorize_columns
from adwhy.stats.arrays import Ints
from adwhy.tasks.recommend.scorers import CandidateIndex, Candidates
from adwhy.tasks.recommend.sequences import Queries

_VARIANT_PATTERN = r"^(?<product>.+) - (?<option>.+?)$"
"""A shop's export names a variant as `Classic tee - Red / M`."""
_DEMOTION_FACTOR = 1e-3


def group_duplicates(names: pl.Series) -> Ints:
    """Return a group for each item. Names that differ only in case, punctuation or variant share one."""
    names = names.str.normalize("NFKC")
    names = names.str.to_lowercase().zip_with(names.str.contains(" ", literal=True), names)  # An ID's case matters.
    parts = names.str.extract_groups(_VARIANT_PATTERN).struct.unnest()
    # `Acme - Teapot` is no variant of `Acme - Kettle`: an option, unlike a product, recurs under other names.
    recurs = (pl.col("product").n_unique().over("option") > 1) | pl.col("option").str.contains(r"^\d*x*[sml]$| / ")
    is_variant = parts.select(recurs.alias("recurs"), "product").select(pl.col("recurs").mean().over("product") >= 0.5)
    products = parts["product"].zip_with(
        is_variant.to_series().fill_null(False) & parts["product"].is_not_null(), names
    )
    return factorize_columns([products.str.replace_all(r"[\s,!'\"()\[\]]+", " ").str.strip_chars()])[1]


def demote_duplicates(candidates: Candidates, groups: Ints, queries: Queries) -> Candidates:
    """Lower the score of each duplicate of a past item or of a better candidate, so that it only fills a short list."""
    item_groups = np.where(candidates.items >= 0, groups[candidates.items], -1)
    order = np.lexsort((-candidates.scores, item_groups), axis=1)
    is_repeat = np.zeros(order.shape, dtype=bool)
    np.put_along_axis(is_repeat, order[:, 1:], np.diff(np.take_along_axis(item_groups, order, 1)) == 0, axis=1)
    seen = queries.seen_matrix
    seen_groups = sparse.csr_array((seen.data, groups[seen.indices], seen.indptr), shape=seen.shape)
    is_seen = CandidateIndex(np.where(is_repeat, -1, item_groups), len(groups)).gather(seen_groups) > 0
    factors = np.where(is_repeat | is_seen, np.float32(_DEMOTION_FACTOR), np.float32(1))
    return Candidates(candidates.items, candidates.scores * factors)
