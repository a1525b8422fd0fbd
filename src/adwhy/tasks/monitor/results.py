"""Alerts, month-end forecasts, account-wide events and each ad's creative fatigue."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from adwhy.core.results import Estimate

AlertStatus = Literal["ongoing", "recovered", "new_level", "stopped"]
_MAX_INTERVAL_RATIO = 3


@dataclass(frozen=True)
class AlertChart:
    """The metric around an alert, period by period."""

    first_time: date
    last_time: date
    values: tuple[float | None, ...]
    window: slice
    """The indices of `values` that raised the alert."""
    expected: float


@dataclass(frozen=True)
class Alert:
    """One cause. Times are days, or datetimes for finer rows. Fields from `status` on use rows after `time`."""

    time: date
    metric: str
    """`spend`, `cpm`, `ctr`, `cvr`, `tracking`, or the column of a series."""
    scope: str
    """`account`, `campaign`, `ad group`, `ad` or `series`."""
    since: date
    observed: float
    expected: float
    """The metric from `since` to `time`, and at its earlier level. Spend is for a day, and tracking is conversions."""
    name: str | None = None
    ad: str | None = None
    campaign: str | None = None
    account: str | None = None
    """The platform or currency, if the files have several."""
    money_at_stake: float | None = None
    """From `since` to `time`: the spend that bought nothing at the earlier rate, or the change in spend."""
    daily_money_at_stake: float | None = None
    currency: str | None = None
    related: tuple[tuple[str, float], ...] = ()
    """The other metrics that shifted with it, and their relative changes."""
    status: AlertStatus = "ongoing"
    until: date | None = None
    """The last period before the recovery."""
    total_money_at_stake: float | None = None
    """From `since` to the recovery or the last row; for at most 14 days, except in an outage."""
    chart: AlertChart | None = None

    @property
    def change(self) -> float | None:
        return self.observed / self.expected - 1 if self.expected > 0 and self.observed >= 0 else None


@dataclass(frozen=True)
class MonthForecast:
    """An account's or campaign's totals from `first_day` to the month's `last_day`."""

    first_day: date
    """The month's first day, or the files' if that is later."""
    last_day: date
    remaining_day_count: int
    campaign: str | None
    currency: str | None
    result_type: str | None
    """What `conversions` count, where the ads have several result types."""
    spend_to_date: float
    spend: Estimate
    conversions_to_date: float | None
    conversions: Estimate | None
    """It includes those that are yet to be reported for past days."""
    budget: float | None = None
    overspend_probability: float | None = None
    daily_spend_for_budget: float | None = None
    pace: Literal["under", "on_track", "over"] | None = None

    @property
    def is_informative(self) -> bool:
        """Whether the interval of spend is narrow enough to plan by."""
        return (self.spend.high or 0) <= _MAX_INTERVAL_RATIO * (self.spend.low or 0)


@dataclass(frozen=True)
class State:
    share: float
    """Of all segments."""
    deviations: tuple[tuple[str, float], ...]
    """Each metric that is away from its usual level in this state, and by how many standard deviations.

    A series also has `volatility`, its spread within a segment."""


@dataclass(frozen=True)
class StateWarning:
    """The latest transition has often preceded an alert."""

    probability: float
    base_rate: float
    transition_count: int
    event_count: int
    """How often the transition occurred before, and how often an alert began in the next segment."""


@dataclass(frozen=True)
class StateSummary:
    segment_hours: float
    states: tuple[State, ...]
    transitions: tuple[tuple[float, ...], ...]
    """The probability of each next state, for each state."""
    previous_state: int
    current_state: int
    warning: StateWarning | None


@dataclass(frozen=True)
class Monitoring:
    alerts: tuple[Alert, ...]
    """In order of time."""
    first_time: date
    last_time: date
    since: date | None
    """The time from which alerts are listed, if one was given."""
    pacing: tuple[MonthForecast, ...]
    states: StateSummary | None
    is_too_short: bool
    """Whether the files have too few periods for any alert."""


@dataclass(frozen=True)
class AccountEvent:
    """A drop in a rate that ads share, and that is therefore attributed to none of them."""

    kind: Literal["clicks", "conversions", "tracking"]
    since: date
    change: float
    """Relative: -0.3 is a drop of 30%."""
    campaign: str | None = None
    """None for the whole account."""
    until: date | None = None
    """The last day of an outage that is over."""
    account: str | None = None
    """The platform or currency, if the files have several."""


@dataclass(frozen=True)
class FatigueResult:
    """Relative changes from an ad's first days to its latest, net of the account's. None with too few days."""

    click_change: float | None
    conversion_change: float | None
    fatigued_metric: Literal["clicks", "conversions"] | None
    """The metric whose rate has declined significantly."""
    frequency_change: float | None = None
    """The relative change in impressions per person reached, where the export has frequency or reach."""

    @property
    def decline(self) -> float:
        """The relative decline of `fatigued_metric`'s rate, or 0 without fatigue."""
        if self.fatigued_metric is None:
            return 0.0
        return -((self.click_change if self.fatigued_metric == "clicks" else self.conversion_change) or 0)
