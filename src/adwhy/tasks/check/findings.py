"""A finding: a span of a text, a verdict on it, the evidence and a remedy."""

from dataclasses import dataclass
from typing import Literal

from adwhy.core.messages import Message

FindingKind = Literal["limit", "claim", "testimonial", "sponsorship", "machine_text"]
Verdict = Literal[
    "too_long", "truncated", "not_allowed",
    "supported", "contradicted", "unknown",
    "attributed", "verified", "unattributed", "not_in_reviews", "misattributed",
    "undisclosed",
    "sounds_machine_written",
]  # fmt: skip
Severity = Literal["error", "warning", "info"]

_ERROR_VERDICTS = ("too_long", "not_allowed", "contradicted")
_INFO_VERDICTS = ("supported", "unknown", "attributed", "verified")


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    start: int
    end: int
    """The span is `text[start:end]`, in code points of the text as typed."""
    verdict: Verdict
    evidence: Message
    remedy: Message
    attribute: str | None = None
    """What a claim is about, such as `price`."""
    product: str | None = None
    """The ID of the product, or the subject of the triple, that decided a claim."""
    speaker: str | None = None
    score: float | None = None

    @property
    def severity(self) -> Severity:
        """An error should not run, a warning needs a review, and the rest is information."""
        return "error" if self.verdict in _ERROR_VERDICTS else "info" if self.verdict in _INFO_VERDICTS else "warning"
