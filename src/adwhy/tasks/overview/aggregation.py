"""Aggregate an account's metrics by week, by ad and by day."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from adwhy.data.ad_days import AdRows, get_result_types, require_daily_dates
from adwhy.data.ad_identity import compute_ad_keys, extract_names
from adwhy.data.ad_labels import label_ads
from adwhy.data.history import AccountHistory, epoch_day_to_date
from adwhy.data.metric_totals import build_metric_aggregations, build_metric_rows
from adwhy.data.result_types import get_secondary_results, list_result_types
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.stats.arrays import Floats
from adwhy.tasks.decide import Decision
from adwhy.tasks.overview.previews import build_previews
from adwhy.tasks.overview.results import AdTotals, MetricTrend, RunningAd

_MAX_LISTED_AD_COUNT, _MAX_LISTED_AD_COUNT_PER_ACTION = 200, 60
_METRICS = ("spend", "impressions", "clicks", "conversions")
_NAME_ROLES = ("ad_name", "text", "ad_id", "group", "group_id", "campaign", "campaign_id", "account")
"""In order of preference."""
_MAX_WEEK_COUNT, _TREND_DAYS, _CLICK_RATE_WINDOW_DAYS = 12, 28, 3


def compute_weekly_totals(table: Table, history: AccountHistory) -> dict[date, dict[str, float]]:
    """Sum complete weeks, counted back from the last complete day. A week omits the metrics that are unknown in it."""
    last_day, epoch_days = history.last_complete_day, require_daily_dates(table, history.roles).cast(pl.Int64)
    week_count = min(_MAX_WEEK_COUNT, int(last_day - history.daily_metrics["day"].to_numpy().min() + 1) // 7)
    sums = build_metric_rows(table).group_by(weeks_ago=(last_day - epoch_days) // 7).agg(build_metric_aggregations())
    totals_by_week = sums.rows_by_key("weeks_ago", named=True, unique=True)
    zero_totals = {metric: 0.0 for metric in _METRICS if history.has_metric(metric)}
    return {
        epoch_day_to_date(last_day) - timedelta(weeks=weeks_ago): {
            metric: total for metric, total in totals_by_week.get(weeks_ago, zero_totals).items() if total is not None
        }
        for weeks_ago in reversed(range(week_count))
    }


def summarize_running_ads(
    ad_rows: AdRows, history: AccountHistory, roles: ColumnRoles, decisions: Sequence[Decision]
) -> Iterator[RunningAd]:
    ad_counts: Counter[str] = Counter()
    listed_decisions = []
    for decision in decisions:
        ad_counts[decision.action] += 1
        if ad_counts[decision.action] <= _MAX_LISTED_AD_COUNT_PER_ACTION:
            listed_decisions.append(decision)
    row_indices = ad_rows.ads["last_row"].gather([decision.ad_index for decision in listed_decisions])
    first_day = _get_first_trend_day(history)
    trend_rows = history.daily_metrics.filter(pl.col("day").is_between(first_day, history.last_complete_day))
    trend_rows, keys = trend_rows.fill_null(0), trend_rows["key"].to_numpy()
    for decision, preview in zip(listed_decisions, build_previews(ad_rows.table.take(row_indices), roles), strict=True):
        start, end = np.searchsorted(keys, [decision.ad_index, decision.ad_index + 1]).tolist()
        trend = _compute_trend(history, trend_rows[start:end], first_day) if history.is_daily else None
        yield RunningAd(decision, preview, trend)


def get_trend_period(history: AccountHistory) -> tuple[date, date]:
    return epoch_day_to_date(_get_first_trend_day(history)), epoch_day_to_date(history.last_complete_day)


def _get_first_trend_day(history: AccountHistory) -> int:
    return max(history.last_complete_day - _TREND_DAYS + 1, int(history.daily_metrics["day"].to_numpy().min()))


def _compute_trend(history: AccountHistory, ad_rows: pl.DataFrame, first_day: int) -> MetricTrend:
    """Compute the rolling click rate or, without clicks and impressions, the daily delivery."""
    day_count = history.last_complete_day - first_day + 1
    day_indices = ad_rows["day"].to_numpy() - first_day

    def compute_rolling_sum(metric: str, window_days: int = 1) -> Floats:
        sums = np.bincount(day_indices, ad_rows[metric].to_numpy(), day_count)
        return np.convolve(sums, np.ones(window_days))[:day_count]

    metric: Any = history.find_available_metric()
    values = delivery = compute_rolling_sum(metric)
    overall_value, click_count = delivery.sum(), 0.0
    if metric == "impressions" and history.has_metric("clicks"):
        clicks, impressions = (compute_rolling_sum(name, _CLICK_RATE_WINDOW_DAYS) for name in ("clicks", "impressions"))
        metric, values, click_count = "ctr", clicks / np.maximum(impressions, 1), compute_rolling_sum("clicks").sum()
        overall_value = click_count / max(overall_value, 1)
    daily_values = tuple(float(value) if amount else None for value, amount in zip(values, delivery, strict=True))
    overall_value = float(overall_value) if delivery.any() else None
    return MetricTrend(metric, daily_values, overall_value, float(click_count), float(delivery.sum()))


def compute_ad_totals(table: Table, roles: ColumnRoles, ad_rows: AdRows | None) -> tuple[AdTotals, ...]:
    """Sum each ad's rows. An ad whose result type differs from the account's has those results as `conversions`.

    `ad_rows`, if given, must index `table`.
    """
    secondary_results = get_secondary_results(table)
    is_secondary = secondary_results.is_not_null()
    rows = build_metric_rows(table).with_columns(
        compute_ad_keys(table),
        conversions=pl.coalesce(secondary_results, "conversions"),
        is_measured=pl.col("is_measured") | is_secondary,
        result_type=get_result_types(table).set(~is_secondary & (len(list_result_types(table)) < 2), None),
    )
    sums = rows.with_row_index("row").group_by("key").agg(pl.first("row", "result_type"), *build_metric_aggregations())
    # Spend in several currencies cannot be compared, and then has no role.
    sort_metrics = [metric for metric in _METRICS if metric != "spend" or roles.spend]
    sums = sums.sort([*sort_metrics, "row"], descending=[True] * len(sort_metrics) + [False], nulls_last=True)
    ads = table.take(sums["row"])
    previews = list(build_previews(table.take(sums["row"].head(_MAX_LISTED_AD_COUNT)), roles))
    names = pl.DataFrame(
        {
            "ad": _coalesce_names(ads, "ad_id"),
            "name": _coalesce_names(ads, *_NAME_ROLES).fill_null(""),
            "campaign": _coalesce_names(ads, "campaign"),
            "ad_set": _coalesce_names(ads, "group", "group_id"),
        }
    )
    labels = label_ads(names)
    return tuple(
        AdTotals(
            ad_index=ad_rows.rows["key"][ad_sums["row"]] if ad_rows else None,
            name=ad_names["name"],
            label=labels[index],
            ad_id=ad_names["ad"],
            campaign=ad_names["campaign"],
            ad_set=ad_names["ad_set"],
            currency=ads.row_metadata["currency"][index],
            preview=previews[index] if index < len(previews) else None,
            totals={metric: ad_sums.get(metric) for metric in _METRICS},
            measured_spend=ad_sums["measured_spend"],
            cost_per_conversion=ad_sums["cpa"],
            result_type=ad_sums["result_type"],
        )
        for index, (ad_sums, ad_names) in enumerate(zip(sums.to_dicts(), names.to_dicts(), strict=True))
    )


def _coalesce_names(ads: Table, *roles: str) -> pl.Series:
    columns = (*ads.list_role_columns(*roles), None)
    return pl.select(pl.coalesce(extract_names(ads, column) for column in columns)).to_series()
