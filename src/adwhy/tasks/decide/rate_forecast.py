"""Forecast each ad's conversions per unit of spend over the next week, tuned on the account's past.

A forecast is made at the end of every day. Its weights, drift and variance are learned only from the outcomes that were
known on that day, so past forecasts are an honest replay.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.decide.candidates import PooledRatio, generate_candidates
from adwhy.tasks.decide.evidence import Evidence
from adwhy.tasks.decide.pooling import discount_days, sum_window
from adwhy.tasks.decide.results import HORIZON_DAYS, ForecastHyperparameters

_MAX_LEARNING_AD_COUNT = 400
"""The few hyperparameters are learned as well from a sample of a large account."""
_MAX_STORED_CELL_COUNT = 1_000_000
"""With more ads times days, the candidates are generated twice, so that few are in memory at once."""
_DAILY_RATE_VARIANCE = 0.1
"""Of the negative binomial that scores a day's count. Under a Poisson score, one surprising ad would choose for all."""
_TEMPERATURE = 4.0 * HORIZON_DAYS
"""Divides the log-likelihood: each day is scored against seven forecasts, and an ad's errors persist over days."""
_DRIFT_PRIOR_PRECISION = np.array([100.0, 900.0]) * HORIZON_DAYS
"""Of the log drift's intercept, and of its slope in the log of an ad's daily conversions."""
_DRIFT_HALF_LIFE_DAYS, _MAX_LOG_DRIFT = 14.0, 0.3
_VARIANCE_PRIOR, _VARIANCE_PRIOR_PRECISION = np.array([1.0, 0.01]), np.array([4.0, 2000.0])
"""Of the factor on the posterior variance, and of the variance that a rate gains within the week."""
_VARIANCE_RANGE = np.array([0.25, 0.001]), np.array([5.0, 1.0])
_MAX_SQUARED_RESIDUAL, _DISPERSION_PRIOR_PAIR_COUNT = 16.0, 20.0
_LAG_RELATIVE_ERROR, _LAG_DAYS = 0.2, 3
"""The share of the last days' conversions that is still to come is itself an estimate."""
_ORDER_VALUE_HALF_LIFE_DAYS, _ORDER_VALUE_PRIOR_COUNT, _ORDER_VALUE_VARIANCE = 14.0, 3.0, 0.5
"""The last is the squared coefficient of variation of one order's value."""


@dataclass(frozen=True)
class RateForecast:
    """Arrays have shape (ad_count, day_count): the forecast made at the end of each day."""

    rate: Floats
    """The expected conversions per unit of spend."""
    log_variance: Floats
    """Of the true rate."""
    dispersion: Floats
    """The variance of a count over its mean, shape (day_count,)."""
    hyperparameters: ForecastHyperparameters


def forecast_rates(evidence: Evidence, prior_factors: Floats | None = None) -> RateForecast:
    """`prior_factors`, shape (ad_count,), are a creative model's ratios of each ad's rate to its ad set's."""
    stored_candidates = (
        list(generate_candidates(evidence, prior_factors)) if evidence.spend.size <= _MAX_STORED_CELL_COUNT else None
    )
    sample = _sample_ads(evidence.spend)
    conversions, exposure = evidence.conversions[sample], evidence.exposure[sample]
    candidates = [
        replace(candidate, rate=candidate.rate[sample], log_variance=candidate.log_variance[sample])
        for candidate in stored_candidates or generate_candidates(evidence, prior_factors)
    ]
    weights = _learn_weights(np.stack([candidate.rate for candidate in candidates]), conversions, exposure)
    log_rate, posterior_variance = np.zeros((2, *evidence.spend.shape), dtype=np.float32)
    full_candidates = stored_candidates or generate_candidates(evidence, prior_factors)
    for weight, candidate in zip(weights.astype(np.float32), full_candidates, strict=True):
        log_rate += weight * np.log(candidate.rate)
        posterior_variance += weight * candidate.log_variance
    rate = np.exp(log_rate)
    drift = _learn_drift(rate, evidence, sample)
    rate *= drift
    dispersion = _estimate_dispersion(conversions, exposure)
    factor, gained_variance = _learn_variance(
        rate[sample], posterior_variance[sample], conversions, exposure, dispersion
    )
    hyperparameters = ForecastHyperparameters(
        half_life_days=float(np.exp(weights[:, -1] @ np.log([candidate.half_life_days for candidate in candidates]))),
        prior_conversions=float(np.exp(weights[:, -1] @ np.log([candidate.prior_count for candidate in candidates]))),
        early_evidence_weight=float(weights[:, -1] @ [candidate.signal is not None for candidate in candidates]),
        weekly_drift=float(np.average(drift[:, -1], weights=evidence.spend[:, -1] + 1e-9) - 1),
        dispersion=float(dispersion[-1]),
    )
    lag_variance = (_LAG_RELATIVE_ERROR * (1 - evidence.reported_fractions[:, -_LAG_DAYS:].max(axis=0).mean())) ** 2
    log_variance = factor * posterior_variance + gained_variance
    log_variance[:, -1] += lag_variance
    return RateForecast(rate, log_variance, dispersion, hyperparameters)


def forecast_order_values(evidence: Evidence) -> tuple[Floats, Floats]:
    """Return the revenue per conversion and the variance of its log, each of shape (ad_count, day_count)."""
    group_revenue, group_conversions = (
        evidence.hierarchy.levels[0].sum_groups(values).cumsum(axis=1)
        for values in (evidence.revenue, evidence.conversions)
    )
    # Before the first order, nothing but the spend suggests a scale.
    unit = np.where(group_revenue > 0, group_revenue / np.maximum(group_conversions, 1), evidence.spend.mean() + 1e-6)
    last_unit = unit[:, -1:]
    ratio = PooledRatio(
        evidence.revenue / last_unit, evidence.conversions, evidence.hierarchy, _ORDER_VALUE_HALF_LIFE_DAYS
    )
    order_values = np.where(group_revenue > 0, last_unit * ratio.estimate_ratio(_ORDER_VALUE_PRIOR_COUNT), unit)
    return order_values, _ORDER_VALUE_VARIANCE * ratio.compute_log_variance(_ORDER_VALUE_PRIOR_COUNT)


def _sample_ads(spend: Floats) -> Ints:
    """Take ads evenly from the largest to the smallest."""
    order = np.argsort(-spend.sum(axis=1), kind="stable")
    return order[:: -(-len(order) // _MAX_LEARNING_AD_COUNT)]


def _pair_with_outcomes(rates: Floats, conversions: Floats, exposure: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """For each lead time, yield it with the observed and forecast counts of the ads that spent on both days."""
    for lead_days in range(1, min(HORIZON_DAYS + 1, exposure.shape[1])):
        is_paired = (exposure[:, :-lead_days] > 0) & (exposure[:, lead_days:] > 0)
        expected = rates[..., :-lead_days] * (exposure[:, lead_days:] * is_paired)
        yield lead_days, conversions[:, lead_days:] * is_paired, expected


def _learn_weights(rates: Floats, conversions: Floats, exposure: Floats) -> Floats:
    """Weight each candidate's `rates` by their tempered likelihood so far, shape (candidate_count, day_count)."""
    log_rates, log_likelihood = np.log(rates), np.zeros((len(rates), exposure.shape[1]))
    for lead_days, observed, expected in _pair_with_outcomes(rates, conversions, exposure):
        terms = observed * log_rates[..., :-lead_days]
        terms -= (observed + 1 / _DAILY_RATE_VARIANCE) * np.log(1 + _DAILY_RATE_VARIANCE * expected)
        log_likelihood[:, lead_days:] += terms.sum(axis=1)
    scores = log_likelihood.cumsum(axis=1) / _TEMPERATURE
    weights = np.exp(scores - scores.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))


def _learn_drift(rates: Floats, evidence: Evidence, sample: Ints) -> Floats:
    """Return the factor by which outcomes have lately differed from forecasts, for ads of each one's size.

    Ads tire, and large ones may tire faster. This is one robust Newton step of a negative binomial regression.
    """
    sizes = np.log1p(rates * evidence.spend)
    features = np.stack([np.ones_like(sizes[sample]), sizes[sample]])
    moments = np.zeros((2, 3, rates.shape[1]))
    outcomes = _pair_with_outcomes(rates[sample], evidence.conversions[sample], evidence.exposure[sample])
    for lead_days, observed, expected in outcomes:
        dispersion, past_features = 1 + _DAILY_RATE_VARIANCE * expected, features[..., :-lead_days]
        residuals = np.minimum(observed - expected, np.sqrt(_MAX_SQUARED_RESIDUAL * expected * dispersion))
        columns = np.concatenate([past_features * expected, residuals[None]]) / dispersion
        moments[..., lead_days:] += np.einsum("knt,lnt->klt", past_features, columns)
    intercept, slope = _solve_each_day(
        discount_days(moments, _DRIFT_HALF_LIFE_DAYS), np.zeros(2), _DRIFT_PRIOR_PRECISION
    )
    return np.asarray(np.exp(np.clip(intercept + slope * sizes, -_MAX_LOG_DRIFT, _MAX_LOG_DRIFT)))


def _estimate_dispersion(conversions: Floats, exposure: Floats) -> Floats:
    """Compare how consecutive days split their conversions with how they split their spend, shape (day_count,)."""
    pair_counts = conversions[:, :-1] + conversions[:, 1:]
    shares = exposure[:, 1:] / np.maximum(exposure[:, :-1] + exposure[:, 1:], 1e-9)
    is_informative = (pair_counts > 1) & (np.abs(shares - 0.5) < 0.4)
    variances = np.where(is_informative, pair_counts * shares * (1 - shares), np.inf)
    squares = np.minimum((conversions[:, 1:] - pair_counts * shares) ** 2 / variances, _MAX_SQUARED_RESIDUAL)
    square_sums, counts = (np.append(0, values.sum(axis=0).cumsum()) for values in (squares, is_informative))
    return np.asarray(
        np.maximum((square_sums + _DISPERSION_PRIOR_PAIR_COUNT) / (counts + _DISPERSION_PRIOR_PAIR_COUNT), 1)
    )


def _learn_variance(
    rates: Floats, posterior_variance: Floats, conversions: Floats, exposure: Floats, dispersion: Floats
) -> Floats:
    """Regress past weeks' squared errors, less their counting noise, on the posterior variance and a constant.

    Return both coefficients, shape (2, day_count).
    """
    expected = rates.astype(float) * sum_window(exposure, 1, HORIZON_DAYS)
    is_scored = (exposure > 0) & (expected >= 1)
    expected = np.where(is_scored, expected, 1)
    noise = dispersion / expected
    features = np.stack([posterior_variance, np.ones_like(expected)])
    prior_variance = noise + np.tensordot(_VARIANCE_PRIOR, features, 1)
    squares = (sum_window(conversions, 1, HORIZON_DAYS) / expected - 1) ** 2
    excess = np.minimum(squares, _MAX_SQUARED_RESIDUAL * prior_variance) - noise
    weighted_features = features * is_scored / (2 * HORIZON_DAYS * prior_variance**2)
    moments = np.einsum("knt,lnt->klt", weighted_features, np.concatenate([features, excess[None]]))
    # A week's outcome is known seven days after its forecast.
    known_moments = sum_window(moments, -exposure.shape[1], -HORIZON_DAYS)
    coefficients = _solve_each_day(known_moments, _VARIANCE_PRIOR, _VARIANCE_PRIOR_PRECISION)
    return np.asarray(np.clip(coefficients.T, *_VARIANCE_RANGE).T, dtype=np.float32)


def _solve_each_day(moments: Floats, prior_mean: Floats, prior_precision: Floats) -> Floats:
    """Solve a ridge regression for each day, from X'X beside X'y, shape (2, 3, day_count). Return (2, day_count)."""
    daily_moments = moments.transpose(2, 0, 1)
    right_side = daily_moments[..., 2:] + (prior_precision * prior_mean)[:, None]
    coefficients = np.linalg.solve(daily_moments[..., :2] + np.diag(prior_precision), right_side)
    return np.asarray(coefficients[..., 0].T, dtype=np.float32)
