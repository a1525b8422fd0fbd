"""The cooperative game that every attribution method queries."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from adwhy.core.results import Part
from adwhy.stats.arrays import Floats


class Query(NamedTuple):
    row_index: int
    masked_indices: tuple[int, ...]
    """Indices into that row's parts."""


class Game(Protocol):
    """Rows made of parts, and their scores with some of the parts masked."""

    @property
    def parts(self) -> Sequence[Sequence[Part]]:
        """The parts of each row."""

    def score_masked(self, queries: Sequence[Query]) -> Floats:
        """Return shape (query_count,). Pass many queries at once, since they are scored in batches."""
