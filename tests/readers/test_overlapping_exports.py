"""Exports that are split by a breakdown, overlap in time, or hold a row twice."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.readers.reader import read_table

START = date(2026, 8, 1)
METRIC_COLUMNS = ["Impressions", "Link clicks", "Amount spent (USD)", "Purchases"]


def make_daily_export(day_count=20, seed=0):
    rng = np.random.default_rng(seed)
    ads, days = np.indices((4, day_count)).reshape(2, -1)
    impressions = rng.integers(1000, 5000, len(ads))
    metrics = (impressions, impressions // 50, impressions / 100, rng.poisson(2, len(ads)))
    names = {"Day": np.datetime64(START) + days, "Ad name": [f"Ad {ad}" for ad in ads], "Ad ID": 101 + ads}
    return pl.DataFrame(names | dict(zip(METRIC_COLUMNS, metrics, strict=True)))


def select_days(export, first_index, last_index):
    return export.filter(pl.col("Day").is_between(START + timedelta(first_index), START + timedelta(last_index)))


def sum_period(export, first_index, last_index):
    period = (pl.min("Day").alias("Reporting starts"), pl.max("Day").alias("Reporting ends"))
    return (
        select_days(export, first_index, last_index).group_by("Ad name", "Ad ID").agg(*period, pl.sum(METRIC_COLUMNS))
    )


def assert_totals(files, expected_rows):
    """Assert that `files`, in either order, have the totals of `expected_rows`. Return notice parameters by code."""
    for ordering in (files, files[::-1]):
        inspection = adwhy.inspect(ordering)
        assert list(inspection.totals.values()) == pytest.approx(expected_rows.select(METRIC_COLUMNS).sum().row(0))
    notices = read_table(files[::-1]).notices
    assert inspection.notices == tuple(map(str, notices))
    return {notice.code: notice.parameters for notice in notices}


@pytest.mark.parametrize("header", ["Placement", "Sales territory"])
@pytest.mark.parametrize("is_daily", [True, False])
def test_files_split_by_a_breakdown_add_up(header, is_daily):
    parts = [make_daily_export(seed=seed) for seed in range(3)]
    parts = parts if is_daily else [sum_period(part, 0, 19) for part in parts]
    files = [part.with_columns(pl.lit(name).alias(header)) for part, name in zip(parts, "ABC", strict=True)]
    assert assert_totals(files, pl.concat(files)) == {}
    assert_totals([*files, pl.concat(files)], pl.concat(files))


def test_files_that_differ_only_in_a_label_are_not_added():
    export = make_daily_export()
    assert_totals([export.with_columns(Source=pl.lit(name)) for name in ("Monday", "Friday")], export)


def test_split_files_without_the_breakdown_column_get_a_notice():
    table = read_table([make_daily_export(seed=seed) for seed in range(2)])
    assert "readers.different_delivery" in {notice.code for notice in table.notices}


def test_another_breakdown_replaces_only_the_shared_days():
    export = make_daily_export()
    assert_totals([select_days(export, 0, 12).with_columns(Age=pl.lit("18-24")), select_days(export, 10, 19)], export)


def test_overlapping_periods_are_prorated():
    export = make_daily_export(61).with_columns(pl.lit(100).alias(column) for column in METRIC_COLUMNS)
    notices = assert_totals([sum_period(export, 0, 32), sum_period(export, 31, 60)], export)
    overlap = notices["readers.periods_overlap"]
    assert (overlap["day_count"], overlap["first_day"], overlap["last_day"]) == (2, date(2026, 9, 1), date(2026, 9, 2))
    assert "readers.periods_prorated" in notices


@pytest.mark.parametrize("day_ranges", [[(10, 19)], [(0, 5)], [(5, 9)], [(0, 19)], [(0, 9), (8, 19)]])
def test_daily_rows_are_subtracted_exactly_from_a_period(day_ranges):
    export = make_daily_export()
    daily_files = [select_days(export, *day_range) for day_range in day_ranges]
    assert "readers.periods_prorated" not in assert_totals([sum_period(export, 0, 19), *daily_files], export)


@pytest.mark.parametrize("inner_range", [(0, 9), (5, 9), (10, 19)])
def test_period_within_another_is_counted_once(inner_range):
    export = make_daily_export()
    assert_totals([sum_period(export, 0, 19), sum_period(export, *inner_range)], export)


def test_period_overlap_keeps_ads_that_the_newer_file_lacks():
    export = make_daily_export()
    newer = sum_period(export, 10, 19).filter(pl.col("Ad ID") != 101)
    assert_totals([sum_period(export, 0, 19), newer], export)


def test_day_order_of_one_file_resolves_another(write_file):
    header = "Day,Ad ID,Impressions,Amount spent (USD)\n"
    ambiguous = write_file(header + "01/09/2026,101,1000,50\n02/09/2026,101,1000,50\n")
    inspection = adwhy.inspect([ambiguous, write_file(header + "30/08/2026,101,1000,50\n31/08/2026,101,1000,50\n")])
    assert (inspection.first_day, inspection.last_day) == (date(2026, 8, 30), date(2026, 9, 2))
    assert (inspection.totals["spend"], inspection.notices) == (200, ())
    with pytest.raises(adwhy.InputError) as error:
        adwhy.inspect([ambiguous, write_file(header + "2026-08-31,101,1000,50\n")])
    assert error.value.message.code == "readers.overlap_with_ambiguous_dates"


@pytest.mark.parametrize("dropped_columns", [[], ["Ad ID"]])
def test_pasted_overlap_is_counted_once(dropped_columns):
    export = make_daily_export().drop(dropped_columns)
    notices = assert_totals([pl.concat([export, select_days(export, 15, 19)])], export)
    assert notices["readers.duplicate_rows_dropped"]["count"] == 20


def test_pasted_overlap_keeps_late_conversions_and_the_whole_last_day():
    export = make_daily_export()
    is_last_day = pl.col("Day") == pl.max("Day")
    earlier = select_days(export, 10, 14).with_columns(
        pl.col("Purchases") // 2,
        pl.when(is_last_day).then(pl.col("Impressions") // 3).otherwise("Impressions").alias("Impressions"),
    )
    assert_totals([pl.concat([export, earlier])], export)


def test_rows_that_may_be_different_ads_are_added_with_notice():
    export = make_daily_export().drop("Ad ID")
    with_duplicate = pl.concat([export, export.head(1)])
    assert assert_totals([with_duplicate], with_duplicate)["readers.possible_duplicate_rows"]["count"] == 1
    hidden_breakdown = pl.concat(make_daily_export(seed=seed) for seed in range(2))
    assert assert_totals([hidden_breakdown], hidden_breakdown)["readers.possible_duplicate_rows"]["count"] == 80


def test_clean_exports_have_no_repeated_rows():
    export = make_daily_export()
    by_hour = pl.concat(export.with_columns(Hour=hour) for hour in range(3))
    by_territory = pl.concat(export.with_columns(Territory=pl.lit(name)) for name in "AB")
    events = pl.concat([export.with_columns(pl.lit(1).alias(column) for column in METRIC_COLUMNS)] * 3)
    for clean_export in (export, by_hour, by_territory, events):
        assert assert_totals([clean_export], clean_export) == {}


def test_equal_rows_that_the_total_row_counts_are_kept(write_file):
    export = write_file("Day,Ad ID,Impressions\n2026-08-01,101,500\n2026-08-01,101,500\nTotal,,1000\n")
    assert adwhy.inspect(export).totals["impressions"] == 1000
