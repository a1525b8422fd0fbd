"""What `cohorts` prints."""

from collections.abc import Iterator

from adwhy.core.messages import Message
from adwhy.core.results import Estimate
from adwhy.rendering.formatters import format_date, format_interval
from adwhy.rendering.view import Block, DataTable, Paragraph
from adwhy.tasks.cohorts.results import CohortForecast, PurchaseForecast

_MAX_ROW_COUNT = 24


def describe_total(forecast: PurchaseForecast) -> Message:
    return Message(
        "cohorts.total",
        customer_count=forecast.total.customer_count,
        purchases=_format_estimate(forecast.total.purchases),
        day_count=forecast.horizon_days,
        last_day=format_date(forecast.last_day),
    )


def build_cohorts_view(forecast: PurchaseForecast) -> Iterator[Block]:
    yield Paragraph(describe_total(forecast), style="bold")
    if forecast.total.revenue:
        yield Paragraph(Message("cohorts.revenue", revenue=_format_estimate(forecast.total.revenue)))
    names = ("week" if forecast.is_weekly else "month", "customers", "to_date", "purchases", "per_customer", "revenue")
    headings = [Message(f"cohorts.heading_{name}") for name in names[: None if forecast.total.revenue else -1]]
    yield DataTable(headings, [_build_row(cohort, forecast.is_weekly) for cohort in forecast.cohorts[-_MAX_ROW_COUNT:]])
    if len(forecast.cohorts) > _MAX_ROW_COUNT:
        yield Paragraph(Message("cohorts.omitted", count=len(forecast.cohorts) - _MAX_ROW_COUNT), style="dim")
    backtest = forecast.backtest
    yield Paragraph(Message("cohorts.backtest", **vars(backtest)) if backtest else Message("cohorts.no_backtest"))
    yield Paragraph(Message("cohorts.scope"), style="dim")


def _build_row(cohort: CohortForecast, is_weekly: bool) -> list[str]:
    return [
        f"{cohort.cohort:%Y-%m-%d}" if is_weekly else f"{cohort.cohort:%Y-%m}",
        f"{cohort.customer_count:,}",
        f"{cohort.repeat_purchases_to_date:,}",
        str(_format_estimate(cohort.purchases)),
        f"{cohort.purchases.value / cohort.customer_count:.2f}",
        *([f"{cohort.revenue.value:,.0f}"] if cohort.revenue else []),
    ]


def _format_estimate(estimate: Estimate) -> Message:
    return Message("cohorts.estimate", value=estimate.value, interval=format_interval(estimate, ",.0f"))
