"""The protocol that every component of an ensemble implements."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from adwhy.core.distributed import NamedArrays
from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.outputs import Scores
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class ScorerState:
    parameters: dict[str, Any] = field(default_factory=dict)
    """JSON values, saved in `model.json`."""
    arrays: NamedArrays = field(default_factory=dict)
    """Saved in `weights.safetensors`."""


class Scorer(Protocol):
    """A fitted function from encoded rows to scores. Fitting is outside the protocol, since its inputs differ."""

    kind: ClassVar[str]
    """The key in `SCORER_TYPES` and in a saved model. An ensemble has at most one scorer of each kind."""

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        """Score the rows `row_indices` of `encoded_rows`. A row's score does not depend on the other rows."""

    def export_state(self) -> ScorerState: ...

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        """Invert `export_state`. Raise `KeyError` or `ValueError` if `state` is invalid."""


def split_rows(row_indices: Ints, chunk_row_count: int) -> list[Ints]:
    """Return consecutive chunks of `row_indices`; one empty chunk if there are no rows."""
    return np.split(row_indices, range(chunk_row_count, len(row_indices), chunk_row_count))


def split_columns(matrix: Floats, output_sizes: dict[str, int]) -> Scores:
    """Split `matrix`, shape (row_count, total_output_size), into the columns of each outcome."""
    return dict(zip(output_sizes, np.split(matrix, np.cumsum([*output_sizes.values()])[:-1], axis=1), strict=True))
