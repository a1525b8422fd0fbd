"""The optimizers match torch's own classes."""

from functools import partial

import pytest
import torch

from adwhy.training.optimizers import AdamW, MomentumSGD


@pytest.mark.parametrize(
    ("optimizer_type", "reference_type"),
    [(AdamW, torch.optim.AdamW), (MomentumSGD, partial(torch.optim.SGD, momentum=0.9))],
)
def test_optimizer_matches_torch_and_skips_missing_gradients(optimizer_type, reference_type):
    actual, expected = ([torch.ones(3, requires_grad=True), torch.ones(2, 2, requires_grad=True)] for _ in range(2))
    optimizers = optimizer_type(actual, 0.1, 0.3), reference_type(expected, 0.1, weight_decay=0.3)
    for step in range(6):
        for parameters, optimizer in zip((actual, expected), optimizers, strict=True):
            parameters[0].grad = torch.arange(3.0) - step
            parameters[1].grad = torch.eye(2) * step if step % 2 else None
            optimizer.step()
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=1e-5)
