"""Back-end orders and copy joined to an export: what each table covers, and which of two is used."""

import os
from datetime import date, timedelta
from itertools import permutations

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table

START = date(2026, 9, 1)


def make_export(day_count=4, campaigns=("Mugs",), purchases=3):
    """Build a daily export with one ad for each entry of `campaigns`, with IDs from 101."""
    rows = [
        (START + timedelta(day), campaign, f"Ad {index}", str(101 + index), 1000, 100, 50.0, purchases)
        for index, campaign in enumerate(campaigns)
        for day in range(day_count)
    ]
    columns = ["Day", "Campaign", "Ad name", "Ad ID", "Impressions", "Link clicks", "Amount spent (USD)", "Purchases"]
    return pl.DataFrame(rows, orient="row", schema=columns)


def make_orders(*rows):
    """Build an order table from (day index, ad ID, order count) rows."""
    dated_rows = [(START + timedelta(day), str(ad_id), count) for day, ad_id, count in rows]
    return pl.DataFrame(dated_rows, orient="row", schema=["Date", "Ad ID", "Orders"])


def read_conversions(export, *joined_tables):
    """Return the conversions of each export row, which must not depend on the order of `joined_tables`."""
    tables = [read_table(export, creatives=list(ordering)) for ordering in permutations(joined_tables)]
    first, *others = (table.parse_counts(table.get_role_column("conversions")).to_list() for table in tables)
    assert all(other == first for other in others)
    return first


def read_notices(export, *joined_tables):
    """Return the notices' parameters by code."""
    return {notice.code: notice.parameters for notice in read_table(export, creatives=joined_tables).notices}


def test_order_tables_of_different_days_add_up():
    first, second = make_orders((0, 101, 10), (1, 101, 10)), make_orders((2, 101, 1), (3, 101, 1))
    assert read_conversions(make_export(), first, second) == [10, 10, 1, 1]
    inspection = adwhy.inspect(make_export(), creatives=[first, second])
    assert [join.export_totals for join in inspection.joins] == [{"conversions": 12}] * 2
    parameters = read_notices(make_export(), first, second)["readers.joined_replacement_conversions"]
    assert (parameters["joined_total"], parameters["platform_total"]) == (22, 12)


def test_days_outside_order_tables_are_unknown_and_not_in_cpa():
    first, second = make_orders((0, 101, 10), (2, 101, 10)), make_orders((4, 101, 5))
    assert read_conversions(make_export(6), first, second) == [10, 0, 10, None, 5, None]
    inspection = adwhy.inspect(make_export(6), creatives=first)
    assert inspection.cost_per_conversion == 150 / 20
    parameters = read_notices(make_export(6), first)["readers.rows_outside_joined_days"]
    assert (parameters["first_day"], parameters["last_day"]) == (date(2026, 9, 4), date(2026, 9, 6))


def test_overlapping_order_tables_count_the_newer():
    older, newer = make_orders((0, 101, 4), (1, 101, 4), (2, 101, 1)), make_orders((1, 101, 5), (3, 101, 2))
    assert read_conversions(make_export(), older, newer) == [4, 5, 0, 2]
    assert read_conversions(make_export(), older, older) == [4, 4, 1, None]


def test_order_tables_of_different_ads_each_cover_their_own_days():
    export = make_export(3, ("Mugs", "Mugs"))
    first, second = make_orders((0, 101, 1), (2, 101, 2)), make_orders((0, 102, 7))
    assert read_conversions(export, first, second) == [1, 0, 2, 7, None, None]
    assert not any(code.endswith("missing_from_join") for code in read_notices(export, first, second))


@pytest.mark.parametrize(
    ("campaign", "platform_purchases", "first_ad_orders", "expected_conversions"),
    [
        ("Mugs", 1, 20, 0),
        ("Rugs", 0, 20, 0),
        ("Rugs", 1, 20, None),  # The table names no ad of that campaign.
        ("Mugs", 30, 20, None),  # The platform reports too many sales for the ad to have sold nothing.
        ("Mugs", 1, 0, None),  # A table with zeros lists every ad that it covers.
    ],
)
def test_ad_without_orders_sold_nothing_only_if_covered(
    campaign, platform_purchases, first_ad_orders, expected_conversions
):
    export = make_export(2, ("Mugs", campaign)).with_columns(Purchases=pl.Series([20, 20, *[platform_purchases] * 2]))
    orders = make_orders((0, 101, first_ad_orders), (1, 101, 20))
    assert read_conversions(export, orders)[2:] == [expected_conversions] * 2


def test_orders_are_summed_into_the_periods_of_an_export():
    export = pl.DataFrame({"Week": [START + timedelta(7 * week) for week in range(3)], "Ad ID": "101", "Clicks": 10})
    first, second = (make_orders(*((day, 101, 1) for day in days)) for days in (range(-5, 10), range(10, 16)))
    assert read_conversions(export, first, second) == [7, 7, None]


def test_weekly_orders_are_divided_among_their_own_days():
    orders = pl.DataFrame({"Week": [START, START + timedelta(7)], "Ad ID": "101", "Orders": [7, 14]})
    assert read_conversions(make_export(15), orders) == pytest.approx([*[1] * 7, *[2] * 7, None])


def test_orders_of_other_days_leave_the_platform_conversions():
    assert read_conversions(make_export(), make_orders((40, 101, 9))) == [3] * 4


def test_random_order_files_sum_to_the_true_orders():
    rng = np.random.default_rng(0)
    export = make_export(30, ("Mugs",) * 6)
    true_orders = rng.poisson(1.5, len(export))
    orders = export.select("Day", "Ad ID", Orders=true_orders).filter(pl.col("Orders") > 0)
    day_index = (pl.col("Day") - START).dt.total_days()
    files = [orders.filter(day_index.is_between(*bounds)) for bounds in ((0, 12), (8, 20), (21, 29))]
    assert read_conversions(export, *files) == true_orders.tolist()


def test_conversion_rate_exposure_excludes_unknown_days():
    table = read_table(make_export(), creatives=make_orders((0, 101, 10), (1, 101, 10)))
    metrics = aggregate_creatives(table, resolve_roles(table, ColumnRoles()), set()).metrics
    assert metrics.select("clicks", "clicks_with_conversions", "conversions").row(0) == (400, 200, 20)


def test_ambiguous_order_dates_take_the_day_order_that_fits_the_export(write_file):
    orders = write_file("Date,Ad ID,Orders\n02/09/2026,101,4\n03/09/2026,101,5\n")
    assert read_conversions(make_export(), orders) == [None, 4, 5, None]
    with pytest.raises(adwhy.InputError) as error:
        read_table(make_export(), creatives=write_file("Date,Ad ID,Orders\n02/03/2026,101,4\n"))
    assert error.value.message.code == "data.ambiguous_day_order"


@pytest.mark.parametrize("is_dated", [True, False])
def test_newer_copy_is_used_in_either_order(write_file, is_dated):
    paths = []
    for name, day, modification_time in (("Old", "2026-08-01", 1e9), ("New", "2026-09-01", 1.1e9)):
        text = f"Date,Ad ID,Headline\n{day},101,{name}\n" if is_dated else f"Ad ID,Headline\n101,{name}\n"
        paths.append(write_file(text))
        os.utime(paths[-1], (0, 3e9 - modification_time if is_dated else modification_time))
    for ordering in (paths, paths[::-1]):
        table = read_table(make_export(), creatives=ordering)
        assert set(table.cells["Headline"]) == {"New"}
        (notice,) = table.notices
        assert (notice.code, notice.parameters["column"]) == ("readers.attribute_overridden", "Headline")


def test_newest_row_of_a_dated_copy_table_is_used(write_file):
    copy = write_file("Date,Ad ID,Headline\n2026-09-01,101,New\n2026-08-01,101,Old\n")
    assert set(read_table(make_export(), creatives=copy).cells["Headline"]) == {"New"}


def test_copy_tables_of_different_ads_keep_their_media_directories(write_file, tmp_path):
    images = [write_file(b"", f"{name}/a.png") for name in ("first", "second")]
    tables = [
        write_file(f"Ad ID,Image\n{101 + index},a.png\n", image.with_name("copy.csv"))
        for index, image in enumerate(images)
    ]
    table = read_table(make_export(1, ("Mugs", "Mugs")), creatives=tables)
    assert (table.resolve_paths("Image").to_list(), table.notices) == ([str(image) for image in images], ())


def test_joined_table_can_supply_the_ids_of_another():
    export = make_export(1).drop("Ad ID")
    assert read_conversions(export, pl.DataFrame({"Ad name": "Ad 0", "Ad ID": "101"}), make_orders((0, 101, 9))) == [9]
