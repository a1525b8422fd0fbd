"""Encode columns as a numeric matrix, for a regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.data.experiment_design import is_boolean_column, parse_outcome_column
from adwhy.data.role_resolution import is_identifier_header
from adwhy.data.table import Table
from adwhy.stats.arrays import Floats

_MAX_CATEGORY_COUNT = 30


@dataclass(frozen=True)
class TabularFeatureEncoder:
    """Standardizes numeric columns and one-hot encodes the others, with statistics fitted on one table."""

    mean_and_std_by_column: dict[str, tuple[float, float]]
    categories_by_column: dict[str, list[str]]
    """The most frequent values of each categorical column."""
    nullable_columns: set[str]
    """The numeric columns that get a missing-value indicator."""

    @classmethod
    def fit(cls, table: Table, columns: Sequence[str]) -> "TabularFeatureEncoder":
        mean_and_std_by_column, categories_by_column, nullable_columns = {}, {}, set()
        for column in columns:
            if _is_numeric_feature(table, column):
                values = parse_outcome_column(table, column).drop_nulls().to_numpy()
                mean_and_std_by_column[column] = (float(values.mean()), float(values.std()) or 1.0)
                if len(values) < len(table.cells):
                    nullable_columns.add(column)
            else:
                counts = table.get_categories(column).fill_null("").alias("value").value_counts()
                categories = counts.sort("count", "value", descending=True)["value"]
                categories_by_column[column] = categories[:_MAX_CATEGORY_COUNT].to_list()
        return cls(mean_and_std_by_column, categories_by_column, nullable_columns)

    def transform(self, table: Table) -> Floats:
        """Return the features, shape (row_count, feature_count)."""
        features: list[pl.Series] = []
        for column, (mean, std) in self.mean_and_std_by_column.items():
            values = parse_outcome_column(table, column)
            features.append(((values - mean) / std).fill_null(0))
            if column in self.nullable_columns:
                features.append(values.is_null())
        for column, categories in self.categories_by_column.items():
            cells = table.get_categories(column).fill_null("")
            features += [cells == category for category in categories]
        return np.column_stack([feature.cast(pl.Float64).to_numpy() for feature in features])


def _is_numeric_feature(table: Table, column: str) -> bool:
    if not table.has_values(column):
        return False
    return is_boolean_column(table, column) or (table.is_numeric(column) and not is_identifier_header(column))
