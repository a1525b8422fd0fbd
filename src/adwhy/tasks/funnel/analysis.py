"""Build every ad's funnel."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from adwhy.data.ad_days import AdRows
from adwhy.data.ad_identity import extract_names
from adwhy.data.ad_labels import label_ads
from adwhy.data.period_totals import (
    UNIT_COLUMNS,
    build_period_rows,
    detect_delivery,
    list_period_totals,
    sum_period_rows,
)
from adwhy.data.vocabulary import is_keyword
from adwhy.stats.rate_comparison import find_significance_threshold
from adwhy.tasks.funnel.counts import QUARTILE_ROLES, VIDEO_ROLES, define_steps, read_auxiliary_counts, read_reach
from adwhy.tasks.funnel.peers import Cohort, sum_peers
from adwhy.tasks.funnel.results import AdFunnel, FunnelStep, FunnelSummary, RetentionPoint, StepName

_MIN_VIDEO_PLAY_SHARE = 0.01
"""Platforms animate some impressions of an image, so a few plays do not make an ad a video."""
_MIN_RATIO_GAP = 1.15
"""A rate within this factor of the peers' is not worth acting on, however significant."""
_RUNNING_DAY_COUNT = 7
_WEB_URL_PATTERN = r"(?i)^(https?://[^\s\x00-\x1f]+)$"
_COHORT_COLUMNS = ("platform", *UNIT_COLUMNS, "campaign_type", "is_video")


def analyze_funnels(ad_rows: AdRows, day_count: int | None) -> FunnelSummary:
    """Use the rows that end in the last `day_count` days, or all rows. Ads without delivery are excluded."""
    rows = build_period_rows(ad_rows).with_columns(*read_auxiliary_counts(ad_rows), read_reach(ad_rows))
    rows = rows.drop_nulls("key").filter(pl.col("day") > pl.max("day") - day_count if day_count else True)
    ads = _summarize_ads(ad_rows, rows)
    count_rows = rows.drop("day", "day_count", "first_day", "last_day", *UNIT_COLUMNS)
    cohorts = [
        Cohort.from_ads(members, count_rows.filter(pl.col("key").is_in(members["key"].implode())))
        for members in ads.partition_by(_COHORT_COLUMNS)
    ]
    if not cohorts:
        return FunnelSummary(ad_rows.level, ())
    steps_by_key = _compare_steps(cohorts)
    retention_by_key: dict[int, list[RetentionPoint]] = defaultdict(list)
    for key, point in (item for cohort in cohorts for item in _list_retention_points(cohort)):
        retention_by_key[key].append(point)
    ads = pl.concat(map(_add_peer_totals, cohorts)).sort(
        "is_running",
        "currency",
        "spend",
        "impressions",
        "key",
        descending=[True, False, True, True, False],
        nulls_last=True,
    )
    fields = ads.select(name for name in AdFunnel.__annotations__ if name in ads.columns).iter_rows(named=True)
    funnels = (
        AdFunnel(
            **record,
            steps=tuple(steps_by_key[key]),
            weakest_step=_find_weakest_step(steps_by_key[key]),
            retention=tuple(retention_by_key[key]),
            totals=totals,
        )
        for key, record, totals in zip(ads["key"], fields, list_period_totals(ads), strict=True)
    )
    return FunnelSummary(ad_rows.level, tuple(funnels))


def _summarize_ads(ad_rows: AdRows, rows: pl.DataFrame) -> pl.DataFrame:
    table = ad_rows.table.take(ad_rows.ads["last_row"])
    type_column = next((header for header in table.cells.columns if is_keyword("campaign_type", header)), None)
    ads = ad_rows.ads.drop(UNIT_COLUMNS).with_columns(
        key=pl.int_range(pl.len()),
        label=label_ads(ad_rows.ads),
        campaign_type=extract_names(table, type_column),
        preview_url=extract_names(table, table.get_role_column("preview_link")).str.extract(_WEB_URL_PATTERN),
    )
    has_reach = pl.col("reach") > 0
    video_roles = [role for role in VIDEO_ROLES if role in rows]
    row_values = rows.with_columns(
        delivery_day=pl.when(detect_delivery()).then("day"),
        reached_impressions=pl.when(has_reach).then("impressions"),
        reach=pl.when(has_reach).then("reach"),
        play_count=pl.max_horizontal(*video_roles, pl.lit(0.0)),
    )
    activity = row_values.group_by("key").agg(
        pl.max("delivery_day"), pl.sum("reached_impressions", "reach", "play_count"), reach_row_count=pl.count("reach")
    )
    is_recent = pl.col("delivery_day") > pl.col("until") - _RUNNING_DAY_COUNT
    return (
        ads.join(activity.drop_nulls("delivery_day"), on="key")
        .join(sum_period_rows(rows, "key"), on="key")
        .with_columns(
            is_video=pl.col("play_count") > _MIN_VIDEO_PLAY_SHARE * pl.col("impressions").fill_null(0),
            is_running=is_recent & pl.col("status").ne_missing("stopped"),
            frequency=pl.when(has_reach).then(pl.col("reached_impressions") / pl.col("reach")),
            is_frequency_per_row=pl.col("reach_row_count") > 1,
        )
        .sort("key")
    )


def _list_available_roles(cohort: Cohort) -> set[str]:
    roles = {counts.name for counts in cohort.rows if counts.sum()}
    return roles if cohort.ads["is_video"][0] else roles.difference(VIDEO_ROLES)


def _compare_steps(cohorts: list[Cohort]) -> dict[int, list[FunnelStep]]:
    """Control the false discovery rate over all ads and steps together."""
    comparisons = [
        (key, definition, *comparison)
        for cohort in cohorts
        for definition in define_steps(_list_available_roles(cohort))
        for key, comparison in zip(cohort.ads["key"], cohort.compare_ratio(*definition[1:]), strict=True)
    ]
    p_values = np.array([p_value for *_, p_value in comparisons])
    threshold = find_significance_threshold(p_values[~np.isnan(p_values)])
    steps_by_key = defaultdict(list)
    for key, definition, sums, ratio, p_value in comparisons:
        if sums["rate"] is not None:
            verdict: Any = "unclear"
            if ratio and p_value <= threshold and not 1 / _MIN_RATIO_GAP < ratio.value < _MIN_RATIO_GAP:
                verdict = "below" if ratio.value < 1 else "above"
            values = sums["count"], sums["base"], sums["rate"], sums["peer_rate"]
            steps_by_key[key].append(FunnelStep(*definition, *values, ratio, verdict))
    return steps_by_key


def _find_weakest_step(steps: list[FunnelStep]) -> StepName | None:
    bounds = [(step.ratio.high, step.name) for step in steps if step.verdict == "below" and step.ratio]
    return min(bounds)[1] if bounds else None


def _list_retention_points(cohort: Cohort) -> Iterator[tuple[int, RetentionPoint]]:
    available_roles = _list_available_roles(cohort)
    for percent, role in QUARTILE_ROLES.items():
        if role in available_roles:
            shares = cohort.sum_ratio(role, "impressions").drop_nulls("rate").select("key", "rate", "peer_rate")
            for key, share, peer_share in shares.iter_rows():
                yield key, RetentionPoint(percent, share, peer_share)


def _add_peer_totals(cohort: Cohort) -> pl.DataFrame:
    costs = cohort.sum_ratio("spend", "conversions")["peer_rate"]
    return cohort.ads.with_columns(peer_count=sum_peers(pl.col("key").is_not_null().cast(pl.Int64)), peer_cpa=costs)
