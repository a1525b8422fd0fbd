"""The outputs of a model: scores, attention weights and rationales."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from adwhy.data.rationale_spans import CharacterSpan
from adwhy.preprocessing.tokenization import Word
from adwhy.stats.arrays import Bools, Floats

Scores = dict[str, Floats]
"""By outcome name, shape (row_count, output_size), on the link scale."""


def select_rationale_words(probabilities: Floats, threshold: float) -> Bools:
    """Return a mask over one text's words. It always includes the most probable word."""
    return np.asarray(probabilities >= min(threshold, probabilities.max(initial=0)))


@dataclass(frozen=True)
class Rationale:
    """The words of one text that explain its label."""

    text: str
    words: list[Word]
    probabilities: Floats
    """(word_count,): the probability that an annotator would select each word."""
    threshold: float

    @property
    def word_mask(self) -> Bools:
        return select_rationale_words(self.probabilities, self.threshold)

    @property
    def spans(self) -> list[CharacterSpan]:
        runs = groupby(zip(self.words, self.word_mask.tolist(), strict=True), lambda pair: pair[1])
        selected_runs = ([word for word, _ in run] for is_selected, run in runs if is_selected)
        return [(words[0].start, words[-1].end) for words in selected_runs]

    def join_spans(self, separator: str = " ") -> str:
        return separator.join(self.text[start:end] for start, end in self.spans)


@dataclass(frozen=True)
class RowAttentionWeights:
    """The networks' attention weights for one row."""

    words: Floats
    """(word_count,), with the text inputs concatenated."""
    frames: list[Floats]
    """For each media input, (frame_count,)."""
    inputs: Floats
    """(input_count,); empty if the inputs are concatenated without attention."""


@dataclass(frozen=True)
class ModelOutput:
    """An ensemble's output for some rows."""

    outputs: Scores
    attention: list[RowAttentionWeights]
    """By row, if requested of a model with networks."""
    rationales: Sequence[Rationale] = ()
    """By row, if the model has a rationale extractor."""

    @classmethod
    def concatenate(cls, chunks: Sequence["ModelOutput"]) -> "ModelOutput":
        return cls(
            {name: np.concatenate([chunk.outputs[name] for chunk in chunks]) for name in chunks[0].outputs},
            [weights for chunk in chunks for weights in chunk.attention],
            [rationale for chunk in chunks for rationale in chunk.rationales],
        )
