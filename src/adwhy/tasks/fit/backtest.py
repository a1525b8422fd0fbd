"""Backtest a model on creatives that are held out from training."""

from dataclasses import replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.core.results import Backtest
from adwhy.data.creatives import Creatives
from adwhy.data.history import epoch_day_to_date
from adwhy.models.outcomes import AnyOutcome, HeldOutPredictions
from adwhy.models.priors import AdaptedPrior
from adwhy.tasks.fit.accounts import add_account_departures, build_account_folds, evaluate_accounts
from adwhy.tasks.fit.prior_stacking import build_prior_stackers

if TYPE_CHECKING:
    from adwhy.training.ensemble_trainer import EnsembleTrainer

_MAX_MEMBER_COUNT = 2
"""Fewer than the final model has, which makes the backtest fast and slightly pessimistic."""


def run_backtest(
    trainer: "EnsembleTrainer",
    outcomes: list[AnyOutcome],
    creatives: Creatives,
    account_column: str | None = None,
    prior: AdaptedPrior | None = None,
) -> tuple[Backtest, list[AnyOutcome]]:
    """Return the backtest, and the outcomes that it has calibrated."""
    rng = np.random.default_rng(trainer.config.training.seed)
    folds = build_account_folds(creatives, account_column, rng)
    member_count = trainer.choose_member_count(_MAX_MEMBER_COUNT)
    creative_ids = creatives.metrics["creative"].to_numpy()
    fold_predictions: dict[str, list[HeldOutPredictions]] = {outcome.name: [] for outcome in outcomes}
    stackers = build_prior_stackers(prior, outcomes, creatives) if prior else {}
    stacked_predictions: dict[str, list[HeldOutPredictions]] = {name: [] for name in stackers}
    with progress.track_progress(Message("fit.progress_backtesting"), member_count * len(folds)) as advance:
        for fold in folds:
            train_creatives = creatives.take(fold.train_indices)
            if fold.cutoff_day is not None:
                train_creatives = train_creatives.truncate_before(fold.cutoff_day)
            row_indices = np.searchsorted(creative_ids, train_creatives.metrics["creative"].to_numpy())
            ensemble = trainer.train_ensemble(train_creatives, row_indices, member_count, advance)
            ensemble = add_account_departures(
                ensemble, account_column, train_creatives, trainer.encoded_rows, row_indices
            )
            outputs = ensemble.predict_outputs(trainer.encoded_rows, fold.test_indices).outputs
            fold_creatives = creatives.take(fold.test_indices)
            for outcome in ensemble.fit_intercepts(outcomes, train_creatives, trainer.encoded_rows, row_indices):
                fold_predictions[outcome.name].append(outcome.predict_held_out(fold_creatives, outputs[outcome.name]))
            train_outputs = ensemble.predict_outputs(trainer.encoded_rows, row_indices).outputs if stackers else {}
            for name, stacker in stackers.items():
                stacked_predictions[name].append(
                    stacker.predict_fold(
                        train_creatives, row_indices, train_outputs[name], fold.test_indices, outputs[name]
                    )
                )
    test_indices, cutoff_day = np.concatenate([fold.test_indices for fold in folds]), folds[0].cutoff_day
    pool_predictions = partial(
        _pool_fold_predictions, creatives.take(test_indices), is_cross_validated=cutoff_day is None and len(folds) > 1
    )
    held_out = {name: pool_predictions(predictions) for name, predictions in fold_predictions.items()}
    test_start_date = None if cutoff_day is None else epoch_day_to_date(cutoff_day)
    backtest, calibrated = summarize_backtest(
        outcomes, held_out, fold_count=len(folds), test_start_date=test_start_date, creative_count=len(creatives)
    )
    for name, stacker in stackers.items():
        stacked = stacker.summarize_backtest(test_indices, held_out[name], pool_predictions(stacked_predictions[name]))
        backtest, held_out[name] = stacked.update_backtest(backtest), stacked.held_out
        calibrated = [stacked.outcome if outcome.name == name else outcome for outcome in calibrated]
    accounts = evaluate_accounts(outcomes[0], held_out[outcomes[0].name], account_column) if account_column else {}
    return replace(backtest, accounts=accounts), calibrated


def summarize_backtest(
    outcomes: list[AnyOutcome],
    held_out_predictions: dict[str, HeldOutPredictions],
    *,
    fold_count: int,
    test_start_date: date | None,
    creative_count: int,
) -> tuple[Backtest, list[AnyOutcome]]:
    """Return the same as `run_backtest`, from each outcome's held-out predictions."""
    calibrated = [outcome.calibrate_outcome(held_out_predictions[outcome.name]) for outcome in outcomes]
    backtest = Backtest(
        outcomes={
            outcome.name: outcome.evaluate_predictions(held_out_predictions[outcome.name]) for outcome in outcomes
        },
        split="grouped" if test_start_date is None else "time",
        folds=fold_count,
        tested_from=test_start_date,
        creatives=creative_count,
        shrinkage={outcome.name: outcome.shrinkage for outcome in calibrated},
    )
    return backtest, calibrated


def _pool_fold_predictions(
    test_creatives: Creatives, fold_predictions: list[HeldOutPredictions], *, is_cross_validated: bool
) -> HeldOutPredictions:
    return HeldOutPredictions(
        test_creatives,
        model_effect=np.concatenate([fold.model_effect for fold in fold_predictions]),
        baseline=np.concatenate([fold.baseline for fold in fold_predictions]),
        predicted=np.concatenate([fold.predicted for fold in fold_predictions]),
        is_cross_validated=is_cross_validated,
    )
