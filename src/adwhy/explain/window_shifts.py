"""Estimate the effect of a long text's window boundaries moving when a word is deleted.

A word that moves to the adjacent window changes the states of both. That can outweigh the deleted word, but a
boundary has only two positions, so a few more windows measure it for every word.
"""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from adwhy.explain.context_effects import CellRemovals
from adwhy.preprocessing.encoders import TextEncoder
from adwhy.preprocessing.windows import compute_window_bounds, split_windows
from adwhy.stats.arrays import Floats, widen_float16


def estimate_window_shift_effects(encoder: TextEncoder, cells: Sequence[CellRemovals]) -> Floats:
    """Return shape (total_removal_count,). A phrase is taken to move the boundaries as one word does."""
    return np.concatenate([_estimate_cell_effects(encoder, cell) for cell in cells])


def _estimate_cell_effects(encoder: TextEncoder, cell: CellRemovals) -> Floats:
    word_count = len(cell.words)
    bounds = tuple(compute_window_bounds(word_count))
    if len(bounds) <= 2:
        return np.zeros(len(cell.ranges))
    # In a truncated text, the next word replaces the deleted one.
    inner_bounds = compute_window_bounds(word_count - (not cell.is_truncated))[1:-1]
    bounds_by_removal = [
        (0, *(bound + (bound > start) for bound in inner_bounds), word_count) for start in cell.ranges[:, 0].tolist()
    ]
    spans = list({span for item in {bounds, *bounds_by_removal} for span in pairwise(item)})
    spaced_words = tuple(chain.from_iterable(split_windows(cell.words)))
    states = encoder.compute_window_states([spaced_words[start:stop] for start, stop in spans])
    span_scores = {
        (start, stop): float(np.vdot(cell.state_gradients[start:stop], widen_float16(window_states)))
        for (start, stop), window_states in zip(spans, states, strict=True)
    }
    original_score, *scores = (
        sum(map(span_scores.__getitem__, pairwise(item))) for item in (bounds, *bounds_by_removal)
    )
    return np.asarray(original_score - np.array(scores))
