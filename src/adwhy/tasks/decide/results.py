"""The decision about each running ad, the budget moves, and the record of past decisions."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from adwhy.core.results import Estimate
from adwhy.tasks.monitor import AccountEvent, FatigueResult

HORIZON_DAYS = 7
"""A decision is about this many days."""

Action = Literal["stop", "reduce", "review", "refresh", "scale", "keep", "too_early"]
"""In the order of display."""
ReasonCode = Literal[
    "misses_target",
    "may_miss_target",
    "main_source",
    "funds_better_ads",
    "over_budget",
    "tracking_outage",
    "high_cost",
    "fatigued",
    "beats_reference",
    "budget_exhausted",
    "near_reference",
    "no_reference",
    "unmeasured",
    "insufficient_spend",
    "short_period",
]
ACTION_BY_REASON_CODE: dict[ReasonCode, Action] = {
    "misses_target": "stop",
    "may_miss_target": "reduce",
    "main_source": "reduce",
    "funds_better_ads": "reduce",
    "over_budget": "reduce",
    "tracking_outage": "review",
    "high_cost": "review",
    "fatigued": "refresh",
    "beats_reference": "scale",
    "budget_exhausted": "keep",
    "near_reference": "keep",
    "no_reference": "keep",
    "unmeasured": "keep",
    "insufficient_spend": "too_early",
    "short_period": "too_early",
}


@dataclass(frozen=True)
class RecentTotals:
    """Plain sums over an ad's last seven complete days, or over its last row if rows span several days."""

    first_day: date | None
    last_day: date | None
    spend: float | None
    conversions: float | None
    revenue: float | None


@dataclass(frozen=True)
class Decision:
    """What to do with one running ad; or with an ad set or campaign, in files without ads."""

    ad_index: int
    """Its row in `AccountHistory.ads`, since names can repeat."""
    ad: str
    name: str | None
    label: str
    """Its name, made distinct from every other ad's."""
    campaign: str | None
    ad_set: str | None
    currency: str | None
    result_type: str | None
    reason_code: ReasonCode
    metric: Literal["cpa", "roas"]
    expected: Estimate | None
    """The `metric` over the next seven days at the current spend. None if its conversions are unknown."""
    target: float | None
    peer_value: float | None
    """Without a target, the expected `metric` of all running ads of its campaign and result type."""
    recent: RecentTotals
    weekly_spend: float | None
    """At the current pace. None if the files have no spend or no dates."""
    suggested_weekly_spend: float | None
    money_at_risk: float | None
    """The part of `weekly_spend` that is expected to exceed the target, or the peers' cost."""
    fatigue: FatigueResult

    @property
    def action(self) -> Action:
        return ACTION_BY_REASON_CODE[self.reason_code]


@dataclass(frozen=True)
class BudgetMove:
    """The weekly spend of one ad set's, or campaign's, running ads."""

    campaign: str | None
    ad_set: str | None
    currency: str | None
    weekly_spend: float
    suggested_weekly_spend: float


@dataclass(frozen=True)
class ExpectedGain:
    """What following all moves in one currency should change in a week, under the model of diminishing returns."""

    currency: str | None
    weekly_spend: float
    suggested_weekly_spend: float
    budget: float
    gain: Estimate
    """The spend saved, plus the change in results valued at the target or, without one, at the peers' cost."""


@dataclass(frozen=True)
class TrackRecord:
    """How the same method did when replayed on each past day whose next week is known."""

    first_day: date
    last_day: date
    decision_count: int
    uses_average_cpa: bool
    """Whether some ads had no target, and were held to the account's CPA so far."""
    avoided_share: float
    """The overspend that its stops and reductions would have avoided, as a share of the ads' spend."""
    rule_avoided_share: float
    """The same for stopping an ad that, in 7 days, spent over 3 times the target at a CPA over 1.2 times it."""
    deviance_ratio: float | None
    """The Poisson deviance of its forecasts over that of the last seven days' rate."""


@dataclass(frozen=True)
class ForecastHyperparameters:
    """What the replay chose, as weighted means over the candidate forecasts."""

    half_life_days: float
    prior_conversions: float
    early_evidence_weight: float
    weekly_drift: float
    """The relative change in conversions per unit of spend that the ads are expected to show next week."""
    dispersion: float


@dataclass(frozen=True)
class DecisionDetails:
    as_of: date | None
    """None if the files have no dates."""
    level: str
    """What a decision is about: an ad, an ad group or a campaign."""
    day_count: int
    """The number of days that the files span."""
    decisions: tuple[Decision, ...]
    """In descending order of money at risk, then of spend."""
    inactive_ad_count: int
    """The ads that delivered in the last seven days but are off now, and so have no decision."""
    missing_metric: Literal["spend", "conversions"] | None
    """What the files lack for any cost to be judged."""
    moves: tuple[BudgetMove, ...]
    """In descending order of the size of the change."""
    gains: tuple[ExpectedGain, ...]
    record: TrackRecord | None
    hyperparameters: ForecastHyperparameters | None
    events: tuple[AccountEvent, ...]
    conversion_lag: int

    @property
    def ads_to_stop(self) -> set[str]:
        """The IDs, or else the names, of the ads whose action is `stop`."""
        return {decision.ad for decision in self.decisions if decision.action == "stop"}
