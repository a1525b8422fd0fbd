"""Permissions, recovery after a kill, and the digits of saved numbers."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import adwhy
from adwhy.core.files import recover_directory, write_atomically, write_text
from adwhy.rendering import records

requires_posix = pytest.mark.skipif(os.name != "posix", reason="tests POSIX modes")

KILLED_SAVE_SCRIPT = """
import os, sys
from pathlib import Path
from adwhy.core.files import write_atomically

rename_count = 0

def exit_before_rename(event, _):
    global rename_count
    rename_count += event == "os.rename"
    if rename_count > int(sys.argv[2]):
        os._exit(9)

sys.addaudithook(exit_before_rename)
with write_atomically(Path(sys.argv[1])) as directory:
    directory.mkdir()
    (directory / "content").write_text("new")
"""


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write_directory(path, content):
    with write_atomically(path) as directory:
        directory.mkdir()
        (directory / "content").write_text(content)


@requires_posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_replaced_file_keeps_mode(tmp_path, mode):
    (path := tmp_path / "todo.csv").touch()
    path.chmod(mode)
    os.utime(path, (0, 0))
    (link := tmp_path / "link.csv").symlink_to(path)
    write_text(link, "new")
    assert (get_mode(path), path.read_text(), link.is_symlink()) == (mode, "new", True)
    assert path.stat().st_mtime > 0


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can change an owner")
def test_replaced_file_keeps_owner_and_group(tmp_path):
    (path := tmp_path / "todo.csv").touch()
    os.chown(path, 1234, 5678)
    write_text(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@requires_posix
def test_replaced_directory_keeps_modes(tmp_path):
    write_directory(directory := tmp_path / "model", "old")
    directory.chmod(0o750)
    (directory / "content").chmod(0o600)
    write_directory(directory, "new")
    assert (get_mode(directory), get_mode(directory / "content")) == (0o750, 0o600)
    assert list(tmp_path.iterdir()) == [directory]


@requires_posix
def test_new_outputs_follow_umask(tmp_path):
    previous_umask = os.umask(0o027)
    try:
        write_text(tmp_path / "page.html", "new")
        write_directory(tmp_path / "model", "new")
    finally:
        os.umask(previous_umask)
    assert (get_mode(tmp_path / "page.html"), get_mode(tmp_path / "model")) == (0o640, 0o750)


@pytest.mark.parametrize(("rename_count", "expected"), [(1, "old"), (2, "old"), (3, "old"), (4, "new")])
def test_kill_before_any_rename_leaves_recoverable_directory(tmp_path, rename_count, expected):
    write_directory(directory := tmp_path / "model", "old")
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE_SCRIPT, directory, str(rename_count)]).returncode == 9
    assert directory.exists() == (rename_count != 3)
    recover_directory(directory)
    assert (directory / "content").read_text() == expected
    write_directory(directory, "newest")
    assert (directory / "content").read_text() == "newest"
    assert not list(tmp_path.glob("*backup"))


def test_concurrent_recovery_does_not_fail_save(tmp_path, monkeypatch):
    write_directory(directory := tmp_path / "model", "old")

    def recover_then_replace(source, destination):
        monkeypatch.undo()
        recover_directory(directory)
        return source.replace(destination)

    monkeypatch.setattr(Path, "replace", recover_then_replace)
    write_directory(directory, "new")
    assert (directory / "content").read_text() == "new"


def test_csv_keeps_significant_digits():
    frame = pl.DataFrame(
        {"yen": [8641969.0, 123456789012345.0, None], "dollars": [1234567.89, 2.0, 1e-7], "other": [1.0, 1e30, None]}
    )
    lines = records.to_csv_bytes(frame).decode("utf-8-sig").splitlines()
    assert lines[1:] == ["8641969,1234567.89,1.0", "123456789012345,2.0,1e+30", ",1e-7,"]


@pytest.mark.parametrize(("daily_spend", "expected"), [(1234567, "8641969"), (123456789.01, "864197523.07")])
def test_forecast_keeps_every_digit_of_weekly_spend(daily_spend, expected):
    days = pl.date_range(pl.date(2026, 9, 1), pl.date(2026, 9, 14))
    export = pl.select(day=days, ad_id=101, impressions=10**6, clicks=10**4, conversions=400, spend=daily_spend)
    forecast = adwhy.forecast(export, target_cpa=3000)
    assert pl.read_csv(records.to_csv_bytes(forecast.ads), infer_schema=False)["weekly_spend"].item() == expected
    assert forecast.to_dict()["ads"][0]["weekly_spend"] == float(expected)
