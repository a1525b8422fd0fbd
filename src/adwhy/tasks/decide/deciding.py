"""Run the steps of a decision: diagnose, forecast, plan, and replay."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.data.ad_identity import factorize_columns
from adwhy.data.ad_labels import label_ads
from adwhy.data.history import epoch_day_to_date
from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Floats, Ints, divide_or_default
from adwhy.tasks.decide.allocation import estimate_gain
from adwhy.tasks.decide.config import DecisionConfig
from adwhy.tasks.decide.creative_prior import compute_prior_factors
from adwhy.tasks.decide.delivery import Delivery, measure_delivery
from adwhy.tasks.decide.evidence import collect_evidence, compute_outage_factors
from adwhy.tasks.decide.planning import MAX_SHORT_PERIOD_DAYS, Plan, RunningAds, plan_spend
from adwhy.tasks.decide.policy import build_outlook
from adwhy.tasks.decide.rate_forecast import forecast_rates
from adwhy.tasks.decide.replay import replay_decisions
from adwhy.tasks.decide.results import BudgetMove, Decision, DecisionDetails, ExpectedGain, RecentTotals
from adwhy.tasks.decide.targets import resolve_targets
from adwhy.tasks.decide.valuation import Valuation, build_valuation
from adwhy.tasks.monitor import AccountDiagnostics

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel


def decide_actions(
    panel: AccountPanel, diagnostics: AccountDiagnostics, config: DecisionConfig, model: "FittedModel | None" = None
) -> DecisionDetails:
    history, has_dates = panel.history, panel.ad_rows.has_dates
    is_roas, targets = resolve_targets(history, config)
    evidence = collect_evidence(panel, diagnostics, is_roas)
    forecast = forecast_rates(evidence, compute_prior_factors(panel, model) if model else None)
    valuation = build_valuation(evidence, is_roas, targets)
    outlook = build_outlook(evidence, forecast, valuation.conversion_values, valuation.log_variance)

    delivery, missing_metric = measure_delivery(panel), _find_missing_metric(panel, valuation)
    indices = np.flatnonzero(delivery.is_running)
    day_count = int(
        (history.last_day - history.daily_metrics["day"] + history.daily_metrics["day_count"]).to_numpy().max()
    )
    recent_values = delivery.sum_recent_days(valuation.value_results(evidence.conversions, evidence.revenue))
    ads = RunningAds(
        outlook=outlook.select((indices, -1)),
        weekly_spend=delivery.weekly_spend[indices],
        recent_return=divide_or_default(recent_values, delivery.sum_recent_days(evidence.exposure))[indices],
        has_target=valuation.has_target[indices],
        pool_ids=_assign_pools(panel, valuation, indices),
        is_measured=(evidence.exposure[indices].sum(axis=1) > 0) & (missing_metric is None),
        has_outage=diagnostics.has_tracking_outage[indices],
        is_fatigued=np.array(
            [bool(diagnostics.fatigue_results[index].fatigued_metric) for index in indices.tolist()], dtype=bool
        ),
        is_short_period=day_count <= MAX_SHORT_PERIOD_DAYS,
    )
    budget_ratio = _compute_budget_ratio(panel, ads.weekly_spend, config.budget)
    plan = plan_spend(ads, budget_ratio)
    outage_factors = compute_outage_factors(panel, diagnostics, forecast.rate[:, -1])[indices]
    frame = _build_decision_frame(panel, indices, ads, plan, valuation, outage_factors)
    decisions = [
        Decision(**fields, recent=recent, fatigue=diagnostics.fatigue_results[fields["ad_index"]])
        for fields, recent in zip(_list_fields(frame), _list_recent_totals(panel, delivery, indices), strict=True)
    ]
    order = np.lexsort((-ads.weekly_spend, -ads.weekly_spend * np.maximum(1 - plan.returns, 0)))
    currency_ids = history.compute_group_ids()
    is_main_currency = currency_ids == np.bincount(currency_ids).argmax()
    is_replayed = is_main_currency & (valuation.has_target | ~valuation.has_target.any())
    return DecisionDetails(
        as_of=epoch_day_to_date(history.last_day) if has_dates else None,
        level=panel.ad_rows.level,
        day_count=day_count,
        decisions=tuple(decisions[index] for index in order),
        inactive_ad_count=int((delivery.has_recent_delivery & ~delivery.is_running).sum()),
        missing_metric=missing_metric,
        moves=_sum_moves(frame),
        gains=_estimate_gains(frame, ads, plan, budget_ratio),
        record=None if missing_metric else replay_decisions(evidence, valuation, outlook, panel.days, is_replayed),
        hyperparameters=None if missing_metric else forecast.hyperparameters,
        events=diagnostics.events,
        conversion_lag=diagnostics.conversion_lag_days,
    )


def _find_missing_metric(panel: AccountPanel, valuation: Valuation) -> Literal["spend", "conversions"] | None:
    if not panel.has_metric("spend"):
        return "spend"
    return None if panel.has_metric("conversions") or valuation.is_roas.any() else "conversions"


def _assign_pools(panel: AccountPanel, valuation: Valuation, indices: Ints) -> Ints:
    """Targets make campaigns comparable. Without one, only the ads of one campaign are alike."""
    ads, has_target = panel.history.ads[indices], pl.Series(valuation.has_target[indices])
    campaigns = ads["campaign"].set(has_target | (panel.ad_rows.level == "campaign"), None)
    return factorize_columns([ads["currency"], ads["result_type"], has_target, campaigns])[1]


def _compute_budget_ratio(panel: AccountPanel, weekly_spend: Floats, budget: float | None) -> float:
    if budget is None or not len(weekly_spend):
        return 1.0
    if panel.ad_rows.table.has_multiple_currencies or not panel.ad_rows.has_dates or not weekly_spend.any():
        raise InputError(Message("decide.budget_unusable", source=panel.history.name))
    return budget / float(weekly_spend.sum())


def _build_decision_frame(
    panel: AccountPanel, indices: Ints, ads: RunningAds, plan: Plan, valuation: Valuation, outage_factors: Floats
) -> pl.DataFrame:
    """Return the scalar fields of each `Decision`, and its expected metric as `value`, `low` and `high`."""
    is_roas, targets = valuation.is_roas[indices], valuation.targets[indices]
    returns, log_variance = ads.outlook.expected_return * outage_factors, ads.outlook.log_variance
    margin = NORMAL_QUANTILE * np.sqrt(log_variance) * np.where(is_roas, 1, -1)

    def convert_to_metric(return_values: Floats) -> Floats:
        values = np.where(is_roas, return_values * targets, valuation.conversion_values[indices, -1] / return_values)
        return np.where(ads.is_measured, values, np.nan)

    medians = returns * np.exp(-log_variance / 2)
    weekly_spend = ads.weekly_spend * (1 if panel.has_metric("spend") and panel.ad_rows.has_dates else np.nan)
    columns = {
        "ad_index": indices,
        "label": label_ads(panel.history.ads)[indices],
        "reason_code": plan.reason_codes,
        "metric": np.where(is_roas, "roas", "cpa"),
        "value": convert_to_metric(returns),
        "low": convert_to_metric(medians * np.exp(-margin)),
        "high": convert_to_metric(medians * np.exp(margin)),
        "target": targets,
        "peer_value": np.where(plan.has_peers, convert_to_metric(plan.references), np.nan),
        "weekly_spend": weekly_spend,
        "suggested_weekly_spend": weekly_spend * plan.spend_factors,
        "money_at_risk": weekly_spend * np.maximum(1 - plan.returns, 0),
    }
    names = panel.history.ads[indices].select("ad", "name", "campaign", "ad_set", "currency", "result_type")
    return names.hstack(pl.DataFrame(columns, nan_to_null=True))


def _list_fields(frame: pl.DataFrame) -> list[dict[str, Any]]:
    rows = frame.to_dicts()
    for row in rows:
        value, low, high = row.pop("value"), row.pop("low"), row.pop("high")
        row["expected"] = None if value is None else Estimate(value, low, high)
    return rows


def _list_recent_totals(panel: AccountPanel, delivery: Delivery, indices: Ints) -> list[RecentTotals]:
    last_days = pl.Series(delivery.last_days).set(pl.Series([not panel.ad_rows.has_dates]), None)
    columns = [(last_days - pl.Series(delivery.recent_day_counts) + 1).cast(pl.Date), last_days.cast(pl.Date)]
    for metric in ("spend", "conversions", "revenue"):
        is_unknown = delivery.sum_recent_days(panel.compute_missing_mask(metric) * 1.0) > 0
        columns.append(pl.Series(delivery.sum_recent_days(panel.get_metric(metric))).set(pl.Series(is_unknown), None))
    return [RecentTotals(*row) for row in zip(*(column[indices].to_list() for column in columns), strict=True)]


def _sum_moves(frame: pl.DataFrame) -> tuple[BudgetMove, ...]:
    change = (pl.col("suggested_weekly_spend") - pl.col("weekly_spend")).abs()
    moves = frame.group_by("campaign", "ad_set", "currency", maintain_order=True).agg(
        pl.sum("weekly_spend", "suggested_weekly_spend")
    )
    moves = moves.filter(
        change > 1e-6 * pl.col("weekly_spend"), pl.any_horizontal(pl.col("campaign", "ad_set").is_not_null())
    )
    return tuple(BudgetMove(*row) for row in moves.sort(change, descending=True, maintain_order=True).iter_rows())


def _estimate_gains(frame: pl.DataFrame, ads: RunningAds, plan: Plan, budget_ratio: float) -> tuple[ExpectedGain, ...]:
    gains = []
    for currency in frame.drop_nulls("weekly_spend")["currency"].unique(maintain_order=True):
        mask = frame["currency"].eq_missing(currency).to_numpy()
        spend, factors = ads.weekly_spend[mask], plan.spend_factors[mask]
        if (factors != 1).any():
            gain = estimate_gain(spend, factors, plan.returns[mask], np.sqrt(ads.outlook.log_variance[mask]))
            total = float(spend.sum())
            gains.append(ExpectedGain(currency, total, float(spend @ factors), total * budget_ratio, gain))
    return tuple(gains)
