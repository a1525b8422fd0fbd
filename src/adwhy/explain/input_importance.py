"""The effects of whole inputs, and the importance of inputs and time intervals across a table."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from adwhy.core.results import InputEffect, InputImportance, RowExplanation
from adwhy.explain.game import Game, Query
from adwhy.explain.removal import compute_removal_effects
from adwhy.stats.arrays import Floats

_INTERVAL_START_SECONDS = (0, 1, 2, 3, 5, 10, 15, 30)


def compute_input_effects(
    game: Game, input_columns: Sequence[tuple[str, ...]], attention: Sequence[Floats]
) -> list[tuple[InputEffect, ...]]:
    """Return the effect of removing each nonempty input of each row.

    `input_columns` are the columns of each input. `attention` has one array per row, shape (input_count,) or empty.
    """
    removals: list[Query] = []
    names_and_attention: list[tuple[str, float]] = []
    for row_index, (parts, weights) in enumerate(zip(game.parts, attention, strict=True)):
        for columns, weight in zip(input_columns, weights.tolist(), strict=False):
            if indices := tuple(index for index, part in enumerate(parts) if part.column in columns and part.text):
                removals.append(Query(row_index, indices))
                names_and_attention.append(("Fields" if parts[indices[0]].is_field else ", ".join(columns), weight))
    effects = compute_removal_effects(game, removals)
    row_totals = np.bincount(np.array([removal.row_index for removal in removals], dtype=int), np.abs(effects))
    effects_by_row: list[tuple[InputEffect, ...]] = [()] * len(game.parts)
    for (row_index, _), (name, weight), effect in zip(removals, names_and_attention, effects.tolist(), strict=True):
        share = abs(effect) / (float(row_totals[row_index]) or 1)
        effects_by_row[row_index] += (InputEffect(name, effect, share, weight),)
    return effects_by_row


def compute_input_importances(rows: Sequence[RowExplanation]) -> tuple[InputImportance, ...]:
    samples_by_name = defaultdict(list)
    for row in rows:
        for input_effect in row.inputs:
            samples_by_name[input_effect.name].append((abs(input_effect.effect), input_effect.attention))
    return _build_importances(samples_by_name)


def compute_time_interval_importances(rows: Sequence[RowExplanation]) -> tuple[InputImportance, ...]:
    samples_by_interval = defaultdict(list)
    for part in (part for row in rows for part in row.parts):
        if part.second is not None:
            end_index = bisect_right(_INTERVAL_START_SECONDS, part.second)
            samples_by_interval[end_index].append((abs(part.effect), part.attention or 0.0))
    return _build_importances(
        {_format_time_interval(end_index): samples for end_index, samples in sorted(samples_by_interval.items())}
    )


def _format_time_interval(end_index: int) -> str:
    start = _INTERVAL_START_SECONDS[end_index - 1]
    if end_index == len(_INTERVAL_START_SECONDS):
        return f"from {start} s"
    return f"{start}–{_INTERVAL_START_SECONDS[end_index]} s"


def _build_importances(samples_by_name: Mapping[str, Sequence[tuple[float, float]]]) -> tuple[InputImportance, ...]:
    """A sample is a pair of absolute effect and attention."""
    totals = np.array([np.sum(samples, axis=0) for samples in samples_by_name.values()]).reshape(-1, 2)
    shares = totals / np.maximum(totals.sum(axis=0), 1e-12)
    return tuple(
        InputImportance(name, effect_total / len(samples), effect_share, attention_share)
        for (name, samples), (effect_total, _), (effect_share, attention_share) in zip(
            samples_by_name.items(), totals.tolist(), shares.tolist(), strict=True
        )
    )
