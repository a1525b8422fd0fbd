"""Bound the memory of a large account's decisions, by shortening its history and summing its segments."""

from dataclasses import replace

import numpy as np
import polars as pl

from adwhy.core.memory import check_memory
from adwhy.core.messages import Message, log_warning
from adwhy.data.ad_days import AdRows, sum_or_null
from adwhy.data.chunked_table import AdRowChunks
from adwhy.data.panel import BYTES_PER_CELL, MAX_PANEL_DAY_COUNT, AccountPanel
from adwhy.data.role_resolution import resolve_metric_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.vocabulary import ADDITIVE_AUXILIARY_ROLES, METRIC_ROLES
from adwhy.stats.arrays import Ints
from adwhy.tasks.decide.evidence import SIGNAL_ROLES

MAX_CELL_COUNT = 3_000_000
"""The number of ads times days, and the number of rows, that decisions are computed from."""
MIN_DAY_COUNT = 28
"""Twice the longest half-life of a forecast."""


def exceeds_size_limit(ad_rows: AdRows) -> bool:
    day_count = min(int(np.ptp(ad_rows.rows["day"].to_numpy())) + 1, MAX_PANEL_DAY_COUNT)
    return max(len(ad_rows.rows), len(ad_rows.ads) * day_count) > MAX_CELL_COUNT


def build_recent_panel(chunks: AdRowChunks, explicit_roles: ColumnRoles) -> AccountPanel:
    roles = resolve_metric_roles(chunks.period_rows.table, explicit_roles)
    return AccountPanel.from_ad_rows(_select_recent_rows(chunks), roles)


def _select_recent_rows(chunks: AdRowChunks) -> AdRows:
    """Return the rows of the latest days that fit `MAX_CELL_COUNT`, and only the ads that have such rows.

    If these rows are still too many, the segments of each ad and day are summed.
    """
    ad_rows, periods = chunks.ad_rows, chunks.period_rows.rows
    ad_last_days = ad_rows.rows.drop_nulls("key").group_by("key").agg(pl.max("day")).sort("key")["day"].to_numpy()
    period_days = periods["day"].to_numpy()
    first_day = _choose_first_day(ad_last_days, period_days)
    is_kept = ad_last_days >= first_day
    day_count = int(period_days.max()) - first_day + 1
    check_memory(ad_rows.table.name, BYTES_PER_CELL * int(is_kept.sum()) * min(day_count, MAX_PANEL_DAY_COUNT))
    if first_day > period_days.min():
        log_warning(Message("decide.history_shortened", day_count=day_count))
    sums_segments = chunks.count_period_rows().filter(period_days >= first_day).sum() > MAX_CELL_COUNT
    keys = pl.Series(np.cumsum(is_kept) - 1).set(pl.Series(~is_kept), None)[ad_rows.rows["key"]]
    table, segment_ids = ad_rows.table, ad_rows.compute_segment_ids()
    if sums_segments and segment_ids is not None:
        log_warning(Message("decide.segments_summed", columns=table.list_role_columns("breakdown")))
        columns_by_role = {role: columns for role, columns in table.columns_by_role.items() if role != "breakdown"}
        table, segment_ids = replace(table, columns_by_role=columns_by_role), None
    auxiliary_roles = (*(role for roles in SIGNAL_ROLES for role in roles), "reach", "frequency")
    roles = list(dict.fromkeys([*METRIC_ROLES, *filter(table.get_role_column, auxiliary_roles)]))
    frames = []
    for chunk in chunks.iterate_chunks(roles):
        chunk = chunk.filter(period_days[chunk["period"]] >= first_day)
        rows = chunk.select(roles).with_columns(keys[chunk["series"]].alias("key"))
        rows = rows.hstack(periods.select("day", "day_count")[chunk["period"]])
        if segment_ids is not None:
            rows = rows.with_columns(segment=segment_ids[chunk["series"]])
        frames.append(_sum_segments(rows) if sums_segments else rows)
    rows = pl.concat(frames).drop_nulls("key").sort("key", "day", maintain_order=True)
    return replace(ad_rows, table=table, ads=ad_rows.ads.filter(is_kept), rows=rows)


def _choose_first_day(ad_last_days: Ints, period_days: Ints) -> int:
    """Return the earliest day from which the ads that have rows, times the days, fit `MAX_CELL_COUNT`."""
    first_day, last_day = int(period_days.min()), int(period_days.max())
    day_counts = np.arange(1, last_day - first_day + 2)
    ad_counts = np.bincount(last_day - ad_last_days, minlength=len(day_counts)).cumsum()
    fitting_count = np.count_nonzero(ad_counts * day_counts <= MAX_CELL_COUNT)
    return max(first_day, last_day - max(int(fitting_count), MIN_DAY_COUNT) + 1)


def _sum_segments(rows: pl.DataFrame) -> pl.DataFrame:
    if "frequency" in rows:  # It is not additive, but the reach that it implies is.
        reach = pl.col("impressions") / pl.when(pl.col("frequency") > 0).then("frequency")
        rows = rows.with_columns(reach=pl.coalesce("reach", reach) if "reach" in rows else reach, frequency=None)
    summed_roles = [role for role in rows.columns if role in (*METRIC_ROLES, *ADDITIVE_AUXILIARY_ROLES, "reach")]
    sums = rows.group_by("key", "day").agg(pl.max("day_count"), *map(sum_or_null, summed_roles))
    return sums.with_columns(frequency=pl.lit(None, pl.Float64)) if "frequency" in rows else sums
