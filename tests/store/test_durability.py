"""A kill, a full disk or a second process loses nothing."""

import subprocess
import sys
from datetime import date
from pathlib import Path

import duckdb
import numpy as np
import pytest
from daily_rows import make_ad

import adwhy
from adwhy.readers.reader import read_table
from adwhy.store import AccountStore, database

WRITER_SCRIPT = """
import sys
import polars as pl
from adwhy.readers.stores import writing
from adwhy.store import AccountStore, database

store = AccountStore.create(writing.Path(sys.argv[1]))
def pull_day(day_number):
    day = writing.date(2026, 1, day_number)
    rows = pl.DataFrame({"Day": day, "Ad ID": ["X", "Y"], "Impressions": 100, "Spend": 1000.0})
    writing.add_pulled_rows(store, writing.Account("Meta", "1"), rows, day, day)

print("started", flush=True)
for day_number in (1, 2, 3):
    pull_day(day_number)
sys.stdin.readline()

# Day 4 is committed to the write-ahead log alone. The restatement of day 1 stops before its commit.
connect = database._connect
database._connect = lambda *arguments: connect(*arguments).execute("PRAGMA disable_checkpoint_on_shutdown")
pull_day(4)
writing.insert_snapshot = lambda *_: (print("writing", flush=True), sys.stdin.readline())
pull_day(1)
"""


def sum_spend(store):
    return read_table(store).cells["Spend"].sum()


def test_second_process_and_its_kill_lose_nothing(tmp_path, monkeypatch):
    command_line = [sys.executable, "-c", WRITER_SCRIPT, tmp_path]
    with subprocess.Popen(command_line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        try:
            assert writer.stdout.readline() == "started\n"
            for day_index in range(3):
                adwhy.add(make_ad("A", [day_index]), store=tmp_path)
                assert sum_spend(tmp_path) % 2000 == 50 * (day_index + 1)  # No reader sees half a pull.
            print(file=writer.stdin, flush=True)
            assert writer.stdout.readline() == "writing\n"
            with monkeypatch.context() as patch:
                patch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0)
                with pytest.raises(adwhy.InputError, match="Another process"):
                    sum_spend(tmp_path)
        finally:
            writer.kill()

    assert (tmp_path / "store.duckdb.wal").exists()
    assert sum_spend(tmp_path) == 4 * 2000 + 3 * 50
    adwhy.add(make_ad("A", [3]), store=tmp_path)
    assert sum_spend(tmp_path) == 4 * 2000 + 4 * 50


@pytest.mark.parametrize("fails_at", ["commit", "checkpoint"])
def test_full_disk_adds_all_rows_or_none(fails_at, tmp_path):
    resource = pytest.importorskip("resource")
    adwhy.add(make_ad("A", [0]), store=tmp_path)
    rows = make_ad("B", range(300), Note=np.random.default_rng(0).random(300))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The log of this commit is under 200 kB, and the database file is larger.
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000 if fails_at == "commit" else 200_000, limits[1]))
    try:
        if fails_at == "commit":
            with pytest.raises(adwhy.InputError, match="What it held is unchanged"):
                adwhy.add(rows, store=tmp_path)
        else:
            adwhy.add(rows, store=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert sum_spend(tmp_path) == (50 if fails_at == "commit" else 50 * 301)
    adwhy.add(rows, store=tmp_path)
    assert sum_spend(tmp_path) == 50 * 301


def test_interrupted_creation_is_completed_and_a_lost_database_is_reported(tmp_path):
    AccountStore.create(tmp_path)
    Path(tmp_path, database.MANIFEST_NAME).unlink()
    adwhy.add(make_ad("A", [0]), store=tmp_path)
    assert adwhy.inspect(tmp_path).last_day == date(2026, 3, 2)

    Path(tmp_path, database.DATABASE_NAME).write_bytes(b"truncated")
    with pytest.raises(adwhy.InputError, match="cannot be used"):
        sum_spend(tmp_path)
    Path(tmp_path, database.DATABASE_NAME).unlink()
    with pytest.raises(adwhy.InputError, match="missing or damaged"):
        adwhy.add(make_ad("A", [1]), store=tmp_path)


def test_view_in_a_store_cannot_read_a_file(tmp_path):
    (path := tmp_path / "private.csv").write_text("layout_id\n1\n")
    adwhy.add(make_ad("A", [0]), store=tmp_path / "store")
    with duckdb.connect(tmp_path / "store" / database.DATABASE_NAME) as connection:
        connection.execute("ALTER TABLE layouts RENAME TO old_layouts")
        connection.execute(f"CREATE VIEW layouts AS FROM old_layouts, read_csv('{path}')")
    with pytest.raises(adwhy.InputError, match="Permission Error"):
        sum_spend(tmp_path / "store")
