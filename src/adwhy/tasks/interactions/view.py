"""The sentences, tables and JSON record of a table's interactions."""

from collections.abc import Iterator, Sequence
from typing import Any

from adwhy.core.messages import Message
from adwhy.explain.interactions.results import Interaction, InteractionCell, Interactions
from adwhy.rendering import formatters, wording
from adwhy.rendering.view import Block, DataTable, Paragraph, Text

TABLE_HEADINGS = (
    Message("interactions.heading_features"),
    Message("interactions.heading_verdict"),
    Message("interactions.heading_strength"),
    "p",
)
_MAX_LISTED_COUNT, _MAX_PLOTTED_COUNT = 10, 8


def build_interactions_view(result: Interactions) -> Iterator[Block]:
    yield Paragraph(describe_result(result), style="bold")
    for interactions in filter(None, (result.pairs, result.sets)):
        yield DataTable(TABLE_HEADINGS, format_table_rows(interactions), text_column_count=2)
    for interaction in select_plotted_interactions(result):
        yield Paragraph(describe_interaction(result, interaction))
    for note in iterate_notes(result):
        yield Paragraph(note, style="dim")


def build_interactions_record(result: Interactions) -> dict[str, Any]:
    return vars(result) | {
        "pairs": list(map(_build_interaction_record, result.pairs)),
        "sets": list(map(_build_interaction_record, result.sets)),
    }


def _build_interaction_record(interaction: Interaction) -> dict[str, Any]:
    shape = [{key: value for key, value in vars(cell).items() if key != "level_indices"} for cell in interaction.cells]
    return {key: value for key, value in vars(interaction).items() if key != "cells"} | {"shape": shape}


def select_plotted_interactions(result: Interactions) -> list[Interaction]:
    """Select among the significant interactions only, since a chart of noise would suggest a pattern."""
    candidates = [interaction for interaction in result.significant if interaction.cells]
    sets = [candidate for candidate in candidates if len(candidate.features) > 2][: _MAX_PLOTTED_COUNT // 4]
    pairs = [
        candidate
        for candidate in candidates
        if len(candidate.features) == 2 and not any(_is_subsumed(candidate, superset) for superset in sets)
    ]
    return pairs[: _MAX_PLOTTED_COUNT - len(sets)] + sets


def _is_subsumed(pair: Interaction, superset: Interaction) -> bool:
    """A pair whose effect is all part of a larger set's has a flat chart."""
    return set(pair.features) < set(superset.features) and superset.strength > 0.8 * pair.strength


def find_extreme_cells(interaction: Interaction) -> dict[int, InteractionCell]:
    """Map 1 to the cell with the highest lower bound, and -1 to the one with the lowest upper bound.

    Only cells in which the interaction's words are present are considered.
    """
    word_indices = [index for index, kind in enumerate(interaction.kinds) if kind == "word"]
    cells = [cell for cell in interaction.cells if all(cell.level_indices[index] for index in word_indices)]
    return {sign: max(cells, key=lambda cell: sign * cell.effect - cell.margin) for sign in (1, -1) if cells}


def describe_result(result: Interactions) -> Message:
    scope = Message(
        "interactions.scope_ads" if result.outcome in wording.RATE_DISPLAY_NAMES else "interactions.scope_rows",
        feature_count=len(result.features),
        row_count=result.rows,
    )
    outcome = _get_outcome_name(result)
    if not result.significant:
        return Message("interactions.summary_none", outcome=outcome, scope=scope)
    return Message("interactions.summary", outcome=outcome, count=len(result.significant), scope=scope)


def describe_interaction(result: Interactions, interaction: Interaction) -> Message:
    """Describe the interaction's effect in its extreme cells."""
    cells = find_extreme_cells(interaction).values()
    effects = list(dict.fromkeys(str(_describe_cell(result, interaction, cell)) for cell in cells))
    if not effects:
        return Message("interactions.name_only", name=format_interaction_name(interaction))
    outcome = _get_outcome_name(result)
    if result.labels:
        outcome = Message("interactions.log_odds", label=result.labels[0], reference_label=result.labels[1])
    if len(effects) == 1:
        return Message("interactions.one_effect", outcome=outcome, effect=effects[0])
    return Message("interactions.two_effects", outcome=outcome, highest=effects[0], lowest=effects[1])


def _describe_cell(result: Interactions, interaction: Interaction, cell: InteractionCell) -> Message:
    conditions = [
        format_feature_name(feature, kind) if kind == "word" else f"{feature} {level}"
        for feature, kind, level in zip(interaction.features, interaction.kinds, cell.levels, strict=True)
    ]
    effect = f"{cell.effect:+,.0f}" if abs(cell.effect) >= 1000 else wording.format_effect(result.outcome, cell.effect)
    return Message("interactions.cell_effect", effect=effect, conditions=conditions)


def _get_outcome_name(result: Interactions) -> Text:
    return wording.RATE_DISPLAY_NAMES.get(result.outcome, result.column)


def iterate_notes(result: Interactions) -> Iterator[Message]:
    for column, reason in result.left_out.items():
        yield Message("interactions.column_excluded", column=column, reason=reason)
    if result.cutoff:
        yield Message("interactions.cutoff", count=len(result.cutoff), names="; ".join(map(" × ".join, result.cutoff)))
    elif result.cutoff is not None:
        yield Message("interactions.cutoff_empty")
    if result.method.startswith("nid"):
        strength = Message("interactions.strength_nid")
    else:
        strength = Message("interactions.strength_value" if result.outcome == "value" else "interactions.strength_log")
    yield Message("interactions.method_note", strength=strength)


def format_table_rows(interactions: Sequence[Interaction]) -> list[tuple[Text, ...]]:
    """Format the strongest interactions, then further significant ones, as rows under `TABLE_HEADINGS`."""
    later_significant = [interaction for interaction in interactions[_MAX_LISTED_COUNT:] if interaction.significant]
    return [
        (
            format_interaction_name(interaction),
            Message("interactions.significant" if interaction.significant else "interactions.not_significant"),
            formatters.format_magnitude(interaction.strength),
            "<0.001" if interaction.p_value < 0.001 else f"{interaction.p_value:.3f}",
        )
        for interaction in (*interactions[:_MAX_LISTED_COUNT], *later_significant[:_MAX_LISTED_COUNT])
    ]


def format_interaction_name(interaction: Interaction) -> str:
    return " × ".join(map(format_feature_name, interaction.features, interaction.kinds))


def format_feature_name(feature: str, kind: str) -> str:
    return f"“{feature.strip('“”')}”" if kind == "word" else feature
