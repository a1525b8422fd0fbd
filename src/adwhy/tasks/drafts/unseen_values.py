"""Audiences, other categories and ad sets in drafts that were not in a model's training data."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.input_rows import InputRows
from adwhy.models.fitted_model import FittedModel
from adwhy.preprocessing.fields import normalize_categories
from adwhy.tasks.drafts.reference_ads import get_rate_outcome
from adwhy.tasks.drafts.results import ReferenceAds

_MAX_MESSAGE_VALUE_LENGTH = 200


@dataclass(frozen=True)
class UnseenValue:
    """A value that is scored as if its cell were blank."""

    column: str
    value: str
    rows: list[int]
    """The indices of the rows that have it, from 0."""

    def to_message(self) -> Message:
        return Message("drafts.unseen_value", value=self.value[:_MAX_MESSAGE_VALUE_LENGTH], column=self.column)


def find_unseen_values(model: FittedModel, reference_ads: ReferenceAds, rows: InputRows) -> list[UnseenValue]:
    """Blank cells are never reported. A comparison group is reported under its finest non-blank column."""
    row_indices: dict[tuple[str, str], list[int]] = defaultdict(list)
    encoded_keys = {encoder.column: encoder.frequencies for encoder in model.metadata.preprocessor.categorical_encoders}
    for cells in rows.fields:
        if cells.dtype == pl.String:
            # The encoder omits a value that only one ad has.
            category_keys = normalize_categories(
                pl.Series(reference_ads.categories_by_column.get(cells.name, ()), dtype=pl.String)
            )
            known_keys = [*encoded_keys.get(cells.name, ()), *category_keys]
            for index in (~normalize_categories(cells).is_in(known_keys)).fill_null(False).arg_true():
                row_indices[cells.name, cells[index]].append(index)

    intercepts, columns = get_rate_outcome(model).intercepts, rows.group_columns.columns
    key_indices = [intercepts.group_columns.index(column) for column in columns]
    match_counts = Counter(tuple(group.key[index] for index in key_indices) for group in intercepts.groups)
    for index, key in enumerate(rows.group_keys):
        group_cells = [cell for cell in zip(columns, key, strict=True) if cell[1] and cell[0] not in rows.field_names]
        if group_cells and match_counts[key] != 1:
            row_indices[group_cells[-1]].append(index)
    return [UnseenValue(column, value, indices) for (column, value), indices in row_indices.items()]
