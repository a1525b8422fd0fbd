"""Candidates and rewrites."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from adwhy.tasks.write.changes import Change

Origin = Literal["language_model", "winning_phrase", "rule", "closing"]
Rejection = Literal["facts", "limit", "check", "style", "meaning", "fluency"]


@dataclass(frozen=True)
class Candidate:
    text: str
    """In sentence case, like the draft that `changes` apply to."""
    changes: tuple[Change, ...]
    origins: tuple[Origin, ...]
    phrase: str = ""
    """The winning phrase that it adds."""
    source: str | None = None
    """A past ad that has `phrase`."""
    similarity: float | None = None


class WordChange(NamedTuple):
    removed: str
    added: str


@dataclass(frozen=True)
class Rewrite:
    text: str
    score: float
    gain: float | None
    """Its score less the draft's. None for a filled gap, and where the model has shown no skill."""
    gain_std: float | None
    similarity: float | None
    """The cosine similarity of its meaning to the draft's. None for a filled gap, and without a language model."""
    changes: tuple[WordChange, ...]
    origins: tuple[Origin, ...]
    phrase: str
    source: str | None


@dataclass(frozen=True)
class DraftRewrites:
    draft: str
    rewrites: tuple[Rewrite, ...] = ()
    """The best first."""
    shortage_cause: Rejection | Literal["empty", "too_long", "language", "generator", "no_candidates"] | None = None
    """Why there are fewer rewrites than were asked for: the most frequent rejection, or a problem with the draft."""


@dataclass(frozen=True)
class WriteResult:
    drafts: tuple[DraftRewrites, ...]
    beats_baseline: bool
    is_rate: bool
    """Whether a gain is the logarithm of a ratio of rates, or of odds."""
