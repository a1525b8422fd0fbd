"""Repeat purchases: a count model for cohorts, and each customer's share of their cohort's count. Times are days."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from adwhy.stats.arrays import Floats, Ints, compute_group_sum, divide_or_default

_CURVE_GRID = np.array(
    list(product((0, 0.03, 0.07, 0.15, 0.25, 0.4, 0.6, 1), (7, 20, 60, 180, 540), (0.3, 0.6, 1, 2, 4)))
)
"""A curve's rate at an age is floor + (1 - floor) x (1 + age / scale) ** -power."""
_AGE_BIN_DAYS = 14
_COHORT_PRIOR_COUNT, _COHORT_HALF_LIFE = 50, 120
_SHARE_GRID = tuple(product((0.1, 0.2, 0.35, 0.6, 1, 2, 5), (20, 40, 80, 160, 320, 1000)))
DEFAULT_SHARE_SETTINGS = (0.6, 160)
"""The shape of the gamma prior on a customer's rate, and the half-life in days of a purchase's evidence."""


@dataclass(frozen=True)
class PurchaseHistory:
    """Customers with at most one purchase a day, on days from 0 to before `day_count`."""

    first_days: Ints
    cohort_ids: Ints
    """Both have shape (customer_count,). Cohort IDs rise with `first_days`."""
    repeat_customers: Ints
    repeat_days: Ints
    day_count: int

    def truncate(self, day_count: int) -> "PurchaseHistory":
        """Customers are in order of their first day, so those who remain keep their indices."""
        count, is_kept = int(np.searchsorted(self.first_days, day_count)), self.repeat_days < day_count
        repeats = self.repeat_customers[is_kept], self.repeat_days[is_kept]
        return PurchaseHistory(self.first_days[:count], self.cohort_ids[:count], *repeats, day_count)

    def count_arrivals(self) -> Floats:
        """Return the new customers, shape (cohort_count, day_count)."""
        arrivals = np.zeros((self.cohort_ids[-1] + 1, self.day_count))
        np.add.at(arrivals, (self.cohort_ids, self.first_days), 1)
        return arrivals


@dataclass(frozen=True)
class CountModel:
    curve: Floats
    """The purchases a day of a customer of each age."""
    daily_counts: Floats
    """Shape (cohort_count, horizon): the expected repeat purchases on each coming day."""
    log_std: float
    """The uncertainty of the horizon's total that comes from the curve."""


def fit_count_model(history: PurchaseHistory, horizon: int) -> CountModel:
    """Average decay curves by their likelihood, and scale each cohort by its own recent purchases."""
    day_count, arrivals = history.day_count, history.count_arrivals()
    ages = np.arange(day_count + horizon)
    floors, scales, powers = _CURVE_GRID.T[:, :, None]
    curves = (floors + (1 - floors) * (1 + ages / scales) ** -powers) * (ages > 0)
    customers_by_age = np.cumsum(arrivals.sum(axis=0))[::-1]
    repeat_ages = history.repeat_days - history.first_days[history.repeat_customers]
    bin_starts = np.arange(0, day_count, _AGE_BIN_DAYS)
    counts = np.add.reduceat(np.bincount(repeat_ages, minlength=day_count), bin_starts)
    means = np.add.reduceat(curves[:, :day_count] * customers_by_age, bin_starts, axis=1) + 1e-9
    levels = (counts.sum() + 0.5) / means.sum(axis=1, keepdims=True)
    curves, means = curves * levels, means * levels
    log_likelihoods = np.log(means) @ counts
    best_means = means[np.argmax(log_likelihoods)]
    dispersion = max(float(((counts - best_means) ** 2 / (best_means + 1)).sum()) / max(len(counts) - 4, 1), 1.0)
    weights = np.exp((log_likelihoods - log_likelihoods.max()) / dispersion)
    weights /= weights.sum()
    curve = weights @ curves

    daily_counts = np.array([np.convolve(row, curve)[: day_count + horizon] for row in arrivals])
    discounts = 0.5 ** (np.arange(day_count)[::-1] / _COHORT_HALF_LIFE)
    observed = np.bincount(history.cohort_ids[history.repeat_customers], discounts[history.repeat_days], len(arrivals))
    factors = (observed + _COHORT_PRIOR_COUNT) / (daily_counts[:, :day_count] @ discounts + _COHORT_PRIOR_COUNT)
    sums = np.cumsum(curves, axis=1)
    log_totals = np.log((sums[:, horizon:] - sums[:, :day_count]) @ arrivals.sum(axis=0)[::-1])
    log_std = np.sqrt(weights @ (log_totals - weights @ log_totals) ** 2 + dispersion / (counts.sum() + 1))
    return CountModel(curve, daily_counts[:, day_count:] * factors[:, None], float(log_std))


def distribute_counts(history: PurchaseHistory, model: CountModel, settings: tuple[float, float]) -> Floats:
    """Split each cohort's count among its customers by a gamma-Poisson rate that forgets, shape (customer_count,)."""
    (shape, half_life), day_count, horizon = settings, history.day_count, model.daily_counts.shape[1]
    ages, decay = day_count - 1 - history.first_days, 0.5 ** (np.arange(day_count) / half_life)
    observed = np.bincount(history.repeat_customers, decay[day_count - 1 - history.repeat_days], len(ages))
    expected = np.convolve(model.curve[:day_count], decay)[ages]
    sums = np.cumsum(model.curve)
    weights = (shape + observed) / (shape + expected) * (sums[ages + horizon] - sums[ages])
    cohort_weights = compute_group_sum(weights, history.cohort_ids)
    return np.asarray(weights * divide_or_default(model.daily_counts.sum(axis=1), cohort_weights)[history.cohort_ids])


def choose_share_settings(history: PurchaseHistory, model: CountModel, later_counts: Floats) -> tuple[float, float]:
    """Return the settings under which the customers' `later_counts` are most likely."""
    return max(_SHARE_GRID, key=lambda item: later_counts @ np.log(distribute_counts(history, model, item) + 1e-12))
