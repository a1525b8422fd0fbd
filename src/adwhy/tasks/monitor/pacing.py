"""Spend and conversions to the end of the month, and the pace against a budget."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import erfc, exp, log, sqrt

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.data.dates import get_month_range
from adwhy.data.history import epoch_day_to_date
from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Bools, Floats, divide_or_default
from adwhy.stats.remaining_totals import RemainingTotal, forecast_remaining_total
from adwhy.tasks.monitor.diagnostics import AccountDiagnostics
from adwhy.tasks.monitor.results import MonthForecast

_MIN_DAY_COUNT = 3
_PACE_TOLERANCE = 0.05
_MAX_LISTED_NAME_COUNT = 10


def forecast_months(
    panel: AccountPanel, diagnostics: AccountDiagnostics, budgets: Mapping[str, float]
) -> tuple[MonthForecast, ...]:
    """Forecast each currency's ads, and each campaign that has a budget. The empty key is the account's budget."""
    history = panel.history
    if not history.is_daily or not panel.has_metric("spend") or panel.shape[1] < _MIN_DAY_COUNT:
        if budgets:
            raise InputError(Message("monitor.budget_needs_daily_spend", source=history.name))
        return ()
    return tuple(
        _forecast_month(panel, diagnostics, is_included, campaign, budgets.get(campaign or ""))
        for is_included, campaign in _list_groups(panel, budgets)
    )


def _list_groups(panel: AccountPanel, budgets: Mapping[str, float]) -> Iterator[tuple[Bools, str | None]]:
    ads, source = panel.history.ads, panel.history.name
    campaigns = ads["campaign"].fill_null(ads["ad"]) if panel.ad_rows.level == "campaign" else ads["campaign"]
    for campaign in dict.fromkeys(["", *budgets]):
        is_member = campaigns.eq_missing(campaign) | (not campaign)
        if not is_member.any():
            names = campaigns.drop_nulls().unique(maintain_order=True).head(_MAX_LISTED_NAME_COUNT).to_list()
            raise InputError(Message("monitor.unknown_campaign", source=source, name=campaign, names=names))
        currencies = ads["currency"].filter(is_member).unique(maintain_order=True)
        if campaign in budgets and len(currencies) > 1:
            raise InputError(Message("monitor.budget_needs_one_currency", source=source))
        for currency in currencies:
            yield (is_member & ads["currency"].eq_missing(currency)).to_numpy(), campaign or None


def _forecast_month(
    panel: AccountPanel, diagnostics: AccountDiagnostics, is_included: Bools, campaign: str | None, budget: float | None
) -> MonthForecast:
    """The month is that of the first day which is not complete in every file."""
    history, ads = panel.history, panel.history.ads.filter(is_included)
    complete_day = max(int(history.last_observed_days[is_included].min()), int(panel.days[0]))
    next_date = epoch_day_to_date(complete_day + 1)
    first_date, last_date = get_month_range(next_date)
    horizon = (last_date - next_date).days + 1
    is_complete, is_in_month = panel.days <= complete_day, panel.days > complete_day + 1 - next_date.day
    is_in_month &= panel.days <= complete_day + horizon

    def forecast_total(
        values: Floats, fractions: Floats, late_fractions: Floats
    ) -> tuple[float, float, RemainingTotal]:
        """Return the month's total so far, that of its complete days, and the forecast of the rest."""
        late_fractions = late_fractions[is_in_month & is_complete]
        remaining = forecast_remaining_total(
            values[is_complete].clip(0), fractions[is_complete], horizon, late_fractions
        )
        return float(values[is_in_month].sum()), float(values[is_in_month & is_complete].sum()), remaining

    spend = panel.get_metric("spend")
    daily_spend = spend[is_included].sum(axis=0)
    spend_total = forecast_total(daily_spend, 1.0 * (daily_spend.cumsum() > 0), np.zeros(len(daily_spend)))
    result_type, is_counted = _select_main_result(panel, is_included)
    conversion_total = None
    if panel.has_metric("conversions"):
        # An outage that continues is left in, so that the forecast is of what the platform will report.
        is_untracked = (diagnostics.is_outage_day & ~diagnostics.has_tracking_outage[:, None])[is_counted]
        is_untracked |= panel.compute_missing_mask("conversions")[is_counted]
        untracked_shares = divide_or_default(
            (spend[is_counted] * is_untracked).sum(axis=0), spend[is_counted].sum(axis=0)
        )
        fractions = diagnostics.reported_fractions * (1 - untracked_shares).clip(0, 1) * (daily_spend.cumsum() > 0)
        conversions = panel.get_metric("conversions")[is_counted].sum(axis=0)
        conversion_total = forecast_total(conversions, fractions, 1 - diagnostics.reported_fractions)
    forecast = MonthForecast(
        first_day=max(first_date, epoch_day_to_date(panel.days[0])),
        last_day=last_date,
        remaining_day_count=horizon,
        campaign=campaign,
        currency=ads["currency"][0],
        result_type=result_type,
        spend_to_date=spend_total[0],
        spend=_build_estimate(*spend_total, is_count=False),
        conversions_to_date=conversion_total[0] if conversion_total else None,
        conversions=_build_estimate(*conversion_total, is_count=True) if conversion_total else None,
    )
    return forecast if budget is None else _add_budget(forecast, budget, *spend_total[1:])


def _select_main_result(panel: AccountPanel, is_included: Bools) -> tuple[str | None, Bools]:
    """Return the result type with the most spend, if there are several, and the ads whose conversions count."""
    ads = panel.history.ads.with_columns(spend=panel.get_metric("spend").sum(axis=1))
    totals = ads.filter(is_included).drop_nulls("result_type").group_by("result_type").agg(pl.sum("spend"))
    if len(totals) < 2:
        return None, is_included
    result_type = totals.sort("spend", "result_type")["result_type"][-1]
    return result_type, is_included & ads["result_type"].eq_missing(result_type).to_numpy()


def _build_estimate(total: float, complete_total: float, remaining: RemainingTotal, *, is_count: bool) -> Estimate:
    median, *stds = remaining
    lower_margin, upper_margin = (NORMAL_QUANTILE * sqrt(std**2 + is_count / (median + 1)) for std in stds)
    low, high = median * exp(-lower_margin), (median + is_count) * exp(upper_margin) - is_count
    return Estimate(*(max(complete_total + value, total) for value in (median, low, high)))


def _add_budget(
    forecast: MonthForecast, budget: float, complete_spend: float, remaining: RemainingTotal
) -> MonthForecast:
    budget_left, ratio = budget - complete_spend, forecast.spend.value / budget
    probability = float(forecast.spend_to_date >= budget)
    if not probability and remaining.median > 0:
        std = remaining.upper_log_std if budget_left > remaining.median else remaining.lower_log_std
        probability = erfc(log(budget_left / remaining.median) / (sqrt(2) * std)) / 2
    return replace(
        forecast,
        budget=budget,
        overspend_probability=probability,
        daily_spend_for_budget=max(budget_left, 0) / forecast.remaining_day_count,
        pace="over"
        if ratio > 1 + _PACE_TOLERANCE or budget_left < 0
        else "under"
        if ratio < 1 - _PACE_TOLERANCE
        else "on_track",
    )
