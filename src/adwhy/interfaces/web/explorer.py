"""Filter, group and sort an export's rows for the Explore page. Every figure is a sum, or a ratio of two sums."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cache, lru_cache
from typing import Literal, get_args

import polars as pl
from pydantic import BaseModel, Field

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.ad_labels import label_ads
from adwhy.data.period_totals import UNIT_COLUMNS, build_period_rows, index_optional_ad_rows, sum_period_rows
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import ADDITIVE_AUXILIARY_ROLES, METRIC_ROLES
from adwhy.tasks.breakdown import extract_dimension, list_dimensions
from adwhy.tasks.overview.previews import build_previews

Metric = Literal["spend", "conversions", "cpa", "revenue", "roas", "impressions", "clicks", "ctr", "cpc"]

_OPERANDS_BY_RATIO = {"roas": ("revenue", "spend"), "ctr": ("clicks", "impressions"), "cpc": ("spend", "clicks")}
_MAX_CACHED_THUMBNAIL_COUNT, _MAX_CACHED_QUERY_COUNT = 2000, 16


class ExploreQuery(BaseModel, frozen=True):
    """The query string of the Explore page."""

    first_day: date | None = None
    last_day: date | None = None
    group_by: str = "ad"
    search: str = Field(default="", max_length=200)
    filter_by: str = ""
    filter_value: str = ""
    min_spend: float | None = Field(default=None, allow_inf_nan=False)
    """Applies to each group's sum."""
    sort_by: Literal[Metric, "label", "ads", "first_day"] = "spend"
    ascending: bool = False
    page: int = Field(default=1, ge=1)


@dataclass(frozen=True)
class ExploreResult:
    groups: pl.DataFrame
    """The columns of `sum_period_rows`, the ratios, `label`, `ads` (a count) and, if grouped by ad, `key`."""
    totals: pl.DataFrame
    """The sum of `groups` for each currency and result type."""
    partial_row_count: int
    """The rows that are left out because they cover days both inside and outside the period."""


class Explorer:
    """One table, with caches of its dimensions, thumbnails and recent queries."""

    def __init__(self, table: Table, media_roles: ColumnRoles) -> None:
        self.ad_rows, self._media_roles = index_optional_ad_rows(table, ColumnRoles()), media_roles
        self._rows = build_period_rows(self.ad_rows).cast(dict.fromkeys(UNIT_COLUMNS, pl.Categorical))
        self.first_day, self.last_day = self._rows.select(pl.min("first_day"), pl.max("last_day")).row(0)
        ads = self.ad_rows.ads
        ad_sets = _label_ad_sets(ads)
        self._ad_labels = pl.DataFrame({"ad": label_ads(ads), "ad_set": ad_sets, "campaign": ads["campaign"]})
        self.dimensions = self._list_dimensions()
        totals = _sum_rows(self._rows)
        self.metrics: list[str] = [metric for metric in get_args(Metric) if totals[metric].count()]
        self._ad_table = table.take(ads["last_row"])
        media_paths = map(self._ad_table.resolve_paths, media_roles.media)
        self.keys_with_media = {key for paths in media_paths for key in paths.is_not_null().arg_true()}
        self.get_values = cache(self._extract_values)
        self.get_thumbnail = lru_cache(_MAX_CACHED_THUMBNAIL_COUNT)(self._create_thumbnail)
        self._aggregate_rows_cached = lru_cache(_MAX_CACHED_QUERY_COUNT)(self._aggregate_rows)

    def _list_dimensions(self) -> list[str]:
        table = self.ad_rows.table
        excluded_columns = table.list_role_columns(*METRIC_ROLES, *ADDITIVE_AUXILIARY_ROLES, "campaign", "group")
        levels = ["ad", "ad_set", "campaign"]
        if self.ad_rows.level != "ad":  # "ad" then stands for the export's own level.
            levels.remove("campaign" if self.ad_rows.level == "campaign" else "ad_set")
        names = [
            *(level for level in levels if self._ad_labels[level].count()),
            *(name for name in list_dimensions(self.ad_rows) if name not in self._ad_labels.columns),
            *(column for column in table.cells.columns if column not in excluded_columns and table.has_values(column)),
        ]
        return list(dict.fromkeys(names))

    def _extract_values(self, dimension: str) -> pl.Series:
        if dimension not in self.dimensions:
            raise InputError(Message("web.unknown_dimension", name=dimension[:200]))
        if dimension in self._ad_labels.columns:
            return self._ad_labels[dimension].gather(self._rows["key"]).cast(pl.Categorical)
        return extract_dimension(self.ad_rows, dimension).cast(pl.Categorical)

    def _create_thumbnail(self, key: int) -> bytes | None:
        if key not in self.keys_with_media:
            return None
        return next(build_previews(self._ad_table.take(pl.Series([key])), self._media_roles)).thumbnail

    def run_query(self, query: ExploreQuery) -> ExploreResult:
        """Queries that differ only in their order or page share one aggregation."""
        unordered_query = ExploreQuery(**query.model_dump(exclude={"sort_by", "ascending", "page"}))
        result = self._aggregate_rows_cached(unordered_query)
        groups = result.groups.sort(query.sort_by, descending=not query.ascending, nulls_last=True, maintain_order=True)
        return replace(result, groups=groups)

    def _aggregate_rows(self, query: ExploreQuery) -> ExploreResult:
        if query.first_day and query.last_day and query.first_day > query.last_day:
            raise InputError(Message("web.reversed_period", first_day=query.first_day, last_day=query.last_day))
        rows = self._rows.with_columns(label=self.get_values(query.group_by))
        if query.filter_by and query.filter_value:
            rows = rows.filter(self.get_values(query.filter_by) == query.filter_value)
        if search := query.search.strip().lower():
            is_match = pl.any_horizontal(pl.all().str.to_lowercase().str.contains(search, literal=True))
            rows = rows.filter(pl.col("key").is_in(self._ad_labels.select(is_match).to_series().arg_true().to_list()))
        partial_row_count = 0
        if self.ad_rows.has_dates and (query.first_day or query.last_day):
            first_day, last_day = query.first_day or self.first_day, query.last_day or self.last_day
            overlapping_rows = rows.filter(pl.col("last_day") >= first_day, pl.col("first_day") <= last_day)
            rows = overlapping_rows.filter(pl.col("first_day") >= first_day, pl.col("last_day") <= last_day)
            partial_row_count = len(overlapping_rows) - len(rows)
        keys = ("label", "key") if query.group_by == "ad" else ("label",)
        if query.min_spend:
            rows = rows.filter(pl.sum("spend").over(*keys, *UNIT_COLUMNS) >= query.min_spend)
        return ExploreResult(_sum_rows(rows, *keys), _sum_rows(rows), partial_row_count)


def _sum_rows(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    ad_counts = rows.group_by(*keys, *UNIT_COLUMNS, maintain_order=True).agg(ads=pl.col("key").drop_nulls().n_unique())
    ratios = {
        name: pl.when(pl.col(denominator) > 0).then(pl.col(numerator) / pl.col(denominator))
        for name, (numerator, denominator) in _OPERANDS_BY_RATIO.items()
    }
    return sum_period_rows(rows, *keys).with_columns(pl.col(pl.Categorical).cast(pl.String), ad_counts["ads"], **ratios)


def _label_ad_sets(ads: pl.DataFrame) -> pl.Series:
    """Return each ad's ad set, followed by its campaign where two campaigns use the name."""
    is_shared = pl.col("campaign").n_unique().over("ad_set") > 1
    qualified_name = pl.when(is_shared).then(pl.format("{} ({})", "ad_set", "campaign"))
    return ads.select(pl.coalesce(qualified_name, "ad_set")).to_series()
