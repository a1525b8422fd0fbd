"""How much of an ad's spend to keep, by expected money. The same rules serve today's decisions and the replay."""

from dataclasses import dataclass, fields

import numpy as np

from adwhy.core.results import NORMAL_QUANTILE
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.decide.evidence import Evidence
from adwhy.tasks.decide.pooling import sum_window
from adwhy.tasks.decide.rate_forecast import RateForecast
from adwhy.tasks.decide.results import HORIZON_DAYS

SPEND_ELASTICITY = 0.8
"""Results are taken to grow with spend to this power."""
_MAX_STOP_RETURN = 1 / 1.2
_MIN_STOP_REVISION_Z_SCORE = 1.8
"""The loss over the revision that another week may bring. It is high, since waiting at a cut spend is cheap."""
_MIN_REDUCTION, _MAX_REDUCTION = 0.2, 0.9
_TOLERANCE = 0.04
"""An expected cost this close to the target is left alone."""
_REDUCTION_EXPONENT = 30
"""Under diminishing returns, an ad that misses its target earns most at a fraction of its spend. This ramps to it."""
_MAX_MAIN_SOURCE_REDUCTION = 0.3
_MAIN_SOURCE_SHARE, _MAX_MAIN_SOURCE_STOP_RETURN = 0.5, 0.5
"""Stopping the source of most conversions changes the whole account, which the forecast does not cover."""
_MIN_EXPECTED_CONVERSIONS, _MIN_CONVERSIONS = 1.5, 4.0


@dataclass(frozen=True)
class Outlook:
    """What is known about some ads on some days. All arrays have one shape."""

    expected_return: Floats
    """The value of the expected results per unit of spend. 1 meets the target."""
    log_variance: Floats
    weekly_information: Floats
    """The precision about the log rate that one more week would add."""
    conversion_share: Floats
    """The ad's share of the last week's conversions of its result type."""
    spend_in_conversions: Floats
    """Its measured spend so far, in conversions at the target."""
    conversion_count: Floats

    def select(self, index: Bools | tuple[Ints, int]) -> "Outlook":
        return Outlook(*(getattr(self, field.name)[index] for field in fields(self)))

    @property
    def has_enough_evidence(self) -> Bools:
        return (self.spend_in_conversions >= _MIN_EXPECTED_CONVERSIONS) | (self.conversion_count >= _MIN_CONVERSIONS)

    @property
    def is_protected(self) -> Bools:
        return (self.conversion_share > _MAIN_SOURCE_SHARE) & (self.expected_return > _MAX_MAIN_SOURCE_STOP_RETURN)


def build_outlook(
    evidence: Evidence, forecast: RateForecast, conversion_values: Floats, value_log_variance: Floats | float
) -> Outlook:
    """`conversion_values` is the money that a conversion is worth. Arrays have shape (ad_count, day_count)."""
    weekly_conversions = sum_window(evidence.conversions, 1 - HORIZON_DAYS, 0)
    weekly_spend = sum_window(evidence.spend, 1 - HORIZON_DAYS, 0)
    return Outlook(
        expected_return=forecast.rate * conversion_values,
        log_variance=forecast.log_variance + value_log_variance,
        weekly_information=weekly_spend * forecast.rate / forecast.dispersion,
        conversion_share=weekly_conversions / (evidence.hierarchy.levels[0].sum_groups(weekly_conversions) + 1),
        spend_in_conversions=evidence.exposure.cumsum(axis=1) / conversion_values,
        conversion_count=evidence.conversions.cumsum(axis=1),
    )


def compute_kept_shares(outlook: Outlook) -> Floats:
    """Return the share of each ad's spend to keep: 0 for a stop, and 1 for no cut."""
    returns, variance = outlook.expected_return, outlook.log_variance
    relative_loss, deviation = 1 / returns - 1, np.sqrt(variance)
    # The standard deviation of next week's estimate, as seen today.
    revision = variance / np.sqrt(variance + 1 / np.maximum(outlook.weekly_information, 1e-9))
    is_stop = (returns < _MAX_STOP_RETURN) & ~outlook.is_protected
    is_stop &= np.log(returns) - variance / 2 + NORMAL_QUANTILE * deviation < 0  # The whole interval misses the target.
    is_stop &= relative_loss > _MIN_STOP_REVISION_Z_SCORE * revision
    bounded_returns = np.clip(returns, 0.5, 1)
    shares = np.where(
        outlook.is_protected,
        # The spend at which it would just meet the target.
        np.maximum(bounded_returns ** (1 / (1 - SPEND_ELASTICITY)), 1 - _MAX_MAIN_SOURCE_REDUCTION),
        np.maximum(np.minimum(bounded_returns * (1 + _TOLERANCE), 1) ** _REDUCTION_EXPONENT, 1 - _MAX_REDUCTION),
    )
    return np.where(outlook.has_enough_evidence, np.select([is_stop, shares <= 1 - _MIN_REDUCTION], [0, shares], 1), 1)
