"""Each account's departure from the effects that all accounts share, as weights over states and categories."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import ScorerState, split_columns, split_rows
from adwhy.models.scorers.linear_features import build_linear_features, compute_centroids, compute_input_states
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.departures import AccountRegression, fit_departures
from adwhy.stats.families import Observations
from adwhy.stats.group_intercepts import compute_comparable_mask

MAX_ACCOUNT_CREATIVE_COUNT = 1500
"""Time grows with the cube of the number of creatives that an account's departure is fitted to."""
_MIN_COMPARABLE_CREATIVE_COUNT = 6
_MAX_CATEGORY_COUNT = 200
_CHUNK_ROW_COUNT = 4096


@dataclass(frozen=True)
class AccountDepartureScorer:
    kind: ClassVar[str] = "account_departures"

    outcome_names: tuple[str, ...]
    account_field_index: int
    """The index of the account among the categorical fields."""
    category_counts: tuple[int, ...]
    centroids: Floats
    """(text_input_count, state_size)"""
    weights: Floats
    """(account_count + 1, feature_count, outcome_count), by category ID. An unknown account, ID 0, has zeros."""
    intercepts: Floats
    """(account_count + 1, outcome_count): make each account's mean departure zero."""

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        account_ids = encoded_rows.category_ids[row_indices, self.account_field_index]
        scores = self.intercepts[account_ids].astype(float)
        for account_id in np.unique(account_ids[account_ids > 0]):
            for chunk in split_rows(np.flatnonzero(account_ids == account_id), _CHUNK_ROW_COUNT):
                states = compute_input_states(encoded_rows, row_indices[chunk])
                category_ids = encoded_rows.category_ids[row_indices[chunk]]
                features = build_linear_features(states, self.centroids, category_ids, self.category_counts)
                scores[chunk] += features @ self.weights[account_id]
        return split_columns(scores, dict.fromkeys(self.outcome_names, 1))

    def export_state(self) -> ScorerState:
        parameters = {
            "outcome_names": list(self.outcome_names),
            "account_field_index": self.account_field_index,
            "category_counts": list(self.category_counts),
        }
        arrays = {"centroids": self.centroids, "weights": self.weights, "intercepts": self.intercepts}
        return ScorerState(parameters, arrays)

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        return cls(
            tuple(state.parameters["outcome_names"]),
            int(state.parameters["account_field_index"]),
            tuple(state.parameters["category_counts"]),
            *(state.arrays[name] for name in ("centroids", "weights", "intercepts")),
        )


def fit_account_departures(
    preprocessor: Preprocessor,
    account_field_index: int,
    encoded_rows: EncodedRows,
    row_indices: Ints,
    observed: Mapping[str, tuple[Ints, Observations]],
    offsets: Scores,
) -> AccountDepartureScorer:
    """`observed` has each outcome's indices into `row_indices`. `offsets` precede the shared regression."""
    counts = [len(encoder.frequencies) for encoder in preprocessor.categorical_encoders]
    account_count, counts[account_field_index] = counts[account_field_index], 0
    category_counts = tuple(count if count <= _MAX_CATEGORY_COUNT else 0 for count in counts)
    states, category_ids = compute_input_states(encoded_rows, row_indices), encoded_rows.category_ids[row_indices]
    centroids, account_ids = compute_centroids(states), category_ids[:, account_field_index]
    features = build_linear_features(states, centroids, category_ids, category_counts)
    # The states together get the variance of a few fields.
    scale = np.ones(features.shape[1], dtype=np.float32)
    scale[: centroids.size] = 1 / (np.maximum(features[:, : centroids.size].std(axis=0), 1e-2) * centroids.size**0.5)
    weights = np.zeros((account_count + 1, features.shape[1], len(observed)), dtype=np.float32)
    intercepts = np.zeros((account_count + 1, len(observed)), dtype=np.float32)
    for outcome_index, (name, (observed_indices, observations)) in enumerate(observed.items()):
        is_comparable, regressions = compute_comparable_mask(observations), {}
        for account_id in range(1, account_count + 1):
            mask = is_comparable & (account_ids[observed_indices] == account_id)
            if len(indices := observed_indices[mask]) >= _MIN_COMPARABLE_CREATIVE_COUNT:
                regressions[account_id] = AccountRegression.from_observations(
                    observations.select_rows(mask), offsets[name][indices, 0], features[indices] * scale
                )
        for account_id, scaled_weights in zip(regressions, fit_departures([*regressions.values()]), strict=True):
            weights[account_id, :, outcome_index] = account_weights = scale * scaled_weights
            intercepts[account_id, outcome_index] = -features[account_ids == account_id].mean(axis=0) @ account_weights
    return AccountDepartureScorer(tuple(observed), account_field_index, category_counts, centroids, weights, intercepts)
