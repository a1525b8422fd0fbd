"""The share of each day's conversions that is reported: as stated, as a store has measured it, or as estimated."""

import numpy as np

from adwhy.data.history import epoch_day_to_date
from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Floats
from adwhy.stats.rate_series import RateSeries
from adwhy.stats.reporting_lag import compute_reported_fractions, estimate_reported_fractions

MAX_LAG_DAYS = 14
"""A shortfall that this lag would not explain is a drop or an outage."""
_AD_OVERDISPERSION = 0.02
_RECENT_DAY_COUNT = 14
_MIN_MEASURED_SHARE = 0.5


def get_known_fractions(panel: AccountPanel, explicit_lag_days: int | None) -> Floats | None:
    """Return the stated or measured fractions, shape (day_count,), or None if they must be estimated."""
    if explicit_lag_days is None:
        return _get_measured_fractions(panel)
    return compute_reported_fractions(explicit_lag_days, panel.shape[1])


def estimate_series_fractions(series: RateSeries) -> Floats:
    """Estimate the fractions of a daily conversion rate, shape (day_count,)."""
    row_weights = series.compute_row_weights(_AD_OVERDISPERSION)
    row_rates, _ = series.fit_row_and_day_effects(row_weights)
    return estimate_reported_fractions(row_weights @ series.events, (row_weights * row_rates) @ series.exposure)


def _get_measured_fractions(panel: AccountPanel) -> Floats | None:
    """Return the mean of the sources' reported shares, weighted by recent conversions, shape (day_count,).

    Return None if most of those conversions come from sources without a measurement, or from a joined table.
    """
    table, rows = panel.ad_rows.table, panel.ad_rows.rows
    is_measured = np.array([source.reported_shares is not None for source in table.sources])
    if not is_measured.any() or table.get_role_column("conversions") in table.source_by_joined_column:
        return None
    recent_conversions = rows["conversions"].fill_null(0) * (rows["day"] > panel.history.last_day - _RECENT_DAY_COUNT)
    weights = np.bincount(table.source_indices.to_numpy(), recent_conversions.to_numpy(), len(table.sources))
    if weights @ is_measured <= _MIN_MEASURED_SHARE * weights.sum():
        return None
    days = list(map(epoch_day_to_date, panel.days.tolist()))
    shares = [[(source.reported_shares or {}).get(day, 1.0) for day in days] for source in table.sources]
    return np.asarray(np.average(shares, axis=0, weights=weights * is_measured))
