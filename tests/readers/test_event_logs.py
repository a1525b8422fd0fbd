from datetime import datetime

import polars as pl
import pytest

from adwhy.core.errors import InputError
from adwhy.data.event_log import EventColumns
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import read_event_log

SHOPIFY_ORDERS = """\
Name,Email,Financial Status,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Cancelled at
#1005,,paid,9.00,2026-03-10 09:00:00 -0400,1,Cap,9.00,CAP,
#1004,A@example.com,paid,50.00,2026-03-09 10:00:00 -0400,2,Tea,10.00,TEA,
#1004,,,,,1,Pot,30.00,POT,
#1003,b@example.com,refunded,19.00,2026-03-03 11:00:00 -0500,1,Tea,10.00,TEA,
#1003,b@example.com,,,2026-03-03 11:00:00 -0500,1,Cap,9.00,CAP,
#1002,b@example.com,paid,30.00,2026-03-02 12:00:00 -0500,1,Pot,30.00,POT,2026-03-02 13:00:00 -0500
#1001,a@example.com,paid,9.00,2026-03-01 10:00:00 -0500,1,Cap,9.00,CAP,
"""


def read_text(tmp_path, *texts, requires_item=False, **columns):
    paths = [tmp_path / f"log_{index}.csv" for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return read_event_log(paths, EventColumns(**columns), ReaderConfig(), requires_item=requires_item)


def list_items(log):
    return log.item_ids[log.item_indices].to_list()


def test_shopify_export_is_read_without_options(tmp_path):
    log = read_text(tmp_path, SHOPIFY_ORDERS)

    assert log.user_ids.to_list() == ["a@example.com"]
    assert list_items(log) == ["CAP", "TEA", "POT"]
    assert log.item_names.to_list() == ["Cap", "Tea", "Pot"]
    assert log.times.tolist() == [datetime(2026, 3, 1, 11), *[datetime(2026, 3, 9, 10)] * 2]
    assert log.parse_amounts().tolist() == [9, 50, 0]
    assert [notice.parameters["count"] for notice in log.table.notices] == [3, 1]


def test_items_are_identified_by_name_if_a_sku_is_blank(tmp_path):
    assert list_items(read_text(tmp_path, SHOPIFY_ORDERS.replace(",POT,", ",,"))) == ["Cap", "Tea", "Pot"]


def test_review_titles_are_not_item_names(tmp_path):
    log = read_text(tmp_path, "user,item,time,title\nu,a,1,Great\nv,a,2,Broke\nw,b,3,Great\n")
    assert log.item_names.to_list() == ["a", "b"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("874965478", datetime(1997, 9, 22, 21, 57, 58)),
        ("1700000000500", datetime(2023, 11, 14, 22, 13, 20, 500_000)),
        ("1700000000000000", datetime(2023, 11, 14, 22, 13, 20)),
        ("20260314", datetime(2026, 3, 14)),
        ("46095.5", datetime(2026, 3, 14, 12)),
        ("2026-03-14T08:30:00Z", datetime(2026, 3, 14, 8, 30)),
        ("3/14/2026 12:05 AM", datetime(2026, 3, 14, 0, 5)),
        ("14.03.2026 1:05:09 pm", datetime(2026, 3, 14, 13, 5, 9)),
        ("2026年3月14日 18:00", datetime(2026, 3, 14, 18)),
    ],
)
def test_time_formats(tmp_path, cell, expected):
    assert read_text(tmp_path, f"user,date\nu,{cell}\n").times.tolist() == [expected]


def test_tied_events_keep_file_order_and_repeats(tmp_path):
    log = read_text(
        tmp_path, "Shop export\n\nwho;what;when\nu;z;9\nu;b;5\nu;a;5\nu;a;5\n", user="who", item="what", date="when"
    )
    assert list_items(log) == ["b", "a", "a", "z"]


def test_overlapping_files_count_each_event_once(tmp_path):
    log = read_text(tmp_path, "user,item,time\nu,a,1\nu,b,2\nu,b,2\n", "User,Item,Time\nu,b,2\nu,b,2\nu,c,3\n")
    assert list_items(log) == ["a", "b", "b", "c"]


def test_order_total_that_repeats_on_each_row_counts_once():
    frame = pl.DataFrame({"order_id": [1, 1, 2], "customer": 7.0, "date": datetime(2026, 1, 5), "total": [30, 30, 30]})
    log = read_event_log(frame, EventColumns(), ReaderConfig())

    assert log.parse_amounts().tolist() == [30, 0, 30]
    assert (log.user_ids.to_list(), log.has_items) == (["7"], False)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("user,date\nu,2026-01-01\n", "data.event_column_missing_item"),
        ("user,item,date\nu,a,soon\n", "data.not_a_date"),
        ("user,item,date\nu,a,03/04/2026\n", "data.ambiguous_day_order"),
        ("user,item,date\n1.23457E+12,a,2026-01-01\n", "data.rounded_event_id"),
        ("user,item,date,quantity\nu,a,2026-01-01,-1\n", "data.no_events"),
    ],
)
def test_invalid_log_is_rejected(tmp_path, text, code):
    with pytest.raises(InputError) as error:
        read_text(tmp_path, text, requires_item=True)
    assert error.value.message.code == code
