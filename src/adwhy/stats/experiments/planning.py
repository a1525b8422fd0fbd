"""Design a test before it runs: which candidates to include, and how much traffic `rank_arms` will need."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from adwhy.stats.arrays import Floats
from adwhy.stats.experiments.sequential import compute_planned_critical_z
from adwhy.stats.experiments.verdicts import FALSE_WINNER_RATE
from adwhy.stats.families import Family

POWER = 0.8
MIN_DAY_COUNT = 7
"""A test covers whole weeks, since weekdays differ."""
_MAX_NOISE_SHARE = 0.5
"""The share of an arm's allowed variance that daily noise may take. More days reduce it, and more traffic does not."""
_SAMPLE_COUNT = 2000
_NORMAL_QUANTILES = ndtri((np.arange(200) + 0.5) / 200)


@dataclass(frozen=True)
class ExperimentSize:
    exposure_per_arm: float
    day_count: int | None
    """None without daily noise, where any duration serves."""


def compute_allowed_variance(difference: float, arm_count: int) -> float:
    """Return each arm's variance at which an arm that is `difference` above all others wins with probability `POWER`.

    It must beat every rival in the final analysis of a planned test. Given its own error, those are independent events.
    """
    critical_z = compute_planned_critical_z(np.ones(1), np.array([FALSE_WINNER_RATE / 2]))[0]
    low, high = 0.0, 20.0
    for _ in range(30):
        distance = (low + high) / 2
        power = np.mean(ndtr(distance + _NORMAL_QUANTILES - critical_z * math.sqrt(2)) ** (arm_count - 1))
        low, high = (distance, high) if power < POWER else (low, distance)
    return (difference / high) ** 2


def compute_experiment_size(
    family: Family, base_rate: float, lift: float, arm_count: int, daily_noise_std: float
) -> ExperimentSize:
    """Return the size at which an arm whose rate is `base_rate * (1 + lift)` beats the others, at `base_rate`.

    `daily_noise_std` is the standard deviation of an arm's daily rate on the link scale.
    """
    rates = np.array([base_rate, base_rate * (1 + lift)])
    variance = compute_allowed_variance(float(np.diff(family.apply_link(rates))[0]), arm_count)
    day_count = None
    if daily_noise_std:
        day_count = MIN_DAY_COUNT * math.ceil(daily_noise_std**2 / (_MAX_NOISE_SHARE * variance) / MIN_DAY_COUNT)
        variance -= daily_noise_std**2 / day_count
    return ExperimentSize(float(family.compute_sampling_variance(np.ones(2), rates).mean() / variance), day_count)


def select_informative_arms(
    means: Floats, covariance: Floats, noise_variance: float, max_count: int
) -> tuple[list[int], float]:
    """Greedily add the arms that most raise the expected value of the choice that is made after the test.

    `means`, shape (candidates,), and `covariance` are the normal prior of the true effects. Candidate 0 is the control,
    which every test has. The choice may be an untested candidate, so a result is also worth what it says about similar
    ones (the knowledge gradient, Frazier et al. 2009). Return the other arms, and that expected value.
    """
    rng = np.random.default_rng(0)
    posterior_means, selected_indices = np.tile(means, (_SAMPLE_COUNT, 1)).astype(np.float32), list[int]()
    for _ in range(1 + min(max_count, len(means) - 1)):
        # Row `i` is every posterior mean's shift per standard deviation of surprise in the result of arm `i`.
        shifts = (covariance / np.sqrt(covariance.diagonal() + noise_variance)[:, None]).astype(np.float32)
        surprises = ndtri((rng.permutation(_SAMPLE_COUNT)[:, None] + 0.5) / _SAMPLE_COUNT).astype(np.float32)
        values = {
            index: (posterior_means + surprises * shifts[index]).max(axis=1).mean()
            for index in (range(len(means)) if selected_indices else [0])
            if index not in selected_indices
        }
        selected_indices.append(best_index := max(values, key=values.__getitem__))
        posterior_means += surprises * shifts[best_index]
        covariance = covariance - np.outer(shifts[best_index], shifts[best_index])
    return selected_indices[1:], float(posterior_means.max(axis=1).mean())


def estimate_best_probabilities(means: Floats, covariance: Floats) -> Floats:
    """Return each arm's probability of having the highest true effect, shape (arms,)."""
    samples = np.random.default_rng(0).multivariate_normal(means, covariance, 5 * _SAMPLE_COUNT)
    return np.bincount(samples.argmax(axis=1), minlength=len(means)) / len(samples)
