"""Locking, recovery after a kill, and out-of-date detection across restarts, copies and format versions."""

import os
import shutil
from pathlib import Path

import pytest

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.interfaces.web.fingerprint import compute_fingerprint, is_output_stale
from adwhy.interfaces.web.migrations import UNVERIFIED_FILE
from adwhy.interfaces.web.workspace import Workspace

STORED_DIRECTORY = Path(__file__).parents[1] / "stored" / "1" / "workbench"
UPLOAD_TIME = 1_767_225_600
FORMAT_1_FINGERPRINT = "8de7578953decfaaada0f2b97faefde8ebc59f6ea493baea825a6fd6781d506d"
"""What format 1's own code computes for STORED_DIRECTORY when every upload has UPLOAD_TIME."""


@pytest.fixture
def stored_directory(tmp_path):
    """A format 1 directory that has not been moved since its fit, which took a minute."""
    directory = shutil.copytree(STORED_DIRECTORY, tmp_path / "workbench")
    (directory / "report" / "made-from.txt").write_text(FORMAT_1_FINGERPRINT)
    for path in directory.rglob("*"):
        set_modification_time(path, UPLOAD_TIME + (60.5 if path.parent.name in ("model", "report") else 0))
    return directory


def set_modification_time(path, seconds):
    os.utime(path, (seconds, seconds))


def list_stale_outputs(directory):
    workspace = Workspace(directory)
    workspace.initialize_directory()
    return [output for output in ("model", "report") if is_output_stale(workspace, output)]


def update_config(directory, **changes):
    workspace = Workspace(directory)
    workspace.write_config(workspace.read_config().replace(**changes))


def test_format_1_directory_is_current_when_unchanged(stored_directory):
    assert list_stale_outputs(stored_directory) == []
    assert not (stored_directory / "report" / UNVERIFIED_FILE).exists()
    copied_directory = shutil.copytree(stored_directory, stored_directory.with_name("copy"), copy_function=shutil.copy)
    assert list_stale_outputs(copied_directory) == []


@pytest.mark.parametrize("change", ["config", "removal", "upload"])
def test_format_1_directory_stays_stale_when_changed(stored_directory, change):
    if change == "config":
        update_config(stored_directory, day_order=None)
    elif change == "removal":
        (stored_directory / "drafts" / "ads.csv").unlink()
    else:
        shutil.copy(stored_directory / "exports" / "ads.csv", stored_directory / "exports" / "new.csv")
    assert [list_stale_outputs(stored_directory) for _ in range(2)] == [["model", "report"]] * 2


def test_format_1_model_older_than_report_is_stale(stored_directory):
    set_modification_time(stored_directory / "model" / "playbook.json", UPLOAD_TIME - 3600)
    assert list_stale_outputs(stored_directory) == ["model"]


def test_format_1_copy_without_timestamps_is_unverified_not_stale(tmp_path):
    directory = shutil.copytree(STORED_DIRECTORY, tmp_path / "workbench", copy_function=shutil.copy)
    assert list_stale_outputs(directory) == []
    assert (directory / "report" / UNVERIFIED_FILE).exists()
    update_config(directory, day_order=None)
    assert list_stale_outputs(directory) == ["model", "report"]


def test_fingerprint_matches_stored_values(stored_directory):
    # Users' directories hold these hashes: a different result would mark every report as out of date.
    assert [compute_fingerprint(Workspace(stored_directory), output) for output in ("model", "report")] == [
        "2:96e45b59806fc33681f959cf59d65c4b49ef6499a9f4df5282db7fc8b47a6dac",
        "2:116896a9dd330ac5195ae2645df4fd2f61a4a67c4d45cfffd02c5c97e63b3f96",
    ]


def test_staleness_follows_content_and_relevant_config(stored_directory):
    assert list_stale_outputs(stored_directory) == []
    update_config(stored_directory, title="Another title")
    assert list_stale_outputs(stored_directory) == ["report"]
    update_config(stored_directory, title="A simulated account")
    export_path = stored_directory / "exports" / "ads.csv"
    export_path.touch()
    assert list_stale_outputs(stored_directory) == []
    export_path.write_bytes(export_path.read_bytes().replace(b"1081", b"1082", 1))
    set_modification_time(export_path, UPLOAD_TIME + 3600)
    assert list_stale_outputs(stored_directory) == ["model", "report"]


def test_second_workbench_is_rejected_and_deletes_nothing(run_cli, tmp_path):
    workspace = Workspace(tmp_path)
    with workspace.hold_lock():
        workspace.initialize_directory()
        (staging_directory := tmp_path / ".adwhy-running").mkdir()
        exit_code, _, error = run_cli("serve", "--port", 0, "--folder", tmp_path)
        assert (exit_code, "in use by another workbench" in error) == (2, True)
        with pytest.raises(InputError) as error_info:
            Workspace(tmp_path).initialize_directory()
        assert error_info.value.message == Message("web.directory_in_use", path=tmp_path)
        assert staging_directory.exists()
    Workspace(tmp_path).initialize_directory()
    assert not staging_directory.exists()


@pytest.mark.parametrize("output", ["model", "report"])
@pytest.mark.parametrize("backup_name", [".adwhy-x1/old", ".{output}.adwhy-backup"])
def test_initialization_restores_output_after_interrupted_replacement(stored_directory, output, backup_name):
    expected_names = {path.name for path in (stored_directory / output).iterdir()}
    (stored_directory / ".adwhy-x1").mkdir()
    (stored_directory / output).rename(stored_directory / backup_name.format(output=output))
    assert list_stale_outputs(stored_directory) == []
    assert {path.name for path in (stored_directory / output).iterdir()} >= expected_names
    assert not (stored_directory / ".adwhy-x1").exists()
