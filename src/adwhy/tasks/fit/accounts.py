"""Fit and backtest each account of a table that has several."""

from dataclasses import replace

import numpy as np
import polars as pl

from adwhy.core.results import OutcomeEvaluation
from adwhy.data.creatives import Creatives
from adwhy.models.ensemble import Ensemble
from adwhy.models.outcomes import HeldOutPredictions, Outcome
from adwhy.models.outcomes.within_group import WithinGroupOutcome
from adwhy.models.scorer_fitting import sum_scores
from adwhy.models.scorers.account_departures import MAX_ACCOUNT_CREATIVE_COUNT, fit_account_departures
from adwhy.models.scorers.media_ridge import MediaRidgeScorer
from adwhy.models.scorers.sparse_terms import SparseTermScorer
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Ints, factorize_values
from adwhy.stats.splits import Fold, build_grouped_folds

_MIN_EVALUATED_CREATIVE_COUNT = 3
_FOLD_COUNT = 4
_MIN_TESTED_FRACTION, _MAX_UNTESTED_FRACTION = 0.1, 0.2
"""An account with less than the first fraction tested is untested. Such accounts may hold the second of all ads."""


def build_account_folds(creatives: Creatives, account_column: str | None, rng: np.random.Generator) -> list[Fold]:
    """Build the backtest's folds. They ignore time if the accounts' periods differ so much that many go untested."""
    folds = creatives.build_backtest_folds(rng)
    if account_column is None:
        return folds
    accounts = creatives.rows.inputs[account_column]
    is_tested = np.isin(np.arange(len(creatives)), np.concatenate([fold.test_indices for fold in folds]))
    is_untested = pl.col("is_tested").mean().over("account") < _MIN_TESTED_FRACTION
    untested_fraction = (
        pl.DataFrame({"account": accounts, "is_tested": is_tested}).drop_nulls().select(is_untested.mean())
    )
    if folds[0].cutoff_day is not None and untested_fraction.item() <= _MAX_UNTESTED_FRACTION:
        return folds
    # Each account is split by itself, since one that is a single group would otherwise be held out whole.
    duplicate_ids = factorize_values(creatives.duplicate_group_ids)
    fold_by_duplicate_id = np.full(duplicate_ids.max() + 1, -1)
    for account in accounts.drop_nulls().unique().sort():
        indices = (accounts == account).arg_true().to_numpy()
        account_folds = build_grouped_folds(duplicate_ids[indices], creatives.group_ids[indices], _FOLD_COUNT, rng)
        for fold_id, fold in enumerate(account_folds):
            fold_by_duplicate_id[duplicate_ids[indices[fold.test_indices]]] = fold_id
    fold_ids, has_account = fold_by_duplicate_id[duplicate_ids], accounts.is_not_null().to_numpy()
    return [
        Fold(np.flatnonzero(fold_ids != fold_id), np.flatnonzero((fold_ids == fold_id) & has_account))
        for fold_id in np.unique(fold_ids[has_account])
    ]


def add_account_departures(
    ensemble: Ensemble, account_column: str | None, creatives: Creatives, encoded_rows: EncodedRows, row_indices: Ints
) -> Ensemble:
    """Return `ensemble`, which was trained on `creatives`, with a departure for each account of a rate or a value."""
    outcomes = [outcome for outcome in ensemble.outcomes if isinstance(outcome, WithinGroupOutcome)]
    if account_column is None or not outcomes:
        return ensemble
    field_index = [encoder.column for encoder in ensemble.preprocessor.categorical_encoders].index(account_column)
    indices_by_age = creatives.find_latest_indices(len(creatives))
    account_ids = encoded_rows.category_ids[row_indices[indices_by_age], field_index]
    latest_indices = np.concatenate(
        [
            indices_by_age[account_ids == account_id][-MAX_ACCOUNT_CREATIVE_COUNT:]
            for account_id in np.unique(account_ids)
        ]
    )
    creatives, row_indices = creatives.take(latest_indices), row_indices[latest_indices]
    earlier_scorers = [scorer for scorer in ensemble.scorers if isinstance(scorer, SparseTermScorer | MediaRidgeScorer)]
    scorer = fit_account_departures(
        ensemble.preprocessor,
        field_index,
        encoded_rows,
        row_indices,
        {outcome.name: outcome.extract_observations(creatives) for outcome in outcomes},
        {outcome.name: np.zeros((len(creatives), 1)) for outcome in outcomes}
        | sum_scores(earlier_scorers, encoded_rows, row_indices),
    )
    return replace(ensemble, scorers=(*ensemble.scorers, scorer))


def evaluate_accounts(
    outcome: Outcome, held_out: HeldOutPredictions, account_column: str
) -> dict[str, OutcomeEvaluation]:
    """Evaluate each account's held-out creatives. An account with too few of them is omitted."""
    accounts, evaluations = held_out.creatives.rows.inputs[account_column], {}
    for account in accounts.drop_nulls().unique().sort():
        if len(indices := (accounts == account).arg_true().to_numpy()) >= _MIN_EVALUATED_CREATIVE_COUNT:
            predictions = (values[indices] for values in (held_out.model_effect, held_out.baseline, held_out.predicted))
            model_effect, baseline, predicted = predictions
            account_held_out = HeldOutPredictions(
                held_out.creatives.take(indices), model_effect, baseline, predicted, held_out.is_cross_validated
            )
            evaluations[account] = replace(outcome.evaluate_predictions(account_held_out), calibration=())
    return evaluations
