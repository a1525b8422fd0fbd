"""The forecast of an order log."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from adwhy.core.results import Estimate


@dataclass(frozen=True)
class CohortForecast:
    """The customers whose first purchase was in one month or week."""

    cohort: date | None
    """The first day of that period. None for all customers."""
    customer_count: int
    repeat_purchases_to_date: int
    purchases: Estimate
    """Over the horizon. A customer's orders of one day are one purchase."""
    revenue: Estimate | None


@dataclass(frozen=True)
class CohortBacktest:
    """The forecast of the log's last `day_count` days, made without them."""

    day_count: int
    predicted: float
    actual: int


@dataclass(frozen=True)
class PurchaseForecast:
    last_day: date
    horizon_days: int
    is_weekly: bool
    total: CohortForecast
    cohorts: tuple[CohortForecast, ...]
    backtest: CohortBacktest | None
    periods: pl.DataFrame
    """A row for each cohort and 28 days: `cohort`, `first_day`, `last_day` and `expected_purchases`."""
    customers: pl.DataFrame
    """A row for each customer: `user`, `cohort`, `purchases_to_date`, `expected_purchases` and `expected_revenue`."""
    events: pl.DataFrame
    """A row for each predicted purchase: `cohort` and `predicted_time`."""
