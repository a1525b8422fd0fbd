"""An explanation as a view, and the tables and sentences that the view shares with the page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from adwhy.core.messages import Message, translate
from adwhy.core.results import Explanation, InputImportance, PartEffect, RowExplanation, TermEffect
from adwhy.rendering import highlights, wording
from adwhy.rendering.sections import join_sentences
from adwhy.rendering.view import Block, DataTable, Paragraph, Span

_MAX_ROW_COUNT = 10
_MAX_DESCRIBED_PART_COUNT = 3
_TERM_EFFECT_HEADINGS = (
    Message("explain.heading_term"),
    Message("explain.heading_audience"),
    Message("explain.heading_effect"),
    Message("explain.heading_ad_count"),
    Message("explain.heading_training_ad_count"),
)


class NumberedRow(NamedTuple):
    row_number: int
    """One-based, in the user's table."""
    row: RowExplanation


class ImportanceTable(NamedTuple):
    title: Message
    importances: Sequence[InputImportance]
    table: DataTable


def build_explanation_view(explanation: Explanation) -> Iterator[Block]:
    yield from build_rows_view(explanation, _MAX_ROW_COUNT)
    for title, _, table in build_importance_tables(explanation):
        yield from (Paragraph(title, style="bold"), table)
    for title, table in build_term_effect_tables(explanation, _MAX_ROW_COUNT).items():
        yield from (Paragraph(title, style="bold"), table)
    if not explanation.advice and (explanation.rows[0].texts or not explanation.beats_baseline):
        yield Paragraph(describe_missing_term_effects(explanation))
    yield Paragraph(describe_attribution_method(explanation), style="dim")


def build_rows_view(explanation: Explanation, max_row_count: int) -> Iterator[Block]:
    ranked_rows, max_effect = rank_rows(explanation), highlights.compute_color_scale_max(explanation)
    for row_number, row in ranked_rows[:max_row_count]:
        yield Paragraph(
            Span(Message("explain.row_number", number=row_number), "dim"),
            "  ",
            Span(wording.format_prediction(explanation.outcome, row), "bold"),
        )
        for column in filter(row.texts.get, row.texts):
            segments = highlights.split_text_segments(row, column)
            yield Paragraph("  ", *(_highlight_segment(segment, max_effect) for segment in segments))
        for preview in row.previews.values():
            yield Paragraph(f"  {preview.name}")
        strongest_parts = highlights.select_strongest_parts(row.parts, _MAX_DESCRIBED_PART_COUNT)
        descriptions = (_describe_part(explanation.outcome, part) for part in strongest_parts)
        yield Paragraph("  ", translate("core.separator_list").join(descriptions), style="dim")
        yield Paragraph()
    if len(ranked_rows) > max_row_count:
        yield Paragraph(Message("explain.rows_omitted", count=len(ranked_rows) - max_row_count), style="dim")


def rank_rows(explanation: Explanation) -> list[NumberedRow]:
    """Return the distinct rows by descending score. Labels are unordered, so their rows keep the table's order."""
    first_occurrences: dict[int, NumberedRow] = {}
    for row_number, row in enumerate(explanation.rows, 1):
        first_occurrences.setdefault(id(row), NumberedRow(row_number, row))
    if explanation.outcome in wording.LABEL_DISPLAY_NAMES:
        return list(first_occurrences.values())
    return sorted(first_occurrences.values(), key=lambda numbered_row: -numbered_row.row.score)


def build_importance_tables(explanation: Explanation) -> Iterator[ImportanceTable]:
    """Yield the tables of inputs and of time intervals, where there are at least two to compare."""
    for kind, importances in (("inputs", explanation.inputs), ("seconds", explanation.seconds)):
        if len(importances) > 1:
            headings = (
                Message(f"explain.importance_name_{kind}"),
                Message(f"explain.importance_size_{kind}"),
                Message("explain.heading_effect_share"),
                Message("explain.heading_attention"),
            )
            rows = [_format_importance_row(explanation.outcome, importance) for importance in importances]
            yield ImportanceTable(Message(f"explain.importance_title_{kind}"), importances, DataTable(headings, rows))


def build_term_effect_tables(explanation: Explanation, max_term_count: int) -> dict[Message, DataTable]:
    """Return the nonempty tables of positive and of negative term effects, by title."""
    terms_by_title = {
        Message("rendering.helps"): [term for term in explanation.advice if term.effect > 0],
        Message("rendering.hurts"): [term for term in explanation.advice if term.effect < 0],
    }
    return {
        title: DataTable(
            _TERM_EFFECT_HEADINGS,
            [_format_term_effect_row(explanation.outcome, term) for term in terms[:max_term_count]],
            text_column_count=2,
        )
        for title, terms in terms_by_title.items()
        if terms
    }


def describe_attribution_method(explanation: Explanation) -> str:
    method_key = explanation.method.replace("-", "_")
    definition = translate(f"explain.method_{method_key}", score=wording.format_score_name(explanation.outcome))
    agreement_note = None
    if explanation.agreement is not None:
        agreement_note = Message(f"explain.agreement_{method_key}", agreement=explanation.agreement)
    caveat = translate("explain.causal_effect" if explanation.randomised else "explain.observational_effect")
    return join_sentences(definition, agreement_note, caveat)


def describe_legend(explanation: Explanation) -> Message:
    if all(part.attention is None for row in explanation.rows for part in row.parts):
        return Message("explain.effect_legend")
    return Message("explain.media_legend" if any(row.previews for row in explanation.rows) else "explain.word_legend")


def describe_missing_term_effects(explanation: Explanation) -> Message:
    return Message("explain.no_strong_term" if explanation.beats_baseline else "explain.no_skill")


def _format_importance_row(outcome: str, importance: InputImportance) -> tuple[str, ...]:
    size = wording.format_effect(outcome, importance.size).replace("+", "±", 1)
    return importance.name, size, f"{importance.share:.0%}", f"{importance.attention:.0%}"


def _format_term_effect_row(outcome: str, term_effect: TermEffect) -> tuple[str, ...]:
    audience = term_effect.audience and f"{term_effect.field}: {term_effect.audience}"
    return (
        term_effect.term,
        ", ".join(filter(None, (term_effect.label, audience))) or translate("explain.all_audiences"),
        wording.format_effect(outcome, term_effect.effect),
        f"{term_effect.ads:,}",
        f"{term_effect.past_ads:,}",
    )


def _highlight_segment(segment: str | PartEffect, max_effect: float) -> Span:
    if isinstance(segment, str):
        return Span(segment)
    style = "bold blue" if segment.effect > 0 else "underline dark_orange"
    return Span(segment.text, style if abs(segment.effect) > max_effect / 4 else "")


def _describe_part(outcome: str, part: PartEffect) -> str:
    effect = wording.format_effect(outcome, part.effect)
    if part.is_word and part.attention is not None:
        return translate("explain.word_effect", word=part.text, effect=effect, attention=part.attention)
    return f"{wording.format_part_name(part)} {effect}"
