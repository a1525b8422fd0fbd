"""Each ad's observed CPA or ROAS over its latest complete days, with an interval."""

import numpy as np
import polars as pl

from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Bools, Floats, Ints, divide_or_default
from adwhy.stats.intervals import compute_poisson_bounds
from adwhy.tasks.monitor import AccountDiagnostics

_EVALUATION_WINDOW_DAYS = 28
_MIN_PEER_COUNT = 3
CPA_COLUMNS = ("cpa", "cpa_low", "cpa_high", "target_cpa", "median_cpa")
ROAS_COLUMNS = ("roas", "roas_low", "roas_high", "target_roas")


def measure_efficiency(
    panel: AccountPanel, diagnostics: AccountDiagnostics, is_roas: Bools, targets: Floats
) -> list[dict[str, float | None]]:
    """Return each ad's `CPA_COLUMNS` or `ROAS_COLUMNS`, or nothing if it has no spend with known conversions."""
    history = panel.history
    if not (panel.has_metric("spend") and panel.has_metric("conversions")):
        return [{} for _ in targets]
    window_end = history.last_day - diagnostics.conversion_lag_days
    in_window = panel.days > window_end - _EVALUATION_WINDOW_DAYS
    day_mask = in_window & (panel.days <= min(window_end, history.last_complete_day)) & ~diagnostics.is_outage_day
    day_mask &= ~panel.compute_missing_mask("spend") & ~panel.compute_missing_mask("conversions")
    day_mask &= ~(is_roas[:, None] & panel.compute_missing_mask("revenue"))
    daily_spend, daily_conversions, daily_revenue = (
        panel.get_metric(metric) * day_mask for metric in ("spend", "conversions", "revenue")
    )
    spend, conversions, revenue = daily_spend.sum(axis=1), daily_conversions.sum(axis=1), daily_revenue.sum(axis=1)

    peer_group_ids = history.compute_group_ids("campaign", "result_type")
    order_values = np.where(is_roas, _estimate_order_values(revenue, conversions, peer_group_ids), 1)
    dispersion = np.where(is_roas, _estimate_order_value_dispersion(daily_revenue, daily_conversions), 1)
    returns = divide_or_default(np.where(is_roas, revenue, conversions), spend)
    low, high = (
        divide_or_default(bound * dispersion * order_values, spend)
        for bound in compute_poisson_bounds(conversions / dispersion)
    )
    peer_medians = _compute_peer_medians(spend, conversions, peer_group_ids)

    def build_cells(index: int) -> dict[str, float | None]:
        target = None if np.isnan(targets[index]) else float(targets[index])
        if is_roas[index]:
            return dict(zip(ROAS_COLUMNS, (returns[index], low[index], high[index], target), strict=True))
        *costs, median = (
            1 / rate if rate else None for rate in (returns[index], high[index], low[index], peer_medians[index])
        )
        return dict(zip(CPA_COLUMNS, (*costs, target, median), strict=True))

    return [build_cells(index) if spend[index] > 0 and order_values[index] > 0 else {} for index in range(len(spend))]


def _estimate_order_values(revenue: Floats, conversions: Floats, peer_group_ids: Ints) -> Floats:
    """Estimate revenue per conversion, shape (ad_count,). An ad without revenue gets its peers' or the account's."""
    account_value = revenue.sum() / max(conversions.sum(), 1e-9)
    peer_values = (np.bincount(peer_group_ids, revenue) + account_value) / (
        np.bincount(peer_group_ids, conversions) + 1
    )
    has_orders = (revenue > 0) & (conversions > 0)
    return np.where(has_orders, revenue / np.maximum(conversions, 1e-9), peer_values[peer_group_ids])


def _estimate_order_value_dispersion(revenue: Floats, conversions: Floats) -> float:
    """Estimate the factor by which varying order values inflate the variance of revenue over a Poisson count's."""
    has_orders = (conversions > 0) & (revenue > 0)
    ad_indices, revenue, conversions = np.nonzero(has_orders)[0], revenue[has_orders], conversions[has_orders]
    mean_values = np.bincount(ad_indices, revenue)[ad_indices] / np.bincount(ad_indices, conversions)[ad_indices]
    sum_of_squares = np.sum(conversions * (revenue / conversions / mean_values - 1) ** 2)
    return 1 + float(sum_of_squares + 2) / (len(ad_indices) - len(np.unique(ad_indices)) + 4)


def _compute_peer_medians(spend: Floats, conversions: Floats, peer_group_ids: Ints) -> list[float | None]:
    """Compute, for each ad, the median conversions per spend of the peers that spent enough to expect a conversion."""
    ads = pl.DataFrame({"spend": spend, "conversions": conversions, "peer_group_id": peer_group_ids})
    expects_conversion = pl.col("spend") * pl.col("conversions").sum() / pl.col("spend").sum() >= 1
    rates = (pl.col("conversions") / pl.col("spend")).filter(expects_conversion & (pl.col("spend") > 0))
    median = pl.when((rates.len() >= _MIN_PEER_COUNT) & (rates.median() > 0)).then(rates.median())
    return ads.select(median.over("peer_group_id")).to_series().to_list()
