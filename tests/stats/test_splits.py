import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adwhy.stats.splits import build_backtest_folds, build_grouped_folds, build_time_folds


@given(st.integers(0, 10_000), st.sampled_from([1, 5, 40]))
def test_grouped_folds_partition_rows_and_keep_duplicates_together(seed, group_count):
    rng = np.random.default_rng(seed)
    duplicate_ids = rng.integers(60, size=200)
    folds = build_grouped_folds(duplicate_ids, rng.integers(group_count, size=200), 4, rng)
    assert sorted(np.concatenate([fold.test_indices for fold in folds])) == list(range(200))
    for fold in folds:
        assert len(fold.train_indices) + len(fold.test_indices) == 200
        assert not set(duplicate_ids[fold.train_indices]) & set(duplicate_ids[fold.test_indices])


@given(st.integers(0, 10_000))
def test_time_folds_validate_only_creatives_launched_after_cutoff(seed):
    rng = np.random.default_rng(seed)
    duplicate_ids, days = rng.integers(80, size=200), rng.integers(100, size=200)
    folds = build_time_folds(duplicate_ids, days)
    assert len(folds) == 4
    for fold in folds:
        assert days[fold.test_indices].min() >= fold.cutoff_day
        assert not set(duplicate_ids[fold.test_indices]) & set(duplicate_ids[(days < fold.cutoff_day)])
        assert not set(duplicate_ids[fold.test_indices]) & set(duplicate_ids[fold.train_indices])


def test_grouped_folds_keep_many_small_groups_together():
    group_ids = np.arange(200) // 5
    for fold in build_grouped_folds(np.arange(200), group_ids, 4, np.random.default_rng(0)):
        assert not set(group_ids[fold.train_indices]) & set(group_ids[fold.test_indices])


def test_backtest_falls_back_to_grouped_folds_when_launch_days_coincide():
    days = np.array([0] * 143 + [5] * 8)
    folds = build_backtest_folds(np.arange(151), np.zeros(151, dtype=int), days, np.random.default_rng(0))
    assert [fold.cutoff_day for fold in folds] == [None] * 4


@pytest.mark.parametrize(("last_launch_day", "is_time_split"), [(6, False), (30, True)])
def test_short_export_with_few_launches_is_split_by_group(last_launch_day, is_time_split):
    first_days = np.r_[np.zeros(80, dtype=int), np.linspace(1, last_launch_day, 20).astype(int)]
    folds = build_backtest_folds(np.arange(100), np.zeros(100, dtype=int), first_days, np.random.default_rng(0))
    assert (folds[0].cutoff_day is not None) == is_time_split
