"""Limits that make `fit` cheaper. By default it trains 13 networks: 2 for each of 4 backtest folds, and 5 more."""

from contextlib import contextmanager

import pytest

from adwhy.training.ensemble_trainer import EnsembleTrainer


@contextmanager
def limit_member_count(member_count):
    """Train at most `member_count` networks for the final ensemble, and one for each backtest fold."""
    choose_member_count = EnsembleTrainer.choose_member_count

    def choose_limited_count(trainer, backtest_member_count=None):
        return 1 if backtest_member_count else min(member_count, choose_member_count(trainer))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EnsembleTrainer, "choose_member_count", choose_limited_count)
        yield


@contextmanager
def use_single_backtest_fold():
    """Backtest on one held-out quarter, as for a large table. The final ensemble still trains on every row."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("adwhy.stats.splits._SINGLE_FOLD_MIN_CREATIVE_COUNT", 1)
        yield
