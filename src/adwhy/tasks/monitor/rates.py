"""An account's click rate, conversion rate and frequency, on the days or weeks of its rows."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.data.history import epoch_day_to_date
from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Floats, Ints, factorize_values
from adwhy.stats.rate_series import RateSeries, standardize_exposure


@dataclass(frozen=True)
class AccountRates:
    """Arrays have shape (ad_count, period_count), where a period is a day or a week."""

    panel: AccountPanel
    period_days: int

    @cached_property
    def columns(self) -> slice:
        """The panel's columns on which the periods end."""
        return slice((self.panel.shape[1] - 1) % self.period_days, None, self.period_days)

    def get_metric(self, role: str) -> Floats:
        return self.panel.get_metric(role)[:, self.columns]

    def get_first_date(self, period_index: int) -> date:
        return epoch_day_to_date(self.panel.days[self.columns][period_index] - self.period_days + 1)

    def get_last_date(self, period_index: int) -> date:
        return epoch_day_to_date(self.panel.days[self.columns][period_index])

    @cached_property
    def click_rate(self) -> RateSeries | None:
        return self._build_rate("clicks", self.panel.history.find_available_metric())

    @cached_property
    def conversion_rate(self) -> RateSeries | None:
        return self._build_rate("conversions", self.panel.history.find_available_metric("clicks"))

    def build_frequency(self) -> RateSeries | None:
        """Return impressions over reach, from the rows that have a reach or a frequency."""
        ad_rows = self.panel.ad_rows
        if not ad_rows.table.list_role_columns("reach", "frequency"):
            return None
        impressions = ad_rows.get_metric("impressions")
        reach = ad_rows.get_metric("reach").fill_null(impressions / ad_rows.get_metric("frequency"))
        is_known = (reach.is_finite() & (reach > 0) & (impressions > 0)).fill_null(False)
        return RateSeries(
            *(self.panel.sum_rows(values.set(~is_known, None))[:, self.columns] for values in (impressions, reach))
        )

    def _build_rate(self, event_role: str, exposure_role: str) -> RateSeries | None:
        """Exposure is weighted by its segment's rate, so that a shift between placements changes no rate."""
        panel = self.panel
        if event_role == exposure_role or not panel.has_metric(event_role):
            return None
        exposure = panel.get_metric(exposure_role)
        if self._breakdown_ids:
            events, row_exposure = (
                panel.ad_rows.get_metric(role).fill_null(0).to_numpy() for role in (event_role, exposure_role)
            )
            cell_ids, *segmentations = self._breakdown_ids
            exposure = panel.sum_rows(pl.Series(standardize_exposure(events, row_exposure, cell_ids, segmentations)))
        is_known = ~(panel.compute_missing_mask(event_role) | panel.compute_missing_mask(exposure_role))
        series = RateSeries(self.get_metric(event_role), exposure[:, self.columns])
        return series.select_cells(is_known[:, self.columns])

    @cached_property
    def _breakdown_ids(self) -> list[Ints]:
        """Each row's ad day, its segment, and its segment within its ad. Empty without a breakdown."""
        rows = self.panel.ad_rows.rows
        if (segment_ids := self.panel.ad_rows.compute_segment_ids()) is None:
            return []
        keys, days = rows["key"].fill_null(-1).to_numpy() + 1, rows["day"].to_numpy()
        return [
            keys * (np.ptp(days) + 1) + days - days.min(),
            segment_ids,
            factorize_values(keys * (segment_ids.max() + 1) + segment_ids),
        ]


def build_account_rates(panel: AccountPanel) -> AccountRates | None:
    """Return None unless the rows are daily, or weekly on one weekday."""
    history = panel.history
    if history.is_daily:
        return AccountRates(panel, period_days=1)
    is_weekly = (pl.col("day_count") <= 7) & ((history.last_day - pl.col("day")) % 7 == 0)
    return AccountRates(panel, period_days=7) if history.daily_metrics.select(is_weekly.all()).item() else None
