"""A sparse regression (SuSiE) on words and word-audience pairs.

It is fitted before the networks, which learn its residuals. A network needs thousands of ads to isolate a word that
this regression finds with a hundred.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from adwhy.core.frozen_model import FrozenModel
from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import ScorerState, split_columns, split_rows
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.families import Observations
from adwhy.stats.sparse_regression import fit_sparse_effects

_MAX_FIELD_VALUE_COUNT = 12
_MAX_AUDIENCE_COUNT = 40
_MAX_UNSHRUNK_CREATIVE_COUNT = 3000
_MIN_EFFECT_SIZE = 1e-4
_CHUNK_ROW_COUNT = 32_768


class TermEffects(FrozenModel):
    entries: tuple[tuple[int, int, float], ...] = ()
    """(feature ID, audience index, link-scale effect). Feature 0 is the audience alone; audience 0 is everyone."""

    def compute_offset(self, features: sparse.csr_array, audiences: Floats) -> Floats:
        """Return each row's total effect, shape (row_count,)."""
        if not self.entries:
            return np.zeros(len(audiences))
        feature, audience, effect = map(np.array, zip(*self.entries, strict=True))
        effects = sparse.csr_array((effect, (feature, audience)), shape=(features.shape[1], audiences.shape[1]))
        return np.asarray(np.sum((features @ effects).toarray() * audiences, axis=1))


@dataclass(frozen=True)
class SparseTermScorer:
    kind: ClassVar[str] = "sparse_terms"

    preprocessor: Preprocessor
    effects: dict[str, TermEffects]
    """By outcome name."""

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        chunks = []
        for chunk in split_rows(row_indices, _CHUNK_ROW_COUNT):
            features = encoded_rows.build_presence_matrix(chunk, self.preprocessor.lexicon.size)
            audiences = encode_audiences(self.preprocessor, encoded_rows, chunk)
            chunks.append(
                np.column_stack([effects.compute_offset(features, audiences) for effects in self.effects.values()])
            )
        return split_columns(np.vstack(chunks), dict.fromkeys(self.effects, 1))

    def export_state(self) -> ScorerState:
        return ScorerState({name: effects.model_dump() for name, effects in self.effects.items()})

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        return cls(
            spec.preprocessor, {name: TermEffects.model_validate(value) for name, value in state.parameters.items()}
        )


def encode_audiences(preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints) -> Floats:
    """Return shape (row_count, audience_count): a column of ones, then the one-hot low-cardinality fields.

    An unknown category is encoded as the category frequencies.
    """
    blocks = [np.ones((len(row_indices), 1))]
    for encoder, ids in zip(preprocessor.categorical_encoders, encoded_rows.category_ids[row_indices].T, strict=True):
        category_count = len(encoder.frequencies)
        if (
            1 < category_count <= _MAX_FIELD_VALUE_COUNT
            and sum(block.shape[1] for block in blocks) + category_count <= _MAX_AUDIENCE_COUNT
        ):
            blocks.append(np.vstack([list(encoder.frequencies.values()), np.eye(category_count)])[ids])
    return np.hstack(blocks)


def fit_term_effects(
    observed: Mapping[str, tuple[Ints, Observations]],
    features: sparse.csr_array,
    prior_weights: Floats,
    audiences: Floats,
    *,
    by_audience: bool,
) -> dict[str, TermEffects]:
    """`observed` has each outcome's row indices. A later outcome can reuse a multiple of the first's effects."""
    crossed = features if by_audience else features * (np.arange(features.shape[1]) == 0)
    blocks = [features, *(crossed * audience[:, None] for audience in audiences.T[1:])]
    design = sparse.hstack(blocks, format="csr")
    design.eliminate_zeros()
    # Half of the prior goes to words for everyone, and the audiences share the rest.
    prior = np.kron([1] + [1 / max(1, len(blocks) - 1)] * (len(blocks) - 1), prior_weights)
    prior = prior / prior.sum()
    effects_by_outcome: dict[str, Floats] = {}
    for name, (row_indices, observations) in observed.items():
        if not effects_by_outcome:
            effects_by_outcome[name] = fit_sparse_effects(observations, design[row_indices], prior)
            continue
        main_effects = next(iter(effects_by_outcome.values()))
        extended = sparse.hstack([design, sparse.csr_array((design @ main_effects)[:, None])], format="csr")
        *outcome_effects, multiple = fit_sparse_effects(observations, extended[row_indices], np.append(prior, 1) / 2)
        effects_by_outcome[name] = np.array(outcome_effects) + multiple * main_effects
    # With thousands of ads the networks can learn these words too, and generalize to their synonyms.
    shrinkage = np.clip(_MAX_UNSHRUNK_CREATIVE_COUNT / len(audiences), 0.5, 1)
    return {
        name: _build_term_effects(shrinkage * effects.reshape(len(blocks), -1))
        for name, effects in effects_by_outcome.items()
    }


def _build_term_effects(effects: Floats) -> TermEffects:
    audience, feature = np.nonzero(np.abs(effects) > _MIN_EFFECT_SIZE)
    return TermEffects(
        entries=tuple(zip(feature.tolist(), audience.tolist(), effects[audience, feature].tolist(), strict=True))
    )
