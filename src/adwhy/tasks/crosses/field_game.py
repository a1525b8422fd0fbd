"""A game that masks only fields, in rows that are already encoded, which is much faster than editing cells."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from adwhy.data.input_rows import InputRows
from adwhy.data.roles import ColumnRoles
from adwhy.explain.cells import build_field_parts
from adwhy.explain.game import Query
from adwhy.models.backend import Backend
from adwhy.models.ensemble import Ensemble
from adwhy.models.outcomes import Outcome
from adwhy.preprocessing.fields import FEATURES_PER_NUMERIC_FIELD
from adwhy.stats.arrays import Floats, Ints


class FieldGame:
    """As in `ModelGame`, a masked field is missing, and so is every cross that contains it."""

    def __init__(self, ensemble: Ensemble, rows: InputRows, outcome: Outcome, backend: Backend) -> None:
        self._ensemble, self._outcome = ensemble, outcome
        # Scores need only the comparison group, and gathering the cells would take longer than the networks do.
        self._rows = replace(rows, inputs=pl.DataFrame({"row": np.arange(len(rows))}))
        preprocessor, names = ensemble.preprocessor, rows.field_names
        self.parts = [build_field_parts(cells, ColumnRoles(field=names)) for cells in rows.inputs.iter_rows(named=True)]
        self._encoded_rows = preprocessor.encode(rows.inputs, backend)
        self._unmasked_output = ensemble.predict_outputs(self._encoded_rows, np.arange(len(rows))).outputs[outcome.name]
        columns_by_input = [encoder.columns for encoder in preprocessor.categorical_encoders]
        columns_by_input += [
            (encoder.column,) for encoder in preprocessor.numeric_encoders for _ in range(FEATURES_PER_NUMERIC_FIELD)
        ]
        self._field_input_incidence = np.array(
            [[name in columns for columns in columns_by_input] for name in names], dtype=np.float32
        )

    def score_masked(self, queries: Sequence[Query]) -> Floats:
        row_indices: Ints = np.array([query.row_index for query in queries], dtype=int)
        removal_mask = np.zeros((len(queries), len(self._field_input_incidence)), dtype=np.float32)
        query_indices = np.repeat(np.arange(len(queries)), [len(query.masked_indices) for query in queries])
        field_indices = np.fromiter(chain.from_iterable(query.masked_indices for query in queries), int)
        removal_mask[query_indices, field_indices] = 1
        encoded_rows, keep_mask = self._encoded_rows, removal_mask @ self._field_input_incidence == 0
        category_mask, numeric_mask = np.split(keep_mask, [encoded_rows.category_ids.shape[1]], axis=1)
        variants = replace(
            encoded_rows,
            text_indices=tuple(indices[row_indices] for indices in encoded_rows.text_indices),
            category_ids=encoded_rows.category_ids[row_indices] * category_mask,
            numeric_features=encoded_rows.numeric_features[row_indices] * numeric_mask,
            media=tuple((files, file_indices[row_indices]) for files, file_indices in encoded_rows.media),
        )
        output = self._ensemble.predict_outputs(variants, np.arange(len(queries))).outputs[self._outcome.name]
        return self._outcome.compute_scores(self._rows.take(row_indices), output, self._unmasked_output[row_indices])
