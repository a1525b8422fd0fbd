"""A temporal graph: dated facts of the form (subject, relation, object)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from adwhy.stats.arrays import Ints


@dataclass(frozen=True)
class TemporalGraph:
    """Each array has shape (fact_count,)."""

    subjects: Ints
    relations: Ints
    objects: Ints
    days: Ints
    periods: Ints
    """The index of each fact's period, which does not decrease with `days`."""
    entity_count: int
    relation_count: int

    def __len__(self) -> int:
        return len(self.subjects)

    def select_facts(self, selection: NDArray[np.bool_] | Ints | slice) -> "TemporalGraph":
        return replace(
            self,
            subjects=self.subjects[selection],
            relations=self.relations[selection],
            objects=self.objects[selection],
            days=self.days[selection],
            periods=self.periods[selection],
        )

    def add_inverse_facts(self) -> "TemporalGraph":
        """Append each fact's reverse, whose relation is `relation + relation_count`. Queries then ask for objects."""
        return TemporalGraph(
            np.concatenate([self.subjects, self.objects]),
            np.concatenate([self.relations, self.relations + self.relation_count]),
            np.concatenate([self.objects, self.subjects]),
            np.tile(self.days, 2),
            np.tile(self.periods, 2),
            self.entity_count,
            2 * self.relation_count,
        )
