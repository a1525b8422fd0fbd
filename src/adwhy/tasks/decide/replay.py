"""What following past decisions would have avoided, beside a spreadsheet rule."""

import numpy as np

from adwhy.data.history import epoch_day_to_date
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.decide.evidence import Evidence
from adwhy.tasks.decide.policy import Outlook, compute_kept_shares
from adwhy.tasks.decide.pooling import sum_window
from adwhy.tasks.decide.results import HORIZON_DAYS, TrackRecord
from adwhy.tasks.decide.valuation import Valuation

_FIRST_REPLAYED_DAY_INDEX = 9
_RULE_MIN_SPEND_IN_CONVERSIONS, _RULE_COST_RATIO = 3.0, 1.2


def replay_decisions(
    evidence: Evidence, valuation: Valuation, outlook: Outlook, days: Ints, ad_mask: Bools
) -> TrackRecord | None:
    """Decide on each day from the 10th to the 8th last, about the ads of `ad_mask` that spent on it."""
    exposure = evidence.exposure
    is_decided = (exposure > 0) & ad_mask[:, None]
    is_decided[:, :_FIRST_REPLAYED_DAY_INDEX] = is_decided[:, -HORIZON_DAYS:] = False

    def sum_days(first_offset: int, last_offset: int) -> tuple[Floats, Floats, Floats]:
        """Return the spend, the conversions and their value at the deciding day's target."""
        spend, conversions, revenue = (
            sum_window(values, first_offset, last_offset)
            for values in (exposure, evidence.conversions, evidence.revenue)
        )
        value = valuation.value_results(conversions, revenue)
        return spend[is_decided].astype(float), conversions[is_decided].astype(float), value[is_decided]

    spend, conversions, value = sum_days(1, HORIZON_DAYS)
    if not spend.any():
        return None
    last_spend, last_conversions, last_value = sum_days(1 - HORIZON_DAYS, 0)
    outlook, conversion_values = outlook.select(is_decided), valuation.conversion_values[is_decided]
    is_rule_stop = last_spend > np.maximum(
        _RULE_MIN_SPEND_IN_CONVERSIONS * conversion_values, _RULE_COST_RATIO * last_value
    )
    deviance, last_week_deviance = (
        compute_poisson_deviance(conversions[spend > 0], (spend * rates)[spend > 0])
        for rates in (
            outlook.expected_return / conversion_values,
            (last_conversions + 0.5) / (last_spend + 0.5 * conversion_values),
        )
    )
    decided_days = days[is_decided.any(axis=0)]
    return TrackRecord(
        first_day=epoch_day_to_date(decided_days[0]),
        last_day=epoch_day_to_date(decided_days[-1]),
        decision_count=len(spend),
        uses_average_cpa=bool((is_decided.any(axis=1) & ~valuation.has_target).any()),
        avoided_share=float((spend - value) @ (1 - compute_kept_shares(outlook)) / spend.sum()),
        rule_avoided_share=float((spend - value) @ is_rule_stop / spend.sum()),
        deviance_ratio=deviance / last_week_deviance if last_week_deviance > 1e-6 else None,
    )


def compute_poisson_deviance(observed: Floats, expected: Floats) -> float:
    return float(2 * np.sum(observed * np.log(np.maximum(observed, 1e-12) / expected) - observed + expected))
