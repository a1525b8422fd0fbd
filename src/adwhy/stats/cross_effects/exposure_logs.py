"""Cross-effects in a log of exposures, by a Poisson regression with a free level for each user.

    log rate = user + the creative's own trend + sum over earlier exposures of effect x 2 ** (-elapsed / half-life)

Heavy users often respond less and see more, and creatives that launch together age together. The users' levels and
the creatives' trends absorb both, which would otherwise pass for effects.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.cross_effects.estimates import CrossEffects, build_trend_basis

_HALF_LIVES = np.array([0.25, 2, 14])
_KNOT_COUNT, _ITERATION_COUNT = 6, 4
_TREND_PRECISION, _EFFECT_PRECISION = 0.05, 1.0
_MIN_EXPECTED_RESPONSES = 10
"""After the source's exposures. With fewer, the normal approximation fails."""


@dataclass(frozen=True)
class Exposures:
    """Sorted by user and then by time. Arrays have shape (exposure_count,)."""

    user_ids: Ints
    creative_ids: Ints
    days: Floats
    responses: Floats
    creative_count: int

    @cached_property
    def user_starts(self) -> Ints:
        return np.flatnonzero(np.diff(self.user_ids, prepend=-1))

    @cached_property
    def user_lengths(self) -> Ints:
        return np.diff(self.user_starts, append=len(self.user_ids))

    def sum_by_user(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.user_starts))

    def compute_stocks(self, half_life: float) -> Floats:
        """Return the decayed count of the user's earlier exposures, shape (exposure_count, creative_count)."""
        stocks = np.zeros((len(self.days), self.creative_count), dtype=np.float32)
        for position in range(1, int(self.user_lengths.max())):
            indices = self.user_starts[self.user_lengths > position] + position
            earlier = stocks[indices - 1]
            earlier[np.arange(len(indices)), self.creative_ids[indices - 1]] += 1
            stocks[indices] = earlier * 0.5 ** ((self.days[indices] - self.days[indices - 1]) / half_life)[:, None]
        return stocks


def estimate_log_effects(exposures: Exposures) -> CrossEffects:
    """Test each half-life by one Newton step from the model without effects, and then refit with the best ones."""
    count, trends = exposures.creative_count, _build_trends(exposures)
    coefficients: Floats = np.zeros(trends.shape[1])
    for _ in range(_ITERATION_COUNT):
        coefficients, _ = _take_newton_step(exposures, trends, coefficients, 0)
    means, start = _compute_means(exposures, trends @ coefficients), np.append(coefficients, np.zeros(count**2))
    all_stocks = np.array([exposures.compute_stocks(half_life) for half_life in _HALF_LIVES])
    is_target = exposures.creative_ids[:, None] == np.arange(count)

    def build_design(stocks: Floats) -> Floats:
        return np.hstack([trends, (stocks[:, :, None] * is_target[:, None]).reshape(len(stocks), -1)])

    tests = []
    for stocks in all_stocks:
        estimates, errors = _take_newton_step(exposures, build_design(stocks), start, count**2)
        has_support = (stocks.clip(max=1) * means[:, None]).T @ is_target >= _MIN_EXPECTED_RESPONSES
        tests.append(np.where(has_support, (estimates[-(count**2) :] / errors).reshape(count, count), np.nan))
    z_scores = np.array(tests)
    best = np.argmax(np.nan_to_num(np.abs(z_scores)), axis=0)
    design = build_design(np.take_along_axis(all_stocks, best.T[exposures.creative_ids][None], axis=0)[0])
    for _ in range(_ITERATION_COUNT - 1):
        start, errors = _take_newton_step(exposures, design, start, count**2)
    log_ratios, errors = start[-(count**2) :].reshape(count, count), errors.reshape(count, count)
    # A pair must be evident both beside the others' best half-lives and in the test that chose its own.
    test_scores = np.take_along_axis(z_scores, best[None], axis=0)[0]
    scores = np.sign(log_ratios) * np.minimum(np.abs(log_ratios / errors), np.abs(test_scores))
    return CrossEffects(log_ratios, errors, scores, _HALF_LIVES[best], int(np.isfinite(z_scores).sum()))


def _build_trends(exposures: Exposures) -> Floats:
    trends = np.zeros((len(exposures.days), exposures.creative_count, _KNOT_COUNT), dtype=np.float32)
    for creative_id in np.unique(exposures.creative_ids):
        indices = np.flatnonzero(exposures.creative_ids == creative_id)
        basis = build_trend_basis(exposures.days[indices], _KNOT_COUNT)
        trends[indices, creative_id, : basis.shape[1]] = basis
    return trends.reshape(len(trends), -1)


def _compute_means(exposures: Exposures, log_rates: Floats) -> Floats:
    """Spread each user's responses over their exposures, which profiles out the user's level."""
    rates = np.exp(log_rates.clip(-20, 20))
    levels = exposures.sum_by_user(exposures.responses) / exposures.sum_by_user(rates)
    return np.asarray(rates * np.repeat(levels, exposures.user_lengths))


def _take_newton_step(
    exposures: Exposures, design: Floats, coefficients: Floats, effect_count: int
) -> tuple[Floats, Floats]:
    """Return the new coefficients, and the standard errors of the last `effect_count`.

    An error is the larger of the model's and the one clustered by user.
    """
    means = _compute_means(exposures, design @ coefficients.astype(np.float32)).astype(np.float32)
    weighted = design * means[:, None]
    user_sums = exposures.sum_by_user(weighted).astype(float)
    precisions = np.repeat([_TREND_PRECISION, _EFFECT_PRECISION], [len(coefficients) - effect_count, effect_count])
    information = weighted.T @ design - (user_sums.T / exposures.sum_by_user(exposures.responses)) @ user_sums
    covariance = np.linalg.inv(information + np.diag(precisions))
    user_scores = exposures.sum_by_user(design * exposures.responses[:, None].astype(np.float32)) - user_sums
    effect_rows = covariance[len(coefficients) - effect_count :]
    variances = np.maximum(
        np.diag(covariance)[len(coefficients) - effect_count :], ((user_scores @ effect_rows.T) ** 2).sum(axis=0)
    )
    step = covariance @ (user_scores.sum(axis=0) - precisions * coefficients)
    return coefficients + step, np.sqrt(variances)
