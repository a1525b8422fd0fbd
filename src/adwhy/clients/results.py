"""What the portfolio shows of each client."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from adwhy.core.messages import Message
from adwhy.tasks.decide import Action, Decision

Amounts = Mapping[str | None, float]
"""Money by currency. None is a currency that the files do not state."""


@dataclass(frozen=True)
class ClientSummary:
    name: str
    title: str
    errors: tuple[Message, ...] = ()
    """What failed. After a failed pull, the report is still written from the stored rows."""
    report_path: Path | None = None
    """None if this run wrote no report."""
    last_day: date | None = None
    weekly_spend: Amounts = field(default_factory=dict)
    """Of the running ads, at their current pace."""
    money_at_risk: Amounts | None = None
    """The weekly spend above the target, of the ads that need an action. None if costs could not be judged."""
    has_target: bool = False
    action_counts: Mapping[Action, int] = field(default_factory=dict)
    riskiest_decisions: tuple[Decision, ...] = ()
    alerts: tuple[Message, ...] = ()
    """Outages, drops, old data, and why costs could not be judged."""
    metric: str | None = None
    """`cpa` or `roas`."""
    metric_change: float | None = None
    """Its relative change from the previous period."""
    followed_counts: tuple[int, int] | None = None
    """How many of last week's advised changes were followed, and how many there were."""


@dataclass(frozen=True)
class ExchangeRates:
    currency: str | None
    rates: Mapping[str, float]

    def convert(self, amounts: Amounts) -> float | None:
        """Return the sum in `currency`, or None if a rate is missing."""
        rates = {code.upper(): rate for code, rate in self.rates.items()} | {self.currency or "": 1.0}
        if not self.currency or any(code not in rates for code in amounts):
            return None
        return sum(amount * rates[code or ""] for code, amount in amounts.items())
