"""What a store counts after exports and pulls that overlap."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from daily_rows import MONDAY, make_account, make_ad

import adwhy
from adwhy.readers.reader import read_table
from adwhy.readers.stores.writing import add_pulled_rows
from adwhy.store import Account, AccountStore

EXPORT_DIRECTORY = Path(__file__).parents[1] / "readers" / "exports"
ACCOUNT = Account("Meta", "1")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def get_day(index):
    return MONDAY + timedelta(int(index))


def pull_rows(store, rows, first_index, last_index, known_index=None, account=ACCOUNT):
    pulled_at = datetime.combine(get_day(known_index or last_index + 1), time(6), UTC)
    add_pulled_rows(AccountStore.create(store), account, rows, get_day(first_index), get_day(last_index), {}, pulled_at)


def sum_column(store, column="Spend", **options):
    return read_table(store, **options).cells[column].sum()


def get_error_code(function, *arguments, **options):
    with pytest.raises(adwhy.InputError) as error:
        function(*arguments, **options)
    return error.value.message.code


@pytest.mark.parametrize(
    "file_name",
    [
        "google_click_type.csv",
        "google_pt_totals.csv",
        "meta_day_first.csv",
        "tiktok.xlsx",
    ],
)
def test_store_of_an_export_reads_as_that_export(file_name, store):
    adwhy.add(EXPORT_DIRECTORY / file_name, store=store)
    expected, actual = read_table(EXPORT_DIRECTORY / file_name), read_table(store)

    assert actual.cells.equals(expected.cells)
    assert actual.row_metadata.equals(expected.row_metadata)
    assert [notice.code for notice in actual.notices] == [notice.code for notice in expected.notices]
    ignored_fields = {"name": None, "store_path": None}
    assert vars(actual.sources[0]) | ignored_fields == vars(expected.sources[0]) | ignored_fields


@pytest.mark.parametrize("source_kind", ["export", "pull"])
def test_random_restatements_in_any_order_equal_a_replay_by_date(source_kind, store):
    rng, versions = np.random.default_rng(0), []
    for known_index in (8, 9, 11, 13):
        days = range(known_index - rng.integers(3, 8), known_index)
        # Each ad has the first and last day, and lacks others at random.
        ads = (make_ad(ad, [day for day in days if day in (days[0], days[-1]) or rng.random() < 0.7]) for ad in "AB")
        rows = make_account(*ads)
        versions.append((known_index, days, rows.with_columns(Conversions=rng.integers(1000, size=len(rows)))))
    for index in rng.permutation(len(versions)):
        _, days, rows = versions[index]
        adwhy.add(rows, store=store) if source_kind == "export" else pull_rows(store, rows, days[0], days[-1])

    expected = {}
    for known_index, days, rows in versions:
        expected = {key: value for key, value in expected.items() if (key[1] - MONDAY).days not in days}
        expected |= {(ad, day): value for ad, day, value in rows.select("Ad ID", "Day", "Conversions").iter_rows()}
        cells = read_table(store, as_of=get_day(known_index)).cells.select("Ad ID", "Day", "Conversions")
        assert sorted(cells.rows()) == sorted((*key, value) for key, value in expected.items())
    assert get_error_code(read_table, store, as_of=get_day(7)) == "store.nothing_known"


def test_add_command_reports_replaced_vanished_and_duplicate_rows(store, tmp_path, run_cli):
    first_path, second_path = tmp_path / "first.csv", tmp_path / "second.csv"
    make_account(make_ad("A", range(7)), make_ad("B", range(7), campaign="Other")).write_csv(first_path)
    make_ad("A", [4, 6, 7]).write_csv(second_path)

    exit_code, output, _ = run_cli("add", second_path, first_path, "--store", store, "--json")
    addition = json.loads(output)["files"][1]
    assert (exit_code, addition["replaced_row_count"], addition["vanished_row_count"]) == (0, 3, 1)
    assert "already in" in run_cli("add", first_path, "--store", store)[1]
    # B is in no later export, which may have been filtered, so it keeps its rows.
    assert json.loads(run_cli("inspect", store, "--json")[1])["totals"]["spend"] == 50 * 14
    assert run_cli("inspect", first_path, "--as-of", "2026-03-09")[0] == 2


def test_pull_and_export_of_the_same_days_count_once(store):
    export = make_account(
        make_ad("1", range(5), **{"Ad name": "First"}),
        make_ad("2", range(5), **{"Ad name": "Second"}),
        make_ad("3", range(5), campaign="Not pulled", **{"Ad name": "Third"}),
    )
    adwhy.add(export.drop("Ad ID"), store=store)
    pull_rows(store, make_ad("1", range(3, 7), impressions=10_000, **{"Ad name": "First"}), 3, 6)
    assert sum_column(store) == (50 * 3 + 100 * 4) + 50 * 3 + 50 * 5

    pull_rows(store, make_ad("1", [0], impressions=100), 0, 6, account=Account("Google Ads", "2"))
    pull_rows(store, pl.DataFrame(), 6, 6, known_index=9)
    assert read_table(store).cells.filter(pl.col("Day") > get_day(4))["Spend"].to_list() == [100]
    assert [days[:2] for days in AccountStore(store).list_pulled_ranges(ACCOUNT)][-1] == (get_day(6), get_day(6))


def test_breakdowns_and_levels_count_once_and_stay_readable(store):
    def split_rows(column, values):
        return make_account(*(make_ad(ad, range(4), impressions=2500, **{column: v}) for ad in "AB" for v in values))

    totals = make_account(make_ad("A", range(4)), make_ad("B", range(4)))
    for rows in (
        split_rows("Gender", ["male"]),
        split_rows("Gender", ["female"]),
        split_rows("Age", ["18-24", "25-34"]),
        totals,
        totals.drop("Ad ID").group_by("Day", "Campaign").sum(),
    ):
        adwhy.add(rows, store=store)

    assert sum_column(store) == 400
    assert sorted(adwhy.breakdown(store, by="gender").groups.select("group", "spend").rows()) == [
        ("female", 200),
        ("male", 200),
    ]


def test_export_without_a_metric_keeps_its_earlier_values(store):
    adwhy.add(make_ad("A", range(4)), store=store)
    adwhy.add(make_ad("A", range(5), impressions=10_000).drop("Conversions"), store=store)
    assert read_table(store).cells.select("Spend", "Conversions").sum().row(0) == (500, 20)


def test_source_that_returns_to_an_earlier_state_counts_again(store):
    for impressions in (1000, 2000, 1000):
        adwhy.add(make_ad("A", [0], impressions=impressions), store=store, exported_on=get_day(9))
    assert sum_column(store, "Impressions") == 1000


@pytest.mark.parametrize(("picture", "expected_source_count"), [("none", 1), ("a.png", 2)])
def test_exports_from_two_directories_are_one_series_unless_they_name_media(picture, expected_source_count, tmp_path):
    for index in range(2):
        (directory := tmp_path / str(index)).mkdir()
        make_ad("A", [index], Picture=picture).write_csv(directory / "week.csv")
        adwhy.add(directory / "week.csv", store=tmp_path / "store")
    assert len(read_table(tmp_path / "store").sources) == expected_source_count


def test_store_remembers_roles_and_a_read_overrides_them(store):
    adwhy.add(make_ad("A", range(2), Signups=7, Trials=3), store=store, conversions="Signups")
    assert adwhy.inspect(store).totals["conversions"] == 14
    assert adwhy.inspect(store, conversions="Trials").totals["conversions"] == 6


def test_attributes_join_as_of_a_day(store):
    account_store = AccountStore.create(store)
    for known_index, status, picture in ((2, "active", {"Picture": "pictures/a.png"}), (3, "inactive", {})):
        pull_rows(store, make_ad("A", range(2)), 0, 1, known_index)
        attributes = pl.DataFrame({"Ad ID": "A", "Ad delivery": status} | picture)
        account_store.update_ad_attributes(ACCOUNT, attributes, ["Ad ID"], "Picture")

    table = read_table(store)
    assert table.row_metadata["status"].to_list() == ["stopped"] * 2
    assert table.resolve_paths(table.get_role_column("image"))[0] == str(store.resolve() / "pictures" / "a.png")
    assert read_table(store, as_of=get_day(2)).row_metadata["status"].to_list() == ["running"] * 2


def test_invalid_input_leaves_the_store_unchanged(store, tmp_path):
    rows = make_ad("A", range(2))
    assert get_error_code(adwhy.add, EXPORT_DIRECTORY / "ambiguous_dates.csv", store=store).endswith("day_order")
    assert not store.exists()
    adwhy.add(rows, store=store)

    assert get_error_code(adwhy.add, [make_ad("B", [0]), rows.drop("Day")], store=store).endswith("unknown_dates")
    assert get_error_code(adwhy.add, rows.select("Ad ID"), store=store) == "store.source_without_metrics"
    assert get_error_code(adwhy.add, store, store=store) == "store.source_is_store"
    assert get_error_code(adwhy.add, rows, store=tmp_path) == "store.path_in_use"
    assert get_error_code(pull_rows, store, rows, 0, 0) == "store.rows_outside_range"
    assert sum_column(store) == 100
    (store / "adwhy-store.json").write_text('{"format_version": 2}')
    assert get_error_code(read_table, store) == "store.newer_format"


def test_format_1_store_opens_whole_and_accepts_new_rows(tmp_path):
    stored_directory = Path(__file__).parents[1] / "stored" / "stores"
    shutil.unpack_archive(stored_directory / "1.zip", tmp_path)
    expected = json.loads((stored_directory / "1.json").read_bytes())

    for as_of, totals in expected["totals"].items():
        assert adwhy.inspect(tmp_path, as_of=as_of).totals == totals
    assert read_table(tmp_path).get_categories("Headline").drop_nulls().unique().to_list() == ["新しい見出し"]
    assert adwhy.scorecard(tmp_path).to_frame().select("ad", "action").rows() == list(map(tuple, expected["advice"]))
    adwhy.add(make_ad("A", [40]), store=tmp_path)
    assert adwhy.inspect(tmp_path).last_day == date(2026, 4, 11)


def test_reading_a_file_does_not_import_duckdb():
    code = "import sys, adwhy; adwhy.decide(sys.argv[1]); sys.exit('duckdb' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, EXPORT_DIRECTORY / "week_1.csv"], check=True)
