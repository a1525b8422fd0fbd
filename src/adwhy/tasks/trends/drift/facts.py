"""Turn rows into pairs of entities: a table's events, or the themes, audiences and products that share a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.trends.observations import Observations
from adwhy.tasks.trends.results import Entity

_MAX_DIMENSION_COUNT = 5
_MIN_OUTCOME_COUNT = 100
"""The conversions, else clicks, that each of the last two periods needs for pairs to be weighed by them."""


@dataclass(frozen=True)
class PairSet:
    """One pair for each row. The arrays index `Facts.entities` and `Facts.relation_names`; -1 is none."""

    sources: Ints
    relations: Ints
    targets: Ints


@dataclass(frozen=True)
class Facts:
    entities: list[Entity]
    relation_names: list[str]
    pair_sets: list[PairSet]
    weights: Floats
    """Each row's volume."""
    volume_name: str


def build_facts(observations: Observations, values_by_dimension: Mapping[str, pl.Series]) -> Facts | None:
    """Return None if there are neither events nor two dimensions that cross."""
    weights, volume_name = _choose_weights(observations)
    if (events := observations.events) is not None:
        names, entity_ids = _encode_values(pl.concat([events["source"], events["target"]]))
        relation_names, relations = _encode_values(events["relation"])
        sources, targets = entity_ids.reshape(2, -1)
        pair_sets = [PairSet(sources, relations, targets)]
        return Facts([Entity("", name) for name in names], relation_names, pair_sets, weights, volume_name)
    entities: list[Entity] = []
    ids_by_dimension: dict[str, Ints] = {}
    for dimension, values in values_by_dimension.items():
        names, ids = _encode_values(values.replace("", None))
        if len(names) > 1 and len(ids_by_dimension) < _MAX_DIMENSION_COUNT:
            ids_by_dimension[dimension] = np.where(ids >= 0, ids + len(entities), -1)
            entities += [Entity(dimension, name) for name in names]
    pairs = (pair for pair in combinations(ids_by_dimension.values(), 2) if not _is_nested(*pair, len(entities)))
    pair_sets = [
        PairSet(sources, np.full(len(sources), relation), targets) for relation, (sources, targets) in enumerate(pairs)
    ]
    return Facts(entities, [""] * len(pair_sets), pair_sets, weights, volume_name) if pair_sets else None


def _is_nested(sources: Ints, targets: Ints, entity_count: int) -> bool:
    """Return whether one dimension determines the other, as a campaign does its type."""
    keys = np.unique((sources * entity_count + targets)[(sources >= 0) & (targets >= 0)])
    return any(len(np.unique(ids)) == len(keys) for ids in np.divmod(keys, entity_count))


def _choose_weights(observations: Observations) -> tuple[Floats, str]:
    for role in ("conversions", "clicks"):
        if role in observations.counts:
            weights = np.nan_to_num(observations.counts[role])
            if min(weights[observations.windows == window].sum() for window in (0, 1)) >= _MIN_OUTCOME_COUNT:
                return weights, role
    return observations.volumes, observations.volume_name


def _encode_values(values: pl.Series) -> tuple[list[str], Ints]:
    names = values.drop_nulls().unique().sort()
    return names.to_list(), (values.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()
