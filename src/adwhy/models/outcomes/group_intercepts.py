"""The partially pooled intercept of each comparison group."""

from collections import defaultdict

import numpy as np
import polars as pl
from pydantic import Field

from adwhy.core.frozen_model import FrozenModel
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.preprocessing.fields import normalize_categories
from adwhy.stats.arrays import Floats, Ints, compute_group_sum
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import fit_pooled_intercepts

_HALF_LIFE_DAYS = 120
_MAX_FIELD_VALUE_COUNT = 30


class GroupIntercept(FrozenModel):
    key: tuple[str, ...]
    random_effect: float
    variance: float


class GroupIntercepts(FrozenModel):
    """All values are on the link scale."""

    global_intercept: float = 0.0
    field_effects: dict[str, dict[str, float]] = Field(default_factory=dict)
    """By field and value. Networks compare within groups, so they cannot learn a field that is constant in each."""
    group_columns: tuple[str, ...] = ()
    groups: tuple[GroupIntercept, ...] = ()
    unseen_group_variance: float = 0.0

    @classmethod
    def fit(
        cls, creatives: Creatives, observed: Observations, offset: Floats, random_effect_std: float
    ) -> "GroupIntercepts":
        first_row_indices = np.unique(observed.group_ids, return_index=True)[1]
        constant_fields = _encode_group_constant_fields(creatives.rows, first_row_indices, observed.group_ids)
        indicators = np.column_stack([np.zeros((len(first_row_indices), 0)), *constant_fields.values()])
        frequencies = indicators.mean(axis=0)
        pooled = fit_pooled_intercepts(
            observed,
            offset,
            random_effect_std,
            indicators - frequencies,
            _compute_recency_weights(creatives, observed.group_ids),
        )
        field_effects: dict[str, dict[str, float]] = defaultdict(dict)
        columns = np.array([column for column, _ in constant_fields])
        for (column, value), effect in zip(constant_fields, pooled.field_effects, strict=True):
            field_effects[column][value] = effect - (pooled.field_effects * frequencies)[columns == column].sum()
        keys = creatives.rows.take(first_row_indices).group_keys
        return cls(
            global_intercept=pooled.global_intercept,
            field_effects=field_effects,
            group_columns=tuple(creatives.rows.group_columns.columns),
            groups=tuple(
                GroupIntercept(key=key, random_effect=random_effect, variance=variance)
                for key, random_effect, variance in zip(keys, pooled.group_residuals, pooled.variances, strict=True)
            ),
            unseen_group_variance=pooled.unseen_group_variance,
        )

    def predict_intercepts(self, rows: InputRows) -> tuple[Floats, Floats]:
        """Return each row's intercept and its variance. A subset of the group columns suffices if it is unambiguous."""
        column_indices = [self.group_columns.index(column) for column in rows.group_columns.columns if self.groups]
        matches = defaultdict(list)
        for group in self.groups if column_indices or not self.group_columns else ():
            matches[tuple(group.key[index] for index in column_indices)].append(group)
        estimate_by_key = {
            key: (groups[0].random_effect, groups[0].variance) for key, groups in matches.items() if len(groups) == 1
        }
        random_effect, variance = np.array(
            [estimate_by_key.get(key, (0.0, self.unseen_group_variance)) for key in rows.group_keys]
        ).T
        intercept = self.global_intercept + random_effect
        for column, effects in self.field_effects.items():
            intercept += np.array([effects.get(value, 0.0) for value in normalize_categories(rows.inputs[column])])
        return intercept, variance


def _encode_group_constant_fields(
    rows: InputRows, first_row_indices: Ints, group_ids: Ints
) -> dict[tuple[str, str], Floats]:
    """Return one indicator over the groups for each value of the categorical fields that are constant within groups."""
    indicators = {}
    for cells in rows.fields:
        values = normalize_categories(cells)
        is_constant = cells.dtype == pl.String and values.eq_missing(values[first_row_indices[group_ids]]).all()
        if is_constant and 1 < values.n_unique() <= _MAX_FIELD_VALUE_COUNT:
            for value in values.drop_nulls().unique(maintain_order=True):
                indicators[cells.name, value] = values[first_row_indices].eq_missing(value).to_numpy().astype(float)
    return indicators


def _compute_recency_weights(creatives: Creatives, group_ids: Ints) -> Floats:
    """Rates drift, so older groups have less weight in the intercept of an unseen group."""
    days = creatives.launch_days
    if days is None:
        return np.ones(group_ids.max() + 1)
    mean_launch_days = compute_group_sum(days, group_ids) / np.bincount(group_ids)
    return np.asarray(0.5 ** ((mean_launch_days.max() - mean_launch_days) / _HALF_LIFE_DAYS))
