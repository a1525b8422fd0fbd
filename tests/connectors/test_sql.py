"""`pull sql` against a PostgreSQL server that these tests start, and against SQLite."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from datetime import date
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

import adwhy
from adwhy.connectors import sql
from adwhy.readers.reader import read_table

PASSWORD = "p@ss/w0rd:xyzzy"
SETUP_SQL = """
CREATE SCHEMA ads;
CREATE TABLE ads."Daily rows" AS
SELECT date '2026-09-01' + day AS date_start, 'act_' || (1 + ad / 3) AS account_id,
    (120210000000001231 + ad)::numeric(20) AS ad_id, '広告 ' || ad AS ad_name, 1000.000 + day AS impressions,
    20 AS inline_link_clicks, 1.234::numeric(12, 6) AS spend, 'USD' AS account_currency,
    jsonb_build_array(jsonb_build_object('action_type', 'omni_purchase', 'value', '2'),
        jsonb_build_object('action_type', 'purchase', 'value', '2')) AS actions
FROM generate_series(0, 9) AS day, generate_series(0, 3) AS ad;
CREATE FUNCTION ads.delete_rows() RETURNS void AS 'DELETE FROM ads."Daily rows"' LANGUAGE sql;
"""


@pytest.fixture(scope="module")
def database_url():
    search_path = os.pathsep.join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]])
    if not (initdb_path := shutil.which("initdb", path=search_path)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's initdb is not installed")
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's own directories.
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)
        Path(directory, "password").write_text(PASSWORD, encoding="utf-8")
        with socket.create_server(("127.0.0.1", 0)) as free_socket:
            port = free_socket.getsockname()[1]

        def run_program(name, *arguments):
            command = [Path(initdb_path).with_name(name), "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        run_program(
            "initdb", "-U", "analyst", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"
        )
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        run_program("pg_ctl", "start", "-o", options, "-l", "server.log")
        try:
            url = f"postgresql://analyst:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
            with psycopg.connect(url) as connection:
                connection.execute(SETUP_SQL)
            yield url
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")


def test_table_is_streamed_with_exact_ids_and_without_the_password(database_url, tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr(sql, "_BATCH_ROW_COUNT", 7)
    monkeypatch.setenv("ADWHY_SQL_URL", database_url)

    exit_code, output, error = run_cli("pull", "sql", "--table", "ads.Daily rows", "--store", tmp_path, "--account", 1)

    assert exit_code == 0, error
    totals = adwhy.inspect(tmp_path).to_dict()["totals"]
    expected_totals = {"impressions": 30135, "clicks": 600, "spend": 37.02, "conversions": 60}
    assert {name: totals[name] for name in expected_totals} == pytest.approx(expected_totals)
    assert set(read_table(tmp_path).get_texts("ad_id")) == {f"12021000000000123{index}" for index in (1, 2, 3)}
    assert b"xyzzy" not in (output + error).encode() + b"".join(path.read_bytes() for path in tmp_path.rglob("*.*"))


def test_query_with_a_period_restates_only_those_days(database_url, tmp_path):
    query = """-- :comment
        SELECT date_start, ad_id::text, impressions, {} AS spend, (SELECT count(*) FROM pg_cursors) AS clicks
        FROM ads."Daily rows" WHERE ad_name LIKE '%:x' OR ad_name LIKE '広告 %';"""
    adwhy.pull("sql", url=database_url, query=query.format(1), store=tmp_path)

    summary = adwhy.pull("sql", url=database_url, query=query.format(2), store=tmp_path, since="2026-09-08")

    assert (summary.first_day, summary.row_count) == (date(2026, 9, 8), 12)
    totals = adwhy.inspect(tmp_path).to_dict()["totals"]
    assert totals["spend"] == 28 + 2 * 12
    assert totals["clicks"] == 40  # Each row saw its server-side cursor.


@pytest.mark.parametrize(
    "query",
    [
        'DELETE FROM ads."Daily rows" RETURNING *',
        'WITH deleted AS (DELETE FROM ads."Daily rows" RETURNING *) SELECT * FROM deleted',
        'SELECT 1; COMMIT; DELETE FROM ads."Daily rows"; COMMIT',
        "SELECT ads.delete_rows()",
    ],
)
def test_query_cannot_write(query, database_url, tmp_path):
    with pytest.raises(adwhy.InputError, match=r"must be one statement|cannot be read"):
        adwhy.pull("sql", url=database_url, query=query, store=tmp_path / "store")

    with psycopg.connect(database_url) as connection:
        assert connection.execute('SELECT count(*) FROM ads."Daily rows"').fetchone() == (40,)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("xyzzy", "xyzzy2", "password authentication failed"),
        ("/postgres", "/absent", 'database "absent" does not exist'),
        ("%40", "@", "URL is invalid"),
        ("://", "//", "URL is invalid"),
        ("postgresql:", "nosuchdb:", "No driver for nosuchdb"),
        ("", "", 'relation "absent" does not exist'),
    ],
)
def test_error_never_shows_the_password(old_text, new_text, expected_message, database_url, tmp_path):
    url = new_text.join(database_url.rsplit(old_text, 1)) if old_text else database_url

    with pytest.raises(adwhy.InputError, match=expected_message) as error_info:
        adwhy.pull("sql", url=url, table="absent", store=tmp_path)

    assert "xyzzy" not in "".join(traceback.format_exception(error_info.value))


def test_sqlite_filters_text_dates_and_is_not_created(tmp_path):
    path = tmp_path / "ads.sqlite"
    options = {"url": f"sqlite:///{path}", "table": "daily", "store": tmp_path / "store"}
    with pytest.raises(adwhy.InputError, match="no such file"):
        adwhy.pull("sql", **options)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE daily (day, ad_name, clicks, cost)")
        rows = [(f"2026-09-0{day} 00:00:00", "A", day, day / 2 if day % 2 else day // 2) for day in range(1, 6)]
        connection.executemany("INSERT INTO daily VALUES (?, ?, ?, ?)", rows)

    adwhy.pull("sql", since="2026-09-02", until="2026-09-04", **options)

    assert adwhy.inspect(tmp_path / "store").to_dict()["totals"]["spend"] == 4.5
