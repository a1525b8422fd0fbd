"""Forecast the repeat purchases of an order log's customers."""

from datetime import date, timedelta
from math import exp, log, sqrt

import numpy as np
import polars as pl

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.data.event_log import EventLog
from adwhy.stats import event_times
from adwhy.stats.arrays import Floats
from adwhy.stats.repeat_purchases import (
    DEFAULT_SHARE_SETTINGS,
    PurchaseHistory,
    choose_share_settings,
    distribute_counts,
    fit_count_model,
)
from adwhy.tasks.cohorts.results import CohortBacktest, CohortForecast, PurchaseForecast

PERIOD_DAYS = 28
_MIN_DAY_COUNT, _MIN_REPEAT_COUNT, _MAX_DAY_COUNT = 28, 20, 20 * 365
_MAX_WEEKLY_DAY_COUNT = 90
_BACKTEST_SHARE = 0.25
_CALENDAR_LOG_STD = 0.1
"""Seasons and promotions, which the count model leaves out."""
_ORDER_VALUE_PRIOR_COUNT = 2


def forecast_purchases(events: EventLog, amounts: Floats | None, horizon: int, until: date | None) -> PurchaseForecast:
    purchases = _list_purchases(events, amounts, until)
    first_day, last_day = purchases.select(first=pl.min("day"), last=pl.max("day")).row(0)
    last_day = min(until or last_day, events.times[-1].astype("datetime64[D]").item())
    day_count = (last_day - first_day).days + 1 if first_day else 0
    repeats = purchases.filter(~pl.col("customer").is_first_distinct())
    if not _MIN_DAY_COUNT <= day_count <= _MAX_DAY_COUNT or len(repeats) < _MIN_REPEAT_COUNT:
        code = "cohorts.too_long" if day_count > _MAX_DAY_COUNT else "cohorts.too_few_purchases"
        raise InsufficientDataError(Message(code, source=events.table.name, day_count=day_count, count=len(repeats)))
    is_weekly = day_count <= _MAX_WEEKLY_DAY_COUNT
    customers = purchases.group_by("customer").agg(pl.min("day"), pl.sum("amount"), purchases_to_date=pl.len())
    customers = customers.sort("customer").with_columns(cohort=pl.col("day").dt.truncate("1w" if is_weekly else "1mo"))
    day_index = (pl.col("day") - first_day).dt.total_days()
    history = PurchaseHistory(
        customers.select(day_index).to_series().to_numpy(),
        customers["cohort"].rle_id().cast(pl.Int64).to_numpy(),
        repeats["customer"].to_numpy(),
        repeats.select(day_index).to_series().to_numpy(),
        day_count,
    )
    backtest, share_settings = _run_backtest(history)
    model = fit_count_model(history, horizon)
    mean_amount = pl.sum("amount") / pl.sum("purchases_to_date")
    order_value = (pl.col("amount") + _ORDER_VALUE_PRIOR_COUNT * mean_amount) / (
        pl.col("purchases_to_date") + _ORDER_VALUE_PRIOR_COUNT
    )
    customers = customers.with_columns(expected_purchases=distribute_counts(history, model, share_settings)).select(
        events.user_ids[customers["customer"]].alias("user"),
        "cohort",
        pl.col("purchases_to_date").cast(pl.Int64),
        "expected_purchases",
        expected_revenue=pl.when(amounts is not None).then(pl.col("expected_purchases") * order_value),
    )
    backtest_error = log((backtest.actual + 1) / (backtest.predicted + 1)) if backtest else 2 * _CALENDAR_LOG_STD
    log_variance = model.log_std**2 + (_CALENDAR_LOG_STD**2 + backtest_error**2 / 2) * sqrt(1 + horizon / day_count)
    cohorts = customers["cohort"].unique(maintain_order=True)
    return PurchaseForecast(
        last_day=last_day,
        horizon_days=horizon,
        is_weekly=is_weekly,
        total=_summarize_customers(customers, None, log_variance),
        cohorts=tuple(_summarize_customers(customers.filter(cohort=day), day, log_variance) for day in cohorts),
        backtest=backtest,
        periods=_build_periods_frame(model.daily_counts, cohorts, last_day),
        customers=customers,
        events=_build_events_frame(history, model.daily_counts, cohorts, last_day),
    )


def _list_purchases(events: EventLog, amounts: Floats | None, until: date | None) -> pl.DataFrame:
    """Return `customer`, `day` and `amount` in time order, with one row for each customer and day."""
    orders = pl.DataFrame({"customer": events.user_indices, "day": events.times.astype("datetime64[D]")})
    orders = orders.with_columns(amount=0.0 if amounts is None else pl.Series(amounts))
    return orders.filter(pl.col("day") <= (until or date.max)).group_by("customer", "day", maintain_order=True).sum()


def _run_backtest(history: PurchaseHistory) -> tuple[CohortBacktest | None, tuple[float, float]]:
    """Hold out the last days. They also choose how purchases are shared among a cohort's customers."""
    day_count = int(_BACKTEST_SHARE * history.day_count)
    earlier = history.truncate(history.day_count - day_count)
    if len(earlier.repeat_days) < _MIN_REPEAT_COUNT:
        return None, DEFAULT_SHARE_SETTINGS
    model, customer_count = fit_count_model(earlier, day_count), len(earlier.first_days)
    later_customers = history.repeat_customers[history.repeat_days >= earlier.day_count]
    counts = np.bincount(later_customers, minlength=customer_count)[:customer_count].astype(float)
    has_evidence = counts.sum() >= _MIN_REPEAT_COUNT
    settings = choose_share_settings(earlier, model, counts) if has_evidence else DEFAULT_SHARE_SETTINGS
    return CohortBacktest(day_count, float(model.daily_counts.sum()), int(counts.sum())), settings


def _summarize_customers(customers: pl.DataFrame, cohort: date | None, log_variance: float) -> CohortForecast:
    expected = customers["expected_purchases"].to_numpy()
    count = float(expected.sum())
    # Each customer's own rate is uncertain by about its size.
    margin = NORMAL_QUANTILE * sqrt(log_variance + (count + float(expected @ expected)) / (count + 0.5) ** 2)
    revenue = float(customers["expected_revenue"].sum()) if customers["expected_revenue"].count() else None
    return CohortForecast(
        cohort,
        len(customers),
        int(customers["purchases_to_date"].sum()) - len(customers),
        Estimate(count, count * exp(-margin), count * exp(margin)),
        None if revenue is None else Estimate(revenue, revenue * exp(-margin), revenue * exp(margin)),
    )


def _build_periods_frame(daily_counts: Floats, cohorts: pl.Series, last_day: date) -> pl.DataFrame:
    horizon = daily_counts.shape[1]
    rows = [
        (cohort, last_day + timedelta(start + 1), last_day + timedelta(min(start + PERIOD_DAYS, horizon)), count)
        for cohort, counts in zip(cohorts, daily_counts, strict=True)
        for start in range(0, horizon, PERIOD_DAYS)
        for count in [float(counts[start : start + PERIOD_DAYS].sum())]
    ]
    return pl.DataFrame(rows, schema=["cohort", "first_day", "last_day", "expected_purchases"], orient="row")


def _build_events_frame(
    history: PurchaseHistory, daily_counts: Floats, cohorts: pl.Series, last_day: date
) -> pl.DataFrame:
    horizon, past_days = daily_counts.shape[1], history.repeat_days - history.day_count
    starts = np.arange(0, horizon, PERIOD_DAYS)
    cohort_ids, all_times = history.cohort_ids[history.repeat_customers], []
    for cohort_id, counts in enumerate(daily_counts):
        past_times = event_times.spread_within_days(past_days[cohort_ids == cohort_id])
        gaps = event_times.GapModel.from_times(past_times, 1 / counts[0])
        times = event_times.predict_event_times(gaps, np.append(starts[1:], horizon), np.add.reduceat(counts, starts))
        all_times.append(event_times.apply_weekday_rhythm(times, past_days))
    seconds = (np.concatenate(all_times) * 86_400).clip(0, horizon * 86_400 - 1).astype("timedelta64[s]")
    return pl.DataFrame(
        {
            "cohort": cohorts[np.repeat(np.arange(len(cohorts)), list(map(len, all_times)))],
            "predicted_time": np.datetime64(last_day + timedelta(1), "ms") + seconds,
        }
    )
