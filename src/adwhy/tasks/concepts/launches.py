"""Find the ads that were launched during an export, and whether they earned budget."""

from collections.abc import Sequence
from datetime import date, timedelta

import polars as pl

from adwhy.data.period_totals import detect_delivery, list_period_totals, sum_period_rows
from adwhy.tasks.concepts.results import Launch, LaunchWeek

MIN_FUNDED_DAY_COUNT = 3
"""An ad earns budget by spending at least the mean of the delivering ads on this many days."""
TRIAL_DAY_COUNT = 14
_ZERO_FILLED_MIN_SHARE = 0.9
"""If this share of the ads has a row on the first day, the export also lists ads before they existed."""


def find_launches(rows: pl.DataFrame, ads: pl.DataFrame) -> tuple[Launch, ...]:
    """`rows` come from `build_period_rows`. `ads` has `key`, `label`, `concept` and the columns of `AdRows.ads`."""
    if not rows["first_day"].count() or not rows["spend"].count():
        return ()
    ads = ads.join(_compute_delivery_history(rows), on="key", maintain_order="left")
    account = ("platform", "currency")
    start_day, listed_day, launch_day = pl.min("listed_day").over(account), pl.col("listed_day"), pl.col("launch_day")
    is_zero_filled = (listed_day == start_day).mean().over(account) >= _ZERO_FILLED_MIN_SHARE
    is_launch = pl.when(is_zero_filled).then(launch_day).otherwise(listed_day) > start_day
    is_mature = pl.col("until") - launch_day.cast(pl.Int64) + 1 >= TRIAL_DAY_COUNT
    outcome = (
        pl.when(pl.col("funded_day_count") >= MIN_FUNDED_DAY_COUNT)
        .then(pl.lit("earned_budget"))
        .when(is_mature)
        .then(pl.lit("not_earned"))
        .otherwise(pl.lit("too_early"))
    )
    is_new_concept = pl.col("is_launch").all().over("concept") & (launch_day == launch_day.min().over("concept"))
    launches = (
        ads.with_columns(is_launch=is_launch, is_mature=is_mature, outcome=outcome)
        .with_columns(is_new_concept=is_new_concept)
        .filter("is_launch", launch_day.is_not_null())
        .join(sum_period_rows(rows.filter(detect_delivery() | (pl.col("conversions") > 0)), "key"), on="key")
        .sort("launch_day", "key")
    )
    fields = launches.select("ad", "label", "concept", "is_new_concept", "outcome", "is_mature", day="launch_day")
    return tuple(
        Launch(**record, totals=totals)
        for record, totals in zip(fields.iter_rows(named=True), list_period_totals(launches), strict=True)
    )


def _compute_delivery_history(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each `key` with its `listed_day` (first row), `launch_day` (first delivery) and `funded_day_count`."""
    period, spend = ("currency", "first_day", "day_count"), pl.col("spend")
    ad_periods = (
        rows.with_columns(has_delivery=detect_delivery())
        .group_by("key", *period)
        .agg(spend.sum(), pl.any("has_delivery"))
    )
    mean_spend = spend.sum().over(period) / (spend > 0).sum().over(period)
    is_funded = (spend > 0) & (spend >= mean_spend * (1 - 1e-9))
    return (
        ad_periods.with_columns(
            launch_day=pl.when("has_delivery").then("first_day"), funded_day_count=is_funded * pl.col("day_count")
        )
        .group_by("key")
        .agg(pl.min("launch_day"), pl.sum("funded_day_count"), listed_day=pl.min("first_day"))
    )


def summarize_launch_weeks(launches: Sequence[Launch], last_day: date) -> tuple[LaunchWeek, ...]:
    """Return every week from the first launch to `last_day`. `launches` are sorted by day, and not empty."""
    first_monday = launches[0].day - timedelta(launches[0].day.weekday())
    launches_by_week: list[list[Launch]] = [[] for _ in range((last_day - first_monday).days // 7 + 1)]
    for launch in launches:
        launches_by_week[(launch.day - first_monday).days // 7].append(launch)
    return tuple(
        _summarize_week(first_monday + timedelta(weeks=index), week_launches)
        for index, week_launches in enumerate(launches_by_week)
    )


def _summarize_week(first_day: date, launches: Sequence[Launch]) -> LaunchWeek:
    spend_by_currency: dict[str | None, float] = {}
    for totals in (launch.totals for launch in launches):
        spend_by_currency[totals.currency] = spend_by_currency.get(totals.currency, 0) + (totals.spend or 0)
    return LaunchWeek(
        first_day,
        launch_count=len(launches),
        new_concept_count=len({launch.concept for launch in launches if launch.is_new_concept}),
        earned_count=sum(launch.outcome == "earned_budget" for launch in launches),
        too_early_count=sum(launch.outcome == "too_early" for launch in launches),
        spend=tuple((spend, currency) for currency, spend in spend_by_currency.items()),
    )
