"""The result of the `forecast` task."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import polars as pl

from adwhy.core.messages import Message
from adwhy.core.results import OutcomeEvaluation, PartEffect
from adwhy.tasks.decide import Decision
from adwhy.tasks.forecast.config import ForecastMethod
from adwhy.tasks.monitor import AccountEvent, FatigueResult

UnavailableReason = Literal["short_period", "no_stops", "few_stops", "failed_backtest"]


@dataclass(frozen=True)
class SurvivalForecast:
    stop_probabilities: dict[int, float | None]
    """The probability of a stop within each horizon, by its number of days. None if the rows cannot support it."""
    expected_days: float | None
    part_effects: dict[str, tuple[PartEffect, ...]]
    """By head, short or long: what each word, field and recent day adds to the log-odds of a stop."""


@dataclass(frozen=True)
class AdForecast:
    ad_index: int
    """Its row in `AccountHistory.ads`, since names can repeat."""
    ad: str
    name: str | None
    campaign: str | None
    ad_set: str | None
    currency: str | None
    age: int
    """Days since its launch or relaunch; a lower bound unless `launch_known`."""
    launch_known: bool
    silent_days: int
    """Days since it last delivered."""
    survival: SurvivalForecast
    decision: Decision | None
    """None for an ad that is already off."""
    fatigue: FatigueResult
    efficiency: dict[str, float | None]
    """Its observed CPA or ROAS, by output column."""
    result_type: str | None = None
    """What its conversions count, if the export says."""


@dataclass(frozen=True)
class AdRun:
    """One continuous period of an ad's delivery, and how it was classified."""

    ad: str
    campaign: str | None
    ad_set: str | None
    first_day: date
    last_day: date
    launch_known: bool
    relaunch: bool
    state: str


@dataclass(frozen=True)
class ForecastDetails:
    as_of: date
    partial_last_day: bool
    observed_day_count: int
    method: ForecastMethod | None
    """None if no model could be fitted."""
    unavailable_reason: UnavailableReason | None
    """Why every stop probability is None."""
    stop_count: int
    """The number of past stops that the model counts."""
    horizon_days: tuple[int, ...]
    """The keys of every `SurvivalForecast.stop_probabilities`."""
    ads: tuple[AdForecast, ...]
    """In descending order of money at risk; those that are off come last."""
    drafts: tuple[SurvivalForecast, ...]
    runs: tuple[AdRun, ...]
    events: tuple[AccountEvent, ...]
    conversion_lag: int
    limitations: tuple[Message, ...]
    """Why some ads could not be judged against a target."""
    backtest: OutcomeEvaluation | None
    """The 7-day forecast against the Kaplan-Meier baseline. None if the period is too short."""
    tested_from: date | None
    draft_cells: pl.DataFrame | None = field(repr=False, compare=False)
    """The user's table of drafts."""
