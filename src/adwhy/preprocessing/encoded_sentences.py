"""Split encoded texts into sentences, and pool each sentence's backbone states."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from adwhy.preprocessing.encoded_rows import EncodedRows, compute_segment_means
from adwhy.preprocessing.sentence_boundaries import find_sentence_boundaries
from adwhy.preprocessing.tokenization import Word, split_words
from adwhy.stats.arrays import Floats, Ints, widen_float16

_MAX_SENTENCE_WORD_COUNT = 80
"""Bounds a sentence in a text without punctuation."""


class EncodedSentences(NamedTuple):
    """The sentences of some rows, packed in row order. Each array has one entry for each sentence."""

    texts: list[str]
    row_ids: Ints
    """The index of the sentence's row among these rows."""
    word_counts: Ints
    positions: Floats
    """The sentence's midpoint, as a fraction of its text's words."""
    mean_states: Floats
    """(sentence_count, state_size), where `state_size` is 0 without a backbone."""


def encode_sentences(encoded_rows: EncodedRows, row_indices: Ints) -> EncodedSentences:
    """`encoded_rows` has one text column, which is not truncated."""
    states = encoded_rows.word_states
    texts, row_ids, word_counts, positions, state_blocks = [], [], [], [], []
    for row_id, text_index in enumerate(encoded_rows.get_text_indices(row_indices)[:, 0]):
        text, offset = encoded_rows.texts[text_index], encoded_rows.text_offsets[text_index]
        words = split_words(text)
        bounds = _find_sentence_bounds(text, words)
        for start, end in pairwise(bounds):
            texts.append(text[words[start].start : words[end - 1].end])
            row_ids.append(row_id)
            word_counts.append(end - start)
            positions.append((start + end) / 2 / len(words))
        if states is not None and words:
            word_states = widen_float16(states[offset : offset + len(words)])
            state_blocks.append(compute_segment_means(word_states, np.diff(bounds)))
    state_size = 0 if states is None else states.shape[1]
    mean_states = np.vstack(state_blocks) if state_blocks else np.zeros((len(texts), state_size), dtype=np.float32)
    return EncodedSentences(texts, np.array(row_ids, int), np.array(word_counts, int), np.array(positions), mean_states)


def _find_sentence_bounds(text: str, words: list[Word]) -> list[int]:
    """Return the index of each sentence's first word, then the word count."""
    sentences = pairwise([0, *find_sentence_boundaries(text, words), len(words)])
    return [*(index for start, end in sentences for index in range(start, end, _MAX_SENTENCE_WORD_COUNT)), len(words)]
