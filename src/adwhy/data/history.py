"""An account's ads and their daily metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.ad_days import AdRows, index_ad_rows, require_daily_dates
from adwhy.data.ad_identity import compute_ad_keys, factorize_columns
from adwhy.data.input_rows import build_input_rows, find_numeric_fields
from adwhy.data.role_resolution import infer_roles, resolve_metric_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName, Table
from adwhy.stats.arrays import Floats, Ints

_ROLES_BY_INPUT_TYPE = {"text": ("text", "pools"), "media": ("image", "video"), "fields": ("field",)}
_DELIVERY_METRICS = ("impressions", "spend", "clicks")
"""The metrics that show whether an ad delivered, in order of preference."""
_PARTIAL_DAY_THRESHOLD = 0.75
"""The last day is partial if its delivery is below this share of what is expected for its weekday."""
_BASELINE_DAYS = 14
"""The length of the period, before the conversion lag, from which conversion rates are estimated."""


def epoch_day_to_date(epoch_day: int) -> date:
    return date(1970, 1, 1) + timedelta(days=int(epoch_day))


def compute_weekdays(epoch_days: Ints) -> Ints:
    """Return the weekdays, where Monday is 0."""
    return (epoch_days + 3) % 7


@dataclass(frozen=True)
class AccountHistory:
    """All days are counted from 1970-01-01."""

    name: SourceName
    roles: ColumnRoles
    ads: pl.DataFrame
    """One row per ad: `ad`, `name`, `campaign`, `ad_set`, `result_type` and `currency`, null where unknown; `halted`,
    whether the export marks it as paused or ended; `until`, the last day of the files that cover it; and
    `is_secondary`, whether its result differs from what the export's conversions column counts."""
    inputs: pl.DataFrame
    """One row per ad: the copy, media and fields that `roles` names. It may have no columns."""
    daily_metrics: pl.DataFrame
    """One row per ad and day, sorted by both: `key` (an index into `ads`), `day`, `day_count`, and the metrics that the
    files have. Null is unknown. A row of several days stands on its last."""

    @cached_property
    def is_daily(self) -> bool:
        return bool((self.daily_metrics["day_count"] == 1).all())

    def has_metric(self, metric: str) -> bool:
        return metric in self.daily_metrics.columns

    def get_metric(self, metric: str) -> Floats:
        """Return the metric, zero where it is unknown, shape (ad_day_count,)."""
        if not self.has_metric(metric):
            return np.zeros(len(self.daily_metrics))
        return self.daily_metrics[metric].fill_null(0).to_numpy()

    def find_available_metric(self, *preferred_metrics: str) -> str:
        """Return the first of `preferred_metrics` that the files have, else a metric that shows delivery."""
        return next(filter(self.has_metric, (*preferred_metrics, *_DELIVERY_METRICS)))

    def compute_group_ids(self, *columns: str) -> Ints:
        """Group the ads by currency and `columns`. Return IDs from 0, shape (ad_count,)."""
        return factorize_columns([self.ads[column] for column in ("currency", *columns)])[1]

    @cached_property
    def delivery_rows(self) -> pl.DataFrame:
        """The rows of `daily_metrics` with delivery. Exports also list days that have only a delayed conversion."""
        return self.daily_metrics.filter(pl.col(self.find_available_metric()) > 0)

    @cached_property
    def last_day(self) -> int:
        return int(self.daily_metrics["day"].to_numpy().max())

    @cached_property
    def last_complete_day(self) -> int:
        """`last_day`, or the day before if the export was made during `last_day`."""
        if not self.is_daily:
            return self.last_day
        expected_ratio = self._compute_delivery_ratio(self.last_day - 7)
        has_low_delivery = self._compute_delivery_ratio(self.last_day) < min(
            _PARTIAL_DAY_THRESHOLD * expected_ratio, 0.9
        )
        is_partial = has_low_delivery or epoch_day_to_date(self.last_day) == date.today()
        return self.last_day - int(is_partial and self.daily_metrics["day"].n_unique() > 1)

    @cached_property
    def last_observed_days(self) -> Ints:
        """The last complete day that each ad's files cover, shape (ad_count,). Files may end on different days."""
        return self.ads["until"].clip(upper_bound=self.last_complete_day).to_numpy()

    def _compute_delivery_ratio(self, day: int) -> float:
        """Divide the delivery on `day` by the same ads' in the week before. Return 1 if that is unknown.

        Each ad's baseline is the lower of its daily mean and its latest day, so a gradual decline is no partial day.
        """
        volume, is_day = pl.col(self.find_available_metric()), pl.col("day") == day
        week_rows = self.delivery_rows.filter(pl.col("day").is_between(day - 7, day))
        if len(week_rows) and day not in week_rows["day"]:
            return 0.0
        ads = week_rows.group_by("key").agg(
            current=volume.filter(is_day).mean(),
            baseline=pl.min_horizontal(volume.filter(~is_day).mean(), volume.filter(~is_day).last()),
        )
        current_volume, baseline_volume = ads.drop_nulls().select("current", "baseline").sum().row(0)
        return float(current_volume / baseline_volume) if baseline_volume else 1.0

    def impute_delayed_conversions(self, reported_fractions: Floats) -> "AccountHistory":
        """Add the conversions that the last days still lack. `reported_fractions` has shape (lag_day_count,).

        Past landmarks have all their conversions, so without this, running ads would seem to have a higher CPA.
        """
        if not self.has_metric("conversions") or not (lag_days := len(reported_fractions)):
            return self
        conversions, exposure = pl.col("conversions"), pl.col(self.find_available_metric("clicks")).fill_null(0)
        baseline_end = self.last_day - lag_days
        is_baseline = pl.col("day").is_between(baseline_end - _BASELINE_DAYS + 1, baseline_end)
        is_baseline &= conversions.is_not_null()
        baseline_conversions, baseline_exposure = (
            conversions.filter(is_baseline).sum(),
            exposure.filter(is_baseline).sum(),
        )
        rows = self.daily_metrics.with_columns(group=self.compute_group_ids("result_type")[self.daily_metrics["key"]])
        rows = rows.with_columns(group_rate=(baseline_conversions / baseline_exposure).over("group").fill_nan(0))
        group_rate = pl.col("group_rate")
        ad_rate = group_rate * (baseline_conversions.over("key") + 2) / (group_rate * baseline_exposure.over("key") + 2)
        lag_indices = (self.daily_metrics["day"].to_numpy() - baseline_end).clip(0)
        missing_fractions = pl.Series(np.append(0, 1 - reported_fractions)[lag_indices])
        rows = rows.with_columns(conversions + (exposure * ad_rate).fill_nan(0) * missing_fractions)
        return replace(self, daily_metrics=rows.select(self.daily_metrics.columns))

    def truncate_after(self, cutoff_day: int) -> "AccountHistory":
        """Drop later rows, and also the statuses, which date from the export."""
        return replace(
            self,
            ads=self.ads.with_columns(halted=False),
            daily_metrics=self.daily_metrics.filter(pl.col("day") <= cutoff_day),
        )


def resolve_history_roles(
    table: Table, explicit_roles: ColumnRoles, excluded_input_types: Sequence[str] = ()
) -> ColumnRoles:
    """Resolve the metrics and any inputs. The campaign is an input too, since each may be managed differently."""
    metric_roles = resolve_metric_roles(table, explicit_roles)
    require_daily_dates(table, metric_roles)
    roles = infer_roles(table, explicit_roles)
    ad_keys = compute_ad_keys(table)
    # A breakdown, such as age, describes a part of an ad's delivery and not the ad.
    breakdown_columns = [
        column
        for column in table.list_role_columns("breakdown")
        if column not in explicit_roles.field
        and table.cells.select(column).with_columns(ad_keys).n_unique() > ad_keys.n_unique()
    ]
    campaign_columns = [
        column for column in table.list_role_columns("campaign", "campaign_id")[:1] if column not in roles.inputs
    ]
    roles = roles.replace(
        **metric_roles.metric_columns,
        within=(),
        field=tuple(column for column in (*roles.field, *campaign_columns) if column not in breakdown_columns),
        optional=(*roles.optional, *campaign_columns),
    )
    excluded_roles = (role for input_type in excluded_input_types for role in _ROLES_BY_INPUT_TYPE.get(input_type, ()))
    roles = roles.replace(**dict.fromkeys(excluded_roles, ()))
    return roles if roles.field else roles.replace(tags=None)


def build_history(table: Table, roles: ColumnRoles) -> AccountHistory:
    return summarize_ad_rows(index_ad_rows(table, roles), roles)


def summarize_ad_rows(ad_rows: AdRows, roles: ColumnRoles) -> AccountHistory:
    """Build the history. An ad's inputs are those of its first day, so that no later edit leaks into a landmark."""
    table = ad_rows.table
    ads = ad_rows.ads.select(
        pl.col("ad", "name", "campaign", "ad_set", "result_type", "currency").cast(pl.String),
        "until",
        "is_secondary",
        halted=pl.col("status").eq_missing("stopped"),
    )
    inputs = _build_ad_inputs(table, roles, ad_rows.ads["first_row"].to_numpy()) if roles.inputs else pl.DataFrame()
    history = AccountHistory(table.name, roles, ads, inputs, ad_rows.sum_by_ad_and_day())
    if not any(map(history.has_metric, _DELIVERY_METRICS)) or history.delivery_rows.is_empty():
        raise InsufficientDataError(Message("data.no_delivery", source=table.name))
    return history


def _build_ad_inputs(table: Table, roles: ColumnRoles, row_indices: Ints) -> pl.DataFrame:
    ad_table = table.take(np.sort(row_indices))  # Sorting keeps each file's rows consecutive.
    inputs = build_input_rows(ad_table, roles, find_numeric_fields(ad_table, roles)).inputs
    return inputs[np.argsort(np.argsort(row_indices))]
