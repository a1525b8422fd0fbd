"""An account's metrics as arrays of ads by days."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.core.memory import check_memory
from adwhy.data.ad_days import AdRows, index_ad_rows
from adwhy.data.history import AccountHistory, summarize_ad_rows
from adwhy.data.role_resolution import resolve_metric_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import METRIC_ROLES
from adwhy.stats.arrays import Bools, Floats, Ints

MAX_PANEL_DAY_COUNT = 400
"""Earlier rows are left out, which bounds the memory."""
BYTES_PER_CELL = 300
"""The measured peak memory of diagnosing and deciding, for each ad and day."""


@dataclass(frozen=True)
class AccountPanel:
    """Arrays have shape (ad_count, day_count), and must not be modified. A row of several days stands on its last."""

    ad_rows: AdRows
    history: AccountHistory
    _metric_cache: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def from_ad_rows(cls, ad_rows: AdRows, roles: ColumnRoles) -> "AccountPanel":
        """`roles` come from `resolve_metric_roles`."""
        panel = cls(ad_rows, summarize_ad_rows(ad_rows, ColumnRoles(date=roles.date).replace(**roles.metric_columns)))
        check_memory(ad_rows.table.name, BYTES_PER_CELL * panel.shape[0] * panel.shape[1])
        return panel

    @cached_property
    def days(self) -> Ints:
        """Each column's day, counted from 1970-01-01, shape (day_count,)."""
        last_day = self.history.last_day
        first_day = int(self.history.daily_metrics["day"].to_numpy().min())
        return np.arange(max(first_day, last_day - MAX_PANEL_DAY_COUNT + 1), last_day + 1)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.history.ads), len(self.days)

    def has_metric(self, role: str) -> bool:
        """`role` is one of `METRIC_ROLES` or `ADDITIVE_AUXILIARY_ROLES`."""
        if role in METRIC_ROLES:
            return self.history.has_metric(role)
        return self.ad_rows.table.get_role_column(role) is not None and bool(self.get_metric(role).any())

    def get_metric(self, role: str) -> Floats:
        """Return the metric's sums, which are zero where it is unknown."""
        if role not in self._metric_cache:
            self._metric_cache[role] = self.sum_rows(self.ad_rows.get_metric(role))
        return self._metric_cache[role]

    def compute_missing_mask(self, role: str) -> Bools:
        """Return where a row exists but the metric is unknown, as after an unmatched join."""
        is_known = self.ad_rows.get_metric(role).is_not_null()
        if is_known.all():
            return np.zeros(self.shape, dtype=bool)
        return np.asarray((self.sum_rows(~is_known) > 0) & (self.sum_rows(is_known) == 0))

    def sum_rows(self, values: pl.Series) -> Floats:
        """Sum `values`, one for each row of the table, by ad and day. Null counts as zero."""
        cell_count = self.shape[0] * self.shape[1]
        sums = np.bincount(self._cell_indices, values.cast(pl.Float64).fill_null(0).to_numpy(), cell_count + 1)
        return np.asarray(sums[:cell_count].reshape(self.shape), dtype=float)

    @cached_property
    def _cell_indices(self) -> Ints:
        """Each row's index into the flattened array. A row that is left out has the index past its end."""
        ad_count, day_count = self.shape
        day_index = pl.col("day") - int(self.days[0])
        cell_index = pl.when(day_index.is_between(0, day_count - 1)).then(pl.col("key") * day_count + day_index)
        return self.ad_rows.rows.select(cell_index.fill_null(ad_count * day_count)).to_series().to_numpy()


def build_panel(table: Table, explicit_roles: ColumnRoles) -> AccountPanel:
    roles = resolve_metric_roles(table, explicit_roles)
    return AccountPanel.from_ad_rows(index_ad_rows(table, roles), roles)
