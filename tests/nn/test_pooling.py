"""Masking and conditioning in the pooling layers."""

import pytest
import torch

from adwhy.nn.pooling import POOLING_FACTORIES


@pytest.mark.parametrize("name", POOLING_FACTORIES)
def test_pooling_ignores_padding_and_normalizes_weights(name):
    torch.manual_seed(0)
    pooling, vectors, condition = POOLING_FACTORIES[name](8, 3), torch.randn(3, 5, 8), torch.randn(3, 3)
    mask = torch.arange(5) < torch.tensor([[5], [2], [0]])
    pooled, weights = pooling(vectors, mask, condition)
    assert torch.allclose(pooled[1], pooling(vectors[1:2, :2], mask[1:2, :2], condition[1:2])[0][0], atol=1e-6)
    assert weights.sum(dim=1).tolist() == pytest.approx([1, 1, 0])
    assert not weights[~mask].any()
    assert not pooled[2].any()


def test_attention_depends_on_audience_only_if_conditional():
    torch.manual_seed(0)
    vectors, mask, audiences = (
        torch.randn(1, 6, 8).expand(2, 6, 8),
        torch.ones(2, 6, dtype=torch.bool),
        3 * torch.eye(2),
    )
    weights = {name: POOLING_FACTORIES[name](8, 2)(vectors, mask, audiences)[1] for name in ("conditional", "plain")}
    assert torch.allclose(*weights["plain"])
    assert not torch.equal(*weights["conditional"].argsort(dim=1))
