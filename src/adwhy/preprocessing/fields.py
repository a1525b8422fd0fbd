"""Encoders of categorical and numeric fields. A missing, unseen or masked value is encoded as the average."""

import numpy as np
import polars as pl
from scipy.special import ndtri

from adwhy.core.frozen_model import FrozenModel
from adwhy.stats.arrays import Floats, Ints

FEATURES_PER_NUMERIC_FIELD = 2
_QUANTILE_LEVELS = np.linspace(0.01, 0.99, 50)
_MAX_CATEGORY_COUNT = 10_000
_MAX_NUMERIC_CODE_COUNT = 64
_DEDUPLICATION_ROW_COUNT = 10_000
_MAX_BIN_COUNT, _ROWS_PER_CELL, _MIN_COMBINATION_FREQUENCY = 100, 400, 1e-4


def normalize_categories(cells: pl.Series) -> pl.Series:
    """Normalize character width and case."""
    cells = cells.cast(pl.String)
    if len(cells) > _DEDUPLICATION_ROW_COUNT and len(spellings := cells.unique()) < len(cells):
        return cells.replace_strict(spellings, normalize_categories(spellings), return_dtype=pl.String)
    return cells.str.normalize("NFKC").str.to_lowercase()


class CrossMember(FrozenModel):
    """One field of a cross."""

    column: str
    bin_edges: tuple[float, ...] = ()
    """For a numeric field, the lower edge of each bin."""

    @classmethod
    def fit(cls, cells: pl.Series, bin_count: int) -> "CrossMember":
        if cells.dtype == pl.String:
            return cls(column=cells.name)
        values = np.sort(cells.drop_nulls().to_numpy())
        distinct_values = np.unique(values)
        edges = (
            distinct_values
            if len(distinct_values) <= _MAX_BIN_COUNT
            else values[np.arange(bin_count) * len(values) // bin_count]
        )
        return cls(column=cells.name, bin_edges=tuple(np.unique(edges).tolist()))

    def compute_keys(self, inputs: pl.DataFrame) -> pl.Series:
        cells = inputs[self.column]
        if not self.bin_edges:
            return normalize_categories(cells).str.replace_all(r"[|\\]", r"\$0")
        bin_indices = np.searchsorted(self.bin_edges[1:], cells.to_numpy(), side="right")
        return pl.Series(self.column, [f"{edge:.15g}" for edge in self.bin_edges])[bin_indices].set(
            cells.is_null(), None
        )


class CategoricalEncoder(FrozenModel):
    column: str
    frequencies: dict[str, float]
    """Each value's relative frequency in the training rows. Its ID is its position here, starting at 1."""
    row_count: int
    """The number of training rows that have one of those values."""
    cross_members: tuple[CrossMember, ...] = ()
    """For a cross, the fields whose combinations are its values. Its `column` is then only a name."""
    interaction_frequency: float = 0.0
    """For a cross, the fraction of the examined rows in which its members interacted."""

    @classmethod
    def fit(cls, cells: pl.Series) -> "CategoricalEncoder":
        return cls._from_keys(normalize_categories(cells), count_threshold=1)

    @classmethod
    def fit_cross(cls, inputs: pl.DataFrame, interaction_frequency: float) -> "CategoricalEncoder":
        """Cross all columns of `inputs`. Only frequent combinations get an ID."""
        bin_count = int(np.clip((len(inputs) / _ROWS_PER_CELL) ** (1 / inputs.width), 3, _MAX_BIN_COUNT))
        members = tuple(CrossMember.fit(cells, bin_count) for cells in inputs)
        unfitted = cls(column=" × ".join(inputs.columns), frequencies={}, row_count=0, cross_members=members)
        fitted = cls._from_keys(
            unfitted.compute_keys(inputs), count_threshold=max(_MIN_COMBINATION_FREQUENCY * len(inputs), 2)
        )
        return fitted.replace(cross_members=members, interaction_frequency=interaction_frequency)

    @classmethod
    def _from_keys(cls, keys: pl.Series, count_threshold: float) -> "CategoricalEncoder":
        counts = keys.drop_nulls().alias("value").value_counts().filter(pl.col("count") > count_threshold)
        frequent_counts = counts.sort("count", "value", descending=True).head(_MAX_CATEGORY_COUNT)
        total = int(frequent_counts["count"].sum())
        return cls(
            column=keys.name,
            frequencies={value: count / total for value, count in frequent_counts.iter_rows()},
            row_count=total,
        )

    @property
    def columns(self) -> tuple[str, ...]:
        """The input columns that it reads."""
        return tuple(member.column for member in self.cross_members) or (self.column,)

    def compute_keys(self, inputs: pl.DataFrame) -> pl.Series:
        """Return each row's category; null if the field, or any member of a cross, is missing."""
        if not self.cross_members:
            return normalize_categories(inputs[self.column])
        member_keys = [member.compute_keys(inputs) for member in self.cross_members]
        return pl.select(pl.concat_str(member_keys, separator="|").alias(self.column)).to_series()

    def encode(self, inputs: pl.DataFrame) -> Ints:
        """Return category IDs, shape (row_count,). An unknown value has ID 0."""
        codes = self.compute_keys(inputs).cast(pl.Enum(list(self.frequencies)), strict=False).to_physical()
        return (codes.cast(pl.Int64) + 1).fill_null(0).to_numpy()


class NumericEncoder(FrozenModel):
    column: str
    mean: float
    std: float
    knots: tuple[float, ...]
    normal_scores: tuple[float, ...]
    """The normal score of each knot's rank, shifted so that the score of `mean` is zero."""

    @classmethod
    def fit(cls, cells: pl.Series) -> "NumericEncoder":
        values = cells.drop_nulls().to_numpy()
        knots, knot_indices = np.unique(np.quantile(values, _QUANTILE_LEVELS), return_inverse=True)
        scores = np.bincount(knot_indices, ndtri(_QUANTILE_LEVELS)) / np.bincount(knot_indices)
        scores -= np.interp(values.mean(), knots, scores)
        return cls(
            column=cells.name,
            mean=values.mean(),
            std=values.std() or 1.0,
            knots=tuple(knots),
            normal_scores=tuple(scores),
        )

    def encode(self, inputs: pl.DataFrame) -> Floats:
        """Return the z-score and the normal score, which is robust to a long tail, shape (row_count, 2)."""
        values = inputs[self.column].fill_null(self.mean).to_numpy()
        z_scores = np.clip((values - self.mean) / self.std, -5, 5)
        return np.column_stack([z_scores, np.interp(values, self.knots, self.normal_scores)])


def fit_field_encoders(
    fields: list[pl.Series], *, is_impression_log: bool = False
) -> tuple[tuple[CategoricalEncoder, ...], tuple[NumericEncoder, ...]]:
    """Encode a column of a few distinct integers both ways, since it may hold codes or amounts.

    An impression log has many codes, so there any column of frequently recurring integers counts as codes.
    """

    def is_integer_coded(cells: pl.Series) -> bool:
        max_code_count = max(
            min(_MAX_NUMERIC_CODE_COUNT, len(cells) / 10),
            is_impression_log * min(_MAX_CATEGORY_COUNT, len(cells) / 100),
        )
        return cells.n_unique() <= max_code_count and bool((cells % 1 == 0).all())

    return (
        tuple(CategoricalEncoder.fit(cells) for cells in fields if cells.dtype == pl.String or is_integer_coded(cells)),
        tuple(NumericEncoder.fit(cells) for cells in fields if cells.dtype != pl.String and cells.count()),
    )
