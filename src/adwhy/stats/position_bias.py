"""The affine position-bias model: P(click) = attention[position] x relevance[item] + trust[position].

The estimator is that of Oosterhuis and de Rijke (2021). Its expectations over a period's logging policies are estimated
from the log, as the mean attention and trust of the positions where each item was shown.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum, divide_or_default, fit_two_way_rates

_MAX_ITERATION_COUNT = 200
_TRUST_BIAS_ALPHA = 0.01
_MIN_TRUST_BIAS_CLICK_COUNT = 10
"""Trust bias is identified by differences between items, so their rates must be roughly known."""
_BOOTSTRAP_SAMPLE_COUNT = 40


@dataclass(frozen=True)
class PositionClickLog:
    """Counts for each item at each position. Items and positions are numbered consecutively from 0."""

    item_ids: Ints
    position_indices: Ints
    clicks: Floats
    impressions: Floats


@dataclass(frozen=True)
class PositionBiasModel:
    """The examination probability and the trust bias, shape (positions,) each."""

    attention: Floats
    trust: Floats

    def estimate_relevance(self, click_log: PositionClickLog) -> tuple[Floats, Floats]:
        """Return each item's relevance, and its effective impressions: the equivalent count at an attention of 1."""
        attention, trust = self.attention[click_log.position_indices], self.trust[click_log.position_indices]
        effective_impressions = compute_group_sum(click_log.impressions * attention, click_log.item_ids)
        corrected_clicks = compute_group_sum(click_log.clicks - click_log.impressions * trust, click_log.item_ids)
        return divide_or_default(corrected_clicks, effective_impressions), effective_impressions

    def predict_click_rates(self, click_log: PositionClickLog, relevance: Floats) -> Floats:
        attention, trust = self.attention[click_log.position_indices], self.trust[click_log.position_indices]
        return np.clip(attention * relevance[click_log.item_ids] + trust, 0, 1)

    def compute_relevance_variance(self, click_log: PositionClickLog) -> Floats:
        """Return each estimate's variance. Smoothing by one click keeps it positive for an item without clicks."""
        relevance, exposure = self.estimate_relevance(click_log)
        mean_relevance = max(float(relevance @ exposure / exposure.sum()), 1 / exposure.sum())
        smoothed_relevance = (np.maximum(relevance, 0) * exposure + 1) / (exposure + 1 / mean_relevance)
        return divide_or_default(self._compute_click_variance(click_log, smoothed_relevance), exposure**2, np.inf)

    def compute_reliability(self, click_log: PositionClickLog) -> Floats:
        """Return the share of each estimate's variance that is signal.

        The noise is computed at the mean relevance, so that an item's own sampling error does not affect its weight.
        """
        relevance, exposure = self.estimate_relevance(click_log)
        mean_relevance = relevance @ exposure / exposure.sum()
        click_variance = self._compute_click_variance(click_log, np.full(len(exposure), mean_relevance))
        noise_variance = divide_or_default(click_variance, exposure**2)
        excess_variance = ((relevance - mean_relevance) ** 2 - noise_variance) @ exposure / exposure.sum()
        signal_variance = max(excess_variance, (mean_relevance / 10) ** 2, 1e-18)
        return np.asarray((exposure > 0) * signal_variance / (signal_variance + noise_variance))

    def _compute_click_variance(self, click_log: PositionClickLog, relevance: Floats) -> Floats:
        rates = self.predict_click_rates(click_log, relevance)
        return compute_group_sum(click_log.impressions * rates * (1 - rates), click_log.item_ids)


def fit_position_bias(click_log: PositionClickLog) -> PositionBiasModel:
    """Fit the bias from items shown at several positions, scaled so that relevance is the first position's click rate.

    Trust bias is included only if it improves the fit significantly.
    """
    examination_model = _fit_examination_model(click_log)
    item_mask = compute_group_sum(click_log.clicks, click_log.item_ids) >= _MIN_TRUST_BIAS_CLICK_COUNT
    if item_mask.sum() < 3:
        return examination_model
    masked_log = _mask_items(click_log, item_mask)
    trust_model = _fit_trust_bias_model(masked_log, examination_model)
    statistic = _compute_chi_square(masked_log, examination_model) - _compute_chi_square(masked_log, trust_model)
    p_value = chdtrc(len(examination_model.trust) - 1, max(statistic, 0))
    return trust_model if p_value < _TRUST_BIAS_ALPHA else examination_model


def bootstrap_position_bias(
    click_log: PositionClickLog, bias: PositionBiasModel
) -> list[tuple[PositionBiasModel, Floats]]:
    """Run a parametric bootstrap. Return each refitted bias with the relevance that it estimates from `click_log`."""
    rng, rates = np.random.default_rng(0), bias.predict_click_rates(click_log, bias.estimate_relevance(click_log)[0])
    item_mask = compute_group_sum(click_log.clicks, click_log.item_ids) >= _MIN_TRUST_BIAS_CLICK_COUNT
    replicates = []
    for _ in range(_BOOTSTRAP_SAMPLE_COUNT):
        clicks = rng.binomial(click_log.impressions.round().astype(int), rates)
        resampled_log = replace(click_log, clicks=clicks.astype(float))
        refitted_bias = (
            _fit_trust_bias_model(_mask_items(resampled_log, item_mask), bias)
            if bias.trust.any()
            else _fit_examination_model(resampled_log)
        )
        replicates.append((refitted_bias, refitted_bias.estimate_relevance(click_log)[0]))
    return replicates


def _mask_items(click_log: PositionClickLog, item_mask: Bools) -> PositionClickLog:
    return replace(
        click_log,
        clicks=click_log.clicks * item_mask[click_log.item_ids],
        impressions=click_log.impressions * item_mask[click_log.item_ids],
    )


def _fit_examination_model(click_log: PositionClickLog) -> PositionBiasModel:
    attention = fit_two_way_rates(
        click_log.clicks, click_log.impressions, click_log.item_ids, click_log.position_indices, _MAX_ITERATION_COUNT
    )[1]
    return PositionBiasModel(attention / (attention[0] or 1), np.zeros_like(attention))


def _compute_precisions(click_log: PositionClickLog, rates: Floats) -> Floats:
    item_impressions = compute_group_sum(click_log.impressions, click_log.item_ids)
    min_variance = 0.5 / np.maximum(item_impressions, 1)[click_log.item_ids]
    return click_log.impressions / np.maximum(rates * (1 - rates), min_variance)


def _compute_chi_square(click_log: PositionClickLog, bias: PositionBiasModel) -> float:
    rates = bias.predict_click_rates(click_log, bias.estimate_relevance(click_log)[0])
    residuals = divide_or_default(click_log.clicks, click_log.impressions) - rates
    return float(_compute_precisions(click_log, rates) @ residuals**2)


def _fit_trust_bias_model(click_log: PositionClickLog, initial_bias: PositionBiasModel) -> PositionBiasModel:
    """Fit by alternating weighted least squares: a line for each position, then a relevance for each item."""
    item_ids, position_indices = click_log.item_ids, click_log.position_indices
    rates = divide_or_default(click_log.clicks, click_log.impressions)
    bias, (relevance, _) = initial_bias, initial_bias.estimate_relevance(click_log)

    def sum_by_position(values: Floats | Bools) -> Floats:
        return compute_group_sum(values, position_indices)

    for _ in range(_MAX_ITERATION_COUNT):
        weights = _compute_precisions(click_log, bias.predict_click_rates(click_log, relevance))
        total_weights = sum_by_position(weights)
        mean_relevance = divide_or_default(sum_by_position(weights * relevance[item_ids]), total_weights)
        mean_rate = divide_or_default(sum_by_position(weights * rates), total_weights)
        centered = relevance[item_ids] - mean_relevance[position_indices]
        slope = divide_or_default(sum_by_position(weights * centered * rates), sum_by_position(weights * centered**2))
        # Trust is not identified at a position with at most two items, or with a slope that is not positive.
        is_identified = (slope > 0) & (sum_by_position(weights > 0) > 2)
        fallback_attention = np.where(total_weights > 0, divide_or_default(mean_rate, mean_relevance), bias.attention)
        previous_attention = bias.attention
        bias = PositionBiasModel(
            np.where(is_identified, slope, fallback_attention),
            np.where(is_identified, mean_rate - slope * mean_relevance, 0),
        )
        weighted_attention = weights * bias.attention[position_indices]
        relevance = divide_or_default(
            compute_group_sum(weighted_attention * (rates - bias.trust[position_indices]), item_ids),
            compute_group_sum(weighted_attention * bias.attention[position_indices], item_ids),
        )
        if np.abs(bias.attention - previous_attention).max() < 1e-5:
            break
    attention = bias.attention / (bias.attention[0] or 1)
    return PositionBiasModel(attention, bias.trust - attention * bias.trust[0])
