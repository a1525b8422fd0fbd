"""Cross-effects in daily rows: a target's log rate against the other creatives' earlier, decayed impressions.

Only day-to-day changes in a source's delivery identify its effect. The target's own trend, volume and last rate, and
the other creatives' rates on the same day, absorb joint launches, budget shifts toward winners, and market days.
"""

import numpy as np

from adwhy.stats.arrays import Floats
from adwhy.stats.cross_effects.estimates import CrossEffects, build_trend_basis

MIN_DAY_COUNT, MIN_DAILY_CLICKS = 28, 10
_HALF_LIVES = np.array([1.0, 2.0, 4.0])
_DAYS_PER_KNOT, _MIN_DEGREES_OF_FREEDOM = 21, 12
_NOISE_VARIANCE = 0.01


def estimate_daily_effects(impressions: Floats, clicks: Floats) -> CrossEffects:
    """Both arrays have shape (creative_count, day_count). An effect is that of the source's mean delivery."""
    count, day_count = impressions.shape
    expected_clicks = impressions * (clicks.sum(axis=1) / impressions.sum(axis=1))[:, None]
    log_rates = np.log((clicks + 0.5) / (expected_clicks + 0.5))
    is_active = expected_clicks >= MIN_DAILY_CLICKS
    lags = np.subtract.outer(np.arange(day_count), np.arange(day_count))
    estimates = np.full((3, len(_HALF_LIVES), count, count), np.nan)
    for index, half_life in enumerate(_HALF_LIVES):
        kernel = 0.5 ** (lags.clip(0) / half_life) * (lags > 0)
        stocks = impressions @ kernel.T / kernel[-1].sum() / impressions.mean(axis=1, where=impressions > 0)[:, None]
        for target in range(count):
            days = np.flatnonzero(is_active[target, 1:] & is_active[target, :-1]) + 1
            overlaps = is_active[:, days].sum(axis=1) >= MIN_DAY_COUNT - 1
            sources = np.flatnonzero(overlaps & (np.arange(count) != target))
            if not len(sources):
                continue
            controls = [
                build_trend_basis(days.astype(float), 2 + len(days) // _DAYS_PER_KNOT),
                np.median((log_rates * is_active)[sources][:, days], axis=0),
                log_rates[target, days - 1],
                np.log(impressions[target, days]),
                stocks[target, days],
            ]
            if len(days) >= 2 * MIN_DAY_COUNT:
                controls.append(days[:, None] % 7 == np.arange(6))
            design = np.column_stack([*controls, stocks[sources][:, days].T])
            if len(days) - design.shape[1] >= _MIN_DEGREES_OF_FREEDOM:
                weights = 1 / (1 / expected_clicks[target, days] + _NOISE_VARIANCE)
                results = _fit_weighted_regression(design, log_rates[target, days], weights)
                estimates[:, index, sources, target] = results[:, -len(sources) :]
    return CrossEffects.from_best_half_lives(estimates[0], estimates[1], estimates[2], _HALF_LIVES)


def _fit_weighted_regression(design: Floats, outcomes: Floats, weights: Floats) -> Floats:
    """Return the coefficients, the larger of their classical and HC3 errors, and their t statistics as z-scores."""
    design, outcomes = design * np.sqrt(weights)[:, None], outcomes * np.sqrt(weights)
    # The small ridge gives a column that others determine a huge error, where a pseudoinverse would give none.
    covariance = np.linalg.inv(design.T @ design + 1e-4 * np.eye(design.shape[1]))
    projection, degrees_of_freedom = covariance @ design.T, len(outcomes) - design.shape[1]
    coefficients = projection @ outcomes
    residuals, leverages = outcomes - design @ coefficients, (design * projection.T).sum(axis=1)
    variances = np.maximum(
        np.diag(covariance) * max(residuals @ residuals / degrees_of_freedom, 0.1),
        projection**2 @ (residuals / (1 - leverages).clip(0.01)) ** 2,
    )
    squared_scores = (degrees_of_freedom - 0.5) * np.log1p(coefficients**2 / variances / degrees_of_freedom)
    return np.array([coefficients, np.sqrt(variances), np.sign(coefficients) * np.sqrt(squared_scores)])
