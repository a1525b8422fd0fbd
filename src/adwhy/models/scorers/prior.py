"""The scores of another model, as weights over backbone states and over this model's own categories."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import ScorerState, split_columns, split_rows
from adwhy.models.scorers.linear_features import build_linear_features, compute_input_states
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints

STATE_SPACE_FIELDS = {"backbone", "layer_groups", "state_size", "is_fine_tuned"}
"""The fields of `Preprocessor` that determine a text's states. No other field of a prior's preprocessor is copied."""
_CHUNK_ROW_COUNT = 4096


@dataclass(frozen=True)
class StateEncoder:
    """Computes states with a prior's backbone, which need not be the model's."""

    preprocessor: Preprocessor
    """The model's own."""
    state_space: dict[str, Any] | None
    """The prior's `STATE_SPACE_FIELDS`, or None if no text is read."""
    backend: Backend

    @property
    def reads_model_states(self) -> bool:
        """Whether the prior's states are the model's own."""
        return self.state_space == self.preprocessor.model_dump(mode="json", include=STATE_SPACE_FIELDS)

    def compute_states(self, encoded_rows: EncodedRows, row_indices: Ints, *, write_cache: bool = False) -> Floats:
        """Return shape (row_count, text_input_count, state_size)."""
        if self.state_space is None:
            return np.zeros((len(row_indices), len(encoded_rows.text_indices), 0), dtype=np.float32)
        if self.reads_model_states:
            return compute_input_states(encoded_rows, row_indices)
        text_preprocessor = Preprocessor(
            text_inputs=self.preprocessor.text_inputs,
            lexicon=self.preprocessor.lexicon,
            categorical_encoders=(),
            numeric_encoders=(),
            **self.state_space,
        )
        columns = [column for columns in self.preprocessor.text_inputs for column in columns]
        inputs = pl.DataFrame(
            pl.Series(column, [encoded_rows.texts[index] for index in text_indices], pl.String)
            for column, text_indices in zip(columns, encoded_rows.get_text_indices(row_indices).T, strict=True)
        )
        text_rows = text_preprocessor.encode(inputs, self.backend, write_cache=write_cache)
        return compute_input_states(text_rows, np.arange(len(row_indices)))


@dataclass(frozen=True)
class PriorScorer:
    kind: ClassVar[str] = "prior"

    outcome_names: tuple[str, ...]
    state_encoder: StateEncoder
    category_counts: tuple[int, ...]
    """For each categorical field, the number of its categories that have a weight: all or none."""
    centroids: Floats
    """(text_input_count, state_size): the mean states of this model's own training texts."""
    weights: Floats
    """(feature_count, outcome_count), for `build_linear_features`."""

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        chunks = [
            self.score_states(self.state_encoder.compute_states(encoded_rows, chunk), encoded_rows.category_ids[chunk])
            for chunk in split_rows(row_indices, _CHUNK_ROW_COUNT)
        ]
        return split_columns(np.vstack(chunks), dict.fromkeys(self.outcome_names, 1))

    def score_states(self, states: Floats, category_ids: Ints) -> Floats:
        """Return shape (row_count, outcome_count)."""
        features = build_linear_features(states, self.centroids, category_ids, self.category_counts)
        return np.asarray(features @ self.weights, dtype=float)

    def export_state(self) -> ScorerState:
        parameters = {
            "outcome_names": list(self.outcome_names),
            "state_space": self.state_encoder.state_space,
            "category_counts": list(self.category_counts),
        }
        return ScorerState(parameters, {"centroids": self.centroids, "weights": self.weights})

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        return cls(
            tuple(state.parameters["outcome_names"]),
            StateEncoder(spec.preprocessor, state.parameters["state_space"], backend),
            tuple(state.parameters["category_counts"]),
            state.arrays["centroids"],
            state.arrays["weights"],
        )
