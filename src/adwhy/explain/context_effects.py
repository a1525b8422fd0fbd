"""Batch the windows of texts for `nn/pretrained/context_effects.py`, and sum its estimates by removal."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from adwhy.explain.gradients import ContextBatch, ContextEffectRuntime
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.subword_tokenizers import Tokens
from adwhy.preprocessing.tokenization import Word
from adwhy.preprocessing.window_tokenizer import WindowTokenizer, build_token_batch, get_shared_tokenizer
from adwhy.preprocessing.windows import Window, split_windows
from adwhy.stats.arrays import Bools, Floats, Ints

_BERT_MODEL_TYPES = ("bert", "roberta", "xlm-roberta")


class CellRemovals(NamedTuple):
    words: list[Word]
    state_gradients: Floats
    """(word_count, state_size)"""
    ranges: Ints
    """(removal_count, 2): the start and stop of each run of removed words."""
    is_truncated: bool
    """Whether the text has more words than `words`, which the backbone reads."""


@dataclass(frozen=True)
class _WindowRemovals:
    window: Window
    tokens: Tokens
    state_gradients: Floats
    removed_masks: Bools
    """(removal_count, word_count)"""
    effect_indices: list[Ints] = field(default_factory=list)
    """For each cell that has this window and gradient, the indices of these removals among those of all cells."""


def has_bert_layers(source: PretrainedSource) -> bool:
    """Return whether `ContextEffectNetwork` implements the backbone's layers."""
    config = source.read_json("config.json", TEXT_ERROR_HINT)
    variant = config.get("hidden_act", "gelu"), config.get("position_embedding_type", "absolute")
    return config.get("model_type") in _BERT_MODEL_TYPES and variant == ("gelu", "absolute")


def estimate_context_effects(
    runtime: ContextEffectRuntime, source: PretrainedSource, cells: Sequence[CellRemovals]
) -> Floats:
    """Return each removal's effect through the states of the remaining words, shape (total_removal_count,)."""
    tokenizer = get_shared_tokenizer(source)
    windows_by_length = defaultdict(list)
    for item in _collect_windows(tokenizer, cells):
        windows_by_length[len(item.tokens.ids)].append(item)
    batches = [
        batch
        for token_count, items in windows_by_length.items()
        for batch in _split_batches(items, max(runtime.batch_token_count // token_count, 1))
    ]
    effects = np.zeros(sum(len(cell.ranges) for cell in cells))
    estimates = runtime.estimate_effects(map(_build_batch, batches))
    for batch, batch_effects in zip(batches, estimates, strict=True):
        for item, window_effects in zip(batch, batch_effects, strict=True):
            for indices in item.effect_indices:
                effects[indices] += window_effects[: len(indices)]
    return effects


def _collect_windows(tokenizer: WindowTokenizer, cells: Sequence[CellRemovals]) -> list[_WindowRemovals]:
    """Equal windows with equal gradients are merged, as when one text runs for many audiences."""
    windows: dict[Hashable, _WindowRemovals] = {}
    first_effect_index = 0
    for cell, cell_windows in zip(cells, _tokenize_cells(tokenizer, cells), strict=True):
        stop = 0
        for window, tokens in cell_windows:
            start, stop = stop, stop + len(window)
            masks = (cell.ranges[:, :1] <= np.arange(start, stop)) & (np.arange(start, stop) < cell.ranges[:, 1:])
            if len(indices := np.flatnonzero(masks.any(axis=1) & ~masks.all(axis=1))):
                item = _WindowRemovals(window, tokens, cell.state_gradients[start:stop], masks[indices])
                key = window, hash(item.state_gradients.tobytes()), item.removed_masks.tobytes()
                windows.setdefault(key, item).effect_indices.append(first_effect_index + indices)
        first_effect_index += len(cell.ranges)
    return list(windows.values())


def _tokenize_cells(tokenizer: WindowTokenizer, cells: Sequence[CellRemovals]) -> Iterator[list[tuple[Window, Tokens]]]:
    """Yield the windows that the backbone reads of each cell. All are tokenized at once, since each call is slow."""
    windows_by_cell = [list(split_windows(cell.words)) for cell in cells]
    all_tokens = iter(tokenizer.tokenize_windows([window for windows in windows_by_cell for window in windows]))
    for windows in windows_by_cell:
        tokens = list(islice(all_tokens, len(windows)))
        if any(len(item.ids) == tokenizer.max_token_count for item in tokens):
            pieces = list(tokenizer.split_long_windows(windows))
            yield list(zip(pieces, tokenizer.tokenize_windows(pieces), strict=True))
        else:
            yield list(zip(windows, tokens, strict=True))


def _split_batches(items: list[_WindowRemovals], batch_size: int) -> Iterator[list[_WindowRemovals]]:
    return (items[start : start + batch_size] for start in range(0, len(items), batch_size))


def _build_batch(items: Sequence[_WindowRemovals]) -> ContextBatch:
    ids, _, pooling_weights = build_token_batch([item.window for item in items], [item.tokens for item in items])
    gradients = np.zeros((*pooling_weights.shape[:2], items[0].state_gradients.shape[1]), dtype=np.float32)
    kept_masks = np.ones((len(items), max(len(item.removed_masks) for item in items), ids.shape[1]), dtype=np.float32)
    for index, item in enumerate(items):
        gradients[index, : len(item.window)] = item.state_gradients
        removed_weights = item.removed_masks @ pooling_weights[index, : len(item.window)]
        kept_masks[index, : len(item.removed_masks)] = removed_weights == 0
    return ContextBatch(ids, pooling_weights, gradients, kept_masks)
