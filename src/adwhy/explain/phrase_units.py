"""Group a row's words into phrases, each of which is explained as one part."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from adwhy.core.results import Part
from adwhy.preprocessing.phrases import PhraseSegmenter


def iterate_phrase_ranges(parts: Sequence[Part], cells: Mapping[str, str], phrases: PhraseSegmenter) -> Iterator[range]:
    """Yield the indices into `parts` of each phrase or single part. A phrase stays within one line of one cell."""
    line_starts = [
        index for index, part in enumerate(parts) if index == 0 or not _is_same_line(parts[index - 1], part, cells)
    ]
    for start, stop in pairwise([*line_starts, len(parts)]):
        for phrase_range in phrases.segment_words([part.text for part in parts[start:stop]]):
            yield range(start + phrase_range.start, start + phrase_range.stop)


def _is_same_line(previous: Part, part: Part, cells: Mapping[str, str]) -> bool:
    is_same_text = previous.is_word and part.is_word and previous.column == part.column
    return is_same_text and "\n" not in cells[part.column][previous.end : part.start]
