"""Assign the rows' texts to appeals and needs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from adwhy.data.ad_identity import factorize_columns
from adwhy.data.appeals import APPEAL_TAGS, AppealLexicon
from adwhy.tasks.trends.config import NO_ENCODER
from adwhy.tasks.trends.observations import Observations
from adwhy.tasks.trends.themes import ThemeSet

if TYPE_CHECKING:
    from adwhy.tasks.trends.appeal_classifier import AppealClassifier

MAX_ENCODED_TEXT_COUNT = 3000


@dataclass(frozen=True)
class AppealAssignment:
    theme_sets: list[ThemeSet]
    """The appeals and the needs, of the rows in the compared periods."""
    coverage: float
    """The share of the last period's volume that has an appeal."""
    classifier: "AppealClassifier | None"


def assign_appeals(
    observations: Observations, texts: pl.Series, lexicon: AppealLexicon, encoder_name: str
) -> AppealAssignment:
    """Match the lexicon, and let the backbone sort the largest texts that have no match."""
    windows, volumes = observations.windows, observations.volumes
    rows = np.flatnonzero((windows >= 0) & (volumes > 0) & texts.is_not_null().to_numpy())
    first_indices, text_indices = factorize_columns([texts[rows]])
    # Shares of each window, so that a larger window does not get more of its texts sorted.
    sizes = np.bincount(text_indices, volumes[rows] / np.bincount(windows[rows], volumes[rows])[windows[rows]])
    distinct_texts = texts[rows[first_indices]]
    matches, classifier = lexicon.match_texts(distinct_texts).drop("need"), None
    if encoder_name != NO_ENCODER and len(rows):
        from adwhy.tasks.trends.appeal_classifier import fit_appeal_classifier

        largest = np.argsort(-sizes, kind="stable")[:MAX_ENCODED_TEXT_COUNT]
        classifier = fit_appeal_classifier(lexicon, distinct_texts[largest], encoder_name)
        added = classifier.classify_unmatched_texts()
        matches = pl.concat([matches, added.with_columns(text_index=pl.Series(largest).gather(added["text_index"]))])
    members = pl.DataFrame({"row": rows, "text_index": text_indices}).join(
        matches, on="text_index", maintain_order="left"
    )
    members = members.with_columns(need=pl.col("appeal").replace_strict(lexicon.need_by_appeal, return_dtype=pl.String))
    is_known = texts.is_not_null().to_numpy()
    theme_sets = [
        ThemeSet(tag, members.select("row", value=tag.lower()).unique(maintain_order=True), is_known)
        for tag in APPEAL_TAGS
    ]
    recent_volumes = volumes * (windows == 1)
    coverage = recent_volumes[members["row"].unique().to_numpy()].sum() / recent_volumes.sum()
    return AppealAssignment(theme_sets, float(coverage), classifier)
