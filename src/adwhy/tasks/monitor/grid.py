"""An account's metrics as arrays of periods by ads, with the ads sorted by account and campaign."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.data.ad_identity import factorize_columns
from adwhy.data.ad_labels import label_ads
from adwhy.data.history import epoch_day_to_date
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.stats.incidents import Scope, ScopeHierarchy
from adwhy.tasks.monitor.rates import AccountRates

_SHARE_DAYS = 14


@dataclass(frozen=True)
class PeriodGrid:
    """A period is an hour, a day or a week. Each platform and currency is an account."""

    rates: AccountRates
    row_hours: Ints | None = None
    """Each table row's hour of the day, for a grid of hours."""
    _metric_cache: dict[str, Floats] = field(default_factory=dict)

    @property
    def period_hours(self) -> int:
        return 24 * self.rates.period_days if self.row_hours is None else 1

    def count_periods(self, day_count: float) -> int:
        return max(round(24 * day_count / self.period_hours), 1)

    @cached_property
    def ads(self) -> pl.DataFrame:
        """The panel's ads in the grid's order, with their `ad_index` there, `label`, `account_id` and `campaign_id`."""
        ads = self.rates.panel.ad_rows.ads.with_row_index("ad_index")
        accounts = [ads["platform"], ads["currency"]]
        return ads.with_columns(
            label=label_ads(ads),
            account_id=factorize_columns(accounts)[1],
            campaign_id=factorize_columns([*accounts, ads["campaign"]])[1],
        ).sort("account_id", "campaign_id", "ad_index")

    @cached_property
    def ad_indices(self) -> Ints:
        return self.ads["ad_index"].to_numpy()

    @cached_property
    def hierarchy(self) -> ScopeHierarchy:
        columns = ("account_id",) if self.rates.panel.ad_rows.level == "campaign" else ("account_id", "campaign_id")
        starts = [np.flatnonzero(self.ads[column].is_first_distinct()) for column in columns]
        sizes = self.get_metric(self.rates.panel.history.find_available_metric("spend"))
        return ScopeHierarchy((*starts, np.arange(len(self.ads))), sizes, self.count_periods(_SHARE_DAYS))

    def get_metric(self, role: str) -> Floats:
        """Return the metric, which is zero where it is unknown or negative."""
        if role not in self._metric_cache:
            self._metric_cache[role] = self._sum_metric(role).clip(0)
        return self._metric_cache[role]

    def compute_known_mask(self, *roles: str) -> Bools:
        """Return where no metric of `roles` is missing from a row that exists."""
        is_missing = np.any([self.rates.panel.compute_missing_mask(role) for role in roles], axis=0)
        return self.convert_days(~is_missing)

    def compute_coverage_mask(self) -> Bools:
        """Return the periods from the first row of each ad's account to the last day of the ad's files."""
        has_started = (
            np.add.reduceat(self.hierarchy.sizes, self.hierarchy.starts_by_depth[0], axis=1).cumsum(axis=0) > 0
        )
        panel = self.rates.panel
        is_covered = self.convert_days(panel.days <= panel.history.ads["until"].to_numpy()[:, None])
        return np.asarray(is_covered & (self.hierarchy.repeat_for_rows(has_started * 1.0, 0) > 0))

    def convert_days(self, mask: Bools) -> Bools:
        """Convert a mask of the panel's shape."""
        mask = mask[self.ad_indices, self.rates.columns].T
        return mask if self.row_hours is None else np.repeat(mask, 24, axis=0)[: self.period_count]

    def convert_periods(self, values: Floats) -> Floats:
        """Convert an array of `rates`, shape (ad_count, period_count)."""
        return np.ascontiguousarray(values[self.ad_indices].T)

    @cached_property
    def period_count(self) -> int:
        if self.row_hours is None:
            return len(self.rates.panel.days[self.rates.columns])
        return int(self._row_periods.max()) + 1

    def get_start_time(self, period_index: int) -> date:
        """Return the period's first day or, for an hour, its start."""
        if self.row_hours is None:
            return self.rates.get_first_date(period_index)
        first_day = epoch_day_to_date(self.rates.panel.days[0])
        return datetime(first_day.year, first_day.month, first_day.day) + timedelta(hours=period_index)

    def get_end_time(self, period_index: int) -> date:
        """Return the period's last day or, for an hour, its start."""
        return self.rates.get_last_date(period_index) if self.row_hours is None else self.get_start_time(period_index)

    def get_campaign_name(self, scope: Scope) -> str | None:
        ad = self.ads.row(scope.start, named=True)
        return None if scope.depth == 0 else ad["campaign"] or (ad["label"] if scope.depth == 1 else None)

    def get_account_name(self, scope: Scope) -> str | None:
        """Return what tells the scope's account from the others, or None if there is only one."""
        parts = (self.ads[column] for column in ("platform", "currency"))
        return " ".join(part[scope.start] for part in parts if part.n_unique() > 1 and part[scope.start]) or None

    @cached_property
    def _row_periods(self) -> Ints:
        panel = self.rates.panel
        return np.asarray(24 * (panel.ad_rows.rows["day"].to_numpy() - panel.days[0]) + self.row_hours)

    def _sum_metric(self, role: str) -> Floats:
        if self.row_hours is None:
            return self.convert_periods(self.rates.get_metric(role))
        ad_rows, ad_count = self.rates.panel.ad_rows, len(self.ads)
        keys = ad_rows.rows["key"].fill_null(-1).to_numpy()
        is_used = (keys >= 0) & (self._row_periods >= 0)
        cell_indices = (self._row_periods * ad_count + np.argsort(self.ad_indices)[keys])[is_used]
        values = ad_rows.get_metric(role).fill_null(0).to_numpy()[is_used]
        return np.bincount(cell_indices, values, self.period_count * ad_count).reshape(-1, ad_count).astype(float)
