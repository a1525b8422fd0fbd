"""Each head's loss and divergence match those of its distribution."""

import pytest
import torch
from scipy.optimize import minimize_scalar
from torch.distributions import Bernoulli, Binomial, Categorical, Normal, Poisson, kl_divergence

from adwhy.nn.heads import BinomialHead, HazardHead, LabelHead, NormalHead, PoissonHead

LIKELIHOODS = {
    BinomialHead: lambda link, total, exposure: Binomial(exposure, logits=link).log_prob(total),
    PoissonHead: lambda link, total, exposure: Poisson(exposure * link.exp()).log_prob(total),
    NormalHead: lambda link, total, exposure: Normal(link, exposure**-0.5).log_prob(total / exposure),
}
TARGET = torch.tensor([[12, 900], [40, 1500], [3, 400], [70, 800], [55, 1000], [9, 50]], dtype=torch.float64)
GROUP_IDS = torch.tensor([0, 0, 0, 1, 1, 2])


@pytest.mark.parametrize("head_type", LIKELIHOODS)
def test_head_loss_equals_profile_likelihood(head_type):
    def minimize_loss(score):
        return sum(
            minimize_scalar(
                lambda intercept, group_mask=group_id == GROUP_IDS: (
                    -float(LIKELIHOODS[head_type](score + intercept, *TARGET.T)[group_mask].sum())
                ),
                bounds=(-9, 9),
                options={"xatol": 1e-8},
            ).fun
            for group_id in range(3)
        )

    torch.manual_seed(0)
    first, second = torch.randn(2, 6, dtype=torch.float64) / 2
    losses = [float(head_type(1).compute_loss(score[:, None], TARGET, GROUP_IDS)) for score in (first, second)]
    assert losses[0] - losses[1] == pytest.approx(minimize_loss(first) - minimize_loss(second), abs=1e-3)


@pytest.mark.parametrize("head_type", LIKELIHOODS)
def test_head_gradient_is_zero_for_singleton_or_unobserved_rows(head_type):
    output = torch.tensor([[0.3], [-0.2], [0.1]], dtype=torch.float64, requires_grad=True)
    target = torch.tensor([[5.0, 100], [0, 0], [0, 0]], dtype=torch.float64)
    head_type(1).compute_loss(output, target, torch.tensor([0, 1, 1])).backward()
    assert output.grad.abs().max() < 1e-6


def test_head_divergence_matches_distribution_kl():
    torch.manual_seed(0)
    clean, perturbed = torch.randn(2, 6, 3)
    clean_scores, perturbed_scores, prior = (
        clean[:, :1] - clean[:, 0].mean(),
        perturbed[:, :1],
        torch.tensor([0.2, 0.3, 0.5]).log(),
    )
    mean_target, intercept = torch.tensor([20.0, 1000]), torch.tensor(0.02).logit()
    mean_count = 20 / clean_scores.exp().mean()
    cases = [
        (
            LabelHead(1, prior).compute_divergence(clean, perturbed, mean_target),
            1,
            [Categorical(logits=x + prior) for x in (clean, perturbed)],
        ),
        (
            BinomialHead(1).compute_divergence(clean_scores, perturbed_scores, mean_target),
            1000,
            [Bernoulli(logits=x + intercept) for x in (clean_scores, perturbed_scores)],
        ),
        (
            PoissonHead(1).compute_divergence(clean_scores, perturbed_scores, mean_target),
            1,
            [Poisson(mean_count * x.exp()) for x in (clean_scores, perturbed_scores)],
        ),
        (
            NormalHead(1).compute_divergence(clean_scores, perturbed_scores, mean_target),
            1,
            [Normal(x, 1000**-0.5) for x in (clean_scores, perturbed_scores)],
        ),
        (
            HazardHead(1, prior, torch.eye(3)).compute_divergence(
                clean, perturbed, torch.tensor([0.2, 0.2, 0.1, 0.8, 0.5, 0.3])
            ),
            torch.tensor([1, 0.7, 0.4]),
            [Bernoulli(logits=x + prior) for x in (clean, perturbed)],
        ),
    ]
    for actual, exposure, distributions in cases:
        assert actual.item() == pytest.approx((exposure * kl_divergence(*distributions)).sum().item(), rel=1e-4)
