"""The evidence that a window's rate differs from the rate before it."""

import numpy as np

from adwhy.stats.arrays import Floats, Ints, divide_or_default
from adwhy.stats.incidents.inputs import DetectorSettings
from adwhy.stats.rate_series import compute_log_likelihood_term

_ROW_OVERDISPERSION = 0.01
"""The relative daily variance that rows are weighted by, so that one large row does not decide a group's ratio."""
_PRIOR_DAY_COUNT = 4
_MIN_VARIANCE = 0.04**2
_MIN_PERSISTENT_SHARE = 0.25
_MAX_AMOUNT_ERROR = 1.2
_MIN_AMOUNT_RATIO = 0.05
"""An amount has no sampling noise, so without a floor, any day without spend would be infinitely unlikely."""


def compare_windows(
    event_sums: Floats,
    exposure_sums: Floats,
    bounds: tuple[Ints, Ints, Ints],
    first_starts: Ints,
    settings: DetectorSettings,
) -> tuple[Floats, Floats]:
    """Return each row's observed and expected events, whose sums give the Mantel-Haenszel rate ratio.

    Each row is compared with itself, so a shift of exposure between rows changes nothing. The sums are running sums,
    and `bounds` are indices into them: the baseline's start, the window's start and its end. A row counts in windows
    from its `first_starts` on.
    """
    baseline_starts, starts, ends = bounds
    earlier_events, earlier_exposure = event_sums[starts], exposure_sums[starts]
    exposure = exposure_sums[ends] - earlier_exposure
    baseline_exposure = earlier_exposure - exposure_sums[baseline_starts]
    scales = ((starts[..., None] >= first_starts) & (exposure > 0)) / (exposure + baseline_exposure + 1e-12)
    observed = (event_sums[ends] - earlier_events) * baseline_exposure * scales
    expected = (earlier_events - event_sums[baseline_starts]) * exposure * scales
    if settings.is_amount:
        return observed, expected
    day_counts = ((ends - starts) / settings.day_length).clip(1)[..., None]
    weights = 1 / (1 + expected * (_ROW_OVERDISPERSION / day_counts))
    return observed * weights, expected * weights


def compute_scores(observed: Floats, expected: Floats, variances: Floats, settings: DetectorSettings) -> Floats:
    """Return half the deviance, or 0 where the ratio is within `settings.max_ratio` of 1.

    Counts are negative binomial, and amounts are log-normal.
    """
    is_shifted = (observed < settings.max_ratio * expected) | (settings.max_ratio * observed > expected)
    if settings.is_amount:
        return np.asarray(is_shifted * _compute_log_ratios(observed, expected) ** 2 / (2 * variances))
    shapes = 1 / variances
    scores = compute_log_likelihood_term(observed, expected)
    scores -= compute_log_likelihood_term(observed + shapes, expected + shapes)
    return np.asarray(scores * (is_shifted & (expected > 0)))


def _compute_log_ratios(observed: Floats, expected: Floats) -> Floats:
    return np.asarray(np.log(divide_or_default(observed, expected, 1).clip(_MIN_AMOUNT_RATIO, 1 / _MIN_AMOUNT_RATIO)))


class NoiseModel:
    """Each scope's noise beyond sampling, learned from its earlier one-period errors.

    The errors' autocovariance is the part that a longer window does not average out, which includes any trend.
    """

    def __init__(self, period_count: int, scope_count: int, settings: DetectorSettings) -> None:
        self._settings = settings
        self._errors, self._weights, self._priors = np.zeros((3, period_count + 1, scope_count))
        self._sums = np.zeros((period_count + 1, 4, scope_count))

    def record_errors(
        self, first_index: int, observed: Floats, expected: Floats, concentrations: Floats, *, is_repeat: bool
    ) -> None:
        """Replace the errors from `first_index` on. `concentrations` are Herfindahl indices of the scopes' rows."""
        current = slice(first_index + 1, first_index + 1 + len(observed))
        previous = slice(current.start - 1, current.stop - 1)
        priors = self._settings.shared_std**2 + self._settings.row_std**2 * concentrations
        sampling_variances = 1 / (expected + 1e-9)
        errors = np.minimum(divide_or_default(observed, expected, 1) - 1, 1 + 3 * np.sqrt(sampling_variances))
        if self._settings.is_amount:
            errors = _compute_log_ratios(observed, expected).clip(-_MAX_AMOUNT_ERROR, _MAX_AMOUNT_ERROR)
        if is_repeat and self._settings.is_amount:  # Bursts recur, so an incident's own error still counts as noise.
            errors[0] = self._errors[current.start]
        weights = 2 * priors / (2 * priors + sampling_variances) * (expected > 0)
        self._errors[current], self._weights[current], self._priors[current] = errors, weights, priors
        pair_weights = weights * self._weights[previous]
        terms = (
            weights**2 * (errors**2 - sampling_variances),
            weights**2,
            pair_weights * errors * self._errors[previous],
            pair_weights,
        )
        self._sums[current] = self._sums[first_index] + np.cumsum(np.stack(terms, axis=1), axis=0)

    def compute_variances(self, starts: Ints, ends: Ints, scopes: slice = slice(None)) -> Floats:
        """Return the relative variance of each window's rate, from the errors before it. Scopes are a new last axis."""
        settings, sums = self._settings, self._sums[..., scopes]
        window_sums = sums[starts] - sums[(starts - settings.noise_history_length).clip(0)]
        squares, counts, products, pair_counts = np.moveaxis(window_sums, -2, 0)
        # The prior is that of a day's noise, which all the hours of a day share.
        prior_count = _PRIOR_DAY_COUNT * settings.day_length
        priors = self._priors[ends, scopes] * prior_count
        persistent_share = _MIN_PERSISTENT_SHARE if settings.day_length == 1 else 1
        variances = ((priors + squares) / (prior_count + counts)).clip(_MIN_VARIANCE)
        covariances = (persistent_share * priors + products) / (prior_count + pair_counts)
        covariances = covariances.clip(_MIN_PERSISTENT_SHARE * variances, variances)
        lengths = (ends - starts).clip(1)[..., None]
        # A trend's error grows with the distance between the centers of the window and the baseline.
        trend_factors = (settings.baseline_length + lengths) / (settings.baseline_length + 1)
        estimation_factors = 1 + prior_count / (2 * prior_count + counts)
        return np.asarray(((variances - covariances) / lengths + covariances * trend_factors) * estimation_factors)
