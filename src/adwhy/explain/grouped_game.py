"""A game in which runs of adjacent words are single parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from adwhy.core.results import Part
from adwhy.explain.game import Game, Query
from adwhy.stats.arrays import Floats


@dataclass(frozen=True)
class GroupedGame:
    word_game: Game
    texts: Sequence[Mapping[str, str]]
    """Each row's original texts, by column."""
    part_ranges: Sequence[Sequence[range]]
    """For each row and part, its indices into the parts of `word_game`."""

    @cached_property
    def parts(self) -> list[list[Part]]:
        return [
            [_merge_parts(parts[indices.start : indices.stop], cells) for indices in ranges]
            for parts, cells, ranges in zip(self.word_game.parts, self.texts, self.part_ranges, strict=True)
        ]

    def score_masked(self, queries: Sequence[Query]) -> Floats:
        return self.word_game.score_masked(list(map(self._expand_query, queries)))

    def sum_by_part(self, row_index: int, word_values: Sequence[float | None]) -> list[float | None]:
        """Sum an additive quantity, such as attention, over the words of each part."""
        return [
            None if word_values[indices.start] is None else sum(word_values[index] or 0 for index in indices)
            for indices in self.part_ranges[row_index]
        ]

    def _expand_query(self, query: Query) -> Query:
        ranges = self.part_ranges[query.row_index]
        word_indices = (word_index for part_index in query.masked_indices for word_index in ranges[part_index])
        return Query(query.row_index, tuple(word_indices))


def _merge_parts(parts: Sequence[Part], cells: Mapping[str, str]) -> Part:
    first, end = parts[0], parts[-1].end
    return first if len(parts) == 1 else replace(first, text=cells[first.column][first.start : end], end=end)
