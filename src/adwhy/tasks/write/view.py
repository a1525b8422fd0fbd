"""Rewrites as a table and as a view."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import NormalDist

import polars as pl

from adwhy.core.messages import Message, translate
from adwhy.core.results import NORMAL_QUANTILE
from adwhy.rendering.formatters import format_quoted_text
from adwhy.rendering.view import Block, Paragraph, Span
from adwhy.tasks.write.results import DraftRewrites, Rewrite, WordChange, WriteResult
from adwhy.tasks.write.writer import MAX_DRAFT_LENGTH

_MAX_SHOWN_DRAFT_COUNT = 10
_MIN_CLAIMED_PROBABILITY = 0.55
_SCHEMA = {
    **dict.fromkeys(("source_index", "rank"), pl.Int64),
    "text": pl.String,
    **dict.fromkeys(("score", "gain", "gain_low", "gain_high", "win_probability", "similarity"), pl.Float64),
    **dict.fromkeys(("changes", "reason", "origin", "source_text"), pl.String),
}


def compute_win_probability(rewrite: Rewrite) -> float | None:
    """Return the probability that the rewrite's true outcome is better than the draft's."""
    return None if rewrite.gain is None or not rewrite.gain_std else NormalDist().cdf(rewrite.gain / rewrite.gain_std)


def describe_changes(rewrite: Rewrite) -> str:
    return translate("write.change_separator").join(str(_describe_change(change)) for change in rewrite.changes)


def _describe_change(change: WordChange) -> Message:
    removed, added = map(format_quoted_text, change)
    if change.removed and change.added:
        return Message("write.replaced", removed=removed, added=added)
    return Message("write.added", added=added) if change.added else Message("write.removed", removed=removed)


def describe_reason(rewrite: Rewrite, *, beats_baseline: bool, is_rate: bool) -> str:
    """Say why the rewrite should help, and promise nothing that the model has not shown."""
    probability = compute_win_probability(rewrite)
    if not beats_baseline:
        sentences = [Message("write.reason_no_skill")]
    elif rewrite.gain is None or probability is None:
        sentences = [Message("write.reason_filled")]
    elif probability < 1 - _MIN_CLAIMED_PROBABILITY:
        sentences = [Message("write.reason_worse", probability=probability)]
    elif probability < _MIN_CLAIMED_PROBABILITY:
        sentences = [Message("write.reason_equal")]
    elif is_rate:
        sentences = [Message("write.reason_lift", lift=math.expm1(rewrite.gain), probability=probability)]
    else:
        sentences = [Message("write.reason_gain", gain=rewrite.gain, probability=probability)]
    if rewrite.source:
        sentences.append(Message("write.reason_sentence", source=format_quoted_text(rewrite.source)))
    elif rewrite.phrase:
        sentences.append(Message("write.reason_phrase", phrase=format_quoted_text(rewrite.phrase)))
    return translate("core.separator_sentence").join(map(str, sentences))


def describe_shortage(draft: DraftRewrites) -> Message | None:
    return draft.shortage_cause and Message(f"write.shortage_{draft.shortage_cause}", max_length=MAX_DRAFT_LENGTH)


def describe_shortages(result: WriteResult) -> list[Message]:
    """Return a notice for each cause of too few rewrites."""
    row_numbers_by_cause = defaultdict(list)
    for row_number, draft in enumerate(result.drafts, 1):
        if cause := describe_shortage(draft):
            row_numbers_by_cause[cause].append(row_number)
    return [
        Message("write.shortage", count=len(row_numbers), row_number=row_numbers[0], cause=cause)
        for cause, row_numbers in row_numbers_by_cause.items()
    ]


def build_rewrites_frame(result: WriteResult) -> pl.DataFrame:
    rows = []
    for source_index, draft in enumerate(result.drafts):
        for rank, rewrite in enumerate(draft.rewrites, 1):
            gain, margin = rewrite.gain, NORMAL_QUANTILE * (rewrite.gain_std or 0)
            rows.append(
                (
                    *(source_index, rank, rewrite.text, rewrite.score),
                    *((None, None, None) if gain is None else (gain, gain - margin, gain + margin)),
                    *(compute_win_probability(rewrite), rewrite.similarity, describe_changes(rewrite)),
                    describe_reason(rewrite, beats_baseline=result.beats_baseline, is_rate=result.is_rate),
                    *(" ".join(dict.fromkeys(rewrite.origins)), draft.draft),
                )
            )
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def build_rewrites_view(result: WriteResult) -> Iterator[Block]:
    rewritten_drafts = [(number, draft) for number, draft in enumerate(result.drafts, 1) if draft.rewrites]
    for row_number, draft in rewritten_drafts[:_MAX_SHOWN_DRAFT_COUNT]:
        yield Paragraph(Span(f"{row_number}. ", "dim"), draft.draft)
        for rewrite in draft.rewrites:
            reason = describe_reason(rewrite, beats_baseline=result.beats_baseline, is_rate=result.is_rate)
            yield Paragraph(f"   {rewrite.text}", style="bold")
            yield Paragraph(f"     {describe_changes(rewrite)}", style="dim")
            yield from [Paragraph(f"     {reason}", style="dim")] * result.beats_baseline
        yield Paragraph()
    if hidden_count := len(rewritten_drafts[_MAX_SHOWN_DRAFT_COUNT:]):
        yield Paragraph(Message("write.more_drafts", count=hidden_count))
    yield from map(Paragraph, describe_shortages(result))
    if rewritten_drafts:
        yield from [Paragraph(Message("write.reason_no_skill"), style="bold")] * (not result.beats_baseline)
        yield Paragraph(Message("write.review_note"))
