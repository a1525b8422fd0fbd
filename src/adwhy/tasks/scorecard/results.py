"""The outcomes of past advice. All are observations: none says what would have happened otherwise."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

import polars as pl

from adwhy.tasks.decide import Action

SPEND_ACTIONS: tuple[Action, ...] = ("stop", "reduce", "scale")
"""The actions that show in spend. Whether an ad was reviewed or refreshed does not."""


@dataclass(frozen=True)
class AdOutcome:
    """One ad's advice, and its figures in the days that followed."""

    ad: str
    label: str
    campaign: str | None
    currency: str | None
    result_type: str | None
    action: Action
    is_followed: bool | None
    """Whether spend moved as advised, for whatever reason. None unless `action` is one of `SPEND_ACTIONS`."""
    weekly_spend_before: float
    suggested_weekly_spend: float
    weekly_spend_after: float
    spend: float
    metric: Literal["cpa", "roas"]
    target: float | None
    peer_value: float | None
    """Without a target, the expected `metric` of comparable ads when the advice was given."""
    expected: float | None
    results: float | None
    """Conversions, or revenue if `metric` is roas, as reported so far. None if they are unknown."""
    measured_spend: float
    """The part of `spend` whose results should have been reported by now."""
    predicted_results: float | None
    """For `measured_spend`."""
    baseline_results: float | None
    """The same at the ad's rate in the seven days before the advice."""
    is_within_range: bool | None
    """Whether the conversions are in the 90% predictive interval. None if too few were predicted to tell."""
    stop_probability: float | None
    has_stopped: bool | None
    """Whether an inactive week began within 7 days. None until 14 days have passed."""

    @property
    def observed(self) -> float | None:
        """The `metric` that resulted. None without spend, and for a CPA without conversions."""
        if self.results is None or not self.measured_spend:
            return None
        if self.metric == "roas":
            return self.results / self.measured_spend
        return self.measured_spend / self.results if self.results else None

    @property
    def excess_spend(self) -> float | None:
        """`measured_spend` less the results valued at `target` or `peer_value`. It is negative if the ad did better."""
        if self.results is None or not (reference := self.target or self.peer_value):
            return None
        return self.measured_spend - self.results * (reference if self.metric == "cpa" else 1 / reference)


@dataclass(frozen=True)
class WeekScore:
    advice_day: date
    """The last complete day of the data that the advice came from."""
    first_day: date
    last_day: date
    outcomes: tuple[AdOutcome, ...]
    """In descending order of spend before the advice."""
    has_late_conversions: bool
    """Whether some of the period's conversions are probably still unreported."""

    def select_outcomes(self, *actions: Action) -> list[AdOutcome]:
        return [outcome for outcome in self.outcomes if outcome.action in actions]


@dataclass(frozen=True)
class Scorecard:
    weeks: tuple[WeekScore, ...]
    """The latest first. Their periods do not overlap."""

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each week and ad."""
        rows = [
            {"advice_day": week.advice_day, "last_day": week.last_day, **vars(outcome), "observed": outcome.observed}
            for week in self.weeks
            for outcome in week.outcomes
        ]
        return pl.DataFrame(rows, infer_schema_length=None)
