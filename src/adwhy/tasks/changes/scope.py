"""Select the rows whose spend and conversions can be summed: one currency, one result type, and known values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.ad_days import AdRows
from adwhy.data.result_types import list_result_types
from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.changes.config import ChangesConfig
from adwhy.tasks.changes.periods import Period, PeriodPair
from adwhy.tasks.changes.results import Exclusion

STAGES = ("spend", "impressions", "clicks", "conversions", "revenue")
"""The metrics in funnel order."""
OUTCOME_BY_METRIC = {"cpa": "conversions", "roas": "revenue"}
_MAX_LISTED_NAME_COUNT = 10


@dataclass(frozen=True)
class ScopedRows:
    rows: pl.DataFrame
    """`key`, `day`, `day_count` and `STAGES`, sorted by day."""
    ad_count: int
    """The number of ads in the account, which `key` indexes."""
    currency: str | None
    result_type: str | None
    known_stages: tuple[str, ...]
    """The stages that every row with spend has in both periods."""
    exclusions: tuple[Exclusion, ...]

    @cached_property
    def days(self) -> Ints:
        return self.rows["day"].to_numpy()

    @cached_property
    def _keys(self) -> Ints:
        return self.rows["key"].to_numpy()

    @cached_property
    def _values(self) -> Floats:
        return self.rows.select(STAGES).fill_null(0).to_numpy().T

    def sum_by_ad(self, period: Period) -> Floats:
        """Sum the rows that end in `period`, into shape (len(STAGES), ad_count)."""
        row_slice = slice(*np.searchsorted(self.days, [period.start, period.end + 1]))
        sums = [np.bincount(self._keys[row_slice], values[row_slice], self.ad_count) for values in self._values]
        return np.array(sums, dtype=float)


def select_rows(ad_rows: AdRows, periods: PeriodPair, config: ChangesConfig) -> ScopedRows:
    outcome, source = OUTCOME_BY_METRIC[config.resolve_metric()], ad_rows.table.name
    for role in ("spend", outcome):
        if not ad_rows.rows[role].count():
            raise InsufficientDataError(Message(f"changes.required_{role}", source=source))
    rows = ad_rows.rows.drop_nulls("key")
    is_compared = pl.any_horizontal(pl.col("day").is_between(period.start, period.end) for period in periods)
    ads = _filter_by_name(_list_ads(ad_rows, config), "campaign", config.campaign)
    ads = _filter_by_name(ads, "result_type", (config.result_type,) if config.result_type else ())
    compared_rows = rows.filter(is_compared).join(ads, on="key")
    if not compared_rows["spend"].sum():
        raise InsufficientDataError(Message("changes.no_spend", source=source, **periods.after.dates))

    # Spend is not comparable across currencies, so volume selects the currency.
    currency = _find_largest_group(compared_rows, "currency", pl.sum("impressions"), pl.sum(outcome))
    has_currency = pl.col("currency").eq_missing(currency)
    is_primary = ~pl.col("is_secondary").any() & pl.col("result_type").is_not_null().any()
    result_type = _find_largest_group(compared_rows.filter(has_currency), "result_type", is_primary, pl.sum("spend"))
    has_result_type = pl.col("result_type").eq_missing(result_type)
    is_measured = pl.col("spend").is_not_null() & pl.col(outcome).is_not_null()

    reason = (
        pl.when(~has_currency)
        .then(pl.lit("currency"))
        .when(~has_result_type)
        .then(pl.lit("result_type"))
        .when(~is_measured)
        .then(pl.lit("unknown"))
    )
    spending_rows = compared_rows.filter(pl.col("spend") > 0).with_columns(reason=reason)
    exclusions = spending_rows.drop_nulls("reason").group_by("reason", "currency")
    exclusion_rows = exclusions.agg(pl.n_unique("key"), pl.sum("spend")).sort("reason", "currency").rows()
    included_rows = spending_rows.filter(pl.col("reason").is_null())
    is_included_ad = pl.col("key").is_in(ads.filter(has_currency, has_result_type)["key"].implode())
    return ScopedRows(
        rows.filter(is_included_ad, is_measured).sort("day", maintain_order=True),
        len(ad_rows.ads),
        currency,
        result_type or None,
        tuple(stage for stage in STAGES if not included_rows[stage].has_nulls()),
        tuple(Exclusion(*row) for row in exclusion_rows),
    )


def _list_ads(ad_rows: AdRows, config: ChangesConfig) -> pl.DataFrame:
    """Where one column counts the same result for all primary ads, give those ads one `result_type`."""
    ads = ad_rows.ads.select("currency", "campaign", "is_secondary", "result_type", key=pl.int_range(pl.len()))
    if len(list_result_types(ad_rows.table)) > 1 and not config.roles.conversions:
        return ads
    primary_types = ads.filter(~pl.col("is_secondary"))["result_type"].drop_nulls().unique()
    primary_type = pl.lit(primary_types[0] if len(primary_types) == 1 else "")
    return ads.with_columns(result_type=pl.when("is_secondary").then("result_type").otherwise(primary_type))


def _filter_by_name(ads: pl.DataFrame, column: str, names: tuple[str, ...]) -> pl.DataFrame:
    known_names = sorted(filter(None, ads[column].unique()))
    for name in names:
        if name not in known_names:
            listed_names = known_names[:_MAX_LISTED_NAME_COUNT] or ["–"]
            raise InputError(Message(f"changes.unknown_{column}", name=name, known_names=listed_names))
    return ads.filter(pl.col(column).is_in(names)) if names else ads


def _find_largest_group(rows: pl.DataFrame, column: str, first_key: pl.Expr, second_key: pl.Expr) -> str | None:
    groups = rows.group_by(column).agg(first_key=first_key, second_key=second_key)
    name: str | None = groups.sort("first_key", "second_key", column)[column][-1]
    return name
