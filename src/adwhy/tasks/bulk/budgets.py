"""The new daily budget of an ad set or campaign, from the changes in its ads' weekly spend."""

from adwhy.core.messages import Message
from adwhy.tasks.bulk.decisions import ChosenDecision
from adwhy.tasks.bulk.entities import Budget
from adwhy.tasks.bulk.results import OmissionError

DAYS_PER_WEEK = 7
_MIN_WHOLE_BUDGET = 100
"""From this amount a budget is rounded to whole units, which currencies without subunits require."""


def compute_spend_change(decision: ChosenDecision, current_weekly_spend: float) -> float:
    """Return the change in weekly spend of a `reduce` or `scale` row, whose amounts must agree with its action."""
    spend = current_weekly_spend if decision.weekly_spend is None else decision.weekly_spend
    suggested = decision.suggested_weekly_spend
    if not suggested or (suggested > spend) != (decision.action == "scale") or suggested == spend:
        raise OmissionError(Message("bulk.reason_inconsistent_spend", action=decision.action))
    return suggested - spend


def require_daily_budget(budget: Budget | None) -> Budget:
    if budget is None or budget.kind != "daily":
        raise OmissionError(Message(f"bulk.reason_budget_{budget.kind if budget else 'unknown'}"))
    return budget


def compute_new_budget(daily_budget: float, weekly_spend: float, weekly_change: float) -> float:
    """Move the budget by a seventh of `weekly_change`, or in proportion if `weekly_spend` exceeded the budget.

    A proportional change of an underspent budget would overshoot when the files hold only some of its ads.
    """
    new_budget = daily_budget * (1 + weekly_change / max(weekly_spend, DAYS_PER_WEEK * daily_budget))
    return round(new_budget, 0 if daily_budget >= _MIN_WHOLE_BUDGET else 2)


def format_budget(amount: float) -> str:
    return f"{amount:.2f}".removesuffix(".00")
