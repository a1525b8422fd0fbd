"""What a conversion is worth, so that ads with a target CPA, a target ROAS or no target are compared in money."""

from dataclasses import dataclass

import numpy as np

from adwhy.stats.arrays import Bools, Floats
from adwhy.tasks.decide.evidence import Evidence
from adwhy.tasks.decide.rate_forecast import forecast_order_values


@dataclass(frozen=True)
class Valuation:
    is_roas: Bools
    targets: Floats
    """A CPA or a ROAS, or NaN, shape (ad_count,)."""
    conversion_values: Floats
    """The target CPA; the order value over the target ROAS; or the account's CPA so far.

    Shape (ad_count, day_count).
    """
    log_variance: Floats | float
    """Of `conversion_values`."""

    @property
    def has_target(self) -> Bools:
        return ~np.isnan(self.targets)

    def value_results(self, conversions: Floats, revenue: Floats) -> Floats:
        """Return the spend that the results justify, shape (ad_count, day_count)."""
        return np.where(self.is_roas[:, None], revenue / self.targets[:, None], conversions * self.conversion_values)


def build_valuation(evidence: Evidence, is_roas: Bools, targets: Floats) -> Valuation:
    spend, conversions = (
        evidence.hierarchy.levels[0].sum_groups(values).cumsum(axis=1)
        for values in (evidence.exposure, evidence.conversions)
    )
    ad_targets = targets[:, None].astype(np.float32)
    values = np.where(np.isnan(ad_targets), np.maximum(spend, 1e-6) / np.maximum(conversions, 0.5), ad_targets)
    if not is_roas.any():
        return Valuation(is_roas, targets, values, 0.0)
    order_values, log_variance = forecast_order_values(evidence)
    values = np.where(is_roas[:, None], order_values / ad_targets, values)
    return Valuation(is_roas, targets, values, is_roas[:, None] * log_variance)
