"""The result of the `brief` task."""

from dataclasses import dataclass
from typing import Literal

from adwhy.tasks.breakdown import Finding
from adwhy.tasks.concepts import Concept
from adwhy.tasks.decide import Decision
from adwhy.tasks.funnel import AdFunnel

Advice = Literal["make_more", "rework", "retire", "untested"]
"""In the order of display."""


@dataclass(frozen=True)
class JudgedConcept:
    """A concept whose running ads are clearly better, or worse, than their target or their peers."""

    concept: Concept
    decisions: tuple[Decision, ...]
    """Those ads, in descending order of recent spend."""
    running_ad_count: int


@dataclass(frozen=True)
class PastWinner:
    """A concept with no running ad, whose CPA was clearly below the account's."""

    concept: Concept
    account_cpa: float


@dataclass(frozen=True)
class FatiguedAd:
    decision: Decision


@dataclass(frozen=True)
class UntestedConcept:
    """A concept that has spent too little for its cost to be judged."""

    concept: Concept
    account_cpa: float


@dataclass(frozen=True)
class UntestedPair:
    """Two common values of different dimensions that no ad combines."""

    dimensions: tuple[str, str]
    values: tuple[str, str]
    ad_counts: tuple[int, int]


Evidence = Finding | JudgedConcept | Decision | PastWinner | FatiguedAd | AdFunnel | UntestedConcept | UntestedPair
"""A `Decision` stands for an ad that clearly beats its reference, and an `AdFunnel` for one with a weak step."""


@dataclass(frozen=True)
class Brief:
    """Each list starts with what matters most."""

    make_more: tuple[Evidence, ...]
    rework: tuple[Evidence, ...]
    retire: tuple[Evidence, ...]
    untested: tuple[Evidence, ...]

    def get_items(self, advice: Advice) -> tuple[Evidence, ...]:
        items: tuple[Evidence, ...] = getattr(self, advice)
        return items
