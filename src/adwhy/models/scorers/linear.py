"""A linear function of a row's pooled backbone states, words, copy features and fields. It holds weights alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np
from scipy import sparse

from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import ScorerState, split_columns, split_rows
from adwhy.models.scorers.kernels import encode_sparse_fields, join_row_texts
from adwhy.preprocessing.character_ngrams import build_character_ngram_matrix
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints, widen_float16

FeatureBlock: TypeAlias = Floats | sparse.csr_array
_CHUNK_ROW_COUNT = 4096


@dataclass(frozen=True)
class LinearScorer:
    kind: ClassVar[str] = "linear"

    preprocessor: Preprocessor
    outcome_names: tuple[str, ...]
    weights: dict[str, Floats]
    """By block name, shape (feature_count, outcome_count). A block that is absent has no effect."""
    means: dict[str, Floats]
    """For each dense block, the training mean of its features, shape (feature_count,)."""

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        chunks = []
        for chunk in split_rows(row_indices, _CHUNK_ROW_COUNT):
            scores = np.zeros((len(chunk), len(self.outcome_names)))
            for name, weights in self.weights.items():
                block = build_feature_block(name, self.preprocessor, encoded_rows, chunk)
                scores += (center_features(block, self.means[name]) if name in self.means else block) @ weights
            chunks.append(scores)
        return split_columns(np.vstack(chunks), dict.fromkeys(self.outcome_names, 1))

    def export_state(self) -> ScorerState:
        arrays = {f"weights.{name}": array for name, array in self.weights.items()}
        arrays |= {f"means.{name}": array for name, array in self.means.items()}
        return ScorerState({"outcome_names": list(self.outcome_names)}, arrays)

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        weights, means = (
            {name.removeprefix(prefix): state.arrays[name] for name in sorted(state.arrays) if name.startswith(prefix)}
            for prefix in ("weights.", "means.")
        )
        return cls(spec.preprocessor, tuple(state.parameters["outcome_names"]), weights, means)


def iterate_block_names(preprocessor: Preprocessor, *, include_fields: bool) -> Iterator[str]:
    """Yield the names of the feature blocks that the inputs have."""
    if preprocessor.text_inputs:
        yield from ("copy", "lexicon")
    if preprocessor.lexicon.is_japanese:
        yield "characters"
    if preprocessor.backbone and not preprocessor.is_fine_tuned:
        yield "states"
    if include_fields and (preprocessor.categorical_encoders or preprocessor.numeric_encoders):
        yield "categories"
    if include_fields and preprocessor.numeric_encoders:
        yield "numbers"


def build_feature_block(
    name: str, preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints
) -> FeatureBlock:
    """Return shape (row_count, feature_count). In a dense block, the features of an empty text input are NaN."""
    if name == "lexicon":
        return encoded_rows.build_presence_matrix(row_indices, preprocessor.lexicon.size)
    if name == "characters":
        return build_character_ngram_matrix(join_row_texts(encoded_rows, row_indices))
    if name == "categories":
        return encode_sparse_fields(preprocessor, encoded_rows, row_indices)
    if name == "numbers":
        return encoded_rows.numeric_features[row_indices]
    if name == "copy":
        features = encoded_rows.compute_copy_features(row_indices)
    else:
        features = widen_float16(encoded_rows.compute_mean_states(row_indices))
    for columns, text_indices in zip(
        np.split(features, len(preprocessor.text_inputs), axis=1), encoded_rows.text_indices, strict=True
    ):
        columns[~encoded_rows.text_lengths[text_indices[row_indices]].any(axis=1)] = np.nan
    return features


def center_features(features: Floats, means: Floats) -> Floats:
    """Subtract `means`. NaN becomes zero, so that an empty or masked text counts as the average one."""
    centered: Floats = features - means
    centered[np.isnan(centered)] = 0
    return centered
