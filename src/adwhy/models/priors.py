"""Adapt another model to an account's inputs, as its prior."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.data.roles import ColumnRoles
from adwhy.data.vocabulary import fold_name
from adwhy.models.backend import Backend
from adwhy.models.distillation import DistilledText
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import Outcome
from adwhy.models.outcomes.within_group import WithinGroupOutcome
from adwhy.models.scorers.linear_features import compute_centroids
from adwhy.models.scorers.prior import STATE_SPACE_FIELDS, PriorScorer, StateEncoder
from adwhy.models.support_vectors import SupportVectors
from adwhy.models.training_row_hashes import hash_cells, hash_rows
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.fields import CategoricalEncoder
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Bools, Floats

_RELEVANCE_BY_DISTANCE = ((0.2, 0.5), (0.65, 0.2))
"""Interpolation knots: the mean squared z-score of the account's centroid, and the probability of relevance."""
_FIELD_RELEVANCE = 0.5
_RELEVANCE_FACTOR_BY_P_VALUE = ((0.005, 0.05), (1, 0.1))
"""Interpolation knots: the p-value of the prior's own backtest, and the factor of that probability."""
_MAX_CATEGORY_COUNT = 200


@dataclass(frozen=True)
class AdaptedPrior:
    """A prior on an account's creatives. Arrays have a column for each of the account's outcomes."""

    scorer: PriorScorer
    scores: Floats
    """(creative_count, outcome_count)"""
    is_unseen: Bools
    """(creative_count,): whether the prior was not trained on the creative."""
    initial_relevance: dict[str, float]
    """By outcome that the prior predicts, the probability that it is relevant, before any outcome is read."""


def check_prior(prior: FittedModel, roles: ColumnRoles, outcomes: Sequence[Outcome]) -> None:
    """Raise `InputError` if `prior` has nothing to give to a model with these `roles` and `outcomes`."""
    if not isinstance(outcomes[0], WithinGroupOutcome):
        raise InputError(Message("models.prior_for_other_outcome"))
    if not isinstance(prior.metadata.outcomes[0], WithinGroupOutcome):
        raise InputError(Message("models.prior_of_other_outcome"))
    has_text_weights = prior.distilled_text or SupportVectors.from_ensemble(prior.ensemble)
    prior_fields = {fold_name(encoder.column) for encoder in _list_transferable_encoders(prior)}
    if (roles.text and has_text_weights) or prior_fields.intersection(map(fold_name, roles.field)):
        return
    if roles.text and prior.metadata.roles.text:
        raise InputError(Message("models.prior_without_frozen_backbone"))
    raise InputError(
        Message("models.prior_without_shared_inputs", prior_columns=prior.metadata.roles.inputs, columns=roles.inputs)
    )


def adapt_prior(
    prior: FittedModel,
    creatives: Creatives,
    roles: ColumnRoles,
    outcomes: Sequence[Outcome],
    preprocessor: Preprocessor,
    encoded_rows: EncodedRows,
    backend: Backend,
) -> AdaptedPrior:
    """`encoded_rows` are the account's `creatives`, encoded by `preprocessor`."""
    rows = creatives.rows
    distilled = _get_distilled_text(prior) if roles.text else None
    state_space = prior.metadata.preprocessor.model_dump(mode="json", include=STATE_SPACE_FIELDS) if distilled else None
    state_encoder = StateEncoder(preprocessor, state_space, backend)
    states = state_encoder.compute_states(encoded_rows, np.arange(len(rows)), write_cache=True)
    centroids = compute_centroids(states)
    text_weights, relevance = np.zeros((*centroids.shape, len(prior.metadata.outcomes))), _FIELD_RELEVANCE
    input_pairs = _match_text_inputs(preprocessor.text_inputs, prior.metadata.roles.text_inputs) if distilled else {}
    if distilled:
        indices, prior_indices = [*input_pairs], [*input_pairs.values()]
        text_weights[indices] = distilled.weights[prior_indices]
        distance = np.mean(
            ((centroids[indices] - distilled.centroids[prior_indices]) / distilled.stds[prior_indices]) ** 2
        )
        relevance = float(np.interp(distance, *_RELEVANCE_BY_DISTANCE))
    category_weights = [*_compute_category_weights(prior, preprocessor.categorical_encoders)]
    prior_weights = np.vstack([text_weights.reshape(-1, text_weights.shape[2]), *category_weights])

    prior_names = [outcome.name for outcome in prior.metadata.outcomes]
    weights, initial_relevance = np.zeros((len(prior_weights), len(outcomes)), dtype=np.float32), {}
    for index, outcome in enumerate(outcomes):
        if outcome.name in prior_names or index == 0:
            prior_name = outcome.name if outcome.name in prior_names else prior_names[0]
            weights[:, index] = prior_weights[:, prior_names.index(prior_name)]
            p_value = prior.metadata.backtest.outcomes[prior_name].p_value
            initial_relevance[outcome.name] = relevance * float(np.interp(p_value, *_RELEVANCE_FACTOR_BY_P_VALUE))
    outcome_names = tuple(outcome.name for outcome in outcomes)
    scorer = PriorScorer(outcome_names, state_encoder, tuple(map(len, category_weights)), centroids, weights)
    is_seen = (
        _find_seen_texts(prior, rows, roles, states, input_pairs)
        if distilled
        else _find_seen_ads(prior, creatives, roles)
    )
    return AdaptedPrior(scorer, scorer.score_states(states, encoded_rows.category_ids), ~is_seen, initial_relevance)


def _get_distilled_text(prior: FittedModel) -> DistilledText | None:
    if prior.distilled_text is None and (support := SupportVectors.from_ensemble(prior.ensemble)):
        return support.distill_text()
    return prior.distilled_text


def _match_text_inputs(inputs: Sequence[Sequence[str]], prior_inputs: Sequence[Sequence[str]]) -> dict[int, int]:
    """Map indices of `inputs` to those of `prior_inputs`: by name, and the remaining ones in order."""
    names, prior_names = (
        [re.sub(r"\d+$", "", fold_name(columns[0])) for columns in side] for side in (inputs, prior_inputs)
    )
    pairs = {index: prior_names.index(name) for index, name in enumerate(names) if name in prior_names}
    unmatched_indices = (index for index in range(len(names)) if index not in pairs)
    unmatched_prior_indices = (index for index in range(len(prior_names)) if index not in pairs.values())
    return pairs | dict(zip(unmatched_indices, unmatched_prior_indices, strict=False))


def _list_transferable_encoders(prior: FittedModel) -> list[CategoricalEncoder]:
    metadata = prior.metadata
    return [
        encoder
        for encoder in metadata.preprocessor.categorical_encoders
        if not encoder.cross_members and encoder.column not in (metadata.roles.account, *metadata.numeric_fields)
    ]


def _compute_category_weights(prior: FittedModel, encoders: Sequence[CategoricalEncoder]) -> Iterator[Floats]:
    """Yield for each of the account's `encoders` the prior's effects of its categories, shape (count, outcome_count).

    The count is zero for a field of which the prior knows no category. Only the account's own categories are scored,
    so none of the prior's other categories leaves a trace.
    """
    roles = prior.metadata.roles
    prior_encoders = {fold_name(encoder.column): encoder for encoder in _list_transferable_encoders(prior)}
    for encoder in encoders:
        prior_encoder, values = prior_encoders.get(fold_name(encoder.column)), [None, *encoder.frequencies]
        if not (prior_encoder and prior_encoder.frequencies.keys() & values) or len(values) > _MAX_CATEGORY_COUNT:
            yield np.zeros((0, len(prior.metadata.outcomes)))
            continue
        inputs = pl.DataFrame({prior_encoder.column: pl.Series(values, dtype=pl.String)}).with_columns(
            pl.lit(
                "" if column in roles.text else None,
                pl.Float64 if column in prior.metadata.numeric_fields else pl.String,
            ).alias(column)
            for column in roles.inputs
            if column != prior_encoder.column
        )
        outputs = prior.predict_outputs(InputRows(inputs, pl.DataFrame(), roles.field), write_cache=False).outputs
        scores = np.hstack([*outputs.values()])
        yield scores[1:] - scores[0]


def _find_seen_texts(
    prior: FittedModel, rows: InputRows, roles: ColumnRoles, states: Floats, input_pairs: dict[int, int]
) -> Bools:
    """Return whether the prior was trained on every text of a row that it reads, in whatever group or audience."""
    if prior.distilled_text is None and (support := SupportVectors.from_ensemble(prior.ensemble)):
        masks = [support.find_duplicates(states[:, index], prior_index) for index, prior_index in input_pairs.items()]
    else:
        cells_by_column = (rows.inputs[column] for index in input_pairs for column in roles.text_inputs[index])
        masks = [
            np.isin(hash_cells(cells), prior.training_cell_hashes) | (cells == "").to_numpy()
            for cells in cells_by_column
        ]
    return np.asarray(np.all(masks, axis=0))


def _find_seen_ads(prior: FittedModel, creatives: Creatives, roles: ColumnRoles) -> Bools:
    """Without a text, identify a creative by its ad's name. Without that too, a seen group makes all its ads seen."""
    if "ad_name" in creatives.metrics and prior.metadata.roles.ad and len(prior.training_cell_hashes):
        return np.isin(hash_cells(creatives.metrics["ad_name"].fill_null("")), prior.training_cell_hashes)
    rows = creatives.rows
    prior_columns = set(map(fold_name, prior.metadata.roles.within))
    shared_columns = [cells for cells in rows.group_columns if fold_name(cells.name) in prior_columns]
    is_seen = np.isin(hash_rows(rows, roles), prior.training_row_hashes)
    return is_seen | np.isin(hash_cells(shared_columns[-1]), prior.training_cell_hashes) if shared_columns else is_seen
