"""Turn the interactions that recur in a click model into feature crosses, to train on or to export."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.data.column_conflicts import rename_conflicting_columns
from adwhy.data.creatives import Creatives
from adwhy.data.input_rows import InputRows
from adwhy.data.table import Table
from adwhy.explain.interactions.results import RecurringInteraction
from adwhy.models.backend import Backend
from adwhy.models.ensemble import Ensemble
from adwhy.models.fitted_model import FittedModel
from adwhy.models.mixer_selection import DEFAULT_MIXER
from adwhy.models.outcomes import Outcome
from adwhy.preprocessing.fields import CategoricalEncoder
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.splits import build_backtest_folds
from adwhy.tasks.crosses.field_game import FieldGame
from adwhy.tasks.crosses.glider import run_glider

EXAMINED_ROW_COUNT, MAX_CROSS_FIELD_COUNT = 1000, 100
_DEFAULT_CROSS_COUNT = 10


def fit_crosses(
    preprocessor: Preprocessor, config: ModelConfig, outcomes: Sequence[Outcome], creatives: Creatives, backend: Backend
) -> Preprocessor:
    """Add cross encoders to `preprocessor`. A preliminary model finds them, on rows that the backtest will not test."""
    architecture = config.architecture
    if not architecture.crosses:
        return preprocessor
    _check_field_count(creatives.rows)
    search_creatives = _exclude_backtest_rows(creatives, config.training.seed)
    mixer = architecture.crosses_from or (DEFAULT_MIXER if architecture.mixer == "linear" else architecture.mixer)
    ensemble = _train_search_ensemble(preprocessor, config.replace(mixer=mixer), outcomes, search_creatives, backend)
    interactions = _find_recurring_interactions(
        ensemble, search_creatives.rows, outcomes[0], architecture.crosses, backend
    )
    encoders = (encoder for encoder in _fit_cross_encoders(creatives.rows, interactions) if encoder.frequencies)
    return preprocessor.replace(categorical_encoders=(*preprocessor.categorical_encoders, *encoders))


def list_saved_crosses(preprocessor: Preprocessor) -> tuple[RecurringInteraction, ...]:
    return tuple(
        RecurringInteraction(encoder.columns, encoder.interaction_frequency)
        for encoder in _list_cross_encoders(preprocessor)
    )


def build_cross_columns(
    model: FittedModel, table: Table, cross_count: int | None
) -> tuple[Sequence[RecurringInteraction], pl.DataFrame]:
    """Return the crosses, and the table with a column for each, null where the combination is rare or unknown.

    The crosses are the model's saved ones. If it has none, or given `cross_count`, they are searched for in its
    predictions for the table.
    """
    preprocessor, rows = model.metadata.preprocessor, model.extract_rows(table)
    encoders, interactions = _list_cross_encoders(preprocessor), list_saved_crosses(preprocessor)
    if cross_count or not encoders:
        _check_field_count(rows)
        # The kernel ridge classifier is too slow for so many queries.
        networks = model.ensemble.select_networks()
        interactions = _find_recurring_interactions(
            networks, rows, model.get_outcome(None), cross_count or _DEFAULT_CROSS_COUNT, model.backend
        )
        encoders = _fit_cross_encoders(rows, interactions)
    columns = [_build_cross_column(encoder, rows) for encoder in encoders]
    cells = rename_conflicting_columns(table.cells, {encoder.column for encoder in encoders})
    return interactions, cells.hstack(columns)


def _check_field_count(rows: InputRows) -> None:
    if not 2 <= (count := len(rows.field_names)) <= MAX_CROSS_FIELD_COUNT:
        raise InputError(Message("crosses.invalid_field_count", count=count, max_count=MAX_CROSS_FIELD_COUNT))


def _exclude_backtest_rows(creatives: Creatives, seed: int) -> Creatives:
    rng = np.random.default_rng(seed)
    folds = build_backtest_folds(creatives.duplicate_group_ids, creatives.group_ids, creatives.launch_days, rng)
    test_indices = np.concatenate([fold.test_indices for fold in folds])
    remaining = creatives.take(np.setdiff1d(np.arange(len(creatives)), test_indices))
    if len(remaining) < EXAMINED_ROW_COUNT:
        raise InputError(Message("crosses.too_few_rows", count=len(remaining), min_count=EXAMINED_ROW_COUNT))
    return remaining if folds[0].cutoff_day is None else remaining.truncate_before(folds[0].cutoff_day)


def _train_search_ensemble(
    preprocessor: Preprocessor, config: ModelConfig, outcomes: Sequence[Outcome], creatives: Creatives, backend: Backend
) -> Ensemble:
    from adwhy.training.ensemble_trainer import EnsembleTrainer

    encoded_rows = preprocessor.encode(creatives.rows.inputs, backend)
    trainer = EnsembleTrainer(preprocessor, config, outcomes, encoded_rows, backend)
    member_count = trainer.choose_member_count(2)
    with progress.track_progress(Message("crosses.training_progress"), member_count) as advance:
        return trainer.train_ensemble(creatives, np.arange(len(creatives)), member_count, advance)


def _find_recurring_interactions(
    ensemble: Ensemble, rows: InputRows, outcome: Outcome, max_cross_count: int, backend: Backend
) -> tuple[RecurringInteraction, ...]:
    sample = rows.take(np.random.default_rng(0).permutation(len(rows))[:EXAMINED_ROW_COUNT])
    return tuple(run_glider(FieldGame(ensemble, sample, outcome, backend), max_cross_count))


def _list_cross_encoders(preprocessor: Preprocessor) -> list[CategoricalEncoder]:
    return [encoder for encoder in preprocessor.categorical_encoders if encoder.cross_members]


def _fit_cross_encoders(rows: InputRows, interactions: Sequence[RecurringInteraction]) -> list[CategoricalEncoder]:
    return [
        CategoricalEncoder.fit_cross(rows.inputs.select(interaction.fields), interaction.share)
        for interaction in interactions
    ]


def _build_cross_column(encoder: CategoricalEncoder, rows: InputRows) -> pl.Series:
    keys = encoder.compute_keys(rows.inputs)
    return keys.set(~keys.is_in(list(encoder.frequencies)), None)
