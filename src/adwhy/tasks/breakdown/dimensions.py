"""Dimensions: the columns, name tags, appeals and periods by which rows can be grouped."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, use_language
from adwhy.data.ad_days import AdRows
from adwhy.data.appeals import APPEAL_TAGS, load_lexicon
from adwhy.data.name_tags import describe_tag, extract_ad_tags
from adwhy.data.role_resolution import is_tag_column
from adwhy.data.text_columns import join_text_columns, list_text_columns
from adwhy.data.vocabulary import TIME_ROLES, fold_name, is_keyword

PERIODS = ("weekday", "week", "month")
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_AD_COLUMNS = ("campaign", "ad_set", "ad", "platform")
"""The columns of `AdRows.ads` that are dimensions whatever the export's headers."""
_MAX_SELECTED_COUNT = 6
_MIN_WEEKDAY_DAY_COUNT = 28
_MIN_GROUP_AD_COUNT = 2
_MIN_GROUP_SHARE = 0.01
_MIN_COVERED_SHARE = 0.2


@dataclass(frozen=True)
class Dimensions:
    """The dimensions of one export."""

    ad_rows: AdRows
    period_rows: AdRows
    """As in `AdRowChunks`. For a table in memory, it is `ad_rows`."""
    lexicon_path: Path | None = None

    @cached_property
    def tags(self) -> pl.DataFrame:
        return extract_ad_tags(self.ad_rows)

    @cached_property
    def appeal_names(self) -> list[str]:
        """The dimensions that the lexicon reads from the copy or search terms. The export's own take precedence."""
        table = self.ad_rows.table
        names = APPEAL_TAGS if list_text_columns(table) else ()
        return [name for name in names if not table.find_column(name) and name not in self.tags.columns]

    @cached_property
    def _appeals(self) -> pl.DataFrame:
        table = self.ad_rows.table
        return load_lexicon(self.lexicon_path).tag_texts(join_text_columns(table, list_text_columns(table)))

    def is_tag(self, name: str) -> bool:
        return name in self.tags.columns or name in self.appeal_names

    def list_names(self) -> list[str]:
        """List the dimensions that describe ads or delivery, the most useful first."""
        table, ads = self.ad_rows.table, self.ad_rows.ads
        columns = [
            column
            for column in table.cells.columns
            if column in table.list_role_columns("breakdown", "field")
            or is_keyword("campaign_type", column)
            or (column in table.source_by_joined_column and is_tag_column(table, column))
        ]
        codes = [tag for tag in self.tags.columns if tag.startswith("Code ")]
        return [
            *(tag for tag in self.tags.columns if tag not in codes),
            *filter(table.has_values, columns),
            *(name for name in ("platform", "campaign", "ad_set") if ads[name].drop_nulls().n_unique() > 1),
            *codes,
            *self.appeal_names,
            *(PERIODS if self.ad_rows.has_dates and self.period_rows.rows["day_count"].max() == 1 else ()),
        ]

    def resolve_name(self, name: str) -> str:
        """Return the dimension's own spelling, or raise `InputError` with the dimensions that exist."""
        if header := self.ad_rows.table.find_column(name):
            return header
        tags = (*self.appeal_names, *self.tags.columns)
        with use_language("ja"):
            name_by_alias = {fold_name(str(describe_tag(tag))): tag for tag in tags}
        ad_columns = [column for column in _AD_COLUMNS if self.ad_rows.ads[column].count()]
        name_by_alias |= {fold_name(other): other for other in (*PERIODS, *ad_columns, *tags)}
        if (resolved_name := name_by_alias.get(fold_name(name))) is None:
            code = "breakdown.unknown_dimension" if self.list_names() else "breakdown.unknown_column"
            raise InputError(Message(code, source=self.ad_rows.table.name, name=name, names=self.list_names()))
        return resolved_name

    def is_period(self, name: str) -> bool:
        return name in PERIODS or name in self.ad_rows.table.list_role_columns(*TIME_ROLES)

    def extract_values(self, name: str) -> pl.Series:
        """Return each row's value as a string, or null if it has none. `name` comes from `resolve_name`.

        The values of a period are aligned with `period_rows`, and all others with `ad_rows`.
        """
        if name in self.ad_rows.table.cells.columns:
            return (self.period_rows if self.is_period(name) else self.ad_rows).table.get_categories(name)
        if name in PERIODS:
            return self._extract_periods(name)
        if name in self.appeal_names:
            return self._appeals[name]
        ad_values = self.tags[name] if name in self.tags.columns else self.ad_rows.ads[name]
        return ad_values.cast(pl.String).gather(self.ad_rows.rows["key"])

    def _extract_periods(self, name: str) -> pl.Series:
        """Name a week by its first day, which is a Monday unless the export's rows are weeks."""
        rows = self.period_rows.rows.select(last=pl.col("day"), first=pl.col("day") - pl.col("day_count") + 1)
        first_day, last_day = (pl.col(column).cast(pl.Date) for column in ("first", "last"))
        if name == "weekday":
            period, is_inside = first_day, first_day == last_day
        elif name == "week" and (self.period_rows.rows["day_count"] == 7).all():
            period, is_inside = first_day, pl.lit(True)
        else:
            period, last_period = (day.dt.truncate("1w" if name == "week" else "1mo") for day in (first_day, last_day))
            is_inside = period == last_period
        if not self.ad_rows.has_dates or not rows.select(is_inside.all()).item():
            raise InputError(Message("breakdown.daily_rows_required", source=self.ad_rows.table.name, name=name))
        days = rows.select(period.alias(name)).to_series()
        date_format = "%Y-%m" if name == "month" else "%Y-%m-%d"
        distinct_days = days.unique()
        labels = [WEEKDAYS[day.weekday()] if name == "weekday" else day.strftime(date_format) for day in distinct_days]
        return days.replace_strict(distinct_days, labels, return_dtype=pl.String)

    def select_useful_names(self) -> list[str]:
        """Select dimensions that split the delivery into groups of several ads. No outcome affects the selection."""
        has_weeks = "weekday" in self.list_names() and self.period_rows.rows["day"].n_unique() >= _MIN_WEEKDAY_DAY_COUNT
        names = [
            name for name, _ in zip(self._iterate_useful_names(), range(_MAX_SELECTED_COUNT - has_weeks), strict=False)
        ]
        return [*names, "weekday"] if has_weeks else names

    def _iterate_useful_names(self) -> Iterator[str]:
        rows = self.ad_rows.rows
        volume = next((role for role in ("impressions", "spend", "clicks") if rows[role].sum()), "day_count")
        seen_partitions: list[list[tuple[int, ...]]] = []
        for name in self.list_names():
            is_coarser_appeal = name == "Need" and name in self.appeal_names
            if name in PERIODS or is_coarser_appeal or (name == "ad_set" and seen_partitions):
                continue
            groups = (
                rows.select("key", share=pl.col(volume) / pl.sum(volume), value=self.extract_values(name))
                .group_by("value")
                .agg(pl.sum("share"), ads=pl.col("key").n_unique(), first_key=pl.min("key"), rows=pl.len())
            )
            sizable_groups = groups.filter(pl.col("ads") >= _MIN_GROUP_AD_COUNT, pl.col("share") >= _MIN_GROUP_SHARE)
            partition = sorted(groups.select(pl.col("first_key").fill_null(-1), "rows").rows())
            is_useful = len(sizable_groups) > 1 and sizable_groups["share"].sum() >= _MIN_COVERED_SHARE
            if is_useful and partition not in seen_partitions:
                seen_partitions.append(partition)
                yield name


def list_dimensions(ad_rows: AdRows) -> list[str]:
    """List the tags, descriptive columns and periods, the most useful first. Any other column is valid too."""
    return Dimensions(ad_rows, ad_rows).list_names()


def extract_dimension(ad_rows: AdRows, name: str, lexicon_path: Path | None = None) -> pl.Series:
    """Return each row's value of a column, tag or period, as a string. Raise `InputError` if there is no such one."""
    dimensions = Dimensions(ad_rows, ad_rows, lexicon_path)
    return dimensions.extract_values(dimensions.resolve_name(name))
