"""Distribution families for an outcome, with a random effect for each creative.

A creative's true mean differs from its prediction by a random effect, whose standard deviation on the link scale is
`random_effect_std`. So an ad with a million impressions says little more about its words than one with fifty thousand.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betainc, betaln, expit, gammaln, logit, ndtri

from adwhy.stats.arrays import Bools, Floats, Ints, factorize_values

FamilyName = Literal["binomial", "poisson", "normal"]
_MIN_TAIL_PROBABILITY = 1e-6


class Family(ABC):
    is_count: bool = True

    @abstractmethod
    def apply_link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def apply_inverse_link(self, linear_predictor: Floats) -> Floats: ...

    @abstractmethod
    def compute_unit_variance(self, mean: Floats) -> Floats:
        """Return the variance of one trial, which is also the derivative of the mean by the linear predictor."""

    @abstractmethod
    def compute_log_likelihood(
        self, total: Floats, exposure: Floats, mean: Floats, random_effect_std: Floats | float
    ) -> Floats:
        """Return each total's log-likelihood, up to a constant, with the random effect integrated out."""

    def compute_initial_predictor(self, total: Floats, exposure: Floats) -> Floats:
        """Return a finite starting value for the linear predictor."""
        return self.apply_link((total + 0.5) / (exposure + 1))

    def compute_sampling_variance(self, exposure: Floats, mean: Floats) -> Floats:
        """Return the sampling variance on the link scale."""
        return 1 / (exposure * self.compute_unit_variance(mean))


class BinomialFamily(Family):
    """Clicks out of impressions."""

    def apply_link(self, mean: Floats) -> Floats:
        return np.asarray(logit(mean))

    def apply_inverse_link(self, linear_predictor: Floats) -> Floats:
        return np.asarray(expit(np.clip(linear_predictor, -30, 30)))

    def compute_unit_variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def compute_log_likelihood(
        self, total: Floats, exposure: Floats, mean: Floats, random_effect_std: Floats | float
    ) -> Floats:
        alpha, beta = 1 / (random_effect_std**2 * (1 - mean)), 1 / (random_effect_std**2 * mean)
        return np.asarray(betaln(total + alpha, exposure - total + beta) - betaln(alpha, beta))


class PoissonFamily(Family):
    """Conversions per click, which may be fractional and may exceed one."""

    def apply_link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def apply_inverse_link(self, linear_predictor: Floats) -> Floats:
        return np.exp(np.clip(linear_predictor, -30, 30))

    def compute_unit_variance(self, mean: Floats) -> Floats:
        return mean

    def compute_log_likelihood(
        self, total: Floats, exposure: Floats, mean: Floats, random_effect_std: Floats | float
    ) -> Floats:
        shape, expected = random_effect_std**-2, exposure * mean
        gamma_terms = gammaln(total + shape) - gammaln(shape)
        return np.asarray(gamma_terms - shape * np.log1p(expected / shape) - total * np.log1p(shape / expected))


class NormalFamily(Family):
    """A standardized value without sampling error: all of its residual variance is the random effect's."""

    is_count = False

    def apply_link(self, mean: Floats) -> Floats:
        return mean

    def apply_inverse_link(self, linear_predictor: Floats) -> Floats:
        return linear_predictor

    def compute_unit_variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def compute_log_likelihood(
        self, total: Floats, exposure: Floats, mean: Floats, random_effect_std: Floats | float
    ) -> Floats:
        return np.asarray(-0.5 * ((total - mean) / random_effect_std) ** 2 - np.log(random_effect_std))

    def compute_initial_predictor(self, total: Floats, exposure: Floats) -> Floats:
        return total / exposure

    def compute_sampling_variance(self, exposure: Floats, mean: Floats) -> Floats:
        return np.zeros_like(mean)


FAMILIES: dict[FamilyName, Family] = {
    "binomial": BinomialFamily(),
    "poisson": PoissonFamily(),
    "normal": NormalFamily(),
}


@dataclass(frozen=True)
class Observations:
    """One outcome of a set of creatives. Every array has shape (creatives,)."""

    family: Family
    total: Floats
    exposure: Floats
    """Positive: impressions, clicks, or 1 for a value."""
    group_ids: Ints
    """Comparison groups, numbered consecutively from 0."""
    explicit_weights: Floats | None = None
    """The user's row weights, if any."""

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.total)) if self.explicit_weights is None else self.explicit_weights

    @property
    def rate(self) -> Floats:
        return self.total / self.exposure

    def select_rows(self, row_selector: Bools | Ints) -> "Observations":
        group_ids = factorize_values(self.group_ids[row_selector])
        return Observations(
            self.family, self.total[row_selector], self.exposure[row_selector], group_ids, self.weights[row_selector]
        )

    def tile_rows(self, copy_count: int) -> "Observations":
        """Concatenate copies of the rows, each with its own groups."""
        group_offsets = np.arange(copy_count)[:, None] * (self.group_ids.max(initial=-1) + 1)
        total, exposure, weights = (np.tile(values, copy_count) for values in (self.total, self.exposure, self.weights))
        return Observations(self.family, total, exposure, (group_offsets + self.group_ids).ravel(), weights)

    def compute_normal_scores(self, linear_predictor: Floats, random_effect_std: float) -> Floats:
        """Return each count's mid-p quantile as a z-score, under a gamma random effect (after Dunn and Smyth 1996)."""
        shape, expected = random_effect_std**-2, self.exposure * self.family.apply_inverse_link(linear_predictor)
        lower, upper = (
            betainc(shape, np.maximum(self.total + step, 1e-12), shape / (shape + expected)) for step in (0, 1)
        )
        return np.asarray(ndtri(np.clip((lower + upper) / 2, _MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY)))

    def compute_working_residuals(
        self, linear_predictor: Floats, random_effect_std: Floats | float
    ) -> tuple[Floats, Floats]:
        """Return each creative's working residual from `linear_predictor`, on the link scale, and its precision."""
        mean = self.family.apply_inverse_link(linear_predictor)
        precision = self.weights / (random_effect_std**2 + self.family.compute_sampling_variance(self.exposure, mean))
        return (self.rate - mean) / self.family.compute_unit_variance(mean), precision
