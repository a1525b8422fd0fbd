"""The finding for a claim, with the remedy that follows from its verdict."""

from adwhy.core.messages import Message
from adwhy.tasks.check.findings import Finding, Verdict
from adwhy.tasks.check.folded_text import FoldedText, Span


def build_claim_finding(
    text: FoldedText, span: Span, attribute: str, verdict: Verdict, evidence: Message, product: str | None
) -> Finding:
    """`span` refers to the folded text."""
    remedy = Message(f"check.remedy_{verdict}")
    return Finding("claim", *text.map_span(*span), verdict, evidence, remedy, attribute, product)
