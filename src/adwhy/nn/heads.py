"""Output heads: each maps the trunk's vector to an outcome and defines that outcome's loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div, softplus

from adwhy.models.outcomes.head_spec import HeadKind, HeadSpec
from adwhy.nn.devices import resolve_loss_dtype


class Head(nn.Linear, ABC):
    """A linear layer initialized to zero, so that an untrained model predicts the average."""

    def __init__(self, input_size: int, output_size: int = 1) -> None:
        super().__init__(input_size, output_size)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    @abstractmethod
    def compute_loss(self, output: Tensor, target: Tensor, group_ids: Tensor) -> Tensor:
        """Return the summed loss of `output`, shape (row_count, output_size). `group_ids` are dense and start at 0."""

    def compute_divergence(self, clean_output: Tensor, perturbed_output: Tensor, mean_target: Tensor) -> Tensor:
        """Return the summed Kullback-Leibler divergence between two outputs, by default of unit normals.

        It needs no labels: each row's exposure is taken from `mean_target`, the mean target of a labeled batch.
        """
        return ((perturbed_output - clean_output) ** 2).sum() / 2


def compute_categorical_divergence(clean_logits: Tensor, perturbed_logits: Tensor) -> Tensor:
    """Return the summed Kullback-Leibler divergence of logits of shape (row_count, label_count)."""
    return kl_div(
        perturbed_logits.log_softmax(dim=1), clean_logits.log_softmax(dim=1), reduction="sum", log_target=True
    )


def compute_bernoulli_divergence(clean_logits: Tensor, perturbed_logits: Tensor) -> Tensor:
    """Return the elementwise Kullback-Leibler divergence."""
    return (
        softplus(perturbed_logits) - softplus(clean_logits) - clean_logits.sigmoid() * (perturbed_logits - clean_logits)
    )


def _compute_group_sums(values: Tensor, group_ids: Tensor) -> Tensor:
    """Return the sum over each row's group, shape (row_count,)."""
    return torch.zeros_like(values).index_add(0, group_ids, values)[group_ids]


def _compute_group_ratios(numerator: Tensor, denominator: Tensor, group_ids: Tensor) -> Tensor:
    return _compute_group_sums(numerator, group_ids) / _compute_group_sums(denominator, group_ids).clamp(min=1e-12)


class BinomialHead(Head):
    """Clicks out of impressions, with a free intercept per group. Target: (clicks, impressions)."""

    def compute_loss(self, output: Tensor, target: Tensor, group_ids: Tensor) -> Tensor:
        clicks, impressions = target.unbind(dim=1)
        score = output[:, 0]
        with torch.no_grad():  # Newton's method. At the optimum, the gradient through the intercept is zero.
            intercept = _compute_group_ratios(clicks, impressions, group_ids).logit(eps=1e-7)
            intercept -= _compute_group_ratios(impressions * score, impressions, group_ids)
            for _ in range(3):
                rate = torch.sigmoid(score + intercept)
                residual = clicks - impressions * rate
                intercept += _compute_group_ratios(residual, impressions * rate * (1 - rate), group_ids).clamp(-2, 2)
        return (impressions * softplus(score + intercept) - clicks * (score + intercept)).sum()

    def compute_divergence(self, clean_output: Tensor, perturbed_output: Tensor, mean_target: Tensor) -> Tensor:
        clicks, impressions = mean_target.unbind()
        dtype = resolve_loss_dtype(clean_output.device)
        clean_output, perturbed_output = clean_output.to(dtype), perturbed_output.to(dtype)
        intercept = (clicks / impressions.clamp(min=1e-12)).logit(eps=1e-7) - clean_output.mean()
        divergence = compute_bernoulli_divergence(clean_output + intercept, perturbed_output + intercept)
        return impressions * divergence.sum()


class PoissonHead(Head):
    """Conversions per click, with a free intercept per group. Target: (conversions, clicks)."""

    def compute_loss(self, output: Tensor, target: Tensor, group_ids: Tensor) -> Tensor:
        conversions, clicks = target.unbind(dim=1)
        score = output[:, 0].clamp(-20, 20)
        average = _compute_group_ratios(clicks * score.exp(), clicks, group_ids).clamp(min=1e-12)
        return (conversions * (average.log() - score)).sum()

    def compute_divergence(self, clean_output: Tensor, perturbed_output: Tensor, mean_target: Tensor) -> Tensor:
        expected_counts = mean_target[0] * len(clean_output) * clean_output.softmax(dim=0)
        log_ratio = (perturbed_output - clean_output).clamp(-20, 20)
        return (expected_counts * (log_ratio.expm1() - log_ratio)).sum()


class NormalHead(Head):
    """A continuous value, with a free intercept per group. Target: (value * weight, weight)."""

    def compute_loss(self, output: Tensor, target: Tensor, group_ids: Tensor) -> Tensor:
        weighted_value, weight = target.unbind(dim=1)
        residual = weighted_value / weight.clamp(min=1e-12) - output[:, 0]
        return (weight * (residual - _compute_group_ratios(weight * residual, weight, group_ids)) ** 2).sum() / 2

    def compute_divergence(self, clean_output: Tensor, perturbed_output: Tensor, mean_target: Tensor) -> Tensor:
        return mean_target[1] * super().compute_divergence(clean_output, perturbed_output, mean_target)


class LogCountHead(Head):
    """The published loss: squared error on the scaled logarithm of a count. Target: (scaled log count,)."""

    def compute_loss(self, output: Tensor, target: Tensor, group_ids: Tensor) -> Tensor:
        return ((output - target) ** 2).sum() / 2


class LabelHead(Head):
    """Outputs one logit per label, which is added to the label's log prior. Target: (label index,)."""

    log_prior: Tensor

    def __init__(self, input_size: int, log_prior: Tensor) -> None:
        super().__init__(input_size, len(log_prior))
        self.register_buffer("log_prior", log_prior, persistent=False)

    def compute_loss(self, output: Tensor, target: Tensor, group_ids: Tensor) -> Tensor:
        return cross_entropy(output + self.log_prior, target[:, 0].long(), reduction="sum")

    def compute_divergence(self, clean_output: Tensor, perturbed_output: Tensor, mean_target: Tensor) -> Tensor:
        return compute_categorical_divergence(clean_output + self.log_prior, perturbed_output + self.log_prior)


class OrdinalHead(LabelHead):
    """For labels in ascending order: the sum of the binary cross-entropies at each ordinal threshold."""

    def compute_loss(self, output: Tensor, target: Tensor, group_ids: Tensor) -> Tensor:
        log_probabilities = (output + self.log_prior).log_softmax(dim=1)
        log_cdf, log_survival = (
            log_probabilities.logcumsumexp(dim=1)[:, :-1],
            log_probabilities.flip(1).logcumsumexp(dim=1).flip(1)[:, 1:],
        )
        is_above = target > torch.arange(log_cdf.shape[1], device=target.device)
        return -torch.where(is_above, log_survival, log_cdf).sum()


class HazardHead(Head):
    """The discrete hazard of each interval. Target: event indicators, then the survived fraction of each interval.

    The logits are `baseline_logits` (interval_count,) plus the output times `time_basis` (output_size, interval_count).
    """

    baseline_logits: Tensor
    time_basis: Tensor

    def __init__(self, input_size: int, baseline_logits: Tensor, time_basis: Tensor) -> None:
        super().__init__(input_size, len(time_basis))
        self.register_buffer("baseline_logits", baseline_logits, persistent=False)
        self.register_buffer("time_basis", time_basis, persistent=False)

    def compute_logits(self, output: Tensor) -> Tensor:
        """Return shape (row_count, interval_count)."""
        return torch.addmm(self.baseline_logits, output.float(), self.time_basis)

    def compute_loss(self, output: Tensor, target: Tensor, group_ids: Tensor | None = None) -> Tensor:
        ended, survived = target.chunk(2, dim=1)
        logits = self.compute_logits(output)
        return ((ended + survived) * softplus(logits) - ended * logits).sum()

    def compute_divergence(self, clean_output: Tensor, perturbed_output: Tensor, mean_target: Tensor) -> Tensor:
        ended, survived = mean_target.chunk(2)
        clean_logits, perturbed_logits = self.compute_logits(clean_output), self.compute_logits(perturbed_output)
        return ((ended + survived) * compute_bernoulli_divergence(clean_logits, perturbed_logits)).sum()


_HEAD_TYPES: dict[HeadKind, Callable[..., Head]] = {
    "binomial": BinomialHead,
    "poisson": PoissonHead,
    "normal": NormalHead,
    "log_count": LogCountHead,
    "label": LabelHead,
    "ordinal": OrdinalHead,
    "hazard": HazardHead,
}


def build_head(spec: HeadSpec, input_size: int) -> Head:
    constants = {name: torch.tensor(array, dtype=torch.float32) for name, array in spec.constants.items()}
    return _HEAD_TYPES[spec.kind](input_size, **constants)
