"""Batch sampling and early stopping."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from adwhy.training.loop import TrainingLoopConfig, train_network
from adwhy.training.sampler import sample_group_batches


@given(st.lists(st.integers(1, 30), min_size=1, max_size=30), st.integers(0, 100))
def test_batches_cover_rows_once_and_keep_small_groups_intact(sizes, seed):
    group_ids = np.repeat(np.arange(len(sizes)), sizes)
    batches = sample_group_batches(np.arange(len(group_ids)), group_ids, 10, np.random.default_rng(seed))
    assert sorted(np.concatenate(batches)) == list(range(len(group_ids)))
    assert max(map(len, batches)) <= 20
    for group_id in np.flatnonzero(np.array(sizes) <= 10):
        assert sum(group_id in group_ids[batch] for batch in batches) == 1


def test_loop_returns_best_validated_weights():
    network, progress_steps = torch.nn.Linear(1, 1, bias=False), []
    torch.nn.init.zeros_(network.weight)

    def compute_squared_error(network, target):
        return (network.weight.sum() - target) ** 2

    best_network = train_network(
        network,
        compute_squared_error,
        lambda: [5.0] * 2,
        [1.0],
        TrainingLoopConfig(100, 0.05, max_epochs_without_improvement=3),
        progress_steps.append,
    )
    assert best_network.weight.item() == pytest.approx(1, abs=0.06)
    assert 1.1 < network.weight.item() < 2
    assert sum(progress_steps) == pytest.approx(1)
