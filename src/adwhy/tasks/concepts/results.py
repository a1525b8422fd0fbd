"""The results of `concepts`. They are counts and sums of the export, so they have no intervals."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

import polars as pl

from adwhy.data.period_totals import PeriodTotals

LaunchOutcome = Literal["earned_budget", "not_earned", "too_early"]


@dataclass(frozen=True)
class Concept:
    """One creative's ads. A creative that runs in several currencies or result types has an entry for each."""

    name: str
    ad_ids: tuple[str, ...]
    """In descending order of spend."""
    ad_labels: tuple[str, ...]
    spend_share: float | None
    """The fraction of all spend in its currency."""
    totals: PeriodTotals


@dataclass(frozen=True)
class Launch:
    """An ad that first delivered after the export's first day."""

    ad: str
    label: str
    concept: str
    day: date
    is_new_concept: bool
    """Whether the concept had no ad before this day."""
    outcome: LaunchOutcome
    is_mature: bool
    """Whether the export covers its whole trial period."""
    totals: PeriodTotals


@dataclass(frozen=True)
class LaunchWeek:
    first_day: date
    """A Monday."""
    launch_count: int
    new_concept_count: int
    earned_count: int
    too_early_count: int
    spend: tuple[tuple[float | None, str | None], ...]
    """The amount that its launches have spent since, and the currency, for each currency."""


@dataclass(frozen=True)
class ConceptSummary:
    concepts: tuple[Concept, ...]
    """By currency, in descending order of spend. Ads that never delivered are excluded."""
    totals: tuple[PeriodTotals, ...]
    """The account's, for each currency and result type."""
    launches: tuple[Launch, ...]
    weeks: tuple[LaunchWeek, ...]
    unreadable_media_count: int

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each concept."""
        records = [
            {"concept": concept.name, "ads": len(concept.ad_ids), "spend_share": concept.spend_share}
            | vars(concept.totals)
            | {"ad_names": "; ".join(concept.ad_labels)}
            for concept in self.concepts
        ]
        return pl.DataFrame(records, infer_schema_length=None)
